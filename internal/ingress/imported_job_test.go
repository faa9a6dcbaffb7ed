package ingress

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// runUnmanagedJob registers the jobspec testdata/<name>.nomad.hcl and reads the job back. edits are pairs of old and
// new text. Each jobspec has one group, "proxy".
func runUnmanagedJob(t *testing.T, name string, edits ...string) *jobspec.Job {
	t.Helper()
	c := controlPlane.Get(t)
	file, err := os.ReadFile(filepath.Join("testdata", name+".nomad.hcl"))
	requireNoError(t, err)
	id, hcl := fixture.UniqueName("unmanaged"), string(file)
	for pair := range slices.Chunk(append(edits, `"JOB"`, `"`+id+`"`), 2) {
		if !strings.Contains(hcl, pair[0]) {
			t.Fatalf("%s has no %q", name, pair[0])
		}
		hcl = strings.ReplaceAll(hcl, pair[0], pair[1])
	}
	c.RunJob(hcl)
	return &jobspec.Job{Job: *c.GetJob(id)}
}

// concatTemplates returns the concatenated templates of the Traefik task in taskGroup.
func concatTemplates(job *jobspec.Job, taskGroup string) (all string) {
	for _, template := range group.FindTraefikTask(jobspec.FindGroup(job, taskGroup)).Templates {
		all += *template.EmbeddedTmpl
	}
	return all
}

func TestAddService_NewGroupLeavesUnmanagedGroupUnchanged(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"host-flags", "native", "one-sidecar", "download", "pinned"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			original := runUnmanagedJob(t, name)
			job := registerJob(t, mustAddServices(t, original, newTCPService("db", 0)))
			job = registerJob(t, mustReconfigure(t, job, func(s *group.Settings) {
				s.Traefik.Memory = 99
				s.MetricsPort = 8082
				s.Constraints = []jobspec.Constraint{{Attribute: "${node.class}", Operator: "=", Value: "big"}}
			}))
			assertEqual(t, "groups", listGroupNames(job), []string{"proxy", "db", "traefik"})
			assertEqualJSON(t, "the unmanaged group", job.TaskGroups[0], original.TaskGroups[0])
			assertEqualJSON(t, "the job's constraints", job.Constraints, original.Constraints)

			_, err := removeManagedGroups(job, false)
			assertEqual(t, "the services that block the destroy", requireErrorAs[*InUseError](t, err).Services, []string{"db"})
			job, err = removeManagedGroups(mustRemoveService(t, job, "db"), false)
			requireNoError(t, err)
			assertEqualJSON(t, "the groups at the end", registerJob(t, job).TaskGroups, original.TaskGroups)
		})
	}
}

func TestNewGroup_InheritsUnmanagedPlacementAndTask(t *testing.T) {
	t.Parallel()
	addGroup := func(name string, edits ...string) (*api.TaskGroup, *api.Task) {
		g := jobspec.FindGroup(registerJob(t, mustAddServices(t, runUnmanagedJob(t, name, edits...), newTCPService("db", 0))), "db")
		return g, group.FindTraefikTask(g)
	}

	g, task := addGroup("host-flags")
	assertEqual(t, "count", *g.Count, 2)
	assertEqual(t, "constraint", g.Constraints[0].RTarget, "edge")
	assertEqual(t, "canaries", *g.Update.Canary, 0)
	assertEqual(t, "image", jobspec.GetString(task.Config, "image"), "mirror.example/library/traefik:v2.5.7")
	assertEqual(t, "credentials", string(jobspec.Encode(task.Config["auth"])), `[{"password":"hunter2","username":"puller"}]`)

	g, task = addGroup("one-sidecar")
	assertEqual(t, "image", jobspec.GetString(task.Config, "image"), "traefik:v3.1@sha256:0a")
	sidecar := jobspec.FindFirst(g.Tasks, func(task *api.Task) bool { return task.Kind != "" })
	assertEqual(t, "the sidecar's image", jobspec.GetString(sidecar.Config, "image"), "envoy:pinned")
	assertEqual(t, "the sidecar's memory", *sidecar.Resources.MemoryMB, 64)

	_, task = addGroup("download")
	assertEqual(t, "the task", []string{task.Driver, task.User, jobspec.GetString(task.Config, "command"), *task.Artifacts[0].GetterSource},
		[]string{"exec", "edge", "local/traefik", "https://downloads.example/traefik_v2.11.2_linux_${attr.cpu.arch}.tar.gz"})

	_, task = addGroup("host-flags", "v2.5.7", "1.7")
	assertEqual(t, "the image alongside Traefik 1", jobspec.GetString(task.Config, "image"), group.DefaultSettings().Traefik.Image)
	_, task = addGroup("native", "traefik:3", "traefik/traefikee:v2.11")
	assertEqual(t, "the image alongside Traefik Enterprise", jobspec.GetString(task.Config, "image"), group.DefaultSettings().Traefik.Image)
	_, task = addGroup("host-flags", "NOMAD_META_release", "FROM_A_TEMPLATE")
	assertEqual(t, "the image if the unmanaged image is interpolated", jobspec.GetString(task.Config, "image"),
		group.DefaultSettings().Traefik.Image)
}

