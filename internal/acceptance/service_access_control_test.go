package acceptance

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const dropsAccessControl = "Service would drop access control"

// accessControlConfig ends with its routers, so that a test can append one.
const accessControlConfig = `
tls:
  options:
    mtls: {clientAuth: {clientAuthType: RequireAndVerifyClientCert, caFiles: [%q]}}
http:
  middlewares:
    sso: {forwardAuth: {address: "http://%s", authResponseHeaders: [Remote-User]}}
    login: {basicAuth: {users: ["ann:` + secretHash + `"]}}
  services:
    pay: {loadBalancer: {servers: [{url: "http://%s"}]}}
  routers:
    pay: {rule: 'Host("file.pay.test")', service: pay, tls: {options: mtls}}
`

// serveSignOn is a forwardAuth server, which admits the requests of newSignedInClient.
func serveSignOn(writer http.ResponseWriter, request *http.Request) {
	if request.Header.Get("Cookie") != "session=ann" {
		writer.WriteHeader(http.StatusUnauthorized)
		return
	}
	writer.Header().Set("Remote-User", "ann")
}

func newSignedInClient() webClient { return webClient{header: http.Header{"Cookie": {"session=ann"}}} }

// issueKeyPair returns a certificate of testAuthority, for a client or a server.
func issueKeyPair(t *testing.T, name string) tls.Certificate {
	issued := testCA.Issue(name)
	pair, err := tls.X509KeyPair([]byte(issued.ChainPEM), []byte(issued.KeyPEM))
	fixture.NoError(t, err)
	return pair
}

func newCertifiedClient(t *testing.T) webClient {
	return webClient{tls: &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{issueKeyPair(t, "client")}}}
}

// newTeamWorkspace returns a workspace with the documented service policies, which cannot read dynamic_config.
func (p taggedPool) newTeamWorkspace() *fixture.Workspace {
	return p.NewWorkspace(p.createNomadTokenEnv(p.readPolicy("nomad-route.hcl")),
		p.createConsulTokenEnv(p.readPolicy("consul-service.hcl")))
}

func TestAccService_AccessControl(t *testing.T) {
	t.Parallel()
	p := newTaggedPool(t, fixture.Start(t, testenv.Options{Nodes: 1, Secure: true, ClientConfig: testenv.NoCNI}))
	signOnAddress, err := p.StartHTTPServer(t.Context(), http.HandlerFunc(serveSignOn))
	fixture.NoError(t, err)
	config := fmt.Sprintf(accessControlConfig, testCA.RootPEM, signOnAddress, p.startUnregisteredBackend("pay"))
	p.writePool(config).Apply()

	p.runSubtest("TagCannotSkipAllowList", testTagCannotSkipAllowList)
	p.runSubtest("ServiceAfterFileRouterWithClientCertificate", func(t *testing.T, p taggedPool) {
		testServiceAfterClientCertificateRouter(t, p, "file")
	})
	p.runSubtest("ServiceAfterTaggedRouterWithClientCertificate", func(t *testing.T, p taggedPool) {
		p.addTaggedApp("pay", "http.routers.pay.rule=Host(`tagged.pay.test`)", "http.routers.pay.tls.options=mtls@file")
		testServiceAfterClientCertificateRouter(t, p, "tagged")
	})
	p.runSubtest("TaggedRouterWithClientCertificateAfterService", testTaggedClientCertificateRouterAfterService)
	p.runSubtest("FileRouterWithClientCertificateAfterService", func(t *testing.T, p taggedPool) {
		testFileClientCertificateRouterAfterService(t, p, config)
	})
	p.runSubtest("RedirectRouterCannotSkipLogin", testRedirectRouterCannotSkipLogin)
	p.runSubtest("TakeoverMustNameSignOn", testTakeoverMustNameSignOn)
	p.runSubtest("TakeoverMustExcludeProtectedPath", testTakeoverMustExcludeProtectedPath)
	p.runSubtest("RateLimitSurvivesReloads", testRateLimitSurvivesReloads)
	p.runSubtest("RateLimitCoversPathVariants", testRateLimitCoversPathVariants)
	p.runSubtest("HeaderAliasesAreRemoved", testHeaderAliasesAreRemoved)
	p.runSubtest("TagCannotTakeTCPHost", testTagCannotTakeTCPHost)
	p.runSubtest("MultiLabelWildcardIsReported", testMultiLabelWildcardIsReported)
}

