package acceptance

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccJob_DefaultDockerDriver(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	// Enable ACLs, because the token file has a different path in a container than under raw_exec.
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Docker: true, Secure: true}))
	db := s.AddBackend("db")
	s.createAllowIntention(db)

	// The test environment has no Envoy. All other settings keep their defaults.
	w := s.NewWorkspace().Write(`
		resource "ingress_job" "this" {
		  name    = %q
		  sidecar = { proxy = "builtin" }
		}
		%s`, s.job, s.formatService(db, 5432, afterJob))
	w.Apply()
	s.RequireReachable(5432, db)
	listImages := func() string {
		out, err := s.Nodes()[0].RunShell(t.Context(), "docker ps --format '{{.Image}}'")
		fixture.NoError(t, err)
		return out
	}
	if got := listImages(); strings.Count(got, testenv.TraefikImage) != 2 || strings.Count(got, testenv.ConsulImage) != 1 {
		t.Errorf("expected 2 Traefik containers and 1 sidecar container, got:\n%s", got)
	}
	w.RequireEmptyPlan()

	w.Destroy()
	if got := listImages(); strings.Contains(got, testenv.ConsulImage) {
		t.Errorf("the sidecar container is still running after the destroy:\n%s", got)
	}
}
