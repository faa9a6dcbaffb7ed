package ingress

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/route"
)

// tryAddPool adds the pool "main", with one service port.
func tryAddPool(t testingT, job *jobspec.Job, port int, network string) (*jobspec.Job, error) {
	t.Helper()
	spec := pool.Spec{Name: "main", Ports: []int{port}, HostNetwork: network, ConsulService: "pool", CPU: 100, Memory: 128}
	c, err := CreatePool("id-of-the-pool", spec)(job, Attempt{})
	if err != nil {
		return nil, err
	}
	return c.FinalJob(), nil
}

// registerNewGroups adds a service and a pool to job, registers it, and returns their two groups.
func registerNewGroups(t *testing.T, job *jobspec.Job) []*api.TaskGroup {
	t.Helper()
	job, err := tryAddPool(t, mustAddServices(t, job, newTCPService("db", 81)), 82, "")
	requireNoError(t, err)
	job = registerJob(t, job)
	assertEqual(t, "the pool's drift", readPool(job, findPoolGroup(job, "main")).Drift.Any(), false)
	return []*api.TaskGroup{jobspec.FindGroup(job, "db"), findPoolGroup(job, "main")}
}

// registerBlueGreenJob returns a job with two unmanaged groups: "proxy", scaled to zero, and "green", running a newer
// image.
func registerBlueGreenJob(t *testing.T) *jobspec.Job {
	t.Helper()
	job := runUnmanagedJob(t, "one-sidecar", `"system"`, `"service"`)
	green := jobspec.Clone(job.TaskGroups[0])
	green.Name, green.Count, group.FindTraefikTask(green).Config["image"] = new("green"), new(2), "traefik:v3.2"
	return registerJob(t, jobspec.WithGroup(editGroupManually(job, "proxy", func(g *api.TaskGroup) { g.Count = new(0) }), green))
}

func TestNewGroup_InheritsFromRunningUnmanagedGroup(t *testing.T) {
	t.Parallel()
	job := registerBlueGreenJob(t)
	for _, g := range registerNewGroups(t, job) {
		assertEqual(t, "count and image", []any{*g.Count, group.FindTraefikTask(g).Config["image"]}, []any{2, "traefik:v3.2"})
	}
	assertEqual(t, "the group that an import finds", mustLookup(t, job, "vault").Group, "green")

	stopped := editGroupManually(job, "green", func(g *api.TaskGroup) { g.Count = new(0) })
	assertEqual(t, "the count when none runs", *jobspec.FindGroup(mustAddServices(t, stopped, newTCPService("db", 0)), "db").Count, 1)
}

func TestScaledToZeroGroup_RejectsWait(t *testing.T) {
	t.Parallel()
	job, standby := registerBlueGreenJob(t), newTCPService("db", 0).withGroup("proxy")
	_, err := CreateService(standby)(job, Attempt{CanRollBack: true})
	assertEqual(t, "group", requireErrorAs[*ScaledToZeroError](t, err).Group, "proxy")

	c, err := CreateService(standby)(job, Attempt{})
	requireNoError(t, err)
	assertEqual(t, "the plan's warning", c.ScaledToZero, &ScaledToZeroError{"proxy"})
	assertEqual(t, "the refresh error", requireErrorAs[*ScaledToZeroError](t, CheckServing(c.FinalJob(), c.Service)).Group, "proxy")
	_, err = tryEditService(t, c.FinalJob(), "db", func(s *Service) { s.Port = 1234 })
	assertEqual(t, "group", requireErrorAs[*ScaledToZeroError](t, err).Group, "proxy")
	assertEqual(t, "after a move out",
		mustLookup(t, mustEditService(t, c.FinalJob(), "db", func(s *Service) { s.Group = "db" }), "db").Group, "db")
}

func TestNewGroup_InheritsSecurityLoggingAndShutdownSettings(t *testing.T) {
	t.Parallel()
	job := editGroupManually(runUnmanagedJob(t, "one-sidecar"), "proxy", func(g *api.TaskGroup) {
		task := group.FindTraefikTask(g)
		g.ShutdownDelay, task.ShutdownDelay, task.Env = new(3*time.Second), 7*time.Second, map[string]string{"TAG": "edge"}
		task.Config["cap_drop"], task.Config["privileged"] = []string{"ALL"}, true
		task.Config["logging"] = []any{
			map[string]any{"type": "journald", "config": []any{map[string]any{"tag": "${TAG}-${NOMAD_ALLOC_ID}"}}},
		}
		task.Config["auth"] = []any{map[string]any{"password": "${FROM_VAULT}"}}
	})
	for _, g := range registerNewGroups(t, job) {
		task := group.FindTraefikTask(g)
		delete(task.Config, "args")
		delete(task.Config, "work_dir")
		assertEqual(t, "config", string(jobspec.Encode(task.Config)),
			`{"cap_drop":["ALL"],"image":"traefik:v3.1@sha256:0a",`+
				`"logging":[{"config":[{"tag":"edge-${NOMAD_ALLOC_ID}"}],"type":"journald"}]}`)
		assertEqual(t, "delays", []time.Duration{*g.ShutdownDelay, task.ShutdownDelay}, []time.Duration{3 * time.Second, 7 * time.Second})
		assertEqual(t, "the target port is unprivileged",
			jobspec.GetTargetPort(jobspec.ListStaticPorts(g)[0]) >= route.FirstUnprivilegedPort,
			true)
	}
}

