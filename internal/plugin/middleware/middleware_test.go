package middleware

import (
	"net/http"
	"strings"
	"testing"
)

func TestNew_ReturnsNextIfNothingIsEnabled(t *testing.T) {
	next := http.NewServeMux()
	for _, config := range []*Config{
		CreateConfig(),
		{&ClientCertificate{}, &RateLimit{}, &HeaderAliases{}},
		{ClientCertificate: &ClientCertificate{ClientAuthType: "RequestClientCert"}, RateLimit: &RateLimit{Bucket: "shop"}},
	} {
		if actual, err := New(t.Context(), next, config, "test"); actual != next {
			t.Errorf("New(%+v) = %T, %v, expected next", config, actual, err)
		}
	}
}

func TestNew_RejectsInvalidConfig(t *testing.T) {
	const secret = "c2VjcmV0"
	withCAFile := func(source string) Config {
		return Config{ClientCertificate: &ClientCertificate{CAFiles: []string{source}}}
	}
	withAuthType := func(name string) Config { return Config{ClientCertificate: &ClientCertificate{ClientAuthType: name}} }
	for expected, config := range map[string]Config{
		`unknown clientAuthType "Always"`:             withAuthType("Always"),
		"RequireAndVerifyClientCert requires caFiles": withAuthType("RequireAndVerifyClientCert"),
		"VerifyClientCertIfGiven requires caFiles":    withAuthType("VerifyClientCertIfGiven"),
		"caFiles[0]: neither inline PEM nor the path": withCAFile(secret),
		"must be a regular file":                      withCAFile(t.TempDir()),
		"no valid PEM certificate":                    withCAFile("-----BEGIN CERTIFICATE-----\n" + secret),
		"rateLimit: average is -1":                    {RateLimit: &RateLimit{Bucket: "shop", Average: -1}},
		"rateLimit: bucket is required":               {RateLimit: &RateLimit{Average: 1}},
		"rateLimit: trustedCIDRs[1]":                  {RateLimit: &RateLimit{"shop", 1, []string{"::1", "10.0.0.0/33"}}},
		"headerAliases: patterns[0]":                  {HeaderAliases: &HeaderAliases{Patterns: []string{"("}}},
	} {
		_, err := New(t.Context(), http.NotFoundHandler(), &config, "test")
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), secret) {
			t.Errorf("the error is %v, expected one with %q and without the inline text", err, expected)
		}
	}
}
