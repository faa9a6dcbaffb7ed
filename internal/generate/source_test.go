package generate

import (
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestConvert_Sources(t *testing.T) {
	twoTraefiks := newJob("--ping")
	twoTraefiks.TaskGroups = append(twoTraefiks.TaskGroups, newJob("--ping").TaskGroups...)
	withVolume := newJob("--ping")
	getTask(withVolume).Config["volumes"] = []string{"/srv/traefik:/etc/traefik"}
	wrapped := newJob("--ping")
	getTask(wrapped).Config["entrypoint"] = []string{"/local/start.sh"}
	runConversionCases(t, map[string]conversionCase{
		"WrapperScript": {job: wrapped, expected: []string{"another program starts"}, isAccessControl: true},
		"Environment": {
			job: withTemplate(withEnv(newJob(), map[string]string{
				"TRAEFIK_ENTRYPOINTS_WEB_ADDRESS": ":80", "TRAEFIK_CERTIFICATESRESOLVERS_LE_ACME_KEYTYPE": "EC384",
				"TRAEFIK_ENTRYPOINTS_TLS_ADDRESS": ":443", "TRAEFIK_ENTRYPOINTS_TLS_HTTP_TLS_CERTRESOLVER": "le",
				"TRAEFIK_ENTRYPOINTS_TLS_HTTP_TLS_DOMAINS_0_MAIN": "example.com",
			}), "local/traefik.env", "TRAEFIK_ENTRYPOINTS_WEB_HTTP_MIDDLEWARES=\"a@file,b@file\"\n"),
			expected: []string{`middlewares = ["a@file", "b@file"]`, `domains = ["example.com"]`, `key_type = "EC384"`},
		},
		"FileOverridesFlags": {
			job:      withTemplate(newJob("--configFile=/local/t.toml", "--api.insecure"), "local/t.toml", "[log]\n"),
			expected: []string{"flag --api.insecure: Traefik ignores it"}, unexpected: []string{"dashboard_port"},
		},
		"OneFileForBoth": {
			job:      newStaticFileJob("providers: {file: {filename: /local/traefik.yml}}\nhttp: {middlewares: {a: {compress: {}}}}"),
			expected: []string{"a = { compress = {} }"}, unexpected: []string{"warning"},
		},
		"CaseVariantsOfTable": {
			job:      newStaticFileJob("entryPoints: {a: {address: ':81'}}\nENTRYPOINTS: {b: {ADDRESS: ':82'}}"),
			expected: []string{`a = { address = ":81" } b = { address = ":82" }`},
		},
		"DuplicateMiddleware": {
			job: withTemplate(withTemplate(newJob("--providers.file.directory=/local/d"),
				"local/d/b.yml", "http: {middlewares: {m: {compress: {}}}}"), "local/d/a.yml", "http: {middlewares: {m: {retry: {}}}}"),
			expected: []string{"m = { retry = {} }", "defined again in /local/d/b.yml"}, isAccessControl: true,
		},
		"NullValue":       {job: newStaticFileJob("accessLog:"), expected: []string{"accessLog: it has no value"}},
		"DisabledFeature": {job: newJob("--accesslog=false", "--providers.nomad=false"), unexpected: []string{"access_log", "nomad_tags"}},
		"UnknownKey":      {job: newStaticFileJob("future: {a: 1}"), expected: []string{"future.a: it is not"}, isAccessControl: true},
		"OtherProvider":   {job: newJob("--providers.docker"), expected: []string{"providers.docker: it is not"}, isAccessControl: true},
		"LocalPlugin": {
			job: newJob("--experimental.localplugins.a.modulename=a"), unexpected: []string{"moduleName"}, isAccessControl: true,
		},
		"SecondTraefik":      {job: twoTraefiks, expected: []string{"--group"}, isAccessControl: true},
		"NoTraefik":          {job: &api.Job{}, unexpected: []string{"resource"}, isAccessControl: true},
		"StaticFileOnVolume": {job: withVolume, expected: []string{"at /etc/traefik"}, isAccessControl: true},
		"MissingStaticFile":  {job: newJob("--configFile=/srv/t.yml"), unexpected: []string{"resource"}, isAccessControl: true},
		"InvalidDynamicFile": {job: newDynamicFileJob("http: [CANARY"), expected: []string{"cannot be parsed"}, isAccessControl: true},
		"GeneratedSettings":  {job: newDynamicFileJob(`{{ key "routes" }}`), expected: []string{"generates"}, isAccessControl: true},
		"GeneratedEnvironment": {
			job: withTemplate(newJob("--ping"), "local/a.env", `{{ key "env" }}`), expected: []string{"local/a.env"}, isAccessControl: true,
		},
		"GeneratedListItems": {
			job:             newDynamicFileJob("http: {middlewares: {a: {chain: {middlewares: [\n{{ key \"more\" }}\n]}}}}"),
			isAccessControl: true,
		},
		"ElseBranch": {
			job:             newDynamicFileJob("{{ if key \"open\" }}{{ else }}http: {middlewares: {a: {ipAllowList: {}}}}{{ end }}"),
			isAccessControl: true,
		},
		"ConditionalMiddlewares": {
			job: newStaticFileJob("entryPoints:\n  a:\n    address: ':81'\n" +
				"{{ if key \"x\" }}    http: {middlewares: [m@file]}{{ end }}"),
			expected: []string{"entryPoints.a.http: a template loop or condition"}, isAccessControl: true,
		},
		"ComputedName": {
			job:      newDynamicFileJob("http:\n  routers:\n    r{{ key \"x\" }}: {rule: a}"),
			expected: []string{"http.routers.r<computed>"}, isAccessControl: true,
		},
	})
}
