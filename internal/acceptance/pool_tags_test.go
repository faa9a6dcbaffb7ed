package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// formatTraefikTags returns traefik.enable=true, followed by tags with the prefix "traefik.".
func formatTraefikTags(tags ...string) []string {
	all := []string{"traefik.enable=true"}
	for _, tag := range tags {
		all = append(all, "traefik."+tag)
	}
	return all
}

func (s *testJob) registerTaggedInConsul(name string, tags ...string) {
	fixture.NoError(s.t, s.RegisterInConsul(s.t.Context(), name, s.startUnregisteredBackend(name), formatTraefikTags(tags...)...))
}

func (s *testJob) registerTaggedInNomad(name string, tags ...string) {
	fixture.NoError(s.t, s.RegisterInNomad(s.t.Context(), name, s.startUnregisteredBackend(name), formatTraefikTags(tags...)...))
}

// registerTaggedInMesh sets tags on both the named Consul service and its proxy, and names the proxy, as Nomad does.
func (s *testJob) registerTaggedInMesh(name string, tags ...string) {
	tags = formatTraefikTags(append(tags, "consulcatalog.connect=true")...)
	fixture.NoError(s.t, s.RegisterInConsul(s.t.Context(), name, s.startUnregisteredBackend("past the proxy of "+name), tags...))
	services, err := s.Consul.Agent().Services()
	fixture.NoError(s.t, err)
	for _, p := range services {
		if p.Proxy == nil || p.Proxy.DestinationServiceName != name {
			continue
		}
		fixture.NoError(s.t, s.Consul.Agent().ServiceRegister(&consul.AgentServiceRegistration{
			Kind: p.Kind, ID: p.ID, Name: name + "-sidecar-proxy", Address: p.Address, Port: p.Port, Proxy: p.Proxy, Tags: tags,
		}))
	}
}

// allowSources creates intentions that allow the named services to connect to every backend.
func (s *testJob) allowSources(names ...string) {
	var sources []*consul.SourceIntention
	for _, name := range names {
		sources = append(sources, &consul.SourceIntention{Name: name, Action: consul.IntentionActionAllow})
	}
	_, _, err := s.Consul.ConfigEntries().Set(newIntentionsEntry("*", sources...), nil)
	fixture.NoError(s.t, err)
}

func (s *testJob) waitForResponseOnNodes(p sharedPorts, address, expected string) {
	s.t.Helper()
	for _, node := range s.Nodes() {
		fixture.WaitUntil(s.t, func() error {
			if got := p.getFromNode(s.t.Context(), node, address).String(); got != expected {
				return fmt.Errorf("node %s, %s: got %q, expected %q", node.Name, address, got, expected)
			}
			return nil
		})
	}
}

func TestAccMainPath_TaggedApps(t *testing.T) { testTaggedApps(t, "raw_exec") }

func TestAccPool_TaggedAppsUnderExec(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	testTaggedApps(t, "exec")
}

func TestAccPool_TaggedAppsUnderDocker(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	testTaggedApps(t, "docker")
}

