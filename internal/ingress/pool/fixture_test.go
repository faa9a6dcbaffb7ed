package pool

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// TestMain sets a fixed default for -rapid.seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

const testGroup, testInstanceID = "pool-main", "id-of-the-pool"

// testingT is the subset of methods that testing.T and rapid.T share.
type testingT interface {
	Helper()
	Fatal(args ...any)
}

func requireNoError(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// chooseLowestPort returns the lowest port from 10000 that is not in usedPorts.
func chooseLowestPort(usedPorts []int) (int, error) {
	port := 10000
	for slices.Contains(usedPorts, port) {
		port++
	}
	return port, nil
}

func newTCPService(name string, port int, destination string) traefik.Route {
	return traefik.Route{Name: name, Port: port, Destination: jobspec.Destination{Name: destination}, Protocol: traefik.TCP}
}

func newTestPool(t testingT, spec Spec, services ...traefik.Route) Pool {
	t.Helper()
	spec.Name = "main"
	p, err := Pool{}.Configure(spec, chooseLowestPort)
	requireNoError(t, err)
	for _, s := range services {
		p, err = p.Put("", s)
		requireNoError(t, err)
	}
	p.InstanceID, p.RenderVersion = testInstanceID, RenderVersion
	return p
}

func newBareGroup() *api.TaskGroup {
	return &api.TaskGroup{
		Name:     new(testGroup),
		Networks: []*api.NetworkResource{{Mode: "bridge", DynamicPorts: []api.Port{{Label: "ingress_admin", To: 19900}}}},
		Services: []*api.Service{
			{Name: AdminService, PortLabel: "ingress_admin"},
			{
				Name: ConsulName("main"), PortLabel: "ingress_admin",
				Connect: &api.ConsulConnect{SidecarService: &api.ConsulSidecarService{}},
			},
		},
		Tasks: []*api.Task{{Name: TraefikTask, Driver: "raw_exec", Config: map[string]any{"command": "traefik"}}},
	}
}

// renderJob returns a job with the group and the variable of p, as Nomad would return them.
func renderJob(t testingT, p Pool) *jobspec.Job {
	t.Helper()
	g := newBareGroup()
	p.BuildStaticSpec(g, Runtime{Job: "ingress", AdminPort: 19900, Drain: 10 * time.Second})
	return storeAttachment(t, p.Attach(jobspec.WithGroup(&jobspec.Job{}, jobspec.Clone(g)), testGroup))
}

// storeAttachment returns job with its edited attachment encoded as text.
func storeAttachment(t testingT, job *jobspec.Job) *jobspec.Job {
	t.Helper()
	text, err := job.Attachments[testGroup].Content.Encode()
	requireNoError(t, err)
	return withText(job, text)
}

func withText(job *jobspec.Job, text string) *jobspec.Job {
	return jobspec.WithAttachment(job, testGroup, &jobspec.Attachment{Stored: jobspec.StoredText{Text: text, Index: 1}})
}

func getText(job *jobspec.Job) string { return job.Attachments[testGroup].Stored.Text }

// writePool returns job with the upstreams and the next generation of p.
func writePool(t testingT, job *jobspec.Job, p Pool, keepRetired bool) *jobspec.Job {
	t.Helper()
	g, err := p.WithUpstreams(job.TaskGroups[0], keepRetired)
	requireNoError(t, err)
	return storeAttachment(t, p.Attach(jobspec.WithGroup(job, g), testGroup))
}

func readPool(t testingT, job *jobspec.Job) (Pool, Drift) {
	t.Helper()
	p, drift, err := Read(job, job.TaskGroups[0], testInstanceID)
	requireNoError(t, err)
	return p, drift
}

// editGroup returns job with edit applied to a copy of its group.
func editGroup(job *jobspec.Job, edit func(*api.TaskGroup)) *jobspec.Job {
	g := jobspec.Clone(job.TaskGroups[0])
	edit(g)
	return jobspec.WithGroup(job, g)
}
