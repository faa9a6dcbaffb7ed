package acceptance

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccCertificate_DestroyProtectionForServices(t *testing.T) {
	forEachPoolKind(t, testDestroyProtectionForServices)
}

func testDestroyProtectionForServices(t *testing.T, kind string) {
	const inUseSummary, hostsUncoveredSummary = "Certificate is in use", "Hosts lose their certificate"
	s := webJob{testJob: newTestJob(t, controlPlane.Get(t)).register()}
	wildcard := testCA.Issue("*.shop.test")
	formatConfig := func(pair testenv.IssuedCertificate, attributes ...string) string {
		return s.formatPool("main", kind, "https_port = 443") + s.formatCertificate("wild", pair, append(attributes, afterPool)...)
	}
	platform := s.NewWorkspace().Write(formatConfig(wildcard))
	platform.Apply()
	s.NewWorkspace().Write(s.formatWebService("api", "api.shop.test") +
		s.formatWebService("db", "db.shop.test", `protocol = "tcp"`, `tls = "passthrough"`)).Apply()

	// Terraform destroys these two resources in arbitrary order. The wildcard certificate still covers api.shop.test.
	teamWorkspace := s.NewWorkspace().Write(s.formatCertificate("own", testCA.Issue("blog.test", "api.shop.test")) +
		s.formatWebService("blog", "blog.test"))
	teamWorkspace.Apply()
	expectNoWarnings(t, teamWorkspace.Destroy())

	s.requireNoJobWrite(func() {
		result := platform.TryRun("destroy")
		s.requireDiagnostic(result.Warnings, inUseSummary, "api.shop.test")
		rejection := s.requireDiagnostic(result.Errors, inUseSummary, `api.shop.test (service "api")`, "force_destroy")
		if strings.Contains(rejection.Detail, "db.shop.test") {
			t.Errorf("the error lists db.shop.test, which uses TLS passthrough:\n%s", rejection)
		}
		s.requireStoredCertificate("wild", wildcard)
		s.requireDiagnostic(platform.Write(formatConfig(testCA.Issue("www.shop.test"))).Plan().Warnings, hostsUncoveredSummary,
			"api.shop.test")
		platform.Write(formatConfig(wildcard, "force_destroy = true")).Apply()
	})
	s.requireDiagnostic(platform.Write(s.formatPool("main", kind, "https_port = 443")).Apply().Warnings, hostsUncoveredSummary,
		"api.shop.test")
	s.requireStoredCertificate("wild", testenv.IssuedCertificate{})
}

func TestAccCertificate_DestroyProtectionForExternalRouters(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	fixture.NoError(t, s.RegisterInConsul(t.Context(), s.job+"-wiki", "127.0.0.1:1", "cover.enable=true",
		"cover.http.routers.wiki.rule=Host(`wiki.shop.test`)"))
	fixture.NoError(t, s.RegisterInConsul(t.Context(), s.job+"-db", "127.0.0.1:1", "cover.enable=true",
		"cover.tcp.routers.db.rule=HostSNI(`db.shop.test`)", "cover.tcp.routers.db.tls=true"))
	s.NewWorkspace().Write(s.formatPool("main", directAttribute, `https_port = 443`, `consul_tags = { prefix = "cover" }`,
		`dynamic_config = jsonencode({ http = { routers = { staff = `+
			`{ rule = "Host(\"hidden.shop.test\")", service = "noop@internal" } } } })`)).Apply()

	wildcard := testCA.Issue("*.shop.test")
	w := s.NewWorkspace().Write(s.formatCertificate("wild", wildcard) + s.formatCertificate("idle", testCA.Issue("blog.test")))
	w.Apply()
	expectNoWarnings(t, w.Write(s.formatCertificate("wild", wildcard)).Apply())

	result := w.TryRun("destroy")
	s.requireDiagnostic(result.Warnings, "Certificate is in use", "wiki@consulcatalog")
	rejection := s.requireDiagnostic(result.Errors, "Certificate is in use", "wiki@consulcatalog", "db@consulcatalog", "staff@file")
	if strings.Contains(rejection.Detail, "hidden") {
		t.Errorf("the text of dynamic_config is in a diagnostic:\n%s", rejection)
	}
	s.requireStoredCertificate("wild", wildcard)

	w.Write(s.formatCertificate("wild", wildcard, "force_destroy = true")).Apply()
	s.requireDiagnostic(w.Destroy().Warnings, "Hosts lose their certificate", "wiki@consulcatalog")
	s.requireStoredCertificate("wild", testenv.IssuedCertificate{})
}
