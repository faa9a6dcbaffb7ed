package apply

import (
	"context"
	"errors"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

func TestRun_FailsIfRemovalIsNotLoaded(t *testing.T) {
	const waitStepIndex = 2
	for name, c := range map[string]struct {
		job      fakeJob
		expected error
	}{
		"no node loads the removal": {fakeJob{failAt: waitStepIndex, fault: faultTimeout}, context.DeadlineExceeded},
		"unhealthy node is serving": {
			fakeJob{failAt: -1, unhealthy: []rollout.UnhealthyAllocation{{Node: "two", Serving: true}}}, ErrRemovalNotLoaded,
		},
		"unhealthy node is down": {fakeJob{failAt: -1, unhealthy: []rollout.UnhealthyAllocation{{Node: "two"}}}, nil},
	} {
		c.job.job = newInitialJob(t)
		r := c.job.runTask(t, Task{Edit: ingress.RemoveService(newService("db", 0, "").Key()), Stage: store.StageRemove, Wait: true})
		if !errors.Is(r.Err, c.expected) || (r.Outcome == Applied) != (c.expected == nil) ||
			len(r.UnhealthyAllocations) != len(c.job.unhealthy) {
			t.Errorf("%s: got %+v, expected error %v and %d unhealthy allocations", name, r, c.expected, len(c.job.unhealthy))
		}
		if _, err := ingress.LookupService(c.job.job, "db"); !errors.Is(err, ingress.ErrNoService) {
			t.Errorf("%s: looking up the removed service: got %v, expected ErrNoService", name, err)
		}
	}
}
