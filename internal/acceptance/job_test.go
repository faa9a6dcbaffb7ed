package acceptance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccMainPath_DefaultJobWithEnvoy(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	formatConfig := func(attributes string) string {
		return s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q\n%s", s.job, attributes), nil) +
			s.formatService("db", 5432, afterJob)
	}
	listImages := func() (listImages []string) {
		for _, g := range s.GetJob(s.job).TaskGroups {
			for _, task := range g.Tasks {
				listImages = append(listImages, fmt.Sprint(task.Config["image"]))
			}
		}
		return listImages
	}

	w := s.NewWorkspace().Write(formatConfig(""))
	s.requireDiagnostic(w.Apply().Warnings, "No node can run the change", "no ready and eligible node")
	w.RequireEmptyPlan()

	s.requireDiagnostic(w.Write(formatConfig(`traefik = { image = "traefik:v2.11.2" }`)).Apply().Warnings,
		"Change restarts other services", "db")
	expected := []string{"traefik:v2.11.2", "traefik:v2.11.2", "${meta.connect.sidecar_image}"}
	if got := listImages(); !slices.Equal(got, expected) {
		t.Errorf("got the images %q, expected %q", got, expected)
	}
	// An omitted setting keeps its current value.
	w.Write(formatConfig("")).RequireEmptyPlan()
}

func TestAccJob_SettingsRefreshAndImport(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	formatConfig := func(attributes string) string {
		return s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q\n%s", s.job, attributes), nil)
	}
	fullConfig := formatConfig(`
		datacenters    = ["dc1", "edge-*"]
		node_pool      = "all"
		constraints    = [{ attribute = "$${node.class}", value = "edge" }, { attribute = "$${meta.public}", operator = "is_set" }]
		traefik        = { driver = "exec", command = "/opt/traefik", cpu = 200, memory = 256, log_level = "debug", access_log = true }
		sidecar        = { proxy = "builtin", command = "/opt/consul", cpu = 50, memory = 64 }
		update         = { max_parallel = 2, min_healthy_time = "90s", drain = "0s" }
		port_range     = { from = 4000, to = 4100 }
		dashboard_port = 8081
		metrics_port   = 8082`)
	w := s.NewWorkspace().Write(fullConfig)
	w.Apply()
	w.RequireEmptyPlan()

	other := s.NewWorkspace().Write(formatConfig(""))
	s.requireApplyRejected(other, "Job already exists", "name", fmt.Sprintf(`id = "%s@default"`, s.job))
	other.Write(fullConfig).Import("ingress_job.this", s.job+"@default")
	s.requireNoJobWrite(func() { other.Apply() })

	w.Write(formatConfig("")).Apply()
	got, err := ingress.ReadSettings(s.readJob())
	fixture.NoError(t, err)
	if got.Constraints != nil || got.DashboardPort != 0 || got.MetricsPort != 0 || got.PortRange != group.DefaultSettings().PortRange {
		t.Errorf("got %+v, expected the defaults of the removed attributes", got)
	}
	if got.Traefik.LogLevel != "DEBUG" || got.Sidecar.Driver != "exec" || got.Update.MaxParallel != 2 || got.NodePool != "all" {
		t.Errorf("got %+v, expected omitted settings to keep their current values", got)
	}
}

func TestAccJob_ForceDestroyWithServices(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	platform := s.NewWorkspace().Write(s.formatJob())
	platform.Apply()
	s.NewWorkspace().Write(s.formatService("db", 5432) + s.formatService("web", 8000)).Apply()

	s.requireNoJobWrite(func() {
		s.requireDiagnostic(platform.TryRun("destroy").Errors, "Job still has services", "db, web")
		platform.Write(s.formatJob("force_destroy = true")).Apply()
	})
	platform.Destroy()
	s.expectJobPurged()
}

// The leader of Nomad 1.11.3 crashes if a job is purged while the scheduler submits a plan for it.
func TestAccJob_PurgeWaitsForEvaluations(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{}))
	pauseScheduler := func(paused bool) {
		_, _, err := s.Nomad.Operator().SchedulerSetConfiguration(&nomad.SchedulerConfiguration{PauseEvalBroker: paused}, nil)
		fixture.NoError(t, err)
	}
	pauseScheduler(true)
	w, proxy := s.newProxiedWorkspace(s.formatJob())
	w.Apply()

	evaluationQuery := s.interceptRequest(proxy, func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "/evaluations") && r.URL.Query().Has("index")
	})
	run := w.Start("destroy")
	evaluationQuery.waitForRequest(run)
	if !*s.GetJob(s.job).Stop {
		t.Error("the job has not been stopped")
	}
	evaluationQuery.release()
	pauseScheduler(false)
	fixture.NoError(t, run.Wait().Err)
	s.expectJobPurged()
}

func TestAccMainPath_JobConstraints(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, threeNodes.Get(t))
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	selectedNode := s.Nodes()[1]
	formatConfig := func(node string) string {
		return s.formatJob(fastUpdate, fmt.Sprintf(`constraints = [{ attribute = "$${node.unique.name}", value = %q }]`, node)) +
			s.formatService(db, port, afterJob)
	}

	w := s.NewWorkspace().Write(formatConfig("nowhere"))
	s.requireDiagnostic(w.TryRun("apply").Errors, "No node can run the change", "nowhere")
	s.expectJobPurged()

	w.Write(formatConfig(selectedNode.Name)).Apply()
	for _, node := range s.Nodes() {
		if got, _ := testenv.ReadGreeting(t.Context(), node.Address(port)); (got == db) != (node == selectedNode) {
			t.Errorf("%s: got greeting %q, expected the backend only on %s", node.Name, got, selectedNode.Name)
		}
	}
	s.requireApplyRejected(w.Write(formatConfig("nowhere")), "No node can run the change", "", "nowhere")
}

func TestAccJob_StartFailureRollsBack(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t))
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	validConfig := s.formatJob(fastUpdate) + s.formatService(db, port, afterJob)
	w := s.NewWorkspace().Write(validConfig)
	w.Apply()
	encodeGroups := func() string {
		text, err := json.Marshal(s.GetJob(s.job).TaskGroups)
		fixture.NoError(t, err)
		return string(text)
	}
	before := encodeGroups()

	result := w.Write(strings.Replace(validConfig, s.TraefikPath, "/no/such/traefik", 1)).TryRun("apply")
	s.requireDiagnostic(result.Errors, "Change did not become ready", "Driver Failure", "/no/such/traefik", "was rolled back")
	if after := encodeGroups(); after != before {
		t.Errorf("got the groups\n%s\nexpected\n%s", after, before)
	}
	s.RequireReachable(port, db)
	w.Write(validConfig).RequireEmptyPlan()
}

func TestAccJob_ExecDriver(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t))
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	job := s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q\n%s", s.job, s.JobSettings("exec")), nil)
	s.NewWorkspace().Write(job + s.formatService(db, port, afterJob)).Apply()
	s.RequireReachable(port, db)
}
