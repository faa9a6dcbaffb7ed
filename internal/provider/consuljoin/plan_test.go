package consuljoin

import (
	"context"
	"slices"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/join"
)

func TestPlan_JoinsOnlyWhenRequired(t *testing.T) {
	ctx := t.Context()
	s := buildSchema(ctx)
	newState := func(name string, value any) tfsdk.State {
		state := tfsdk.State{Schema: s}
		state.RemoveResource(ctx)
		if diags := state.SetAttribute(ctx, path.Root(name), value); diags.HasError() {
			t.Fatal(diags)
		}
		return state
	}
	joined, _ := s.Attributes["joined"].(schema.BoolAttribute)
	nodeName, _ := s.Attributes["node_name"].(schema.StringAttribute)

	for _, c := range []struct {
		attribute                            string
		value                                any
		wasJoined, expectJoin, expectNewNode bool
	}{
		{"max_attempts", 3, true, false, false},
		{"max_attempts", 3, false, true, false},
		{"leave_on_destroy", true, true, false, false},
		{"wait_for_leader", true, true, true, false},
		{"addresses", []string{"a"}, true, true, false},
		{"agent", types.StringUnknown(), true, true, true},
		{"wan", true, true, true, true},
	} {
		state, plan := newState("id", "it"), tfsdk.Plan(newState(c.attribute, c.value))
		var joinedPlan planmodifier.BoolResponse
		joinedRequest := planmodifier.BoolRequest{State: state, Plan: plan, StateValue: types.BoolValue(c.wasJoined)}
		joined.PlanModifiers[0].PlanModifyBool(ctx, joinedRequest, &joinedPlan)
		var name planmodifier.StringResponse
		nameRequest := planmodifier.StringRequest{State: state, Plan: plan, StateValue: types.StringValue("web")}
		nodeName.PlanModifiers[0].PlanModifyString(ctx, nameRequest, &name)
		if joinedPlan.PlanValue.IsUnknown() != c.expectJoin || name.PlanValue.IsUnknown() != c.expectNewNode ||
			joinedPlan.Diagnostics.HasError() {
			t.Errorf("got joined %s and node_name %s (%v), expected %+v", joinedPlan.PlanValue, name.PlanValue, joinedPlan.Diagnostics, c)
		}
	}
}

func TestTracker_RejectsLeaveOfRetainedNodeInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tracker Tracker
		var diags diag.Diagnostics
		var leaving, retained []string
		unknown := false
		identifyCalls := make(chan struct{}, 8)
		for range rapid.IntRange(0, cap(identifyCalls)).Draw(t, "resources") {
			name := rapid.StringMatching("[a-e]").Draw(t, "node")
			node := join.Node{Name: name, ID: name}
			switch rapid.SampledFrom([]string{"leave", "retain", "retain", "unknown"}).Draw(t, "plan") {
			case "leave":
				leaving = append(leaving, name)
				diags.Append(tracker.planLeave(t.Context(), node))
			case "retain":
				retained = append(retained, name)
				diags.Append(tracker.planRetain(t.Context(), func(context.Context) join.Node { identifyCalls <- struct{}{}; return node }))
			default:
				unknown = true
				diags.Append(tracker.planRetain(t.Context(), nil))
			}
		}
		expected := slices.ContainsFunc(leaving, func(name string) bool { return unknown || slices.Contains(retained, name) })
		if diags.HasError() != expected {
			t.Errorf("leaving %v, retaining %v: got %v, expected an error: %t", leaving, retained, diags, expected)
		}
		if len(identifyCalls) > len(retained) || len(leaving) == 0 && len(identifyCalls) > 0 {
			t.Errorf("got %d identify calls, expected at most one for each retained node, and none without a leave", len(identifyCalls))
		}
	})
}
