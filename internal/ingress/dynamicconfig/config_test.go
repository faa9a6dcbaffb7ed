package dynamicconfig_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/dynamicconfig"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

const (
	sampleYAML = `http:
  middlewares:
    a:
      headers:
        customRequestHeaders:
          X-Key: "{{ x }} ${y}"
    b:
      buffering:
        maxRequestBodyBytes: 1000
`
	sampleTOML = `# Shared by all.
[http.middlewares.a.headers.customRequestHeaders]
X-Key = "{{ x }} ${y}"
[http.middlewares.b.buffering]
maxRequestBodyBytes = 1_000
`
	sampleJSON = `{"http":{"middlewares":{"a":{"headers":{"customRequestHeaders":{"X-Key":"{{ x }} ${y}"}}},` +
		`"b":{"buffering":{"maxRequestBodyBytes":1000}}}}}`
)

func TestParse_EquivalentFormats(t *testing.T) {
	toWindowsText := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, text := range map[string]string{
		"YAML": sampleYAML, "TOML": sampleTOML, "JSON": sampleJSON,
		"YAML from Windows": toWindowsText(sampleYAML), "TOML from Windows": toWindowsText(sampleTOML),
		"JSON with tabs": toWindowsText(strings.ReplaceAll(sampleJSON, `{"`, "{\n\t\"")),
		"comments":       "# a = b\n---\n" + strings.ReplaceAll(sampleYAML, ":\n", ": # why\n") + "---\n# end\n",
		"indented":       "  " + strings.ReplaceAll(sampleYAML, "\n", "\n  "),
		"letter case":    strings.NewReplacer("http", "HTTP", "middlewares", "MiddleWares").Replace(sampleYAML),
		"empty sections": sampleYAML + "  routers:\n  services: {}\ntcp:\ntls: {certificates: []}\n",
		"anchors": "x-limit: &limit {maxRequestBodyBytes: 1000}\n" +
			strings.Replace(sampleYAML, "maxRequestBodyBytes: 1000", "<<: *limit", 1),
		"TOML dotted keys": "http.middlewares.a.headers.customRequestHeaders.X-Key = '{{ x }} ${y}'\n" +
			"http.middlewares.b.buffering.maxRequestBodyBytes = 1000",
	} {
		if c, err := dynamicconfig.Parse(text); err != nil || c.JSON() != sampleJSON {
			t.Errorf("%s: got %s and error %v, expected %s", name, c.JSON(), err, sampleJSON)
		}
	}
	for _, text := range []string{"", "\n", "# nothing yet\n", "{}", "http:\n", "[http]\n"} {
		if c, err := dynamicconfig.Parse(text); err != nil || c.JSON() != "" {
			t.Errorf("%q: got %s and error %v, expected an empty configuration", text, c.JSON(), err)
		}
	}
}

