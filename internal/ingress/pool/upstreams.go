package pool

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// MaxDestinations limits the upstreams of a pool's sidecar. With many more, Consul intermittently removes an existing
// listener from Envoy while adding a new one.
const MaxDestinations = 100

const (
	// The local port range of upstreams is below Traefik's entrypoints, Nomad's dynamic ports and the ephemeral ports.
	firstLocalPort = 2000
	localPortCount = 17000
	// TransparentPort is Envoy's listen port if Consul defaults to transparent proxy mode. It is never assigned to an
	// upstream.
	TransparentPort = 15001
	// maxRetiredPorts bounds the size of the pool state, and the number of listeners that the built-in proxy leaks.
	maxRetiredPorts = 2000
)

func hashDestination(d jobspec.Destination) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q", []string{d.Name, d.Datacenter, d.Namespace, d.Partition, d.Peer}))
}

func formatDestinationDigest(d jobspec.Destination) string {
	sum := hashDestination(d)
	return hex.EncodeToString(sum[:6])
}

// An Upstream is a port inside the group at which the sidecar listens for a destination.
type Upstream struct {
	Port        int                 `json:"port"`
	Destination jobspec.Destination `json:"destination"`
}

// LocalPort returns the port of the upstream for d, or 0 if there is none.
func (p Pool) LocalPort(d jobspec.Destination) int {
	if i := slices.IndexFunc(p.Upstreams, func(u Upstream) bool { return u.Destination == d }); i >= 0 {
		return p.Upstreams[i].Port
	}
	return 0
}

// ensureUpstream adds an upstream for d if none exists.
func (p *Pool) ensureUpstream(d jobspec.Destination) error {
	if p.LocalPort(d) != 0 {
		return nil
	}
	if len(p.Upstreams) >= MaxDestinations {
		return &LimitError{Pool: p.Name, Limit: DestinationLimit, Max: MaxDestinations}
	}
	if len(p.Retired) >= maxRetiredPorts {
		p.Retired = nil
		p.Epoch++
	}
	port := p.chooseLocalPort(d)
	delete(p.Retired, port)
	p.Upstreams = append(p.Upstreams, Upstream{port, d})
	slices.SortFunc(p.Upstreams, func(a, b Upstream) int { return cmp.Compare(a.Port, b.Port) })
	return nil
}

// chooseLocalPort returns a port that no other destination has used in this epoch. The built-in proxy never closes a
// listener, and a node may load routes before its sidecar is reconfigured.
//
// It probes linearly from a hash of d. A counter would be reset by a job revert, and would then reassign ports that
// running sidecars still use.
func (p Pool) chooseLocalPort(d jobspec.Destination) int {
	sum := hashDestination(d)
	start := int(binary.BigEndian.Uint32(sum[len(sum)-4:]) % localPortCount)
	for i := start; ; i++ {
		port := firstLocalPort + i%localPortCount
		retiredDigest, retired := p.Retired[port]
		isAssigned := slices.ContainsFunc(p.Upstreams, func(u Upstream) bool { return u.Port == port })
		if port != TransparentPort && (!retired || retiredDigest == formatDestinationDigest(d)) && !isAssigned {
			return port
		}
	}
}

// retireUnusedUpstreams moves each upstream that no service uses from Upstreams to Retired.
func (p *Pool) retireUnusedUpstreams() {
	p.Upstreams = slices.DeleteFunc(p.Upstreams, func(u Upstream) bool {
		if _, used := p.findService(func(s traefik.Route) bool { return s.Destination == u.Destination }); used {
			return false
		}
		if p.Retired == nil {
			p.Retired = map[int]string{}
		}
		p.Retired[u.Port] = formatDestinationDigest(u.Destination)
		return true
	})
}
