package apply

import (
	"context"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A neverReadyJob fails every wait, including that of a rollback.
type neverReadyJob struct{ *fakeJob }

func (neverReadyJob) Await(_ context.Context, w rollout.WaitRequest) (rollout.Result, error) {
	if len(w.Conditions) == 0 {
		return rollout.Result{}, nil
	}
	return rollout.Result{}, errRejected
}

func TestRun_ReportsRollbackReadiness(t *testing.T) {
	initialJob := newInitialJob(t)
	task := Task{Edit: newUpdateFactory("db", func(s *ingress.Service) { s.Protocol = traefik.HTTP })(t, initialJob), Wait: true}
	if r := (&fakeJob{job: initialJob, failAt: 2, fault: faultRejected}).runTask(t, task); r.Outcome != RolledBack || r.RollbackNotReady {
		t.Errorf("ready rollback: got %+v, expected RolledBack without RollbackNotReady", r)
	}
	job := neverReadyJob{&fakeJob{job: initialJob, failAt: -1}}
	a := &Applier{newTarget: func(jobclient.Ref) (target, error) { return job, nil }}
	if r := a.Run(t.Context(), task); r.Outcome != RolledBack || !r.RollbackNotReady {
		t.Errorf("unready rollback: got %+v, expected RolledBack with RollbackNotReady", r)
	}
}

// A delayedRemovalJob holds back the first write of the attachment of sourceGroup, and reports that it received no response.
type delayedRemovalJob struct {
	*fakeJob
	sourceGroup string
	// deliver applies the delayed write, unless the attachment has changed since.
	deliver func()
}

func (d *delayedRemovalJob) Write(ctx context.Context, edit store.Edit) (store.WriteResult, error) {
	previous := d.job.Attachments[d.sourceGroup]
	write, err := edit.Apply(d.job, nil)
	if err != nil || d.deliver != nil || write.Job.Attachments[d.sourceGroup] == previous {
		return d.fakeJob.Write(ctx, edit)
	}
	edit.BeforeSend()
	d.deliver = func() {
		if d.job.Attachments[d.sourceGroup] == previous {
			d.job = jobspec.WithAttachment(d.job, d.sourceGroup, write.Job.Attachments[d.sourceGroup])
		}
	}
	return store.WriteResult{Indeterminate: true}, context.DeadlineExceeded
}

func TestRun_RollbackOfMoveSurvivesDelayedRemoval(t *testing.T) {
	f := &fakeJob{job: newInitialJob(t), failAt: -1}
	for _, name := range []string{"source", "target"} {
		requireNoError(t, f.runTask(t, Task{Edit: ingress.CreatePool(name, pool.Spec{Name: name, Direct: true, SparePorts: 1})}).Err)
	}
	desired := newService("moving", 0, "")
	desired.Pool = "source"
	created := f.runTask(t, Task{Edit: ingress.CreateService(desired)})
	requireNoError(t, created.Err)

	desired.Pool = "target"
	job := &delayedRemovalJob{fakeJob: f, sourceGroup: created.Service.Group}
	a := &Applier{newTarget: func(jobclient.Ref) (target, error) { return job, nil }}
	r := a.Run(t.Context(), Task{Edit: ingress.UpdateService(created.Service.Key(), desired), Wait: true})
	job.deliver()
	if got, err := ingress.FindService(f.job, created.Service.Key()); r.Outcome != RolledBack || !got.Equal(created.Service) {
		t.Errorf("got outcome %d and service %+v (%v), expected RolledBack and the service in its source pool", r.Outcome, got, err)
	}
}