// testTaggedApps runs on a cluster with ACLs and workload identity.
func testTaggedApps(t *testing.T, driver string) {
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Secure: true, Docker: driver == "docker", ClientConfig: testenv.NoCNI}))
	s.allowPool()
	s.registerTaggedInMesh(s.AddHTTPBackend("shop", newEchoHandler("shop")), "http.routers.shop.rule=Host(`shop.example.com`)",
		"http.routers.shop.middlewares=small",
		"http.middlewares.small.compress=true", "http.routers.admin.rule=Host(`shop.example.com`) && PathPrefix(`/admin`)",
		"http.routers.admin.middlewares=staff@file")
	s.registerTaggedInMesh(s.AddBackend("db"), "tcp.routers.db.rule=HostSNI(`*`)", "tcp.routers.db.entrypoints=postgres")
	s.registerTaggedInConsul("greedy", "http.routers.greedy.rule=PathPrefix(`/`)", "http.routers.greedy.entrypoints=ingress_health",
		"http.routers.lost.rule=Host(`lost.example.com`)", "http.routers.lost.middlewares=gone@file",
		"tcp.routers.greedy.rule=HostSNI(`*`)")
	s.registerTaggedInNomad("blog")

	const config = `{ http = {
	  middlewares = { staff = { basicAuth = { users = ["ann:` + secretHash + `"] } } }
	  routers = { reports = { rule = "Host(\"shop.example.com\") && PathPrefix(\"/reports\")", service = "blog@nomad" } }
	} }`
	ports := sharedPorts{80, 443}
	platform := s.NewWorkspace().Write(s.formatDirectJob(s.formatTraefikSettings(driver)) +
		s.formatPool("main", directAttribute, afterJob, shortTimeouts, formatPorts(5432), `
		http_port   = 80
		https_port  = 443
		health_port = 8082
		spare_ports = 0
		entrypoints = { web = 80, websecure = 443, postgres = 5432 }
		consul_tags = { exposed_by_default = true, constraints = "!Tag(\"{{ key \\\"$${x}\\\" }}\")" }
		nomad_tags  = { default_rule = "Host(\"{{ .Name }}.example.com\")" }
		dynamic_config = jsonencode(`+config+")"))
	s.requireDiagnostic(platform.Apply().Warnings, "Some tags would have no effect",
		"greedy: the router greedy names ingress_health", "greedy: the router greedy names no entrypoint",
		"lost@consulcatalog: it names gone@file")
	expectedByURL := map[string]string{
		"https://shop.example.com/":                             "shop /",
		"http://shop.example.com/":                              "shop /",
		"https://shop.example.com/admin":                        "401",
		addCredentials("ann", "https://shop.example.com/admin"): "shop /admin",
		"https://shop.example.com/reports":                      "blog /reports",
		"https://blog.example.com/":                             "blog /",
		"http://ingress-metrics/metrics":                        "404",
		"http://" + s.formatPoolIdentity("main") + "/metrics":   "404",
	}
	s.expectResponses(ports, expectedByURL)
	s.expectResponses(sharedPorts{http: 8082}, map[string]string{"http://any/": "404"})
	s.RequireReachable(5432, "db")

	team := s.NewWorkspace(s.createNomadTokenEnv(s.readPolicy("nomad-route.hcl")),
		s.createConsulTokenEnv(s.readPolicy("consul-service.hcl")))
	s.requireDiagnostic(team.Write(s.formatPooledService("main", "db", formatPort(5432), shortTimeouts)).TryRun("apply").Errors,
		"Port belongs to tags", "entrypoint postgres")
	s.requireNoRestart(func() {
		warnings := team.Write(s.formatPooledService("main", "shop", formatHosts("shop.example.com"), shortTimeouts)).Apply().Warnings
		s.requireDiagnostic(warnings, "Service lacks a router's settings",
			`"shop" takes requests from shop@consulcatalog on shop.example.com/, and lacks small@consulcatalog`)
		s.requireDiagnostic(warnings, "Service shares a host with other routers", "leaves requests to admin@consulcatalog",
			"leaves requests to reports@file")
		expectedByURL["http://shop.example.com/"] = "301 https://shop.example.com/"
		s.expectResponses(ports, expectedByURL)

		s.registerTaggedInNomad("late", "http.routers.late.rule=Host(`shop.example.com`) && PathPrefix(`/late`)")
		s.registerTaggedInNomad("marker")
		s.waitForResponseOnNodes(ports, "https://marker.example.com/", "marker /")
		s.expectResponses(ports, map[string]string{"https://shop.example.com/late": "shop /late"})
		s.requireDiagnostic(team.RequireEmptyPlan().Warnings, "Service shadows other routers", "late@nomad")
	})

	platform.Run("state", "rm", "ingress_pool.main")
	platform.Import("ingress_pool.main", s.job+"/main")
	s.requireNoRestart(func() { platform.Apply() }) // It sets only timeouts.
	s.editPoolManually("main", func(g *nomad.TaskGroup) {
		static := g.Tasks[0].Templates[0]
		static.EmbeddedTmpl = new(strings.Replace(*static.EmbeddedTmpl, "exposedByDefault: false", "exposedByDefault: true", 1))
	})
	warnings := platform.Plan().Warnings
	s.requireDiagnostic(warnings, "Pool was edited by hand", "restarts the pool")
	s.requireDiagnostic(warnings, "Service shares a host with other routers", "leaves requests to reports@file",
		"takes requests from late@nomad")
}

func TestAccPool_InvalidTagSettings(t *testing.T) {
	t.Parallel()
	const direct = directAttribute + "\nhttp_port = 80\n"
	cases := map[string]struct{ attributes, summary, phrase string }{
		"sidecar":    {"direct = false\nnomad_tags = {}", "Setting needs a direct pool", "remove nomad_tags"},
		"stranger":   {direct + "health_port = 81\nentrypoints = { web = 81 }", "Invalid entrypoint", "web is port 81, which is not"},
		"twice":      {direct + "entrypoints = { web = 80, http = 80 }", "Invalid entrypoint", "http and web are both port 80"},
		"own":        {direct + "entrypoints = { ingress_admin = 80 }", "Invalid entrypoint", "reserved for the pool's internal"},
		"prefix":     {direct + `consul_tags = { prefix = "traefik." }`, "Invalid prefix", "before"},
		"rule":       {direct + `consul_tags = { default_rule = "Host({{ .Name )" }`, "Invalid default_rule", "not a Go template"},
		"constraint": {direct + `nomad_tags = { constraints = "tag(\"a\")" }`, "Invalid constraints", "only Tag and TagRegex"},
	}
	var config strings.Builder
	for name, c := range cases {
		fmt.Fprintf(&config, "resource \"ingress_pool\" %q {\nname = %[1]q\n%s\n}\n", name, c.attributes)
	}
	diagnostics := fixture.NewWorkspace(t).Write(config.String()).TryRun("validate").Errors
	for name, c := range cases {
		isExpected := func(d tf.Diagnostic) bool { return d.Summary == c.summary && strings.Contains(d.Detail, c.phrase) }
		if !slices.ContainsFunc(diagnostics, isExpected) {
			t.Errorf("%s: expected the diagnostic %q with %q, got:\n%s", name, c.summary, c.phrase, diagnostics)
		}
	}
}
