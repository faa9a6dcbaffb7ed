package framework

import (
	"cmp"
	"context"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/dryrun"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/plancheck"
)

// Clients holds the clients that one provider block shares among its resources, data sources and list resources.
type Clients struct {
	Nomad   *client.Nomad
	Store   *store.Store
	Watcher *rollout.Watcher
	Applier *apply.Applier
	Planner *dryrun.Planner
	Mesh    *catalog.Reader
	Checker *plancheck.Checker

	migrations client.LazyMap[jobclient.Ref, migrationState]
}

// NewClients builds the clients without sending a request to Nomad or Consul.
func NewClients(nomad *client.Nomad, consul *client.Consul) *Clients {
	c := &Clients{Nomad: nomad, Store: store.New(nomad), Watcher: rollout.New(consul), Mesh: catalog.New(consul)}
	c.Applier = apply.New(c.Store, c.Watcher)
	c.Planner = dryrun.New(c.Store)
	c.Checker = plancheck.New(c.Store, c.Planner, c.Mesh)
	c.Planner.LoadUpgrader = c.Checker.LoadUpgrader
	return c
}

// ReadJob returns the job identified by ref, or nil if it does not exist.
func (c *Clients) ReadJob(ctx context.Context, ref jobclient.Ref) (*jobspec.Job, error) {
	job, err := c.Store.Job(ref)
	if err != nil {
		return nil, err
	}
	return job.Read(ctx)
}

// ResolveJobRef returns the reference for the optional job and namespace attributes, with defaults applied.
func (c *Clients) ResolveJobRef(job, namespace types.String) jobclient.Ref {
	return jobclient.Ref{
		Name:      cmp.Or(job.ValueString(), address.DefaultJob),
		Namespace: cmp.Or(namespace.ValueString(), c.Nomad.Namespace()),
	}
}

// PlanNamespace returns the planned namespace. The value in state takes precedence over the provider's default, so a
// later change to the environment does not move the resource.
func (c *Clients) PlanNamespace(config, state types.String) types.String {
	return tfvalue.Coalesce(config, state, tfvalue.StringOrNull(c.Nomad.Namespace()), types.StringUnknown())
}
