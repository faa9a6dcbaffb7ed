package traefik

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

func TestBackend_ListsLocalAddresses(t *testing.T) {
	local := []string{"127.0.0.1:80", "[::1]:80", "169.254.0.9:80", "[fe80::1]:80", "0.0.0.0:80", "LocalHost.:80", "[::ffff:127.0.0.1]:80"}
	backend := Backend{Addresses: append([]string{"10.0.0.5:80", "localhost.example.com:80"}, local...)}
	if got := backend.ListLocalAddresses(); !slices.Equal(got, local) {
		t.Errorf("got %v, expected %v", got, local)
	}
}

func TestDirectRoutes_ListsBackends(t *testing.T) {
	routes := Pool{Direct: true, Ports: []int{1, 2, 3, 4}}.RenderRoutes([]Route{
		{Name: "db", Port: 1, Protocol: TCP, Destination: jobspec.Destination{Name: "postgres"}},
		{Name: "fixed", Port: 2, Protocol: GRPC, Backend: Backend{Addresses: []string{"10.0.0.5:50051"}}},
		{
			Name: "wiki", Port: 3, Protocol: HTTP, Destination: jobspec.Destination{Name: "wiki"},
			Backend: Backend{Discovery: NomadRegistry, Tag: "blue", TLS: &BackendTLS{}},
		},
		{Name: "shop", Port: 4, Protocol: HTTP, Backend: Backend{Split: []Share{{"shop", "v1", 9}, {"shop", "v2", 1}}}},
	})
	expected := []protocol.Backend{
		{Service: "db", Scheme: "tcp", Shares: []protocol.Share{{Discovery: "mesh", Name: "postgres"}}},
		{Service: "fixed", Scheme: "h2c", Addresses: []string{"10.0.0.5:50051"}},
		{
			Service: "wiki", Scheme: "https", LoadBalancer: json.RawMessage(`{"serversTransport":"wiki_tls"}`),
			Shares: []protocol.Share{{Discovery: "nomad", Name: "wiki", Tag: "blue"}},
		},
		{Service: "shop", Scheme: "http", Shares: []protocol.Share{
			{Discovery: "mesh", Name: "shop", Tag: "v1", Weight: 9}, {Discovery: "mesh", Name: "shop", Tag: "v2", Weight: 1},
		}},
	}
	slices.SortFunc(expected, func(a, b protocol.Backend) int { return strings.Compare(a.Service, b.Service) })
	if diff := cmp.Diff(expected, routes.Backends); diff != "" {
		t.Error(diff)
	}
}
