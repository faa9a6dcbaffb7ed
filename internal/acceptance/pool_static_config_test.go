package acceptance

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// formatStaticPool returns the pool "main", which redirects port 80, and allows only allowedIP on port 443. webMiddlewares is HCL.
func (s *testJob) formatStaticPool(allowedIP, webMiddlewares string) string {
	return s.formatPool("main", directAttribute, shortTimeouts, fmt.Sprintf(`
		http_port    = 80
		https_port   = 443
		ports        = [53]
		udp_ports    = [53]
		spare_ports  = 0
		bind_address = "0.0.0.0"
		static_config = sensitive(yamlencode({
		  entryPoints = {
		    web       = { address = ":80", http = { middlewares = %s, redirections = { entryPoint = { to = "websecure" } } } }
		    websecure = { address = ":443", http = { tls = {}, middlewares = ["lan@file"] } }
		    stun      = { address = ":3478/udp" }
		  }
		  accessLog = { filePath = "local/hunter2-{{ x }}.log" }
		}))
		dynamic_config = yamlencode({ http = { middlewares = { lan = { ipAllowList = { sourceRange = [%q] } } } } })`,
		webMiddlewares, allowedIP))
}

func (s *testJob) waitForDNS(network, address, expected string) {
	s.t.Helper()
	fixture.WaitUntil(s.t, func() error {
		if got := fixture.QueryDNS(network, address); got != expected {
			return fmt.Errorf("%s to %s: got %q, expected %q", network, address, got, expected)
		}
		return nil
	})
}

func TestAccPool_StaticConfigUDPAndFloatingAddress(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := webJob{testJob: newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, ClientConfig: testenv.NoCNI})).register()}
	node, allowedIP, deniedIP := s.Nodes()[0], s.SourceAddresses()[0], s.SourceAddresses()[1]
	platform := s.NewWorkspace().Write(s.formatStaticPool(allowedIP, "[]"))
	result := platform.Apply()
	if expectNoWarnings(t, result); strings.Contains(result.Stdout, "hunter2") {
		t.Errorf("the apply prints the sensitive static_config:\n%s", result.Stdout)
	}
	platform.RequireEmptyPlan()

	dnsServer := fmt.Sprintf("destination_addresses = [\"%s:%d\"]", allowedIP, fixture.StartDNSServer(t, allowedIP))
	webServer := fmt.Sprintf("destination_addresses = [%q]", s.startUnregisteredBackend("shop"))
	otherServices := s.formatPooledService("main", "dns-tcp", formatPort(53), dnsServer) +
		s.formatWebService("shop", "shop.test", webServer)
	udpService := s.formatPooledService("main", "dns-udp", formatPort(53), dnsServer, `protocol = "udp"`)
	team := s.NewWorkspace().Write(otherServices + udpService)
	team.Apply()
	team.RequireEmptyPlan()
	s.requireNoRestart(func() {
		imported := s.NewWorkspace().Write(s.formatStaticPool(allowedIP, "[]") + udpService)
		imported.Import("ingress_pool.main", s.job+"/main")
		imported.Import("ingress_service.dns-udp", s.job+"/dns-udp")
		imported.Apply() // This stores the attributes that Nomad does not.
		imported.RequireEmptyPlan()
	})
	s.waitForDNS("udp", node.Address(53), "udp")
	s.waitForDNS("tcp", node.Address(53), "tcp")

	octets := netip.MustParseAddr(node.Host).As4()
	octets[3] = 240
	floatingIP := netip.AddrFrom4(octets).String()
	_, err := node.RunShell(t.Context(), `ip address add "$1/32" dev "$(ip -o address show to "$2" | cut -d' ' -f2)"`,
		floatingIP, node.Host)
	fixture.NoError(t, err)
	for sourceIP, expected := range map[string]string{allowedIP: "shop /", deniedIP: "403"} {
		client := webClient{addr: net.JoinHostPort(floatingIP, "443"), sourceIP: sourceIP}
		if got := client.get(t.Context(), "https://shop.test/").String(); got != expected {
			t.Errorf("the floating address returns %q to %s, expected %q", got, sourceIP, expected)
		}
	}
	s.waitForDNS("tcp", net.JoinHostPort(floatingIP, "53"), "tcp")

	s.requireNoRestart(func() { team.Write(otherServices).Apply() })
	s.waitForDNS("udp", node.Address(53), fixture.NoDNSAnswer)
	s.waitForDNS("tcp", node.Address(53), "tcp")

	const conflict = "Conflict with static_config"
	team.Write(otherServices+s.formatWebService("plain", "plain.test", webServer, `tls = "none"`)).RequireError(conflict, "plan")
	team.Write(otherServices+s.formatPooledService("main", "open", formatPort(53), dnsServer, `protocol = "udp"`,
		`allowed_cidrs = ["10.0.0.0/8"]`)).RequireError("Invalid allowed_cidrs", "plan")
	platform.Write(s.formatStaticPool(allowedIP, `["absent@file"]`)).RequireError(conflict, "plan")
	issuer := s.formatResource("ingress_acme_issuer", "this", `job = ingress_pool.main.job
		name = "test"
		email = "ops@example.test"
		domains = ["example.test"]
		directory_url = "https://127.0.0.1:1/directory"`, []string{"wait = false"})
	platform.Write(s.formatStaticPool(allowedIP, `["lan@file"]`)+issuer).RequireError(conflict, "plan")
	platform.Write(s.formatStaticPool(allowedIP, "[]") + issuer).Apply()
	platform.Write(s.formatStaticPool(allowedIP, `["lan@file"]`)+issuer).RequireError(conflict, "plan")
}
