package acceptance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

func TestAccImport_KeepsConnections(t *testing.T) {
	t.Parallel()
	c := startDedicatedNode(t)
	u, names := unmanagedJob{}.startWithBackends(t, c, "grafana", "api")
	testImportAndAddService(t, u, names)
}

func TestAccImport_KeepsConnectionsUnderDocker(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, Docker: true})
	u, names := unmanagedJob{edits: []string{
		`"raw_exec"`, `"docker"`,
		`command = "CONSUL"`, fmt.Sprintf("image = %q", testenv.ConsulImage),
		`command = "TRAEFIK"`, fmt.Sprintf("image = %q", testenv.TraefikImage),
		`args    = local.traefik.args`, `volumes = ["local/traefik.toml:/etc/traefik/traefik.toml"]`,
		`"local/traefik"`, `"/local/traefik"`,
	}}.startWithBackends(t, c, "grafana", "api")
	testImportAndAddService(t, u, names)
	testAddAndRemoveInUnmanagedGroup(t, u, names[0])
}

func testImportAndAddService(t *testing.T, u *unmanagedJob, names []string) {
	t.Helper()
	group := u.getGroup()
	connections := append(u.c.OpenConnections(50, u.servicePorts[names[0]]), u.c.OpenConnections(50, u.servicePorts[names[1]])...)
	assertConnectionsOpen := func(after string) {
		t.Helper()
		if n := connections.CountAlive(); n != 100 {
			t.Errorf("got %d open connections after %s, expected 100", n, after)
		}
	}

	w := u.c.NewWorkspace().Write(u.formatAllImportBlocks())
	w.Plan("-generate-config-out=generated.tf")
	assertOnlyImports(t, w.Apply())
	w.RequireEmptyPlan()
	u.assertVersion(0)
	assertConnectionsOpen("the import")

	port := fixture.AllocatePort()
	w.Write(u.formatService("added", fmt.Sprintf("port = %d\ndestination = %q", port, names[1]))).Apply()
	u.c.RequireReachable(port, names[1])
	u.assertGroupEquals(group)
	assertConnectionsOpen("adding a service")
	connections.Close()
}

func TestAccImport_AddAndRemoveServiceRestoresGroup(t *testing.T) {
	t.Parallel()
	for i, style := range traefikConfigStyles {
		for j, traefik := range []program.Program{program.Traefik, program.Traefik2} {
			t.Run(style+" on "+traefik.Version, func(t *testing.T) {
				if i%2 != j {
					fixture.SkipUnlessSlow(t)
				}
				t.Parallel()
				u, names := unmanagedJob{style: style, traefikPath: fixture.RequireProgram(t, traefik)}.startWithBackends(t,
					oneNode.Get(t), "grafana")
				testAddAndRemoveInUnmanagedGroup(t, u, names[0])
			})
		}
	}
}

func TestAccImport_StartupLongerThanMinHealthyTime(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := oneNode.Get(t)
	slowTraefikPath := filepath.Join(t.TempDir(), "traefik")
	fixture.NoError(t, os.WriteFile(slowTraefikPath, fmt.Appendf(nil, "#!/bin/sh\nsleep 1.5\nexec %q \"$@\"\n", c.TraefikPath), 0o700))
	u, names := unmanagedJob{traefikPath: slowTraefikPath,
		edits: []string{`min_healthy_time = "1s"`, `min_healthy_time = "10ms"`}}.startWithBackends(t, c, "grafana")
	testAddAndRemoveInUnmanagedGroup(t, u, names[0])
}

// testAddAndRemoveInUnmanagedGroup adds a service to the unmanaged group and destroys it. existingService is the name
// of a service that is already in that group.
func testAddAndRemoveInUnmanagedGroup(t *testing.T, u *unmanagedJob, existingService string) {
	t.Helper()
	before := u.getGroup()
	port, db := fixture.AllocatePort(), u.c.AddBackend(fixture.UniqueName("db"))
	w := u.c.NewWorkspace().Write(u.formatService(db, fmt.Sprint("port = ", port), `group = "traefik"`))
	assertAnyDiagnostic(t, w.Apply().Warnings, "restart", existingService)
	u.c.RequireReachable(port, db)
	u.waitForServices(existingService)

	assertAnyDiagnostic(t, w.Destroy().Warnings, "restart", existingService)
	u.assertGroupEquals(before)
	u.waitForServices(existingService)
}

func TestAccImport_MoveToDedicatedGroupKeepsPort(t *testing.T) {
	t.Parallel()
	c := oneNode.Get(t)
	// The moved service is the last one in its file. If an empty table remains in that file, Traefik discards all
	// files.
	other := fixture.AllocatePort()
	u, names := unmanagedJob{edits: []string{
		`port "metrics" { to = 8082 }`, fmt.Sprintf(`port "metrics" {
			static = %d
			to     = 8082
		}`, other),
		`"local/traefik/conf.toml" =`, `"local/traefik/other.yml" = <<-YAML
			http: {routers: {other: {entryPoints: [metrics], rule: "Path(` + "`/api/version`" + `)", service: api@internal}}}
			YAML
			"local/traefik/conf.toml" =`,
	}}.startWithBackends(t, c, "grafana")
	name, port := names[0], u.servicePorts[names[0]]

	w := c.NewWorkspace().Write(u.formatImportBlock(name) + u.formatService(name, `group = "alone"`))
	w.Apply()
	c.RequireReachable(port, name)
	w.RequireEmptyPlan()

	job := u.getJob()
	if ports := job.LookupTaskGroup("alone").Networks[0].ReservedPorts; len(ports) != 1 || ports[0].Value != port {
		t.Errorf("got static ports %v in the new group, expected %d", ports, port)
	}
	if g := job.LookupTaskGroup("traefik"); len(g.Services) > 0 || len(g.Networks[0].ReservedPorts) > 1 || len(g.Tasks) > 1 {
		t.Errorf("unmanaged group: got %d services, ports %v and %d tasks, expected 0 services, 1 port and 1 task", len(g.Services),
			g.Networks[0].ReservedPorts, len(g.Tasks))
	}
	waitForPageText(t, "http://"+c.Nodes()[0].Address(other)+"/api/version", "Codename")
}

