// Package consuljoin implements the consul_join resource, which joins a Consul agent to its cluster.
package consuljoin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/join"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
)

// The resource's type names. Terraform infers the provider from the type name's prefix, so ShortName needs a provider
// argument and LongName does not.
const (
	ShortName = "consul_join"
	LongName  = "ingress_consul_join"

	wanSuffix = "/wan"

	summaryLeftRunning = "Consul agent left running"
)

var (
	_ resource.ResourceWithValidateConfig = (*joinResource)(nil)
	_ resource.ResourceWithModifyPlan     = (*joinResource)(nil)
	_ resource.ResourceWithImportState    = (*joinResource)(nil)
	_ resource.ResourceWithMoveState      = (*joinResource)(nil)
)

type joinResource struct {
	typeName string
	consul   *client.Consul
	tracker  *Tracker
}

// New returns the resource under typeName, which is ShortName or LongName. All joins of a provider block share tracker.
func New(typeName string, consul *client.Consul, tracker *Tracker) resource.Resource {
	return &joinResource{typeName, consul, tracker}
}

// privateData is the private state that refresh and destroy need from the last apply.
type privateData struct {
	// Failed forces a rejoin, even if the agent appears joined because it belongs to a separate cluster.
	Failed      bool     `json:"failed,omitempty"`
	Datacenters []string `json:"datacenters,omitempty"`
	// Node is the only node that destroy may make leave. Its address may since have been reassigned to another node.
	join.Node
	// Agent is the address at which Node last responded.
	Agent string `json:"agent,omitempty"`
	// WarningsEnabled is false in state from 0.1.0 until the next join, so that an upgrade adds no warning to a plan.
	WarningsEnabled bool `json:"caveats,omitempty"`
	// Retained is set by the plan of a replacement that joins the same node.
	Retained bool `json:"stays,omitempty"`
}

func (r *joinResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = r.typeName
}

func (*joinResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = buildSchema(ctx)
}

func (r *joinResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m model
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	// Save no state on error. Terraform would taint it, and the replacement could make the agent leave.
	r.runJoin(ctx, &m, privateData{}, join.Node{}, m.Timeouts.Create, resp.Private, &resp.Diagnostics)
	if !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *joinResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var m, state model
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	private := framework.LoadPrivate[privateData](ctx, req.Private, &resp.Diagnostics)
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); m.Joined.IsUnknown() {
		r.runJoin(ctx, &m, private, private.getRequiredNode(state, m), m.Timeouts.Update, resp.Private, &resp.Diagnostics)
	}
	if !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

// runJoin joins the agent. Unless it adds an error to diags, it sets the unknown values of m and saves the private
// state.
func (r *joinResource) runJoin(
	ctx context.Context, m *model, private privateData, requiredNode join.Node,
	getTimeout framework.TimeoutGetter, privateState framework.PrivateState, diags *diag.Diagnostics,
) {
	timeout, timeoutDiags := getTimeout(ctx, defaultTimeout)
	diags.Append(timeoutDiags...)
	request := m.buildRequest(ctx, diags)
	request.RequiredNode = requiredNode
	agent, err := r.consul.Agent(m.Agent.ValueString())
	if err != nil {
		diags.Append(newAgentError(nil, err))
	}
	if diags.HasError() {
		return
	}

	joinCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := join.Run(joinCtx, agent, request)
	if errors.Is(err, join.ErrNodeMismatch) {
		diags.Append(newNodeMismatchError(agent, result.Node, requiredNode))
		return
	}
	if diags.Append(buildJoinDiagnostics(agent, *m, result, err, timeout)...); diags.HasError() {
		return
	}

	m.Joined = types.BoolValue(result.Joined)
	if m.ID.IsUnknown() {
		m.ID = m.formatID(agent)
	}
	if m.NodeName.IsUnknown() {
		m.NodeName, m.Datacenter = types.StringNull(), types.StringNull()
		if result.Name != "" {
			m.NodeName, m.Datacenter = types.StringValue(result.Name), types.StringValue(result.Datacenter)
		}
	}
	r.tracker.markApplied(result.Node)
	if result.Joined && (private.Name == "" || private.HasSameName(result.Node) || !m.LeaveOnDestroy.ValueBool()) {
		private.Node, private.Agent = result.Node, agent.URL
	}
	private = privateData{
		Failed: !result.Joined, Datacenters: result.Datacenters, Node: private.Node, Agent: private.Agent, WarningsEnabled: true,
	}
	diags.Append(framework.SavePrivate(ctx, privateState, private)...)
}

func (m model) formatID(agent *client.Agent) types.String {
	if m.WAN.ValueBool() {
		return types.StringValue(agent.URL + wanSuffix)
	}
	return types.StringValue(agent.URL)
}

