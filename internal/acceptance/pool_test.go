package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// afterPool orders a service after the pool "main" in the same workspace.
const afterPool = "depends_on = [ingress_pool.main]"

func TestAccPool_InvalidChangesRejectedWithoutWrite(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	formatMainPool := func(attributes ...string) string {
		return s.formatPool("main", append(attributes, "spare_ports = 0")...)
	}
	platform := s.NewWorkspace().Write(formatMainPool(formatPorts(5432, 5433)))
	db := s.NewWorkspace().Write(s.formatPooledService("main", "db", formatPort(5432)))
	platform.Apply()
	db.Apply()

	team := s.NewWorkspace()
	s.requireApplyRejected(team.Write(s.formatPooledService("main", "web")), "Pool is full", "pool", "0 spare ports", "Add another pool")
	s.requireApplyRejected(team.Write(s.formatPooledService("mian", "web")), "Pool not found", "pool", `"mian"`, "Its pools are: main")
	s.requireApplyRejected(team.Write(s.formatPooledService("main", "web", formatPort(80))), "Pool lacks the port", "port",
		"Its free ports are 5433")
	s.requireApplyRejected(team.Write(s.formatPooledService("main", "web", `host_network = "private"`)), "Setting belongs to the pool",
		"host_network", `ingress_pool "main"`)
	s.requireApplyRejected(team.Write(s.formatPooledService("main", "web", `group = "web"`)), "Setting does not apply in a pool", "group")
	s.requireApplyRejected(team.Write(formatMainPool()), "Pool already exists", "name", fmt.Sprintf(`id = "%s/main@default"`, s.job))
	s.requireApplyRejected(team.Write(s.formatPool("big", "spare_ports = 100", "health_port = 81")), "Pool is full",
		"spare_ports", "100 ports")
	s.requireApplyRejected(team.Write(s.formatPool("twice", formatPorts(81), "health_port = 81")), "Port already in use", "ports",
		"two purposes")
	s.requireApplyRejected(db.Write(s.formatService("db", 5432)), "Port cannot move with the service", "port",
		`2. Take 5432 out of the ports of pool "main"`)
	s.requireApplyRejected(platform.Write(formatMainPool(formatPorts(5433))), "Port is in use", "", `service "db" uses port 5432`)
	s.requireApplyRejected(platform.Write(""), "Pool still has services", "", "db", "force_destroy")

	_, err := s.Consul.Catalog().Register(&consul.CatalogRegistration{
		Node: s.job, Address: "127.0.0.1", Service: &consul.AgentService{Service: s.formatPoolIdentity("taken")},
	}, nil)
	fixture.NoError(t, err)
	s.requireApplyRejected(team.Write(s.formatPool("taken")), "Consul service name is taken", "consul_service",
		s.formatPoolIdentity("taken"))

	s.requireNoJobWrite(func() { platform.Write(formatMainPool(formatPorts(5432, 5433), "force_destroy = true")).Apply() })
	platform.Destroy()
	s.requireServices(nil)
	s.requirePlan(db.Write(s.formatPooledService("main", "db", formatPort(5432))), "create ingress_service.db")
}

func TestAccPool_RefreshImportAndList(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	o := unmanagedJob{name: "ingress", namespace: createTestNamespace(t, c)}.registerJob(t, c)
	env := "NOMAD_NAMESPACE=" + o.namespace
	const config = `
		resource "ingress_pool" "main" {
			name                            = "main"
			direct                          = false
			ports                           = [5432, 5433]
			spare_ports                     = 0
			http_port                       = 80
			health_port                     = 8082
			dashboard_port                  = 8083
			shutdown_delay                  = "3000ms"
			read_timeout                    = "0s"
			host_network                    = "public"
			proxy_protocol_trusted_cidrs    = ["10.0.0.0/8", "192.0.2.1"]
			forwarded_headers_trusted_cidrs = ["2001:db8::/32"]
			cpu                             = 300
			memory                          = 100
			wait                            = false
		}
		resource "ingress_service" "db" {
			pool                   = ingress_pool.main.name
			name                   = "db"
			port                   = 5432
			protocol               = "HTTP"
			destination            = "postgres"
			destination_datacenter = "dc2"
			allowed_cidrs          = ["10.0.0.0/8"]
			wait                   = false
		}
		data "ingress_services" "all" { depends_on = [ingress_service.db] }
		output "all" { value = data.ingress_services.all }`
	w := c.NewWorkspace(env).Write(config)
	if d, warned := w.Apply().Warnings.Find("Pool not found"); warned {
		t.Errorf("the plan reports a pool that it creates as not found: %s", d)
	}
	w.RequireEmptyPlan()
	state := w.State()
	assertStateValues(t, state["ingress_pool.main"].AttributeValues, map[string]any{
		"id": "ingress/main@" + o.namespace, "consul_service": "ingress-pool-main", "reserved_ports": []int{80, 5432, 5433, 8082, 8083},
	})
	assertStateValues(t, state["ingress_service.db"].AttributeValues, map[string]any{
		"group": nil, "upstream_port": nil, "entrypoint": "port_5432", "consul_service": "ingress-pool-main",
	})
	type listing struct {
		Services map[string]struct{ Pool, Group string }
		Pools    map[string]map[string]any
	}
	all := fixture.GetOutput[listing](w, "all")
	assertStateValues(t, all.Pools["main"],
		map[string]any{"consul_service": "ingress-pool-main", "free_ports": []int{5433}, "http_port": 80, "https_port": nil})
	if db, api := all.Services["db"], all.Services["api"]; db.Pool != "main" || db.Group != "" || api.Pool != "" || api.Group != "traefik" {
		t.Errorf("got the services %+v, expected db in pool main and api in group traefik", all.Services)
	}

	example, err := os.ReadFile(filepath.Join(getRepositoryPath(t, "examples"), "list-resources", "ingress_pool",
		"list-resource.tfquery.hcl"))
	fixture.NoError(t, err)
	other := newQueryWorkspace(t, c, env).Write("import {\nto = ingress_service.db\nid = \"ingress/db\"\n}")
	other.Plan("-generate-config-out=service.tf")
	fixture.NoError(t, other.WriteFile("pools.tfquery.hcl", string(example)))
	other.Run("query", "-generate-config-out=pools.tf")
	assertOnlyImports(t, other.Apply())
	other.RequireEmptyPlan()
	for _, imported := range other.State() {
		if imported.Type == "ingress_pool" {
			expected := state["ingress_pool.main"].AttributeValues
			expected["wait"], expected["shutdown_delay"] = true, "3s"
			if diff := gocmp.Diff(expected, imported.AttributeValues); diff != "" {
				t.Errorf("the imported pool (-expected +got):\n%s", diff)
			}
		}
	}
	if got := len(other.State()); got != 2 {
		t.Errorf("got %d imported resources, expected the pool and its service", got)
	}
	o.assertVersion(2)
}

