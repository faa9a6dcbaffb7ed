package validation_test

import (
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

func TestCheckRedirectTarget(t *testing.T) {
	for to, expected := range map[string]string{
		"https://example.com": "", "HTTP://Example.com:8080/a/b/": "", "https://10.0.0.1/": "",
		"example.com": "write it as https://example.com", "/new": "a scheme and a host",
		"ftp://a.test": "a scheme and a host", "": "a scheme and a host",
		"https://a.test/?a": "has a query", "https://a.test#a": "has a query", "https://ann:hunter2@a.test": "contains credentials",
		"https://*.a.test": "has a *",
		"https://a.test:0": "a port from 1", "https://a.test:": "a port from 1", "https://a.test:70000": "a port from 1",
		"https://a.test/$1": "URL encoding", "https://a.test/a%2Fb": "URL encoding", "https://bücher.test": "Punycode",
	} {
		checkError(t, to, validation.CheckRedirectTarget(to), expected)
	}
}

func TestCheckRedirectLoop(t *testing.T) {
	for _, tc := range []struct {
		to, prefix string
		tls        traefik.TLSMode
		expected   string
	}{
		{"https://A.test/", "", "", "redirect loop"},
		{"http://a.test", "/old", "", "redirect loop"},
		{"https://a.test:443/new", "", "", "redirect loop"},
		{"https://a.test/new", "/old", "", ""},
		{"https://a.test:8443", "", "", ""},
		{"https://a.test", "", traefik.NoTLS, ""},
		{"https://b.test", "", "", ""},
	} {
		w := traefik.Web{Hosts: []string{"a.test", "*.test"}, PathPrefix: tc.prefix, TLS: tc.tls, Redirect: traefik.Redirect{To: tc.to}}
		checkError(t, tc.to, validation.CheckRedirectLoop(w), tc.expected)
	}
}
