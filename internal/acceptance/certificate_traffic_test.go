package acceptance

import (
	"archive/zip"
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// readCertificatePolicy is readPolicy with the variable paths rewritten for the test's job and the certificate name.
func (s *testJob) readCertificatePolicy(file, name string, removalPatterns ...string) string {
	s.t.Helper()
	return strings.NewReplacer("/ingress/grafana", "/"+s.job+"/"+name, "/ingress/*", "/"+s.job+"/*").
		Replace(s.readPolicy(file, removalPatterns...))
}

// formatWriteOnlyCertificate returns an ingress_certificate block whose private_key_pem_wo comes from TF_VAR_key.
func (s *testJob) formatWriteOnlyCertificate(name string, pair testenv.IssuedCertificate) string {
	return "variable \"key\" { ephemeral = true }\n" + s.formatResource("ingress_certificate", name,
		fmt.Sprintf("job = %q\nname = %q\ncertificate_pem = %q\nprivate_key_pem_wo = var.key", s.job, name, pair.ChainPEM), nil)
}

func TestAccCertificate_ConcurrentTeamsUnderACLs(t *testing.T) {
	forEachPoolKind(t, testConcurrentTeamsUnderACLs)
}

func testConcurrentTeamsUnderACLs(t *testing.T, kind string) {
	c := fixture.Start(t, testenv.Options{Nodes: 2, Secure: true})
	s := webJob{testJob: newTestJob(t, c).register(useDedicatedPortRange, func(s *group.Settings) { s.Traefik.LogLevel = "DEBUG" })}
	s.allowPool()
	s.sharedPorts = s.addWebPool("main", kind)
	consulToken := s.createConsulTokenEnv(s.readPolicy("consul-service.hcl"))
	servicePolicy := s.readPolicy("nomad-service.hcl")
	if kind == directAttribute {
		servicePolicy = s.readPolicy("nomad-route.hcl")
	}
	newTeamWorkspace := func(name string, removalPatterns ...string) *fixture.Workspace {
		certificatePolicy := s.readCertificatePolicy("nomad-certificate.hcl", name, removalPatterns...)
		return s.NewWorkspace(s.createNomadTokenEnv(certificatePolicy, servicePolicy), consulToken)
	}
	blog := testCA.Issue("blog.test")
	shop, renewed := testCA.Issue("shop.test", "db.test"), testCA.Issue("shop.test", "db.test")

	// A token that can read only its own certificate's variables cannot check for conflicting claims.
	s.requireDiagnostic(newTeamWorkspace("blog", `path "[^"]*\*" \{[^}]*\}`).Write(s.formatCertificate("blog", blog)).
		TryRun("apply").Errors,
		"Permission denied", certificate.MetadataPrefix(s.job)+"*")

	jobPolicy := s.readCertificatePolicy("nomad-job-certificates.hcl", "")
	blogWorkspace := newTeamWorkspace("blog").Write(s.formatCertificate("blog", blog, `timeouts = { create = "5s" }`))
	notLoadedError := s.requireDiagnostic(blogWorkspace.TryRun("apply").Errors, "Certificate was not loaded", "nomad acl policy apply",
		"The change was rolled back.")
	_, rules, _ := strings.Cut(jobPolicy, "\n")
	if !strings.Contains(strings.Join(strings.Fields(notLoadedError.Detail), " "), strings.Join(strings.Fields(rules), " ")) {
		t.Errorf("the error does not contain the documented policy:\n%s", notLoadedError)
	}
	s.requireStoredCertificate("blog", testenv.IssuedCertificate{})
	_, err := s.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: "certificates", Rules: jobPolicy,
		JobACL: &nomad.JobACL{Namespace: "default", JobID: s.job}}, nil)
	fixture.NoError(t, err)

	log := filepath.Join(t.TempDir(), "terraform.log")
	services := s.formatWebService("shop", "shop.test", s.startWebBackend("shop")) +
		s.formatWebService("db", "db.test", formatDestination(s.AddBackend("db")), `protocol = "tcp"`, `tls = "terminate"`)
	shopWorkspace := newTeamWorkspace("shop").Write(s.formatWriteOnlyCertificate("shop", shop) + services)
	shopWorkspace.CLI = fixture.RequireProgram(t, program.TerraformWithQuery) // Needed for write-only attributes.
	shopWorkspace.Env = append(shopWorkspace.Env, "TF_VAR_key="+shop.KeyPEM, "TF_LOG=trace", "TF_LOG_PATH="+log)
	blogWorkspace.Write(s.formatCertificate("blog", blog) + s.formatWebService("blog", "blog.test", s.startWebBackend("blog")))

	s.requireNoRestart(func() {
		for _, run := range []*tf.Run{blogWorkspace.Start("apply"), shopWorkspace.Start("apply")} {
			expectNoWarnings(t, run.Wait())
			fixture.NoError(t, run.Wait().Err)
		}
		s.requirePresentedCertificate(s.https, "blog.test", blog)
		s.requirePresentedCertificate(s.https, "shop.test", shop)
		for _, node := range s.Nodes() {
			verifyingClient := webClient{addr: node.Address(s.https), tls: &tls.Config{RootCAs: testCA.Roots}}
			got := fmt.Sprint(verifyingClient.get(t.Context(), "https://blog.test/a"),
				verifyingClient.get(t.Context(), "https://shop.test/b"))
			if got != "blog /a shop /b" {
				t.Errorf("%s with certificate verification: got %q, expected \"blog /a shop /b\"", node.Name, got)
			}
		}
		s.expectResponses(s.sharedPorts, map[string]string{"http://blog.test/a": fmt.Sprintf("301 https://blog.test:%d/a", s.https),
			"https://other.test/": "404"})

		// A mismatched key, a missing key or Go template syntax in one variable must not affect other certificates.
		s.writeCertificateVariable("mismatched", testCA.Issue("bad.test").ChainPEM, blog.KeyPEM)
		s.writeCertificateVariable("mangled", "{{ \"\x7f", "}}")
		s.writeCertificateVariable("keyless", testCA.Issue("keyless.test").ChainPEM, "")
		checkConnectionsOpen := s.openTLSConnections("db.test")
		stopHandshakes := s.startHandshakeLoop("blog.test", "shop.test")
		shopWorkspace.Env = append(shopWorkspace.Env, "TF_VAR_key="+renewed.KeyPEM)
		shopWorkspace.Write(s.formatWriteOnlyCertificate("shop", renewed) + services)
		s.requirePlan(shopWorkspace, "update ingress_certificate.shop")
		expectNoWarnings(t, shopWorkspace.Apply(tf.PlanFile))
		s.requirePresentedCertificate(s.https, "shop.test", renewed)
		s.requirePresentedCertificate(s.https, "bad.test", testenv.IssuedCertificate{})
		checkConnectionsOpen()
		stopHandshakes()

		blogWorkspace.Destroy()
		s.requireStoredCertificate("blog", testenv.IssuedCertificate{})
		s.requirePresentedCertificate(s.https, "blog.test", testenv.IssuedCertificate{})
	})

	plan, err := zip.OpenReader(filepath.Join(shopWorkspace.Dir, tf.PlanFile))
	fixture.NoError(t, err)
	defer plan.Close()
	jobVersions, _, _, err := s.Nomad.Jobs().Versions(s.job, false, nil)
	fixture.NoError(t, err)
	for description, text := range map[string]string{
		"the job": string(jobspec.Encode(jobVersions)), "Terraform's log": readTextFile(t, log),
		"the plan":     readMatchingFiles(t, plan, "tf[ps]*"),
		"the state":    readMatchingFiles(t, os.DirFS(shopWorkspace.Dir), "*.tfstate*"),
		"a task's log": readMatchingFiles(t, os.DirFS(s.Nodes()[0].Dir), "nomad/alloc/*/alloc/logs/*.std*.[0-9]"),
	} {
		s.assertNoPrivateKeys(description, text, blog, shop, renewed)
	}
}

