package catalog

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func newConfiguredSnapshot(intentions []*consulapi.Intention, entries ...consulapi.ConfigEntry) *snapshot {
	s := newSnapshot(scope{})
	s.setConfiguration(intentions, entries)
	return s
}

func TestAddRouting_ConfigEntries(t *testing.T) {
	type entries = []consulapi.ConfigEntry
	global := &consulapi.ProxyConfigEntry{Name: consulapi.ProxyConfigGlobal, Config: map[string]any{"protocol": "http"}}
	timeoutRoute := consulapi.ServiceRoute{Destination: &consulapi.ServiceRouteDestination{RequestTimeout: time.Hour}}
	for name, test := range map[string]struct {
		entries
		expected Result
	}{
		"no entry":       {nil, Result{Protocol: "tcp"}},
		"proxy-defaults": {entries{global, &consulapi.ServiceConfigEntry{Name: "shop"}}, Result{Protocol: "http"}},
		"service-defaults": {
			entries{global, &consulapi.ServiceConfigEntry{Name: "Shop", Protocol: "GRPC"}},
			Result{Protocol: "grpc"},
		},
		"another service's defaults": {
			entries{&consulapi.ServiceConfigEntry{Name: "cart", Protocol: "http"}},
			Result{Protocol: "tcp"},
		},
		"route timeout": {
			entries{&consulapi.ServiceRouterConfigEntry{Name: "shop", Routes: []consulapi.ServiceRoute{{}, timeoutRoute}}},
			Result{Protocol: "tcp", Routing: []string{"service-router"}, HasRequestTimeout: true},
		},
		"resolver timeout": {
			entries{&consulapi.ServiceResolverConfigEntry{Name: "shop", DefaultSubset: "v1", RequestTimeout: time.Hour}},
			Result{Protocol: "tcp", Routing: []string{"default subset"}, HasRequestTimeout: true},
		},
	} {
		got := Result{Target: jobspec.Destination{Name: "shop"}}
		newConfiguredSnapshot(nil, test.entries...).addRouting(&got)
		if test.expected.Target = got.Target; !cmp.Equal(test.expected, got) {
			t.Errorf("%s (-expected +got):\n%s", name, cmp.Diff(test.expected, got))
		}
	}
}

func TestEvaluateIntentions_HighestPrecedenceWins(t *testing.T) {
	type rule = consulapi.Intention
	const allow, deny = consulapi.IntentionActionAllow, consulapi.IntentionActionDeny
	allowAll := &rule{SourceName: "*", DestinationName: "*", Action: allow, Precedence: 5}
	denyAny := &rule{SourceName: "*", DestinationName: "shop", Action: deny, Precedence: 8}
	for name, test := range map[string]struct {
		rules    []*rule
		expected *bool // nil if the default policy applies
	}{
		"none": {},
		"other services": {
			rules: []*rule{
				{SourceName: "cart", DestinationName: "shop", Action: deny},
				{SourceName: "us", DestinationName: "cart", Action: deny},
			},
		},
		"a wildcard":          {rules: []*rule{allowAll}, expected: new(true)},
		"a narrower wildcard": {rules: []*rule{allowAll, denyAny}, expected: new(false)},
		"by name": {
			rules:    []*rule{denyAny, {SourceName: "us", DestinationName: "shop", Action: allow, Precedence: 9}},
			expected: new(true),
		},
		"with HTTP permissions": {
			rules: []*rule{
				denyAny, {SourceName: "us", DestinationName: "shop", Permissions: []*consulapi.IntentionPermission{{}}, Precedence: 9},
			},
			expected: new(true),
		},
		"same name in a peer": {
			rules:    []*rule{denyAny, {SourceName: "us", SourcePeer: "partner", DestinationName: "shop", Action: allow, Precedence: 9}},
			expected: new(false),
		},
		"another namespace": {
			rules: []*rule{{SourceNS: "team", SourceName: "us", DestinationNS: "default", DestinationName: "shop", Action: deny}},
		},
	} {
		got := Result{Target: jobspec.Destination{Name: "shop"}}
		usesDefault := newConfiguredSnapshot(test.rules).evaluateIntentions(&got, "us")
		if !cmp.Equal(test.expected, got.Allowed) || usesDefault != (test.expected == nil) {
			t.Errorf("%s: got usesDefault %t, and Allowed (-expected +got):\n%s", name, usesDefault, cmp.Diff(test.expected, got.Allowed))
		}
	}

	// A token that cannot read the destination still sees the wildcard intention, which a filtered intention may
	// override.
	filtered := newConfiguredSnapshot([]*rule{allowAll})
	got := Result{Target: jobspec.Destination{Name: "shop"}}
	filtered.partial = true
	if usesDefault := filtered.evaluateIntentions(&got, "us"); got.Allowed != nil || usesDefault {
		t.Errorf("destination filtered by ACLs: got %+v, expected Allowed to be nil", got)
	}
}

func TestApplyRedirect_KeepsUnsetFields(t *testing.T) {
	type to = consulapi.ServiceResolverRedirect
	from := jobspec.Destination{Name: "Alias", Datacenter: "dc1"}
	for redirect, expected := range map[*to]jobspec.Destination{
		nil:                                from,
		{Service: "shop"}:                  {Name: "shop", Datacenter: "dc1"},
		{Datacenter: "dc2"}:                {Name: "Alias", Datacenter: "dc2"},
		{Service: "shop", Peer: "partner"}: {Name: "shop", Datacenter: "dc1", Peer: "partner"},
	} {
		s := newConfiguredSnapshot(nil, &consulapi.ServiceResolverConfigEntry{Name: "alias", Redirect: redirect})
		if got := s.applyRedirect(from); got != expected {
			t.Errorf("redirect %+v: got %+v, expected %+v", redirect, got, expected)
		}
	}
}

func TestIsWithinEditDistanceOne_Typos(t *testing.T) {
	for typed, expected := range map[string]bool{
		"shopp": true, "hop": true, "shup": true, "sohp": true, "shoppe": false, "posh": false, "db": false,
	} {
		if isWithinEditDistanceOne(typed, "shop") != expected || isWithinEditDistanceOne("shop", typed) != expected {
			t.Errorf("%q and shop: got %t, expected %t", typed, !expected, expected)
		}
	}
}

func TestCollectAgentPorts_OnlyAliveMembers(t *testing.T) {
	got := collectAgentPorts([]*consulapi.AgentMember{
		{Addr: "10.0.0.1", Port: 9301, Status: 1, Tags: map[string]string{"port": "9300", "dc": "1"}},
		{Addr: "10.0.0.2", Port: 8301, Status: 3},
	})
	expected := map[string]map[int]string{"10.0.0.1": {9301: "Consul's LAN gossip", 9300: "Consul's RPC"}}
	if !cmp.Equal(expected, got) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}
