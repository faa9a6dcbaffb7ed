package acme

import (
	"maps"
	"strings"
	"testing"
)

var testIssuer = Issuer{Name: "main", Domains: []string{"example.com"}, Wildcards: []string{"*.apps.example.com"}}

func TestSelectName(t *testing.T) {
	for host, expected := range map[string]string{
		"example.com":                            "example.com",
		"a.b.example.com":                        "a.b.example.com",
		"xn--bcher-kva.example.com":              "xn--bcher-kva.example.com",
		"a.apps.example.com":                     "*.apps.example.com",
		"*.apps.example.com":                     "*.apps.example.com",
		"apps.example.com":                       "apps.example.com",
		"a.b.apps.example.com":                   "a.b.apps.example.com",
		"*.example.com":                          "",
		"*":                                      "",
		"":                                       "",
		"badexample.com":                         "",
		"example.com.other.org":                  "",
		"other.org,a.example.com":                "",
		"other.org`) || Host(`a.example.com":     "",
		"other.org\n.example.com":                "",
		"a_b.example.com":                        "",
		"-a.example.com":                         "",
		"a..example.com":                         "",
		"A.example.com":                          "",
		strings.Repeat("a", 64) + ".example.com": "",
	} {
		if got := SelectName(testIssuer, host); got != expected {
			t.Errorf("SelectName(%q) = %q, expected %q", host, got, expected)
		}
	}
}

func FuzzSelectName(f *testing.F) {
	f.Add("a.apps.example.com")
	f.Add("*.*.example.com")
	f.Fuzz(func(t *testing.T, host string) {
		name := SelectName(testIssuer, host)
		isAllowed := name == "*.apps.example.com" || name == host && strings.HasSuffix("."+name, ".example.com") &&
			strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-") == ""
		if name != "" && !isAllowed {
			t.Errorf("SelectName(%q) = %q", host, name)
		}
	})
}

func TestSelectRequest_LongestDomain(t *testing.T) {
	issuers := []Issuer{testIssuer, {Name: "private", Domains: []string{"example.com", "lan.example.com"}}}
	for host, expected := range map[string]string{"a.example.com": "main", "a.lan.example.com": "private", "a.org": ""} {
		if got := SelectRequest(issuers, host).Issuer; got != expected {
			t.Errorf("%s: got issuer %q, expected %q", host, got, expected)
		}
	}
}

func TestMergeRequests(t *testing.T) {
	got := MergeRequests(testIssuer, []Requests{
		{WrittenAt: start, Requests: []Request{
			{"main", "both.example.com", false}, {"main", "tag.example.com", true}, {"main", "other.org", false}, {"main", "", false},
			{"main", "a.apps.example.com", false}, {"main", "*.example.com", false}, {"private", "lan.example.com", false},
		}},
		{WrittenAt: start, Requests: []Request{{"main", "both.example.com", true}}},
		{WrittenAt: start - RequestsTTL - 1, Requests: []Request{{"main", "expired.example.com", false}}},
	}, start)
	if expected := map[string]bool{"both.example.com": false, "tag.example.com": true}; !maps.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}
