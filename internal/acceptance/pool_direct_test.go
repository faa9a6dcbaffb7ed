package acceptance

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

const (
	directAttribute = "direct = true"
	// shortTimeouts makes a failing test end after 90 s instead of the default timeout of 10 minutes.
	shortTimeouts = `timeouts = { create = "90s", update = "90s", delete = "90s" }`
)

// formatDirectJob returns an ingress_job block with the given traefik settings and no sidecar settings.
func (s *testJob) formatDirectJob(traefik string) string {
	return s.formatResource("ingress_job", "this", fmt.Sprintf(
		"name = %q\ntraefik = { %s }\nupdate = { max_parallel = 2, drain = \"1s\" }", s.job, traefik), []string{shortTimeouts})
}

// formatTraefikSettings returns the traefik settings that run Traefik 3 with the given task driver.
func (s *testJob) formatTraefikSettings(driver string) string {
	if driver == "docker" {
		return fmt.Sprintf("image = %q", testenv.TraefikImage)
	}
	return fmt.Sprintf("driver = %q, command = %q", driver, s.findTraefik3())
}

// findTraefik3 returns the path of a Traefik that can run a pool. The test matrix includes Traefik 2, which only groups support.
func (s *testJob) findTraefik3() string {
	if strings.HasPrefix(program.Traefik.Version, "2.") {
		return fixture.RequireProgram(s.t, program.Traefik3)
	}
	return s.TraefikPath
}

// startUnregisteredBackend starts a backend that reports its requests, without registering it, and returns its address.
func (s *testJob) startUnregisteredBackend(name string) string {
	addr, err := s.StartHTTPServer(s.t.Context(), newEchoHandler(name))
	fixture.NoError(s.t, err)
	return addr
}

// countDesiredAllocations returns the number of allocations of group whose desired status is "run".
func (s *testJob) countDesiredAllocations(group string) (count int) {
	all, _, err := s.Nomad.Jobs().Allocations(s.job, true, nil)
	fixture.NoError(s.t, err)
	for _, a := range all {
		if a.TaskGroup == group && a.DesiredStatus == nomad.AllocDesiredStatusRun {
			count++
		}
	}
	return count
}

func TestAccMainPath_DirectPool(t *testing.T) { testAllDestinationKinds(t, "raw_exec") }

func TestAccDirectPool_ExecDriver(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	testAllDestinationKinds(t, "exec")
}

func TestAccDirectPool_DockerDriver(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	testAllDestinationKinds(t, "docker")
}

