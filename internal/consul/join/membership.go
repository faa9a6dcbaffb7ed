package join

import (
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// member is an agent in a gossip pool.
type member struct {
	name       string // without the datacenter suffix that the WAN pool appends
	id         string
	datacenter string
	address    netip.AddrPort
	server     bool
	expect     int  // bootstrap_expect: the number of servers required for the first election, or 0
	alive      bool // false if the member has failed; members that left are omitted
}

func (m member) toNode() Node { return Node{Name: m.name, ID: m.id, Datacenter: m.datacenter} }

// A membership is a snapshot of one gossip pool as one agent sees it.
type membership struct {
	wan               bool
	self              member
	others            []member
	bindsAllAddresses bool // The agent listens on every address of its host.
	isLeader          bool
	hasLeader         bool // Set only for a server.

	probeInterval time.Duration
	suspicionMult int
}

func (v membership) listAlive() []member {
	return slices.DeleteFunc(slices.Clone(v.others), func(m member) bool { return !m.alive })
}

func (v membership) hasAliveServer() bool {
	return v.self.server || slices.ContainsFunc(v.listAlive(), func(m member) bool { return m.server })
}

// canElect reports whether enough servers are alive to bootstrap a leader election.
func (v membership) canElect() bool {
	servers := slices.DeleteFunc(append(v.listAlive(), v.self), func(m member) bool { return !m.server })
	return slices.ContainsFunc(servers, func(m member) bool { return m.expect > 0 && m.expect <= len(servers) })
}

// getFailureDetectionTime returns how long the members may take to declare an unreachable member failed: three probe
// intervals plus memberlist's suspicion timeout. The sum is doubled, because the agent may receive and refute one
// suspicion.
func (v membership) getFailureDetectionTime() time.Duration {
	scale := max(1, math.Log10(float64(len(v.others)+1)))
	return time.Duration(2 * (3 + scale*float64(v.suspicionMult)) * float64(v.probeInterval))
}

// hasAliveMember reports whether t matches an alive member other than the agent.
func (v membership) hasAliveMember(t target) bool {
	return slices.ContainsFunc(v.listAlive(), t.matches)
}

// isJoined reports whether the agent is a member, regardless of targets. On the WAN it requires an alive member in one
// of datacenters or, if datacenters is empty, in any remote datacenter.
func (v membership) isJoined(datacenters []string) bool {
	if !v.self.alive {
		return false
	}
	if !v.wan {
		return v.isLeader || v.hasAliveServer() && len(v.listAlive()) > 0
	}
	return slices.ContainsFunc(v.listAlive(), func(m member) bool {
		return slices.Contains(datacenters, m.datacenter) || len(datacenters) == 0 && m.datacenter != v.self.datacenter
	})
}

// matches reports whether t refers to m. A host name that does not resolve locally is compared with the node name.
func (t target) matches(m member) bool {
	if len(t.endpoints) > 0 {
		return slices.Contains(t.endpoints, m.address)
	}
	name := strings.ToLower(m.name)
	return t.Port == m.address.Port() && (t.Host == name || strings.HasPrefix(t.Host, name+"."))
}

func (v membership) isOwnEndpoint(endpoint netip.AddrPort) bool {
	ip := endpoint.Addr()
	return endpoint == v.self.address ||
		endpoint.Port() == v.self.address.Port() && (ip.IsUnspecified() || v.bindsAllAddresses && ip.IsLoopback())
}

// isSelf reports whether t refers only to the agent.
func (v membership) isSelf(t target) bool {
	if len(t.endpoints) == 0 {
		return t.matches(v.self)
	}
	// localhost resolves to two addresses, and the agent may bind only one.
	return slices.ContainsFunc(t.endpoints, v.isOwnEndpoint) && !slices.ContainsFunc(t.endpoints, func(e netip.AddrPort) bool {
		return !v.isOwnEndpoint(e) && t.Host != "localhost"
	})
}

// findReached returns the alive members that an accepted join to t may have reached, and whether t refers only to the
// agent. Consul accepts a join from an agent to itself like any other.
func (v membership) findReached(t target) (peers []member, self bool) {
	peers = slices.DeleteFunc(v.listAlive(), func(m member) bool { return !t.matches(m) })
	switch {
	case len(peers) > 0:
		return peers, false
	case v.isSelf(t):
		return nil, true
	case slices.ContainsFunc(t.endpoints, v.isOwnEndpoint), slices.ContainsFunc(v.others, t.matches):
		return nil, false
	}
	// No member advertises this address, for example behind NAT. The responder is now one of the alive members.
	return v.listAlive(), len(v.listAlive()) == 0
}

// couldMergeClusters reports whether joining targets could merge the agent's LAN pool with another: the pool has a
// server and other members, and no target is one of them.
func (v membership) couldMergeClusters(targets []target) bool {
	if v.wan || len(v.listAlive()) == 0 || !v.hasAliveServer() {
		return false
	}
	return slices.ContainsFunc(targets, func(t target) bool { return !v.isSelf(t) }) &&
		!slices.ContainsFunc(targets, func(t target) bool { return slices.ContainsFunc(v.others, t.matches) })
}