func TestAccPool_ManualEditDrift(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w := s.NewWorkspace().Write(s.formatPool("main", formatPorts(5432), "spare_ports = 1") + s.formatPooledService("main", "db", afterPool))
	w.Apply()
	before := s.readService("db")
	for _, c := range []struct {
		phrase string
		edit   func(*nomad.TaskGroup)
		plan   []string
	}{
		{"with no restart", func(g *nomad.TaskGroup) { jobspec.ListUpstreams(g.Services[1])[0].DestinationName = "other" },
			[]string{"update ingress_pool.main", "update ingress_service.db"}},
		{"restarts the pool", func(g *nomad.TaskGroup) { jobspec.RemovePort(g, "port_5432") },
			[]string{"update ingress_pool.main"}},
	} {
		s.editPoolManually("main", c.edit)
		result := w.Apply()
		s.requireDiagnostic(result.Warnings, "Pool was edited by hand", c.phrase)
		if got := slices.Sorted(slices.Values(result.Changes)); !slices.Equal(got, c.plan) {
			t.Errorf("case %q: got the changes %q, expected %q", c.phrase, got, c.plan)
		}
		w.RequireEmptyPlan()
		if after := s.readService("db"); !after.IsComplete() || after.Port != before.Port || after.Destination != before.Destination {
			t.Errorf("got the service %+v, expected %+v", after, before)
		}
	}
}

func TestAccPool_UnreadablePoolStateKeepsServices(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	platform := s.NewWorkspace().Write(s.formatJob())
	platform.Apply()
	pools := s.NewWorkspace().Write(s.formatPool("main", "spare_ports = 1"))
	pools.Apply()
	team := s.NewWorkspace().Write(s.formatPooledService("main", "db"))
	team.Apply()
	before := s.readService("db")

	s.deleteVariable(s.locatePoolVariable())
	s.requireNoJobWrite(func() {
		s.requireDiagnostic(team.Apply().Warnings, "Pool was edited by hand", s.locatePoolVariable(), "does not exist")
		for _, w := range []*fixture.Workspace{team, platform} {
			s.requireDiagnostic(w.TryRun("destroy").Errors, "Pool was edited by hand", s.locatePoolVariable())
		}
		s.requireDiagnostic(s.NewWorkspace().Write(s.formatService("db", 5432)).Plan().Warnings, "Part of the job cannot be read",
			`pool "main"`, "count as free")
	})
	s.requireDiagnostic(pools.Apply().Warnings, "Pool was edited by hand", "cannot be read")
	if got := team.Apply().Changes; !slices.Equal(got, []string{"create ingress_service.db"}) {
		t.Errorf("got the changes %q after the pool was repaired, expected only the creation of db", got)
	}
	pools.RequireEmptyPlan()
	if after := s.readService("db"); !after.IsComplete() || after.Port != before.Port || after.Destination != before.Destination {
		t.Errorf("got the service %+v, expected %+v", after, before)
	}
}

func TestAccMainPath_PoolWithEnvoy(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	w := s.NewWorkspace().Write(s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q", s.job), nil) +
		s.formatPool("main", afterJob) + s.formatPooledService("main", "db", afterPool))
	w.Apply()
	w.RequireEmptyPlan()
	sidecar := s.GetJob(s.job).LookupTaskGroup("pool-main").Tasks[1]
	if args := jobspec.GetStrings(sidecar.Config, "args"); sidecar.Config["image"] != "${meta.connect.sidecar_image}" ||
		!slices.Contains(args, "--drain-time-s") || *sidecar.Resources.MemoryMB != pool.DefaultMemory {
		t.Errorf("got the sidecar config %v with %d MB, expected Envoy with a drain time and the default memory", sidecar.Config,
			*sidecar.Resources.MemoryMB)
	}
}
