package acceptance

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// accessControlEdits are the unmanagedJob edits that add TLS and basic authentication to every router.
var accessControlEdits = []string{
	"[tcp.routers]", "[http.middlewares.login.basicAuth]\nusers = [\"ann:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=\"]\n[http.routers]",
	"[tcp.routers.", "[http.routers.",
	"rule        = \"HostSNI(`*`)\"", "rule = \"PathPrefix(`/`)\"\nmiddlewares = [\"login\"]\ntls = {}",
	"tcp.services", "http.services",
	`address = "localhost:`, `url = "http://localhost:`,
}

func TestAccPlan_ReplacementCannotDropAccessControl(t *testing.T) {
	t.Parallel()
	const accessControlLostSummary = "Route would lose its access control"
	c := controlPlane.Get(t)
	u := unmanagedJob{servicePorts: map[string]int{"admin": 3000}, edits: accessControlEdits}.registerJob(t, c)
	s, other := &testJob{Cluster: c, t: t, job: u.name}, newTestJob(t, c).register()
	const routeAttributes = "port = 3000\nprotocol = \"http\"\ndestination = \"admin\""
	config := s.formatLabeledService("admin", "name = \"admin\"\n"+routeAttributes)
	w := c.NewWorkspace().Write(u.formatImportBlock("admin") + config)
	w.Apply()

	s.requireNoJobWrite(func() {
		for _, attempt := range []struct {
			config string
			flags  []string
		}{
			{config, []string{"-replace=ingress_service.admin"}},
			{s.formatLabeledService("admin", "name = \"renamed\"\nport = 3100"), []string{"-replace=ingress_service.admin"}},
			{s.formatLabeledService("moved", "name = \"admin\""), nil},
			{s.formatLabeledService("moved", "name = \"renamed\"\n"+routeAttributes), nil},
			{other.formatLabeledService("admin", "name = \"admin\"\n"+routeAttributes), nil},
		} {
			s.requireDiagnostic(w.Write(attempt.config).TryRun(append([]string{"plan"}, attempt.flags...)...).Errors,
				accessControlLostSummary, "TLS and a middleware")
		}
		w.Write(config).Run("taint", "ingress_service.admin")
		w.RequireError(accessControlLostSummary, "plan")
		w.Run("untaint", "ingress_service.admin")
	})

	w.Destroy()
	w.Apply()
	if current, err := ingress.LookupService(&jobspec.Job{Job: *u.getJob()}, "admin"); err != nil || current.InstanceID == "" {
		t.Errorf("after destroy and apply: got %+v (error %v), expected a service with an instance ID", current, err)
	}
}

func TestAccService_StopAndStartInNomadUI(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{}.registerJob(t, c)
	w := c.NewWorkspace()

	// The UI's Start button submits the source of the stopped version, and parses it first only if its format is not
	// JSON.
	for _, port := range []int{5432, 5434} {
		w.Write(u.formatService("db", "wait = false", formatPort(port))).Apply()
		_, _, err := c.Nomad.Jobs().Deregister(u.name, false, nil)
		fixture.NoError(t, err)
		source, _, err := c.Nomad.Jobs().Submission(u.name, int(*u.getJob().Version), nil)
		fixture.NoError(t, err)
		if source.Format != "json" {
			t.Fatalf("got submission format %s, expected json:\n%s", source.Format, source.Source)
		}
		_, err = c.Nomad.Raw().Write("/v1/job/"+u.name, map[string]any{"Job": json.RawMessage(source.Source), "Submission": source},
			nil, nil)
		fixture.NoError(t, err)
		if w.RequireEmptyPlan(); *u.getJob().Stop {
			t.Fatal("the job is still stopped")
		}
	}
}