func TestNewGroup_InheritsShareableHostVolumes(t *testing.T) {
	t.Parallel()
	g := jobspec.FindGroup(registerJob(t, mustAddServices(t, runUnmanagedJob(t, "pinned"), newTCPService("db", 0))), "db")
	assertEqual(t, "volumes", slices.Sorted(maps.Keys(g.Volumes)), []string{"certificates"})
	assertEqual(t, "mounts", len(group.FindTraefikTask(g).VolumeMounts), 0)
}

func TestNewGroup_InheritsMemoryMaxUntilMemoryIsSet(t *testing.T) {
	t.Parallel()
	getMemory := func(job *jobspec.Job, taskGroup string) []int {
		resources := group.FindTraefikTask(jobspec.FindGroup(job, taskGroup)).Resources
		return []int{*resources.MemoryMB, *resources.MemoryMaxMB}
	}
	job := registerJob(t, mustAddServices(t, runUnmanagedJob(t, "pinned"), newTCPService("db", 0)))
	assertEqual(t, "inherited memory", getMemory(job, "db"), []int{32, 200})

	job = mustReconfigure(t, job, func(s *group.Settings) { s.Traefik.Memory = 256 })
	job = registerJob(t, mustAddServices(t, job, newTCPService("later", 0)))
	assertEqual(t, "explicit memory", [][]int{getMemory(job, "db"), getMemory(job, "later")}, [][]int{{256, 0}, {256, 0}})
}

func TestNewGroup_InheritsCommandWithoutFlags(t *testing.T) {
	t.Parallel()
	for start, expected := range map[string]string{
		`command = "/bin/traefik"`:                          "/bin/traefik",
		`entrypoint = ["/bin/traefik", "--log.level=WARN"]`: "/bin/traefik",
		`entrypoint = ["/local/wrapper.sh"]`:                "",
	} {
		job := runUnmanagedJob(t, "pinned", `command = "/bin/traefik"`, start)
		config := group.FindTraefikTask(jobspec.FindGroup(registerJob(t, mustAddServices(t, job, newTCPService("db", 0))), "db")).Config
		got := strings.Join(jobspec.GetStrings(config, "entrypoint"), " ") + jobspec.GetString(config, "command")
		assertEqual(t, start, got, expected)
	}
}

func TestTraefikTask_DetectedByConfiguration(t *testing.T) {
	t.Parallel()
	for name, task := range map[string]*api.Task{
		"a flag":     {Config: map[string]any{"args": []string{"--entryPoints.web.address=:80"}}},
		"its file":   {Config: map[string]any{"args": []string{"--configFile=/etc/traefik.toml"}}},
		"a template": {Templates: []*api.Template{{DestPath: new("local/traefik.yml")}}},
	} {
		g := &api.TaskGroup{Tasks: []*api.Task{{Name: "traefik-logs"}, task}}
		assertEqual(t, name, group.FindTraefikTask(g) == task, true)
	}
}

func TestAddService_OldTraefikGetsNoUnsupportedSetting(t *testing.T) {
	t.Parallel()
	for release, outdated := range map[string]bool{"v2.5.7": true, "2.10": true, "v2.11": false, "v2": false, "latest": false} {
		job := runUnmanagedJob(t, "host-flags", "v2.5.7", release)
		assertEqual(t, release+" gets a priority",
			strings.Contains(concatTemplates(mustAddServices(t, job, newTCPService("db", 0)), "db"), "priority"), !outdated)
		_, _, err := AddService(job, newServiceWithAllOptions("web"))
		assertEqual(t, release+" rejects an allow list", err != nil && strings.Contains(err.Error(), "needs Traefik 2.11"), outdated)
	}
}

