package scheduler

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func TestPlan_Placement(t *testing.T) {
	const (
		excluded  = `{"ConstraintFiltered": {"${node.class} = edge": 2}}`
		exhausted = `{"NodesExhausted": 1, "DimensionExhausted": {"memory": 1}}`
		portInUse = `{"NodesExhausted": 1, "DimensionExhausted": {"network: reserved port collision db=5432": 1}}`
	)
	for _, c := range []struct {
		name, jobType, updates, failed string
		reason                         string
		isPending                      bool
		collidingPort                  int
	}{
		{name: "a new group", jobType: "system", updates: `{"Place": 3}`, failed: `null`, isPending: true},
		{name: "no node at all", jobType: "system", updates: `{}`, failed: `null`, reason: "no ready and eligible node"},
		{
			name: "every node excluded", jobType: "system", updates: `{}`, failed: excluded,
			reason: "2 nodes excluded by: ${node.class} = edge",
		},
		{name: "some nodes excluded", jobType: "system", updates: `{"Ignore": 1}`, failed: excluded},
		{
			name: "the last node excluded, on Nomad 1.7", jobType: "system", failed: excluded,
			updates: `{"Place": 18446744073709551615, "DestructiveUpdate": 1}`, reason: "2 nodes excluded",
		},
		{name: "all placed, on Nomad 1.11", jobType: "system", updates: `{"Place": 3, "Ignore": 3, "Reconnect": 0}`, failed: `null`},
		{
			name: "one pending, on Nomad 1.11", jobType: "system", failed: `null`,
			updates: `{"Place": 3, "Ignore": 2, "Reconnect": 0}`, isPending: true,
		},
		{name: "one node exhausted", jobType: "system", updates: `{"Ignore": 2}`, failed: exhausted, reason: "memory exhausted"},
		{name: "a port in use", jobType: "system", updates: `{}`, failed: portInUse, reason: "collision", collidingPort: 5432},
		{name: "a service job that fits", jobType: "service", updates: `{"Place": 2}`, failed: `null`, isPending: true},
		{name: "a service job that fits partially", jobType: "service", updates: `{"Ignore": 1}`, failed: excluded, reason: "excluded"},
	} {
		response := `{"Annotations": {"DesiredTGUpdates": {"db": ` + c.updates + `}}, "FailedTGAllocs": {"db": ` + c.failed + `}}`
		var p Plan
		if err := json.Unmarshal([]byte(response), &p); err != nil {
			t.Fatalf("decoding %s: %v", response, err)
		}
		job := &jobspec.Job{Job: api.Job{Type: &c.jobType}}
		reasons := strings.Join(jobspec.Deref(p.FindPlacementError(job, &api.TaskGroup{Name: new("db")})).Reasons, "; ")
		if (reasons == "") != (c.reason == "") || !strings.Contains(reasons, c.reason) {
			t.Errorf("%s: got reasons %q, expected %q", c.name, reasons, c.reason)
		}
		isPending := p.hasPendingPlacement(job, "db")
		collidingPort := p.FindCollidingPort("db")
		if isPending != c.isPending || collidingPort != c.collidingPort {
			t.Errorf("%s: got pending placement %t and colliding port %d, expected %t and %d",
				c.name, isPending, collidingPort, c.isPending, c.collidingPort)
		}
	}
}

func TestPlan_PortCollisionIsNotExhaustion(t *testing.T) {
	for dimension, expected := range map[string]bool{"network: reserved port collision db=10001": true, "memory": false} {
		metric := &api.AllocationMetric{NodesExhausted: 1, DimensionExhausted: map[string]int{dimension: 1}}
		p := Plan{FailedTGAllocs: map[string]*api.AllocationMetric{"db": metric}}
		if got := p.hasCapacity(); got != expected {
			t.Errorf("%s: got hasCapacity %t, expected %t", dimension, got, expected)
		}
	}
}
