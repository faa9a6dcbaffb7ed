package overlap_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

const dynamicConfig = `{
	"http": {"middlewares": {
		"sso": {"forwardAuth": {"address": "http://hunter2"}}, "gzip": {"compress": {}},
		"both": {"chain": {"middlewares": ["sso", "gzip"]}}}},
	"tcp": {"middlewares": {"lan": {"ipAllowList": {"sourceRange": ["10.0.0.0/8"]}}}},
	"tls": {"options": {"mtls": {"clientAuth": {"caFiles": ["hunter2"]}}, "modern": {"minVersion": "VersionTLS13"}}}}`

func newInventory(t testing.TB, catalog traefik.Catalog, apps map[string][]string) overlap.Inventory {
	summary, err := overlap.Summarize(dynamicConfig, "")
	if err != nil {
		t.Fatal(err)
	}
	pool := traefik.Pool{
		HTTPPort: 80, HTTPSPort: 443, ConsulTags: &catalog,
		EntryPointNames: map[string]string{
			traefik.HTTPEntryPoint: "web", traefik.HTTPSEntryPoint: "websecure", traefik.EntryPoint(1): "db",
		},
	}
	return overlap.NewInventory(pool, summary, overlap.CatalogTags{rules.ConsulProvider: apps})
}

// inventoryWithRouter has one router of the app "app". Its options are separated by semicolons, and a TCP router has HostSNI.
func inventoryWithRouter(t testing.TB, options string) overlap.Inventory {
	prefix, tags := "traefik.http.routers.r.", []string{"traefik.enable=true"}
	if strings.Contains(options, "HostSNI") {
		prefix = "traefik.tcp.routers.r."
	}
	for option := range strings.SplitSeq("rule="+options, "; ") {
		tags = append(tags, prefix+option)
	}
	return newInventory(t, traefik.Catalog{}, map[string][]string{"app": tags})
}

func newRoute(host, prefix string, edits ...func(*traefik.Route)) traefik.Route {
	route := traefik.Route{
		Name: "s", Destination: jobspec.Destination{Name: "other"}, Protocol: traefik.HTTP, Web: traefik.Web{Hosts: []string{host},
			PathPrefix: prefix},
	}
	for _, edit := range edits {
		edit(&route)
	}
	return route
}

