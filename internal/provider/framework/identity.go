package framework

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// Identity holds the attributes that identify a pool, a service or a certificate.
type Identity struct {
	Job       types.String `tfsdk:"job"`
	Name      types.String `tfsdk:"name"`
	Namespace types.String `tfsdk:"namespace"`
}

// JobIdentity holds the attributes that identify a job.
type JobIdentity struct {
	Name      types.String `tfsdk:"name"`
	Namespace types.String `tfsdk:"namespace"`
}

// NewIdentity is the inverse of [Identity.Address].
func NewIdentity(a address.Address) Identity {
	return Identity{types.StringValue(a.Job.Name), types.StringValue(a.Name), types.StringValue(a.Job.Namespace)}
}

// Address converts i to an address. Unknown attributes become empty strings.
func (i Identity) Address() address.Address {
	return address.Address{Job: jobclient.Ref{Name: i.Job.ValueString(), Namespace: i.Namespace.ValueString()}, Name: i.Name.ValueString()}
}

// FormatID returns the value of the id attribute, which is unknown if the job, name or namespace is unknown.
func (i Identity) FormatID() types.String {
	if !tfvalue.AllKnown(i.Job, i.Name, i.Namespace) {
		return types.StringUnknown()
	}
	return types.StringValue(i.Address().String())
}

func setIdentity(ctx context.Context, identity *tfsdk.ResourceIdentity, s diagnostics.Subject) diag.Diagnostics {
	i := NewIdentity(s.Address)
	if s.Kind == diagnostics.Job {
		return identity.Set(ctx, JobIdentity{i.Job, i.Namespace})
	}
	return identity.Set(ctx, i)
}

func (r genericResource[M]) IdentitySchema(_ context.Context, _ resource.IdentitySchemaRequest, resp *resource.IdentitySchemaResponse) {
	resp.IdentitySchema.Attributes = map[string]identityschema.Attribute{
		"name":      identityschema.StringAttribute{RequiredForImport: true, Description: fmt.Sprintf("Name of the %s.", r.kind)},
		"namespace": identityschema.StringAttribute{OptionalForImport: true, Description: schemas.NamespaceDescription},
	}
	if r.kind != diagnostics.Job {
		resp.IdentitySchema.Attributes["job"] = identityschema.StringAttribute{OptionalForImport: true, Description: schemas.JobDescription}
	}
}

func (r genericResource[M]) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	a := r.parseImportAddress(ctx, req, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	timeoutCtx, cancel := WithReadTimeout(ctx)
	defer cancel()
	m, privateData, err := r.handler.Import(timeoutCtx, a, &resp.Diagnostics)
	if err != nil {
		resp.Diagnostics.Append(diagnostics.Subject{Kind: r.kind, Address: a}.ExplainError(err).AsError())
	}
	if !resp.Diagnostics.HasError() {
		privateData.Imported = true
		resp.Diagnostics.Append(saveState(ctx, m, privateData, &resp.State, resp.Identity, resp.Private)...)
	}
}

// parseImportAddress returns the address given by the import ID or identity in req.
func (r genericResource[M]) parseImportAddress(
	ctx context.Context, req resource.ImportStateRequest, diags *diag.Diagnostics,
) address.Address {
	parse, idFormat := address.Parse, "<job>/<name>"
	if r.kind == diagnostics.Job {
		parse, idFormat = address.ParseJob, "<job>"
	}
	if req.ID != "" || req.Identity == nil || req.Identity.Raw.IsNull() {
		a, err := parse(req.ID)
		if err != nil {
			diags.Append(diagnostics.New("Invalid import ID", "", "Cannot parse %q: %s. Use %s, or %[3]s@<namespace>.",
				req.ID, err, idFormat).AsError())
		}
		a.Job.Namespace = cmp.Or(a.Job.Namespace, r.clients.Nomad.Namespace())
		return a
	}

	var i Identity
	var name types.String
	if r.kind == diagnostics.Job {
		var job JobIdentity
		diags.Append(req.Identity.Get(ctx, &job)...)
		i.Job, i.Namespace, name = job.Name, job.Namespace, job.Name
	} else {
		diags.Append(req.Identity.Get(ctx, &i)...)
		name = i.Name
	}
	a := address.Address{Job: r.clients.ResolveJobRef(i.Job, i.Namespace), Name: i.Name.ValueString()}
	err := cmp.Or(ingress.CheckWord(a.Job.Name), ingress.CheckWord(name.ValueString()))
	if namespace := i.Namespace.ValueString(); err == nil && namespace != "" {
		err = address.CheckNamespace(namespace)
	}
	if err != nil {
		diags.Append(diagnostics.New("Invalid import identity", "", "Cannot use the identity: %s. Set name to the %s's name.",
			err, r.kind).AsError())
	}
	return a
}
