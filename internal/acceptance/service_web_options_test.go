package acceptance

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

const isDefault = "default = true"

// performHandshake returns the certificate fingerprint and the ALPN protocol from a TLS handshake with the first node.
// It does not verify the certificate.
func (s webJob) performHandshake(name string, protocols ...string) (fingerprint, protocol string) {
	s.t.Helper()
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, ServerName: name, NextProtos: protocols}}
	conn, err := dialer.DialContext(s.t.Context(), "tcp", s.Nodes()[0].Address(s.https))
	fixture.NoError(s.t, err)
	defer conn.Close()
	secure, _ := conn.(*tls.Conn)
	state := secure.ConnectionState()
	return fmt.Sprintf("%x", sha256.Sum256(state.PeerCertificates[0].Raw)), state.NegotiatedProtocol
}

// expectDefaultCertificate checks whether pair is presented to a client without SNI and to one with an unknown name.
func (s webJob) expectDefaultCertificate(pair testenv.IssuedCertificate, expected bool) {
	s.t.Helper()
	for _, name := range []string{"", "unknown.test"} {
		if got, _ := s.performHandshake(name); (got == pair.Fingerprint) != expected {
			s.t.Errorf("server name %q: got default certificate = %t, expected %t", name, !expected, expected)
		}
	}
}

func TestAccService_RedirectCatchAllAndPathVariants(t *testing.T) {
	runForPoolKinds(t, func(t *testing.T, kind []string) {
		s := newWebJob(t, oneNode.Get(t), append([]string{"public_https_port = 443"}, kind...)...)
		shop, catchAll := s.startWebBackend("shop"), s.startWebBackend("rest")
		wildcard, www := testCA.Issue("*.shop.test", "shop.test"), testCA.Issue("www.shop.test", "shop.test")
		const shopRedirect = `redirect = { to = "https://shop.test" }`
		formatResources := func(redirect string, wildcardAttributes ...string) string {
			return s.formatWebService("shop", "shop.test", shop) +
				s.formatWebService("admin", "shop.test", formatPathPrefix("/admin"), formatBasicAuthUsers("alice"), shop) +
				s.formatWebService("mq", "shop.test", formatPathPrefix("/mq"), "allow_encoded_slash = true", shop) +
				s.formatWebService("www", "www.shop.test", redirect) +
				s.formatWebService("rest", "*", catchAll) + s.formatWebService("db", "db.shop.test", `protocol = "tcp"`, catchAll) +
				s.formatCertificate("wild", wildcard, wildcardAttributes...) + s.formatCertificate("www", www)
		}
		w := s.NewWorkspace().Write(formatResources(shopRedirect, isDefault) + fmt.Sprintf(`
			data "ingress_services" "all" {
			  job        = %q
			  depends_on = [ingress_service.www, ingress_service.rest]
			}
			locals { all = data.ingress_services.all }
			output "listed" {
			  value = jsonencode([local.all.services.www.url, local.all.services.www.redirect_to, local.all.services.www.ready_nodes,
			    local.all.services.rest.url, local.all.pools.main.public_https_port])
			}`, s.job))
		s.requireNoRestart(func() { w.Apply() })
		s.expectResponses(s.sharedPorts, map[string]string{
			"https://www.shop.test/a?b=c":                      "301 https://shop.test/a?b=c",
			"http://shop.test/a":                               "301 https://shop.test/a",
			"https://any.other.test/admin":                     "rest /admin",
			"https://shop.test/Admin":                          "401",
			"https://shop.test/admin;x":                        "401",
			"https://shop.test/mq/..;/admin":                   "403",
			addCredentials("alice", "https://shop.test/Admin"): "shop /Admin",
			"https://shop.test/administer":                     "shop /administer",
			"https://shop.test/mq/queues/%2F/jobs":             "shop /mq/queues/%2F/jobs",
			"https://shop.test/queues/%2F/jobs":                "403",
		})
		reused := webClient{addr: s.Nodes()[0].Address(s.https), tls: &tls.Config{InsecureSkipVerify: true, ServerName: "shop.test"}}
		if got := reused.get(t.Context(), "https://db.shop.test/").String(); got != "421" {
			t.Errorf("TCP service's host over another host's connection: got %q, expected 421", got)
		}
		if _, protocol := s.performHandshake("db.shop.test", "h2", "postgresql"); protocol != "postgresql" {
			t.Errorf("got the ALPN protocol %q from a TCP service, expected postgresql", protocol)
		}
		s.requirePresentedCertificate(s.https, "www.shop.test", www)
		s.requirePresentedCertificate(s.https, "blog.shop.test", wildcard)
		fingerprint, err := getPresentedFingerprint(t.Context(), s.Nodes()[0].Address(s.https), "shop.test")
		if fingerprint != www.Fingerprint && fingerprint != wildcard.Fingerprint {
			t.Errorf("neither certificate is presented for their shared name: %v", err)
		}
		s.expectDefaultCertificate(wildcard, true)
		const expected = `["https://www.shop.test","https://shop.test",1,null,443]`
		if got := fixture.GetOutput[string](w, "listed"); got != expected {
			t.Errorf("ingress_services: got %s, expected %s", got, expected)
		}
		w.RequireEmptyPlan()

		t.Log("Replacing a redirect with a backend and unsetting the default certificate restarts no task.")
		s.requireNoRestart(func() { w.Write(formatResources(shop)).Apply() })
		s.expectResponses(s.sharedPorts, map[string]string{"https://www.shop.test/a": "shop /a"})
		s.expectDefaultCertificate(wildcard, false)
	})
}

