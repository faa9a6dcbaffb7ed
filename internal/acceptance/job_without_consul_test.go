package acceptance

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const nomadServiceProvider = `service_provider = "nomad"`

// A nomadOnlyJob is a job with the pool "main" on a cluster that has no Consul.
type nomadOnlyJob struct {
	webJob
	// consulEnv names a server that only counts its requests.
	consulEnv          string
	consulRequestCount *atomic.Int64
	// roots verifies the certificates that the pool presents.
	roots *x509.CertPool
}

func newNomadOnlyJob(t *testing.T, options testenv.Options) nomadOnlyJob {
	options.NoConsul = true
	s := nomadOnlyJob{consulRequestCount: new(atomic.Int64)}
	s.webJob = webJob{newTestJob(t, fixture.Start(t, options)), sharedPorts{fixture.AllocatePort(), fixture.AllocatePort()}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.consulRequestCount.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	s.consulEnv = "CONSUL_HTTP_ADDR=" + server.URL
	if options.Secure {
		_, err := s.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{
			Name: "certificates", JobACL: &nomad.JobACL{Namespace: nomad.DefaultNamespace, JobID: s.job},
			Rules: issuerJob{webJob: s.webJob}.readIssuerPolicy("nomad-job-certificates.hcl", ""),
		}, nil)
		fixture.NoError(t, err)
	}
	return s
}

func (s nomadOnlyJob) formatJobAndPool(poolAttributes ...string) string {
	job := fmt.Sprintf("name = %q\ntraefik = { driver = \"raw_exec\", command = %q }", s.job, s.TraefikPath)
	pool := fmt.Sprintf("job = ingress_job.this.name\nname = \"main\"\nhttp_port = %d\nhttps_port = %d\nspare_ports = 1", s.http, s.https)
	return s.formatResource("ingress_job", "this", job, []string{nomadServiceProvider, fastUpdate}) +
		s.formatResource("ingress_pool", "main", pool, poolAttributes)
}

// applyWithoutConsul fails the test if the plan or the apply queries Consul, mentions it, or has an unexpected warning.
func (s nomadOnlyJob) applyWithoutConsul(w *fixture.Workspace, expectedWarnings ...string) {
	s.t.Helper()
	plan := w.Plan()
	text := w.Run("show", "-no-color", tf.PlanFile).Stdout
	applied := w.Apply(tf.PlanFile)
	for _, warning := range slices.Concat(plan.Warnings, applied.Warnings, w.RequireEmptyPlan().Warnings) {
		if text += warning.String(); !slices.Contains(expectedWarnings, warning.Summary) {
			s.t.Errorf("unexpected warning: %s", warning)
		}
	}
	if !strings.Contains(text, "Plan:") || strings.Contains(strings.ToLower(text), "consul") || s.consulRequestCount.Load() > 0 {
		s.t.Errorf("got %d requests to Consul, expected none, and a plan that does not mention it:\n%s", s.consulRequestCount.Load(), text)
	}
}

// registerApp registers an echo backend called <namespace>/<name>.
func (s nomadOnlyJob) registerApp(namespace, name string, tags ...string) {
	address, err := s.StartHTTPServer(s.t.Context(), newEchoHandler(namespace+"/"+name))
	fixture.NoError(s.t, err)
	fixture.NoError(s.t, s.RegisterInNamespace(s.t.Context(), namespace, name, address, tags...))
}

// waitForHTTPS verifies the certificate that the pool presents.
func (s nomadOnlyJob) waitForHTTPS(url, expected string) {
	s.t.Helper()
	client := webClient{addr: s.Nodes()[0].Address(s.https), tls: &tls.Config{RootCAs: s.roots}}
	fixture.WaitUntil(s.t, func() error {
		if got := client.get(s.t.Context(), url).String(); got != expected {
			return fmt.Errorf("%s: got %q, expected %q", url, got, expected)
		}
		return nil
	})
}