func testTagCannotSkipAllowList(_ *testing.T, p taggedPool) {
	allowedSource := p.SourceAddresses()[1]
	allowList := fmt.Sprintf(`allowed_cidrs = ["%s/32"]`, allowedSource)
	team := p.newTeamWorkspace().Write(p.formatWebService("shop", "shop.test", p.registerDestination("shop"), allowList))
	team.Apply()
	p.addTaggedApp("api", "http.routers.api.rule=Host(`shop.test`) && PathPrefix(`/api`)")
	p.addTaggedApp("blog", "http.routers.blog.rule=Host(`blog.test`) || PathPrefix(`/login`)")

	p.assertResponses(webClient{}, map[string]string{
		"https://shop.test/": "403", "https://shop.test/api": "403", "https://shop.test/login": "403", "https://blog.test/": "blog /",
	})
	p.assertResponses(webClient{sourceIP: allowedSource}, map[string]string{
		"https://shop.test/api": "shop /api", "https://shop.test/login": "shop /login",
	})
	p.requireDiagnostic(team.RequireEmptyPlan().Warnings, "Service shadows other routers", "api@consulcatalog")
}

// testServiceAfterClientCertificateRouter expects a router for <subdomain>.pay.test with the TLS options mtls@file.
func testServiceAfterClientCertificateRouter(t *testing.T, p taggedPool, subdomain string) {
	host, name := subdomain+".pay.test", subdomain+"-docs"
	rootURL, docsURL := "https://"+host+"/", "https://"+host+"/docs"
	destination, team := p.registerDestination(name), p.newTeamWorkspace()

	rejected := team.Write(p.formatWebService(name, host, destination, formatPathPrefix("/docs"))).TryRun("apply")
	p.assertResponses(webClient{}, map[string]string{rootURL: noBackend, docsURL: noBackend})
	p.assertResponses(newCertifiedClient(t), map[string]string{rootURL: "pay /", docsURL: "pay /docs"})
	p.requireDiagnostic(rejected.Errors, dropsAccessControl, "mtls@file")
	p.requireDiagnostic(team.TryRun("plan").Errors, dropsAccessControl)

	team.Write(p.formatWebService(name, host, destination, formatPathPrefix("/docs"), `tls_options = "mtls@file"`)).Apply()
	p.assertResponses(webClient{}, map[string]string{rootURL: noBackend, docsURL: noBackend})
	p.assertResponses(newCertifiedClient(t), map[string]string{rootURL: "pay /", docsURL: name + " /docs"})
}

// Tags are registered without a plan, so only the per-request certificate check protects the router.
func testTaggedClientCertificateRouterAfterService(_ *testing.T, p taggedPool) {
	p.newTeamWorkspace().Write(p.formatWebService("manual", "late-tag.pay.test", p.registerDestination("manual"),
		formatPathPrefix("/docs"))).Apply()
	p.addTaggedApp("late", "http.routers.late.rule=Host(`late-tag.pay.test`)", "http.routers.late.tls.options=mtls@file")
	p.assertResponses(webClient{}, map[string]string{"https://late-tag.pay.test/": noBackend})
}

