package ingress

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"text/template"

	"github.com/hashicorp/nomad/api"
	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func setTaskSettings(s *group.Settings) {
	s.Traefik.Env = map[string]string{"TZ": "UTC", "NOTE": "*/}} {{ boom }}"}
	s.Traefik.Static = `{"log":{"format":"json"},"tracing":{"sampleRate":0.5}}`
	s.Traefik.DriverConfig = `{"auth":{"password":"hunter2"},"cap_drop":["all"],"dns_servers":[],"pids_limit":100}`
	s.Sidecar.DriverConfig = `{"auth":{"password":"hunter3"}}`
}

// renderStaticConfig returns the static configuration of the Traefik task in g, after template rendering.
func renderStaticConfig(t testingT, g *api.TaskGroup) (config patch.Object) {
	t.Helper()
	file := group.FindTraefikTask(g).Templates[0]
	unmarshal := yaml.Unmarshal
	if strings.HasSuffix(*file.DestPath, ".toml") {
		unmarshal = toml.Unmarshal
	}
	requireNoError(t, unmarshal(renderTemplate(t, *file.EmbeddedTmpl), &config))
	return config
}

func renderTemplate(t testingT, text string) []byte {
	t.Helper()
	parsed, err := template.New("").Funcs(template.FuncMap{"env": strings.ToLower}).Parse(text)
	requireNoError(t, err)
	var out bytes.Buffer
	requireNoError(t, parsed.Execute(&out, nil))
	return out.Bytes()
}

func getSidecarConfig(g *api.TaskGroup) map[string]any {
	return jobspec.FindFirst(g.Tasks, func(task *api.Task) bool { return task.Kind != "" }).Config
}

func TestTaskSettings_AppliedToEveryGroupAndReversible(t *testing.T) {
	t.Parallel()
	plain := registerJob(t, newTestJob(t, group.DefaultSettings(), newTCPService("before", 0)))
	job := registerJob(t, mustAddServices(t, registerJob(t, mustReconfigure(t, plain, setTaskSettings)), newTCPService("after", 0)))
	for _, g := range job.TaskGroups {
		task := group.FindTraefikTask(g)
		assertEqual(t, "env", task.Env["TZ"], "UTC")
		assertEqual(t, "credentials", string(jobspec.Encode(task.Config["auth"])), `{"password":"hunter2"}`)
		assertEqual(t, "log", string(jobspec.Encode(renderStaticConfig(t, g)["log"])), `{"format":"json","level":"INFO"}`)
		if !group.IsBase(g) {
			assertEqual(t, "the sidecar's credentials", string(jobspec.Encode(getSidecarConfig(g)["auth"])), `{"password":"hunter3"}`)
		}
		for _, s := range g.Services {
			assertEqual(t, "the Consul registration contains a password",
				bytes.Contains(jobspec.Encode([]any{s.Meta, s.Tags, s.Checks}), []byte("hunter")), false)
		}
	}
	assertEqual(t, "the rendered settings file",
		string(renderTemplate(t, *group.FindTraefikTask(job.TaskGroups[0]).Templates[2].EmbeddedTmpl)),
		"")

	job = registerJob(t, mustReconfigure(t, mustRemoveService(t, job, "after"), func(s *group.Settings) {
		s.Traefik, s.Sidecar = group.DefaultSettings().Traefik, group.DefaultSettings().Sidecar
	}))
	for i, g := range job.TaskGroups {
		assertEqual(t, "the static configuration", renderStaticConfig(t, g), renderStaticConfig(t, plain.TaskGroups[i]))
		group.FindTraefikTask(g).Templates[0] = group.FindTraefikTask(plain.TaskGroups[i]).Templates[0]
		assertEqualJSON(t, "tasks", g.Tasks, plain.TaskGroups[i].Tasks)
	}
}

func TestTaskSettings_AppliedToExistingAndNewPools(t *testing.T) {
	t.Parallel()
	empty := newTestJob(t, group.DefaultSettings())
	before, err := tryAddPool(t, empty, 80, "")
	requireNoError(t, err)
	after, err := tryAddPool(t, mustReconfigure(t, empty, setTaskSettings), 80, "")
	requireNoError(t, err)
	for _, job := range []*jobspec.Job{mustReconfigure(t, before, setTaskSettings), after} {
		g := findPoolGroup(registerJob(t, job), "main")
		assertEqual(t, "drift", readPool(job, g).Drift.Any(), false)
		assertEqual(t, "env", group.FindTraefikTask(g).Env["TZ"], "UTC")
		assertEqual(t, "credentials", string(jobspec.Encode([]any{group.FindTraefikTask(g).Config["auth"], getSidecarConfig(g)["auth"]})),
			`[{"password":"hunter2"},{"password":"hunter3"}]`)
		assertEqual(t, "log", string(jobspec.Encode(renderStaticConfig(t, g)["log"])), `{"format":"json","level":"INFO"}`)
		assertEqual(t, "the Consul registration contains a password",
			bytes.Contains(jobspec.Encode([]any{group.FindAdminService(g).Meta, group.FindAdminService(g).Checks}),
				[]byte("hunter")), false)
	}
}

