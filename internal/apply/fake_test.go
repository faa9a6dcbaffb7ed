package apply

import (
	"context"
	"errors"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A fault is a failure injected at one step of a run.
type fault string

const (
	noFault             fault = ""
	faultRejected       fault = "rejected"
	faultUnreachable    fault = "failed before the write"
	faultResponseLost   fault = "response lost"   // The write is applied, and the retry succeeds.
	faultNoResponse     fault = "no response"     // The write is applied, and every retry times out.
	faultRequestDelayed fault = "request delayed" // The write is applied after the run ends.
	faultTimeout        fault = "timeout"
	faultInterrupt      fault = "interrupt"
)

var errRejected = errors.New("rejected")

// A fakeJob is an in-memory target. It injects fault into the change, and rollbackFault into the first write of the
// rollback.
type fakeJob struct {
	job   *jobspec.Job
	index int
	// steps lists the steps that the change has executed. fault is injected at index failAt.
	steps         []string
	failAt        int
	fault         fault
	rollbackFault fault
	cancel        context.CancelFunc
	// unhealthy is returned by every wait.
	unhealthy []rollout.UnhealthyAllocation

	hasFailed, hasRollbackWrite bool
	// versions lists every written job. delayedWrites are committed after the run ends.
	versions      []*jobspec.Job
	delayedWrites []func()
}

// recordStep appends name to f.steps and returns the fault to inject at that step.
func (f *fakeJob) recordStep(name string) (injected fault) {
	if f.hasFailed {
		if name == "write" {
			injected, f.rollbackFault = f.rollbackFault, noFault
			f.hasRollbackWrite = true
		}
		return injected
	}
	if f.steps = append(f.steps, name); len(f.steps)-1 != f.failAt {
		return noFault
	}
	f.hasFailed = f.fault != faultResponseLost
	return f.fault
}

func (f *fakeJob) triggerFault(injected fault) error {
	switch injected {
	case noFault, faultResponseLost:
		return nil
	case faultRejected:
		return errRejected
	case faultInterrupt:
		f.cancel()
		return context.Canceled
	default:
		return context.DeadlineExceeded
	}
}

func (f *fakeJob) Read(context.Context) (*jobspec.Job, error) {
	return f.job, f.triggerFault(f.recordStep("read"))
}

func (f *fakeJob) CheckFit(context.Context, *jobspec.Job, []string) error {
	return f.triggerFault(f.recordStep("dry run"))
}

func (f *fakeJob) AwaitChange(ctx context.Context, _ *jobspec.Job) error {
	f.cancel() // There is no other writer, so a conflict is permanent.
	return ctx.Err()
}

func (*fakeJob) CheckPools(context.Context, *jobspec.Job, []ingress.Condition) error { return nil }

func (*fakeJob) ReadBaseline(context.Context) (rollout.Baseline, error) {
	return rollout.Baseline{}, nil
}

func (f *fakeJob) Await(_ context.Context, w rollout.WaitRequest) (rollout.Result, error) {
	if len(w.Conditions) == 0 {
		return rollout.Result{}, nil
	}
	return rollout.Result{Unhealthy: f.unhealthy}, f.triggerFault(f.recordStep("wait"))
}

func (f *fakeJob) Write(_ context.Context, edit store.Edit) (store.WriteResult, error) {
	write, err := edit.Apply(f.job, nil)
	if err != nil || write.Job == f.job {
		return store.WriteResult{Job: f.job}, err
	}
	index := f.index
	commit := func() {
		if f.index == index {
			f.job = write.Job
			f.index++
			f.versions = append(f.versions, write.Job)
		}
	}

	switch injected := f.recordStep("write"); injected {
	case noFault:
		edit.BeforeSend()
		commit()
		return store.WriteResult{Job: f.job, Accepted: true}, nil
	case faultResponseLost:
		edit.BeforeSend()
		commit()
		f.failAt = -1
		result, err := f.Write(context.Background(), edit)
		result.Indeterminate = true
		return result, err
	case faultNoResponse, faultRequestDelayed:
		edit.BeforeSend()
		if f.delayedWrites = append(f.delayedWrites, commit); injected == faultNoResponse {
			commit()
		}
		return store.WriteResult{Indeterminate: true}, f.triggerFault(injected)
	case faultRejected:
		edit.BeforeSend()
		return store.WriteResult{}, errRejected
	default:
		return store.WriteResult{}, f.triggerFault(injected)
	}
}

// runTask runs task and then commits the delayed writes.
func (f *fakeJob) runTask(t *testing.T, task Task) Result {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.cancel = cancel
	a := &Applier{newTarget: func(jobclient.Ref) (target, error) { return f, nil }}
	result := a.Run(ctx, task)
	for _, commit := range f.delayedWrites {
		commit()
	}
	return result
}

func newService(name string, port int, group string) ingress.Service {
	return ingress.Service{
		Name: name, Group: group, InstanceID: "instance-" + name, Listener: ingress.Listener{Port: port},
		Route: ingress.Route{Protocol: traefik.TCP, Destination: jobspec.Destination{Name: name}},
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
