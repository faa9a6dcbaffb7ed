package pool

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// MaxDirectDestinations is the number of destinations that a node can watch over its 64 agent connections.
const MaxDirectDestinations = 1000

// directDataPlane runs Traefik on the host network without a sidecar. The plugin discovers the instances, and Traefik
// dials them.
type directDataPlane struct{}

func (directDataPlane) build(_ Pool, found components) {
	found.group.Networks[0].Mode = "host"
	for _, port := range jobspec.ListPorts(found.group) {
		port.To = 0
	}
	if jobspec.IsContainerDriver(found.task.Driver) {
		found.task.Config["network_mode"] = "host"
	}
	// Nomad provides a Connect-native task with the Consul agent's address, its TLS files, and a token for the identity.
	if found.identity.Connect != nil {
		found.identity.TaskName = found.task.Name
	}
}

func (directDataPlane) syncDestinations(p *Pool) error {
	p.Upstreams, p.Retired = nil, nil
	watched := make(map[protocol.Share]bool, len(p.Services))
	for _, s := range p.Services {
		if attribute := findSidecarOnlyAttribute(s.Destination, s.Backend.Discovery); attribute != "" {
			return &KindError{Pool: p.Name, Direct: true, Service: s.Name, Attribute: attribute}
		}
		for _, share := range s.ListShares() {
			watched[protocol.Share{Discovery: share.Discovery, Name: share.Name, Namespace: share.Namespace, Port: share.Port}] = true
		}
	}
	if len(watched) > MaxDirectDestinations {
		return &LimitError{Pool: p.Name, Limit: DestinationLimit, Max: MaxDirectDestinations}
	}
	return nil
}

// findSidecarOnlyAttribute returns the name of an attribute of d that requires a sidecar, or "" if there is none.
func findSidecarOnlyAttribute(d jobspec.Destination, discovery string) string {
	switch {
	case d.Datacenter != "":
		return "destination_datacenter"
	case d.Peer != "":
		return "destination_peer"
	case d.Namespace != "" && discovery != protocol.Nomad:
		return "destination_namespace"
	case d.Partition != "":
		return "destination_partition"
	}
	return ""
}
