package validation_test

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

func TestCheckBackend_Attributes(t *testing.T) {
	address := func(text string) error { return validation.CheckAddresses([]string{text}) }
	newShare := func(tag string, weight int) traefik.Share {
		return traefik.Share{Destination: "app", Tag: tag, Weight: weight}
	}
	for name, c := range map[string]struct {
		err      error
		expected string
	}{
		"an IP address":         {address("10.0.0.5:5000"), ""},
		"an IPv6 address":       {address("[fd00::5]:80"), ""},
		"a name":                {address("DB.example.com.:5432"), ""},
		"no port":               {address("10.0.0.5"), "is not host:port"},
		"port 0":                {address("db:0"), "no port from 1"},
		"a port's name":         {address("db:https"), "no port from 1"},
		"no host":               {address(":80"), "is not a DNS name"},
		"a URL":                 {address("https://ann:secret@db:443"), "an address is a URL"},
		"a wildcard":            {address("*.example.com:80"), "is a wildcard"},
		"no address":            {validation.CheckAddresses(nil), "is empty"},
		"a discovery":           {validation.CheckDiscovery("Consul"), ""},
		"another discovery":     {validation.CheckDiscovery("dns"), `"nomad"`},
		"a share with weight 0": {validation.CheckSplit([]traefik.Share{newShare("", 1), newShare("canary", 0)}), ""},
		"no weight":             {validation.CheckSplit([]traefik.Share{newShare("", 0)}), "above 0"},
		"a share twice":         {validation.CheckSplit([]traefik.Share{newShare("v1", 1), newShare("v1", 2)}), "add up"},
		"a health path":         {validation.CheckHealthPath("/healthz?full=1"), ""},
		"a path with no slash":  {validation.CheckHealthPath("healthz"), "such as /healthz"},
		"another site":          {validation.CheckHealthPath("//example.com/"), "such as /healthz"},
		"a cookie":              {validation.CheckCookieName("_app-node"), ""},
		"a cookie and a value":  {validation.CheckCookieName("app=1"), "a cookie's name"},
	} {
		if (c.err == nil) != (c.expected == "") ||
			c.err != nil && (!strings.Contains(c.err.Error(), c.expected) || strings.Contains(c.err.Error(), "secret")) {
			t.Errorf("%s: got %v, expected %q", name, c.err, c.expected)
		}
	}
}
