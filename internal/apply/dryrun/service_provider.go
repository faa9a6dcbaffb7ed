package dryrun

import (
	"context"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// RecordServiceProvider records the planned service_provider of the job ref, or "" if it is unknown until apply.
func (p *Planner) RecordServiceProvider(ref jobclient.Ref, provider string) {
	p.getPlannedJob(ref).serviceProvider.Store(&provider)
}

// GetServiceProvider returns the service_provider that the job ref has after this plan, or "" if that cannot be determined.
func (p *Planner) GetServiceProvider(ctx context.Context, ref jobclient.Ref) string {
	if planned := p.getPlannedJob(ref).serviceProvider.Load(); planned != nil {
		return *planned
	}
	switch job, _ := p.ReadJob(ctx, ref); { // Every plan reads the job again, and reports the error.
	case job == nil:
		return ""
	case group.IsWithoutConsul(job):
		return jobspec.NomadProvider
	}
	return jobspec.ConsulProvider
}

// IsWithoutConsul reports whether the job ref is known to have service_provider = "nomad" after this plan.
func (p *Planner) IsWithoutConsul(ctx context.Context, ref jobclient.Ref) bool {
	return p.GetServiceProvider(ctx, ref) == jobspec.NomadProvider
}
