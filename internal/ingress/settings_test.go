package ingress

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func TestConfigureJob_MatchesNewJob(t *testing.T) {
	t.Parallel()
	optional := group.DefaultSettings()
	setAllOptions(&optional)
	services := []Service{newTCPService("db", 5432), newServiceWithAllOptions("web").withGroup("db")}
	all := []group.Settings{group.DefaultSettings(), newBuiltinProxySettings(), optional}
	for _, from := range all {
		for _, to := range all {
			job := mustReconfigure(t, newTestJob(t, from, services...), func(s *group.Settings) { *s = to })
			assertEqualJSON(t, "the group of the services", job.TaskGroups[1], newTestJob(t, to, services...).TaskGroups[1])
		}
	}
}

func TestConfigureJob_ChangesOnlyAffectedGroups(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("db", 5432))
	for name, c := range map[string]struct {
		edit           func(*group.Settings)
		base, services bool // Whether the tasks, ports or sidecars of each group change.
	}{
		"port range": {func(s *group.Settings) { s.PortRange.To = 10010 }, false, false},
		"constraints": {func(s *group.Settings) {
			s.Constraints = []jobspec.Constraint{{Attribute: "${node.class}", Operator: "=", Value: "edge"}}
		}, false, false},
		"max_parallel": {func(s *group.Settings) { s.Update.MaxParallel = 2 }, false, false},
		"dashboard":    {func(s *group.Settings) { s.DashboardPort = 8081 }, true, false},
		"metrics":      {func(s *group.Settings) { s.MetricsPort = 8082 }, true, false},
		"sidecar":      {func(s *group.Settings) { s.Sidecar.Memory = 64 }, false, true},
		"image":        {func(s *group.Settings) { s.Traefik.Image = "traefik:next" }, true, true},
		"log level":    {func(s *group.Settings) { s.Traefik.LogLevel = "DEBUG" }, true, true},
		"drain":        {func(s *group.Settings) { s.Update.Drain = time.Second }, true, true},
	} {
		edited := mustReconfigure(t, job, c.edit)
		assertEqual(t, name+" restarts the base group", !isInPlaceUpdate(job.TaskGroups[0], edited.TaskGroups[0]), c.base)
		previous, updatedGroup := job.TaskGroups[1], edited.TaskGroups[1]
		sameSidecar := string(jobspec.Encode(previous.Services)) == string(jobspec.Encode(updatedGroup.Services))
		assertEqual(t, name+" restarts the service", !isInPlaceUpdate(previous, updatedGroup) || !sameSidecar, c.services)
	}
}

func TestConfigureJob_NoOpReturnsSameJob(t *testing.T) {
	t.Parallel()
	job, settings := newTestJob(t, group.DefaultSettings(), newTCPService("db", 0)), group.DefaultSettings()
	job.Stop, settings.Constraints = new(true), []jobspec.Constraint{}
	edited, err := ConfigureJob(job, settings)
	requireNoError(t, err)
	if edited != job {
		t.Error("got an edited job, expected the same job")
	}
}

func TestConfigureJob_SwapsDashboardAndMetricsPorts(t *testing.T) {
	t.Parallel()
	job := mustReconfigure(t, newTestJob(t, group.DefaultSettings()), func(s *group.Settings) { s.DashboardPort, s.MetricsPort = 1, 2 })
	job = mustReconfigure(t, job, func(s *group.Settings) { s.DashboardPort, s.MetricsPort = 2, 1 })
	job = mustReconfigure(t, job, func(s *group.Settings) { s.DashboardPort, s.MetricsPort = 0, 0 })
	assertEqualJSON(t, "tasks", job.TaskGroups[0].Tasks, newTestJob(t, group.DefaultSettings()).TaskGroups[0].Tasks)
}

func TestManualEdit_ReadFromBaseGroupAndPreservedElsewhere(t *testing.T) {
	t.Parallel()
	patch := func(g *api.TaskGroup) { g.Tasks[0].Config["image"] = "traefik:patched" }
	job := newTestJob(t, group.DefaultSettings(), newTCPService("db", 0))

	read, err := ReadSettings(editGroupManually(job, "traefik", patch))
	requireNoError(t, err)
	assertEqual(t, "the job's image", read.Traefik.Image, "traefik:patched")

	job = mustReconfigure(t, editGroupManually(job, "db", patch), func(s *group.Settings) { s.Traefik.CPU = 500 })
	job = mustEditService(t, job, "db", func(s *Service) { s.Port = 1234 })
	assertEqual(t, "the group's image", jobspec.GetString(jobspec.FindGroup(job, "db").Tasks[0].Config, "image"), "traefik:patched")
}

func TestDestroyJob_RequiresForceWithServices(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("web", 0), newTCPService("db", 0).withGroup("traefik"))
	_, err := removeManagedGroups(job, false)
	assertEqual(t, "services", requireErrorAs[*InUseError](t, err).Services, []string{"db", "web"})

	for force, job := range map[bool]*jobspec.Job{true: job, false: newTestJob(t, group.DefaultSettings())} {
		if remaining, err := removeManagedGroups(job, force); remaining != nil || err != nil {
			t.Errorf("force = %t: got a remaining job or error %v, expected neither", force, err)
		}
	}
}
