package join

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	consulapi "github.com/hashicorp/consul/api"
)

func TestEvaluateRound_MemberList(t *testing.T) {
	last := Address{"10.0.0.9", 8301}
	down := map[Address]Outcome{last: {Message: "connection refused"}}
	rejected := map[Address]Outcome{last: {Message: "wrong datacenter", permanent: true}}
	skipped := map[Address]Outcome{last: {Message: "timed out", inconclusive: true}}
	noAddresses := Outcomes{{Message: "found no address"}}

	for name, c := range map[string]struct {
		after     membership
		targets   []target
		failures  map[Address]Outcome
		discovery Outcomes
		expected  string
	}{
		"an alive member": {newLAN(newClient(1), newServer(2)), newTargets("10.0.0.2"), nil, nil, "joined"},
		"one up and one down": {
			newLAN(newClient(1), newServer(2)), newTargets("10.0.0.2", "10.0.0.9"), down, nil, "joined, 1 failed",
		},
		"one up and a failed query": {
			newLAN(newClient(1), newServer(2)), newTargets("10.0.0.2"), nil, noAddresses, "joined, 1 failed",
		},
		"a member behind NAT": {newLAN(newClient(1), newServer(2)), newTargets("192.0.2.1"), nil, nil, "joined"},
		"accepted, but not alive": {
			newLAN(newClient(1), newServer(2).asFailed(), newClient(3)), newTargets("10.0.0.2"), nil, nil, "retry, 1 failed",
		},
		"itself": {newLAN(newClient(1)), newTargets("10.0.0.1"), nil, nil, "retry"},
		"itself, with other members": {
			newLAN(newClient(1), newServer(2)), newTargets("10.0.0.1", "10.0.0.9"), down, nil, "retry, 1 failed",
		},
		"itself, behind NAT": {newLAN(newClient(1)), newTargets("192.0.2.1"), nil, nil, "retry"},
		"name reaching only itself": {
			newLAN(newClient(1), newClient(3)), []target{newTarget("all", "10.0.0.1", "10.0.0.2")}, nil, nil,
			"retry, 1 failed",
		},
		"single server, no leader": {newLAN(newServer(1)), newTargets("10.0.0.1"), nil, nil, "retry"},
		"single leader":            {newLAN(newServer(1)).asLeader(), newTargets("10.0.0.1"), nil, nil, "joined"},
		"a leader whose peer is down": {
			newLAN(newServer(1)).asLeader(), newTargets("10.0.0.1", "10.0.0.9"), down, nil, "retry, 1 failed",
		},
		"a leader whose query failed": {
			newLAN(newServer(1)).asLeader(), newTargets("10.0.0.1"), nil, noAddresses, "retry, 1 failed",
		},
		"timed out, but a member": {newLAN(newClient(1), newServer(9)), newTargets("10.0.0.9"), skipped, nil, "joined"},
		"timed out, not a member": {newLAN(newClient(1), newServer(2)), newTargets("10.0.0.9"), skipped, nil, "retry, 1 failed"},
		"a rejection by a member": {
			newLAN(newClient(1), newServer(9)), newTargets("10.0.0.9"), rejected, nil, "permanent, 1 failed",
		},
		"a rejection":                    {newLAN(newClient(1)), newTargets("10.0.0.9"), rejected, nil, "permanent, 1 failed"},
		"a rejection and a failed query": {newLAN(newClient(1)), newTargets("10.0.0.9"), rejected, noAddresses, "retry, 2 failed"},

		"WAN: another datacenter": {
			newWAN(newServer(1), newServer(2), newServer(3).inDatacenter("dc2")), newTargets("10.0.0.2", "10.0.0.3"), nil,
			nil, "joined dc2",
		},
		"WAN: local, remote down": {
			newWAN(newServer(1), newServer(2)), newTargets("10.0.0.2", "10.0.0.9"), down, nil, "retry, 1 failed",
		},
		"WAN: local target only":        {newWAN(newServer(1), newServer(2)), newTargets("10.0.0.2"), nil, nil, "joined dc1"},
		"WAN: a leader and only itself": {newWAN(newServer(1)).asLeader(), newTargets("10.0.0.1"), nil, nil, "retry"},
	} {
		v := evaluateRound(c.after, c.targets, c.failures, c.discovery)
		got := "retry"
		if v.joined {
			got = strings.Join(append([]string{"joined"}, v.datacenters...), " ")
		} else if v.permanentFailure {
			got = "permanent"
		}
		if len(v.failures) > 0 {
			got += fmt.Sprintf(", %d failed", len(v.failures))
		}
		if got != c.expected || len(v.outcomes) != len(c.targets)+len(c.discovery) {
			t.Errorf("%s: got %s, expected %s:\n%s", name, got, c.expected, v.outcomes)
		}
	}
}

func TestNewFailureOutcome_PermanentOnlyIfAllAddressesReject(t *testing.T) {
	const (
		otherDC = "Failed to join 10.0.0.1:8301: Member 'a' part of wrong datacenter 'dc2'"
		closed  = "Failed to join 10.0.0.2:8301: connection refused"
		cause   = ". That agent is in another datacenter. Only servers join across datacenters, with wan = true."
	)
	newConsulError := func(parts ...string) error {
		body := fmt.Sprintf("%d errors occurred:\n\t* %s", len(parts), strings.Join(parts, "\n\t* "))
		return consulapi.StatusError{Code: 500, Body: body}
	}
	for _, c := range []struct {
		err       error
		message   string
		permanent bool
	}{
		{newConsulError("Failed to join consul:8301: EOF"), "EOF", false},
		{newConsulError(otherDC, otherDC), otherDC + "; " + otherDC + cause, true},
		{newConsulError(otherDC, closed), otherDC + "; " + closed + cause, false},
		{errors.New("wrong datacenter"), "wrong datacenter", false},
	} {
		if got := newFailureOutcome(Address{"consul", 8301}, c.err); got.Message != c.message || got.permanent != c.permanent {
			t.Errorf("%v: got %q (permanent: %t), expected %q (%t)", c.err, got.Message, got.permanent, c.message, c.permanent)
		}
	}
}