func testFileClientCertificateRouterAfterService(_ *testing.T, p taggedPool, config string) {
	p.newTeamWorkspace().Write(p.formatWebService("guide", "late-file.pay.test", p.registerDestination("guide"),
		formatPathPrefix("/docs"))).Apply()
	const router = `    late: {rule: 'Host("late-file.pay.test")', service: pay, tls: {options: mtls}}`
	rejected := p.writePool(config + router).TryRun("apply")
	p.assertResponses(webClient{}, map[string]string{
		"https://late-file.pay.test/": noBackend, "https://late-file.pay.test/docs": "guide /docs",
	})
	p.requireDiagnostic(rejected.Errors, "Router conflicts with a service", "late-file.pay.test")
	p.requireDiagnostic(p.platform.TryRun("plan").Errors, "Router conflicts with a service")
}

// Traefik orders routers of equal priority randomly, so each host is an independent sample.
func testRedirectRouterCannotSkipLogin(_ *testing.T, p taggedPool) {
	tags := []string{"http.middlewares.https.redirectscheme.scheme=https", "http.middlewares.auth.basicauth.users=ann:" + secretHash}
	expectedByURL := map[string]string{
		"http://forum-0.test/": "302 https://forum-0.test/", addCredentials("ann", "https://forum-0.test/"): "forum /",
	}
	for index := range 20 {
		// The names of the two routers sort in both orders.
		redirect, secure := fmt.Sprintf("http.routers.%c%d.", "az"[index%2], index), fmt.Sprintf("http.routers.m%d.", index)
		rule := fmt.Sprintf("rule=Host(`forum-%d.test`)", index)
		tags = append(tags, redirect+rule, redirect+"middlewares=https", secure+rule, secure+"tls=true", secure+"middlewares=auth")
		expectedByURL[fmt.Sprintf("https://forum-%d.test/", index)] = "401"
	}
	p.addTaggedApp("forum", tags...)
	p.assertResponses(webClient{}, expectedByURL)
}

func testTakeoverMustNameSignOn(_ *testing.T, p taggedPool) {
	const url = "https://wiki.test/"
	p.addTaggedApp("old-wiki", "http.routers.wiki.rule=Host(`wiki.test`)", "http.routers.wiki.middlewares=sso@file")
	destination, team := p.registerDestination("wiki"), p.newTeamWorkspace()

	rejected := team.Write(p.formatWebService("wiki", "wiki.test", destination)).TryRun("apply")
	p.assertResponses(webClient{}, map[string]string{url: "401"})
	p.requireDiagnostic(rejected.Errors, dropsAccessControl, "sso@file")

	team.Write(p.formatWebService("wiki", "wiki.test", destination, formatMiddlewares("sso@file"))).Apply()
	p.assertResponses(webClient{}, map[string]string{url: "401"})
	p.assertResponses(newSignedInClient(), map[string]string{url: "wiki /"})
}

func testTakeoverMustExcludeProtectedPath(_ *testing.T, p taggedPool) {
	p.addTaggedApp("admin", "http.routers.admin.rule=Host(`crm.test`) && PathPrefix(`/admin`)", "http.routers.admin.middlewares=sso@file")
	destination, team := p.registerDestination("crm"), p.newTeamWorkspace()

	rejected := team.Write(p.formatWebService("crm", "crm.test", destination, "excluded_path_prefixes = []")).TryRun("apply")
	p.assertResponses(webClient{}, map[string]string{"https://crm.test/admin": "401"})
	p.requireDiagnostic(rejected.Errors, dropsAccessControl, "sso@file")

	team.Write(p.formatWebService("crm", "crm.test", destination, `excluded_path_prefixes = ["/admin"]`)).Apply()
	p.assertResponses(webClient{}, map[string]string{
		"https://crm.test/": "crm /", "https://crm.test/admin": "401", "https://crm.test/administrator": "401",
	})
	p.assertResponses(newSignedInClient(), map[string]string{"https://crm.test/admin": "admin /admin"})
}

