package ingress

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func newMainSpec(direct bool) pool.Spec {
	spec := mainSpec
	spec.Direct = direct
	return spec
}

func newJobWithDirectPool(t testingT) *jobspec.Job {
	t.Helper()
	return evaluateEdit(t, newJobWithMainPool(t, group.DefaultSettings()), UpdatePool(mainPoolID, newMainSpec(true))).FinalJob()
}

func TestDirectPool_SingleTaskWithoutWatchesOrRestarts(t *testing.T) {
	job := newJobWithDirectPool(t)
	g := jobspec.FindGroup(job, "pool-main")
	assertEqual(t, "its tasks and its network", []any{len(g.Tasks), g.Networks[0].Mode}, []any{1, "host"})
	for _, template := range g.Tasks[0].Templates {
		text, opening := *template.EmbeddedTmpl, jobspec.Deref(template.LeftDelim)
		if opening == "" {
			text, opening = strings.ReplaceAll(text, `{{ env "`, ""), "{{"
		}
		if strings.Contains(text, opening) {
			t.Errorf("the template of %s has an action that may query a server", *template.DestPath)
		}
	}
	assertEqual(t, "restarts for a new service", evaluateEdit(t, job, CreateService(Service{
		Name: "cache", InstanceID: "new", Pool: "main", Route: newTCPService("cache", 0).Route,
	})).Restarts, nil)

	edited := editGroupManually(job, "pool-main", func(g *api.TaskGroup) { g.Services[1].Connect = nil })
	assertEqual(t, "drift before and after a manual edit",
		[]bool{readMainPool(t, job).Drift.Any(), readMainPool(t, edited).Drift.StaticSpec},
		[]bool{false, true})
}

func TestUpdatePool_KindChangeRequiresCompatibleServices(t *testing.T) {
	remote, outside := newTCPService("remote", 0).withPool("main"), newTCPService("outside", 0).withPool("main")
	remote.Destination.Datacenter, outside.Backend.Discovery = "west", traefik.ConsulCatalog
	sidecar, direct := newJobWithMainPool(t, group.DefaultSettings()), newJobWithDirectPool(t)
	for attribute, c := range map[string]struct {
		service              Service
		supportedJob, others *jobspec.Job
	}{"destination_datacenter": {remote, sidecar, direct}, "discovery": {outside, direct, sidecar}} {
		_, _, err := AddService(c.others, c.service)
		assertEqual(t, "the unsupported attribute", requireErrorAs[*pool.KindError](t, err).Attribute, attribute)
		_, err = UpdatePool(mainPoolID, readMainPool(t, c.others).Spec)(mustAddServices(t, c.supportedJob, c.service), Attempt{})
		assertEqual(t, "the service that blocks the update", requireErrorAs[*pool.KindError](t, err).Service, c.service.Name)
	}
	back := evaluateEdit(t, direct, UpdatePool(mainPoolID, newMainSpec(false))).FinalJob()
	assertEqual(t, "the ports after reverting", readMainPool(t, back).ServicePorts(), readMainPool(t, sidecar).ServicePorts())
	assertEqual(t, "the upstream count after reverting", len(readMainPool(t, back).Upstreams), 1)
}

func TestBaseGroup_ScaledToZeroWithDirectPool(t *testing.T) {
	direct := newJobWithDirectPool(t)
	serving := mustAddServices(t, direct, newTCPService("api", 3000).withGroup("traefik"))
	scaledToZero, err := CreateJobScaledToZero("ingress", api.DefaultNamespace, "id", group.DefaultSettings())(nil, Attempt{})
	requireNoError(t, err)
	for scenario, c := range map[string]struct {
		job            *jobspec.Job
		isScaledToZero bool
	}{
		"with a direct pool":          {direct, true},
		"with a service":              {serving, false},
		"after the service's removal": {mustRemoveService(t, serving, "api"), true},
		"with a dashboard":            {mustReconfigure(t, direct, func(s *group.Settings) { s.DashboardPort = 8081 }), false},
		"with a sidecar pool":         {evaluateEdit(t, direct, UpdatePool(mainPoolID, newMainSpec(false))).FinalJob(), false},
		"after the pool's removal":    {evaluateEdit(t, direct, DestroyPool("main", mainPoolID, true)).FinalJob(), false},
		"on nodes with no bridge":     {scaledToZero.FinalJob(), true},
	} {
		assertEqual(t, "scaled to zero "+scenario, jobspec.IsScaledToZero(jobspec.FindGroup(c.job, "traefik")), c.isScaledToZero)
	}
}
