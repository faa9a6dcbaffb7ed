package acceptance

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// requireRollbackRestoresJob applies a change that never becomes ready to an imported job, and fails the test unless
// the rollback restores the job's groups and metadata.
func (u *unmanagedJob) requireRollbackRestoresJob(w *fixture.Workspace) {
	u.t.Helper()
	before := u.getJob()
	assertAnyDiagnostic(u.t, w.TryRun("apply").Errors, "was rolled back")
	after := u.getJob()
	if *after.Version == *before.Version {
		u.t.Fatal("the change was never written, so nothing was tested")
	}
	if diff := cmp.Diff(before.TaskGroups, after.TaskGroups) + cmp.Diff(before.Meta, after.Meta); diff != "" {
		u.t.Errorf("the job differs after the rollback:\n%s", diff)
	}
}

func TestAccJob_RollbackRestoresImportedJob(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := startDedicatedNode(t)
	importJob := func(o *unmanagedJob, traefik string) *fixture.Workspace {
		w := c.NewWorkspace().Write(`resource "ingress_job" "this" {
			name    = %q
			traefik = %s
		}`, o.name, traefik)
		w.Import("ingress_job.this", o.name)
		return w
	}

	t.Run("RemovesBaseGroup", func(t *testing.T) {
		o := unmanagedJob{servicePorts: map[string]int{"a": 3000}}.registerJob(t, c.ForTest(t))
		o.requireRollbackRestoresJob(importJob(o, `{ command = "/no/such/traefik" }`))
	})
	t.Run("KeepsInheritedGroupSettings", func(t *testing.T) {
		o := unmanagedJob{servicePorts: map[string]int{"b": 4000}}.registerJob(t, c.ForTest(t))
		c.NewWorkspace().Write(o.formatService("db", "port = 5432")).Apply()
		job := o.getJob()
		task := findTraefikTask(job.LookupTaskGroup("db"))
		task.Config["work_dir"] = "/tmp"
		_, _, err := c.Nomad.Jobs().Register(job, nil)
		fixture.NoError(t, err)
		o.requireRollbackRestoresJob(importJob(o, `{ driver = "exec", command = "/no/such/traefik" }`))
	})
}
