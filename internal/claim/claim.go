// Package claim defines resources that only one holder may have at a time, such as ports and host names, and the error
// for a conflicting request.
package claim

import (
	"fmt"
	"maps"
	"slices"
)

// Kind is the type of a claimed resource.
type Kind string

// Values of [Kind].
const (
	Name         Kind = "name"          // service name, unique per job
	Port         Kind = "port"          // static port, unique per host network
	UDPPort      Kind = "UDP port"      // port of a UDP service, unique per pool
	UpstreamPort Kind = "upstream port" // sidecar upstream port, unique per group
	Host         Kind = "host"          // host and path prefix, unique per pool
	Certificate  Kind = "certificate"   // certificate name, unique per job
	DNSName      Kind = "DNS name"      // DNS name of a certificate, unique per job
	Role         Kind = "role"          // role of default certificate, unique per job
)

// A Claim identifies an exclusive resource. Claims are comparable with ==.
type Claim struct {
	Kind Kind   `json:"kind"`
	Port int    `json:"port,omitempty"`
	Name string `json:"name,omitempty"`
	Path string `json:"path,omitempty"`
	// Scope is the host network, group or pool within which the resource is unique. It is "" for the default network.
	Scope string `json:"scope,omitempty"`
}

func (c Claim) String() string {
	if c.Port != 0 {
		return fmt.Sprintf("%s %d", c.Kind, c.Port)
	}
	return fmt.Sprintf("%s %q", c.Kind, c.Name+c.Path)
}

// ConflictError reports that a claimed resource already has a holder.
type ConflictError struct {
	Claim
	// Holder describes the holder as a noun phrase. Service is its name if it is a service of the same job.
	Holder, Service string
	// Reserved is true if the holder is releasing the resource and retains it only until its change completes.
	Reserved bool
	// HeldByAllocation is true if the holder is an allocation that does not appear in the job specification.
	HeldByAllocation bool
}

func (c *ConflictError) Error() string { return fmt.Sprintf("%s belongs to %s", c.Claim, c.Holder) }

// NewConflict returns the error for c being held by the named service of the same job.
func (c Claim) NewConflict(service string) *ConflictError {
	return &ConflictError{Claim: c, Holder: fmt.Sprintf("service %q", service), Service: service}
}

// WellKnownPorts maps the default ports of a node's system services to their descriptions. Nomad does not track these
// ports, and a published port with the same number shadows the existing listener.
var WellKnownPorts = map[int]string{
	22:   "SSH",
	4646: "Nomad's HTTP API",
	4647: "Nomad's RPC",
	4648: "Nomad's gossip",
	8300: "Consul's RPC",
	8301: "Consul's LAN gossip",
	8302: "Consul's WAN gossip",
	8500: "Consul's HTTP API",
	8501: "Consul's HTTPS API",
	8502: "Consul's gRPC API",
	8503: "Consul's gRPC API over TLS",
	8600: "Consul's DNS",
}

// WellKnownPortNumbers are the sorted keys of [WellKnownPorts]. Automatic port allocation excludes them, regardless of
// the job's port range.
var WellKnownPortNumbers = slices.Clip(slices.Sorted(maps.Keys(WellKnownPorts)))
