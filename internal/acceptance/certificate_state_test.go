package acceptance

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

func issueWithExpiry(notAfter time.Time, host string) testenv.IssuedCertificate {
	return testCA.IssueFromTemplate(x509.Certificate{DNSNames: []string{host}, NotBefore: notAfter.Add(-time.Hour),
		NotAfter: notAfter}, nil)
}

func TestAccCertificate_InvalidInputIsRejectedWithoutKeyLeak(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	valid, other := testCA.Issue("a.test"), testCA.Issue("a.test")
	expired := issueWithExpiry(time.Now().Add(-time.Minute), "a.test")
	for _, test := range []struct {
		block, summary, attribute, phrase string
	}{
		{s.formatCertificate("a", testenv.IssuedCertificate{ChainPEM: valid.ChainPEM, KeyPEM: other.KeyPEM}),
			"Key does not match the certificate", "certificate_pem", "a.test"},
		{s.formatCertificate("a", expired), "Certificate has expired", "certificate_pem", "expired at"},
		{s.formatCertificate("a", testCA.Issue("a.test.")), "Clients would not trust the certificate", "certificate_pem",
			"ends with a dot"},
		{s.formatCertificate("a", testenv.IssuedCertificate{ChainPEM: "a.pem", KeyPEM: valid.KeyPEM}), "Invalid certificate",
			"certificate_pem", "file()"},
		{s.formatCertificate("a", testenv.IssuedCertificate{ChainPEM: valid.KeyPEM, KeyPEM: valid.ChainPEM}), "Invalid certificate", "",
			"contains a private key"},
		{s.formatCertificate("a", testenv.IssuedCertificate{ChainPEM: valid.ChainPEM, KeyPEM: valid.KeyPEM[:150]}), "Invalid private key",
			"", "END line"},
		{strings.Replace(s.formatCertificate("a", valid), "private_key_pem", "# ", 1), "Invalid private key", "", "Set either"},
		{strings.Replace(s.formatCertificate("a", valid), `name = "a"`, `name = "a.test"`, 1), "Invalid name", "name", "letters, digits"},
	} {
		result := s.NewWorkspace().Write(test.block).TryRun("plan")
		if d := s.requireDiagnostic(result.Errors, test.summary, test.phrase); d.Attribute() != test.attribute {
			t.Errorf("got the error on attribute %q, expected %q:\n%s", d.Attribute(), test.attribute, d)
		}
		s.assertNoPrivateKeys(test.summary, result.Stdout+result.Stderr, valid, other, expired)
	}
}

func TestAccCertificate_ConcurrentNameConflict(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	// The first two conflict on a DNS name, which the second has only as its common name. The last two conflict on the
	// name attribute.
	competitors := []struct{ name, summary string }{
		{"a", "DNS name already has a certificate"}, {"b", "DNS name already has a certificate"},
		{"c", "Certificate already exists"}, {"c", "Certificate already exists"},
	}
	pairs := []testenv.IssuedCertificate{
		testCA.Issue("shop.test"),
		testCA.IssueFromTemplate(x509.Certificate{Subject: pkix.Name{CommonName: "SHOP.test"}, DNSNames: []string{"b.test"}}, nil),
		testCA.Issue("c1.test"), testCA.Issue("c2.test"),
	}
	var workspaces []*fixture.Workspace
	for i, competitor := range competitors {
		workspaces = append(workspaces, s.NewWorkspace().Write(s.formatCertificate(competitor.name, pairs[i])))
		workspaces[i].Plan()
	}
	var runs []*tf.Run
	for _, w := range workspaces {
		runs = append(runs, w.Start("apply", tf.PlanFile))
	}

	for i := 0; i < len(runs); i += 2 {
		winner, loser := i, i+1
		if runs[winner].Wait().Err != nil {
			winner, loser = loser, winner
		}
		fixture.NoError(t, runs[winner].Wait().Err)
		s.requireDiagnostic(runs[loser].Wait().Errors, competitors[loser].summary, fmt.Sprintf("certificate %q", competitors[winner].name))
		s.requireDiagnostic(workspaces[loser].Plan().Warnings, competitors[loser].summary, "the apply fails")
		s.requireStoredCertificate(competitors[winner].name, pairs[winner])
		if len(workspaces[loser].State()) > 0 || competitors[loser].name != competitors[winner].name &&
			s.getCertificateVariable(competitors[loser].name) != nil {
			t.Errorf("the rejected certificate %q is in the state or in a variable", competitors[loser].name)
		}
	}
	s.expectLockReleased()
}