func TestPriority_PreservedIfUnsetAndCausesNoRestart(t *testing.T) {
	t.Parallel()
	job, settings := registerJob(t, newTestJob(t, group.DefaultSettings(), newTCPService("db", 0))), group.DefaultSettings()
	settings.Priority = 90
	c, err := UpdateJob(group.GetJobInstanceID(job), settings)(job, Attempt{})
	requireNoError(t, err)
	assertEqual(t, "groups written", c.Writes[0].ChangedGroups, nil)

	job, err = ConfigureJob(registerJob(t, c.FinalJob()), newBuiltinProxySettings())
	requireNoError(t, err)
	assertEqual(t, "priority", *registerJob(t, job).Priority, 90)

	unmanaged := runUnmanagedJob(t, "host-flags")
	settings, _ = ReadSettings(unmanaged)
	settings.Priority++
	_, err = ConfigureJob(unmanaged, settings)
	assertEqual(t, "cause", requireErrorAs[*UnsupportedError](t, err).Cause, "its priority also applies to its unmanaged groups")
}

func TestDriverConfig_OverridesInheritedValuesUntilRemoved(t *testing.T) {
	t.Parallel()
	job := mustAddServices(t, runUnmanagedJob(t, "host-flags"), newTCPService("db", 0))
	job = registerJob(t, editGroupManually(job, "db", func(g *api.TaskGroup) { group.FindTraefikTask(g).Config["init"] = true }))
	previous := jobspec.FindGroup(job, "db")

	job = mustReconfigure(t, job, func(s *group.Settings) {
		s.Traefik.DriverConfig, s.Sidecar.DriverConfig = `{"auth":null}`, `{"init":true}`
	})
	assertEqual(t, "the inherited credentials", group.FindTraefikTask(jobspec.FindGroup(job, "db")).Config["auth"], nil)
	job = mustReconfigure(t, job, func(s *group.Settings) { s.Traefik.DriverConfig, s.Sidecar.DriverConfig = "", "" })
	assertEqualJSON(t, "the tasks", jobspec.FindGroup(registerJob(t, job), "db").Tasks, previous.Tasks)
}

func TestStaticConfig_RoundTrip(t *testing.T) {
	t.Parallel()
	text := rapid.OneOf(rapid.String(), rapid.StringMatching("([{}\"'`\\\\$#\n\x7f. ]|\\{\\{|env){0,8}"))
	var value func(depth int) *rapid.Generator[any]
	value = func(depth int) *rapid.Generator[any] {
		kinds := []*rapid.Generator[any]{text.AsAny(), rapid.Bool().AsAny(), rapid.Int32().AsAny(), rapid.Float64Range(0, 1).AsAny()}
		if depth > 0 {
			kinds = append(kinds, rapid.SliceOfN(value(depth-1), 0, 3).AsAny(), rapid.MapOfN(text, value(depth-1), 0, 3).AsAny())
		}
		return rapid.OneOf(kinds...)
	}
	sections := rapid.MapOfN(rapid.SampledFrom([]string{"LOG", "accessLog", "global", "metrics", "tracing"}),
		rapid.MapOfN(text, value(2), 0, 3), 0, 3)
	plain := newTestJob(t, group.DefaultSettings(), newTCPService("db", 5432))
	rapid.Check(t, func(t *rapid.T) {
		job := plain
		for range 2 {
			p, err := group.ParseStaticConfig(string(jobspec.Encode(sections.Draw(t, "sections"))))
			if err != nil && strings.Contains(err.Error(), "letter case") {
				t.Skip(err)
			}
			requireNoError(t, err)
			job = mustReconfigure(t, job, func(s *group.Settings) { s.Traefik.Static = p })
			assertEqual(t, "the group's static configuration", encodeCanonical(t, renderStaticConfig(t, job.TaskGroups[1])),
				encodeCanonical(t, patch.Merge(renderStaticConfig(t, plain.TaskGroups[1]), p.Object())))

			var before, after patch.Object
			static := traefik.Pool{AdminPort: group.AdminPort}.RenderStatic(traefik.Task{})
			requireNoError(t, yaml.Unmarshal(renderTemplate(t, static), &before))
			requireNoError(t, yaml.Unmarshal(renderTemplate(t, traefik.PatchStatic(static, p)), &after))
			assertEqual(t, "the pool's static configuration", encodeCanonical(t, after),
				encodeCanonical(t, patch.Merge(before, p.Object())))
		}
	})
}

