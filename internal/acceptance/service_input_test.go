package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

func TestAccService_InvalidInputReportedOnAttribute(t *testing.T) {
	t.Parallel()
	type testCase struct{ kind, attribute, value, phrase string }
	newServiceCase := func(attribute, value, phrase string) testCase {
		return testCase{"ingress_service", attribute, value, phrase}
	}
	newJobCase := func(attribute, value, phrase string) testCase {
		return testCase{"ingress_job", attribute, value, phrase}
	}

	validateCases := []testCase{
		newServiceCase("port", "0", "between 1 and 65535"),
		newServiceCase("port", "65536", "between 1 and 65535"),
		newServiceCase("protocol", `"UDP"`, "carries no UDP"),
		newServiceCase("read_timeout", `"5s"`, `protocol = "http"`),
		newServiceCase("allowed_cidrs", "[]", "at least one"),
		newServiceCase("allowed_cidrs", `["10.0.0.0/33"]`, "10.0.0.0/8"),
		newServiceCase("namespace", `"a/b"`, "letters, digits and hyphens"),
		newServiceCase("job", `"two words"`, "space"),
		newJobCase("metrics_port", "70000", "between 1 and 65535"),
		newJobCase("datacenters", "[]", "at least 1"),
	}
	for _, text := range []string{`"a\"b"`, "\"a`b\"", `"a\nb"`, `"{{ env }}"`, `"$${node.class}"`} {
		for _, attribute := range []string{"name", "group", "destination", "destination_peer", "host_network"} {
			validateCases = append(validateCases, newServiceCase(attribute, text, "must not contain"))
		}
	}
	// These values are valid for an imported resource, so only plan can reject them.
	planCases := []testCase{
		newServiceCase("name", `"a_b"`, "lower-case letters, digits and hyphens"),
		newServiceCase("name", `"Db"`, "lower-case"),
		newServiceCase("name", `"a.b"`, "lower-case"),
		newServiceCase("name", `"`+strings.Repeat("n", 56)+`"`, "at most 55"),
		newServiceCase("upstream_port", "19001", "admin listeners"),
		newJobCase("port_range", "{ from = 20000 }", "is empty"),
	}

	for command, cases := range map[string][]testCase{"validate": validateCases, "plan": planCases} {
		var config strings.Builder
		for i, r := range cases {
			fmt.Fprintf(&config, "resource %q \"r%d\" {\n%s = %s\n", r.kind, i, r.attribute, r.value)
			if r.attribute != "name" {
				config.WriteString("name = \"fine\"\n")
			}
			config.WriteString("}\n")
		}
		w := controlPlane.Get(t).NewWorkspace()
		fixture.NoError(t, w.Workspace.Write(config.String()))
		errors := w.TryRun(command, "-json").Errors
		for _, r := range cases {
			found := false
			for _, d := range errors {
				found = found || d.Code() == r.attribute+" = "+r.value && strings.Contains(d.Detail, r.phrase)
			}
			if !found {
				t.Errorf("%s does not report %q on %s = %s", command, r.phrase, r.attribute, r.value)
			}
		}
		if t.Failed() {
			t.Fatal(errors)
		}
	}
}

func TestAccService_ValuesUnknownUntilApply(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	w := s.NewWorkspace()
	formatConfig := func(port int) string {
		return fmt.Sprintf(`
			resource "terraform_data" "late" { input = { job = %q, name = "db", port = %d, driver = "raw_exec" } }
			resource "ingress_job" "this" {
				name    = terraform_data.late.input.job
				traefik = { driver = terraform_data.late.output.driver }
				sidecar = { proxy = "builtin" }
				wait    = false
			}
			resource "terraform_data" "later" { input = ingress_job.this.name }
			resource "ingress_service" "db" {
				job  = terraform_data.later.output
				name = terraform_data.late.output.name
				port = terraform_data.late.output.port
				wait = false
			}`, s.job, port)
	}
	for _, port := range []int{5432, 5433} {
		w.Write(formatConfig(port)).Plan()
		w.Apply(tf.PlanFile)
		s.requireServices(map[string]int{"db": port})
		w.RequireEmptyPlan()
	}
}

func TestAccService_StateOnlyChangesDoNotWriteJob(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	formatConfig := func(extra, protocol, timeout string) string {
		return s.formatJob(extra) + s.formatService("web", 8000, afterJob, extra, protocol, timeout)
	}
	w, proxy := s.newProxiedWorkspace(formatConfig("", `protocol = "http"`, `read_timeout = "1m"`))
	w.Apply()

	proxy.Reset()
	w.Write(strings.ReplaceAll(formatConfig(`timeouts = { update = "1m" }`, `protocol = "HTTP"`, `read_timeout = "60s"`),
		"wait = false", "")).Apply()
	w.RequireEmptyPlan()
	for _, r := range proxy.Requests() {
		if r.Method != http.MethodGet {
			t.Errorf("sent %s %s", r.Method, r.Path)
		}
	}
}

func TestAccService_StoppedAndPurgedJob(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w, other := s.NewWorkspace().Write(s.formatService("db", 5432)), s.NewWorkspace().Write(s.formatService("web", 8000))
	w.Apply()
	other.Apply()

	s.editJobManually(func(job *nomad.Job) { job.Stop = new(true) })
	s.requireDiagnostic(w.RequireEmptyPlan().Warnings, "Job is stopped")
	s.requireApplyRejected(w.Write(s.formatService("db", 5433)), "Job is stopped", "job", "Start it again")
	if w.Destroy(); !*s.GetJob(s.job).Stop {
		t.Error("destroying the service started the stopped job")
	}

	_, _, err := s.Nomad.Jobs().Deregister(s.job, true, nil)
	fixture.NoError(t, err)
	s.requirePlan(other, "create ingress_service.web")
	other.Destroy("-refresh=false")
	if d := s.requireDiagnostic(other.TryRun("apply").Errors, "Job not found", `resource "ingress_job"`); d.Attribute() != "job" {
		t.Errorf("expected the error on attribute job, got:\n%s", d)
	}
	s.expectJobPurged()
}

func TestAccService_NomadUnreachable(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	w, proxy := s.newProxiedWorkspace(s.formatService("db", 5432, `timeouts = { create = "1s" }`))
	proxy.Close()
	s.requireDiagnostic(w.TryRun("apply").Errors, "Cannot reach Nomad", "connection refused", "NOMAD_*")
}
