package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const (
	droppedValueSummary = "Plan would remove an imported sensitive value"
	importedSecret      = "imported-secret"
	secretDynamicConfig = `dynamic_config = jsonencode({ http = { middlewares = { key = { headers = { customRequestHeaders = { X-Key = "` +
		importedSecret + `" } } } } } })`
)

// requireDroppedValueErrors checks that result has exactly one error for each of removals, such as "basic_auth_users = []",
// and prints no secret.
func requireDroppedValueErrors(t *testing.T, result tf.Result, removals ...string) {
	t.Helper()
	if len(result.Errors) != len(removals) {
		t.Fatalf("got %d errors and the changes %q, expected an error for each of %q:\n%s",
			len(result.Errors), result.Changes, removals, result)
	}
	for _, removal := range removals {
		isReported := false
		for _, d := range result.Errors {
			isReported = isReported || d.Summary == droppedValueSummary && strings.Contains(d.Detail, "set "+removal)
		}
		if !isReported {
			t.Errorf("no error suggests %s:\n%s", removal, result)
		}
	}
	if output := result.Stdout + result.Stderr; strings.Contains(output, importedSecret) || strings.Contains(output, secretHash) {
		t.Errorf("the output contains a sensitive value:\n%s", output)
	}
}

func TestAccImport_GeneratedConfigKeepsSensitiveValues(t *testing.T) {
	t.Parallel()
	s := newAppliedWebJob(t, oneNode.Get(t), directAttribute, secretDynamicConfig)
	backend := s.startWebBackend("app")
	s.NewWorkspace().Write(s.formatWebService("admin", "admin.test", formatBasicAuthUsers("alice"), backend) +
		s.formatWebService("public", "public.test", backend)).Apply()
	pools := dynamicConfigPool{webJob: s}

	w := newQueryWorkspace(t, s.Cluster).Write(`provider "ingress" {}`)
	const list = "list %q \"all\" {\nprovider = ingress\nconfig { job = %q }\n}\n"
	fixture.NoError(t, w.WriteFile("all.tfquery.hcl", fmt.Sprintf(list+list, "ingress_pool", s.job, "ingress_service", s.job)))
	w.Run("query", "-generate-config-out=generated.tf")
	result := w.TryRun("apply")
	s.expectResponses(s.sharedPorts, map[string]string{"https://admin.test/": "401"})
	if pools.getDynamicConfigVariable() == nil {
		t.Fatal("applying the generated configuration removed dynamic_config")
	}
	requireDroppedValueErrors(t, result, "basic_auth_users = []", `dynamic_config = ""`)

	t.Log("Explicit empty values remove both.")
	generated := readTextFile(t, filepath.Join(w.Dir, "generated.tf"))
	generated = regexp.MustCompile(`basic_auth_users += null`).ReplaceAllString(generated, "basic_auth_users = []")
	generated = regexp.MustCompile(`dynamic_config += null`).ReplaceAllString(generated, `dynamic_config = ""`)
	fixture.NoError(t, w.WriteFile("generated.tf", generated))
	w.Apply()
	s.expectResponses(s.sharedPorts, map[string]string{"https://admin.test/": "app /"})
	if pools.getDynamicConfigVariable() != nil {
		t.Error(`dynamic_config = "" did not delete the variable`)
	}
	w.RequireEmptyPlan()
}

func TestAccImport_SensitiveValueProtectedUntilFirstUpdate(t *testing.T) {
	t.Parallel()
	s := newAppliedWebJob(t, controlPlane.Get(t), directAttribute)
	protected := s.formatWebService("admin", "admin.test", formatBasicAuthUsers("alice"))
	unprotected := s.formatWebService("admin", "admin.test")
	s.NewWorkspace().Write(protected).Apply()

	w := s.NewWorkspace().Write(unprotected)
	w.Import("ingress_service.admin", s.job+"/admin")
	w.Apply("-refresh-only")
	requireDroppedValueErrors(t, w.TryRun("plan"), "basic_auth_users = []")
	requireDroppedValueErrors(t, w.TryRun("plan", "-replace=ingress_service.admin"), "basic_auth_users = []")

	t.Log("A value that is unknown at plan and null at apply is rejected too.")
	w.Write(`resource "terraform_data" "late" { input = true }` + "\n" +
		s.formatWebService("admin", "admin.test", `basic_auth_users = terraform_data.late.output ? null : toset([""])`))
	requireDroppedValueErrors(t, w.TryRun("apply"), "basic_auth_users = []")

	t.Log("After an update with the value configured, omitting the attribute removes it.")
	w.Write(s.formatWebService("admin", "admin.test", formatBasicAuthUsers("alice"), "rate_limit = 5")).Apply()
	w.Write(unprotected).Apply()
	if users := s.readService("admin").Web.BasicAuthUsers; len(users) > 0 {
		t.Errorf("got %d users, expected none", len(users))
	}
}

func TestAccImport_JobDriverConfigAndCertificateKey(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	formatJob := func(driverConfig string) string {
		return s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q", s.job), []string{fmt.Sprintf(
			"traefik = { env = { TEAM = \"edge\" }, driver_config = %[1]s }\nsidecar = { driver_config = %[1]s }", driverConfig)})
	}
	pair := testCA.Issue("a.test")
	s.NewWorkspace().Write(formatJob(fmt.Sprintf("jsonencode({ labels = { key = %q } })", importedSecret)) +
		s.formatCertificate("a", pair, afterJob)).Apply()
	const importBlock = "provider \"ingress\" {}\nimport {\nto = %s\nid = %q\n}\n"

	w := s.NewWorkspace().Write(importBlock, "ingress_job.this", s.job)
	removals := []string{`traefik.driver_config = "{}"`, `sidecar.driver_config = "{}"`}
	requireDroppedValueErrors(t, w.TryRun("plan", "-generate-config-out=generated.tf"), removals...)
	generatedPath := filepath.Join(w.Dir, "generated.tf")
	if generated := readTextFile(t, generatedPath); !strings.Contains(generated, `TEAM = "edge"`) {
		t.Errorf("the generated configuration lacks env:\n%s", generated)
	}
	fixture.NoError(t, os.Remove(generatedPath))
	fixture.NoError(t, w.WriteFile("job.tf", s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q", s.job), nil)))
	requireDroppedValueErrors(t, w.TryRun("plan"), removals...)

	fixture.NoError(t, w.WriteFile("job.tf", formatJob(`"{}"`)))
	w.Apply()
	settings, err := ingress.ReadSettings(s.readJob())
	fixture.NoError(t, err)
	if settings.Traefik.DriverConfig != "" || settings.Sidecar.DriverConfig != "" {
		t.Error(`driver_config = "{}" did not remove the value`)
	}
	w.RequireEmptyPlan()

	t.Log("A certificate requires its key, so generated configuration is invalid.")
	w = s.NewWorkspace().Write(importBlock, "ingress_certificate.a", s.job+"/a")
	s.requireDiagnostic(w.TryRun("plan", "-generate-config-out=generated.tf").Errors, "Invalid private key", "private_key_pem")
	s.requireStoredCertificate("a", pair)
}
