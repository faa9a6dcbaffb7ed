package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

var shopRoute = traefik.Route{
	Name: "shop", Protocol: traefik.HTTP, Destination: jobspec.Destination{Name: "shop", Namespace: "blue"},
	Backend: traefik.Backend{Discovery: protocol.Nomad}, Web: traefik.Web{Hosts: []string{"shop.test"}},
}

var directPool = pool.Pool{Spec: pool.Spec{Name: "main", Direct: true, HTTPPort: 80, HTTPSPort: 443}, Generation: 2, Services: []traefik.Route{shopRoute}}

// newStatuses returns one node for each backend of shopRoute.
func newStatuses(backends ...protocol.BackendStatus) (statuses []rollout.NodeStatus) {
	for i, backend := range backends {
		statuses = append(statuses, rollout.NodeStatus{
			Node: fmt.Sprint("node-", i+1), AllocationID: "0123456789",
			Status: &protocol.Status{Generation: 2, Backends: map[string]protocol.BackendStatus{"shop": backend}},
		})
	}
	return statuses
}

func newBackend(instances ...protocol.InstanceStatus) protocol.BackendStatus {
	return protocol.BackendStatus{Instances: instances}
}

func TestNewRoute_CountsAndExplains(t *testing.T) {
	healthy, unhealthy := protocol.InstanceStatus{Address: "a:1"}, protocol.InstanceStatus{Address: "a:1", Error: "its check fails"}
	rejected := newStatuses(newBackend(healthy))
	rejected[0].Status.RouterErrors = []protocol.RouterError{{Router: "shop_any", Message: "no auth@file"}, {Router: "shopping"}}
	for name, test := range map[string]struct {
		statuses         []rollout.NodeStatus
		expectedCount    *int
		expectedProblems string
	}{
		"healthy": {newStatuses(newBackend(healthy, unhealthy)), new(1), "[]"},
		"no instance": {
			newStatuses(newBackend(), newBackend()), new(0),
			"[{requests get 503: no instance is registered for shop (nomad, namespace blue) [node-1 node-2]}]",
		},
		"unhealthy on one node": {
			newStatuses(newBackend(healthy), newBackend(unhealthy)), new(0),
			"[{requests get 503: no instance is healthy. For a:1, its check fails [node-2]}]",
		},
		"unread registry":   {newStatuses(protocol.BackendStatus{Error: "cannot read"}), new(0), "[{requests get 503: cannot read [node-1]}]"},
		"rejected router":   {rejected, new(1), "[{Traefik rejects the router shop_any: no auth@file [node-1]}]"},
		"not loaded":        {[]rollout.NodeStatus{{Node: "node-1", Status: &protocol.Status{}}}, nil, "[{the route is not loaded [node-1]}]"},
		"unreadable status": {[]rollout.NodeStatus{{Node: "node-1", Err: errors.New("timeout")}}, nil, "[]"},
	} {
		route := NewRoute(directPool, shopRoute, test.statuses)
		if diff := cmp.Diff(test.expectedCount, route.HealthyInstances); diff != "" {
			t.Errorf("%s: healthy instances (-expected +got):\n%s", name, diff)
		}
		if got := fmt.Sprint(route.Problems); got != test.expectedProblems {
			t.Errorf("%s: got %s, expected %s", name, got, test.expectedProblems)
		}
	}
}

func TestCheckConnections_SkipsUnhealthyAndLocalAddresses(t *testing.T) {
	route := NewRoute(directPool, shopRoute, newStatuses(newBackend(
		protocol.InstanceStatus{Address: "a.test:1"}, protocol.InstanceStatus{Address: "b.test:1", Error: "its check fails"},
		protocol.InstanceStatus{Address: "127.0.0.1:1"}, protocol.InstanceStatus{Address: "[fe80::1]:1"},
	)))
	route.CheckConnections(t.Context(), func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, errors.New(address + " refuses")
	})
	if len(route.Problems) != 1 || !strings.HasSuffix(route.Problems[0].Message, "a.test:1 refuses") {
		t.Errorf("got %v, expected one problem for a.test:1", route.Problems)
	}
}

func TestReport_TableAndJSON(t *testing.T) {
	statuses := newStatuses(newBackend(protocol.InstanceStatus{Address: "a:1", Error: "bad\x1b\tcheck"}, protocol.InstanceStatus{Address: "b:1"}))
	statuses[0].Status.Certificates = []protocol.CertificateStatus{{Path: "certificates/shop"}}
	statuses = append(statuses, rollout.NodeStatus{Node: "node-2", AllocationID: "abcdefghij", Err: errors.New("timeout")})
	report := Report{Pools: []Pool{NewPool(ingress.Pool{Pool: directPool}, statuses)}}
	var table strings.Builder
	if err := report.WriteTable(&table, true); err != nil {
		t.Fatal(err)
	}
	expected := `Pool main, generation 2

NODE    ALLOCATION  GENERATION  STATUS
node-1  01234567    2           ok
node-2  abcdefgh    0           its status file cannot be read: timeout

SERVICE  PROTOCOL  ADDRESS        DESTINATION                   HEALTHY  STATUS
shop     http      shop.test:443  shop (nomad, namespace blue)  1        ok

INSTANCE  NODES   STATUS
a:1       node-1  bad  check
b:1       node-1  gets traffic

` + report.Pools[0].Routes[0].Note + `

CERTIFICATE        NODES   STATUS
certificates/shop  node-1  ok
`
	if diff := cmp.Diff(expected, table.String()); diff != "" {
		t.Errorf("table (-expected +got):\n%s", diff)
	}
	if text, err := json.Marshal(report); err != nil || strings.Contains(string(text), "null") {
		t.Errorf("got %s and error %v, expected JSON without null", text, err)
	}
}
