package acceptance

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccIssuer_MainPath(t *testing.T) {
	t.Parallel()
	testIssuerMainPath(t, false)
}

func TestAccIssuer_UnderDocker(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	testIssuerMainPath(t, true)
}

func testIssuerMainPath(t *testing.T, useDocker bool) {
	i := newIssuerJob(t, useDocker).newIssuer("main", testenv.ACMEOptions{})
	i.addRecords("early", "shop", "tagged")
	i.team.Write(i.formatServices("early")).Apply()
	i.requireDiagnostic(i.team.Plan().Warnings, "Host has no certificate", i.formatHost("early"))

	t.Log("The issuer's apply returns once the hosts that exist have certificates, and so does a later service's.")
	expectNoWarnings(t, i.platform.Write(i.formatIssuer()).Apply())
	fixture.NoError(t, i.checkHosts("early"))
	version := *i.GetJob(i.job).Version
	expectNoWarnings(t, i.team.Write(i.formatServices("early", "shop")).Apply())
	fixture.NoError(t, i.checkHosts("early", "shop"))
	expectNoWarnings(t, i.team.RequireEmptyPlan())

	t.Log("A tagged app gets a certificate, but only in the issuer's domains.")
	fixture.NoError(t, i.RegisterInNomad(t.Context(), "tagged", i.backendAddress, "traefik.enable=true",
		"traefik.http.routers.tagged.rule=Host(`tagged.main.test`) || Host(`other.test`) || Host(`xmain.test`)",
		"traefik.http.routers.tagged.tls.certresolver=letsencrypt", "traefik.http.routers.tagged.tls.domains[0].main=bank.test"))
	i.waitForHosts("tagged")
	i.requireOrders(map[string]int{"early": 1, "shop": 1, "tagged": 1})
	if *i.GetJob(i.job).Version != version || *i.GetJob(i.location.JobName()).Version != 0 {
		t.Error("adding hosts has written a job")
	}

	t.Log("The issuer lists its certificates, and cannot be destroyed while they are served.")
	i.requireDiagnostic(i.platform.TryRun("destroy").Errors, "Issuer is in use", "early.main.test, shop.main.test, tagged.main.test")
	expectNoWarnings(t, i.platform.Write(i.formatIssuer("force_destroy = true")).Apply())
	if got := getStateAttribute(i.platform, issuerResource, "certificates"); strings.Count(got, ".main.test not_after:2") != 3 {
		t.Errorf("got the certificates %s, expected three with an expiry", got)
	}
	i.platform.Destroy()
	if left := i.readAllVariables(`namespace "*" { variables { path "*" { capabilities = ["list"] } } }`); strings.Contains(left, "acme") {
		t.Errorf("variables of the issuer remain:\n%s", left)
	}
}
