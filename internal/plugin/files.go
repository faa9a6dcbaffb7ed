package plugin

import (
	"embed"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/middleware"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// sources has every Go file but the tests. A glob cannot exclude a suffix, so each pattern matches the names that differ
// from "_test" at one index. Every pattern must match a file: files.go, record.go, middleware.go, protocol.go and policy.go match all five.
//
//go:embed *[^_]????.go *[^t]???.go *[^e]??.go *[^s]?.go *[^t].go
//go:embed acme/*[^_]????.go acme/*[^t]???.go acme/*[^e]??.go acme/*[^s]?.go acme/*[^t].go
//go:embed middleware/*[^_]????.go middleware/*[^t]???.go middleware/*[^e]??.go middleware/*[^s]?.go middleware/*[^t].go
//go:embed protocol/*[^_]????.go protocol/*[^t]???.go protocol/*[^e]??.go protocol/*[^s]?.go protocol/*[^t].go
//go:embed rules/*[^_]????.go rules/*[^t]???.go rules/*[^e]??.go rules/*[^s]?.go rules/*[^t].go
var sources embed.FS

const providerManifest = `displayName: Ingress
type: provider
import: ` + protocol.Module + `
summary: Loads the routes, instances and certificates of a pool.
testData: {}
`

const middlewareManifest = `displayName: Ingress middleware
type: middleware
import: ` + middleware.Module + `
summary: Verifies client certificates, limits request rates and removes header aliases.
testData: {}
`

// Files returns the text of each file of the provider plugin and the middleware plugin, by its path below Traefik's
// working directory.
func Files() map[string]string { return maps.Clone(renderFiles()) }

var renderFiles = sync.OnceValue(func() map[string]string {
	const root = "plugins-local/src/"
	return map[string]string{
		root + protocol.Module + "/.traefik.yml":         providerManifest,
		root + protocol.Module + "/plugin.go":            joinSources(".", "plugin"),
		root + protocol.Module + "/acme/acme.go":         joinSources("acme", "acme"),
		root + protocol.Module + "/rules/rules.go":       joinSources("rules", "rules"),
		root + protocol.Module + "/protocol/protocol.go": joinSources("protocol", "protocol"),
		root + middleware.Module + "/.traefik.yml":       middlewareManifest,
		root + middleware.Module + "/middleware.go":      joinSources("middleware", "middleware"),
	}
})

// listSources returns the paths of the files in directory that Traefik interprets.
func listSources(directory string) []string {
	names, err := fs.Glob(sources, path.Join(directory, "*.go"))
	must(err)
	return slices.DeleteFunc(names, func(name string) bool { return name == "files.go" })
}

// joinSources returns a package as one file, since Nomad starts a process for each template at every start of the task.
// It omits comments, since Nomad keeps a copy in every version of the job.
func joinSources(directory, packageName string) string {
	var imports []string
	var body strings.Builder
	for _, name := range listSources(directory) {
		source, err := sources.ReadFile(name)
		must(err)
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
		must(err)
		for _, spec := range file.Imports {
			imports = append(imports, strings.Replace(spec.Path.Value, reflect.TypeFor[Provider]().PkgPath(), protocol.Module, 1))
		}
		for _, declaration := range file.Decls {
			if general, ok := declaration.(*ast.GenDecl); !ok || general.Tok != token.IMPORT {
				must(format.Node(&body, positions, declaration))
				body.WriteString("\n")
			}
		}
	}
	slices.Sort(imports)
	return "package " + packageName + "\nimport (" + strings.Join(slices.Compact(imports), "; ") + ")\n" + body.String()
}