// encodeCanonical encodes config with lower-case section names, since Traefik's keys are case-insensitive.
func encodeCanonical(t testingT, config patch.Object) string {
	t.Helper()
	folded := patch.Object{}
	for key, value := range config {
		folded[strings.ToLower(key)] = value
	}
	assertEqual(t, "sections", len(folded), len(config))
	return string(jobspec.Encode(folded))
}

func TestTaskSettings_RejectsProviderManagedKeys(t *testing.T) {
	t.Parallel()
	for text, key := range map[string]string{
		"entrypoints: {web: {address: ':80'}}": "entryPoints", "log: null": "log.level", "Log: {Level: DEBUG}": "log.level",
		"metrics: {prometheus: null}": "metrics.prometheus.entryPoint", "providers: {consulCatalog: {}}": "providers",
	} {
		if _, err := group.ParseStaticConfig(text); err == nil || !strings.Contains(err.Error(), "changes "+key+",") {
			t.Errorf("%s: got %v, expected an error that names the key", text, err)
		}
	}
	for _, text := range []string{`{"image": "x"}`, `{"args": null}`, `{"network_mode": "host"}`, `cap_drop: [all]`} {
		if _, err := group.ParseDriverConfig(text); err == nil {
			t.Errorf("%s: got no error, expected a rejection", text)
		}
	}
	for name, value := range map[string]string{
		"NOMAD_TASK_DIR": "", "TRAEFIK_LOG_LEVEL": "", "A=B": "", "A": "\x00", "B": strings.Repeat("x", group.MaxEnvSize),
	} {
		if group.CheckEnv(map[string]string{name: value}) == nil {
			t.Errorf("%s: got no error, expected a rejection", name)
		}
	}
}

func TestPodman_FullyQualifiedDefaultImages(t *testing.T) {
	t.Parallel()
	job := mustReconfigure(t, newTestJob(t, group.DefaultSettings(), newTCPService("db", 0)), func(s *group.Settings) {
		s.Traefik.Driver, s.Sidecar.Driver, s.Sidecar.Proxy = "podman", "podman", group.Builtin
	})
	g := jobspec.FindGroup(registerJob(t, job), "db")
	assertEqual(t, "images", []any{group.FindTraefikTask(g).Config["image"], getSidecarConfig(g)["image"]},
		[]any{"docker.io/library/traefik:v3.7.13", "docker.io/hashicorp/consul:1.14.11"})
	mustReconfigure(t, job, func(s *group.Settings) { s.Traefik.Image = "docker.io/library/traefik:v3.7.13" })
}

func TestTraefikImage_PreservesPreviousDefault(t *testing.T) {
	t.Parallel()
	for driver, expected := range map[string]string{"docker": "traefik:v3.7.1", "podman": "docker.io/library/traefik:v3.7.1"} {
		s := group.DefaultSettings()
		s.Traefik.Driver, s.Traefik.Image = driver, "traefik:v3.7.1"
		job := newTestJob(t, s, newTCPService("db", 0))
		assertEqual(t, driver, []any{group.ReadModel(job).Traefik.Image,
			group.FindTraefikTask(jobspec.FindGroup(job, "db")).Config["image"]},
			[]any{s.Traefik.Image, expected})
	}
}

func TestSidecarUlimit_OnlyForEnvoyUnderDocker(t *testing.T) {
	t.Parallel()
	for sidecar, expected := range map[group.SidecarSettings]string{
		{Proxy: group.Envoy, Driver: "docker"}:                                  `[{"nofile":"65536:65536"}]`,
		{Proxy: group.Envoy, Driver: "exec"}:                                    "null",
		{Proxy: group.Builtin, Driver: "docker"}:                                "null",
		{Proxy: group.Envoy, Driver: "docker", DriverConfig: `{"ulimit":null}`}: "null",
	} {
		s := group.DefaultSettings()
		s.Sidecar.Proxy, s.Sidecar.Driver, s.Sidecar.DriverConfig = sidecar.Proxy, sidecar.Driver, sidecar.DriverConfig
		g := jobspec.FindGroup(registerJob(t, newTestJob(t, s, newTCPService("db", 0))), "db")
		assertEqual(t, fmt.Sprint(sidecar), string(jobspec.Encode(getSidecarConfig(g)["ulimit"])), expected)
	}
}