func TestParse_ErrorsOmitValues(t *testing.T) {
	const pem = `"-----BEGIN CERTIFICATE-----\nhunter2\n"`
	for text, expected := range map[string]string{
		"htpp: {middlewares: {a: {x: hunter2}}}":           `no key "htpp"`,
		"middlewares: {a: {compress: {}}}":                 `no key "middlewares"`,
		"entryPoints: {web: {address: hunter2}}":           `no key "entryPoints"`,
		"http:\n  midlewares:\n":                           `no key "http.midlewares"`,
		"[http.midlewares.a]\nx = 'hunter2'":               `no key "http.midlewares"`,
		"http: hunter2":                                    "http must have keys",
		"http: {routers: [hunter2]}":                       "http.routers must have a key for each name",
		"http:\n  routers:\n    a:\n      tls:\n":          "http.routers.a.tls has no value",
		"http: {routers: {a: {middlewares: [~]}}}":         "middlewares[0] has no value",
		"http: {routers: {a: {rule: x, Rule: hunter2}}}":   "http.routers.a.rule twice",
		"http: {}\nHTTP: {}":                               "http twice",
		"http: {}\nhttp: {}":                               "line 2",
		"http: {}\n---\ntcp: {}":                           "second YAML document",
		"http: {routers: {a: {rule: *hunter2}}}":           "unknown anchor",
		"http: {routers: {a: {rule: !!int hunter2}}}":      "not valid YAML",
		"http: {routers: {a: {rule: {{ hunter2 }}}}}":      "not valid YAML",
		"http:\n\trouters: hunter2":                        "line 2",
		"[http.routers.a]\nrule = hunter2":                 "line 2",
		"[http.routers.a]\npriority = 9999999999999999999": "line 2",
		"hunter2.yml": "not its path",
		"http: {routers: {a: {rule: 2026-01-02}}}":         "Put it in quotes",
		"http: {middlewares: {a@file: {compress: {}}}}":    "has an @",
		"http: {routers: {ingress_trial: {rule: x}}}":      "starts with ingress_",
		"tls: {options: {default: {minVersion: hunter2}}}": "must be one of VersionTLS10",
		"tls: {options: {a: {ciphersuites: [hunter2]}}}":   "cipherSuites[0] is not",

		"tls: {certificates: [{certFile: " + pem + ", keyFile: " + pem + "}]}":    "tls.certificates[0] is not a certificate",
		"http: {routers: {a: {rule: " + strings.Repeat("hunter2", 10_000) + "}}}": "it has 71 kB",
	} {
		_, err := dynamicconfig.Parse(text)
		if got := fmt.Sprint(err); !strings.Contains(got, expected) || strings.Contains(got, "hunter2") || strings.Contains(got, "99999") {
			t.Errorf("%.70q: got %q, expected %q and no value", text, got, expected)
		}
	}
}

func TestConfig_Accessors(t *testing.T) {
	c, err := dynamicconfig.Parse(`
http:
  middlewares: {sso: {compress: {}}, SSO: {compress: {}}, 404: {compress: {}}}
  routers:
    old: {Rule: Host("a"), entrypoints: "web, websecure", priority: 7, middlewares: [sso, cors@nomad], service: old}
tcp:
  routers:
    db: {rule: HostSNI("*"), entryPoints: [db], service: db}
    ended: {rule: HostSNI("b"), service: db, tls: {}}
    passed: {rule: HostSNI("c"), service: db, TLS: {passthrough: true}}
tls:
  options: {old: {cipherSuites: [TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305], minVersion: VersionTLS12}}
  Stores: {default: {defaultCertificate: {certFile: /a.pem, keyFile: /a.key}}}`)
	if err != nil {
		t.Fatal(err)
	}
	if !c.HasTLSOptions("old@file") || c.HasTLSOptions("new@file") {
		t.Error("expected the TLS options old@file, and no others")
	}
	if got := strings.Join(c.Middlewares(), " "); got != "404@file SSO@file sso@file" || !c.HasDefaultStore() {
		t.Errorf("got middlewares %s and default store %t, expected three middlewares and true", got, c.HasDefaultStore())
	}
}

func TestJSON_RoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := rapid.String().Draw(t, "rule")
		source := "[http.routers.a]\nrule = " + strings.ReplaceAll(string(jobspec.Encode(rule)), "\x7f", `\u007f`)
		c, err := dynamicconfig.Parse(source)
		if err == nil {
			c, err = dynamicconfig.Parse(c.JSON())
		}
		if file, _ := rules.ParseFile(c.JSON(), rules.EntryPoints{}); err != nil || file.Routers[0].Rule != rule {
			t.Fatalf("got %s and error %v, expected the rule %q", c.JSON(), err, rule)
		}
	})
}

func FuzzParse_RoundTrip(f *testing.F) {
	for _, seed := range []string{sampleYAML, sampleTOML, sampleJSON} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := dynamicconfig.Parse(text)
		if err != nil {
			return
		}
		if again, err := dynamicconfig.Parse(c.JSON()); err != nil || again.JSON() != c.JSON() {
			t.Errorf("got %s and error %v, expected %s", again.JSON(), err, c.JSON())
		}
	})
}
