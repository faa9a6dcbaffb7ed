package generate

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/dynamicconfig"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

var shouldUpdate = flag.Bool("update", false, "rewrite the golden files")

// newFullInput returns a job with an allow list, a redirect, both ACME challenges and UDP, and a dozen tagged apps.
func newFullInput(t *testing.T, lineEnding string) Input {
	job := withBridge(newJob("--configFile=${NOMAD_TASK_DIR}/traefik.yml"),
		api.Port{Label: "http", Value: 80, To: 8000}, api.Port{Label: "https", Value: 443, To: 8443},
		api.Port{Label: "dns", Value: 53, To: 5353}, api.Port{Label: "postgres", Value: 5432},
		api.Port{Label: "ping", Value: 8082, To: 8080})
	job.Constraints = []*api.Constraint{{LTarget: "${node.class}", RTarget: "edge", Operand: "="}}
	withEnv(job, map[string]string{"TZ": "UTC", "RFC2136_NAMESERVER": "192.0.2.53:53"})
	withTemplate(job, "local/ca.pem", "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n")
	for _, file := range [][2]string{
		{"local/traefik.yml", readTestdata(t, "static.yml")},
		{"local/dynamic/routes.toml", readTestdata(t, "dynamic.toml")},
		{"secrets/dns.env", "# TSIG\nRFC2136_TSIG_KEY=CANARY\nRFC2136_TSIG_SECRET={{ with secret \"dns\" }}{{ .Data.key }}{{ end }}\n"},
	} {
		withTemplate(job, file[0], strings.ReplaceAll(file[1], "\n", lineEnding))
	}
	teamApp := newApp("wiki", "http.services.wiki.loadbalancer.server.port=3000")
	teamApp.Catalog = Catalog{Provider: "nomad", Namespace: "team"}
	teamApp.InstanceTags[0] = append(teamApp.InstanceTags[0], "traefik.http.routers.wiki.rule=Host(`wiki.example.com`)")
	return Input{Job: job, WithServices: true, Apps: []App{
		newApp("blog"),
		newApp("shop", "HTTP.Routers.Shop.Rule=Host(`Shop.example.com`) || Host(`www.example.com`)"),
		newApp("admin", "http.routers.admin.rule=Host(`blog.example.com`) && PathPrefix(`/admin`)",
			"http.routers.admin.middlewares=staff@file"),
		newApp("api", "consulcatalog.connect=true"),
		newApp("api-sidecar-proxy", "consulcatalog.connect=true"),
		newApp("bank", "http.routers.bank.tls.options=mtls@file", "http.routers.bank.tls.certresolver=web"),
		newApp("vault", "tcp.routers.vault.rule=HostSNI(`vault.example.com`)", "tcp.routers.vault.tls.passthrough=true"),
		newApp("mqtt", "tcp.routers.mqtt.rule=HostSNI(`mqtt.example.com`)", "tcp.routers.mqtt.tls.certresolver=web"),
		newApp("photos", "http.routers.photos.middlewares=login", "http.middlewares.login.basicauth.users=bob:$2y$05$CANARY"),
		newApp("postgres", "tcp.routers.postgres.rule=HostSNI(`*`)", "tcp.routers.postgres.entrypoints=postgres"),
		newApp("resolver", "udp.routers.resolver.entrypoints=dns"),
		newApp("hooks", "http.routers.hooks.rule=Host(`hooks.example.com`) && Header(`X-Token`, `CANARY`)"),
		teamApp,
		{Catalog: Catalog{Provider: "consulcatalog"}, Name: "untagged", InstanceTags: [][]string{nil}},
	}}
}