func TestNewGroup_IgnoresIncompatibleTraefikSettings(t *testing.T) {
	t.Parallel()
	for name, edits := range map[string][]string{
		"Traefik 1":             {"v2.5.7", "v1"},
		"flags of Traefik 1":    {"v2.5.7", "custom", "--providers.", "--consulCatalog."},
		"an interpolated image": {"NOMAD_META_release", "FROM_A_TEMPLATE"},
	} {
		for _, g := range registerNewGroups(t, runUnmanagedJob(t, "host-flags", edits...)) {
			config := group.FindTraefikTask(g).Config
			assertEqual(t, name, []any{config["image"], config["auth"]}, []any{group.DefaultTraefikImage, nil})
		}
	}

	job := mustReconfigure(t, runUnmanagedJob(t, "download", "v2.11.2", "v1.7.34"), func(s *group.Settings) { s.Traefik.Driver = "exec" })
	assertEqual(t, "downloads of Traefik 1",
		len(group.FindTraefikTask(jobspec.FindGroup(mustAddServices(t, job, newTCPService("db", 0)), "db")).Artifacts), 0)

	_, err := tryAddPool(t, runUnmanagedJob(t, "host-flags"), 82, "")
	assertEqual(t, "a pool with Traefik 2.5", strings.Contains(requireErrorAs[*UnsupportedError](t, err).Cause, "before 3.0"), true)
}

func TestUnmanagedSidecar_OneUpstreamPerDestination(t *testing.T) {
	t.Parallel()
	original := runUnmanagedJob(t, "one-sidecar")
	indexUpstreamPorts := func(job *jobspec.Job) map[string][]int {
		ports := map[string][]int{}
		for _, u := range jobspec.ListUpstreams(registerJob(t, job).TaskGroups[0].Services[0]) {
			ports[u.DestinationName] = append(ports[u.DestinationName], u.LocalBindPort)
		}
		return ports
	}
	setDestination := func(destination string, upstream int) func(*Service) {
		return func(s *Service) { s.Destination.Name, s.UpstreamPort = destination, upstream }
	}
	all := indexUpstreamPorts(original)

	moved := mustEditService(t, original, "graphs", func(s *Service) { s.Port, s.UpstreamPort = 3100, 0 })
	assertEqual(t, "after a new port", indexUpstreamPorts(moved), all)
	shared := mustEditService(t, original, "vault", setDestination("grafana", 0))
	assertEqual(t, "after a new destination", indexUpstreamPorts(shared), map[string][]int{"postgres": {15432}, "grafana": {13000}})
	assertEqual(t, "after reverting", indexUpstreamPorts(mustEditService(t, shared, "vault", setDestination("vault", 18200))), all)
	assertEqual(t, "after removing one of two services", indexUpstreamPorts(mustRemoveService(t, shared, "vault"))["grafana"], []int{13000})
	assertEqual(t, "a port that nothing else needs",
		indexUpstreamPorts(mustEditService(t, original, "vault", setDestination("bao", 0)))["bao"], []int{18200})

	_, err := tryEditService(t, original, "vault", setDestination("grafana", 18200))
	assertEqual(t, "the port to use", requireErrorAs[*route.SharedUpstreamError](t, err).Port, 13000)
	unrouted := editGroupManually(original, "proxy", replaceTemplateRegexp(`13000`, "13999"))
	_, err = tryEditService(t, unrouted, "vault", setDestination("grafana", 0))
	assertEqual(t, "the port of an upstream that another task uses", requireErrorAs[*route.SharedUpstreamError](t, err).Port, 0)
}

func TestListImportable_DescribesSkippedRoutes(t *testing.T) {
	t.Parallel()
	services, skipped, err := ListImportable(mustAddServices(t, registerBlueGreenJob(t), newTCPService("db", 0)))
	requireNoError(t, err)
	assertEqual(t, "services", len(services), 4)
	assertEqual(t, "skipped routes", skipped, []string{
		`Service "Postgres_RW" of group "proxy": another group has a service of that name.`,
		`Service "graphs" of group "proxy": another group has a service of that name.`,
		`Service "vault" of group "proxy": another group has a service of that name.`,
		`Entrypoint "web" of group "proxy" (routers: dashboard, graphs-by-name): several routers share it.`,
		`Entrypoint "web" of group "green" (routers: dashboard, graphs-by-name): several routers share it.`,
	})
}