// testAllDestinationKinds runs on two nodes without CNI plugins, with ACLs, workload identity and mutual TLS.
func testAllDestinationKinds(t *testing.T, driver string) {
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 2, Secure: true, Docker: driver == "docker", ClientConfig: testenv.NoCNI}))
	s.allowPool()

	db, shop := s.AddBackend("db"), s.startWebBackend("shop")
	ctx := t.Context()
	fixture.NoError(t, s.RegisterInConsul(ctx, "wiki", s.startUnregisteredBackend("stable wiki"), "stable"))
	fixture.NoError(t, s.RegisterInConsul(ctx, "wiki", s.startUnregisteredBackend("next wiki"), "next"))
	fixture.NoError(t, s.RegisterInNomad(ctx, "blog", s.startUnregisteredBackend("blog")))
	unhealthyAddress, err := s.StartHTTPServer(ctx, http.NotFoundHandler())
	fixture.NoError(t, err)
	vaultCertificate := testCA.Issue("vault.internal")
	vaultKeyPair, err := tls.X509KeyPair([]byte(vaultCertificate.ChainPEM), []byte(vaultCertificate.KeyPEM))
	fixture.NoError(t, err)
	vault, err := s.StartHTTPServer(ctx, newEchoHandler("vault"), vaultKeyPair)
	fixture.NoError(t, err)

	ports := sharedPorts{80, 443}
	pair := testCA.Issue("*.example.com")
	platformConfig := s.formatDirectJob(s.formatTraefikSettings(driver)) +
		s.formatPool("main", directAttribute, formatPorts(5432, 8200), "http_port = 80\nhttps_port = 443\nspare_ports = 1",
			afterJob, shortTimeouts)
	platform := s.NewWorkspace().Write(platformConfig)
	if result := platform.Apply(); len(result.Warnings) > 0 {
		t.Errorf("got warnings from the platform's apply, expected none:\n%s", result)
	}
	_, err = s.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{
		Name: "certificates", Rules: s.readCertificatePolicy("nomad-job-certificates.hcl", ""),
		JobACL: &nomad.JobACL{Namespace: "default", JobID: s.job},
	}, nil)
	fixture.NoError(t, err)
	platform.Write(platformConfig + s.formatCertificate("wildcard", pair, "depends_on = [ingress_pool.main]", shortTimeouts)).Apply()
	s.requirePresentedCertificate(ports.https, "shop.example.com", pair)

	formatApp := func(name string, attributes ...string) string {
		return s.formatPooledService("main", name, append(attributes, formatHosts(name+".example.com"), shortTimeouts)...)
	}
	formatDestinationAddresses := func(list ...string) string {
		return fmt.Sprintf(`destination_addresses = ["%s"]`, strings.Join(list, `", "`))
	}
	formatDestinationTLS := func(name string) string {
		return fmt.Sprintf("destination_tls = { ca_pem = %q, server_name = %q }", testCA.RootPEM, name)
	}
	team := s.newRouteWorkspace()
	jobVersion := s.getJobVersion()
	s.requireNoRestart(func() {
		team.Write(s.formatPooledService("main", db, formatPort(5432), shortTimeouts) +
			formatApp("shop", shop, formatBasicAuthUsers("ann")) +
			formatApp("wiki", `discovery = "Consul"`, `destination_tag = "next"`) +
			formatApp("blog", `discovery = "nomad"`) +
			formatApp("canary", `discovery = "consul"`,
				`split = [{ destination = "wiki", tag = "stable", weight = 1 }, { destination = "wiki", tag = "gone", weight = 99 }]`) +
			formatApp("printer", formatDestinationAddresses(s.startUnregisteredBackend("printer"), unhealthyAddress),
				`health_check_path = "/healthz"`, `sticky_cookie = "node"`) +
			formatApp("vault", formatDestinationAddresses(vault), formatDestinationTLS("vault.internal")) +
			formatApp("impostor", formatDestinationAddresses(vault), formatDestinationTLS("other.internal")) +
			s.formatPooledService("main", "tunnel", formatPort(8200), formatDestinationAddresses(vault),
				formatDestinationTLS("vault.internal"), shortTimeouts) +
			formatApp("nothing", `discovery = "consul"`)).Apply()
	})
	s.RequireReachable(5432, db)
	s.expectResponses(ports, map[string]string{
		addCredentials("ann", "https://shop.example.com/cart"): "shop /cart",
		"https://shop.example.com/":                            "401",
		"http://shop.example.com/cart":                         "301 https://shop.example.com/cart",
		"https://wiki.example.com/":                            "next wiki /",
		"https://blog.example.com/":                            "blog /",
		"https://canary.example.com/":                          "stable wiki /",
		"https://printer.example.com/":                         "printer /",
		"https://printer.example.com/again":                    "printer /again",
		"https://vault.example.com/":                           "vault /",
		"https://impostor.example.com/":                        "500",
		"https://nothing.example.com/":                         "503",
	})
	s.expectResponses(sharedPorts{http: 8200}, map[string]string{"http://any/": "vault /"})
	for _, node := range s.Nodes() {
		if reply := (webClient{addr: node.PrivateHost + ":80"}).get(ctx, "http://shop.example.com/"); reply.err == nil {
			t.Errorf("%s: got %s on the private network, expected a connection error", node.Name, reply)
		}
	}
	team.RequireEmptyPlan()
	platform.RequireEmptyPlan()
	team.Destroy()
	s.expectResponses(ports, map[string]string{"https://wiki.example.com/": "404"})
	if got := s.getJobVersion(); got != jobVersion {
		t.Errorf("got job version %d after the team's changes, expected %d", got, jobVersion)
	}
	if result := platform.Destroy(); len(result.Warnings) > 0 {
		t.Errorf("got warnings from the platform's destroy, expected none:\n%s", result)
	}
	s.expectJobPurged()
	if remaining, _, err := s.Nomad.Variables().List(nil); err != nil || len(remaining) > 0 {
		t.Errorf("got %d variables after destroy and error %v, expected none", len(remaining), err)
	}
}

