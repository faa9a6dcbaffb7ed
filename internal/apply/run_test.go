package apply

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

const jobInstanceID = "instance-id"

// newInitialJob returns a job with service db in a dedicated group, and services a and b in a shared group.
func newInitialJob(t *testing.T) *jobspec.Job {
	job, err := ingress.NewJob("ingress", api.DefaultNamespace, jobInstanceID, group.DefaultSettings())
	requireNoError(t, err)
	for _, s := range []ingress.Service{newService("db", 5432, ""), newService("a", 1000, "shared"), newService("b", 2000, "shared")} {
		job, _, err = ingress.AddService(job, s)
		requireNoError(t, err)
	}
	return job
}

// formatJob returns the user-visible contents of job: its groups, services and settings.
func formatJob(t *testing.T, job *jobspec.Job) string {
	if job == nil {
		return "no job"
	}
	services, err := ingress.ListServices(job)
	requireNoError(t, err)
	settings, err := ingress.ReadSettings(job)
	requireNoError(t, err)
	return fmt.Sprintf("groups %v\n%+v\n%+v", slices.Sorted(maps.Keys(jobspec.IndexGroups(job))), services, settings)
}

func newUpdateFactory(name string, edit func(*ingress.Service)) func(*testing.T, *jobspec.Job) ingress.Edit {
	return func(t *testing.T, job *jobspec.Job) ingress.Edit {
		desired, err := ingress.LookupService(job, name)
		requireNoError(t, err)
		key := desired.Key()
		edit(&desired)
		return ingress.UpdateService(key, desired)
	}
}

func newConstantFactory(edit ingress.Edit) func(*testing.T, *jobspec.Job) ingress.Edit {
	return func(*testing.T, *jobspec.Job) ingress.Edit { return edit }
}

func newModifiedSettings() group.Settings {
	s := group.DefaultSettings()
	s.Traefik.Driver = "exec"
	s.Sidecar.Proxy = group.Builtin
	return s
}

type changeCase struct {
	name, steps string
	newEdit     func(*testing.T, *jobspec.Job) ingress.Edit
	// conflicting is a service whose port or name must remain claimed while the change is in progress.
	conflicting                       ingress.Service
	createsJob, isRemoval, isTeardown bool
}

var changeCases = []changeCase{
	{name: "create", steps: "read write wait", newEdit: newConstantFactory(ingress.CreateService(newService("new", 80, "")))},
	{name: "update", steps: "read write wait", newEdit: newUpdateFactory("db", func(s *ingress.Service) { s.Protocol = traefik.HTTP })},
	{
		name: "new port", steps: "read write wait write", conflicting: newService("x", 5432, ""),
		newEdit: newUpdateFactory("db", func(s *ingress.Service) { s.Port = 80 }),
	},
	{
		name: "rename", steps: "read write wait write", conflicting: newService("db", 90, ""),
		newEdit: newUpdateFactory("db", func(s *ingress.Service) { s.Name = "pg" }),
	},
	{
		name: "move", steps: "read dry run write write wait", conflicting: newService("x", 5432, ""),
		newEdit: newUpdateFactory("db", func(s *ingress.Service) { s.Group = "shared" }),
	},
	{
		name: "move and rename", steps: "read dry run write write wait write", conflicting: newService("a", 90, ""),
		newEdit: newUpdateFactory("a", func(s *ingress.Service) { s.Name, s.Group = "c", "own" }),
	},
	{
		name: "destroy", steps: "read write wait", isRemoval: true,
		newEdit: newConstantFactory(ingress.RemoveService(newService("db", 0, "").Key())),
	},
	{
		name: "create a job", steps: "read write wait", createsJob: true,
		newEdit: newConstantFactory(ingress.CreateJob("ingress", api.DefaultNamespace, jobInstanceID, newModifiedSettings())),
	},
	{
		name: "update a job", steps: "read write wait",
		newEdit: newConstantFactory(ingress.UpdateJob(jobInstanceID, newModifiedSettings())),
	},
	{
		name: "destroy a job", steps: "read write wait", isRemoval: true, isTeardown: true,
		newEdit: newConstantFactory(ingress.DestroyJob(jobInstanceID, true)),
	},
}

// computeExpectedOutcome returns the outcome if injected occurs at the last of steps, and rollbackFault in the
// rollback.
func (c changeCase) computeExpectedOutcome(steps []string, injected, rollbackFault fault) Outcome {
	step := steps[len(steps)-1]
	hasEarlierWrite := slices.Contains(steps[:len(steps)-1], "write")
	isIndeterminate := step == "write" && (injected == faultNoResponse || injected == faultRequestDelayed)
	switch {
	case injected == faultResponseLost, step == "wait" && (c.isTeardown || c.createsJob && injected == faultTimeout):
		return Applied
	case step == "wait" && c.isRemoval:
		return RollbackFailed
	case !hasEarlierWrite && !isIndeterminate:
		return RolledBack
	case c.isRemoval, !hasEarlierWrite && injected == faultRequestDelayed:
		return Unknown
	case rollbackFault == noFault, rollbackFault == faultResponseLost:
		return RolledBack
	case isIndeterminate, rollbackFault == faultRequestDelayed:
		return Unknown
	}
	return RollbackFailed
}

// A faultScenario is a changeCase with the results of its fault-free run.
type faultScenario struct {
	changeCase
	initialJob    *jobspec.Job
	task          Task
	executedSteps []string
	// before and after are the formatted job at the start and end of the fault-free run.
	before, after string
}