func TestAccImport_NewGroupInheritsCount(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := threeNodes.Get(t)
	db, port := c.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	u := unmanagedJob{servicePorts: map[string]int{db: fixture.AllocatePort()}, edits: []string{
		`"system"`, `"service"`,
		`group "traefik" {`, `group "traefik" {
			count = 2
			constraint {
				attribute = "${node.unique.name}"
				operator  = "!="
				value     = "node-1"
			}`,
	}}.registerJob(t, c)

	c.NewWorkspace().Write(u.formatService("added", fmt.Sprintf("port = %d\ndestination = %q", port, db))).Apply()
	if got := listServingNodes(t, c, port, db); !slices.Equal(got, []string{"node-2", "node-3"}) {
		t.Errorf("got serving nodes %v, expected all but node-1", got)
	}
}

func TestAccImport_NewGroupInheritsHostVolume(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := threeNodes.Get(t)
	volumeNode := c.Nodes()[1]
	volume := fixture.UniqueName("certificates")
	_, _, err := c.Nomad.HostVolumes().Create(&nomad.HostVolumeCreateRequest{
		Volume: &nomad.HostVolume{Name: volume, PluginID: "mkdir", NodeID: volumeNode.ID},
	}, nil)
	fixture.NoError(t, err)
	db, port := c.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	u := unmanagedJob{servicePorts: map[string]int{db: fixture.AllocatePort()}, edits: []string{
		`group "traefik" {`, fmt.Sprintf(`group "traefik" {
			volume "certificates" {
				type   = "host"
				source = %q
			}`, volume),
	}}.registerJob(t, c)
	fixture.WaitUntil(t, func() error {
		_, err := testenv.ReadGreeting(t.Context(), volumeNode.Address(u.servicePorts[db]))
		return err
	})

	c.NewWorkspace().Write(u.formatService("added", fmt.Sprintf("port = %d\ndestination = %q", port, db))).Apply()
	if got := listServingNodes(t, c, port, db); !slices.Equal(got, []string{volumeNode.Name}) {
		t.Errorf("got serving nodes %v, expected %s", got, volumeNode.Name)
	}
}

// listServingNodes returns the names of the nodes on which port reaches backend.
func listServingNodes(t *testing.T, c *fixture.Cluster, port int, backend string) (names []string) {
	for _, node := range c.Nodes() {
		if got, _ := testenv.ReadGreeting(t.Context(), node.Address(port)); got == backend {
			names = append(names, node.Name)
		}
	}
	return names
}

func TestAccImport_DriftRepairRestoresTraffic(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := oneNode.Get(t)
	u, names := unmanagedJob{}.startWithBackends(t, c, "grafana")
	name := names[0]
	w := c.NewWorkspace().Write(u.formatImportBlock(name) + u.formatService(name))
	w.Apply()

	u.editOutOfBand(func(g *nomad.TaskGroup) {
		g.Services[0].Connect.SidecarService.Proxy.Upstreams = nil
		for _, template := range findTraefikTask(g).Templates {
			*template.EmbeddedTmpl = strings.ReplaceAll(*template.EmbeddedTmpl, "localhost:", "localhost:1")
		}
	})
	w.Apply()
	c.RequireReachable(u.servicePorts[name], name)
}

func TestAccImport_GroupWithCanaryDeployment(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := threeNodes.Get(t)
	db, port := c.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	u := unmanagedJob{servicePorts: map[string]int{db: fixture.AllocatePort()}, edits: []string{
		`"system"`, `"service"`, `update {`, "update {\ncanary = 1\nauto_promote = true\nauto_revert = true",
	}}.registerJob(t, c)
	fixture.WaitUntil(t, func() error {
		if stable := u.getJob().Stable; !*stable {
			return errors.New("the job is not stable yet")
		}
		return nil
	})

	c.NewWorkspace().Write(u.formatService("added", fmt.Sprintf("port = %d\ndestination = %q", port, db), `group = "traefik"`)).Apply()
	if got := listServingNodes(t, c, port, db); len(got) != 1 {
		t.Errorf("got serving nodes %v, expected one node", got)
	}
}

func TestAccImport_FailedMoveIsRolledBack(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := oneNode.Get(t)
	u, names := unmanagedJob{}.startWithBackends(t, c, "grafana")
	name := names[0]
	w := c.NewWorkspace().Write(u.formatAllImportBlocks()+u.formatService(name)+`
		resource "ingress_job" "this" {
			name    = %q
			traefik = { command = "/bin/false" }
			wait    = false
		}`, u.name)
	w.Apply()

	w.Write(u.formatService(name, `group = "alone"`)+`resource "ingress_job" "this" { name = %q }`, u.name)
	assertAnyDiagnostic(t, tf.Diagnostics{w.RequireError("Change did not become ready", "apply")}, "was rolled back")
	c.RequireReachable(u.servicePorts[name], name)
	assertStateValues(t, w.State()["ingress_service."+name].AttributeValues, map[string]any{"group": "traefik"})
}
