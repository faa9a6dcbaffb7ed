package acme

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func newCertificate(path, issuer string, validity int64, names ...string) Certificate {
	return Certificate{Path: path, Issuer: issuer, Names: names, NotAfter: start + validity}
}

func TestSelect(t *testing.T) {
	const host, app = "a.example.com", "a.apps.example.com"
	issued, expired := newCertificate("issued", "main", day, host), newCertificate("expired", "main", -1, host)
	uploaded, outdated := newCertificate("uploaded", "", day, "*.example.com"), newCertificate("outdated", "", -1, host, "b.org")
	exact, wildcard := newCertificate("exact", "main", week, app), newCertificate("wildcard", "main", day, "*.apps.example.com")
	pending := Certificate{Path: "wildcard", Issuer: "main", Names: wildcard.Names}
	for name, c := range map[string]struct {
		host                               string
		certificates                       []Certificate
		expectedPresented, expectedRequest string
	}{
		"no certificate":             {host, nil, "", host},
		"outside the domains":        {"a.org", nil, "", ""},
		"issued":                     {host, []Certificate{issued}, "issued", host},
		"issued for another host":    {"b.example.com", []Certificate{issued}, "", "b.example.com"},
		"uploaded covers the host":   {host, []Certificate{issued, uploaded}, "uploaded", ""},
		"uploaded has expired":       {host, []Certificate{outdated}, "outdated", host},
		"issued replaces expired":    {host, []Certificate{outdated, issued}, "issued", host},
		"wildcard replaces expired":  {host, []Certificate{outdated, expired, uploaded}, "uploaded", ""},
		"only an expired one":        {host, []Certificate{expired}, "expired", host},
		"wildcard is not issued yet": {app, []Certificate{exact, pending}, "exact", "*.apps.example.com"},
		"wildcard is issued":         {app, []Certificate{exact, wildcard}, "wildcard", "*.apps.example.com"},
	} {
		s := Select(map[string]bool{c.host: false}, c.certificates, []Issuer{testIssuer}, start)
		request := ""
		for _, r := range s.Requests {
			request += r.Name
		}
		if got := strings.Join(slices.Sorted(maps.Keys(s.Presented)), " "); got != c.expectedPresented || request != c.expectedRequest {
			t.Errorf("%s: presents %q and requests %q, expected %q and %q", name, got, request, c.expectedPresented, c.expectedRequest)
		}
	}
}

func TestSelect_LimitExcludesExternalHostsFirst(t *testing.T) {
	hosts := map[string]bool{"z.example.com": false}
	for i := range 2 * MaxCertificates {
		hosts[fmt.Sprintf("a%d.example.com", i)] = true
	}
	if got := Select(hosts, nil, []Issuer{testIssuer}, start).Requests; len(got) != MaxCertificates || got[0].Name != "z.example.com" {
		t.Errorf("got %d requests that start with %v", len(got), got[0])
	}
}

// listTraefikChoices returns the certificates that Traefik may present for host: those with its name, or else with its wildcard.
func listTraefikChoices(certificates []Certificate, host string) (choices []Certificate) {
	for _, name := range []string{host, toWildcard(host)} {
		choices = slices.DeleteFunc(slices.Clone(certificates), func(c Certificate) bool { return !slices.Contains(c.Names, name) })
		if len(choices) > 0 {
			break
		}
	}
	return choices
}

func TestSelect_NeverPrefersExpired(t *testing.T) {
	hosts := map[string]bool{"a.example.com": false, "b.example.com": true, "a.apps.example.com": false}
	names := append(slices.Sorted(maps.Keys(hosts)), "*.example.com", "*.apps.example.com", "gone.org")
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var all []Certificate
		for i := range random.IntN(7) {
			issuer := []string{"", "main", "old"}[random.IntN(3)]
			c := newCertificate(fmt.Sprint(i), issuer, random.Int64N(5)-2, names[random.IntN(len(names))])
			if c.Issuer == "" {
				c.Names = append(c.Names, names[random.IntN(len(names))])
			}
			all = append(all, c)
		}
		s := Select(hosts, all, []Issuer{testIssuer}, start)
		presented := slices.DeleteFunc(slices.Clone(all), func(c Certificate) bool { return !s.Presented[c.Path] })
		valid := slices.DeleteFunc(slices.Clone(all), func(c Certificate) bool { return c.NotAfter <= start })
		for host := range hosts {
			choices := listTraefikChoices(presented, host)
			mayFail := len(choices) == 0 || slices.ContainsFunc(choices, func(c Certificate) bool { return c.NotAfter <= start })
			if mayFail && len(listTraefikChoices(valid, host)) > 0 {
				t.Fatalf("seed %d: %s gets %v of %v", seed, host, choices, all)
			}
		}
		if slices.ContainsFunc(presented, func(c Certificate) bool { return c.Issuer != "" && c.Names[0] == "gone.org" }) {
			t.Fatalf("seed %d: presents the certificate of a host that it does not serve", seed)
		}
	}
}
