package acceptance

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

//go:embed testdata/import/bridge.nomad.hcl
var unmanagedJobspec string

// traefikConfigStyles are the Traefik configuration formats that unmanagedJobspec supports.
var traefikConfigStyles = []string{"toml", "yaml", "flags"}

// An unmanagedJob is a hand-written Nomad job, not created by the provider. Every field is optional.
type unmanagedJob struct {
	name, namespace string
	style           string
	traefikPath     string         // path of the Traefik binary
	servicePorts    map[string]int // port by service name
	edits           []string       // old, new pairs of text to replace in the jobspec

	t *testing.T
	c *fixture.Cluster
}

// registerJob registers the job without waiting for its allocations.
func (u unmanagedJob) registerJob(t *testing.T, c *fixture.Cluster) *unmanagedJob {
	t.Helper()
	u.t, u.c = t, c
	if u.name == "" {
		u.name = c.NewJobName()
	}
	if u.servicePorts == nil {
		u.servicePorts = map[string]int{"grafana": 3000, "api": 4000}
	}
	u.namespace = cmp.Or(u.namespace, nomad.DefaultNamespace)

	jobspec := unmanagedJobspec
	for pair := range slices.Chunk(u.edits, 2) {
		if !strings.Contains(jobspec, pair[0]) {
			t.Fatalf("the jobspec has no %q", pair[0])
		}
		jobspec = strings.ReplaceAll(jobspec, pair[0], pair[1])
	}
	servicePorts, err := json.Marshal(u.servicePorts)
	fixture.NoError(t, err)
	c.RunJob(
		strings.NewReplacer("JOB", u.name, "TRAEFIK", cmp.Or(u.traefikPath, c.TraefikPath), "CONSUL", c.ConsulPath).Replace(jobspec),
		"-namespace="+u.namespace, "-var=style="+cmp.Or(u.style, "toml"), "-var=exposed="+string(servicePorts))
	return &u
}

// startWithBackends starts one backend per name prefix, registers the job with a service for each, and waits until all
// are reachable. It returns the job and the service names.
func (u unmanagedJob) startWithBackends(t *testing.T, c *fixture.Cluster, prefixes ...string) (*unmanagedJob, []string) {
	t.Helper()
	var names []string
	u.servicePorts = map[string]int{}
	for _, prefix := range prefixes {
		name := c.AddBackend(fixture.UniqueName(prefix))
		names = append(names, name)
		u.servicePorts[name] = fixture.AllocatePort()
	}
	registered := u.registerJob(t, c)
	registered.waitForServices(names...)
	return registered, names
}

// waitForServices waits until the port of each named service reaches its backend.
func (u *unmanagedJob) waitForServices(names ...string) {
	u.t.Helper()
	for _, name := range names {
		u.c.WaitUntilReachable(u.servicePorts[name], name)
	}
}

func (u *unmanagedJob) getJob() *nomad.Job {
	u.t.Helper()
	job, _, err := u.c.Nomad.Jobs().Info(u.name, &nomad.QueryOptions{Namespace: u.namespace})
	fixture.NoError(u.t, err)
	return job
}

// getGroup returns the job's current "traefik" task group.
func (u *unmanagedJob) getGroup() *nomad.TaskGroup {
	u.t.Helper()
	return u.getJob().LookupTaskGroup("traefik")
}

// editOutOfBand applies edit to the "traefik" task group and registers the job through the Nomad API.
func (u *unmanagedJob) editOutOfBand(edit func(*nomad.TaskGroup)) {
	u.t.Helper()
	job := u.getJob()
	edit(job.LookupTaskGroup("traefik"))
	_, _, err := u.c.Nomad.Jobs().Register(job, &nomad.WriteOptions{Namespace: u.namespace})
	fixture.NoError(u.t, err)
}

// replaceInInspectedJob replaces from with to in the output of `nomad job inspect` and runs the result, as the
// migration guide instructs.
func (u *unmanagedJob) replaceInInspectedJob(from, to string) {
	u.t.Helper()
	inspect := exec.CommandContext(u.t.Context(), fixture.RequireProgram(u.t, program.Nomad), "job", "inspect", u.name)
	inspect.Env = u.c.Env()
	inspected, err := inspect.Output()
	fixture.NoError(u.t, err)
	u.c.RunJob(strings.ReplaceAll(string(inspected), from, to), "-json")
}

// assertVersion fails the test unless the job's version equals expected.
func (u *unmanagedJob) assertVersion(expected uint64) {
	u.t.Helper()
	if got := *u.getJob().Version; got != expected {
		u.t.Errorf("job %s: got version %d, expected %d", u.name, got, expected)
	}
}

// assertGroupEquals fails the test unless the "traefik" task group equals expected, including every template byte.
func (u *unmanagedJob) assertGroupEquals(expected *nomad.TaskGroup) {
	u.t.Helper()
	if diff := gocmp.Diff(expected, u.getGroup()); diff != "" {
		u.t.Errorf("the unmanaged group differs (-expected +got):\n%s", diff)
	}
}

// formatService returns an ingress_service block in the job, with name as both its label and its name attribute.
func (u *unmanagedJob) formatService(name string, attributes ...string) string {
	return fmt.Sprintf("resource \"ingress_service\" %q {\njob = %q\nname = %[1]q\n%[3]s\n}\n", name, u.name,
		strings.Join(attributes, "\n"))
}

// formatImportBlock returns the import block for the named service.
func (u *unmanagedJob) formatImportBlock(name string) string {
	return fmt.Sprintf("import {\nto = ingress_service.%s\nid = \"%s/%[1]s\"\n}\n", name, u.name)
}

// formatAllImportBlocks returns the import blocks for the job and all of its services.
func (u *unmanagedJob) formatAllImportBlocks() string {
	blocks := []string{fmt.Sprintf("import {\nto = ingress_job.this\nid = %q\n}\n", u.name)}
	for _, name := range slices.Sorted(maps.Keys(u.servicePorts)) {
		blocks = append(blocks, u.formatImportBlock(name))
	}
	return strings.Join(blocks, "")
}

// findTraefikTask returns the first task of g that is not a sidecar.
func findTraefikTask(g *nomad.TaskGroup) *nomad.Task {
	return g.Tasks[slices.IndexFunc(g.Tasks, func(task *nomad.Task) bool { return task.Kind == "" })]
}

// createTestNamespace registers a uniquely named Nomad namespace and returns its name.
func createTestNamespace(t *testing.T, c *fixture.Cluster) string {
	t.Helper()
	name := fixture.UniqueName("team")
	_, err := c.Nomad.Namespaces().Register(&nomad.Namespace{Name: name}, nil)
	fixture.NoError(t, err)
	return name
}

// assertAnyDiagnostic fails the test unless one diagnostic contains all phrases in its summary or detail.
func assertAnyDiagnostic(t *testing.T, diagnostics tf.Diagnostics, phrases ...string) {
	t.Helper()
	for _, d := range diagnostics {
		if !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(d.Summary+" "+d.Detail, phrase) }) {
			return
		}
	}
	t.Errorf("expected a diagnostic that contains all of %q, got:\n%s", phrases, diagnostics)
}

// assertStateValues fails the test unless values contains every entry of expected. Values are compared by fmt.Sprint.
func assertStateValues(t *testing.T, values, expected map[string]any) {
	t.Helper()
	for name, value := range expected {
		if fmt.Sprint(values[name]) != fmt.Sprint(value) {
			t.Errorf("%s: got %v, expected %v", name, values[name], value)
		}
	}
}