func TestFindOverlaps(t *testing.T) {
	const admin, sso = "Host(`a.b`) && PathPrefix(`/admin`)", "; middlewares=sso@file"
	root := newRoute("A.b", "/")
	withSSO := func(r *traefik.Route) { r.Middlewares = []string{"sso@file"} }
	asTCP := func(r *traefik.Route) { r.Protocol = traefik.TCP }
	withMTLS := func(r *traefik.Route) { r.TLSOptions = "mtls@file" }
	toApp := func(r *traefik.Route) { r.Destination.Name = "app" }
	withAllowList := func(r *traefik.Route) { r.AllowedCIDRs = []string{"10.0.0.0/8"} }
	for name, test := range map[string]struct {
		route  traefik.Route
		router string
		// expected has the computed exclusions, and then the overlaps with their dropped access controls.
		expected string
	}{
		"same path":             {root, "Host(`a.b`); middlewares=gzip@file", "[] shadowed[]"},
		"same path, protected":  {root, "Host(`a.b`); middlewares=both@file,x", "[] shadowed[x@consulcatalog sso@file]"},
		"named on the service":  {newRoute("a.b", "/", withSSO), "Host(`a.b`); middlewares=both@file", "[] shadowed[]"},
		"longer router":         {root, admin + sso, "[/admin] yielded[]"},
		"longer service":        {newRoute("a.b", "/admin/x"), admin + sso, "[] shadowed[sso@file]"},
		"prefix without slash":  {newRoute("a.b", "/administer"), admin + sso, "[] shadowed[sso@file]"},
		"other path":            {newRoute("a.b", "/adm"), admin + sso, "[]"},
		"negated path":          {newRoute("a.b", "/open"), "Host(`a.b`) && !PathPrefix(`/open`)" + sso, "[]"},
		"other host":            {newRoute("c.b", "/"), admin + sso, "[]"},
		"other port":            {root, admin + "; entrypoints=db", "[]"},
		"HTTP port only":        {root, "Host(`a.b`); entrypoints=web" + sso, "[] shadowed[sso@file]"},
		"alternative prefixes":  {root, "Host(`a.b`) && PathRegexp(`^/(api|v1)/.*`)", "[/api/ /v1/] yielded[] yielded[]"},
		"unanchored expression": {root, "Host(`a.b`) && PathRegexp(`^/a|\\.php$`)" + sso, "[] shadowed[sso@file]"},
		"case-insensitive":      {root, "Host(`a.b`) && PathRegexp(`(?i)^/admin`)" + sso, "[] shadowed[sso@file]"},
		"part of a protected":   {newRoute("a.b", "/", withAllowList), "Host(`a.b`) && Path(`/a`)", "[] shadowed[]"},
		"no host":               {root, "Host(`c.d`) || PathPrefix(`/login`)" + sso, "[] shadowed[]"},
		"no host, same app":     {newRoute("a.b", "/", toApp), "PathPrefix(`/login`)" + sso, "[/login] yielded[]"},
		"double wildcard":       {newRoute("x.a.b", "/"), "Host(`**.b`)" + sso, "[] shadowed[sso@file]"},
		"double wildcard, apex": {newRoute("b", "/"), "Host(`**.b`)" + sso, "[]"},
		"too many alternatives": {
			root, strings.Repeat("(Path(`/a`) || Path(`/b`)) && ", 10) + "Host(`a.b`)" + sso, "[] shadowed[sso@file]",
		},
		"wildcard, named host": {newRoute("*.b", "/"), admin + sso, "[] yielded[]"},
		"wildcard, expression": {newRoute("*.b", "/"), "HostRegexp(`^pr-.+\\.b$`)" + sso, "[] shadowed[sso@file]"},
		"any host":             {newRoute("*", "/"), "PathPrefix(`/`)" + sso, "[] yielded[]"},
		"client certificate":   {newRoute("a.b", "/docs"), admin + "; tls.options=mtls@file", "[] conflict[the TLS options mtls@file]"},
		"same TLS options":     {newRoute("a.b", "/docs", withMTLS), "Host(`a.b`); tls.options=mtls@file", "[] shadowed[]"},
		"harmless TLS options": {newRoute("a.b", "/docs"), admin + "; tls.options=modern@file", "[] conflict[]"},
		"TCP router":           {root, "HostSNI(`a.b`); tls=true; middlewares=lan@file", "[] shadowed[lan@file]"},
		"TCP allow list": {
			newRoute("a.b", "/", asTCP, withAllowList), "HostSNI(`a.b`); tls=true; middlewares=lan@file", "[] shadowed[]",
		},
		"TCP service": {newRoute("a.b", "/", asTCP), admin + sso, "[] shadowed[sso@file]"},
	} {
		inventory := inventoryWithRouter(t, test.router)
		test.route.ExcludedPathPrefixes = inventory.ComputeExclusions(test.route, false)
		parts := []string{fmt.Sprint(test.route.ExcludedPathPrefixes)}
		for _, o := range inventory.FindOverlaps(test.route, nil) {
			parts = append(parts, fmt.Sprint([]string{"shadowed", "yielded", "conflict"}[o.Kind], o.Dropped))
		}
		if got := strings.Join(parts, " "); got != test.expected {
			t.Errorf("%s: got %s, expected %s", name, got, test.expected)
		}
	}
}

func TestFindOverlaps_SkipsPathsOfSiblings(t *testing.T) {
	inventory := inventoryWithRouter(t, "Host(`a.b`) && PathPrefix(`/admin`); middlewares=sso@file")
	if got := inventory.FindOverlaps(newRoute("a.b", "/"), []traefik.Route{newRoute("a.b", "/admin")}); got != nil {
		t.Errorf("got %+v, expected no overlap", got)
	}
}

func TestListNewDrops(t *testing.T) {
	inventory := inventoryWithRouter(t, "Host(`a.b`); middlewares=sso@file")
	narrow, wide := inventory.FindOverlaps(newRoute("a.b", "/docs"), nil), inventory.FindOverlaps(newRoute("a.b", "/"), nil)
	got := fmt.Sprint(len(overlap.ListNewDrops(nil, narrow)), len(overlap.ListNewDrops(wide, narrow)),
		len(overlap.ListNewDrops(narrow, wide)))
	if got != "1 0 1" {
		t.Errorf("got %s new drops for a new, a narrowed and a widened service, expected 1 0 1", got)
	}
}

func TestSummarize_HasNoSecrets(t *testing.T) {
	router := `{"http": {"routers": {"r": {"rule": "Host(\"a\") && Header(\"Key\", \"hunter2\") && PathRegexp(\"hunter2\")"},` +
		`"bad": {"rule": "Host(hunter2)"}}}}`
	for _, config := range []string{dynamicConfig, router} {
		if summary, err := overlap.Summarize(config, ""); err != nil || strings.Contains(string(jobspec.Encode(summary)), "hunter2") {
			t.Errorf("got %s, %v", jobspec.Encode(summary), err)
		}
	}
}

