package acceptance

import (
	"fmt"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

func TestAccPlan_PoolIdentityAndIntentions(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, secureControlPlane.Get(t)).register()
	db, cache := s.registerMeshService("db"), s.registerMeshService("cache")
	s.setConfigEntries(newIntentionsEntry(db, newAllowedSource(s.formatPoolIdentity("main")), newAllowedSource(group.ConsulName(db))),
		newIntentionsEntry(cache, newAllowedSource(group.ConsulName(cache))))
	const dependsOnPool = "depends_on = [ingress_pool.main]"
	platform := s.NewWorkspace(s.createConsulTokenEnv(s.readPolicy("consul-service.hcl"))).
		Write(s.formatPool("main") + s.formatPooledService("main", db, dependsOnPool))
	s.assertWarnings(platform.Plan())
	platform.Apply(tf.PlanFile)

	team := s.NewWorkspace().Write(s.formatLabeledService(cache, "name = %q", cache))
	team.Apply()
	s.requireDiagnostic(team.Write(s.formatPooledService("main", cache, formatPort(s.readService(db).Port+1))).Plan().Warnings,
		intentionDeniedSummary, s.formatPoolIdentity("main"), cache)

	formatWithIdentity := func(identity string) string {
		return strings.Replace(s.formatPool("main"), s.formatPoolIdentity("main"), identity, 1) +
			s.formatPooledService("main", db, dependsOnPool)
	}
	s.requireDiagnostic(platform.Write(formatWithIdentity("other")).Plan().Warnings, intentionDeniedSummary, `"other"`, db)

	unmanagedName := fixture.UniqueName("theirs")
	registerOnNewNode(t, s.Cluster, &consul.AgentService{ID: unmanagedName, Service: unmanagedName,
		Meta: map[string]string{"ingress_service": unmanagedName}})
	s.requireApplyRejected(platform.Write(formatWithIdentity(unmanagedName)), "Consul service name is taken", "consul_service",
		unmanagedName)
}

func TestAccPlan_PoolPortAndDestroyWarnings(t *testing.T) {
	t.Parallel()
	const duplicateClaimSummary = "Duplicate claim"
	const dependsOnPool = "depends_on = [ingress_pool.main]"
	s := newTestJob(t, controlPlane.Get(t)).register(func(s *group.Settings) { s.PortRange = group.PortRange{From: 8499, To: 8504} })
	a, b := s.registerMeshService("a"), s.registerMeshService("b")
	main := s.formatPool("main", formatPorts(3000), "spare_ports = 2")
	w := s.NewWorkspace()
	s.requireDiagnostic(s.assertWarnings(w.Write(main+s.formatService(a, 3000)).Plan(), duplicateClaimSummary), duplicateClaimSummary,
		`pool "main"`, a)
	w.Write(main + s.formatPooledService("main", a, formatPort(3000), dependsOnPool) +
		s.formatPooledService("main", b, formatPort(3000), dependsOnPool))
	s.requireDiagnostic(s.assertWarnings(w.Plan(), duplicateClaimSummary), duplicateClaimSummary, a, b)
	const host = `hosts = ["shop.example.com"]`
	s.requireDiagnostic(w.Write(s.formatPool("main", "https_port = 443", "spare_ports = 0")+s.formatPooledService("main", a, host,
		dependsOnPool)+s.formatPooledService("main", b, host, dependsOnPool)).Plan().Warnings, duplicateClaimSummary, "shop.example.com")
	s.assertWarnings(w.Write(s.formatPool("main", formatPorts(22), "spare_ports = 0")).Plan(), wellKnownPortSummary)

	w.Write(main + s.formatPooledService("main", a, formatPort(3000), dependsOnPool)).Apply()
	if got := getStateAttribute(w, "ingress_pool.main", "reserved_ports"); got != "[3000 8499 8504]" {
		t.Errorf("got reserved_ports %s, expected [3000 8499 8504], which excludes Consul's ports", got)
	}
	s.assertWarnings(w.Plan("-destroy"))
	s.NewWorkspace().Write(s.formatPooledService("main", b)).Apply()
	s.requireDiagnostic(w.Plan("-destroy").Warnings, "Pool still has services", ": "+b+".")

	unknown := fmt.Sprintf(`resource "terraform_data" "job" { input = %q }`+"\n", s.job) +
		strings.ReplaceAll(main+s.formatPooledService("main", a, formatPort(3000), dependsOnPool), fmt.Sprintf("job = %q", s.job),
			"job = terraform_data.job.output")
	s.requireNoJobWrite(func() {
		s.requirePlan(w.Write(unknown), "create terraform_data.job", "update ingress_pool.main", "update ingress_service."+a)
		w.Apply(tf.PlanFile)
	})
}
