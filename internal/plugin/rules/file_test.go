package rules_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

func renderFile(text string) ([]byte, error) {
	file, err := rules.ParseFile(text, entryPoints)
	if err != nil {
		return nil, err
	}
	settings := rules.Settings{EntryPoints: entryPoints, HasDynamicConfig: true, ReservedHosts: map[string]string{"db": rules.TCPService}}
	return rules.NewPolicy(settings, file, nil).RenderFile(file, nil)
}

func TestRenderFile(t *testing.T) {
	got, err := renderFile(`{
		"http": {"routers": {
			"pay":   {"Rule": "Host(\"pay\")", "TLS": {"options": "mtls"}, "Middlewares": "a, b@nomad", "priority": 9000000000},
			"db":    {"rule": "Host(\"db\")", "entryPoints": ["websecure"]},
			"plain": {"rule": "Host(\"db\") && Path(\"/{{\u0085\")", "entryPoints": "web"},
			"child": {"rule": "Path(\"/\")", "parentRefs": ["pay"]}}},
		"tls": {"options": {"mtls": {"clientAuth": {"caFiles": ["ca.pem"]}}, "modern": {"minVersion": "VersionTLS13"}}}}`)
	if err != nil || strings.Contains(string(got), "{{") || strings.Contains(string(got), "\u0085") {
		t.Fatalf("got %s, %v", got, err)
	}
	const expected = `{
		"http": {
			"routers": {
				"pay":   {"Rule": "Host(\"pay\")", "TLS": {"options": "mtls"}, "priority": 1000000000,
				          "Middlewares": ["ingress_tls_mtls@file", "a@file", "b@nomad"]},
				"db":    {"rule": "(HostRegexp(\"^db\\\\.?$\"))", "entryPoints": ["websecure"], "priority": 10,
				          "middlewares": ["ingress_tls_default@file"]},
				"plain": {"rule": "Host(\"db\") && Path(\"/{{\u0085\")", "entryPoints": "web"},
				"child": {"rule": "Path(\"/\")", "parentRefs": ["pay"]}},
			"middlewares": {
				"ingress_tls_default": {"plugin": {"ingress-middleware": {"clientCertificate": {"allowPlaintext": true}}}},
				"ingress_tls_modern":  {"plugin": {"ingress-middleware": {"clientCertificate": {"allowPlaintext": false}}}},
				"ingress_tls_mtls":    {"plugin": {"ingress-middleware": {
					"clientCertificate": {"allowPlaintext": false, "caFiles": ["ca.pem"]}}}}}},
		"tls": {"options": {"mtls": {"clientAuth": {"caFiles": ["ca.pem"]}}, "modern": {"minVersion": "VersionTLS13"}}}}`
	decode := func(text []byte) (value map[string]any) {
		if err := json.Unmarshal(text, &value); err != nil {
			t.Fatal(err)
		}
		return value
	}
	if diff := cmp.Diff(decode([]byte(expected)), decode(got)); diff != "" {
		t.Errorf("the file differs (-expected +got):\n%s", diff)
	}
}

func FuzzRenderFile(f *testing.F) {
	f.Add(`{"http":{"routers":{"a":{"rule":"Host(\"db\")","middlewares":["m"]}},` +
		`"middlewares":{"m":{"chain":{"middlewares":"m"}}}},"tls":1}`)
	f.Fuzz(func(t *testing.T, text string) {
		if rendered, err := renderFile(text); err == nil && !json.Valid(rendered) {
			t.Fatalf("got invalid JSON: %s", rendered)
		}
	})
}
