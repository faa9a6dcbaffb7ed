package framework

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/list/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

// A ListItem is a resource found by a query, with the name that Terraform displays for it.
type ListItem[M Model] struct {
	Model       M
	DisplayName string
}

// A Finder lists the resources of one kind in a job, which may be nil. It may add warnings about omitted resources.
type Finder[M Model] func(jobclient.Ref, *jobspec.Job, *diag.Diagnostics) ([]ListItem[M], error)

// NewList returns a list resource for `terraform query`.
func NewList[M Model](kind diagnostics.Kind, c *Clients, description string, find Finder[M]) list.ListResource {
	return listResource[M]{kind, c, description, find}
}

type listResource[M Model] struct {
	kind        diagnostics.Kind
	clients     *Clients
	description string
	find        Finder[M]
}

func (l listResource[M]) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + string(l.kind)
}

func (l listResource[M]) ListResourceConfigSchema(
	_ context.Context, _ list.ListResourceSchemaRequest, resp *list.ListResourceSchemaResponse,
) {
	resp.Schema = schema.Schema{
		MarkdownDescription: l.description,
		Attributes: map[string]schema.Attribute{
			"job": schema.StringAttribute{
				MarkdownDescription: schemas.JobDescription, Optional: true, Validators: []validator.String{validators.Word},
			},
			"namespace": schema.StringAttribute{
				MarkdownDescription: schemas.NamespaceDescription, Optional: true, Validators: []validator.String{validators.Namespace},
			},
		},
	}
}

func (l listResource[M]) List(ctx context.Context, req list.ListRequest, stream *list.ListResultsStream) {
	items, diags := l.runQuery(ctx, req.Config)
	stream.Results = func(yield func(list.ListResult) bool) {
		if len(diags) > 0 && !yield(list.ListResult{Diagnostics: diags}) {
			return
		}
		for _, item := range items {
			result := req.NewListResult(ctx)
			result.DisplayName = item.DisplayName
			result.Diagnostics.Append(setIdentity(ctx, result.Identity, item.Model.Subject())...)
			if req.IncludeResource {
				result.Diagnostics.Append(result.Resource.Set(ctx, item.Model)...)
			}
			if !yield(result) {
				return
			}
		}
	}
}

func (l listResource[M]) runQuery(ctx context.Context, config tfsdk.Config) (items []ListItem[M], diags diag.Diagnostics) {
	var query struct {
		Job       types.String `tfsdk:"job"`
		Namespace types.String `tfsdk:"namespace"`
	}
	if diags = config.Get(ctx, &query); diags.HasError() {
		return nil, diags
	}
	ctx, cancel := WithReadTimeout(ctx)
	defer cancel()
	ref := l.clients.ResolveJobRef(query.Job, query.Namespace)
	job, err := l.clients.ReadJob(ctx, ref)
	if err == nil {
		items, err = l.find(ref, job, &diags)
	}
	if err != nil {
		diags.Append(diagnostics.NewQuerySubject(ref).ExplainError(err).AsError())
	}
	return items, diags
}
