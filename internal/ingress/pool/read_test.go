package pool

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

func TestRead_ManualEditsAreDrift(t *testing.T) {
	job := renderJob(t, newTestPool(t, Spec{Ports: []int{5432}}, newTCPService("db", 5432, "db")))
	getProxy := func(g *api.TaskGroup) *api.ConsulProxy { return g.Services[1].Connect.SidecarService.Proxy }
	for name, c := range map[string]struct {
		edit     func(*api.TaskGroup)
		expected Drift
	}{
		"a port":           {func(g *api.TaskGroup) { g.Networks[0].ReservedPorts[0].Value++ }, Drift{StaticSpec: true}},
		"a template":       {func(g *api.TaskGroup) { *g.Tasks[0].Templates[0].EmbeddedTmpl += "#" }, Drift{StaticSpec: true}},
		"memory":           {func(g *api.TaskGroup) { *g.Tasks[0].Resources.MemoryMB++ }, Drift{StaticSpec: true}},
		"a task":           {func(g *api.TaskGroup) { g.Tasks = append(g.Tasks, &api.Task{Name: "more"}) }, Drift{StaticSpec: true}},
		"the chunk prefix": {func(g *api.TaskGroup) { g.Meta["ingress_chunks"] += "x" }, Drift{StaticSpec: true}},
		"the watchdog":     {func(g *api.TaskGroup) { g.Services[0].Checks = nil }, Drift{Services: true}},
		"an upstream": {
			func(g *api.TaskGroup) { getProxy(g).Upstreams[0].Datacenter = "west" },
			Drift{Services: true, MissingUpstreams: []jobspec.Destination{{Name: "db"}}},
		},
		"another upstream": {
			func(g *api.TaskGroup) { getProxy(g).Upstreams = append(getProxy(g).Upstreams, &api.ConsulUpstream{}) },
			Drift{Services: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			edited := editGroup(job, c.edit)
			read, drift := readPool(t, edited)
			if diff := cmp.Diff(c.expected, drift); diff != "" {
				t.Error(diff)
			}
			_, drift = readPool(t, jobspec.WithGroup(edited, read.RepairServices(edited.TaskGroups[0])))
			if diff := cmp.Diff(Drift{StaticSpec: c.expected.StaticSpec}, drift); diff != "" {
				t.Errorf("drift after RepairServices (-expected +got): %s", diff)
			}
		})
	}
}

func TestRead_EditedOrForeignRoutesAreDrift(t *testing.T) {
	p := newTestPool(t, Spec{Ports: []int{5432}}, newTCPService("db", 5432, "db"))
	job := renderJob(t, p)
	_, state, _ := strings.Cut(getText(job), protocol.Separator)
	otherSpec, otherInstance := p, p
	otherSpec.HTTPPort, otherInstance.InstanceID = 80, "previous"
	for name, text := range map[string]string{
		"edited routes":    protocol.Compress([]byte("{}")) + protocol.Separator + state,
		"garbled routes":   "garbled" + protocol.Separator + state,
		"another spec":     getText(renderJob(t, otherSpec)),
		"another instance": getText(renderJob(t, otherInstance)),
	} {
		read, drift := readPool(t, withText(job, text))
		if diff := cmp.Diff(Drift{Routes: true}, drift); diff != "" || !slices.Equal(read.ServiceNames(), []string{"db"}) {
			t.Errorf("%s: got services %q and drift diff %s, expected db and drift of the routes", name, read.ServiceNames(), diff)
		}
		if _, drift := readPool(t, writePool(t, withText(job, text), read, false)); drift.Any() {
			t.Errorf("%s: got drift %+v after a write, expected none", name, drift)
		}
	}
}

func TestRead_UnreadableVariableKeepsSpec(t *testing.T) {
	p := newTestPool(t, Spec{Ports: []int{5432}}, newTCPService("db", 5432, "db"))
	job := renderJob(t, p)
	text := getText(job)
	routes, _, _ := strings.Cut(text, protocol.Separator)
	withState := func(state string) *jobspec.Job {
		return withText(job, routes+protocol.Separator+protocol.Compress([]byte(state)))
	}
	for name, c := range map[string]struct {
		job   *jobspec.Job
		cause string
	}{
		"no attachment":      {&jobspec.Job{Job: job.Job}, "does not exist"},
		"missing":            {jobspec.WithAttachment(job, testGroup, &jobspec.Attachment{}), "does not exist"},
		"empty":              {withText(job, ""), "not gzip"},
		"garbled":            {withText(job, "garbled.text"), "not gzip"},
		"only the routes":    {withText(job, routes), "not gzip"},
		"truncated":          {withText(job, text[:len(text)-8]), "truncated"},
		"invalid JSON":       {withState("{"), "not the JSON"},
		"without generation": {withState("{}"), "not the JSON"},
		"too large":          {withState(strings.Repeat(" ", protocol.MaxDecompressedBytes+1)), "more than"},
	} {
		read, _, err := Read(c.job, job.TaskGroups[0], testInstanceID)
		stateErr, _ := errors.AsType[*StateError](err)
		if e := jobspec.Deref(stateErr); e.Variable != "nomad/jobs/ingress/pool-main/traefik" || !strings.Contains(e.Cause, c.cause) {
			t.Errorf("%s: got %v, expected a StateError with the variable's path and %q", name, err, c.cause)
		}
		if !read.Equal(p.Spec) || read.Services != nil {
			t.Errorf("%s: got %+v, expected the spec and no services", name, read)
		}
	}
}

func TestRead_UnreadableSpecKeepsServices(t *testing.T) {
	job := editGroup(renderJob(t, newTestPool(t, Spec{SparePorts: 1}, newTCPService("db", 0, "db"))), func(g *api.TaskGroup) {
		g.Services[1].CanaryMeta[metaSpec] = "{"
	})
	read, drift, err := Read(job, job.TaskGroups[0], testInstanceID)
	if stateErr, ok := errors.AsType[*StateError](err); !ok || stateErr.Variable != "" || !drift.StaticSpec {
		t.Errorf("got error %v and drift %+v, expected a StateError about the group and drift of the static spec", err, drift)
	}
	if !slices.Equal(read.ServiceNames(), []string{"db"}) || !slices.Equal(read.Spares, []int{10000}) {
		t.Errorf("got %+v, expected the service db and its spare port", read)
	}
}

func TestRead_EarlierFormat(t *testing.T) {
	expected := newTestPool(t, Spec{Ports: []int{5432}}, newTCPService("db", 5432, "db"))
	expected.RenderVersion, expected.Generation, expected.Reservations = 0, 41, map[string]string{"ingress_reservation_id": "{}"}
	text := string(jobspec.Encode(expected))
	g := newBareGroup()
	g.Services[0].Checks = []api.ServiceCheck{{Args: []string{"-c", "script", "--record", text[:9], "--record", text[9:]}}}
	g.Services[1].CanaryMeta = expected.Reservations
	job := jobspec.WithGroup(&jobspec.Job{}, g)
	if read, _ := readPool(t, job); !cmp.Equal(expected, read) {
		t.Error(cmp.Diff(expected, read))
	}

	job = editGroup(job, func(g *api.TaskGroup) { g.Services[0].Checks[0].Args[5] = "" })
	if _, _, err := Read(job, job.TaskGroups[0], testInstanceID); err == nil {
		t.Error("got no error for a truncated pool state, expected a StateError")
	}
}
