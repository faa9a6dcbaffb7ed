package ingress

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// listGroupsWithCopy returns the names of the groups that have a service with instanceID, under any name.
func listGroupsWithCopy(job *jobspec.Job, instanceID string) (groups []string) {
	for _, g := range job.TaskGroups {
		for _, s := range listGroupServices(job, g) {
			if s.InstanceID == instanceID {
				groups = append(groups, *g.Name)
			}
		}
	}
	return groups
}

// forEachMove runs test for each move direction, with and without an instance ID, and with and without a rename.
func forEachMove(t *testing.T, test func(t *testing.T, job *jobspec.Job, current, desired Service)) {
	pools := evaluateEdit(t, newJobWithMainPool(t, group.DefaultSettings()),
		CreatePool("other", pool.Spec{Name: "other", SparePorts: 1})).FinalJob()
	for _, direction := range [][2]string{{"", "main"}, {"main", ""}, {"main", "other"}} {
		for _, instanceID := range []string{"id-of-app", ""} {
			for _, name := range []string{"app", "renamed"} {
				t.Run("from "+direction[0]+" to "+direction[1]+" as "+name+" with "+instanceID, func(t *testing.T) {
					app := newTCPService("app", 0).withPool(direction[0])
					app.InstanceID = instanceID
					job := mustAddServices(t, pools, app)
					test(t, job, mustLookup(t, job, "app"), newTCPService(name, 0).withPool(direction[1]))
				})
			}
		}
	}
}

func TestMove_KeepsOldRouteUntilReady(t *testing.T) {
	forEachMove(t, func(t *testing.T, job *jobspec.Job, current, desired Service) {
		edit := UpdateService(current.Key(), desired)
		c := evaluateEdit(t, job, edit)
		expectedCount := 3 // Add the new copy, remove the old one, and release the reservation.
		if current.Pool != "" {
			expectedCount++ // Remove the old upstream.
		}
		if len(c.Writes) != expectedCount || c.Restarts != nil {
			t.Fatalf("got %d writes and restarts %v, expected %d writes and no restarts", len(c.Writes), c.Restarts, expectedCount)
		}
		intermediate := c.Writes[0].Job
		assertEqualJSON(t, "the old group after the first write", jobspec.FindGroup(intermediate, current.Group),
			jobspec.FindGroup(job, current.Group))
		assertEqual(t, "the old copy after the first write", len(listGroupsWithCopy(intermediate, current.InstanceID)), 2)
		assertEqual(t, "the preconditions of the second write", c.Writes[1].Preconditions, []Condition{
			NewServiceCondition(intermediate, c.Service),
		})
		assertEqual(t, "the services listed between the writes", len(listServiceNames(t, intermediate)), 2)
		assertEqual(t, "the copies at the end", listGroupsWithCopy(c.FinalJob(), current.InstanceID), []string{c.Service.Group})
		assertEqual(t, "the service at the end", mustLookup(t, c.FinalJob(), desired.Name), c.Service)

		// The next run completes a move that was interrupted between the writes, even after the reservation's TTL.
		var late *jobspec.Job
		_, err := withReservationCleanup(func(cleaned *jobspec.Job, _ Attempt) (Change, error) {
			late = cleaned
			return Change{}, nil
		})(intermediate, Attempt{Now: time.Now().Add(2 * ReservationTTL)})
		requireNoError(t, err)
		found, err := FindService(late, current.Key())
		requireNoError(t, err)
		assertEqual(t, "the service is moving, and its pool", []any{found.Moving, found.Pool}, []any{true, desired.Pool})
		assertEqualJSON(t, "the job after the next run", evaluateEdit(t, late, edit).FinalJob(), c.FinalJob())
		assertEqual(t, "the copies after a destroy",
			listGroupsWithCopy(evaluateEdit(t, late, RemoveService(current.Key())).FinalJob(), current.InstanceID), nil)
	})
}

func TestMove_RollbackAfterEachWrite(t *testing.T) {
	forEachMove(t, func(t *testing.T, job *jobspec.Job, current, desired Service) {
		c := evaluateEdit(t, job, UpdateService(current.Key(), desired))
		for i, w := range c.Writes {
			rollback, err := c.Rollback(w.Job, Attempt{IsRetry: true})
			requireNoError(t, err)
			assertEqual(t, "the service", mustLookup(t, rollback.FinalJob(), current.Name), current)
			assertEqual(t, "its copies", listGroupsWithCopy(rollback.FinalJob(), current.InstanceID), []string{current.Group})
			assertEqual(t, "the number of groups", len(rollback.FinalJob().TaskGroups), len(job.TaskGroups))
			if i == 0 {
				assertEqualJSON(t, "the old group", jobspec.FindGroup(rollback.FinalJob(), current.Group),
					jobspec.FindGroup(job, current.Group))
			}
		}
	})
}

func TestMove_RemovedTargetKeepsSourceRoute(t *testing.T) {
	forEachMove(t, func(t *testing.T, job *jobspec.Job, current, desired Service) {
		c := evaluateEdit(t, job, UpdateService(current.Key(), desired))
		lost := jobspec.WithoutGroups(c.Writes[0].Job, func(g *api.TaskGroup) bool { return *g.Name == c.Service.Group })
		found, err := FindService(lost, current.Key())
		requireNoError(t, err)
		assertEqual(t, "the service", found, current)
	})
}

func TestMove_RejectsPortTransfer(t *testing.T) {
	forEachMove(t, func(t *testing.T, job *jobspec.Job, current, desired Service) {
		desired.Port = current.Port
		_, _, err := applyServiceUpdate(job, current, desired)
		assertEqual(t, "the error", *requireErrorAs[*PortMoveError](t, err), PortMoveError{current.Port, current.Pool, desired.Pool})
	})
}