func (r *joinResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m model
	resp.Diagnostics.Append(req.State.Get(ctx, &m)...)
	private := framework.LoadPrivate[privateData](ctx, req.Private, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}

	var status join.Status
	agent, err := r.consul.Agent(m.Agent.ValueString())
	if err == nil {
		status, err = join.ReadStatus(ctx, agent, m.WAN.ValueBool(), private.Datacenters)
	}
	importing := m.ID.IsNull()
	switch {
	case errors.Is(err, client.ErrUnknownConfig) && !importing:
	case join.IsUnreachable(err) && !importing:
		resp.Diagnostics.AddAttributeWarning(path.Root("agent"), "Consul agent unreachable", fmt.Sprintf(
			"The agent at %s did not respond, so its last known membership is kept: %s.", agent.URL, err))
	case errors.Is(err, join.ErrTokenUnverifiable) && !importing:
		// Only warn, because an error would block the plan that may restore the servers.
		d := newAgentError(agent, err)
		resp.Diagnostics.AddWarning(d.Summary(), d.Detail()+" Until then its last known membership is kept.")
	case err != nil:
		resp.Diagnostics.Append(newAgentError(agent, err))
	default:
		m.ID = m.formatID(agent)
		m.NodeName, m.Datacenter = types.StringValue(status.Name), types.StringValue(status.Datacenter)
		m.Joined = types.BoolValue(status.Joined && !private.Failed)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)

		switch {
		case importing, private.Matches(status.Node), private.HasSameName(status.Node) && status.Joined:
			private.Node, private.Agent = status.Node, agent.URL
			resp.Diagnostics.Append(framework.SavePrivate(ctx, resp.Private, private)...)
		case m.LeaveOnDestroy.ValueBool() && private.Name != "" && !private.HasSameName(status.Node):
			resp.Diagnostics.AddAttributeWarning(path.Root("agent"), "Agent is another node", fmt.Sprintf("This resource belongs "+
				"to node %s, but the agent at %s is now %s, which destroy will leave running. To manage that node with this "+
				"resource, apply with -replace.", private.Node, agent.URL, status.Node))
		}
		if private.WarningsEnabled {
			resp.Diagnostics.Append(newMembershipWarning(agent, status))
		}
	}
}

func (r *joinResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m model
	resp.Diagnostics.Append(req.State.Get(ctx, &m)...)
	private := framework.LoadPrivate[privateData](ctx, req.Private, &resp.Diagnostics)
	ctx, cancel := framework.WithTimeout(ctx, m.Timeouts.Delete, defaultTimeout, &resp.Diagnostics)
	defer cancel()
	if resp.Diagnostics.HasError() || !m.LeaveOnDestroy.ValueBool() {
		return
	}
	if private.Name == "" {
		resp.Diagnostics.AddWarning(summaryLeftRunning, fmt.Sprintf("This resource's state has no joined node, so the agent "+
			"at %s was not asked to leave. If it should, run consul leave on it.", m.ID.ValueString()))
		return
	}
	if private.Retained || r.tracker.isRetained(ctx, private.Node) {
		resp.Diagnostics.AddWarning(summaryLeftRunning, fmt.Sprintf("Node %s was not asked to leave, because this apply also "+
			"joins it.", private.Node))
		return
	}

	agent, err := r.consul.Agent(m.Agent.ValueString())
	if err == nil {
		err = join.Leave(ctx, agent, private.Node)
	}
	switch {
	case errors.Is(err, join.ErrNodeMismatch):
		resp.Diagnostics.AddWarning(summaryLeftRunning, fmt.Sprintf("The agent at %s is not the one that was "+
			"joined, since %s. If it should leave too, run consul leave on it.", agent.URL, err))
	case join.IsUnreachable(err):
		resp.Diagnostics.AddWarning("Consul agent unreachable", fmt.Sprintf("The agent at %s did not respond, and is assumed "+
			"to be stopped: %s. If the cluster still lists it, run consul force-leave %s.", agent.URL, err, private.Name))
	case err != nil:
		resp.Diagnostics.Append(newAgentError(agent, err))
	}
}

func (*joinResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	agent, wan := strings.CutSuffix(strings.TrimSpace(req.ID), wanSuffix)
	if err := client.CheckAddress(agent); err != nil {
		resp.Diagnostics.AddError("Invalid import ID", fmt.Sprintf(
			"The ID is the agent's HTTP address, followed by %s for the WAN; %s.", wanSuffix, err))
		return
	}
	setAttribute := func(name string, value any) {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(name), value)...)
	}
	setAttribute("agent", agent)
	setAttribute("wan", wan)
	setAttribute("max_attempts", 0)
	setAttribute("retry_interval", defaultRetryInterval)
	setAttribute("on_failure", onFailureError)
	setAttribute("leave_on_destroy", false)
	setAttribute("allow_merge", false)
}

// MoveState moves state from the resource's other type name.
func (*joinResource) MoveState(ctx context.Context) []resource.StateMover {
	return []resource.StateMover{{
		SourceSchema: new(buildSchema(ctx)),
		StateMover: func(_ context.Context, req resource.MoveStateRequest, resp *resource.MoveStateResponse) {
			if req.SourceState == nil || req.SourceTypeName != ShortName && req.SourceTypeName != LongName {
				return
			}
			resp.TargetState.Raw = req.SourceState.Raw
			if req.SourcePrivate != nil {
				resp.TargetPrivate = req.SourcePrivate
			}
		},
	}}
}
