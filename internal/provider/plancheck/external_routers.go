package plancheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/dryrun"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// variableTimeout bounds the read of a pool's dynamic_config.
const variableTimeout = 5 * time.Second

// externalRouters is the inventory of one pool's external routers. It is partial if a source could not be read.
type externalRouters struct {
	overlap.Inventory
	// unreadable holds one error description for each source that could not be read.
	unreadable []string
	// isUnknown is true if the pool's settings or a cluster's address are not known until the apply.
	isUnknown bool
}

// An inventoryKey is the cache key of an inventory. It identifies a pool and its version.
type inventoryKey struct {
	pool    address.Address
	planned *dryrun.PlannedPool
	// jobIndex and configIndex are set only for the current pool. A change of dynamic_config does not write the job.
	jobIndex, configIndex uint64
}

// loadPlannedRouters returns the external routers that the pool at a has after the plan is applied. job may be nil.
func (c *Checker) loadPlannedRouters(ctx context.Context, a address.Address, job *jobspec.Job) externalRouters {
	return c.loadRouters(ctx, a, job, c.planner.GetPool(a.Job, a.Name))
}

// loadRouters returns the external routers of planned, or of the current pool in job if planned is nil.
func (c *Checker) loadRouters(ctx context.Context, a address.Address, job *jobspec.Job, planned *dryrun.PlannedPool) externalRouters {
	key := inventoryKey{pool: a, planned: planned}
	current, lookupErr := ingress.LookupPool(job, a.Name)
	if planned == nil {
		key.jobIndex, key.configIndex = jobspec.Deref(jobspec.Deref(job).JobModifyIndex), current.DynamicConfig.Index
	}
	routers, _ := c.inventories.Get(key).GetSince(time.Now().Add(-catalogCacheTTL), func() (externalRouters, error) {
		if planned != nil {
			summary, _ := overlap.Summarize(planned.Config.JSON(), planned.Spec.Static.RuleSyntax) // JSON returns valid JSON.
			routers := c.readCatalogs(ctx, a.Job, planned.Spec, summary)
			if planned.UnknownReason != "" {
				routers.isUnknown, routers.Unanalyzed = true, append(routers.Unanalyzed, planned.UnknownReason)
			}
			return routers, nil
		}
		if lookupErr != nil {
			return externalRouters{isUnknown: true}, nil //nolint:nilerr // The same apply may create the pool.
		}
		summary, err := c.loadConfigSummary(ctx, a, current)
		routers := c.readCatalogs(ctx, a.Job, current.Spec, summary)
		if err != nil {
			routers.unreadable = append(routers.unreadable, "the pool's dynamic_config: "+describeCause(err))
		}
		return routers, nil
	})
	return routers
}

// loadConfigSummary returns the summary of the dynamic_config of p. It reads the variable only for an unmigrated pool,
// whose pool state has no summary.
func (c *Checker) loadConfigSummary(ctx context.Context, a address.Address, p ingress.Pool) (overlap.ConfigSummary, error) {
	path := p.DynamicConfig.Path
	if !p.NeedsMigration || path == "" {
		return p.DynamicConfig.Summary, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), variableTimeout)
	defer cancel()
	variable, err := c.store.ReadVariable(ctx, a.Job, path)
	if planned := c.planner.GetPool(a.Job, a.Name); err == nil && variable == nil && planned != nil { // This apply restores it.
		return overlap.Summarize(planned.Config.JSON(), "")
	}
	if err != nil || variable == nil {
		return overlap.ConfigSummary{},
			cmp.Or(err, fmt.Errorf("the variable %s does not exist, or the Nomad token may not read it", path))
	}
	return overlap.Summarize(variable.Items[protocol.DynamicConfigItem], "")
}

func (c *Checker) readCatalogs(
	ctx context.Context, ref jobclient.Ref, spec pool.Spec, config overlap.ConfigSummary,
) (routers externalRouters) {
	tags := overlap.CatalogTags{}
	addError := func(source string, err error) {
		if errors.Is(err, client.ErrUnknownConfig) {
			routers.isUnknown = true
		} else if err != nil {
			routers.unreadable = append(routers.unreadable, source+": "+describeCause(err))
		}
	}
	var err error
	if spec.ConsulTags != nil {
		tags[rules.ConsulProvider], err = c.consulTags.GetSince(time.Now().Add(-catalogCacheTTL), func() (map[string][]string, error) {
			return c.mesh.ListTags(ctx)
		})
		addError("Consul's catalog", err)
	}
	for _, namespace := range spec.NomadTags.ListNamespaces() {
		tags[rules.FormatNomadProvider(namespace)], err = c.listNomadServices(ctx, ref.InNamespace(namespace))
		addError("Nomad's registry", err)
	}
	routers.Inventory = overlap.NewInventory(pool.Pool{Spec: spec}.Traefik(), config, tags)
	return routers
}

func describeCause(err error) string {
	if denied, ok := errors.AsType[*jobclient.PermissionError](err); ok {
		return "the Nomad token needs " + denied.Permission
	}
	return err.Error()
}

// listIncompleteReasons returns the reasons why the inventory may be incomplete.
func (r externalRouters) listIncompleteReasons() []string {
	return sets.Sorted(slices.Concat(r.unreadable, r.Unanalyzed))
}

// ListExternalRouters returns the external routers that may need a certificate for names, and a warning for the sources
// that it cannot read. job may be nil.
func (c *Checker) ListExternalRouters(
	ctx context.Context, ref jobclient.Ref, job *jobspec.Job, names []string,
) (routers []ingress.ExternalRouter, _ diag.Diagnostics) {
	pools, _ := ingress.ListPools(job) // The check of the services' hosts reports an unreadable job.
	var incompleteReasons []string
	for _, p := range pools {
		if p.HTTPSPort == 0 || len(names) == 0 {
			continue
		}
		external := c.loadPlannedRouters(ctx, address.Address{Job: ref, Name: p.Name}, job)
		incompleteReasons = append(incompleteReasons, external.listIncompleteReasons()...)
		for _, r := range external.Routers {
			routers = append(routers, ingress.ExternalRouter{Name: r.Name, Pool: p.Name, Hosts: external.ListTLSHosts(r, names)})
		}
	}
	return routers, diagnostics.WarnHostsUnchecked(sets.Sorted(incompleteReasons))
}
