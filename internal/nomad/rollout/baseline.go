package rollout

import (
	"context"
	"slices"
	"time"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

const (
	// baselineTTL is how long a baseline is cached, so that the concurrent changes of one apply share it.
	baselineTTL = time.Second
	// unhealthyGracePeriod is how long a wait continues for exempted allocations after all others are ready.
	unhealthyGracePeriod = 10 * time.Second
)

// A Baseline is the health of the managed groups' allocations before a change. A wait uses it to distinguish failures
// that the change caused from preexisting ones. The zero value contains no allocation and exempts none.
type Baseline struct {
	checks consulapi.HealthChecks
	// failedAgentNodes are the nodes whose Consul agent is down. Their checks keep the last reported status.
	failedAgentNodes []string
}

// ReadBaseline reads a baseline from Consul, in one attempt with a short timeout.
func (w *Watcher) ReadBaseline(ctx context.Context) (Baseline, error) {
	return w.baseline.GetSince(time.Now().Add(-baselineTTL), func() (b Baseline, err error) {
		client, err := w.consul.Client()
		if err != nil {
			return b, err
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.BestEffortTimeout)
		defer cancel()
		options := &consulapi.QueryOptions{Filter: `CheckID == "serfHealth"`}
		agentChecks, _, err := client.Health().State(consulapi.HealthCritical, options.WithContext(ctx))
		if err != nil {
			return b, err
		}
		for _, c := range agentChecks {
			b.failedAgentNodes = append(b.failedAgentNodes, c.Node)
		}
		b.checks, _, err = client.Health().Checks(pool.AdminService, new(consulapi.QueryOptions).WithContext(ctx))
		return b, err
	})
}

// health is the health of one allocation in a [Baseline].
type health int

const (
	healthUnknown health = iota // Consul returned no check for the allocation.
	healthPassing               // Every check was passing.
	healthDown                  // Traefik, the sidecar or the node's Consul agent was not responding.
)

func (b Baseline) getHealth(a *scheduler.Allocation) (h health) {
	for _, c := range filterChecks(b.checks, a) {
		if slices.Contains(b.failedAgentNodes, c.Node) || c.Status != consulapi.HealthPassing && pool.IsHealthCheck(c.Name) {
			return healthDown
		}
		h = healthPassing
	}
	return h
}

// wereAllDown reports whether b contains at least one of allocations, and all that it contains were down.
func (b Baseline) wereAllDown(allocations []*scheduler.Allocation) bool {
	found := map[health]bool{}
	for _, a := range allocations {
		found[b.getHealth(a)] = true
	}
	return found[healthDown] && !found[healthPassing]
}

// An UnhealthyAllocation failed its checks before a change and, unlike the other allocations, has not applied the change.
type UnhealthyAllocation struct {
	Node string
	// Report describes why the allocation is not ready.
	Report string
	// Serving is true if the allocation's Traefik responds, and therefore still serves its previous routes.
	Serving bool
}

// evaluateAllocations adds to p the results for allocations, which run or have failed on the new version of c.Group.
//
// Two kinds of allocation are candidates for an exemption: those that were unhealthy or had outdated routes before, and new ones
// that fail at startup with the same static spec. They are exempted only if there is a reference allocation: a non-candidate
// that was running before, and was updated in place. Its readiness shows that the change is not the cause.
func (r *rollout) evaluateAllocations(
	p *progress, c ingress.Condition, allocations []*scheduler.Allocation, current snapshot, now time.Time,
) {
	var candidates progress
	var exemptions []exemption
	hasReference := false
	for _, a := range allocations {
		result := r.evaluateAllocation(c, a, current, now)
		previous := r.baseline.getHealth(a)
		isStale := result.readyCount == 0 && result.blockers[0].routes.IsStale
		if result.readyCount == 0 && (isStale || previous == healthDown || r.isNewAllocation(a) && result.state() == stateFailed) {
			candidates.merge(result)
			exemptions = append(exemptions, exemption{blocker: result.blockers[0], serving: isStale && previous != healthDown})
			continue
		}
		p.merge(result)
		hasReference = hasReference || (previous != healthUnknown || c.Routes != nil) && !r.isNewAllocation(a)
	}
	if hasReference {
		p.exemptions = append(p.exemptions, exemptions...)
		p.unconfirmedIDs = append(p.unconfirmedIDs, candidates.unconfirmedIDs...)
	} else {
		p.merge(candidates)
	}
}