// assertRateLimit requests urls in turn for duration, and expects them to share one bucket of rate_limit = 5.
func (p taggedPool) assertRateLimit(duration time.Duration, urls ...string) {
	p.t.Helper()
	const average = 5
	countByStatus := map[int]int{}
	start := time.Now()
	for index := 0; time.Since(start) < duration; index++ {
		countByStatus[p.getURL(webClient{}, urls[index%len(urls)]).status]++
		time.Sleep(10 * time.Millisecond)
	}
	maximum := average + int(time.Since(start).Seconds()*average)
	if count := countByStatus[http.StatusOK]; count > maximum || count < maximum/2 {
		p.t.Errorf("%d requests passed, expected %d to %d; the counts by status are %v", count, maximum/2, maximum, countByStatus)
	}
	if len(countByStatus) != 2 || countByStatus[http.StatusTooManyRequests] == 0 {
		p.t.Errorf("the counts by status are %v, expected 200 and 429", countByStatus)
	}
}

func testRateLimitSurvivesReloads(t *testing.T, p taggedPool) {
	const duration, changeInterval = 10 * time.Second, 200 * time.Millisecond
	p.newTeamWorkspace().Write(p.formatWebService("limited", "limited.test", p.registerDestination("limited"), "rate_limit = 5") +
		p.formatWebService("churn", "churn.test", p.registerDestination("churn"))).Apply()

	addresses := []string{p.startUnregisteredBackend("blue"), p.startUnregisteredBackend("green")}
	observedChanges, lastBackend := 0, "churn"
	var churn sync.WaitGroup
	churn.Go(func() {
		for index, start := 0, time.Now(); time.Since(start) < duration; index++ {
			if err := p.registerInstance("churn", addresses[index%2]); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(changeInterval)
			if backend := p.getURL(webClient{}, "https://churn.test/").request.Backend; backend != lastBackend {
				observedChanges, lastBackend = observedChanges+1, backend
			}
		}
	})
	p.assertRateLimit(duration, "https://limited.test/")
	churn.Wait()
	if observedChanges < 2 {
		t.Errorf("the pool loaded %d instance changes, too few to test reloads", observedChanges)
	}
}

func testRateLimitCoversPathVariants(_ *testing.T, p taggedPool) {
	destination := p.registerDestination("search")
	p.newTeamWorkspace().Write(p.formatWebService("search", "search.test", destination) +
		p.formatWebService("query", "search.test", destination, formatPathPrefix("/query"), "rate_limit = 5")).Apply()
	p.assertRateLimit(3*time.Second, "https://search.test/query", "https://search.test/QUERY", "https://search.test/query;x")
}

func testHeaderAliasesAreRemoved(t *testing.T, p taggedPool) {
	destination := p.registerDestination("cgi")
	p.newTeamWorkspace().Write(p.formatWebService("cleared", "cleared.test", destination, `request_headers = { Remote-User = "" }`) +
		p.formatWebService("sign-on", "sign-on.test", destination, formatMiddlewares("sso@file"))).Apply()
	p.addTaggedApp("php", "http.routers.php.rule=Host(`php.test`)", "http.routers.php.middlewares=sso@file")

	client := newSignedInClient()
	for _, name := range []string{"Remote-User", "Remote_User", "remote.user", "Other_Header"} {
		client.header.Set(name, "forged")
	}
	for host, expectedUser := range map[string]string{"cleared.test": "", "sign-on.test": "ann", "php.test": "ann"} {
		reply := p.getURL(client, "https://"+host+"/")
		header := reply.request.Header
		if header.Get("Remote-User") != expectedUser || header.Get("Other_Header") == "" {
			t.Errorf("%s returns %q with the headers %v, expected Remote-User %q and Other_Header", host, reply, header, expectedUser)
		}
		for _, alias := range []string{"Remote_User", "remote.user"} {
			if header.Get(alias) != "" {
				t.Errorf("%s reaches the backend of %s", alias, host)
			}
		}
	}
}

