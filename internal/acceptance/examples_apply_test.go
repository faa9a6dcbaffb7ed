package acceptance

import (
	"crypto/tls"
	"errors"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// The larger examples are applied by the tests of their features, such as consul_join and migration.

var placeholderAddressPattern = regexp.MustCompile(`\b10(\.\d+){3}[^\d/]|example\.com`)

// readExample returns the contents of examples/<file> after applying replacements, which are old, new pairs. It stops
// the test if a placeholder address remains.
func readExample(t *testing.T, file string, replacements ...string) string {
	t.Helper()
	text := strings.NewReplacer(replacements...).Replace(readTextFile(t, getRepositoryPath(t, "examples", file)))
	if remaining := placeholderAddressPattern.FindString(text); remaining != "" {
		t.Fatalf("%s contains the address %s, which is outside the test environment", file, remaining)
	}
	return text
}

// runImports runs each line of script, which must be a `terraform import` command, in w.
func runImports(w *fixture.Workspace, script string) {
	for command := range strings.Lines(script) {
		w.Run(strings.Fields(command)[1:]...)
	}
}

func TestAccExamples_DemoAndDataSource(t *testing.T) {
	t.Parallel()
	fixture.RequireProgram(t, program.Pebble)
	c := startDedicatedNode(t)
	hello := c.AddBackend("hello")
	newAgent := fixture.StartConsul(t, testenv.ConsulOptions{Host: c.SourceAddresses()[0], Config: slowGossip})
	ca, err := c.StartACMEServer(t.Context(), testenv.ACMEOptions{HTTPPort: 80})
	fixture.NoError(t, err)
	demo := c.NewWorkspace("TF_VAR_acme_directory_url="+ca.DirectoryURL, "TF_VAR_acme_ca_pem="+ca.CAPEM,
		"TF_VAR_traefik_path="+c.TraefikPath,
		"TF_VAR_new_agent="+newAgent.URL(), "TF_VAR_consul_server="+c.ConsulServer.LAN())
	fixture.NoError(t, os.CopyFS(demo.Dir, os.DirFS(getRepositoryPath(t, "examples", "demo"))))
	apps := []string{"blog", "shop"}
	c.AddHTTPBackend("shop", newEchoHandler("shop"))
	blog, err := c.StartHTTPServer(t.Context(), newEchoHandler("blog"))
	fixture.NoError(t, errors.Join(err, c.RegisterInConsul(t.Context(), "blog", blog)))
	for _, app := range apps {
		fixture.NoError(t, ca.AddHost(t.Context(), app+".example.test", c.Nodes()[0].Host))
	}

	expectNoWarnings(t, demo.Apply())
	expectNoWarnings(t, demo.RequireEmptyPlan())
	port := fixture.GetOutput[int](demo, "port")
	node := c.Nodes()[0]
	c.RequireReachable(port, hello)
	for _, app := range apps {
		verifyingClient := webClient{addr: node.Address(443), tls: &tls.Config{RootCAs: ca.Roots}}
		if got := verifyingClient.get(t.Context(), "https://"+app+".example.test/").String(); got != app+" /" {
			t.Errorf("%s: got %q, expected %q", app, got, app+" /")
		}
	}
	fixture.NoError(t, checkAliveMembers(newAgent, c.ConsulServer, node.Consul))

	reader := c.NewWorkspace().Write(readExample(t, "data-sources/ingress_services/data-source.tf"))
	reader.Apply()
	type listener struct {
		Port    int
		Targets []string
	}
	expected := map[string]listener{hello: {port, []string{node.Host}}, "blog": {443, []string{node.Host}},
		"shop": {443, []string{node.Host}}}
	if got := fixture.GetOutput[map[string]listener](reader, "listeners"); !reflect.DeepEqual(got, expected) {
		t.Errorf("got listeners %v, expected %v", got, expected)
	}

	checker := c.NewWorkspace().Write(readExample(t, "data-sources/ingress_services/check.tf"))
	expectNoWarnings(t, checker.Plan())
	_, _, err = c.Consul.ConfigEntries().Set(newIntentionsEntry(hello,
		&consul.SourceIntention{Name: "*", Action: consul.IntentionActionDeny}), nil)
	fixture.NoError(t, err)
	assertAnyDiagnostic(t, checker.Plan().Warnings, "hello: 1 nodes ready, 1 instances healthy, allowed: false")
}

func TestAccExamples_ProviderEnvironmentDefaults(t *testing.T) {
	t.Parallel()
	c := secureControlPlane.Get(t)
	s := c.Security
	job := c.NewJobName()
	w := fixture.NewWorkspace(t, "NOMAD_TOKEN="+s.NomadToken, "CONSUL_HTTP_TOKEN="+s.ConsulToken,
		"CONSUL_CLIENT_CERT="+s.CertFile, "CONSUL_CLIENT_KEY="+s.KeyFile)
	for name, source := range map[string]string{"ca.pem": s.CAFile, "cli.pem": s.CertFile, "cli-key.pem": s.KeyFile} {
		fixture.NoError(t, w.WriteFile("tls/"+name, readTextFile(t, source)))
	}
	w.Write(readExample(t, "provider/provider.tf",
		"https://nomad.example.com:4646", c.Servers[0].URL(), "https://consul.example.com:8501", c.ConsulServer.URL())+`
		resource "ingress_job" "this" {
		  name = %q
		  wait = false
		}
		resource "ingress_consul_join" "this" {
		  addresses = [%q]
		}`, job, c.ConsulServer.LAN())

	w.Apply()
	if c.GetJob(job).LookupTaskGroup("traefik") == nil {
		t.Error("the job has no base group")
	}
}

func TestAccExamples_JobAndServiceApplyAndImport(t *testing.T) {
	t.Parallel()
	c := fixture.Start(t, testenv.Options{})
	_, err := c.Nomad.Namespaces().Register(&nomad.Namespace{Name: "platform"}, nil)
	fixture.NoError(t, err)
	readBothExamples := func(file string) string {
		return readExample(t, "resources/ingress_job/"+file) + readExample(t, "resources/ingress_service/"+file)
	}
	w := c.NewWorkspace().Write(readBothExamples("resource.tf"))
	w.CLI = fixture.RequireProgram(t, program.TerraformWithQuery) // Needed for import by identity.
	// The cluster has no nodes to wait for. The import examples expect "edge" and "uploads" in the namespace
	// "platform".
	fixture.NoError(t, w.WriteFile("override.tf", `
		resource "ingress_job" "this" { wait = false }
		resource "ingress_job" "edge" {
		  namespace = "platform"
		  wait      = false
		}
		resource "ingress_service" "grafana" {
		  job  = ingress_job.this.name
		  wait = false
		}
		resource "ingress_service" "uploads" {
		  job       = ingress_job.edge.name
		  namespace = "platform"
		  wait      = false
		}`))
	for _, destination := range []string{"grafana", "object-store"} {
		registerOnNewNode(t, c, newSidecarRegistration(destination))
	}
	expectNoWarnings(t, w.Plan())
	w.Apply()
	port := fixture.GetOutput[int](w, "uploads_port")
	if port < 9000 || port > 9999 {
		t.Errorf("port %d is outside the edge job's range", port)
	}

	w.Run("state", "rm", "ingress_job.this", "ingress_job.edge", "ingress_service.grafana", "ingress_service.uploads")
	runImports(w, readBothExamples("import.sh"))
	// Creating an existing resource is rejected, so this apply succeeds only if the import blocks work.
	w.Run("state", "rm", "ingress_job.edge", "ingress_service.grafana")
	fixture.NoError(t, w.WriteFile("import.tf", readBothExamples("import-by-identity.tf")))
	w.Apply()
	if got := fixture.GetOutput[int](w, "uploads_port"); got != port {
		t.Errorf("got port %d after the import, expected %d", got, port)
	}
}

func TestAccExamples_ConsulJoinApplyAndImport(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulClient, consulServer, testenv.ConsulOptions{Server: true, Datacenter: "dc2"})
	client, dc1, dc2 := agents[0], agents[1], agents[2]
	addresses := []string{
		"https://10.0.1.20:8501", client.URL(), "https://10.0.0.10:8501", dc1.URL(),
		`"10.0.0.10", "10.0.0.11", "10.0.0.12"`, `"` + dc1.LAN() + `"`,
		`"10.1.0.10", "10.1.0.11", "10.1.0.12"`, `"` + dc2.WAN() + `"`,
	}
	const dir = "resources/consul_join/"
	w := fixture.NewWorkspace(t).Write(readExample(t, dir+"resource.tf", addresses...) + readExample(t, dir+"wan.tf", addresses...))

	expectNoWarnings(t, w.Apply())
	fixture.NoError(t, checkAliveMembers(client, dc1))

	w.Run("state", "rm", "consul_join.client", "ingress_consul_join.federation")
	runImports(w, readExample(t, dir+"import.sh", addresses...))
	state := w.State()
	for _, address := range []string{"consul_join.client", "ingress_consul_join.federation"} {
		if r := state[address]; r == nil || r.AttributeValues["joined"] != true {
			t.Errorf("%s: got %v after the import, expected joined = true", address, r)
		}
	}
}
