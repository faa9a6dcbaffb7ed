package plancheck

import (
	"fmt"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

func formatSummaries(diags diag.Diagnostics) (text string) {
	for _, d := range diags {
		text += fmt.Sprint(d.Severity(), ": ", d.Summary())
	}
	return text
}

func TestCheckPort_RejectsOnlyNewConflictingPort(t *testing.T) {
	const (
		conflictError    = "Error: Port belongs to an agent"
		conflictWarning  = "Warning: Port belongs to an agent"
		wellKnownWarning = "Warning: Port may shadow a node's listener"
	)
	nodes := []scheduler.AgentInfo{
		{Node: "a", Ports: map[int]string{5646: "Nomad", 4647: "Nomad"}},
		{Node: "b", Ports: map[int]string{5646: "Nomad"}},
	}
	for _, test := range []struct {
		Port
		isJobKnown bool
		expected   string
	}{
		{Port{Number: 5646, IsNew: true}, true, conflictError},
		{Port{Number: 5646, IsNew: true, HostNetwork: "default"}, false, conflictError},
		{Port{Number: 5646}, true, conflictWarning},
		{Port{Number: 5646, IsNew: true, HostNetwork: "private"}, true, wellKnownWarning},
		{Port{Number: 4647, IsNew: true}, true, conflictError},
		{Port{Number: 4647, IsNew: true}, false, wellKnownWarning}, // The job may never run on that node.
		{Port{Number: 4646, IsNew: true}, true, wellKnownWarning},
		{Port{Number: 22, IsNew: true}, true, wellKnownWarning},
		{Port{Number: 22}, true, ""},
		{Port{Number: 5432, IsNew: true}, true, ""},
	} {
		if got := formatSummaries(nodeAgents{nodes, test.isJobKnown}.checkPort(test.Port)); got != test.expected {
			t.Errorf("%+v: got %q, expected %q", test, got, test.expected)
		}
	}
}

func TestCheckSidecar_RejectsOnlyIfNoNodeHasGRPC(t *testing.T) {
	withGRPC, withoutGRPC := scheduler.AgentInfo{Node: "on"}, scheduler.AgentInfo{Node: "off", NoGRPC: true}
	for _, test := range []struct {
		nodeAgents
		expected string
	}{
		{nodeAgents{nil, true}, ""},
		{nodeAgents{[]scheduler.AgentInfo{withGRPC}, true}, ""},
		{nodeAgents{[]scheduler.AgentInfo{withGRPC, withoutGRPC}, false}, ""},
		{nodeAgents{[]scheduler.AgentInfo{withGRPC, withoutGRPC}, true}, "Warning: Consul's gRPC port is off"},
		{nodeAgents{[]scheduler.AgentInfo{withoutGRPC}, false}, "Error: Consul's gRPC port is off"},
	} {
		if got := formatSummaries(test.checkSidecar()); got != test.expected {
			t.Errorf("%+v: got %q, expected %q", test, got, test.expected)
		}
	}
}
