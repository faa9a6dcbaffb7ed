package service

import (
	"cmp"
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// NewDataSource returns the data source ingress_services.
func NewDataSource(c *framework.Clients) datasource.DataSource { return dataSource{c} }

type dataSource struct{ *framework.Clients }

type servicesModel struct {
	Job       types.String             `tfsdk:"job"`
	Namespace types.String             `tfsdk:"namespace"`
	Services  map[string]listedService `tfsdk:"services"`
	Pools     map[string]listedPool    `tfsdk:"pools"`
	Ports     []int                    `tfsdk:"ports"`
	Addresses []string                 `tfsdk:"addresses"`
}

type listedService struct {
	Port          int          `tfsdk:"port"`
	Protocol      string       `tfsdk:"protocol"`
	Pool          types.String `tfsdk:"pool"`
	Hosts         []string     `tfsdk:"hosts"`
	URL           types.String `tfsdk:"url"`
	RedirectTo    types.String `tfsdk:"redirect_to"`
	Group         types.String `tfsdk:"group"`
	Destination   types.String `tfsdk:"destination"`
	Discovery     types.String `tfsdk:"discovery"`
	EntryPoint    string       `tfsdk:"entrypoint"`
	ConsulService types.String `tfsdk:"consul_service"`
	Addresses     []string     `tfsdk:"addresses"`
	serviceHealth
}

func (dataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_services"
}

func (dataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	newString := func(description string) schema.Attribute {
		return schema.StringAttribute{MarkdownDescription: description, Computed: true}
	}
	newAddressList := func(subject string) schema.Attribute {
		return schema.ListAttribute{
			MarkdownDescription: "The IP addresses at which the nodes publish " + subject + ", sorted.",
			ElementType:         types.StringType, Computed: true,
		}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "The services of a job, managed or unmanaged, and the nodes that serve them.",
		Attributes: map[string]schema.Attribute{
			"job": schema.StringAttribute{
				MarkdownDescription: schemas.JobDescription, Optional: true, Computed: true,
				Validators: []validator.String{validators.Word},
			},
			"namespace": schema.StringAttribute{
				MarkdownDescription: schemas.NamespaceDescription, Optional: true, Computed: true,
				Validators: []validator.String{validators.Namespace},
			},
			"services": schema.MapNestedAttribute{
				MarkdownDescription: "Each service that has a port, by name.", Computed: true,
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"port": schema.Int64Attribute{
						MarkdownDescription: "The static port. With `hosts`, the pool's shared one.", Computed: true,
					},
					"protocol":       newString("`tcp`, `http` or `grpc`."),
					"pool":           newString("The pool that it runs in, or null."),
					"group":          newString("The group that it runs in. Null in a pool."),
					"destination":    newString("The service that it reaches. Null with a redirect, a split or fixed addresses."),
					"discovery":      newString("`mesh`, `consul` or `nomad`. Null with a redirect or fixed addresses."),
					"redirect_to":    newString("Where it redirects to, or null."),
					"entrypoint":     newString("Name of its Traefik entrypoint."),
					"consul_service": newString("The Consul service that connects to the destination."),
					"addresses":      newAddressList("it, on its host network"),
					"hosts": schema.ListAttribute{
						MarkdownDescription: "The host names that it serves, in lower case and sorted. Empty if it has a port of its own.",
						ElementType:         types.StringType, Computed: true,
					},
					"url": newString("Where clients reach it: its first host that is not a wildcard, with the port, or the pool's " +
						"`public_https_port`, and the `path_prefix`. Null without such a host, and for `tcp`."),

					"ready_nodes":       readyNodesAttribute,
					"healthy_instances": healthyInstancesAttribute,
					"allowed":           allowedAttribute,
				}},
			},
			"pools": newPoolsAttribute(),
			"ports": schema.ListAttribute{
				MarkdownDescription: "The static ports of all services, sorted.", ElementType: types.Int64Type, Computed: true,
			},
			"addresses": newAddressList("any of the services"),
		},
	}
}

