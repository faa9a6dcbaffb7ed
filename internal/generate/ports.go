package generate

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// nomadAddress is the placeholder for the address that Nomad gives a port.
var nomadAddress = document.NewPlaceholder("NOMAD_IP")

// An exposure says which clients could reach an entrypoint of the old job.
type exposure int

const (
	onNomadAddress exposure = iota // The address of a Nomad host network.
	onAllAddresses
	onOtherAddress // One address of the host that Nomad did not select.
	onDynamicPort
	unpublished // Loopback, or a port in a network namespace that is not mapped.
)

// A listener is the host's side of an entrypoint's address.
type listener struct {
	// port is 0 unless the host's port is static. listenPort is the port inside the task, or 0 if that is unknown.
	port, listenPort int
	isUDP            bool
	hostNetwork      string
	exposure         exposure
}

// defineAddressVariables adds the variables that Nomad sets for the address of each port. Their values are placeholders.
func (c *converter) defineAddressVariables() {
	for _, port := range jobspec.ListPorts(c.traefik.Group) {
		for _, label := range []string{port.Label, strings.ReplaceAll(port.Label, "-", "_")} {
			for _, prefix := range []string{"NOMAD_", "NOMAD_HOST_"} {
				c.process.Vars[prefix+"IP_"+label] = nomadAddress
				if port.Value > 0 {
					c.process.Vars[prefix+"ADDR_"+label] = nomadAddress + ":" + strconv.Itoa(port.Value)
				}
			}
		}
	}
}

// resolveAddress maps an entrypoint's address to the host.
func (c *converter) resolveAddress(address string) listener {
	address, protocol, _ := strings.Cut(strings.TrimSpace(address), "/")
	separator := strings.LastIndex(address, ":")
	host := strings.Trim(address[:max(separator, 0)], "[]")
	l := listener{isUDP: strings.EqualFold(protocol, "udp"), hostNetwork: jobspec.DefaultHostNetwork, exposure: onDynamicPort}
	if port, err := strconv.ParseUint(address[separator+1:], 10, 16); err == nil && port > 0 {
		l.listenPort = int(port)
	} else {
		return l
	}
	ip, _ := netip.ParseAddr(host)
	usesHostNetwork := detect.UsesHostNetwork(c.traefik.Group, c.traefik.Task)
	hostPort, hostNetwork, isDeclared := c.findHostPort(l.listenPort, usesHostNetwork)
	l.hostNetwork = cmp.Or(hostNetwork, l.hostNetwork)
	switch {
	case ip.IsLoopback() || strings.EqualFold(host, "localhost") || !usesHostNetwork && !isDeclared:
		l.exposure = unpublished
	case !usesHostNetwork && hostPort == 0:
	case !usesHostNetwork:
		l.port, l.exposure = hostPort, onNomadAddress
	case host == "" || ip.IsUnspecified():
		l.port, l.exposure = l.listenPort, onAllAddresses
	case host == nomadAddress:
		l.port, l.exposure = l.listenPort, onNomadAddress
	default:
		l.port, l.exposure = l.listenPort, onOtherAddress
	}
	return l
}

// findHostPort returns the Nomad port that leads to listenPort. It prefers a static port, and hostPort is 0 for a dynamic one.
func (c *converter) findHostPort(listenPort int, usesHostNetwork bool) (hostPort int, hostNetwork string, isDeclared bool) {
	for _, port := range jobspec.ListPorts(c.traefik.Group) {
		target := port.Value
		if !usesHostNetwork {
			target = cmp.Or(max(port.To, 0), port.Value)
		}
		if target == listenPort && hostPort == 0 && (usesHostNetwork || c.isPublished(port.Label)) {
			hostPort, hostNetwork, isDeclared = port.Value, jobspec.NormalizeHostNetwork(port.HostNetwork), true
		}
	}
	return hostPort, hostNetwork, isDeclared
}

// isPublished reports whether the port is mapped into the task. Outside a group's namespace, a container has only those it lists.
func (c *converter) isPublished(label string) bool {
	return jobspec.HasNetworkNamespace(c.traefik.Group) || containsFold(jobspec.GetStrings(c.traefik.Task.Config, "ports"), label)
}
