package ingress

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func TestServiceCondition_ChecksSufficeOnlyForManagedTasks(t *testing.T) {
	t.Parallel()
	addTask := func(task api.Task) func(*api.TaskGroup) {
		return func(g *api.TaskGroup) { g.Tasks = append(g.Tasks, &task) }
	}
	for _, c := range []struct {
		name     string
		edit     func(*api.TaskGroup)
		expected bool
	}{
		{"unmodified", func(*api.TaskGroup) {}, true},
		{"with the sidecar that Nomad adds", addTask(api.Task{Name: "connect-proxy-traefik-db", Kind: "connect-proxy:traefik-db"}), true},
		{"with a manually added task", addTask(api.Task{Name: "log-shipper"}), false},
		{"with a second Traefik", addTask(api.Task{Name: "traefik-canary"}), false},
		{"without provider metadata", func(g *api.TaskGroup) { group.FindAdminService(g).Meta = nil }, false},
	} {
		job := editGroupManually(newTestJob(t, group.DefaultSettings(), newTCPService("db", 0)), "db", c.edit)
		assertEqual(t, c.name, NewServiceCondition(job, Service{Group: "db"}).ChecksSuffice, c.expected)
	}
}

func TestCheckRestart_GraceExceedsKillTimeout(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("db", 0))
	for _, job := range []*jobspec.Job{job, mustReconfigure(t, job, func(s *group.Settings) { s.Update.Drain = time.Hour })} {
		for _, g := range job.TaskGroups {
			if restart := group.FindAdminService(g).Checks[0].CheckRestart; restart == nil ||
				*restart.Grace <= *group.FindTraefikTask(g).KillTimeout {
				t.Errorf("group %q has kill_timeout %s: got check_restart %+v, expected a longer grace", *g.Name,
					group.FindTraefikTask(g).KillTimeout, restart)
			}
		}
	}
}

func TestUpstreamPort_AvoidsTransparentProxyPort(t *testing.T) {
	t.Parallel()
	s := mustLookup(t, newTestJob(t, group.DefaultSettings(), newTCPService("db", pool.TransparentPort-1)), "db")
	if s.UpstreamPort == pool.TransparentPort {
		t.Errorf("got upstream port %d, expected any other", s.UpstreamPort)
	}
}