func newTraefik2Input() Input {
	job := newJob("--entrypoints.web.address=:80", "--ENTRYPOINTS.webSecure.ADDRESS", ":443", "--entrypoints.webSecure.http.tls=true",
		"--entrypoints.webSecure.http.tls.certresolver=le", "--entrypoints.webSecure.http.tls.domains[0].main=example.com",
		"--entrypoints.webSecure.http.tls.domains[0].sans=*.example.com,*.eu.example.com",
		"--entrypoints.web.forwardedheaders.trustedips=10.0.0.0/8", "--entrypoints.web.forwardedheaders.trustedips=192.0.2.0/24",
		"--certificatesresolvers.le.acme.email=ops@example.com", "--certificatesresolvers.le.acme.dnschallenge.provider=exec",
		"--providers.nomad", "--accesslog", "--api.insecure", "--tracing.jaeger=true", "--pilot.token=CANARY", "--experimental.http3")
	getTask(job).Config["image"] = "traefik:v2.10.7"
	job.Namespace = new("platform")
	app := newApp("site", "http.routers.site.rule=Host(`a.example.com`, `b.example.com`)", "http.routers.site.entrypoints=web")
	app.Catalog = Catalog{Provider: "nomad", Namespace: "platform"}
	return Input{Job: withEnv(job, map[string]string{"EXEC_PATH": "/bin/update-dns"}), WithServices: true, Apps: []App{app}}
}

func TestConvert_Golden(t *testing.T) {
	for name, input := range map[string]Input{"full": newFullInput(t, "\n"), "traefik2": newTraefik2Input()} {
		t.Run(name, func(t *testing.T) {
			result := convertAndCheck(t, input)
			actual := string(result.HCL) + "\n# Findings\n" + formatFindings(result)
			if *shouldUpdate {
				if err := os.WriteFile("testdata/"+name+".golden", []byte(actual), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(readTestdata(t, name+".golden"), actual); diff != "" {
				t.Errorf("the output differs (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestConvert_CRLF(t *testing.T) {
	if diff := cmp.Diff(Convert(newFullInput(t, "\n")), Convert(newFullInput(t, "\r\n"))); diff != "" {
		t.Errorf("the output differs (-LF +CRLF):\n%s", diff)
	}
}

func TestConvert_DoesNotModifyInput(t *testing.T) {
	input := newFullInput(t, "\n")
	Convert(input)
	if diff := cmp.Diff(newFullInput(t, "\n"), input); diff != "" {
		t.Errorf("the input changed:\n%s", diff)
	}
}

// Applying the services must not restart the pool, or change any other resource.
func TestConvert_ServicesOnlyAppend(t *testing.T) {
	input := newFullInput(t, "\n")
	withServices := Convert(input)
	input.WithServices = false
	if base := string(Convert(input).HCL); strings.Contains(base, "ingress_service") || !strings.HasPrefix(string(withServices.HCL), base) {
		t.Errorf("the output without services is not a prefix of that with services:\n%s", base)
	}
}

func TestConvert_ProviderAcceptsEmbeddedConfiguration(t *testing.T) {
	resources := evaluateHCL(t, Convert(newFullInput(t, "\n")).HCL)
	if _, err := dynamicconfig.Parse(resources["ingress_pool.main"]["dynamic_config"].AsString()); err != nil {
		t.Errorf("dynamic_config is invalid: %v", err)
	}
	if _, err := traefik.ParseStatic(resources["ingress_job.this"]["traefik"].GetAttr("static_config").AsString()); err != nil {
		t.Errorf("traefik.static_config is invalid: %v", err)
	}
}

func TestListCatalogs_Namespaces(t *testing.T) {
	expected := []Catalog{{"consulcatalog", ""}, {"nomad", "default"}, {"nomad", "team"}}
	if diff := cmp.Diff(expected, ListCatalogs(newFullInput(t, "\n").Job, "")); diff != "" {
		t.Error(diff)
	}
}

func TestConvert_UnreadCatalog(t *testing.T) {
	for _, withServices := range []bool{false, true} {
		result := Convert(Input{Job: newJob("--providers.nomad"), CatalogErrors: []string{"permission denied"}, WithServices: withServices})
		if !strings.Contains(formatFindings(result), "permission denied") || result.MayLoseAccessControl() != withServices {
			t.Errorf("with WithServices = %t, got the findings:\n%s", withServices, formatFindings(result))
		}
	}
}
