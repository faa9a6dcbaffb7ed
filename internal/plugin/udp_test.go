package plugin_test

import (
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func (p *staticPool) waitForDNS(network, placeholder, expected string) {
	p.t.Helper()
	p.waitForPrefix(network+" on "+placeholder, func() string { return fixture.QueryDNS(network, p.getAddress(placeholder)) }, expected)
}

func TestUDP_SharesNumberWithTCPAndStopsWhenRemoved(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p := newStaticPool(k, `entryPoints: {dns-udp: {address: ":$tagged/udp"}, dns-tcp: {address: ":$tagged"}}`)
		port, serverPort, name := p.getPort("service"), fixture.StartDNSServer(t, "127.0.0.1"), p.prefix+"-dns"
		p.state.Ports, p.state.UDPPorts = []int{port}, []int{port}
		p.registerApp(name, serverPort, "enable=false")
		tagged := p.registerApp(name+"-tagged", serverPort,
			"udp.routers.dns.entrypoints=dns-udp", "tcp.routers.dns.entrypoints=dns-tcp", "tcp.routers.dns.rule=HostSNI(`*`)")
		tcp := traefik.Route{
			Name: "dns-tcp", Protocol: traefik.TCP, Port: port, Destination: jobspec.Destination{Name: name},
			Backend: traefik.Backend{Discovery: protocol.Consul},
		}
		udp := tcp
		udp.Name, udp.Protocol = "dns-udp", traefik.UDP
		p.startPool("", tcp, udp)
		for _, placeholder := range []string{"service", "tagged"} {
			p.waitForDNS("udp", placeholder, "udp")
			p.waitForDNS("tcp", placeholder, "tcp")
		}

		tagged.deregister()
		p.waitForDNS("udp", "tagged", fixture.NoDNSAnswer)
		p.waitForDNS("udp", "service", "udp")
		p.loadRoutes(tcp)
		p.waitForDNS("udp", "service", fixture.NoDNSAnswer)
		p.waitForDNS("tcp", "service", "tcp")

		udp.Backend.Split = []traefik.Share{{Destination: name, Weight: 1}, {Destination: "absent", Weight: 1}}
		p.loadRoutes(udp)
		p.waitForDNS("udp", "service", "udp")
	})
}
