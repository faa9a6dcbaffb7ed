package plugin

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"maps"
	"slices"
	"strings"
	"testing"
)

func TestConsul_Address(t *testing.T) {
	for _, c := range []struct{ address, ssl, expected string }{
		{"127.0.0.1:8500", "", "tcp 127.0.0.1:8500 http://127.0.0.1:8500"},
		{"localhost:8501", "true", "tcp localhost:8501 https://localhost:8501"},
		{"[::1]:8500", "false", "tcp [::1]:8500 http://[::1]:8500"},
		{"https://consul.test/", "", "tcp consul.test:443 https://consul.test:443"},
		{"http://consul.test", "", "tcp consul.test:80 http://consul.test:80"},
		{"unix:///run/consul.sock", "", "unix /run/consul.sock http://localhost"},
	} {
		network, address, base := parseConsulAddress(c.address, c.ssl)
		if got := strings.Join([]string{network, address, base}, " "); got != c.expected {
			t.Errorf("%+v returns %s", c, got)
		}
	}
}

func TestConsul_SelectsServingInstances(t *testing.T) {
	for name, c := range map[string]struct{ service, checks, tag, expected string }{
		"no check":        {service: `"Port": 80`, expected: "10.0.0.1:80"},
		"its own address": {service: `"Port": 80, "Address": "fd00::2"`, expected: "[fd00::2]:80"},
		"a warning": {service: `"Port": 80, "Weights": {"Passing": 1, "Warning": 1}`, checks: `{"Status": "warning"}`,
			expected: "10.0.0.1:80"},
		"a warning with no weight": {service: `"Port": 80, "Weights": {"Passing": 1}`, checks: `{"Status": "warning"}`},
		"one critical check":       {service: `"Port": 80`, checks: `{"Status": "passing"}, {"Status": "critical"}`},
		"the tag":                  {service: `"Port": 80, "Tags": ["a", "b"]`, tag: "b", expected: "10.0.0.1:80"},
		"another tag":              {service: `"Port": 80, "Tags": ["a"]`, tag: "b"},
		"no port":                  {service: `"Port": 0`},
		"an address with a space":  {service: `"Port": 80, "Address": "a b"`},
		"an address with a path":   {service: `"Port": 80, "Address": "a/b"`},
	} {
		body := `[{"Node": {"Node": "n", "Address": "10.0.0.1"}, "Service": {"Service": "proxy", ` + c.service + `}, "Checks": [` +
			c.checks + `]}]`
		found, err := parseHealth([]byte(body), protocol.Share{Name: "web", Tag: c.tag})
		if err != nil || strings.Join(listHealthyAddresses(found.instances), " ") != c.expected || found.registeredCount != 1 {
			t.Errorf("%s: %+v and %v, expected %q", name, found, err, c.expected)
		}
		if !slices.Contains(found.checkOwners, formatNodeOwner("n")) || !slices.Contains(found.checkOwners, formatServiceOwner("proxy")) {
			t.Errorf("%s: a check of the node or the proxy would go unnoticed: %v", name, found.checkOwners)
		}
	}
}

func TestConsul_MalformedListIsAnError(t *testing.T) {
	for _, body := range []string{"", "null", "{}", "[", "[{}]", "[null]", "[1]", "<html>"} {
		for _, parse := range []func([]byte, protocol.Share) (instanceList, error){parseHealth, parseRegistrations} {
			if found, err := parse([]byte(body), protocol.Share{}); err == nil {
				t.Errorf("%q is read as %+v", body, found)
			}
		}
	}
}

func TestConsul_CriticalChecksIdentifyChanges(t *testing.T) {
	const stays = `{"Node": "a", "CheckID": "1", "ServiceName": "stays"}`
	before, err := parseCheckOwners([]byte(`[` + stays + `, {"Node": "a", "CheckID": "2", "ServiceName": "recovers"}]`))
	if err != nil {
		t.Fatal(err)
	}
	now, err := parseCheckOwners([]byte(`[` + stays + `, {"Node": "b", "CheckID": "serfHealth"}]`))
	if got := slices.Sorted(maps.Keys(findChangedOwners(before, now))); err != nil ||
		!slices.Equal(got, []string{formatNodeOwner("b"), formatServiceOwner("recovers")}) {
		t.Errorf("got %v and %v", got, err)
	}
}
