package editor_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

// newProcessWithAllowList returns a process with the entrypoint "web", whose router has an ipAllowList with the given
// YAML settings.
func newProcessWithAllowList(settings string) editor.Process {
	return parseProcess(webRoutes +
		"http:\n  routers:\n    web: {entryPoints: [web], rule: 'PathPrefix(´/´)', service: web, middlewares: [office]}\n" +
		webService + "  middlewares:\n    office:\n      ipAllowList:" + strings.ReplaceAll(settings, "\n", "\n        ") + "\n")
}

func TestUnmodeledFeatures_AllowListIsPreserved(t *testing.T) {
	for name, settings := range map[string]string{
		"an address from Consul": "\nsourceRange: ['{{ key \"office\" }}']",
		"one of two":             "\nsourceRange: ['10.0.0.0/8', '{{ key \"office\" }}']",
		"the list from Consul":   "\nsourceRange: {{ key \"office\" }}",
		"a loop":                 "\nsourceRange:\n{{ range ls \"offices\" }}\n- '{{ .Value }}'\n{{ end }}",
		"a condition":            "\nsourceRange:\n- 10.0.0.1\n{{ if keyExists \"guests\" }}\n- 0.0.0.0/0\n{{ end }}",
		"all its settings":       " {{ key \"office\" }}",
		"more settings":          "\nsourceRange: [10.0.0.0/8]\n{{ key \"strategy\" }}",
		"a strategy":             "\nsourceRange: [10.0.0.0/8]\nipStrategy: {depth: 1}",
		"a strategy in any case": "\nsourceRange: [10.0.0.0/8]\nIPSTRATEGY: {excludedIPs: [10.0.0.1]}",
	} {
		p := newProcessWithAllowList(settings)
		if features := editor.ListUnmodeledFeatures(p, "web"); len(features) == 0 {
			t.Errorf("%s: got no unmodeled features, expected the access control to be reported", name)
		}
		routes, err := editor.ListRoutes(p)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		asTCP, otherList := routes[0], routes[0]
		asTCP.Protocol = editor.TCP
		otherList.AllowedCIDRs = []string{"192.0.2.0/24"}
		if _, err := editor.PutRoute(p, "web", asTCP); !isUneditable(err) {
			t.Errorf("%s: got %v from a protocol change, expected an UneditableError", name, err)
		}
		edited, err := editor.PutRoute(p, "web", otherList)
		if !isUneditable(err) && (err != nil || len(editor.ListUnmodeledFeatures(edited, "web")) == 0) {
			t.Errorf("%s: got %v from an allow list change, expected an UneditableError or preserved access control", name, err)
		}
	}
	if features := editor.ListUnmodeledFeatures(newProcessWithAllowList("\nsourceRange: [10.0.0.0/8]"), "web"); features != nil {
		t.Errorf("got unmodeled features %q for a literal allow list, expected none", features)
	}
}

func TestUnmodeledFeatures_ComputedTrustedIPs(t *testing.T) {
	for _, field := range []string{"proxyProtocol", "forwardedHeaders"} {
		p := parseProcess(staticYAML + "entryPoints:\n  web:\n    address: ':80'\n    " + field +
			": {trustedIPs: ['{{ key \"balancer\" }}']}\n")
		if len(editor.ListUnmodeledFeatures(p, "web")) == 0 {
			t.Errorf("got no unmodeled features, expected the computed %s to be reported", field)
		}
	}
}

func isUneditable(err error) bool {
	_, ok := errors.AsType[*editor.UneditableError](err)
	return ok
}