func newFaultScenario(t *testing.T, c changeCase) faultScenario {
	s := faultScenario{changeCase: c}
	if !c.createsJob {
		s.initialJob = newInitialJob(t)
	}
	s.task = Task{Edit: c.newEdit(t, s.initialJob), Wait: true}
	f := &fakeJob{job: s.initialJob, failAt: -1}
	if r := f.runTask(t, s.task); r.Outcome != Applied || strings.Join(f.steps, " ") != c.steps {
		t.Fatalf("without a fault: got %+v after steps %q, expected Applied after %q", r, f.steps, c.steps)
	}
	s.executedSteps = f.steps
	s.before, s.after = formatJob(t, s.initialJob), formatJob(t, f.job)
	if s.before == s.after || strings.Contains(s.after, "-reserved") {
		t.Fatalf("without a fault: got the job below, expected a modified job with no reservation:\n%s", s.after)
	}
	return s
}

// checkFault injects a fault at stepIndex, combined with each rollback fault, and checks the outcome and the job.
func (s faultScenario) checkFault(t *testing.T, stepIndex int, injected fault) {
	for _, rollbackFault := range []fault{noFault, faultResponseLost, faultRejected, faultUnreachable, faultRequestDelayed} {
		f := &fakeJob{job: s.initialJob, failAt: stepIndex, fault: injected, rollbackFault: rollbackFault}
		r := f.runTask(t, s.task)
		label := fmt.Sprintf("step %d (%s), fault %q, rollback fault %q", stepIndex, s.executedSteps[stepIndex], injected, rollbackFault)
		expected := s.computeExpectedOutcome(s.executedSteps[:stepIndex+1], injected, rollbackFault)
		if r.Outcome != expected || (r.Err == nil) != (expected == Applied) {
			t.Errorf("%s: got outcome %d with errors %v and %v, expected %d", label, r.Outcome, r.Err, r.RollbackErr, expected)
		}
		got := formatJob(t, f.job)
		if r.Outcome == Applied && got != s.after ||
			r.Outcome == RolledBack && got != s.before ||
			r.Outcome == RollbackFailed && got == s.before {
			t.Errorf("%s: got a job that is inconsistent with outcome %d:\n%s", label, r.Outcome, got)
		}
		if s.conflicting.Name != "" && r.Outcome == RolledBack && injected != faultRequestDelayed && injected != faultNoResponse {
			checkClaimRetained(t, label, f.versions, s.conflicting)
		}
		if !f.hasRollbackWrite {
			break
		}
	}
}

func TestRun_FaultAtEachStep(t *testing.T) {
	for _, c := range changeCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			scenario := newFaultScenario(t, c)
			for stepIndex, step := range scenario.executedSteps {
				faults := []fault{faultRejected, faultTimeout, faultInterrupt}
				if step == "write" {
					faults = append(faults, faultUnreachable, faultResponseLost, faultNoResponse, faultRequestDelayed)
				}
				for _, injected := range faults {
					scenario.checkFault(t, stepIndex, injected)
				}
			}
		})
	}
}

// checkClaimRetained fails the test unless creating conflicting returns a conflict in each of versions.
func checkClaimRetained(t *testing.T, label string, versions []*jobspec.Job, conflicting ingress.Service) {
	t.Helper()
	conflicting.InstanceID = "conflicting"
	for i, job := range versions {
		_, err := ingress.CreateService(conflicting)(job, ingress.Attempt{Now: time.Now()})
		if _, ok := errors.AsType[*claim.ConflictError](err); !ok {
			t.Errorf("%s: version %d: got %v, expected a ConflictError", label, i, err)
		}
	}
}

func TestRun_IncompleteMoveResumesOrExpires(t *testing.T) {
	initialJob := newInitialJob(t)
	task := Task{Edit: newUpdateFactory("db", func(s *ingress.Service) { s.Group = "shared" })(t, initialJob), Wait: true}
	f := &fakeJob{job: initialJob, failAt: 3, fault: faultRejected, rollbackFault: faultRejected}
	f.runTask(t, task)
	if staged, err := ingress.LookupService(f.job, "db"); err != nil || !staged.Staged || staged.IsComplete() || staged.Port != 5432 {
		t.Fatalf("got %+v, %v, expected a staged, incomplete service on port 5432", staged, err)
	}

	createConflicting := ingress.CreateService(newService("conflicting", 5432, ""))
	_, err := createConflicting(f.job, ingress.Attempt{Now: time.Now()})
	if expected := `port 5432 belongs to service "db"`; !strings.Contains(fmt.Sprint(err), expected) {
		t.Errorf("got %v, expected %q", err, expected)
	}
	c, err := createConflicting(f.job, ingress.Attempt{Now: time.Now().Add(ingress.ReservationTTL + time.Minute)})
	if requireNoError(t, err); strings.Contains(formatJob(t, c.FinalJob()), "-reserved") {
		t.Error("got a reservation after its expiry, expected none")
	}

	retry := &fakeJob{job: f.job, failAt: -1}
	r := retry.runTask(t, task)
	if got := formatJob(t, retry.job); r.Outcome != Applied || r.Service.Group != "shared" || strings.Contains(got, "-reserved") {
		t.Errorf("retry: got %+v and the job below, expected a completed move with no reservation:\n%s", r, got)
	}
}