// Both backends serve HTTP, which the pool does not parse, so that each response identifies its backend.
func testTagCannotTakeTCPHost(t *testing.T, p taggedPool) {
	vaultAddress, err := p.StartHTTPServer(t.Context(), newEchoHandler("vault"), issueKeyPair(t, "vault.test"))
	fixture.NoError(t, err)
	p.newTeamWorkspace().Write(p.formatWebService("db", "db.test", p.registerDestination("db"), `protocol = "tcp"`) +
		p.formatWebService("vault", "vault.test", fmt.Sprintf("destination_addresses = [%q]", vaultAddress), `tls = "passthrough"`,
			shortTimeouts)).Apply()
	expectedByURL := map[string]string{"https://db.test/": "db /", "https://vault.test/": "vault /"}
	p.expectResponses(p.sharedPorts, expectedByURL)

	p.addTaggedApp("web", "http.routers.db.rule=Host(`db.test`)", "http.routers.vault.rule=Host(`vault.test`) || Host(`web.test`)")
	expectedByURL["https://web.test/"] = "web /"
	p.assertResponses(webClient{}, expectedByURL)
}

// Only Traefik 3.8 and later match such a host, so this asserts on the plan alone.
func testMultiLabelWildcardIsReported(t *testing.T, p taggedPool) {
	p.addTaggedApp("tenants", "http.routers.tenants.rule=Host(`**.example.com`)", "http.routers.tenants.middlewares=login@file")
	result := p.newTeamWorkspace().Write(p.formatWebService("tenant", "a.b.example.com", p.registerDestination("tenant"))).TryRun("plan")
	namesRouter := func(d tf.Diagnostic) bool { return strings.Contains(d.Detail, "tenants@consulcatalog") }
	if !slices.ContainsFunc(slices.Concat(result.Errors, result.Warnings), namesRouter) {
		t.Errorf("no diagnostic names the router tenants@consulcatalog:\n%s", result)
	}
}

func TestAccPool_InvalidDefaultTLSOptions(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	const secureURL, plainURL = "https://secure.test/", "http://plain.test/"
	const configFormat = "tls: {options: {default: {curvePreferences: [%s], clientAuth: {caFiles: [%q]}}}}"
	validConfig := fmt.Sprintf(configFormat, "CurveP256", testCA.RootPEM)
	invalidConfig := fmt.Sprintf(configFormat, "P-256", testCA.RootPEM)
	p := newTaggedPool(t, startDedicatedNode(t))
	p.writePool(validConfig).Apply()
	destination := p.registerDestination("app")
	p.NewWorkspace().Write(p.formatWebService("secure", "secure.test", destination) +
		p.formatWebService("plain", "plain.test", destination, `tls = "none"`)).Apply()
	p.addTaggedApp("tagged", "http.routers.tagged.rule=Host(`tagged.test`)")
	denied := map[string]string{secureURL: noBackend, "https://tagged.test/": noBackend}
	p.assertResponses(webClient{}, denied)

	// The change of memory starts an allocation that has no earlier configuration to fall back to.
	oldID := p.listPoolAllocations()[0].ID
	p.writePool(invalidConfig, "wait = false", "memory = 300").Apply()
	fixture.WaitUntil(t, func() error {
		for _, allocation := range p.listPoolAllocations() {
			if allocation.ID == oldID && allocation.ClientStatus == "running" {
				return fmt.Errorf("the allocation %s has not stopped", oldID)
			}
		}
		return nil
	})
	p.waitForResponse(plainURL, "app /")
	p.waitForTaggedApp("tagged")
	p.assertResponses(webClient{}, denied)

	p.writePool(validConfig, "memory = 300").Apply()
	p.assertResponses(newCertifiedClient(t), map[string]string{secureURL: "app /", "https://tagged.test/": "tagged /"})
	p.assertResponses(webClient{}, denied)
}
