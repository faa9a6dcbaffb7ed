package acceptance

import (
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccCertificate_PlansEmptyAfterMigration(t *testing.T) {
	fixture.BuildRelease(t, "0.3.0")
	t.Parallel()
	s := newTestJob(t, startDedicatedNode(t))
	pair := testCA.Issue("shop.test")
	platform := s.NewWorkspace().UseRelease("0.3.0").Write(s.formatJob(fastUpdate) +
		s.formatPool("main", directAttribute, afterJob, "https_port = 443\nspare_ports = 0"))
	platform.Apply()
	team := s.NewWorkspace().UseRelease("0.3.0").Write(s.formatCertificate("shop", pair))
	team.Apply()

	platform.UpgradeProvider().Apply()
	s.requireMigrated()
	s.requirePresentedCertificate(443, "shop.test", pair)
	expectNoWarnings(t, team.UpgradeProvider().RequireEmptyPlan())
}
