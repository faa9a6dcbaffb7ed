package acceptance

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// assertOnlyImports fails the test if result has a change other than an import.
func assertOnlyImports(t *testing.T, result tf.Result) {
	t.Helper()
	for _, change := range result.Changes {
		if !strings.HasPrefix(change, "import ") {
			t.Errorf("got planned change %q, expected only imports", change)
		}
	}
}

func TestAccImport_NamespaceInID(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	other := unmanagedJob{}.registerJob(t, c)
	u := unmanagedJob{name: other.name, namespace: createTestNamespace(t, c), style: "yaml",
		servicePorts: map[string]int{"grafana": 3100}}.registerJob(t, c)

	w := c.NewWorkspace().Write(u.formatService("grafana", "wait = false"))
	w.Import("ingress_service.grafana", u.name+"/grafana@"+u.namespace)
	assertStateValues(t, w.State()["ingress_service.grafana"].AttributeValues, map[string]any{
		"namespace": u.namespace, "group": "traefik", "port": 3100, "upstream_port": 3101, "destination": "grafana", "protocol": "tcp",
	})
	u.assertVersion(0)

	w.Write(u.formatService("grafana", "wait = false", "port = 3200")).Apply()
	u.assertVersion(1)
	other.assertVersion(0)
}

func TestAccImport_GeneratedConfigPlansEmpty(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{style: "flags", servicePorts: map[string]int{"Admin_UI": 80, "api": 19000}, edits: []string{
		`"traefik-${service.key}"`, `"edge-${service.value}"`,
		`driver = "raw_exec"`, `driver = "containerd-driver"`,
		`command = "TRAEFIK"`, `image = "$${meta.mirror}/traefik:v2.9"`,
		`type        = "system"`, `type = "service"`,
	}}.registerJob(t, c)

	w := c.NewWorkspace().Write(u.formatAllImportBlocks())
	w.Plan("-generate-config-out=generated.tf")
	assertOnlyImports(t, w.Apply())
	w.RequireEmptyPlan()
	u.assertVersion(0)

	fixture.NoError(t, os.Remove(filepath.Join(w.Dir, "generated.tf")))
	w.Write(`resource "ingress_job" "this" {
		name    = %q
		traefik = { image = "$${meta.mirror}/traefik:v3" }
	}`, u.name)
	assertAnyDiagnostic(t, tf.Diagnostics{w.RequireError("Invalid value", "plan")}, "traefik.image")
}

func TestAccImport_InvalidIDErrors(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{edits: []string{`service.value + 1`, `service.value + 2`}}.registerJob(t, c)
	for _, testCase := range []struct{ id, summary, detail string }{
		{u.name + "/metrics", "Not a mesh service", "no router"},
		{u.name + "/api", "Not a mesh service", "no Connect upstream of the group listens on port 4001"},
		{u.name + "/absent", "Service not found", u.name},
		{"absent/api", "Job not found", "absent"},
		{u.name, "Invalid import ID", "<job>/<name>"},
	} {
		d := c.NewWorkspace().Write(u.formatService("x")).RequireError(testCase.summary, "import", "ingress_service.x", testCase.id)
		if !strings.Contains(d.Detail, testCase.detail) {
			t.Errorf("importing %s: got %s, expected a detail that contains %q", testCase.id, d, testCase.detail)
		}
	}
}

func TestAccExamples_MigrationPreservesUnmanagedJob(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{name: "ingress", namespace: createTestNamespace(t, c)}.registerJob(t, c)
	readExampleFile, err := os.ReadFile(filepath.Join(getRepositoryPath(t, "examples"), "migration", "main.tf"))
	fixture.NoError(t, err)

	w := c.NewWorkspace("NOMAD_NAMESPACE=" + u.namespace).Write(string(readExampleFile))
	assertOnlyImports(t, w.Apply())
	u.assertVersion(0)

	w.Destroy()
	if g := u.getGroup(); len(g.Services) != 1 || g.Services[0].Name != "traefik-api" {
		t.Errorf("got services %v in the unmanaged group, expected only traefik-api", g.Services)
	}
}

func TestAccImport_OpenTofuWithoutIdentities(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{}.registerJob(t, c)
	w := c.NewWorkspace().Write(u.formatAllImportBlocks()+`
		data "ingress_services" "all" { job = %q }
		output "ports" { value = data.ingress_services.all.ports }`, u.name)
	w.CLI = fixture.RequireProgram(t, program.Tofu)
	w.Plan("-generate-config-out=generated.tf")
	assertOnlyImports(t, w.Apply())
	w.RequireEmptyPlan()
	u.assertVersion(0)
	if ports := fixture.GetOutput[[]int](w, "ports"); !slices.Equal(ports, []int{3000, 4000}) {
		t.Errorf("got ports %v, expected [3000 4000]", ports)
	}
}
