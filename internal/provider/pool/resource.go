// Package pool implements the ingress_pool resource.
package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// New returns the ingress_pool resource.
func New(c *framework.Clients) resource.Resource {
	return framework.New(diagnostics.Pool, c, handler{c})
}

type handler struct{ *framework.Clients }

type call = framework.Call[model]

func (r handler) Create(ctx context.Context, c *call) bool {
	m := &c.Plan
	edit := m.withDynamicConfig(ingress.CreatePool(c.PrivateData.InstanceID, m.toSpec()))
	task := apply.Task{Edit: edit, Stage: store.StageClaim, Wait: m.Wait.ValueBool()}
	result := r.Run(ctx, m.Subject(), task, c.Diags)
	m.ReservedPorts = listReservedPorts(result.Pool.Pool)
	tfvalue.SetIfUnknown(&m.ConsulService, tfvalue.StringOrNull(result.Pool.GetMeshIdentity()))
	return result.ShouldSaveState()
}

func (r handler) Read(ctx context.Context, c *call, job *jobspec.Job) error {
	s := c.State.Subject()
	current, err := ingress.FindPool(job, s.Name, c.PrivateData.InstanceID)
	switch {
	case errors.Is(err, ingress.ErrNoJob), errors.Is(err, ingress.ErrReplaced), diagnostics.Is[*ingress.NoPoolError](err):
		return framework.ErrNotFound
	case err != nil:
		return err
	}
	c.Diags.Append(s.WarnIfStopped(job)...)
	c.State = c.State.refresh(current)
	if current.NeedsRepair() {
		c.Diags.Append(s.DescribePoolDrift(current).AsWarning())
	} else if !jobspec.Deref(job.Stop) && c.State.Wait.ValueBool() {
		status := r.WarnIfNotReady(ctx, s, job, ingress.NewPoolCondition(job, current), c.Diags)
		if slices.Contains(status.Causes, protocol.RoutesOutdated) {
			c.State.ReservedPorts = types.ListNull(types.Int64Type)
		}
		if current.HTTPSPort != 0 && !current.NeedsMigration { // Each service warns of its own hosts.
			c.Diags.Append(r.WarnHostCertificates(ctx, s, current.Group, func(h acme.HostStatus) bool { return h.IsExternal })...)
		}
	}
	return r.refreshDynamicConfig(ctx, &c.State, current, c.Diags)
}

func (r handler) Update(ctx context.Context, c *call) bool {
	m := &c.Plan
	if m.hasSamePool(c.State) {
		tfvalue.SetIfUnknown(&m.ReservedPorts, c.State.ReservedPorts)
		return true
	}
	if c.State.ReservedPorts.IsNull() && !r.restoreVariable(ctx, c) {
		return false
	}
	edit := m.withDynamicConfig(ingress.UpdatePool(c.PrivateData.InstanceID, m.toSpec()))
	task := apply.Task{Edit: edit, Stage: store.StageClaim, Wait: m.Wait.ValueBool()}
	result := r.Run(ctx, m.Subject(), task, c.Diags)
	tfvalue.SetIfUnknown(&m.ReservedPorts, listReservedPorts(result.Pool.Pool))
	return result.Outcome == apply.Applied
}

// restoreVariable replaces the variable of a drifted pool with its nodes' copy, if that is newer. It returns false after it has
// added an error to c.Diags.
func (r handler) restoreVariable(ctx context.Context, c *call) bool {
	s := c.Plan.Subject()
	job, err := r.ReadJob(ctx, s.Job)
	current, findErr := ingress.FindPool(job, s.Name, c.PrivateData.InstanceID)
	if err != nil || findErr != nil || current.NeedsMigration {
		return true // The update reports the error, or migrates the pool.
	}
	handle, err := r.Store.Job(s.Job)
	var texts []string
	if err == nil {
		texts, err = rollout.ReadSavedTexts(ctx, handle, current.Group)
	}
	if err != nil && current.Unreadable != nil {
		c.Diags.Append(s.ExplainError(fmt.Errorf("cannot read the nodes' copies of the pool's variable: %w", err)).AsError())
		return false
	}
	if _, isNewer := current.WithSavedState(texts); !isNewer && current.Unreadable == nil {
		return true
	}
	task := apply.Task{
		Edit: ingress.RestorePool(s.Name, c.PrivateData.InstanceID, texts), Stage: store.StageConfigure, Wait: c.Plan.Wait.ValueBool(),
	}
	return r.Run(ctx, s, task, c.Diags).Outcome == apply.Applied
}

func (r handler) Delete(ctx context.Context, c *call) {
	m := c.State
	edit := ingress.DestroyPool(m.Name.ValueString(), c.PrivateData.InstanceID, m.ForceDestroy.ValueBool())
	r.Run(ctx, m.Subject(), apply.Task{Edit: edit, Stage: store.StageDestroy, Wait: m.Wait.ValueBool()}, c.Diags)
}

func (r handler) Import(ctx context.Context, a address.Address, _ *diag.Diagnostics) (model, framework.PrivateData, error) {
	job, err := r.ReadJob(ctx, a.Job)
	if err != nil {
		return model{}, framework.PrivateData{}, err
	}
	current, err := ingress.LookupPool(job, a.Name)
	return newModel(a.Job, current), framework.PrivateData{InstanceID: current.InstanceID}, err
}

// NewList returns the ingress_pool list resource.
func NewList(c *framework.Clients) list.ListResource {
	return framework.NewList(diagnostics.Pool, c, "Finds every pool of a job, for `terraform query` to import.", listPools)
}

func listPools(ref jobclient.Ref, job *jobspec.Job, _ *diag.Diagnostics) (found []framework.ListItem[model], err error) {
	pools, err := ingress.ListPools(job)
	for _, current := range pools {
		found = append(found, framework.ListItem[model]{
			Model:       newModel(ref, current),
			DisplayName: fmt.Sprintf("%s (services: %d)", current.Name, len(current.Services)),
		})
	}
	return found, err
}
