package ingress

import (
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

const mainPoolID = "id-of-the-pool"

var mainSpec = pool.Spec{Name: "main", Ports: []int{5432, 5433}, SparePorts: 2}

func (s Service) withPool(name string) Service {
	s.Pool = name
	return s
}

// evaluateEdit returns the change that edit computes for job, and fails the test if the change has no writes.
func evaluateEdit(t testingT, job *jobspec.Job, edit Edit) Change {
	t.Helper()
	defer snapshotJob(t, job)()
	c, err := edit(job, Attempt{CanRollBack: true})
	requireNoError(t, err)
	if len(c.Writes) == 0 {
		t.Fatalf("got no writes, expected at least one")
	}
	return c
}

// newJobWithMainPool returns a job with the pool "main" and its service "db" on port 5432.
func newJobWithMainPool(t testingT, settings group.Settings) *jobspec.Job {
	t.Helper()
	job := evaluateEdit(t, newTestJob(t, settings), CreatePool(mainPoolID, mainSpec)).FinalJob()
	return storeAttachments(t, mustAddServices(t, job, newTCPService("db", 5432).withPool("main")))
}

func readMainPool(t testingT, job *jobspec.Job) Pool {
	t.Helper()
	p, err := LookupPool(job, "main")
	requireNoError(t, err)
	return p
}

func TestCreatePool_NoRestartAndExactRollback(t *testing.T) {
	empty := newTestJob(t, group.DefaultSettings())
	created := evaluateEdit(t, empty, CreatePool(mainPoolID, mainSpec))
	second := evaluateEdit(t, created.FinalJob(), CreatePool("other", pool.Spec{Name: "other", SparePorts: 1}))
	assertEqual(t, "restarts for a second pool", second.Restarts, nil)
	assertEqualJSON(t, "the job after the rollback", evaluateEdit(t, created.FinalJob(), created.Rollback).FinalJob(), empty)
}

func TestPooledService_NoRestartAndWaitsForUpstream(t *testing.T) {
	for _, settings := range []group.Settings{group.DefaultSettings(), newBuiltinProxySettings()} {
		job := newJobWithMainPool(t, settings)
		db, renamed := mustLookup(t, job, "db"), newTCPService("postgres", 5433).withPool("main")
		for description, edit := range map[string]Edit{
			"creation": CreateService(newTCPService("web", 0).withPool("main")),
			"update":   UpdateService(db.Key(), renamed),
			"removal":  RemoveService(db.Key()),
		} {
			c := evaluateEdit(t, job, edit)
			p := readMainPool(t, c.FinalJob())
			expected := &pool.ReadinessTarget{
				Variable: "nomad/jobs/ingress/pool-main/traefik", Generation: readMainPool(t, job).Generation + 1, Service: c.Service.Name,
			}
			assertEqual(t, "the wait for the "+description, c.WaitConditions, []Condition{
				{Group: "pool-main", ChecksSuffice: true, Routes: expected},
			})
			assertEqual(t, "the drift after the "+description, p.Drift, pool.Drift{})
			if !isInPlaceUpdate(jobspec.FindGroup(job, p.Group), jobspec.FindGroup(c.FinalJob(), p.Group)) || c.Restarts != nil {
				t.Errorf("%s: got a pool restart, expected an in-place update", description)
			}
		}
	}
}

func TestPool_ClaimsPortsAndServiceNames(t *testing.T) {
	job := mustAddServices(t, newJobWithMainPool(t, group.DefaultSettings()), newTCPService("alone", 6000))
	for holder, edit := range map[string]Edit{
		`pool "main"`:     CreateService(newTCPService("new", 5433)),
		`service "db"`:    CreateService(newTCPService("new", 5432).withPool("main")),
		`service "alone"`: CreatePool("other", pool.Spec{Name: "other", Ports: []int{6000}}),
	} {
		_, err := edit(job, Attempt{})
		assertEqual(t, "the holder", requireErrorAs[*claim.ConflictError](t, err).Holder, holder)
	}
	for _, s := range []Service{newTCPService("db", 0), newTCPService("alone", 0).withPool("main")} {
		_, _, err := AddService(job, s)
		assertEqual(t, "the claim", requireErrorAs[*claim.ConflictError](t, err).Kind, claim.Name)
	}
	_, _, err := AddService(job, newTCPService("new", 0).withGroup("pool-main"))
	assertEqual(t, "the rejected group", requireErrorAs[*group.Error](t, err).Group, "pool-main")
	_, err = CreatePool("other", pool.Spec{Name: "other", ConsulService: group.ConsulName("alone")})(job, Attempt{})
	assertEqual(t, "the identity's holder", requireErrorAs[*IdentityError](t, err).Holder, `group "alone" of the job`)
}

func TestUpdatePool_ListsRestartsAndRollbackKeepsNewService(t *testing.T) {
	job := newJobWithMainPool(t, group.DefaultSettings())
	smaller := mainSpec
	smaller.SparePorts, smaller.HealthPort = 0, 8082
	c := evaluateEdit(t, job, UpdatePool(mainPoolID, smaller))
	assertEqual(t, "restarts", c.Restarts, []Restart{{Group: "pool-main", Services: []string{"db"}}})

	rolledBack := readMainPool(t,
		evaluateEdit(t, mustAddServices(t, c.FinalJob(), newTCPService("new", 5433).withPool("main")), c.Rollback).FinalJob())
	assertEqual(t, "the spec", rolledBack.Spec, readMainPool(t, job).Spec)
	assertEqual(t, "the ports", rolledBack.ServicePorts(), readMainPool(t, job).ServicePorts())
	assertEqual(t, "the services", rolledBack.ServiceNames(), []string{"db", "new"})
}

func TestSparePorts_ReallocatedAfterExternalConflict(t *testing.T) {
	job, create := newTestJob(t, group.DefaultSettings()), CreatePool(mainPoolID, pool.Spec{Name: "main", SparePorts: 60})
	first := evaluateEdit(t, job, create)
	second, err := create(job, Attempt{ExcludedPorts: first.AllocatedPorts[:1]})
	requireNoError(t, err)
	assertEqual(t, "the number of distinct spares", countDistinct(slices.Concat(first.AllocatedPorts, second.AllocatedPorts)), 120)
}

func TestUpdateJob_RestartsPoolOnlyForUsedSettings(t *testing.T) {
	job := newJobWithMainPool(t, group.DefaultSettings())
	for _, c := range []struct {
		description string
		edit        func(*group.Settings)
		restarts    bool
	}{
		{"port_range", func(s *group.Settings) { s.PortRange.To-- }, false},
		{"memory", func(s *group.Settings) { s.Traefik.Memory++; s.Sidecar.Memory++ }, false},
		{"max_parallel", func(s *group.Settings) { s.Update.MaxParallel++ }, false},
		{"image", func(s *group.Settings) { s.Traefik.Image = "traefik:v3.1.2" }, true},
		{"log_level", func(s *group.Settings) { s.Traefik.LogLevel = "DEBUG" }, true},
		{"drain", func(s *group.Settings) { s.Update.Drain *= 2 }, true},
		{"proxy", func(s *group.Settings) { s.Sidecar.Proxy = group.Builtin }, true},
	} {
		edited := mustReconfigure(t, job, c.edit)
		assertEqual(t, "whether "+c.description+" restarts the pool", listRestarts(job, edited, "") != nil, c.restarts)
		assertEqual(t, "the pool after a change of "+c.description, readMainPool(t, edited), readMainPool(t, job))
		assertEqual(t, "its update block", jobspec.FindGroup(edited, "pool-main").Update, edited.TaskGroups[0].Update)
	}
}

func TestUpdatePool_RepairsManualEdits(t *testing.T) {
	job := newJobWithMainPool(t, group.DefaultSettings())
	for description, c := range map[string]struct {
		edit     func(*api.TaskGroup)
		inPlace  bool
		services []string
	}{
		"an upstream":     {func(g *api.TaskGroup) { g.Services[1].Connect.SidecarService.Proxy = nil }, true, []string{"db"}},
		"a port":          {func(g *api.TaskGroup) { jobspec.RemovePort(g, "port_5432") }, false, []string{"db"}},
		"the sidecar":     {func(g *api.TaskGroup) { g.Services = g.Services[:1] }, false, []string{"db"}},
		"the checks":      {func(g *api.TaskGroup) { g.Services[0].Checks = g.Services[0].Checks[:1] }, true, []string{"db"}},
		"the spec record": {func(g *api.TaskGroup) { g.Services[1].CanaryMeta = nil }, false, []string{"db"}},
	} {
		edited := editGroupManually(job, "pool-main", c.edit)
		edited.JobModifyIndex = new(uint64(50))
		if !readMainPool(t, edited).Drift.Any() {
			t.Errorf("got no drift after removing %s, expected drift", description)
		}
		repaired := evaluateEdit(t, edited, UpdatePool(mainPoolID, mainSpec)).FinalJob()
		assertEqual(t, "the drift after repairing "+description, readMainPool(t, repaired).Drift, pool.Drift{})
		assertEqual(t, "the ports after "+description, readMainPool(t, repaired).ServicePorts(), readMainPool(t, job).ServicePorts())
		assertEqual(t, "the services after "+description, listServiceNames(t, repaired), c.services)
		assertEqual(t, description+" is repaired in place",
			isInPlaceUpdate(jobspec.FindGroup(job, "pool-main"), jobspec.FindGroup(repaired, "pool-main")) &&
				!readMainPool(t, edited).Drift.StaticSpec, c.inPlace)
	}

	lost := jobspec.WithAttachment(job, "pool-main", &jobspec.Attachment{})
	repaired := readMainPool(t, evaluateEdit(t, lost, UpdatePool(mainPoolID, mainSpec)).FinalJob())
	assertEqual(t, "the drift after the variable was lost", repaired.Drift, pool.Drift{})
	assertEqual(t, "the services after the variable was lost", repaired.ServiceNames(), nil)
	assertEqual(t, "the ports after the variable was lost", repaired.ServicePorts(), readMainPool(t, job).ServicePorts())
	assertEqual(t, "the epoch after the local ports were lost", repaired.Epoch, 1)
}

func TestBrokenPool_RejectsServicesAndRequiresForceDestroy(t *testing.T) {
	job := newJobWithMainPool(t, group.DefaultSettings())
	_, _, err := AddService(editGroupManually(job, "pool-main", func(g *api.TaskGroup) { jobspec.RemovePort(g, "port_5433") }),
		newTCPService("new", 5433).withPool("main"))
	assertEqual(t, "the cause", requireErrorAs[*BrokenPoolError](t, err).Cause.Error(), "its group has lost port 5433")

	unreadable := jobspec.WithAttachment(job, "pool-main", &jobspec.Attachment{})
	_, err = DestroyPool("main", mainPoolID, false)(unreadable, Attempt{})
	assertEqual(t, "the rejected pool", requireErrorAs[*BrokenPoolError](t, err).Pool, "main")
	assertEqual(t, "groups", listGroupNames(evaluateEdit(t, unreadable, DestroyPool("main", mainPoolID, true)).FinalJob()),
		[]string{baseGroupName})
	if _, err = DestroyPool("main", "previous-id", true)(job, Attempt{}); !errors.Is(err, ErrReplaced) {
		t.Errorf("got %v for a different instance ID, expected ErrReplaced", err)
	}
}
