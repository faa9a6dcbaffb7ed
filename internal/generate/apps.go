package generate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// sidecarSuffix ends the name of an app's sidecar, to which Nomad copies the app's tags.
const sidecarSuffix = "-sidecar-proxy"

// A taggedApp is an app that the old Traefik exposes.
type taggedApp struct {
	App
	catalog *catalogSettings
	// tags are those of all instances. options has those with the catalog's prefix, by the rest of their key in lower case.
	tags    []string
	options map[string]string
	// obstacle says why no service can replace the app's routers, or is "".
	obstacle string
}

func (a *taggedApp) getSubject() string { return "app " + a.Name + "@" + a.Provider }

func (a *taggedApp) usesMesh() bool {
	if value, isSet := a.options["consulcatalog.connect"]; isSet {
		return a.Provider == rules.ConsulProvider && newString(value).getBool(false)
	}
	return a.catalog.connectByDefault
}

// listExposedApps returns the exposed apps in order, with each sidecar in the mesh merged into its app.
func (c *converter) listExposedApps() (apps []*taggedApp) {
	sorted := slices.SortedFunc(slices.Values(c.Apps), func(a, b App) int {
		return cmp.Or(strings.Compare(a.Provider, b.Provider), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	consulApps := map[string]*taggedApp{}
	for _, source := range sorted {
		catalog := c.findCatalog(source.Provider)
		if catalog == nil || !slices.ContainsFunc(source.InstanceTags, catalog.Exposes) {
			continue
		}
		app := newTaggedApp(source, catalog)
		if name, isSidecar := strings.CutSuffix(app.Name, sidecarSuffix); isSidecar && app.Provider == rules.ConsulProvider {
			parent := consulApps[name]
			if parent != nil && (!app.usesMesh() || !maps.Equal(parent.options, app.options)) {
				parent.obstacle = "its sidecar is exposed too, outside the mesh or with other tags"
			} else if parent != nil {
				continue
			}
			if app.usesMesh() && parent == nil {
				app.Name = name
			} else {
				app.obstacle = "it is a sidecar"
			}
		}
		if app.Provider == rules.ConsulProvider {
			consulApps[app.Name] = app
		}
		apps = append(apps, app)
	}
	return apps
}

func newTaggedApp(source App, catalog *catalogSettings) *taggedApp {
	app := &taggedApp{App: source, catalog: catalog}
	for index, tags := range source.InstanceTags {
		options := parseTags(tags, catalog.Prefix)
		if index == 0 {
			app.options = options
		} else if !maps.Equal(options, app.options) || !catalog.Exposes(tags) || !catalog.Exposes(source.InstanceTags[0]) {
			app.obstacle = "its instances have different tags"
			maps.Copy(app.options, options)
		}
		for _, tag := range tags {
			if !slices.Contains(app.tags, tag) {
				app.tags = append(app.tags, tag)
			}
		}
	}
	if !catalog.isKnown || slices.ContainsFunc(app.tags, hasPlaceholder) {
		app.obstacle = "its tags or its catalog's settings cannot be evaluated"
	}
	return app
}

func parseTags(tags []string, prefix string) map[string]string {
	options := map[string]string{}
	for _, tag := range tags {
		key, value, hasValue := strings.Cut(tag, "=")
		if key, hasPrefix := strings.CutPrefix(key, prefix+"."); hasValue && hasPrefix {
			options[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
		}
	}
	return options
}

// selectOptions returns the options below prefix, by the rest of their key.
func (a *taggedApp) selectOptions(prefix string) map[string]string {
	selected := map[string]string{}
	for key, value := range a.options {
		if rest, ok := strings.CutPrefix(key, strings.ToLower(prefix)); ok {
			selected[rest] = value
		}
	}
	return selected
}

func (a *taggedApp) getRouterOptions(r rules.Router) map[string]string {
	return a.selectOptions(r.Protocol + ".routers." + r.Name + ".")
}

// addApp adds the routers and middlewares of an app's tags.
func (c *converter) addApp(app *taggedApp) {
	parsed := app.catalog.ParseApp(app.Name, app.tags, rules.EntryPoints{})
	if parsed.Hidden {
		if len(parsed.Rejections) > 0 {
			c.flagAccessControl(app.getSubject(), "a pool does not serve it: its tags exceed a limit, or have an ambiguous key")
		}
		return
	}
	if app.usesMesh() && !app.catalog.isConnectAware {
		app.obstacle = "the old Traefik skips it"
		c.flagAccessControl(app.getSubject(), "the old Traefik skips it, because connectAware is false. A pool serves it")
	}
	rules.AddMiddlewares(c.middlewareTypes, parsed.Middlewares)
	for _, source := range parsed.Routers {
		options := app.getRouterOptions(source)
		r := router{Router: source, app: app, resolver: options["tls.certresolver"]}
		for key, value := range options {
			if strings.HasPrefix(key, "tls.domains") {
				r.domains = sets.Sorted(append(r.domains, splitList(value)...))
			}
		}
		c.addRouter(r, splitList(options["entrypoints"]))
	}
}
