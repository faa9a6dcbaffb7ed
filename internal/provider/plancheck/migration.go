package plancheck

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// NewPoolUpgrader returns the function that the migration of job to format 4 calls on each pool state. That function
// adds the dynamic_config summary, and excludes from each service the longer paths that external routers serve. An
// error diagnostic, or an error from the function, fails the migration before any write.
//
// The function may run several times, under the job's lock, and on a later version of job. It does not modify its
// argument.
func (c *Checker) NewPoolUpgrader(
	ctx context.Context, ref jobclient.Ref, job *jobspec.Job,
) (func(pool.Pool) (pool.Pool, error), diag.Diagnostics) {
	type upgrade struct {
		configIndex uint64
		summary     overlap.ConfigSummary
		external    externalRouters
	}
	var diags diag.Diagnostics
	upgrades := map[string]upgrade{}
	pools, _ := ingress.ListPools(job) // The migration reports an unreadable job.
	for _, p := range pools {
		if !p.NeedsMigration || !p.Traefik().AllowsExternalRouters() {
			continue
		}
		a := address.Address{Job: ref, Name: p.Name}
		summary, err := c.loadConfigSummary(ctx, a, p)
		external := c.loadRouters(ctx, a, job, nil)
		upgrades[p.Name] = upgrade{p.DynamicConfig.Index, summary, external}
		if err != nil || len(external.unreadable) > 0 && len(p.Services) > 0 {
			diags.Append(diagnostics.RejectUnreadableMigrationSources(p.Name, external.unreadable))
			continue
		}
		routes := listPoolRoutes(external.addExclusions(p.Pool))
		diags.Append(diagnostics.DescribeMigratedOwnership(p.Name, routes, external.findAllOverlaps(routes))...)
	}
	return func(p pool.Pool) (pool.Pool, error) {
		u, isPrepared := upgrades[p.Name]
		switch {
		case !p.Traefik().AllowsExternalRouters():
			return p, nil
		case !isPrepared || u.configIndex != p.DynamicConfig.Index:
			return p, fmt.Errorf("pool %q: %w", p.Name, errChangedDuringMigration)
		}
		p.DynamicConfig.Summary = u.summary
		return u.external.addExclusions(p), nil
	}, diags
}

var errChangedDuringMigration = errors.New("its tags or dynamic_config changed during the migration; apply again")

// addExclusions returns a copy of the unmigrated pool p in which each service excludes the paths that external routers
// serve.
func (r externalRouters) addExclusions(p pool.Pool) pool.Pool {
	p.Services = slices.Clone(p.Services)
	for index, s := range p.Services {
		p.Services[index].ExcludedPathPrefixes = r.ComputeExclusions(s, true)
	}
	return p
}

// GetStoredExclusions returns the excluded_path_prefixes of s in job, or the value that the job's migration will store.
// It returns false if the value cannot be determined.
func (c *Checker) GetStoredExclusions(
	ctx context.Context, ref jobclient.Ref, job *jobspec.Job, s ingress.Service,
) (prefixes []string, isKnown bool) {
	p, err := ingress.LookupPool(job, s.Pool)
	stored, exists := p.Service(s.Name)
	if err != nil || !exists || !p.NeedsMigration {
		return stored.ExcludedPathPrefixes, err == nil
	}
	external := c.loadRouters(ctx, address.Address{Job: ref, Name: s.Pool}, job, nil)
	return external.ComputeExclusions(stored, true), !external.isUnknown && len(external.unreadable) == 0
}
