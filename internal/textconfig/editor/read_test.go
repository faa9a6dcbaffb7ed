package editor_test

import (
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

func TestListRoutes_PartiallyReadableConfig(t *testing.T) {
	const routes = "-- /local/conf/a.yml --\nhttp:\n  routers:\n    a: {entryPoints: [web], service: web}\n" + webService
	for _, tc := range []struct{ name, fixture, expected string }{
		{
			"one invalid and one valid file",
			webFlags + "--entrypoints.b.address=:82\n--providers.file.directory=/local/conf\n" + routes + "-- /local/conf/b.toml --\n[",
			"b 82: no router that can be read names it, and /local/conf/b.toml cannot be parsed as TOML, near line 1\nweb 80 http 81\n",
		},
		{
			"lines from Consul KV, and entrypoints from a loop",
			staticTOML + "providers.file.directory = '/local/conf'\n{{ key \"more\" }}\n[entryPoints.web]\naddress = ':80'\n" +
				"{{ range ls \"ports\" }}[entryPoints.{{ .Key }}]\n{{ end }}\n" + routes,
			"web 80 http 81\n",
		},
		{
			"the environment",
			"-- env --\nTRAEFIK_ENTRYPOINTS_WEB_ADDRESS=:80\nTRAEFIK_PROVIDERS_FILE_DIRECTORY=${NOMAD_TASK_DIR}/conf\n" + routes,
			"web 80 http 81\n",
		},
	} {
		got, err := editor.ListRoutes(parseProcess(tc.fixture))
		requireEqual(t, tc.name, nil, err)
		requireEqual(t, tc.name, tc.expected, formatRoutes(got))
	}
}

func TestListListenPorts_ImplicitEntryPoints(t *testing.T) {
	for name, expected := range map[string][]int{
		"managed":           {8082},
		"toml-implicit":     {80, 8080},
		"flags-implicit":    {80, 8080},
		"flags":             {3000, 3002, 8080},
		"toml-directory":    {3000, 8081},
		"toml-other-names":  {3000, 3002, 5353},
		"yaml-empty-tables": {80},
	} {
		requireEqual(t, name, expected, editor.ListListenPorts(loadProcess(t, name)))
	}
}

func TestListCatchAllRouters_NoEntryPoints(t *testing.T) {
	p := parseProcess(webRoutes + `
http:
  routers:
    named: {entryPoints: [web]}
    anywhere: {service: a}
    {{ range services }}
    {{ .Name }}: {service: a}
    {{ end }}
tcp:
  routers:
    empty: {entryPoints: []}
`)
	requireEqual(t, "routers", []string{"(generated in /local/routes.yml)", "anywhere", "empty"}, editor.ListCatchAllRouters(p))
	p.Args = append(p.Args, "--entrypoints.web.asDefault")
	requireEqual(t, "with a default entrypoint", nil, editor.ListCatchAllRouters(p))
}

func TestPutRoute_UnicodeLineBreakInYAMLComment(t *testing.T) {
	for _, lineBreak := range []string{"\r", "\u0085", "\u2028", "\u2029"} {
		p := parseProcess(staticYAML + "# pasted" + lineBreak + "# text\nentryPoints:\n  web:\n    address: ':80'\nping: {}\n")
		requireEqual(t, "after adding and removing", p, mustRemoveRoute(t, mustPutRoute(t, p, "", minimalRoute), "db"))
	}
}
