package editor_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

const (
	staticTOML = "-- /etc/traefik/traefik.toml --\n"
	staticYAML = "-- /etc/traefik/traefik.yml --\n"
	webFlags   = "-- args --\n--entrypoints.web.address=:80\n"
	webRoutes  = webFlags + "--providers.file.filename=/local/routes.yml\n-- /local/routes.yml --\n"
	webService = "  services:\n    web: {loadBalancer: {servers: [{url: 'http://127.0.0.1:81'}]}}\n"
)

func TestPutRoute_UneditableConfig(t *testing.T) {
	for _, tc := range []struct{ name, fixture, currentName, cause string }{
		{"Consul KV", staticTOML + `{{ key "s3cret" }}`, "", "such as Consul KV"},
		{"some lines from Vault", staticYAML + "entryPoints:\n  web: {address: ':80'}\n" +
			`{{ with secret "s3cret" }}{{ .Data.more }}{{ end }}`, "", "such as Consul KV"},
		{"a computed table", staticYAML + `entryPoints: {{ key "s3cret" }}`, "", "such as Consul KV"},
		{"routes from Consul KV", webRoutes + `{{ key "s3cret" }}`, "", "/local/routes.yml reads settings from outside"},
		{"a computed flag", webFlags + "${s3cret}\n", "", "command line reads settings from outside"},
		{"an artifact", "-- args --\n--configFile=local/t.toml\n-- opaque --\n/local\n", "", "/local/t.toml, comes from an artifact"},
		{"a file in the image", "-- args --\n--configFile=/t.toml\n", "", "does not come from the job's templates"},
		{"a volume at the default path", webFlags + "-- opaque --\n/etc/traefik\n", "", "a volume, at /etc/traefik"},
		{"routes in a volume", webFlags + "--providers.file.directory=/conf\n-- opaque --\n/conf\n",
			"", "/conf, comes from an artifact or a volume"},
		{"a file as directory", webFlags + "--providers.file.directory=/local/r.yml\n-- /local/r.yml --\n#", "", "is a file"},
		{"a computed provider", webFlags + "--providers.file.directory=${s3cret}\n", "", "known only when the task starts"},
		{"the environment", "-- env --\nTRAEFIK_ENTRYPOINTS_WEB_ADDRESS=:80\nTOKEN=s3cret\n", "", "environment variables"},
		{"no configuration", "", "", "contains no configuration"},
		{"a shell", "-- args --\n-c\nTOKEN=s3cret traefik --ping\n", "", "shell command"},
		{"Traefik 1", staticTOML + "[consulCatalog]\nendpoint = 's3cret'\n", "", "Traefik 1"},
		{"bad TOML", staticTOML + "s3cret = s3cret\n", "", "cannot be parsed as TOML"},
		{"bad YAML", staticYAML + "s3cret: 1\ns3cret: 2\n", "", "cannot be parsed as YAML"},
		{"bad TOML below an action", staticTOML + "{{/* a\nb */ -}}\n[api]\ns3cret\n", "", "as TOML, near line 4"},
		{"bad YAML below an action", staticYAML + "{{/* a\nb */ -}}\napi:\n\ts3cret: 1\n", "", "as YAML, near line 4"},
		{"a bad template", staticYAML + "{{ if s3cret }}\n", "", "not a valid template"},
		{"entrypoints from a loop",
			staticTOML + "{{ range ls \"s3cret\" }}\n[entryPoints.{{ .Key }}]\naddress = ':{{ .Value }}'\n{{ end }}",
			"", "generates entrypoints in a template loop"},
		{"the table in a condition", staticYAML + "{{ if key \"s3cret\" }}\nentryPoints:\n  web: {address: ':80'}\n{{ end }}",
			"", "inside a template loop or condition"},
		{"the entrypoint in a condition", staticTOML + "{{ if key \"s3cret\" }}\n[entryPoints.web]\naddress = ':80'\n{{ end }}",
			"web", "inside a template loop or condition"},
		{"the name in the other branch",
			staticTOML + "[entryPoints.web]\n{{ if key \"s3cret\" }}{{ else }}\n[entryPoints.db]\naddress = ':1'\n{{ end }}",
			"", "would change other settings"},
		{"the provider in a condition", staticTOML + "{{ if key \"s3cret\" }}\n[providers.file]\ndirectory = '/local'\n{{ end }}",
			"", "file provider inside a template loop"},
		{"an anchor with an alias", staticYAML + "entryPoints:\n  web: &same {address: ':80'}\n  other: *same\n",
			"web", "would change other settings"},
		{"an empty table", webRoutes + "http:\n  middlewares: {}\n", "", "empty table http.middlewares"},
		{"the entrypoint of ping", webFlags + "--ping.entrypoint=web\n", "web", `reference entrypoint "web"`},
		{"UDP", "-- args --\n--entrypoints.web.address=:53/udp\n", "web", "listens on UDP"},
		{"several routers", webRoutes + "http:\n  routers:\n    a: {entryPoints: [web]}\n    b: {entryPoints: [web]}\n",
			"web", "several routers"},
		{"a shared router", webRoutes + "http:\n  routers:\n    a: {entryPoints: [web, other]}\n", "web", "serves other entrypoints"},
		{"an authentication middleware that TCP would lose",
			webRoutes + "http:\n  routers:\n    a: {entryPoints: [web], service: web, middlewares: [s3cret]}\n" + webService,
			"web", "another protocol would lose"},
	} {
		_, err := editor.PutRoute(parseProcess(tc.fixture), tc.currentName, minimalRoute)
		uneditableErr, ok := errors.AsType[*editor.UneditableError](err)
		if !ok || !strings.Contains(uneditableErr.Cause, tc.cause) || strings.Contains(uneditableErr.Cause, "s3cret") {
			t.Errorf("%s: got %v, expected an UneditableError that contains %q and no secret", tc.name, err, tc.cause)
		}
	}
}