func TestAccPool_SwitchBetweenSidecarAndDirect(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newPooledJob(t, testenv.Options{Nodes: 1, Secure: true})
	platform := s.NewWorkspace()
	writePool := func(direct bool) {
		platform.Write(s.formatPool("main", fmt.Sprint("direct = ", direct), formatPorts(5432, 5433), "spare_ports = 40", shortTimeouts))
	}
	writePool(false)
	platform.Import("ingress_pool.main", s.job+"/main")
	existing := s.NewWorkspace().Write(s.formatPooledService("main", s.blue))
	existing.Apply()
	spare := s.readService(s.blue).Port
	assertServing := func(expectedBaseAllocations int) {
		t.Helper()
		s.RequireReachable(5432, s.db)
		s.RequireReachable(spare, s.blue)
		if got := s.countDesiredAllocations("traefik"); got != expectedBaseAllocations {
			t.Errorf("got %d allocations of the base group, expected %d", got, expectedBaseAllocations)
		}
	}

	writePool(true)
	platform.Apply()
	assertServing(0)

	team := s.newTeamWorkspace().Write(s.formatPooledService("main", "wiki", `discovery = "consul"`, shortTimeouts))
	team.Apply()
	writePool(false)
	s.requireDiagnostic(platform.TryRun("apply").Errors, "A service needs the current pool kind", `"wiki"`, "discovery")
	team.Destroy()
	platform.Apply()
	assertServing(1)
	existing.RequireEmptyPlan()
	s.requireDiagnostic(team.TryRun("apply").Errors, "Setting needs a direct pool", "discovery")
}

func TestAccDirectPool_StartupErrors(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, ClientConfig: testenv.NoCNI})
	// A command path that contains an unsupported version is rejected before any write, so use a symlink without one.
	unversionedPath := filepath.Join(t.TempDir(), "traefik")
	fixture.NoError(t, os.Symlink(fixture.RequireProgram(t, program.Traefik2), unversionedPath))
	for name, test := range map[string]struct {
		traefik  string
		port     int
		expected []string
	}{
		"Traefik 2": {
			fmt.Sprintf(`driver = "raw_exec", command = %q`, unversionedPath), 8080,
			[]string{"runs Traefik 2", "traefik.command"},
		},
		"port in use on the node": {
			fmt.Sprintf(`driver = "raw_exec", command = %q`, c.TraefikPath), c.Nodes()[0].Consul.Ports.LAN,
			[]string{"cannot listen on " + c.Nodes()[0].Address(8301), "another port"},
		},
		"privileged port": {
			fmt.Sprintf(`driver = "exec", command = %q, driver_config = jsonencode({ cap_drop = ["net_bind_service"] })`,
				c.TraefikPath), 80,
			[]string{"may not listen on " + c.Nodes()[0].Address(80), "NET_BIND_SERVICE"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newTestJob(t, c.ForTest(t))
			// With Consul unreachable, the plan cannot detect a conflict with a Consul agent's port.
			w := s.NewWorkspace("CONSUL_HTTP_ADDR=127.0.0.1:1").Write(s.formatDirectJob(test.traefik) +
				s.formatPool("main", directAttribute, formatPorts(test.port), "spare_ports = 0", afterJob, shortTimeouts))
			s.requireDiagnostic(w.TryRun("apply").Errors, "Change did not become ready", append(test.expected, "was rolled back")...)
		})
	}
}
