// Package certificate implements the ingress_certificate resource.
package certificate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
)

// New returns the ingress_certificate resource.
func New(c *framework.Clients) resource.Resource {
	return framework.New(diagnostics.Certificate, c, handler{c})
}

type handler struct{ *framework.Clients }

type call = framework.Call[model]

func (r handler) Create(ctx context.Context, c *call) bool {
	pair, ok := c.Config.parseKeyPair(c.Diags)
	c.Plan = c.Plan.withComputed(pair.Chain)
	c.PrivateData.Fingerprint = pair.Fingerprint
	return ok && r.putCertificate(ctx, c.Plan, certificate.Create(c.Plan.Name.ValueString(), c.PrivateData.InstanceID, pair),
		c.Diags).ShouldSaveState()
}

func (r handler) Update(ctx context.Context, c *call) bool {
	pair, ok := c.Config.parseKeyPair(c.Diags)
	c.Plan = c.Plan.withComputed(pair.Chain)
	c.PrivateData.Fingerprint = pair.Fingerprint
	edit := certificate.Update(c.Plan.Name.ValueString(), c.PrivateData.InstanceID, pair)
	return ok && (c.Plan.hasSameCertificate(c.State) || r.putCertificate(ctx, c.Plan, edit, c.Diags).Outcome == apply.Applied)
}

func (r handler) Delete(ctx context.Context, c *call) {
	s := c.State.Subject()
	force := c.State.ForceDestroy.ValueBool()
	var routers []ingress.ExternalRouter
	if !force {
		job, err := r.ReadJob(ctx, s.Job)
		if err != nil {
			c.Diags.Append(s.ExplainError(err).AsError())
			return
		}
		var readDiags diag.Diagnostics
		routers, readDiags = r.Checker.ListExternalRouters(ctx, s.Job, job, c.State.parseChain().Names)
		c.Diags.Append(readDiags...)
	}
	edit := ingress.RemoveCertificate(s.Job.Name, s.Name, c.PrivateData.InstanceID, force, routers...)
	r.Run(ctx, s, apply.Task{Edit: edit, Stage: store.StageRemove, Wait: c.State.Wait.ValueBool()}, c.Diags)
}

func (r handler) Read(ctx context.Context, c *call, job *jobspec.Job) error {
	current, err := r.readCertificate(ctx, c.State.Address())
	switch {
	case errors.Is(err, certificate.ErrNotFound), err == nil && current.IsOtherInstance(c.PrivateData.InstanceID):
		return framework.ErrNotFound
	case err != nil:
		return err
	}
	c.State = c.State.refresh(current)
	if r.hasStaleMetadata(ctx, c, job, current) {
		c.State.Fingerprint = types.StringNull() // This forces an update, which performs the missing write.
	}
	if c.State.Wait.ValueBool() { // With wait = false, the token needs no permission to read node status.
		r.warnIfNotLoaded(ctx, c, job, current)
	}
	return nil
}

// warnIfNotLoaded warns if a node has not loaded current. The refresh of a pool or its services reports any other failure.
func (r handler) warnIfNotLoaded(ctx context.Context, c *call, job *jobspec.Job, current certificate.Stored) {
	s := c.State.Subject()
	target := pool.CertificateTarget{Path: certificate.Prefix(s.Job.Name) + s.Name, Index: current.Index}
	for _, condition := range ingress.ListCertificateConditions(job, target) {
		status, err := r.GetStatus(ctx, s.Job, job, condition)
		if c.Diags.Append(r.Checker.WarnStatusUnchecked(ctx, err)...); slices.Contains(status.Causes, pool.CauseCertificate) {
			c.Diags.Append(diagnostics.New("Certificates are not loaded on every node", "", "Not every node of %s has loaded its "+
				"certificates.\n\n%s\n\n%s", s.FormatJob(), status.Report, s.FormatLoadAdvice(r.Store.MayHaveACLs(ctx))).AsWarning())
			return
		}
	}
}

// hasStaleMetadata reports whether the metadata variable is missing or does not describe current. It returns false
// without ACLs, since no token then depends on metadata, and for a missing or stopped job, since an update would fail.
func (r handler) hasStaleMetadata(ctx context.Context, c *call, job *jobspec.Job, current certificate.Stored) bool {
	if job == nil || jobspec.Deref(job.Stop) {
		return false
	}
	a := c.State.Address()
	metadata, err := r.Store.ReadVariable(ctx, a.Job, certificate.MetadataPrefix(a.Job.Name)+a.Name)
	c.Diags.Append(r.Checker.WarnNomadUnchecked(ctx, err, true)...)
	return err == nil && !maps.Equal(jobspec.Deref(metadata).Items, current.MetadataItems()) && r.Store.MayHaveACLs(ctx)
}

func (r handler) Import(ctx context.Context, a address.Address, diags *diag.Diagnostics) (model, framework.PrivateData, error) {
	m := model{Identity: framework.NewIdentity(a), Operation: framework.DefaultOperation()}
	if err := certificate.CheckName(a.Job.Name, a.Name); err != nil {
		diags.Append(diagnostics.New("Invalid import ID", "", "No certificate is called %q: %s.", a.Name, err).AsError())
		return m, framework.PrivateData{}, nil
	}
	if _, err := r.ReadJob(ctx, a.Job); err != nil {
		return m, framework.PrivateData{}, err
	}
	current, err := r.readCertificate(ctx, a)
	return m.refresh(current), framework.PrivateData{InstanceID: current.InstanceID(), Fingerprint: current.Chain().Fingerprint}, err
}

// putCertificate applies edit in a late stage of its batch, so that it sees a pool that the same write creates.
func (r handler) putCertificate(ctx context.Context, m model, edit certificate.Edit, diags *diag.Diagnostics) apply.Result {
	put := ingress.PutCertificate(m.Job.ValueString(), m.Name.ValueString(), edit)
	result := r.Run(ctx, m.Subject(), apply.Task{Edit: put, Stage: store.StageAutoAssign, Wait: m.Wait.ValueBool()}, diags)
	if result.Outcome == apply.Applied {
		diags.Append(diagnostics.WarnShadowedNames(result.Shadows)...)
		if result.NoGroupsAffected {
			diags.Append(m.Subject().WarnUnusedCertificate())
		}
	}
	return result
}

// readCertificate reads the certificate's variable. The caller must read the job first: only that read distinguishes
// Nomad's 404 from the 404 of a wrong address, which would remove every certificate from the state.
func (r handler) readCertificate(ctx context.Context, a address.Address) (certificate.Stored, error) {
	variable, err := r.Store.ReadVariable(ctx, a.Job, certificate.Prefix(a.Job.Name)+a.Name)
	if err != nil || variable == nil {
		return certificate.Stored{}, cmp.Or(err, certificate.ErrNotFound)
	}
	return certificate.Stored{Name: a.Name, Items: variable.Items, Index: variable.ModifyIndex}, nil
}