func TestRemoveRoute_UneditableConfig(t *testing.T) {
	for _, tc := range []struct{ fixtureName, entryPoint, cause string }{
		{"toml-actions", "debug", "inside a template loop or condition"},
		{"toml-directory", "traefik", `reference entrypoint "traefik"`},
		{"flags-overruled", "wiki", "would be left empty"},
	} {
		_, err := editor.RemoveRoute(loadProcess(t, tc.fixtureName), tc.entryPoint)
		if err == nil || !strings.Contains(err.Error(), tc.cause) {
			t.Errorf("%s: got %v, expected %q", tc.fixtureName, err, tc.cause)
		}
	}
}

func TestPutRoute_InvalidRoute(t *testing.T) {
	for expected, change := range map[string]func(*editor.Route){
		"is not lower-case letters":       func(r *editor.Route) { r.EntryPoint = "a\"]\n[api" },
		"neither a CIDR":                  func(r *editor.Route) { r.AllowedCIDRs = []string{`{{ key "x" }}`} },
		"nor an IP address":               func(r *editor.Route) { r.TrustedCIDRs = []string{"fe80::1%${x}"} },
		`protocol "udp"`:                  func(r *editor.Route) { r.Protocol = "udp" },
		"not two ports":                   func(r *editor.Route) { r.Port = 65536 },
		"negative timeout":                func(r *editor.Route) { r.DrainTimeout = -1 },
		`"other" already exists`:          func(r *editor.Route) { r.EntryPoint = "other" },
		`"traefik" already exists`:        func(r *editor.Route) { r.EntryPoint = "traefik" },
		"a router already references":     func(r *editor.Route) { r.EntryPoint = "wiki" },
		"already listens on port 3000":    func(r *editor.Route) { r.Port = 3000 },
		`"traefik" already listens on po`: func(r *editor.Route) { r.UpstreamPort = 8080 },
	} {
		r := minimalRoute
		change(&r)
		_, err := editor.PutRoute(loadProcess(t, "flags"), "", r)
		if err == nil || isUneditable(err) || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected a validation error that contains %q", err, expected)
		}
	}
}
