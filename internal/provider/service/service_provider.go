package service

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// planWithoutConsul adapts the plan to a job with service_provider = "nomad", and rejects a change that needs Consul. It does
// nothing for any other job.
func (r handler) planWithoutConsul(ctx context.Context, c *call, state model) {
	m := c.Plan
	if !tfvalue.AllKnown(m.Job, m.Namespace) || !r.Planner.IsWithoutConsul(ctx, m.Address().Job) {
		return
	}
	if !m.Pool.IsNull() {
		c.Plan.ConsulService = types.StringNull()
	}
	if !m.isBackendKnown() || m.Pool.IsUnknown() || !isFullyKnown(m.Redirect) || m.isSameService(state) {
		return
	}
	if err := ingress.CheckServiceWithoutConsul(m.toService()); err != nil {
		c.Diags.Append(m.Subject().ExplainError(err).AsError())
	}
}
