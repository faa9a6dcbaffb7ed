package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fake"
)

// A storeFixture is an in-memory Nomad server with an initially empty job, which several simulated processes write.
type storeFixture struct {
	*testing.T
	*fake.Server
}

func newStoreFixture(t *testing.T, state fake.State) storeFixture {
	t.Parallel()
	one := new(uint64(1))
	state.Job = &api.Job{ID: new("ingress"), Version: one, CreateIndex: one, ModifyIndex: one, JobModifyIndex: one}
	return storeFixture{t, fake.Start(t, state)}
}

// newJobHandle returns a handle from a new Store, which simulates a separate Terraform process.
func (s storeFixture) newJobHandle() *Job {
	config := client.NomadConfig{Connection: client.Connection{Address: s.URL}}
	job, err := New(client.NewNomad(config)).Job(jobclient.Ref{Name: "ingress", Namespace: "default"})
	if err != nil {
		s.Fatal(err)
	}
	return job
}

func (s storeFixture) groupNames() (names []string) {
	for _, g := range s.State().Job.TaskGroups {
		names = append(names, *g.Name)
	}
	return names
}

func (s storeFixture) waitUntil(description string, condition func() bool) {
	s.Helper()
	for start := time.Now(); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			s.Fatalf("timed out waiting until %s", description)
		}
	}
}

// writeAsOneBatch queues edits while another process holds the lock, then releases the lock and returns the error of
// each edit.
func (s storeFixture) writeAsOneBatch(job *Job, edits ...Edit) []error {
	s.UpdateState(func(state *fake.State) { state.LockID = "another" })
	errs := make([]error, len(edits))
	var writers sync.WaitGroup
	for i, edit := range edits {
		writers.Go(func() { _, errs[i] = job.Write(s.Context(), edit) })
		s.waitUntil("the edit is queued", func() bool { return job.queue.length() > i })
	}
	s.UpdateState(func(state *fake.State) { state.LockID = "" })
	writers.Wait()
	return errs
}

func newAddGroupEdit(group string, stage Stage) Edit {
	return Edit{Stage: stage, BeforeSend: func() {}, Apply: func(job *jobspec.Job, _ jobspec.Variables) (jobspec.Write, error) {
		if jobspec.FindGroup(job, group) == nil {
			job = jobspec.WithGroup(job, &api.TaskGroup{Name: &group})
		}
		return jobspec.Write{Job: job}, nil
	}}
}

func TestWrite_ConcurrentProcessesLoseNoEdit(t *testing.T) {
	s := newStoreFixture(t, fake.State{})
	const processes, resources, rounds = 4, 5, 3
	var writers sync.WaitGroup
	for p := range processes {
		job := s.newJobHandle()
		for r := range resources {
			writers.Go(func() {
				for round := range rounds {
					// Stagger the edits, so that some arrive while a batch is being written.
					time.Sleep(time.Duration(r) * idleDebounce * 5 / 4)
					name := fmt.Sprint(p, "-", r, "-", round)
					_, err := job.Write(t.Context(), newAddGroupEdit(name, StageClaim))
					read, readErr := job.Read(t.Context())
					if err != nil || readErr != nil || jobspec.FindGroup(read, name) == nil {
						t.Errorf("got write error %v and read error %v, expected to read back group %s", err, readErr, name)
					}
				}
			})
		}
	}
	writers.Wait()
	if got := s.groupNames(); len(got) != processes*resources*rounds || s.State().LockID != "" {
		t.Errorf("got lock %q and %d groups %q, expected no lock and %d groups",
			s.State().LockID, len(got), got, processes*resources*rounds)
	}
}

func TestWrite_BatchesEditsInStageOrder(t *testing.T) {
	s := newStoreFixture(t, fake.State{})
	errs := s.writeAsOneBatch(s.newJobHandle(),
		newAddGroupEdit("d", StageAutoAssign), newAddGroupEdit("b", StageClaim),
		newAddGroupEdit("c", StageClaim), newAddGroupEdit("a", StageRemove))
	if err := errors.Join(errs...); err != nil || s.State().WriteCount != 1 || !slices.Equal(s.groupNames(), []string{"a", "b", "c", "d"}) {
		t.Errorf("got %d writes, groups %q and error %v, expected 1 write of a, b, c and d", s.State().WriteCount, s.groupNames(), err)
	}
}

func TestWrite_IsolatesFailedEdits(t *testing.T) {
	s := newStoreFixture(t, fake.State{RejectedText: "forbidden"})
	errBroken := errors.New("broken")
	broken := Edit{Apply: func(*jobspec.Job, jobspec.Variables) (jobspec.Write, error) { return jobspec.Write{}, errBroken }}
	errs := s.writeAsOneBatch(s.newJobHandle(), broken,
		newAddGroupEdit("a", StageClaim), newAddGroupEdit("forbidden", StageClaim),
		newAddGroupEdit("b", StageClaim), newAddGroupEdit("c", StageClaim))
	if !errors.Is(errs[0], errBroken) || client.StatusCode(errs[2]) != http.StatusBadRequest ||
		errors.Join(errs[1], errs[3], errs[4]) != nil {
		t.Errorf("got errors %q, expected only edits 0 and 2 to fail", errs)
	}
	if got := s.groupNames(); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got groups %q, expected a, b and c", got)
	}
}

func TestWrite_CanceledWhileWaitingForLock(t *testing.T) {
	s := newStoreFixture(t, fake.State{LockID: "another"})
	job := s.newJobHandle()
	ctx, cancel := context.WithCancel(t.Context())
	writeErr := make(chan error)
	go func() {
		_, err := job.Write(ctx, newAddGroupEdit("canceled", StageClaim))
		writeErr <- err
	}()
	s.waitUntil("the queue waits for the lock", job.queue.isWaitingForLock.Load)
	cancel()
	if err := <-writeErr; !errors.Is(err, ErrLocked) {
		t.Errorf("got %v, expected ErrLocked", err)
	}
	err := s.writeAsOneBatch(job, newAddGroupEdit("written", StageClaim))[0]
	if err != nil || !slices.Equal(s.groupNames(), []string{"written"}) {
		t.Errorf("got groups %q and error %v, expected only the group written", s.groupNames(), err)
	}
}

func TestWrite_ReappliesEditAfterLockLoss(t *testing.T) {
	s := newStoreFixture(t, fake.State{})
	edit := newAddGroupEdit("slow", StageClaim)
	otherWriter := s.newJobHandle()
	apply := edit.Apply
	writeConcurrently := sync.OnceFunc(func() {
		s.UpdateState(func(state *fake.State) { state.LockID = "" })
		if _, err := otherWriter.Write(t.Context(), newAddGroupEdit("concurrent", StageClaim)); err != nil {
			t.Error(err)
		}
	})
	edit.Apply = func(job *jobspec.Job, _ jobspec.Variables) (jobspec.Write, error) {
		writeConcurrently()
		return apply(job, nil)
	}
	if _, err := s.newJobHandle().Write(t.Context(), edit); err != nil || !slices.Equal(s.groupNames(), []string{"concurrent", "slow"}) {
		t.Errorf("got groups %q and error %v, expected the groups concurrent and slow", s.groupNames(), err)
	}
}
