package consuljoin

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/join"
)

// A Tracker records the nodes that the consul_join resources of one plan or apply remove or retain. Terraform plans
// resources in no fixed order, so the second of two conflicting resources reports the conflict.
type Tracker struct {
	mu              sync.Mutex
	leaving         []join.Node
	retained        []join.Node
	applied         []join.Node
	unidentified    []func(context.Context) join.Node // retained agents, identified lazily once a node leaves
	hasUnknownAgent bool                              // A resource with leave_on_destroy changes to an unknown address.
}

func (t *Tracker) planLeave(ctx context.Context, node join.Node) diag.Diagnostic {
	t.mu.Lock()
	defer t.mu.Unlock()
	// With create_before_destroy, the removal is planned again during the apply, which is too late to reject it.
	if len(t.applied) > 0 {
		return nil
	}
	t.leaving = append(t.leaving, node)
	return t.findConflict(ctx)
}

// planRetain records an agent that a resource keeps joined. identify is nil if the agent's address is unknown.
func (t *Tracker) planRetain(ctx context.Context, identify func(context.Context) join.Node) diag.Diagnostic {
	t.mu.Lock()
	defer t.mu.Unlock()
	if identify == nil {
		t.hasUnknownAgent = true
	} else {
		t.unidentified = append(t.unidentified, identify)
	}
	return t.findConflict(ctx)
}

func (t *Tracker) markApplied(node join.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.applied = append(t.applied, node)
}

// isRetained reports whether a resource that was already planned or applied joins node.
func (t *Tracker) isRetained(ctx context.Context, node join.Node) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.applied, node.Matches) || t.isPlannedRetained(ctx, node)
}

func (t *Tracker) isPlannedRetained(ctx context.Context, node join.Node) bool {
	found := make([]join.Node, len(t.unidentified))
	var wg sync.WaitGroup
	for i, identify := range t.unidentified {
		wg.Go(func() { found[i] = identify(ctx) })
	}
	wg.Wait()
	t.retained = append(t.retained, found...)
	t.unidentified = nil
	return slices.ContainsFunc(t.retained, node.Matches)
}

// findConflict returns an error for a leaving node that may also be retained, or nil. It reports each node once.
func (t *Tracker) findConflict(ctx context.Context) diag.Diagnostic {
	for i, node := range t.leaving {
		var cause string
		switch {
		case t.isPlannedRetained(ctx, node):
			cause = "another resource joins it.\n\nIf the resource has only changed its name, key or index, add a moved block. " +
				"Otherwise first apply leave_on_destroy = false to the resource that is removed."
		case t.hasUnknownAgent:
			cause = "another such resource gets an agent that is not known yet and may be this node, as when a count " +
				"shifts.\n\nApply the removal and the change of agent separately, or use for_each."
		default:
			continue
		}
		t.leaving = slices.Delete(t.leaving, i, i+1)
		return diag.NewErrorDiagnostic("Plan would shut down a retained agent", fmt.Sprintf(
			"A resource with leave_on_destroy is destroyed, which makes node %s leave, while %s", node, cause))
	}
	return nil
}
