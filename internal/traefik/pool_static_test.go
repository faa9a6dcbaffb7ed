package traefik_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

var parsedEntryPoints = map[string]traefik.DeclaredEntryPoint{
	`{address: ":80"}`:                                        {Port: 80},
	`{Address: "0.0.0.0:53/UDP"}`:                             {Port: 53, IsUDP: true},
	`{address: "[::]:1/tcp", asdefault: "true"}`:              {Port: 1, IsDefault: true},
	`{address: ":1", http3: {}, http: {tls: {}}}`:             {Port: 1, HasHTTP3: true, TLSOptions: "default"},
	`{address: ":1", http3: null, http: {tls: false}}`:        {Port: 1},
	`{address: ":1", http: {TLS: {Options: m@file}}}`:         {Port: 1, TLSOptions: "m@file"},
	`{address: ":1", http: {middlewares: "a@file, b@nomad"}}`: {Port: 1, Middlewares: []string{"a@file", "b@nomad"}},
	`{address: ":1", allowACMEByPass: true, http: {redirections: {entryPoint: {to: ":443", priority: "7"}}}}`: {
		Port: 1, RedirectTo: ":443", RedirectPriority: 7, AllowsACMEBypass: true,
	},
}

func TestParsePoolStatic_ReadsEntryPoints(t *testing.T) {
	for text, expected := range parsedEntryPoints {
		static, err := traefik.ParsePoolStatic("entryPoints: {web: " + text + "}")
		expected.Name = "web"
		if diff := cmp.Diff([]traefik.DeclaredEntryPoint{expected}, static.EntryPoints); err != nil || diff != "" {
			t.Errorf("%s: got the error %v, and (-expected +got):\n%s", text, err, diff)
		}
	}
}

func TestParsePoolStatic_RejectsWithoutQuotingValues(t *testing.T) {
	for text, expected := range map[string]string{
		`providers: {file: {filename: hunter2}}`:                                 "it changes providers",
		`core: {defaultRuleSyntax: hunter2}`:                                     `must be "v2" or "v3"`,
		`entryPoints: hunter2`:                                                   "entrypoints has a value of the wrong type",
		`entryPoints: {web: null}`:                                               "address must be a port",
		`entryPoints: {web: {address: "hunter2:80"}}`:                            "bind_address",
		`entryPoints: {web: {address: ":65536"}}`:                                "address must be a port",
		`entryPoints: {web: {address: ":1", asDefault: hunter2}}`:                "wrong type",
		`entryPoints: {web: {address: ":1"}, WEB: {address: ":2"}}`:              "differ only in letter case",
		`entryPoints: {web: {address: ":1", http: {}, HTTP: {}}}`:                "differ only in letter case",
		`entryPoints: {web: {address: ":1", http: {middlewares: [hunter2]}}}`:    "must end in @file",
		`entryPoints: {web: {address: ":1", http: {tls: {options: hunter2}}}}`:   "end in @file",
		`entryPoints: {web: {address: ":1", http: {redirections: {}}}}`:          "must have to",
		`entryPoints: {web: {address: ":1/udp", http: {middlewares: [a@file]}}}`: "UDP address",
	} {
		if _, err := traefik.ParsePoolStatic(text); err == nil || !strings.Contains(err.Error(), expected) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got the error %v, expected %q and no value", text, err, expected)
		}
	}
}

func TestPoolStatic_MergesOverJobAndEscapesTemplates(t *testing.T) {
	job, err := traefik.ParseStatic(`{log: {format: json}, tracing: {serviceName: "{{ job }}", sampleRate: 1}}`)
	fixture.NoError(t, err)
	static, err := traefik.ParsePoolStatic(`{log: {format: "{{ pool }}"}, ENTRYPOINTS: {web: {ADDRESS: ":80", asDefault: false}}}`)
	fixture.NoError(t, err)
	pool := traefik.Pool{
		Direct: true, HTTPPort: 80, AdminPort: 1, DashboardPort: 2, BindAddress: "::", Static: static,
		EntryPointNames: map[string]string{traefik.HTTPEntryPoint: "web"},
	}
	text := static.Apply(traefik.PatchStatic(pool.RenderStatic(traefik.Task{}), job))
	for _, expected := range []string{
		"{{`{{`}} job }}", "{{`{{`}} pool }}", `[::]:{{ env "NOMAD_PORT_ingress_http" }}`,
		"NOMAD_ADDR_ingress_dashboard", "asDefault: true",
	} {
		if !strings.Contains(text, expected) {
			t.Errorf("the static configuration lacks %s:\n%s", expected, text)
		}
	}
}

// FuzzParsePoolStatic requires that an accepted configuration renders, and that its stored form parses to the same value.
func FuzzParsePoolStatic(f *testing.F) {
	for text := range parsedEntryPoints {
		f.Add("{core: {defaultRuleSyntax: v2}, entryPoints: {web: " + text + "}}")
	}
	base := traefik.Pool{Direct: true, HTTPPort: 80}.RenderStatic(traefik.Task{})
	f.Fuzz(func(t *testing.T, text string) {
		static, err := traefik.ParsePoolStatic(text)
		if err != nil {
			return
		}
		static.Apply(base)
		stored, err := traefik.ParsePoolStatic(string(static.Patch))
		if diff := cmp.Diff(static, stored); err != nil || diff != "" {
			t.Errorf("the stored form has the error %v, and differs:\n%s", err, diff)
		}
	})
}