// readMatchingFiles returns the concatenated contents of the files that match the glob pattern.
func readMatchingFiles(t *testing.T, files fs.FS, pattern string) string {
	names, err := fs.Glob(files, pattern)
	fixture.NoError(t, err)
	var all strings.Builder
	for _, name := range names {
		text, err := fs.ReadFile(files, name)
		fixture.NoError(t, err)
		all.Write(text)
	}
	return all.String()
}

// openTLSConnections opens one TLS connection per node to the echo backend at host, and returns a function that checks
// that each connection still works.
func (s webJob) openTLSConnections(host string) (checkConnections func()) {
	var probes []func() error
	for _, node := range s.Nodes() {
		conn, err := dialVerified(s.t.Context(), node.Address(s.https), host)
		fixture.NoError(s.t, err)
		s.t.Cleanup(func() { _ = conn.Close() })
		lines := bufio.NewReader(conn)
		_, err = lines.ReadString('\n')
		fixture.NoError(s.t, err)
		probes = append(probes, func() error {
			_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
			_, _ = fmt.Fprintln(conn, "still there?") // A write error also fails the read.
			_, err := lines.ReadString('\n')
			return err
		})
	}
	return func() {
		for _, probe := range probes {
			fixture.NoError(s.t, probe())
		}
	}
}