func TestAccCertificate_NormalizationImportDriftAndJobPurge(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	const address = "ingress_certificate.a"
	pair, other := testCA.Issue("A.example.test", "b.test"), testCA.Issue("other.test")
	s.writeCertificateVariable("wild", testCA.Issue("*.example.test").ChainPEM, "")
	s.writeCertificateVariable("garbled", "no chain", "")
	addBagAttributes := func(text string) string { return "Bag Attributes\r\n" + strings.ReplaceAll(text, "\n", "\r\n") }
	w := s.NewWorkspace().Write(s.formatCertificate("a",
		testenv.IssuedCertificate{ChainPEM: addBagAttributes(pair.ChainPEM), KeyPEM: addBagAttributes(pair.KeyPEM)}))

	warnings := w.Plan().Warnings
	s.requireDiagnostic(warnings, "Another certificate's wildcard covers the name", "a.example.test", `"wild"`)
	s.requireDiagnostic(warnings, "Another certificate cannot be read", "their names: garbled.")
	s.requireNoJobWrite(func() {
		s.requireDiagnostic(w.Apply(tf.PlanFile).Warnings, "No pool presents the certificate", "depends_on")
	})
	s.requireStoredCertificate("a", pair)
	values := w.State()[address].AttributeValues
	got := fmt.Sprintln(values["id"], values["dns_names"], values["fingerprint"])
	if got != s.job+"/a@default [a.example.test b.test] "+pair.Fingerprint+"\n" {
		t.Errorf("got unexpected id, dns_names or fingerprint in the state: %s", got)
	}
	w.RequireEmptyPlan()

	index := s.getCertificateVariable("a").ModifyIndex
	w.Write(s.formatCertificate("a", pair)).Run("state", "rm", address)
	w.Import(address, s.job+"/a")
	s.assertNoPrivateKeys("the state after an import", w.Run("state", "pull").Stdout, pair)
	if w.Apply(); s.getCertificateVariable("a").ModifyIndex != index {
		t.Error("the variable's ModifyIndex changed, expected no write for an unchanged key pair")
	}

	for _, drift := range [][2]string{{pair.ChainPEM, other.KeyPEM}, {other.KeyPEM + other.ChainPEM, other.KeyPEM}} {
		s.writeCertificateVariable("a", drift[0], drift[1])
		s.requirePlan(w, "update "+address)
		s.assertNoPrivateKeys("the plan", w.Run("show", "-json", tf.PlanFile).Stdout, other)
		w.Apply(tf.PlanFile)
		s.requireStoredCertificate("a", pair)
	}

	// The replacement has the same DNS names as the replaced certificate. The job is then purged before the destroy.
	w.Write(strings.Replace(s.formatCertificate("a", pair), `name = "a"`, `name = "b"`, 1))
	if d, warned := w.Apply().Warnings.Find("DNS name already has a certificate"); warned {
		t.Errorf("the replacement conflicts with the certificate that it replaces:\n%s", d)
	}
	s.requireStoredCertificate("a", testenv.IssuedCertificate{})
	s.requireStoredCertificate("b", pair)
	_, _, err := s.Nomad.Jobs().Deregister(s.job, true, nil)
	fixture.NoError(t, err)
	w.Destroy()
	s.requireStoredCertificate("b", testenv.IssuedCertificate{})
}