func TestAccJobWithoutConsul_ServesTwoNamespaces(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	fixture.RequireProgram(t, program.Pebble)
	t.Parallel()
	s := newNomadOnlyJob(t, testenv.Options{Nodes: 1, Secure: true, ClientConfig: testenv.NoCNI})
	issuer := issuerJob{webJob: s.webJob}.newIssuer("example", testenv.ACMEOptions{})
	s.roots = issuer.ca.Roots
	for _, label := range []string{"blue", "green", "api", "late"} {
		issuer.addRecords(label)
	}
	for _, name := range []string{"blue", "green", "unlisted"} {
		_, err := s.Nomad.Namespaces().Register(&nomad.Namespace{Name: name}, nil)
		fixture.NoError(t, err)
	}
	// Every app has a router, a middleware and a service of the same name. Only that of blue requires a password.
	for namespace, middleware := range map[string]string{
		"blue": "basicauth.users=ann:" + secretHash, "green": "addprefix.prefix=/open", "unlisted": "addprefix.prefix=/open",
	} {
		s.registerApp(namespace, "app", "traefik.enable=true", "traefik.http.routers.app.rule=Host(`"+namespace+".example.test`)",
			"traefik.http.routers.app.middlewares=check@nomad", "traefik.http.middlewares.check."+middleware)
	}
	s.registerApp("green", "api")

	platform := s.NewWorkspace(s.consulEnv).Write(s.formatJobAndPool(`nomad_tags = { namespaces = ["blue", "green"] }`) +
		issuer.formatIssuer("force_destroy = true", "depends_on = [ingress_pool.main]") +
		s.formatWebService("api", "api.example.test", `discovery = "nomad"`, `destination_namespace = "green"`,
			`middlewares = ["check@nomad-blue"]`, "depends_on = ["+issuerResource+"]"))
	s.applyWithoutConsul(platform)
	s.waitForHTTPS("https://green.example.test/", "green/app /open/")
	s.waitForHTTPS("https://ann:secret@blue.example.test/", "blue/app /")
	s.waitForHTTPS("https://blue.example.test/", "401")
	s.waitForHTTPS("https://ann:secret@api.example.test/", "green/api /")
	s.waitForHTTPS("https://api.example.test/", "401")

	t.Log("An app that registers later is served, and one in an unlisted namespace is not.")
	s.registerApp("blue", "late", "traefik.enable=true", "traefik.http.routers.late.rule=Host(`late.example.test`)")
	s.waitForHTTPS("https://late.example.test/", "blue/late /")
	if got := s.getOverHTTP(s.Nodes()[0], "unlisted.example.test", nil).String(); got != "404" {
		t.Errorf("got %q from an unlisted namespace, expected 404", got)
	}

	issuer.requireOrders(map[string]int{"blue": 1, "green": 1, "api": 1, "late": 1})

	t.Log("Import reads every attribute back.")
	for address, id := range map[string]string{
		"ingress_job.this": s.job, "ingress_pool.main": s.job + "/main", "ingress_service.api": s.job + "/api",
	} {
		platform.Run("state", "rm", address)
		platform.Import(address, id)
	}
	platform.RequireEmptyPlan()
	platform.Destroy()
	if count := s.consulRequestCount.Load(); count > 0 {
		t.Errorf("got %d requests to Consul, expected none", count)
	}
}

func TestAccJobWithoutConsul_RejectsSettingsThatNeedConsul(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newNomadOnlyJob(t, testenv.Options{})
	const afterPool = "depends_on = [ingress_pool.main]"
	w := s.NewWorkspace(s.consulEnv)
	for _, test := range []struct{ config, expected string }{
		{s.formatJobAndPool("direct = false"), "a pool with a sidecar"},
		{s.formatJobAndPool("consul_tags = {}"), "consul_tags"},
		{s.formatJobAndPool(`consul_service = "edge"`), "consul_service"},
		{s.formatJobAndPool() + s.formatHTTPService("app", afterPool), `discovery = "mesh"`},
		{s.formatJobAndPool() + s.formatHTTPService("app", afterPool, `discovery = "consul"`), `discovery = "consul"`},
		{s.formatJobAndPool() + s.formatService("app", 3000, afterPool), "a service outside a pool"},
	} {
		if got := w.Write(test.config).RequireError("Setting needs Consul", "plan"); !strings.Contains(got.Detail, test.expected) {
			t.Errorf("got %s, expected it to name %s", got, test.expected)
		}
	}
	w.Write(s.formatJobAndPool()).Apply()
	if count := s.consulRequestCount.Load(); count > 0 {
		t.Errorf("got %d requests to Consul, expected none", count)
	}
	w.Write(strings.Replace(s.formatJobAndPool(), nomadServiceProvider, `service_provider = "consul"`, 1)).
		RequireError("Job not supported", "apply")
}