// The configuration sets no attribute for these cases, so each result is a default.
func TestAccService_DefaultRequestHandling(t *testing.T) {
	forEachPoolKind(t, testDefaultRequestHandling)
}

func testDefaultRequestHandling(t *testing.T, kind string) {
	c := oneNode.Get(t)
	loadBalancerIP := c.SourceAddresses()[0]
	s := newWebJob(t, c, fmt.Sprintf("forwarded_headers_trusted_cidrs = [%q]", loadBalancerIP), kind)
	shop, hsts := s.startWebBackend("shop"), `response_headers = { Strict-Transport-Security = "max-age=60" }`
	s.NewWorkspace().Write(s.formatWebService("shop", "shop.test", shop) +
		s.formatWebService("admin", "shop.test", formatPathPrefix("/admin"), formatBasicAuthUsers("alice"), hsts, shop) +
		s.formatWebService("db", "db.shop.test", `protocol = "tcp"`, shop) +
		s.formatWebService("own", "own.shop.test", `tls = "passthrough"`, shop)).Apply()

	httpsAddress, httpAddress := s.Nodes()[0].Address(s.https), s.Nodes()[0].Address(s.http)
	direct := webClient{addr: httpsAddress}
	untrusted := webClient{addr: httpAddress, sourceIP: c.SourceAddresses()[1], header: http.Header{"X-Forwarded-Proto": {"https"}}}
	loadBalanced := webClient{addr: httpAddress, sourceIP: loadBalancerIP, header: untrusted.header}
	reused := webClient{addr: httpsAddress, tls: &tls.Config{InsecureSkipVerify: true, ServerName: "shop.test"}}
	for description, request := range map[string]struct {
		client        webClient
		url, expected string
	}{
		"another letter case":                  {direct, "https://shop.test/Admin", "401"},
		"an encoded slash":                     {direct, "https://shop.test/queues/%2F/jobs", "403"},
		"a load balancer that terminates TLS":  {loadBalanced, "http://shop.test/a", "shop /a"},
		"a load balancer, with access control": {loadBalanced, "http://shop.test/admin", "401"},
		"an untrusted X-Forwarded-Proto":       {untrusted, "http://shop.test/a", fmt.Sprintf("301 https://shop.test:%d/a", s.https)},
		"a connection to another host":         {reused, "https://own.shop.test/", "421"},
	} {
		if got := request.client.get(t.Context(), request.url).String(); got != request.expected {
			t.Errorf("%s: got %q, expected %q", description, got, request.expected)
		}
	}
	if got := direct.get(t.Context(), "https://shop.test/admin").header; got.Get("Strict-Transport-Security") != "max-age=60" {
		t.Errorf("got the headers %v on a 401 response, expected Strict-Transport-Security", got)
	}
	if _, protocol := s.performHandshake("db.shop.test", "h2", "postgresql"); protocol != "postgresql" {
		t.Errorf("got the ALPN protocol %q from a TCP service, expected postgresql", protocol)
	}
	s.NewWorkspace().Write(s.formatCertificate("wild", testCA.Issue("*.shop.test", "shop.test")) +
		s.formatCertificate("www", testCA.Issue("www.shop.test", "shop.test"))).Apply()
}

