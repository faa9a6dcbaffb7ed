package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// formatJobWithTaskSettings returns an ingress_job block for raw_exec, with additional traefik and sidecar fields.
func (s *testJob) formatJobWithTaskSettings(traefik, sidecar string, attributes ...string) string {
	return s.formatResource("ingress_job", "this", fmt.Sprintf(`name = %q
		traefik = {
			driver  = "raw_exec"
			command = %q
			%s
		}
		sidecar = {
			proxy   = "builtin"
			command = %q
			%s
		}`, s.job, s.TraefikPath, traefik, s.ConsulPath, sidecar), attributes)
}

// readTraefikStdout returns the standard output of the Traefik task in the running allocation of group.
func (s *testJob) readTraefikStdout(group string) string {
	s.t.Helper()
	allocations, _, err := s.Nomad.Jobs().Allocations(s.job, false, nil)
	fixture.NoError(s.t, err)
	for _, a := range allocations {
		if a.TaskGroup == group && a.ClientStatus == "running" {
			text, err := os.ReadFile(filepath.Join(s.Nodes()[0].Dir, "nomad", "alloc", a.ID, "alloc", "logs", "traefik.stdout.0"))
			fixture.NoError(s.t, err)
			return string(text)
		}
	}
	s.t.Fatalf("group %q has no running allocation", group)
	return ""
}

func TestAccJob_TaskSettingsImportAndRemoval(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	w := s.NewWorkspace().Write(s.formatJobWithTaskSettings("", ""))
	w.Apply()
	assertStateValues(t, w.State()["ingress_job.this"].AttributeValues, map[string]any{"priority": 50})

	config := s.formatJobWithTaskSettings(`
		env           = { TZ = "UTC" }
		static_config = "# For the log shipper.\r\nLog:\r\n  format: json\r\ntracng: {}\r\n"
		driver_config = jsonencode({ oom_score_adj = 5 })`, `driver_config = "{ }"`, "priority = 80")
	warnings := w.Write(config).Apply().Warnings
	s.requireDiagnostic(warnings, "Setting has no effect", "tracng")
	w.RequireEmptyPlan()

	other := s.NewWorkspace().Write(config)
	other.Import("ingress_job.this", s.job)
	s.requireNoJobWrite(func() { other.Apply() })

	w.Write(s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q", s.job), nil)).Apply()
	w.RequireEmptyPlan()
	job := s.GetJob(s.job)
	if task := job.TaskGroups[0].Tasks[0]; *job.Priority != 80 || len(task.Env) > 0 || task.Config["oom_score_adj"] != nil ||
		len(task.Templates) != 2 {
		t.Errorf("got priority %d and task %+v, expected priority 80 and default task settings", *job.Priority, task)
	}
}

func TestAccJob_TaskSettingsInheritedAndRedacted(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t))
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	formatConfig := func(dir string) string {
		return s.formatJobWithTaskSettings(`
			env           = { GOMAXPROCS = "1" }
			static_config = yamlencode({ log = { format = "json" }, `+
			`accessLog = { bufferingSize = 1000000, fields = { names = { "{{a}}" = "drop" } } } })`,
			fmt.Sprintf("driver_config = jsonencode({ work_dir = %s })", dir), fastUpdate)
	}
	logPath := filepath.Join(t.TempDir(), "provider.log")
	platform := s.NewWorkspace("TF_LOG_PROVIDER=trace", "TF_LOG_PATH="+logPath).Write(formatConfig(`"/tmp"`))
	platform.Apply()
	pooledPort := fixture.AllocatePort()
	s.NewWorkspace().Write(s.formatService(db, port) + s.formatPool("main", formatPorts(pooledPort), "spare_ports = 0") +
		s.formatPooledService("main", "pooled", formatPort(pooledPort), formatDestination(db), "depends_on = [ingress_pool.main]")).Apply()
	s.RequireReachable(port, db)
	s.RequireReachable(pooledPort, db)
	for _, group := range []string{db, pool.GroupName("main")} {
		fixture.WaitUntil(t, func() error {
			if stdout := s.readTraefikStdout(group); !strings.Contains(stdout, `"level":"info"`) {
				return fmt.Errorf("group %q does not log JSON: %s", group, stdout)
			}
			return nil
		})
	}

	// Nomad includes the name of an unknown variable in its error message.
	result := platform.Write(formatConfig(`join("", ["$", "{hun", "ter2}"])`)).TryRun("apply")
	s.requireDiagnostic(result.Errors, "Change did not become ready", "***", "was rolled back")
	logged, err := os.ReadFile(logPath)
	fixture.NoError(t, err)
	if output := result.String() + string(logged); strings.Contains(output, "hunter2") ||
		!strings.Contains(output, "Waiting for the rollout") {
		t.Errorf("driver_config is in the output or the log, or the log lacks the rollout message:\n%s", result)
	}
	s.RequireReachable(port, db)
}

func TestAccJob_DefaultImageAndEnvoyUlimit(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	s.NewWorkspace().Write(s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q", s.job), nil) +
		s.formatService("db", 5432, afterJob)).Apply()
	tasks := jobspec.FindGroup(s.readJob(), "db").Tasks
	if got := tasks[0].Config["image"]; got != group.DefaultTraefikImage {
		t.Errorf("got the Traefik image %v, expected %s", got, group.DefaultTraefikImage)
	}
	if got := string(jobspec.Encode(tasks[1].Config["ulimit"])); got != `[{"nofile":"65536:65536"}]` {
		t.Errorf("task %s: got ulimit %s, expected a nofile limit of 65536", tasks[1].Name, got)
	}
}