func (d dataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m servicesModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	s := diagnostics.NewQuerySubject(d.ResolveJobRef(m.Job, m.Namespace))
	snapshot, err := d.readSnapshot(ctx, s.Job)
	switch {
	case errors.Is(err, client.ErrUnknownConfig):
		resp.Diagnostics.Append(diagnostics.New("Nomad's address is not known yet", "", "A data source is read at plan, and the "+
			"provider's nomad settings are unknown until apply. Add depends_on for the resource that they come from.").AsError())
		return
	case err != nil:
		resp.Diagnostics.Append(s.ExplainError(err).AsError())
		return
	}

	m.Job, m.Namespace = types.StringValue(s.Job.Name), types.StringValue(s.Job.Namespace)
	m.Services = map[string]listedService{}
	m.Pools = toListedPools(snapshot.pools)
	getHealth := d.newHealthReader(ctx, s.Job, snapshot, &resp.Diagnostics)
	for _, service := range snapshot.services {
		if service.Port == 0 {
			continue
		}
		if _, isDuplicate := m.Services[service.Name]; isDuplicate {
			groups := []string{m.Services[service.Name].Group.ValueString(), service.Group}
			resp.Diagnostics.Append(s.ExplainError(&ingress.AmbiguousError{Name: service.Name, Groups: groups}).AsWarning())
		}
		addresses := tfvalue.Distinct(snapshot.placement.Addresses(service.Group, service.Port, service.HostNetwork))
		state := newModel(s.Job, service)
		listed := listedService{
			Port: service.Port, Protocol: string(service.Protocol), Pool: state.Pool, Group: state.Group,
			EntryPoint: service.EntryPoint, ConsulService: state.ConsulService, Addresses: addresses,
			Hosts: tfvalue.Distinct(service.Web.Hosts), URL: tfvalue.StringOrNull(service.URL()),
			RedirectTo: tfvalue.StringOrNull(service.Web.Redirect.To), serviceHealth: getHealth(service),
		}
		if !service.Backend.ReplacesDestination() && !service.Web.IsRedirect() {
			listed.Destination = types.StringValue(service.Destination.Name)
		}
		if len(service.Backend.Addresses) == 0 && !service.Web.IsRedirect() {
			listed.Discovery = types.StringValue(cmp.Or(service.Backend.Discovery, traefik.Mesh))
		}
		m.Services[service.Name] = listed
		m.Ports = append(m.Ports, service.Port)
		m.Addresses = append(m.Addresses, addresses...)
	}
	m.Ports, m.Addresses = tfvalue.Distinct(m.Ports), tfvalue.Distinct(m.Addresses)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// A jobSnapshot holds a job with its services, pools and placement, as read by the data source.
type jobSnapshot struct {
	handle    *store.Job
	job       *jobspec.Job
	services  []ingress.Service
	pools     []ingress.Pool
	placement scheduler.Placement
}

func (d dataSource) readSnapshot(ctx context.Context, ref jobclient.Ref) (s jobSnapshot, err error) {
	ctx, cancel := framework.WithReadTimeout(ctx)
	defer cancel()
	if s.handle, err = d.Store.Job(ref); err != nil {
		return s, err
	}
	if s.job, err = s.handle.ReadUncached(ctx); err != nil {
		return s, err
	}
	if s.services, err = ingress.ListServices(s.job); err != nil {
		return s, err
	}
	if s.pools, err = ingress.ListPools(s.job); err != nil {
		return s, err
	}
	s.placement, err = client.Retry(ctx, func() (scheduler.Placement, error) { return s.handle.GetPlacement(ctx, s.job) })
	return s, err
}

type listedPool struct {
	ConsulService   types.String `tfsdk:"consul_service"`
	Direct          bool         `tfsdk:"direct"`
	FreePorts       []int        `tfsdk:"free_ports"`
	HTTPPort        types.Int64  `tfsdk:"http_port"`
	HTTPSPort       types.Int64  `tfsdk:"https_port"`
	PublicHTTPSPort types.Int64  `tfsdk:"public_https_port"`
}

func newPoolsAttribute() schema.Attribute {
	return schema.MapNestedAttribute{
		MarkdownDescription: "Each pool of the job, by name.", Computed: true,
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"consul_service": schema.StringAttribute{
				MarkdownDescription: "The identity in the mesh that its services share.", Computed: true,
			},
			"direct": schema.BoolAttribute{MarkdownDescription: "Whether it has no sidecar.", Computed: true},
			"free_ports": schema.ListAttribute{
				MarkdownDescription: "The named and spare ports that no service uses, sorted.",
				ElementType:         types.Int64Type, Computed: true,
			},
			"http_port":         schema.Int64Attribute{MarkdownDescription: "The shared port for plain HTTP, or null.", Computed: true},
			"https_port":        schema.Int64Attribute{MarkdownDescription: "The shared port for TLS, or null.", Computed: true},
			"public_https_port": schema.Int64Attribute{MarkdownDescription: "Where clients reach that port, or null.", Computed: true},
		}},
	}
}

func toListedPools(pools []ingress.Pool) map[string]listedPool {
	listed := map[string]listedPool{}
	for _, p := range pools {
		listed[p.Name] = listedPool{
			ConsulService: tfvalue.StringOrNull(p.GetMeshIdentity()), Direct: p.Direct, FreePorts: tfvalue.Distinct(p.FreePorts()),
			HTTPPort: tfvalue.IntOrNull(p.HTTPPort), HTTPSPort: tfvalue.IntOrNull(p.HTTPSPort),
			PublicHTTPSPort: tfvalue.IntOrNull(cmp.Or(p.PublicHTTPSPort, p.HTTPSPort)),
		}
	}
	return listed
}
