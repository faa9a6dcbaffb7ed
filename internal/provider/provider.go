// Package provider implements the provider block and its Nomad and Consul connections. The resources and their shared
// code are in subpackages.
package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/consuljoin"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/job"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/service"
)

var _ provider.ProviderWithListResources = (*ingressProvider)(nil)

const typeName = "ingress"

type ingressProvider struct {
	version string
	// The remaining fields are nil until Configure runs. Terraform validates resources before Configure, but does not
	// plan them.
	clients *framework.Clients
	consul  *client.Consul
	joins   *consuljoin.Tracker
}

type providerModel struct {
	Nomad  types.Object `tfsdk:"nomad"`
	Consul types.Object `tfsdk:"consul"`
}

// New returns a factory for the provider.
func New(version string) func() provider.Provider {
	return func() provider.Provider { return &ingressProvider{version: version} }
}

func (p *ingressProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = typeName
	resp.Version = p.version
}

func (*ingressProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Runs Traefik on Nomad and publishes services through it, and joins Consul agents " +
			"to their clusters. See [Getting started](guides/getting-started.md).\n\n" +
			"With no configuration, the usual `NOMAD_*` and `CONSUL_*` variables apply. " +
			"Neither cluster is contacted until a resource needs it.\n\n" +
			"Check the spelling of keys inside `nomad = { ... }` and every other nested object. Terraform drops an unknown key " +
			"before the provider receives the object, so the provider can warn only when no known key is left.",
		Attributes: map[string]schema.Attribute{
			"nomad":  nomadAttribute(),
			"consul": consulAttribute(),
		},
	}
}

func (p *ingressProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var model providerModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &model)...); resp.Diagnostics.HasError() {
		return
	}
	nomad := client.NewNomad(decodeNomadConfig(ctx, model.Nomad, &resp.Diagnostics))
	for _, setting := range nomad.DescribeIgnoredSettings() {
		resp.Diagnostics.AddWarning(diagnostics.NoEffectSummary, setting)
	}
	p.consul = client.NewConsul(decodeConsulConfig(ctx, model.Consul, &resp.Diagnostics))
	p.clients, p.joins = framework.NewClients(nomad, p.consul), new(consuljoin.Tracker)
}

// Resources returns the resource factories. The framework calls them for each request, so each resource receives the
// current clients.
func (p *ingressProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return job.New(p.clients) },
		func() resource.Resource { return pool.New(p.clients) },
		func() resource.Resource { return service.New(p.clients) },
		func() resource.Resource { return certificate.New(p.clients) },
		func() resource.Resource { return issuer.New(p.clients) },
		func() resource.Resource { return consuljoin.New(consuljoin.ShortName, p.consul, p.joins) },
		func() resource.Resource { return consuljoin.New(consuljoin.LongName, p.consul, p.joins) },
	}
}

func (p *ingressProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{func() datasource.DataSource { return service.NewDataSource(p.clients) }}
}

func (p *ingressProvider) ListResources(context.Context) []func() list.ListResource {
	return []func() list.ListResource{
		func() list.ListResource { return pool.NewList(p.clients) },
		func() list.ListResource { return service.NewList(p.clients) },
	}
}
