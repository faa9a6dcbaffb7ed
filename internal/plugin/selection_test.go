package plugin

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

func TestSelectCertificates(t *testing.T) {
	const now = 1000
	config := protocol.Config{Certificates: "c/", Pool: "main"}
	newUploaded := func(host string, pools ...string) certificate {
		return certificate{Path: "c/" + host, Names: []string{host}, NotAfter: now + 1, Pair: keyPair{Chain: host}, Pools: pools}
	}
	record := certificate{Path: "c/~acme/ca/1", IsRecord: true, Names: []string{"shop.a.test"}, NotAfter: now + 2}
	record.Pair.Chain = "shop"
	in := selectionInputs{
		spec: protocol.ACMESpec{
			Hosts: []string{"own.a.test", "private.a.test", "shop.a.test"}, OtherHosts: []string{"passthrough.a.test", "tag.a.test"},
			EntryPoint: "web",
		},
		externalHosts: map[string]namedHosts{"nomad/app": {TLS: []string{"tag.a.test", "b.test"}}},
		certificates: []certificate{
			newUploaded("own.a.test"), newUploaded("private.a.test", "other"), record,
			{Path: "c/~acme/ca", Descriptor: acme.Issuer{Name: "ca", Domains: []string{"a.test"}, Thumbprint: "print"}},
		},
	}
	selection := selectCertificates(in, config, now)
	var chains []string
	for _, c := range selection.certificates {
		chains = append(chains, c.Pair.Chain)
	}
	if expected := []string{"own.a.test", "", "shop", ""}; !slices.Equal(chains, expected) {
		t.Errorf("got the chains %q, expected %q", chains, expected)
	}
	expected := []acme.Request{
		{Issuer: "ca", Name: "private.a.test"}, {Issuer: "ca", Name: "shop.a.test"}, {Issuer: "ca", Name: "tag.a.test", IsExternal: true},
	}
	if !slices.Equal(selection.requests, expected) {
		t.Errorf("got the requests %v, expected %v", selection.requests, expected)
	}
	rule := decodeString(decodeFields(selection.challenges.Routers["ingress_acme_"+acme.Digest("a.test")])["rule"])
	if !strings.HasSuffix(rule, `!HostRegexp("(?i)^(passthrough\\.a\\.test|own\\.a\\.test)\\.?$")`) {
		t.Errorf("got the rule %s, expected it to exclude the hosts of other ACME clients", rule)
	}

	in.certificates = slices.Clone(in.certificates)
	in.certificates[2].Index++
	in.certificates[2].OrderError = "failed"
	if after := selectCertificates(in, config, now); !reflect.DeepEqual(after.certificates, selection.certificates) {
		t.Error("a failed order changes Traefik's configuration")
	}
}