// startHandshakeLoop repeats TLS handshakes for hosts on every node until stop is called. A failed handshake fails the
// test.
func (s webJob) startHandshakeLoop(hosts ...string) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var clients sync.WaitGroup
	for _, node := range s.Nodes() {
		clients.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				if _, err := getPresentedFingerprint(ctx, node.Address(s.https), hosts[i%len(hosts)]); err != nil && ctx.Err() == nil {
					s.t.Errorf("handshake %d on %s: %v", i, node.Name, err)
					return
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	s.t.Cleanup(clients.Wait)
	return func() { cancel(); clients.Wait() }
}

func TestAccCertificate_MissingJobPolicy(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	forEachPoolKind(t, testMissingJobPolicy)
}

func testMissingJobPolicy(t *testing.T, kind string) {
	s := newWebJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Secure: true}), kind)
	pair := testCA.Issue("a.test")
	w := s.NewWorkspace().Write(s.formatCertificate("a", pair, `timeouts = { create = "2h" }`))
	s.requireDiagnostic(w.TryRun("apply").Errors, "Certificate was not loaded", "has not loaded the certificates",
		"The change was rolled back.")
	s.requireStoredCertificate("a", testenv.IssuedCertificate{})

	w.Write(s.formatCertificate("a", pair, "wait = false")).Apply()
	w.Write(s.formatCertificate("a", pair)).Apply()
	s.requireDiagnostic(w.RequireEmptyPlan().Warnings, "Certificates are not loaded on every node", "nomad acl policy apply")
	// The failing certificate check must not block changes to other resources.
	s.allowPool()
	expectNoWarnings(t, s.NewWorkspace().Write(s.formatWebService("b", "b.test", s.startWebBackend("b"))).Apply())
}

func TestAccCertificate_AtCountAndSizeLimits(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	forEachPoolKind(t, testAtCountAndSizeLimits)
}

func testAtCountAndSizeLimits(t *testing.T, kind string) {
	s := newWebJob(t, startDedicatedNode(t), kind)
	// Each certificate has 38 DNS names, so that the total size also approaches certificate.MaxBytes.
	issueCertificate := func(i int) testenv.IssuedCertificate {
		names := []string{fmt.Sprintf("host%d.example.test", i)}
		for j := range 37 {
			names = append(names, fmt.Sprintf("%040d.%03d.test", j, i))
		}
		return testCA.IssueFromTemplate(x509.Certificate{DNSNames: names}, nil)
	}
	wildcard := testCA.Issue("*.example.test")
	pairs := []testenv.IssuedCertificate{wildcard}
	blocks := []string{s.formatCertificate("wild", wildcard)}
	size := 0
	for i := 1; i < certificate.MaxCount; i++ {
		pairs = append(pairs, issueCertificate(i))
		blocks = append(blocks, s.formatCertificate(fmt.Sprint("c", i), pairs[i]))
		size += len(pairs[i].ChainPEM + pairs[i].KeyPEM)
	}
	if size < certificate.MaxBytes*9/10 {
		t.Fatalf("got %d bytes of certificates, expected at least 90%% of certificate.MaxBytes", size)
	}
	w := s.NewWorkspace().Write(strings.Join(blocks, ""))
	w.Apply()
	s.requireDiagnostic(s.NewWorkspace().Write(s.formatCertificate("more", testCA.Issue("more.test"))).TryRun("apply").Errors,
		"Certificate storage is full", "100")

	pairs[1] = issueCertificate(1)
	blocks[1] = s.formatCertificate("c1", pairs[1])
	w.Write(strings.Join(blocks, "")).Apply()
	for _, port := range []int{s.https, s.addWebPool("late", kind).https} {
		s.requirePresentedCertificate(port, "other.example.test", wildcard)
		for i := 1; i < len(pairs); i++ {
			s.requirePresentedCertificate(port, fmt.Sprintf("host%d.example.test", i), pairs[i])
		}
	}
}

func TestAccCertificate_RenewalUnderDockerInNamespace(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	forEachPoolKind(t, testRenewalUnderDockerInNamespace)
}

func testRenewalUnderDockerInNamespace(t *testing.T, kind string) {
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Docker: true}))
	_, err := s.Nomad.Namespaces().Register(&nomad.Namespace{Name: "edge"}, nil)
	fixture.NoError(t, err)
	s.job += ".eu" // A dot is not valid in a Nomad variable path.
	w := s.NewWorkspace("NOMAD_NAMESPACE=edge")
	platform := s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q", s.job), []string{`sidecar = { proxy = "builtin" }`}) +
		s.formatPool("main", kind, "https_port = 443", afterJob)
	platform = strings.Replace(platform, s.formatPoolIdentity("main"), "edge-main", 1)
	for range 2 {
		pair := testCA.Issue("a.test")
		w.Write(platform + s.formatCertificate("a", pair, "depends_on = [ingress_pool.main]")).Apply()
		s.requirePresentedCertificate(443, "a.test", pair)
	}
	expectNoWarnings(t, w.RequireEmptyPlan())
	w.Destroy()
}
