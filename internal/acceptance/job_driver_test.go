package acceptance

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccJob_BuiltinProxyUnderExecWithACLs(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Secure: true}))
	db := s.AddBackend("db")
	s.createAllowIntention(db)
	config := s.formatResource("ingress_job", "this", `name = "`+s.job+"\"\n"+s.JobSettings("exec"), nil) +
		s.formatService(db, 5432, afterJob)
	w := s.NewWorkspace().Write(config)
	w.Apply()
	s.RequireReachable(5432, db)

	// Rejecting the group's connections simulates a Consul agent that listens only on loopback.
	_, err := s.Nodes()[0].RunShell(t.Context(), "iptables -I INPUT -i nomad -p tcp --dport 8500 -j REJECT")
	fixture.NoError(t, err)
	result := w.Write(config +
		s.formatService("second", 6000, afterJob, formatDestination(db), `timeouts = { create = "60s" }`)).TryRun("apply")
	s.requireDiagnostic(result.Errors, "Change did not become ready", "client_addr")
}

func TestAccJob_DockerDriverConfig(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Docker: true}))
	db := s.AddBackend("db")
	s.NewWorkspace().Write(`
		locals {
			confined = jsonencode({
				auth     = { username = "puller", password = "unused" }
				cap_drop = ["all"]
				logging  = { type = "json-file", config = [{ tag = "ingress-$${NOMAD_GROUP_NAME}" }] }
			})
		}
		resource "ingress_job" "this" {
			name    = %q
			traefik = { driver_config = local.confined }
			sidecar = { driver_config = local.confined, proxy = "builtin" }
		}`+"\n%s", s.job, s.formatService(db, 80, afterJob)+s.formatPool("main", formatPorts(81), "spare_ports = 0", afterJob)+
		s.formatPooledService("main", "pooled", formatPort(81), formatDestination(db), "depends_on = [ingress_pool.main]")).Apply()
	s.RequireReachable(80, db)
	s.RequireReachable(81, db)

	out, err := s.Nodes()[0].RunShell(t.Context(),
		`docker inspect --format '{{.HostConfig.LogConfig.Config.tag}} {{.HostConfig.CapDrop}}' $(docker ps -q)`)
	fixture.NoError(t, err)
	restrictedCount := 0
	for line := range strings.Lines(strings.ToLower(out)) {
		if strings.HasPrefix(line, "ingress-") && strings.Contains(line, "all") {
			restrictedCount++
		}
	}
	if restrictedCount != 5 {
		t.Errorf("expected 3 Traefik and 2 sidecar containers with the driver_config, got:\n%s", out)
	}
}