func TestAccService_OptionalWebSettingsImportAndDrift(t *testing.T) {
	forEachPoolKind(t, testOptionalSettingsImportAndDrift)
}

func testOptionalSettingsImportAndDrift(t *testing.T, kind string) {
	s := newWebJob(t, controlPlane.Get(t), kind)
	w, pair := s.NewWorkspace(), testCA.Issue("a.test")
	edge := s.formatPool("edge", kind, "spare_ports = 0", fmt.Sprint("https_port = ", fixture.AllocatePort()), "public_https_port = 443",
		`constraints = [{ attribute = "$${node.class}", value = "edge" }]`)
	config := edge + s.formatWebService("www", "*", `redirect = { to = "HTTPS://A.test/", permanent = false }`,
		"allow_encoded_slash = true") +
		s.formatCertificate("a", pair, isDefault)
	w.Write(config).Apply()
	w.RequireEmptyPlan()

	imported := s.NewWorkspace().Write(strings.Replace(config, "HTTPS://A.test/", "https://a.test", 1))
	for _, address := range []string{"ingress_pool.edge", "ingress_service.www", "ingress_certificate.a"} {
		_, name, _ := strings.Cut(address, ".")
		imported.Import(address, s.job+"/"+name)
	}
	if got := getStateAttribute(imported, "ingress_certificate.a", "default"); got != "true" {
		t.Errorf("got default = %s on the imported certificate, expected true", got)
	}
	s.requireNoJobWrite(func() { imported.Apply() })

	second := s.NewWorkspace().Write(s.formatCertificate("b", testCA.Issue("b.test"), isDefault))
	s.requireDiagnostic(second.TryRun("apply").Errors, "Job already has a default certificate", `certificate "a"`)

	t.Log("Manual edits are detected as drift.")
	s.editPoolManually("edge", func(g *nomad.TaskGroup) { g.Constraints = nil })
	s.writeCertificateVariable("a", pair.ChainPEM, pair.KeyPEM)
	s.requirePlan(w, "update ingress_certificate.a", "update ingress_pool.edge")
	w.Apply()
	w.RequireEmptyPlan()

	w.Destroy()
}

func TestAccPool_SharedPortOnDisjointNodes(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	runForPoolKinds(t, func(t *testing.T, kind []string) {
		s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 2})).register(useDedicatedPortRange)
		first, second := s.Nodes()[0], s.Nodes()[1]
		ports := sharedPorts{http: fixture.AllocatePort()}
		formatConstrainedPool := func(name, operator, node string) string {
			return s.formatPool(name, append([]string{"spare_ports = 0", fmt.Sprint("http_port = ", ports.http),
				fmt.Sprintf(`constraints = [{ attribute = "$${node.unique.name}", operator = %q, value = %q }]`, operator,
					node)}, kind...)...)
		}
		east, west := s.NewWorkspace().Write(formatConstrainedPool("east", "=", first.Name)), s.NewWorkspace()
		east.Apply()

		s.requireDiagnostic(west.Write(formatConstrainedPool("west", "=", first.Name)).TryRun("apply").Errors, "Port already in use",
			`pool "east"`)
		s.requireDiagnostic(west.Write(formatConstrainedPool("west", "!=", second.Name)).TryRun("apply").Errors, "Port already in use",
			"pool-east", first.Name)
		expectNoWarnings(t, west.Write(formatConstrainedPool("west", "!=", first.Name)).Apply())

		formatService := func(name string) string {
			return s.formatPooledService(name, name, formatHosts("app.test"), `tls = "none"`, s.startWebBackend(name))
		}
		team := s.NewWorkspace().Write(formatService("east") + formatService("west"))
		expectNoWarnings(t, team.Apply())
		expectBothPoolsServe := func() {
			t.Helper()
			got := fmt.Sprint(ports.getFromNode(t.Context(), first, "http://app.test/"),
				ports.getFromNode(t.Context(), second, "http://app.test/"))
			if got != "east / west /" {
				t.Errorf("got %q from the two nodes, expected %q", got, "east / west /")
			}
		}
		expectBothPoolsServe()
		for _, w := range []*fixture.Workspace{east, west, team} {
			expectNoWarnings(t, w.RequireEmptyPlan())
		}

		s.requireDiagnostic(west.Write(formatConstrainedPool("west", "regexp", ".")).TryRun("apply").Errors, "Port already in use")
		expectBothPoolsServe()
	})
}
