package consuljoin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/join"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// buildJoinDiagnostics converts the result of a join to diagnostics. None is attached to addresses or discover, because
// Terraform prints the source line of an attribute diagnostic, and those lines may contain a secret.
func buildJoinDiagnostics(
	agent *client.Agent, m model, result join.Result, err error, timeout time.Duration,
) (diags diag.Diagnostics) {
	outcomeList := ""
	if len(result.Outcomes) > 0 {
		outcomeList = "\n\n" + result.Outcomes.String()
	}
	addFailure := diags.AddError
	if m.OnFailure.ValueString() == onFailureWarn {
		addFailure = func(summary, detail string) { diags.AddWarning(summary, detail+" The next plan will try again.") }
	}

	switch {
	case err == nil:
		if outcomeList != "" {
			diags.AddWarning("Some addresses failed", fmt.Sprintf(
				"The agent at %s has joined, but these addresses failed:%s", agent.URL, outcomeList))
		}
		if result.LogWatchErr != nil && m.WAN.ValueBool() { // On the LAN, the catalog also shows a name conflict.
			diags.AddWarning("Node name was not checked", fmt.Sprintf("The agent at %s has joined, but its log could not be read "+
				"to detect another server with the same name on the WAN: %s. Check for one with consul members -wan.",
				agent.URL, result.LogWatchErr))
		}
		if result.ClientsOnly {
			diags.AddWarning("No Consul server found", fmt.Sprintf("The agent at %s has joined other clients, but none of "+
				"them lists an alive server. Until one does, every plan will show a rejoin. Add a server to the addresses.", agent.URL))
		} else {
			diags.Append(newMembershipWarning(agent, result.Status))
		}
	case errors.Is(err, context.Canceled):
		diags.AddError("Join interrupted", fmt.Sprintf("The agent at %s is not confirmed as joined.%s\n\nApply again to continue.",
			agent.URL, outcomeList))
	case errors.Is(err, join.ErrClusterMerge):
		addFailure("Join could merge two clusters", fmt.Sprintf("The agent at %s is in a cluster with a leader and other members, and "+
			"no target is one of them.%s\n\nIf they belong to another cluster, joining would merge the two. Check the targets. "+
			"To proceed, add a member of the agent's cluster to them, or set allow_merge = true.", agent.URL, outcomeList))
	case errors.Is(err, context.DeadlineExceeded):
		addFailure("Agent not joined", fmt.Sprintf("The agent at %s is %s (the timeout is %s).%s\n\nCheck that the agent and its "+
			"targets are up, or raise the timeout.", agent.URL, err, timeout, outcomeList))
	case errors.Is(err, join.ErrNotJoined):
		addFailure("Agent not joined", fmt.Sprintf(
			"The agent at %s is %s.%s\n\nCheck the agent and its targets.", agent.URL, err, outcomeList))
	default:
		diags.Append(newAgentError(agent, err))
	}
	return diags
}

// newMembershipWarning returns a diagnostic for status.Warning, or nil if there is none.
func newMembershipWarning(agent *client.Agent, status join.Status) diag.Diagnostic {
	summary, advice := "Membership not confirmed", "Check that the agent can reach its servers' RPC port, usually 8300."
	switch err := status.Warning; {
	case err == nil:
		return nil
	case errors.Is(err, join.ErrStaleNodeID):
		return diag.NewWarningDiagnostic("Node has a new ID", fmt.Sprintf("The agent at %s is a member, but %s, so Consul "+
			"rejects its services. Stop the agent until consul members shows %q as failed, then start it.", agent.URL, err, status.Name))
	case errors.Is(err, join.ErrNoLeader):
		summary = "No Consul leader"
		advice = "Consul may not be ready for resources that depend on this join. To wait, set wait_for_leader = true."
	case errors.Is(err, join.ErrLocalToken):
		advice = "Now that the agent has servers, give the provider a token that they accept, with agent:write and node:read."
	}
	return diag.NewWarningDiagnostic(summary, fmt.Sprintf("The agent at %s is joined according to its own member list, "+
		"but the cluster cannot confirm it: %s. %s", agent.URL, status.Warning, advice))
}

// newNodeMismatchError rejects pointing a resource with leave_on_destroy at a node other than managedNode.
func newNodeMismatchError(agent *client.Agent, found, managedNode join.Node) diag.Diagnostic {
	return diag.NewAttributeErrorDiagnostic(path.Root("agent"), "Agent is another node", fmt.Sprintf("This resource "+
		"belongs to node %s and has leave_on_destroy, but the agent at %s is %s. With count, removing an earlier element "+
		"causes this.\n\nUse for_each to give each node its own resource, and keep the existing ones with moved blocks. "+
		"To reassign this resource and keep %q running, first apply leave_on_destroy = false.",
		managedNode, agent.URL, found, managedNode.Name))
}

// newAgentError returns the diagnostic for an unusable agent. agent is nil if the provider's settings are invalid.
func newAgentError(agent *client.Agent, err error) diag.Diagnostic {
	switch {
	case agent == nil:
		return diag.NewErrorDiagnostic("Invalid Consul connection", fmt.Sprintf(
			"Cannot connect: %s. Check the provider's consul settings and the CONSUL_* variables.", err))
	case errors.Is(err, join.ErrTokenUnverifiable):
		return diag.NewErrorDiagnostic("Consul token not accepted", fmt.Sprintf(
			"The agent at %s: %s. Set acl.tokens.agent_recovery on the agent, and give the provider that token.", agent.URL, err))
	case errors.Is(err, client.ErrLogin):
		return diag.NewErrorDiagnostic("Consul token not accepted", fmt.Sprintf(
			"The agent at %s: %s. %s", agent.URL, err, diagnostics.LoginAdvice))
	case errors.Is(err, join.ErrDenied):
		return diag.NewErrorDiagnostic("Consul token not accepted", fmt.Sprintf(
			"The agent at %s: %s. Give the provider another token.", agent.URL, err))
	}
	return diag.NewAttributeErrorDiagnostic(path.Root("agent"), "Cannot use the Consul agent", fmt.Sprintf(
		"The agent at %s: %s. Check its address, and the provider's consul settings.", agent.URL, err))
}
