package acceptance

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

const unhealthyNodeSummary = "An unhealthy node has not loaded the change"

// getPoolAllocation returns the running allocation of the pool "main" on node.
func (s *testJob) getPoolAllocation(node *testenv.Node) *nomad.Allocation {
	s.t.Helper()
	all := s.listPoolAllocations()
	i := slices.IndexFunc(all, func(a *nomad.AllocationListStub) bool {
		return a.NodeID == node.ID && a.ClientStatus == nomad.AllocClientStatusRunning
	})
	if i < 0 {
		s.t.Fatalf("the pool does not run on %s", node.Name)
	}
	a, _, err := s.Nomad.Allocations().Info(all[i].ID, nil)
	fixture.NoError(s.t, err)
	return a
}

// waitForCriticalCheck waits until Consul reports the named check of node as critical.
func (s *testJob) waitForCriticalCheck(node *testenv.Node, name string) {
	s.t.Helper()
	fixture.WaitUntil(s.t, func() error {
		checks, _, err := s.Consul.Health().Node(node.Name, nil)
		if slices.ContainsFunc(checks, func(c *consul.HealthCheck) bool { return c.Name == name && c.Status == consul.HealthCritical }) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("check %q on %s is not critical", name, node.Name))
	})
}

func TestAccPool_UnhealthyNodeCausesNoRollback(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	runForPoolKinds(t, func(t *testing.T, attributes []string) {
		s := newShopJob(t, testenv.Options{Nodes: 2}, attributes...)
		healthy, unhealthy := s.Nodes()[0], s.Nodes()[1]
		const timeouts = `timeouts = { create = "1m", update = "1m" }`
		applyNewHost := func(host string) {
			t.Helper()
			s.services += s.formatWebService(strings.TrimSuffix(host, ".test"), host, s.startWebBackend("news"), timeouts)
			warning := s.requireDiagnostic(s.reissueCertificate(timeouts).Apply().Warnings, unhealthyNodeSummary, unhealthy.Name)
			if strings.Contains(warning.Detail, healthy.Name) {
				t.Errorf("the warning names the healthy node:\n%s", warning)
			}
			if got := s.getFromNode(t.Context(), healthy, "https://"+host+"/").String(); got != "news /" {
				t.Errorf("%s: got %q, expected %q", host, got, "news /")
			}
		}

		fixture.NoError(t, s.Nomad.Allocations().Signal(s.getPoolAllocation(unhealthy), nil, pool.TraefikTask, "SIGSTOP"))
		s.waitForCriticalCheck(unhealthy, "Traefik ping")
		applyNewHost("hung.test")
		fixture.WaitUntil(t, func() error {
			if got := s.getFromNode(t.Context(), unhealthy, "https://hung.test/").String(); got != "news /" {
				return fmt.Errorf("got %q from the unhealthy node, expected %q", got, "news /")
			}
			return s.checkShopResponse(t.Context(), unhealthy)
		})
		s.requirePresentedCertificate(s.https, "shop.test", s.pair)
		if restarts := s.getPoolAllocation(healthy).TaskStates[pool.TraefikTask].Restarts; restarts > 0 {
			t.Errorf("got %d Traefik restarts on the healthy node, expected 0", restarts)
		}

		unhealthy.Consul.Stop()
		s.waitForCriticalCheck(unhealthy, "Serf Health Status")
		applyNewHost("deaf.test")
	})
}