func TestNewInventory_ListsTheRoutersThatTraefikWould(t *testing.T) {
	apps := map[string][]string{
		"My_app":               {"edge.enable=true", "edge.zone=eu"},
		"My_app-sidecar-proxy": {"edge.enable=true", "edge.zone=eu"},
		"canary":               {"edge.enable=true", "canary-2"},
		"db":                   {"edge.enable=true", "edge.tcp.routers.db.rule=HostSNI(`db.eu`)"},
		"off":                  {"traefik.enable=true"},
		"shop": {
			"edge.enable=true", "edge.http.routers.shop.rule=Path(`/`)", "edge.http.routers.shop.middlewares=a, b@file",
		},
	}
	catalog := traefik.Catalog{
		Prefix: "edge", Constraints: "!TagRegex(`^canary`)",
		DefaultRule: "Host(`{{ normalize .Name }}.{{ index .Labels \"traefik.zone\" }}`)",
	}
	inventory := newInventory(t, catalog, apps)
	var got []string
	for _, r := range inventory.Routers {
		got = append(got, fmt.Sprint(r.Name, " ", r.Matches[0].Host, r.EntryPoints, r.Middlewares))
	}
	const expected = "My-app@consulcatalog my-app.eu[web websecure] []; db@consulcatalog db.eu[websecure] []; " +
		"shop@consulcatalog [web websecure] [a@consulcatalog b@file]"
	if strings.Join(got, "; ") != expected ||
		fmt.Sprint(inventory.Rejections) != "[shop@consulcatalog: it names b@file, which dynamic_config lacks]" {
		t.Errorf("got %s, and the rejections %q", strings.Join(got, "; "), inventory.Rejections)
	}

	catalog.DefaultRule = "Host(`{{ sha1sum .Name }}`)"
	if got := newInventory(t, catalog, apps).Unanalyzed; len(got) != 1 ||
		!strings.Contains(got[0], "My_app: default_rule cannot be evaluated") {
		t.Errorf("got %q for a default rule with an unknown function", got)
	}
}

func TestListTLSHosts(t *testing.T) {
	for router, expected := range map[string]string{
		"Host(`A.b`) || Host(`x.y`) && PathPrefix(`/z`)":       "a.b x.y",
		"HostRegexp(`^.+\\.b$`)":                               "*.b",
		"PathPrefix(`/`)":                                      "*.b c.d",
		"Host(`a.b`); entrypoints=websecure":                   "a.b",
		"Host(`a.b`); entrypoints=web":                         "",
		"Host(`a.b`); entrypoints=db; tls=True":                "a.b",
		"HostSNI(`a.b`); tls=false":                            "",
		"HostSNI(`a.b`); tls=true; tls.passthrough=true":       "",
		"HostSNI(`a.b`); tls.passthrough=false":                "a.b",
		"HostSNI(`A.b`) || HostSNI(`x.y`); TLS.certResolver=x": "a.b x.y",
		"HostSNI(`a.b`, `x.y`); ruleSyntax=v2; tls=true":       "a.b x.y",
		"HostSNIRegexp(`^.+\\.b$`); entrypoints=db; tls=true":  "*.b",
		"HostSNI(`*`); entrypoints=db; tls=true":               "*.b c.d",
	} {
		inventory := inventoryWithRouter(t, router)
		if got := strings.Join(inventory.ListTLSHosts(inventory.Routers[0], []string{"*.b", "c.d"}), " "); got != expected {
			t.Errorf("%s: got %q, expected %q", router, got, expected)
		}
	}
}

func FuzzFindOverlaps(f *testing.F) {
	f.Add("Host(`a.b`, `**.b`) && PathRegexp(`^/(x|y)`) || PathPrefix(`/{a:b}`); ruleSyntax=v2; middlewares=both@file")
	f.Fuzz(func(t *testing.T, router string) {
		inventory := inventoryWithRouter(t, router)
		for _, route := range []traefik.Route{newRoute("a.b", "/"), newRoute("*.b", "/x")} {
			for _, prefix := range inventory.ComputeExclusions(route, true) {
				if err := traefik.CheckExcludedPathPrefix(prefix, route.PathPrefix); err != nil {
					t.Fatal(err)
				}
			}
			inventory.FindOverlaps(route, nil)
		}
	})
}
