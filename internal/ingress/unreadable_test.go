package ingress

import (
	"errors"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func TestUnreadablePool_NotTreatedAsEmpty(t *testing.T) {
	intact := mustAddServices(t, newJobWithMainPool(t, group.DefaultSettings()), newTCPService("alone", 0))
	db, alone := mustLookup(t, intact, "db"), mustLookup(t, intact, "alone")
	job := jobspec.WithAttachment(mustRemoveService(t, intact, "alone"), "pool-main", &jobspec.Attachment{})

	getEditError := func(edit Edit) error {
		_, err := edit(job, Attempt{})
		return err
	}
	_, refresh := FindService(job, db.Key())
	_, byName := LookupService(job, "db")
	_, list := ListServices(job)
	for description, err := range map[string]error{
		"a refresh": refresh, "an import": byName, "a list": list,
		"an update":         getEditError(UpdateService(db.Key(), newTCPService("db", 5433).withPool("main"))),
		"a removal":         getEditError(RemoveService(db.Key())),
		"the job's destroy": getEditError(DestroyJob("id-of-the-job", false)),
	} {
		if _, broken := errors.AsType[*BrokenPoolError](err); !broken {
			t.Errorf("%s: got %v, expected a BrokenPoolError", description, err)
		}
	}
	if _, skipped, err := ListImportable(job); err != nil || len(skipped) != 1 {
		t.Errorf("got skipped routes %q and error %v, expected one entry and no error", skipped, err)
	}

	if _, err := FindService(job, alone.Key()); !errors.Is(err, ErrNoService) {
		t.Errorf("got %v for a service removed from another group, expected ErrNoService", err)
	}
	mustAddServices(t, job, newTCPService("elsewhere", 0))
	assertEqual(t, "the job after a forced destroy", evaluateEdit(t, job, DestroyJob("id-of-the-job", true)).FinalJob(), nil)
}

func TestDestroyJob_RejectsUnreadableUnmanagedGroup(t *testing.T) {
	task := &api.Task{Name: "traefik", Config: map[string]any{"args": []string{"--configFile=/in/the/image.toml"}}}
	job := jobspec.WithGroup(newTestJob(t, group.DefaultSettings()), &api.TaskGroup{Name: new("manual"), Tasks: []*api.Task{task}})
	_, err := DestroyJob("id-of-the-job", false)(job, Attempt{})
	assertEqual(t, "the next step names force_destroy",
		strings.Contains(requireErrorAs[*UnsupportedError](t, err).NextStep, "force_destroy"), true)
	assertEqual(t, "the job after a forced destroy", evaluateEdit(t, job, DestroyJob("id-of-the-job", true)).FinalJob(), nil)
}

func TestListGroupsWithUnknownPorts_HostNetwork(t *testing.T) {
	for description, c := range map[string]struct {
		network, arg string
		expected     []string
	}{
		"a file in the image":  {"host", "--configFile=/in/the/image.toml", []string{"proxy"}},
		"an interpolated flag": {"host", "${FLAGS}", []string{"proxy"}},
		"literal flags":        {"host", "--entrypoints.web.address=:80", nil},
		"a network of its own": {"", "--configFile=/in/the/image.toml", nil},
	} {
		task := &api.Task{Name: "traefik", Driver: "docker", Config: map[string]any{"network_mode": c.network, "args": []string{c.arg}}}
		job := jobspec.WithGroup(&jobspec.Job{}, &api.TaskGroup{Name: new("proxy"), Tasks: []*api.Task{task}})
		assertEqual(t, description, ListGroupsWithUnknownPorts(job), c.expected)
	}
}

func TestDestroyJob_RejectsUnreadableBaseGroup(t *testing.T) {
	job := editGroupManually(newTestJob(t, group.DefaultSettings()), baseGroupName, corruptTraefikConfig)
	_, err := DestroyJob("id-of-the-job", false)(job, Attempt{})
	assertEqual(t, "the next step names force_destroy",
		strings.Contains(requireErrorAs[*UnsupportedError](t, err).NextStep, "force_destroy"), true)
}

func corruptTraefikConfig(g *api.TaskGroup) {
	group.FindTraefikTask(g).Templates[0].EmbeddedTmpl = new("[hunter2")
}

func TestDescribeUnreadableParts_NamesEachPart(t *testing.T) {
	settings := group.DefaultSettings()
	settings.Traefik.Env = map[string]string{"TOKEN": "hunter2"}
	intact := mustAddServices(t, newJobWithMainPool(t, settings), newTCPService("alone", 7000), newTCPService("moving", 7001))
	intact = evaluateEdit(t, intact, UpdateService(mustLookup(t, intact, "moving").Key(), newTCPService("moving", 7002))).Writes[0].Job
	assertEqual(t, "the unreadable parts of an intact job", DescribeUnreadableParts(intact, intact), nil)

	garbled := &jobspec.Attachment{Stored: jobspec.StoredText{Text: "hunter2", Index: 1}}
	jobs := map[string]*jobspec.Job{
		`A reservation in group "pool-main"`: withPoolReservation(intact, "pool-main", metaReservation+"_m", "hunter2"),
		`The state of pool`:                  jobspec.WithAttachment(intact, "pool-main", garbled),
	}
	for _, c := range []struct {
		expected, group string
		edit            func(*api.TaskGroup)
	}{
		{`A reservation in group "moving-reserved"`, "moving-reserved", func(g *api.TaskGroup) { g.Meta[metaReservation] = "hunter2" }},
		{
			`ingress_port_from in group "traefik"`, baseGroupName, func(g *api.TaskGroup) {
				group.FindAdminService(g).Meta["ingress_port_from"] = "hunter2"
			},
		},
		{`local/ingress-settings in group "traefik"`, baseGroupName, func(g *api.TaskGroup) {
			templates := group.FindTraefikTask(g).Templates
			*templates[len(templates)-1].EmbeddedTmpl += "x"
		}},
		{`Traefik's configuration in group "alone"`, "alone", corruptTraefikConfig},
		{`The state of pool "main"`, "pool-main", func(g *api.TaskGroup) { g.Services[1].CanaryMeta = nil }},
	} {
		jobs[c.expected] = editGroupManually(intact, c.group, c.edit)
	}
	for expected, job := range jobs {
		got := DescribeUnreadableParts(job, evaluateEdit(t, job, CreateService(newTCPService("new", 7003))).FinalJob())
		if len(got) != 1 || !strings.HasPrefix(got[0], expected) || strings.Contains(got[0], "hunter2") {
			t.Errorf("got %q, expected one sentence that starts with %q and has no secret", got, expected)
		}
	}
}
