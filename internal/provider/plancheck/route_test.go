package plancheck

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func joinSummaries(problems []*diagnostics.Problem) string {
	var all []string
	for _, p := range problems {
		all = append(all, p.Summary)
	}
	return strings.Join(all, "; ")
}

func newService(destination string) (s ingress.Service) {
	s.Destination.Name = destination
	return s
}

func TestListRouteProblems_SuggestsAttributeOutsideMesh(t *testing.T) {
	for _, test := range []struct {
		destination string
		result      catalog.Result
		expected    string
	}{
		{"10.0.0.5:5000", catalog.Result{Fault: catalog.FaultNotRegistered}, "destination_addresses"},
		{"10.0.0.5", catalog.Result{Err: catalog.ErrFilteredByACLs}, "destination_addresses"},
		{"http://nas.home", catalog.Result{Fault: catalog.FaultNotRegistered}, "destination_addresses"},
		{"wiki", catalog.Result{Fault: catalog.FaultNoSidecar}, `discovery = "consul"`},
		{"wiki", catalog.Result{Fault: catalog.FaultNotRegistered}, `discovery = "nomad"`},
	} {
		s := newService(test.destination)
		test.result.Target = s.Destination
		got := listRouteProblems(catalog.Connection{To: s.Destination}, test.result, "destination", "")
		if len(got) != 1 || !strings.Contains(got[0].Detail, test.expected) {
			t.Errorf("%s: got %q, expected one problem that mentions %s", test.destination, joinSummaries(got), test.expected)
		}
	}
}

func TestListProxyProblems_ByProxyAndProtocol(t *testing.T) {
	const (
		mismatch = "Consul's protocol does not match"
		timeout  = "Envoy times out long requests"
		ignored  = "Built-in proxy ignores Consul's routing"
	)
	const envoy, builtin = group.Envoy, group.Builtin
	split := catalog.Result{Protocol: "http", Routing: []string{"service-splitter"}}
	for _, test := range []struct {
		proxy    string
		protocol traefik.Protocol
		tls      traefik.TLSMode
		result   catalog.Result
		changed  bool
		expected string
	}{
		{envoy, traefik.TCP, "", catalog.Result{Protocol: "tcp"}, true, ""},
		{envoy, traefik.TCP, "", catalog.Result{}, true, ""},
		{envoy, traefik.TCP, "", catalog.Result{Protocol: "http"}, false, mismatch},
		{builtin, traefik.TCP, "", catalog.Result{Protocol: "http"}, true, ""},
		{builtin, traefik.TCP, traefik.Passthrough, catalog.Result{Protocol: "http2"}, false, mismatch},
		{envoy, traefik.GRPC, "", catalog.Result{Protocol: "http", HasRequestTimeout: true}, false, mismatch},
		{envoy, traefik.GRPC, "", catalog.Result{Protocol: "grpc"}, true, timeout},
		{envoy, traefik.HTTP, "", catalog.Result{Protocol: "http"}, true, timeout},
		{envoy, traefik.HTTP, "", catalog.Result{Protocol: "http", HasRequestTimeout: true}, true, ""},
		{envoy, traefik.HTTP, "", split, false, ""},
		{builtin, traefik.HTTP, "", split, false, ignored},
		{builtin, traefik.TCP, "", catalog.Result{Protocol: "tcp", Routing: []string{"failover"}}, false, ignored},
	} {
		s := newService("shop")
		s.Protocol, s.Web.TLS = test.protocol, test.tls
		test.result.Target = s.Destination
		if got := joinSummaries(listProxyProblems(s, test.result, test.proxy, test.changed)); got != test.expected {
			t.Errorf("%+v: got %q, expected %q", test, got, test.expected)
		}
	}
}
