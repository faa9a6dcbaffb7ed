package plugin

import (
	"slices"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

func TestFormatOrderError(t *testing.T) {
	s := acme.Settings{
		EAB: acme.EAB{HMACKey: "hmac-secret"}, Env: map[string]string{"TTL": "4", "USER": "bob"},
		WriteOnlyEnv: map[string]string{"TOKEN": "top secret/+1"},
	}
	for message, expected := range map[string]string{
		"unable to generate:\n[a.test] acme: error: 400 :: no\nrecord": "acme: error: 400 :: no record",
		"user bob, key xhmac-secretx":                                  "user ***, key x***x",
		"GET /?token=top+secret%2F%2B1: 403":                           "GET /?token=***: 403",
		`invalid character in "secret/"`:                               "invalid character in ***",
		"Bearer top secret/+1":                                         "Bearer ***",
	} {
		if got := formatOrderError(message, s); got != expected {
			t.Errorf("%q: got %q, expected %q", message, got, expected)
		}
	}
}

func TestBuildOrderEnv(t *testing.T) {
	s := acme.Settings{Env: map[string]string{"A": "issuer", "B": "issuer"}, WriteOnlyEnv: map[string]string{"B": "x=y"}}
	got := slices.Sorted(slices.Values(buildOrderEnv(s, "/order", []string{"A=task", "NOMAD_TOKEN=secret", "PATH=/bin"})))
	if expected := []string{"A=issuer", "B=x=y", "PATH=/bin"}; !slices.Equal(got, expected) {
		t.Errorf("got %q, expected %q", got, expected)
	}
}
