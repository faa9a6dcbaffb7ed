package generate

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

var dynamicSections = []string{"http", "tcp", "udp", "tls"}

// readJob finds the Traefik task, and reads its configuration into c.static and c.dynamic. It reports whether that succeeded.
func (c *converter) readJob() bool {
	groups := slices.DeleteFunc(slices.Clone(c.Job.TaskGroups), func(g *api.TaskGroup) bool {
		return c.Group != "" && jobspec.Deref(g.Name) != c.Group
	})
	switch c.traefik = detect.FindUnmanagedTraefik(groups); {
	case c.Job.Meta[jobspec.MetaFormat] != "":
		c.flagAccessControl("job", "the provider already manages it. Use terraform import")
		return false
	case c.traefik == nil:
		c.flagAccessControl("job", "no task of the selected groups runs Traefik. Check --from-job and --group")
		return false
	case !c.traefik.Compatible:
		c.flagAccessControl("job", "it runs Traefik 1 or Traefik Enterprise, whose configuration cannot be read")
		return false
	}
	c.process = detect.LoadProcess(c.traefik.Group, c.traefik.Task)
	c.defineAddressVariables()
	c.readEnvironment()
	configuration, err := editor.ReadConfiguration(c.process)
	if err != nil {
		c.flagAccessControl("static configuration", "it cannot be read: %v", err)
		return false
	}
	for _, cause := range configuration.Unread {
		c.flagAccessControl("configuration", "a part cannot be read: %s", cause)
	}
	c.static = c.importSource(configuration.Static, true)
	if !configuration.Static.IsFile {
		convertIndexedTables(c.static)
	}
	c.reportOverriddenSources(configuration.Static)
	c.reportWrapper()
	c.readDynamicFiles(configuration)
	return true
}

func (c *converter) importSource(source editor.Source, isStatic bool) *node {
	if !source.IsComplete {
		c.flagAccessControl(source.Name, "a template or a variable generates settings that cannot be read. Add them to the output")
	}
	return importer{&c.report, source, isStatic}.importValue(source.Root, "", false)
}

// readDynamicFiles merges the files in the order in which Traefik loads them.
func (c *converter) readDynamicFiles(configuration editor.Configuration) {
	c.dynamic = newTable()
	slices.SortFunc(configuration.Dynamic, func(a, b editor.Source) int {
		return slices.Compare(strings.Split(a.Name, "/"), strings.Split(b.Name, "/"))
	})
	for _, source := range configuration.Dynamic {
		isStaticFile := source.Root == configuration.Static.Root
		for _, section := range c.importSource(source, false).children {
			switch {
			case containsFold(dynamicSections, section.key) && section.isTable():
				importer{&c.report, source, false}.mergeEntry(c.dynamic, strings.ToLower(section.key), section)
				if isStaticFile {
					c.static.take(section.key)
				}
			case containsFold(dynamicSections, section.key):
				c.flagAccessControl(section.path, "in %s it is not a table that can be read", source.Name)
			case !isStaticFile:
				c.warn(section.path, "Traefik ignores this key of %s", source.Name)
			}
		}
	}
	for _, key := range []string{"directory", "filename", "watch"} {
		c.static.take("providers", "file", key)
	}
	c.static.removeIfEmpty("providers", "file")
}

// reportOverriddenSources lists the flags and variables that have no effect, because Traefik reads only one static source.
func (c *converter) reportOverriddenSources(static editor.Source) {
	hasFlags := false
	for _, arg := range c.process.Args {
		name, _, _ := strings.Cut(arg, "=")
		hasFlags = hasFlags || strings.HasPrefix(name, "-")
		if static.IsFile && strings.HasPrefix(name, "--") && !strings.EqualFold(name, "--configFile") {
			c.warn("flag "+name, "Traefik ignores it, because it reads %s", static.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.process.Env)) {
		if isTraefikVariable(name) && (static.IsFile || hasFlags) {
			c.warn("environment variable "+name, "Traefik ignores it, because it reads %s", static.Name)
		}
	}
}

// reportWrapper reports a script or another program that starts Traefik, and so can change its configuration.
func (c *converter) reportWrapper() {
	config := c.traefik.Task.Config
	program := append(jobspec.GetStrings(config, "entrypoint"), jobspec.GetString(config, "command"))[0]
	isTraefik := strings.HasPrefix(path.Base(program), "traefik") && path.Ext(program) != ".sh"
	// The official image starts with /entrypoint.sh.
	if program != "" && !isTraefik && program != "/entrypoint.sh" && !strings.HasPrefix(program, "-") {
		c.flagAccessControl("command", "another program starts Traefik, and may give it settings that cannot be read")
	}
}

// isTraefik2 reports whether the job's image, command or artifact names a version before 3.
func (c *converter) isTraefik2() bool {
	version, isKnown := detect.FindVersion(c.traefik.Group, c.traefik.Task)
	return isKnown && version.IsBefore(3, 0)
}
