package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// newQueryWorkspace returns a workspace whose Terraform version supports resource identities and list resources.
func newQueryWorkspace(t *testing.T, c *fixture.Cluster, env ...string) *fixture.Workspace {
	t.Helper()
	w := c.NewWorkspace(env...)
	w.CLI = fixture.RequireProgram(t, program.TerraformWithQuery)
	return w
}

func TestAccExamples_QueryImportsAllServices(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{name: "ingress", namespace: createTestNamespace(t, c)}.registerJob(t, c)
	env := "NOMAD_NAMESPACE=" + u.namespace
	c.NewWorkspace(env).Write(u.formatService("shop", "wait = false", `protocol = "http"`, `read_timeout = "90s"`,
		`allowed_cidrs = ["10.0.0.0/8"]`)).Apply()

	readExampleFile, err := os.ReadFile(filepath.Join(getRepositoryPath(t, "examples"), "list-resources", "ingress_service",
		"list-resource.tfquery.hcl"))
	fixture.NoError(t, err)
	w := newQueryWorkspace(t, c, env).Write(`provider "ingress" {}`)
	fixture.NoError(t, w.WriteFile("services.tfquery.hcl", string(readExampleFile)))
	w.Run("query", "-generate-config-out=services.tf")
	assertOnlyImports(t, w.Apply())
	w.RequireEmptyPlan()
	u.assertVersion(1)

	var ids []string
	for _, resource := range w.State() {
		ids = append(ids, fmt.Sprint(resource.AttributeValues["id"]))
	}
	namespaceSuffix := "@" + u.namespace
	expected := []string{"ingress/api" + namespaceSuffix, "ingress/grafana" + namespaceSuffix, "ingress/shop" + namespaceSuffix}
	if slices.Sort(ids); !slices.Equal(ids, expected) {
		t.Errorf("got IDs %q, expected %q", ids, expected)
	}
}

func TestAccImport_IdentityFollowsRename(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{}.registerJob(t, c)
	const resources = `
		resource "ingress_job" "this" { name = %[1]q }
		resource "ingress_service" "api" {
			job         = %[1]q
			name        = %[2]q
			destination = "api"
			wait        = %[3]t
		}`
	w := newQueryWorkspace(t, c).Write(resources+`
		import {
			to       = ingress_job.this
			identity = { name = %[1]q }
		}
		import {
			to       = ingress_service.api
			identity = { job = %[1]q, name = "api" }
		}`, u.name, "api", true)
	assertOnlyImports(t, w.Apply())

	assertChanges(t, w.Write(resources, u.name, "rest", false).Apply(), "update ingress_service.api")
	assertStateValues(t, w.State()["ingress_service.api"].IdentityValues,
		map[string]any{"job": u.name, "name": "rest", "namespace": "default"})
	w.RequireEmptyPlan()
}

func TestAccServicesDataSource_MissingJobErrorAlsoInQuery(t *testing.T) {
	t.Parallel()
	w := newQueryWorkspace(t, controlPlane.Get(t)).Write(`provider "ingress" {}`)
	fixture.NoError(t, w.WriteFile("all.tfquery.hcl",
		"list \"ingress_service\" \"all\" {\nprovider = ingress\nconfig { job = \"absent\" }\n}"))
	assertAnyDiagnostic(t, tf.Diagnostics{w.RequireError("Job not found", "query", "-json")}, "absent")
	assertAnyDiagnostic(t, tf.Diagnostics{w.Write(`data "ingress_services" "all" { job = "absent" }`).
		RequireError("Job not found", "plan")}, "absent")
}

func TestAccServicesDataSource_AddressesAreReachable(t *testing.T) {
	t.Parallel()
	c := oneNode.Get(t)
	u, names := unmanagedJob{}.startWithBackends(t, c, "grafana")
	name, port := names[0], fixture.AllocatePort()
	node := c.Nodes()[0]
	c.NewWorkspace().Write(u.formatService("inner",
		fmt.Sprintf("port = %d\ndestination = %q\nhost_network = %q", port, name, testenv.PrivateNetwork))).Apply()

	type service struct {
		Port                         int
		Protocol, Group, Destination string
		Addresses                    []string
	}
	type listing struct {
		Services  map[string]service
		Ports     []int
		Addresses []string
	}
	w := c.NewWorkspace().Write(`
		data "ingress_services" "all" { job = %q }
		output "all" { value = data.ingress_services.all }`, u.name)
	w.Apply()
	got := fixture.GetOutput[listing](w, "all")
	expected := listing{
		Services: map[string]service{
			name:    {u.servicePorts[name], "tcp", "traefik", name, []string{node.Host}},
			"inner": {port, "tcp", "inner", name, []string{node.PrivateHost}},
		},
		Ports:     slices.Sorted(slices.Values([]int{u.servicePorts[name], port})),
		Addresses: slices.Sorted(slices.Values([]string{node.Host, node.PrivateHost})),
	}
	if diff := gocmp.Diff(expected, got); diff != "" {
		t.Fatalf("the data source differs (-expected +got):\n%s", diff)
	}
	for _, s := range got.Services {
		if backend, err := testenv.ReadGreeting(t.Context(), fmt.Sprintf("%s:%d", s.Addresses[0], s.Port)); backend != name {
			t.Errorf("port %d: got backend %q (error %v), expected %q", s.Port, backend, err, name)
		}
	}
}