func TestAccCertificate_ExpiredWarnsAndCanBeDestroyed(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	expired := issueWithExpiry(time.Now().Add(-time.Minute), "a.test")
	s.writeCertificateVariable("a", expired.ChainPEM, expired.KeyPEM)
	w := s.NewWorkspace().Write(s.formatCertificate("a", expired))
	w.Import("ingress_certificate.a", s.job+"/a")
	s.requireDiagnostic(w.Apply().Warnings, "Certificate has expired", "a.test")
	w.Destroy()
	s.requireStoredCertificate("a", testenv.IssuedCertificate{})
}

func TestAccCertificate_ExistingChainWithWrongIssuerWarns(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	pair := testCA.Issue("a.test")
	leaf, _, _ := strings.Cut(pair.ChainPEM, "-----\n-----")
	pair.ChainPEM = leaf + "-----\n" + testCA.RootPEM
	w := s.NewWorkspace().Write(s.formatCertificate("a", pair))
	s.requireDiagnostic(w.TryRun("plan").Errors, "Clients would not trust the certificate", "Lab Intermediate")
	s.writeCertificateVariable("a", pair.ChainPEM, pair.KeyPEM)
	w.Import("ingress_certificate.a", s.job+"/a")
	s.requireDiagnostic(w.Apply().Warnings, "Clients would not trust the certificate", "Lab Intermediate")
}

func TestAccCertificate_LostReplyAndRollback(t *testing.T) {
	forEachPoolKind(t, testLostReplyAndRollback)
}

func testLostReplyAndRollback(t *testing.T, kind string) {
	s := newTestJob(t, controlPlane.Get(t)).register(useDedicatedPortRange)
	s.addWebPool("main", kind)
	first, second := testCA.Issue("a.test"), testCA.Issue("a.test")
	w, proxy := s.newProxiedWorkspace(s.formatCertificate("a", first))

	var isDropped atomic.Bool
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, certificate.Prefix(s.job)) && !isDropped.Swap(true) {
			testenv.DropResponse(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	})
	if w.Apply(); !isDropped.Load() {
		t.Fatal("the proxy dropped no response, expected one")
	}
	s.requireStoredCertificate("a", first)

	t.Log("If Nomad rejects the write of the metadata, the certificate is restored.")
	var isRejected atomic.Bool
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, certificate.MetadataPrefix(s.job)) && !isRejected.Swap(true) {
			http.Error(w, "no changes today", http.StatusBadRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
	s.requireDiagnostic(w.Write(s.formatCertificate("a", second)).TryRun("apply").Errors, "Nomad rejected the change",
		"The change was rolled back.")
	s.requireStoredCertificate("a", first)
	s.requirePlan(w, "update ingress_certificate.a")
	s.expectLockReleased()
}

func TestAccExamples_CertificateApplyAndImport(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	pair := testCA.Issue("grafana.test")
	readExampleFile := func(file string) string {
		return readExample(t, "resources/ingress_certificate/"+file, `"ingress"`, `"`+s.job+`"`, " ingress/", " "+s.job+"/")
	}
	w := s.NewWorkspace("TF_VAR_certificate="+pair.ChainPEM, "TF_VAR_private_key="+pair.KeyPEM).Write(readExampleFile("resource.tf"))
	// Needed for write-only attributes and import by identity.
	w.CLI = fixture.RequireProgram(t, program.TerraformWithQuery)
	fixture.NoError(t, w.WriteFile("override.tf", fmt.Sprintf(`resource "ingress_certificate" "grafana" { job = %q }`, s.job)))
	w.Apply()
	s.requireStoredCertificate("grafana", pair)
	if expires := fixture.GetOutput[time.Time](w, "expires"); time.Until(expires).Round(time.Hour) != 24*time.Hour {
		t.Errorf("got expiry %s, expected 24h from now", expires)
	}

	w.Run("state", "rm", "ingress_certificate.grafana")
	runImports(w, readExampleFile("import.sh"))
	w.RequireEmptyPlan()
	// Creating an existing certificate is rejected, so this apply succeeds only if the import block works.
	w.Run("state", "rm", "ingress_certificate.grafana")
	fixture.NoError(t, w.WriteFile("import.tf", readExampleFile("import-by-identity.tf")))
	w.Apply()
}
