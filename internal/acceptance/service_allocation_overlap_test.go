package acceptance

import (
	"errors"
	"slices"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// While an allocation drains beside its replacement, both reserve the same static port. Nomad then considers the node
// exhausted for every placement, and a write to any job restarts all of that job's groups on the node.
func TestAccService_WriteWaitsForAllocationOverlap(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := startDedicatedNode(t)
	useLongDrain := func(s *group.Settings) { s.Update.Drain = 6 * time.Second }
	same, other := newTestJob(t, c).register(useLongDrain), newTestJob(t, c).register()
	db := c.AddBackend(fixture.UniqueName("db"))
	destination := `destination = "` + db + `"`

	c.NewWorkspace().Write(same.formatService("busy", 3000, destination) + other.formatService("busy-too", 3002, destination)).Apply()
	connections := slices.Concat(c.OpenConnections(10, 3000), c.OpenConnections(10, 3002))
	adding := c.NewWorkspace().Write(same.formatService("new", 3004, destination))
	removing := c.NewWorkspace().Write(other.formatService("old", 3006, destination))
	removing.Apply()
	rolling := c.NewWorkspace().Write(same.formatService("rolling", 3008, destination))
	rolling.Apply()

	c.OpenConnections(1, 3008)
	update := rolling.Write(same.formatService("rolling", 3008, destination, `allowed_cidrs = ["0.0.0.0/0"]`)).Start("apply")
	fixture.WaitUntil(t, func() error {
		allocations, _, err := c.Nomad.Jobs().Allocations(same.job, false, nil)
		isStopping := func(a *nomad.AllocationListStub) bool { return a.DesiredStatus == nomad.AllocDesiredStatusStop }
		if !slices.ContainsFunc(allocations, isStopping) {
			return errors.Join(err, errors.New("the rolling update has not started"))
		}
		return nil
	})
	add, remove := adding.Start("apply"), removing.Start("destroy")
	fixture.NoError(t, errors.Join(add.Wait().Err, remove.Wait().Err, update.Wait().Err))

	c.RequireReachable(3004, db)
	c.RequireReachable(3008, db)
	if openCount := connections.CountAlive(); openCount != 20 {
		t.Errorf("got %d open connections, expected 20", openCount)
	}
}
