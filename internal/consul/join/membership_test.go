package join

import (
	"net/netip"
	"testing"
)

// newClient returns an alive member of dc1 at 10.0.0.<n>:8301.
func newClient(n byte) member {
	address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, n}), 8301)
	return member{name: "node-" + string('0'+n), datacenter: "dc1", address: address, alive: true}
}

func newServer(n byte) member {
	m := newClient(n)
	m.server = true
	return m
}

func (m member) asFailed() member {
	m.alive = false
	return m
}

func (m member) inDatacenter(datacenter string) member {
	m.datacenter = datacenter
	return m
}

func newLAN(self member, others ...member) membership { return membership{self: self, others: others} }
func newWAN(self member, others ...member) membership {
	return membership{self: self, others: others, wan: true}
}

func (v membership) asLeader() membership {
	v.isLeader, v.hasLeader = true, true
	return v
}

func (v membership) withWildcardBind() membership {
	v.bindsAllAddresses = true
	return v
}

// newTarget returns a target on port 8301 whose host resolves to ips.
func newTarget(host string, ips ...string) target {
	t := target{Address: Address{host, 8301}}
	for _, ip := range ips {
		t.endpoints = append(t.endpoints, netip.AddrPortFrom(netip.MustParseAddr(ip), 8301))
	}
	return t
}

func newTargets(ips ...string) (targets []target) {
	for _, ip := range ips {
		targets = append(targets, newTarget(ip, ip))
	}
	return targets
}

func TestMembership_IsJoined(t *testing.T) {
	for name, c := range map[string]struct {
		membership  membership
		datacenters []string
		expected    bool
	}{
		"a single client":        {membership: newLAN(newClient(1))},
		"a client with a server": {membership: newLAN(newClient(1), newServer(2)), expected: true},
		"one of three servers is down": {
			membership: newLAN(newClient(1), newServer(2).asFailed(), newServer(3), newServer(4)),
			expected:   true,
		},
		"only clients are left":    {membership: newLAN(newClient(1), newServer(2).asFailed(), newClient(3))},
		"a client that is leaving": {membership: newLAN(newClient(1).asFailed(), newServer(2))},
		"a single server":          {membership: newLAN(newServer(1))},
		"a single leader":          {membership: newLAN(newServer(1)).asLeader(), expected: true},
		"a server with a client":   {membership: newLAN(newServer(1), newClient(2)), expected: true},

		"WAN: a leader alone":                  {membership: newWAN(newServer(1)).asLeader()},
		"WAN: only its own datacenter":         {membership: newWAN(newServer(1), newServer(2))},
		"WAN: any other datacenter, on import": {membership: newWAN(newServer(1), newServer(2).inDatacenter("dc2")), expected: true},
		"WAN: the datacenter that it joined":   {newWAN(newServer(1), newServer(2).inDatacenter("dc2")), []string{"dc2"}, true},
		"WAN: only a different datacenter": {
			newWAN(newServer(1), newServer(2).inDatacenter("dc2").asFailed(), newServer(3).inDatacenter("dc3")),
			[]string{"dc2"}, false,
		},
	} {
		if got := c.membership.isJoined(c.datacenters); got != c.expected {
			t.Errorf("%s: got %t, expected %t", name, got, c.expected)
		}
	}
}

func TestMembership_IsSelf(t *testing.T) {
	v := newLAN(newClient(1))
	for name, c := range map[string]struct {
		membership membership
		target     target
		expected   bool
	}{
		"the advertised address":          {v, newTargets("10.0.0.1")[0], true},
		"the unspecified address":         {v, newTargets("0.0.0.0")[0], true},
		"loopback, wildcard bind":         {v.withWildcardBind(), newTarget("localhost", "127.0.0.1", "::1"), true},
		"loopback, bound to one address":  {v, newTargets("127.0.0.1")[0], false},
		"a name for only the agent":       {v, newTarget("consul", "10.0.0.1"), true},
		"a name for two agents":           {v, newTarget("consul", "10.0.0.1", "10.0.0.2"), false},
		"its node name, not resolved":     {v, newTarget("node-1.internal"), true},
		"a longer name, not resolved":     {v, newTarget("node-10"), false},
		"another agent on the same host":  {v, target{endpoints: []netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:9301")}}, false},
		"another agent on the same ports": {v, newTargets("10.0.0.2")[0], false},
	} {
		if got := c.membership.isSelf(c.target); got != c.expected {
			t.Errorf("%s: got %t, expected %t", name, got, c.expected)
		}
	}
}

func TestMembership_CouldMergeClusters(t *testing.T) {
	for name, c := range map[string]struct {
		membership membership
		targets    []target
		expected   bool
	}{
		"a non-member":                 {newLAN(newClient(1), newServer(2)), newTargets("10.0.0.9"), true},
		"a non-member and the agent":   {newLAN(newServer(1), newClient(2)), newTargets("10.0.0.1", "10.0.0.9"), true},
		"a name that does not resolve": {newLAN(newClient(1), newServer(2)), []target{newTarget("consul")}, true},
		"a non-member and a member":    {newLAN(newClient(1), newServer(2)), newTargets("10.0.0.2", "10.0.0.9"), false},
		"a member by its node name":    {newLAN(newClient(1), newServer(2)), []target{newTarget("node-2")}, false},
		"a member that is down":        {newLAN(newClient(1), newServer(2), newServer(3).asFailed()), newTargets("10.0.0.3"), false},
		"only the agent":               {newLAN(newServer(1), newClient(2)), newTargets("10.0.0.1"), false},
		"a single leader":              {newLAN(newServer(1)).asLeader(), newTargets("10.0.0.9"), false},
		"clients without servers":      {newLAN(newClient(1), newServer(2).asFailed(), newClient(3)), newTargets("10.0.0.9"), false},
		"the WAN":                      {newWAN(newServer(1), newServer(2)), newTargets("10.0.0.9"), false},
	} {
		if got := c.membership.couldMergeClusters(c.targets); got != c.expected {
			t.Errorf("%s: got %t, expected %t", name, got, c.expected)
		}
	}
}
