package join

import (
	"errors"
	"testing"
	"time"
)

func TestCatalogEntry_CheckMember(t *testing.T) {
	self := newClient(1)
	self.id = "own"
	ownIP, otherIP := self.address.Addr(), newClient(2).address.Addr()
	for name, c := range map[string]struct {
		entry    catalogEntry
		expected error
	}{
		"alive":                          {catalogEntry{"own", ownIP, true}, nil},
		"failed":                         {catalogEntry{"own", ownIP, false}, errFailedInCatalog},
		"stale node ID":                  {catalogEntry{"old", ownIP, true}, ErrStaleNodeID},
		"failed with a stale node ID":    {catalogEntry{"old", ownIP, false}, errFailedInCatalog},
		"at its former address":          {catalogEntry{"own", otherIP, true}, errNotInCatalog},
		"alive node with the same name":  {catalogEntry{"other", otherIP, true}, errNameConflict},
		"failed node with the same name": {catalogEntry{"other", otherIP, false}, errNotInCatalog},
		"failed at a former address":     {catalogEntry{"own", otherIP, false}, errNotInCatalog},
	} {
		if got := c.entry.checkMember(self); !errors.Is(got, c.expected) {
			t.Errorf("%s: got %v, expected %v", name, got, c.expected)
		}
	}
}

func TestMembership_CanElect(t *testing.T) {
	newBootstrapServer := func(expect int, n byte) member {
		m := newServer(n)
		m.expect = expect
		return m
	}
	for name, c := range map[string]struct {
		membership membership
		expected   bool
	}{
		"one of one":     {newLAN(newClient(1), newBootstrapServer(1, 2)), true},
		"two of three":   {newLAN(newBootstrapServer(3, 1), newBootstrapServer(3, 2), newClient(3)), false},
		"three of three": {newLAN(newBootstrapServer(3, 1), newBootstrapServer(3, 2), newBootstrapServer(3, 3)), true},
		"one of the three is down": {
			newLAN(newBootstrapServer(3, 1), newBootstrapServer(3, 2), newBootstrapServer(3, 3).asFailed()), false,
		},
		"no bootstrap_expect": {newLAN(newServer(1), newServer(2)), false},
	} {
		if got := c.membership.canElect(); got != c.expected {
			t.Errorf("%s: got %t, expected %t", name, got, c.expected)
		}
	}
}

func TestMembership_FailureDetectionTimeScalesWithSize(t *testing.T) {
	for memberCount, expected := range map[int]time.Duration{2: 14 * time.Second, 10: 14 * time.Second, 100: 22 * time.Second} {
		v := membership{others: make([]member, memberCount-1), probeInterval: time.Second, suspicionMult: 4}
		if got := v.getFailureDetectionTime().Round(time.Second); got != expected {
			t.Errorf("%d members: got %s, expected %s", memberCount, got, expected)
		}
	}
}