func TestConfigureJob_RejectsImportedPlacementChange(t *testing.T) {
	t.Parallel()
	job := runUnmanagedJob(t, "host-flags")
	settings, err := ReadSettings(job)
	requireNoError(t, err)
	assertEqual(t, "datacenters", settings.Datacenters, []string{"home"})
	if same, err := ConfigureJob(job, settings); same != job || err != nil {
		t.Errorf("got an edited job or error %v, expected a no-op", err)
	}
	settings.NodePool = "other"
	_, err = ConfigureJob(job, settings)
	assertEqual(t, "cause", requireErrorAs[*UnsupportedError](t, err).Cause,
		"its datacenters and node pool also apply to its unmanaged groups")
}

func TestLookupService_Unmanaged(t *testing.T) {
	t.Parallel()
	job := runUnmanagedJob(t, "one-sidecar")
	assertEqual(t, "services", listServiceNames(t, job), []string{"Postgres_RW", "graphs", "vault"})
	for _, name := range []string{"Postgres_RW", "pg"} {
		assertEqual(t, "the service", mustLookup(t, job, name), Service{
			Name: name, Group: "proxy", Listener: Listener{Port: 5432},
			Route:      Route{Destination: jobspec.Destination{Name: "postgres"}, UpstreamPort: 15432, Protocol: traefik.TCP},
			EntryPoint: "Postgres_RW", ConsulService: "edge",
		})
	}
	if _, err := LookupService(job, "absent"); !errors.Is(err, ErrNoService) {
		t.Errorf("got %v, expected %v", err, ErrNoService)
	}

	duplicate := jobspec.Clone(job.TaskGroups[0])
	duplicate.Name = new("twin")
	_, err := LookupService(jobspec.WithGroup(job, duplicate), "pg")
	assertEqual(t, "groups", requireErrorAs[*AmbiguousError](t, err).Groups, []string{"proxy", "twin"})
}

func TestLookupService_NotMeshErrorNamesMissingComponent(t *testing.T) {
	t.Parallel()
	job := runUnmanagedJob(t, "one-sidecar")
	for missing, edit := range map[string]func(*api.TaskGroup){
		"no entrypoint has that name": replaceTemplateRegexp(`(?m)^  vault:\n    address.*\n|entryPoints: \[vault\]`, ""),
		"no static port":              func(g *api.TaskGroup) { jobspec.RemovePort(g, "vault") },
		"no router":                   replaceTemplateRegexp(`\[vault\]`, "[web]"),
		"not on loopback":             replaceTemplateRegexp(`127.0.0.1:18200`, "vault.example:8200"),
		"no Connect upstream":         replaceTemplateRegexp(`18200`, "18201"),
	} {
		_, err := LookupService(editGroupManually(job, "proxy", edit), "vault")
		if got := requireErrorAs[*NotMeshError](t, err).Missing; !strings.Contains(got, missing) {
			t.Errorf("got %q, expected it to contain %q", got, missing)
		}
	}
}

func TestAddService_AvoidsUndeclaredPorts(t *testing.T) {
	t.Parallel()
	undeclared := []string{`"--providers.nomad"`, `"--entrypoints.mail.address=:2525"`}
	job := runUnmanagedJob(t, "host-flags", append(undeclared, `ports = ["http", "db"]`, `network_mode = "host"`)...)
	_, _, err := AddService(job, newTCPService("new", 2525))
	assertEqual(t, "the holder", requireErrorAs[*claim.ConflictError](t, err).Holder, `an entrypoint of group "proxy"`)

	job = mustReconfigure(t, job, func(s *group.Settings) { s.PortRange = group.PortRange{From: 2525, To: 2526} })
	job = mustAddServices(t, job, newTCPService("first", 0))
	_, _, err = AddService(job, newTCPService("second", 0))
	assertEqual(t, "the range that is full", requireErrorAs[*PortRangeError](t, err).Range, group.PortRange{From: 2525, To: 2526})

	isolated := mustAddServices(t, runUnmanagedJob(t, "host-flags", undeclared...), newTCPService("new", 2525))
	assertEqual(t, "the port if the container has its own network namespace", mustLookup(t, isolated, "new").Port, 2525)
}
