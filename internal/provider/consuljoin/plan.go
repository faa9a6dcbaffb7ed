package consuljoin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/join"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
)

// useStateUnlessChanged is a plan modifier that keeps a computed value while the named attributes are unchanged. It
// does not keep false, so joined is unknown exactly when the apply must join.
type useStateUnlessChanged []string

func (u useStateUnlessChanged) Description(context.Context) string {
	return "changes with " + strings.Join(u, ", ")
}

func (u useStateUnlessChanged) MarkdownDescription(ctx context.Context) string {
	return u.Description(ctx)
}

func (u useStateUnlessChanged) PlanModifyString(ctx context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse) {
	resp.PlanValue = types.StringUnknown()
	if !req.StateValue.IsNull() && u.isUnchanged(ctx, req.Plan, req.State, &resp.Diagnostics) {
		resp.PlanValue = req.StateValue
	}
}

func (u useStateUnlessChanged) PlanModifyBool(ctx context.Context, req planmodifier.BoolRequest, resp *planmodifier.BoolResponse) {
	resp.PlanValue = types.BoolUnknown()
	if req.StateValue.ValueBool() && u.isUnchanged(ctx, req.Plan, req.State, &resp.Diagnostics) {
		resp.PlanValue = req.StateValue
	}
}

func (u useStateUnlessChanged) isUnchanged(ctx context.Context, plan tfsdk.Plan, state tfsdk.State, diags *diag.Diagnostics) bool {
	return !slices.ContainsFunc(u, func(name string) bool {
		var before, after attr.Value
		diags.Append(state.GetAttribute(ctx, path.Root(name), &before)...)
		diags.Append(plan.GetAttribute(ctx, path.Root(name), &after)...)
		return diags.HasError() || !before.Equal(after)
	})
}

// getRequiredNode returns the node that a changed agent address must belong to, or the zero Node if any is allowed.
func (p privateData) getRequiredNode(state, plan model) join.Node {
	if plan.LeaveOnDestroy.ValueBool() && !plan.Agent.Equal(state.Agent) {
		return p.Node
	}
	return join.Node{}
}

// ModifyPlan rejects a plan that could shut down an agent that another resource retains. It reads an agent's identity
// only if leave_on_destroy is involved. An agent that is unreachable during the plan is checked again during the apply.
func (r *joinResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var plan, state model
	creating, destroying := req.State.Raw.IsNull(), req.Plan.Raw.IsNull()
	if !creating {
		resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	}
	if !destroying {
		resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	}
	private := framework.LoadPrivate[privateData](ctx, req.Private, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}

	leavesOnDestroy := state.LeaveOnDestroy.ValueBool() && private.Name != ""
	switch {
	case destroying:
		if leavesOnDestroy {
			resp.Diagnostics.Append(r.tracker.planLeave(ctx, private.Node))
		}
	case plan.Agent.IsUnknown():
		// Terraform first plans a replacement as an update, and shows only the warnings of that plan.
		if leavesOnDestroy {
			resp.Diagnostics.AddAttributeWarning(path.Root("agent"), "Agent not known yet", fmt.Sprintf("If this resource is "+
				"replaced, node %s leaves before the new agent is known. If that may be the same agent, set "+
				"create_before_destroy, which keeps it running.", private.Node))
			resp.Diagnostics.Append(r.tracker.planRetain(ctx, nil))
		}
	default:
		r.planKnownAgent(ctx, state, plan, private, creating, resp)
	}
}

// planKnownAgent is the part of ModifyPlan for a create or an update whose agent address is known.
func (r *joinResource) planKnownAgent(
	ctx context.Context, state, plan model, private privateData, creating bool, resp *resource.ModifyPlanResponse,
) {
	agent, err := r.consul.Agent(plan.Agent.ValueString())
	if err != nil {
		return // Refresh and apply report this error.
	}
	identify := func(ctx context.Context) join.Node {
		found, err := join.IdentifyNode(ctx, agent)
		// Assume the stored node for an unreachable agent. It may restart before the apply, and must not leave then.
		if err != nil && private.Agent == agent.URL {
			return private.Node
		}
		return found
	}
	switch requiredNode := private.getRequiredNode(state, plan); {
	case creating:
		// On replacement, Terraform passes the old resource's private state to this plan, and the result to Delete.
		if private.Name != "" && private.Matches(identify(ctx)) {
			private.Retained = true
			resp.Diagnostics.Append(framework.SavePrivate(ctx, resp.Private, private)...)
		}
	case requiredNode.Name != "":
		if found := identify(ctx); found.Name != "" && !requiredNode.HasSameName(found) {
			resp.Diagnostics.Append(newNodeMismatchError(agent, found, requiredNode))
			return
		}
	}
	resp.Diagnostics.Append(r.tracker.planRetain(ctx, identify))
}
