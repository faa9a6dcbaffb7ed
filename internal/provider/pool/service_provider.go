package pool

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// planConsulService returns plan.ConsulService, which has its default, adjusted to the job's service_provider. It rejects the
// settings that need Consul in a job that has none.
func (r handler) planConsulService(ctx context.Context, c *call, plan model, creating bool) types.String {
	provider := ""
	if tfvalue.AllKnown(plan.Job, plan.Namespace) {
		provider = r.Planner.GetServiceProvider(ctx, plan.Address().Job)
	}
	switch {
	case provider == jobspec.NomadProvider:
		spec := plan.toSpec()
		spec.Direct = spec.Direct || plan.Direct.IsUnknown()
		err := ingress.CheckPoolWithoutConsul(spec)
		if tfvalue.IsSet(c.Config.ConsulService) {
			err = &ingress.NeedsConsulError{Attribute: "consul_service", Setting: "consul_service", NextStep: "Remove it."}
		}
		if err != nil {
			c.Diags.Append(plan.Subject().ExplainError(err).AsError())
		}
		return c.Config.ConsulService
	case provider != "" || !c.Config.ConsulService.IsNull():
	case creating:
		return types.StringUnknown()
	case c.State.ConsulService.IsNull():
		return c.State.ConsulService
	}
	return plan.ConsulService
}