func TestAccPlan_DuplicateClaimWarning(t *testing.T) {
	t.Parallel()
	const duplicateClaimSummary = "Duplicate claim"
	s := newTestJob(t, controlPlane.Get(t))
	a, b := s.registerMeshService("a"), s.registerMeshService("b")
	w := s.NewWorkspace()

	warnings := s.assertWarnings(w.Write(s.formatJob()+s.formatService(a, 3000, afterJob)+s.formatService(b, 3000, afterJob)).Plan(),
		duplicateClaimSummary)
	s.requireDiagnostic(warnings, duplicateClaimSummary, "port 3000", a, b)
	s.requireDiagnostic(w.Write(s.formatJob("metrics_port = 3000")+s.formatService(a, 3000)).Plan().Warnings, duplicateClaimSummary,
		"metrics_port", a)
	s.requireDiagnostic(w.Write(s.formatService(a, 3000)+s.formatLabeledService("again", "name = %q", a)).Plan().Warnings,
		duplicateClaimSummary, fmt.Sprintf("name %q", a))

	w.Write(s.formatJob() + s.formatService(a, 3000, afterJob)).Apply()
	s.assertWarnings(w.Write(s.formatJob() + s.formatLabeledService(a, "name = %q\nport = 3002", b)).Plan("-replace=ingress_service." + a))
}

func TestAccPlan_DestroyAndReplaceListAffectedServices(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	platformService, teamService, otherService := s.registerMeshService("own"), s.registerMeshService("theirs"), s.registerMeshService(
		"neighbour")
	platform := s.NewWorkspace().Write(s.formatJob() + s.formatService(platformService, 3000, afterJob))
	platform.Apply()
	s.assertWarnings(platform.Plan("-destroy"))

	const restartSummary = "Change restarts other services"
	shared := s.formatService(teamService, 3002, `group = "shared"`) + s.formatService(otherService, 3004, `group = "shared"`)
	team := s.NewWorkspace().Write(shared)
	team.Apply()
	// Terraform shows no provider warning for a replacement forced by -replace. These cases are the ones that the
	// provider can detect.
	otherJob := newTestJob(t, s.Cluster).register()
	moved := team.Write(otherJob.formatService(teamService, 3002) + s.formatService(otherService, 3004, `group = "shared"`)).Plan()
	s.requireDiagnostic(s.assertWarnings(moved, restartSummary, "Change replaces the resource"), restartSummary, otherService)
	s.requireDiagnostic(team.Write(shared).Plan("-destroy", "-target=ingress_service."+teamService).Warnings, restartSummary, otherService)
	team.Run("taint", "ingress_service."+teamService)
	s.requireDiagnostic(team.Plan().Warnings, restartSummary, otherService)

	d := s.requireDiagnostic(platform.Plan("-destroy").Warnings, "Job still has services", otherService+", "+teamService)
	if strings.Contains(d.Detail, platformService) {
		t.Errorf("the warning lists %s, which the same plan destroys:\n%s", platformService, d)
	}
	platform.Write(s.formatJob("force_destroy = true") + s.formatService(platformService, 3000, afterJob)).Apply()
	s.requireDiagnostic(platform.Plan("-destroy").Warnings, "Destroy removes services", teamService)
}

func TestAccPlan_UnknownJobOrNamespaceDoesNotReplace(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	otherNamespace := createTestNamespace(t, s.Cluster)
	formatConfig := func(namespace string, generation int) string {
		return fmt.Sprintf(`
			resource "terraform_data" "where" { input = { job = %q, namespace = %q, generation = %d } }
			resource "ingress_job" "this" {
			  name      = terraform_data.where.output.job
			  namespace = terraform_data.where.output.namespace
			  wait      = false
			}
			resource "ingress_service" "db" {
			  job       = ingress_job.this.name
			  namespace = ingress_job.this.namespace
			  name      = "db"
			  wait      = false
			}`, s.job, namespace, generation)
	}
	w := s.NewWorkspace().Write(formatConfig("default", 1))
	w.Apply()

	s.requireNoJobWrite(func() {
		s.requirePlan(w.Write(formatConfig("default", 2)), "update ingress_job.this", "update ingress_service.db",
			"update terraform_data.where")
		w.Apply(tf.PlanFile)
		w.RequireEmptyPlan()

		result := w.Write(formatConfig(otherNamespace, 3)).TryRun("apply")
		s.requireDiagnostic(result.Errors, "Provider produced inconsistent final plan")
		s.requireDiagnostic(result.Warnings, "Change replaces the resource", "Plan again")
	})
	s.requirePlan(w, "replace ingress_job.this", "replace ingress_service.db")
	w.Apply(tf.PlanFile)
	s.expectJobPurged()
	w.Destroy()
}
