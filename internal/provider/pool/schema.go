package pool

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

func (handler) Schema(ctx context.Context) schema.Schema {
	intAttribute := func(description string, defaultValue int64, v validator.Int64) schema.Attribute {
		return schema.Int64Attribute{
			MarkdownDescription: fmt.Sprintf("%s Defaults to `%d`.", description, defaultValue),
			Optional:            true, Computed: true, Default: int64default.StaticInt64(defaultValue), Validators: []validator.Int64{v},
		}
	}
	durationAttribute := func(description string, defaultValue, maximum time.Duration) schema.Attribute {
		attribute := schemas.ComputedString(description, tfvalue.FormatDuration(defaultValue), validators.DurationBetween(0, maximum))
		attribute.CustomType = timetypes.GoDurationType{}
		attribute.Default = stringdefault.StaticString(tfvalue.FormatDuration(defaultValue))
		return attribute
	}

	return schema.Schema{
		MarkdownDescription: "One Traefik on every node, with ports reserved in advance. Services that name it in `pool` " +
			"are added and removed with no restart, and share its identity in the mesh. Most changes to the pool itself restart it, " +
			"node by node. See [Pools](../guides/pools.md).",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{
				MarkdownDescription: fmt.Sprintf("At most %d lower-case letters, digits and hyphens. A change replaces the resource.",
					ingress.MaxPoolNameLength),
				Required: true, Validators: []validator.String{validators.PoolName},
				PlanModifiers: []planmodifier.String{schemas.ReplaceIfDiffers()},
			},
			"job":       schemas.JobName("The job to add the pool to."),
			"namespace": schemas.Namespace(),
			"direct": schema.BoolAttribute{
				MarkdownDescription: "Traefik discovers and connects to the instances, on the host's network and with no sidecar. It can " +
					"then reach services outside the mesh too. Set it to `false` for other datacenters, peers, and Consul's resolvers, " +
					"splitters and routers. Defaults to `true` for a new pool. An existing pool that omits it keeps its value.",
				Optional: true, Computed: true,
			},
			"consul_tags":     consulTagsAttribute,
			"nomad_tags":      nomadTagsAttribute,
			"entrypoints":     entryPointsAttribute,
			"static_config":   staticConfigAttribute,
			"bind_address":    bindAddressAttribute,
			"udp_ports":       udpPortsAttribute,
			"dynamic_config":  dynamicConfigAttribute,
			"acme_thumbprint": thumbprintAttribute,
			"ports": schema.SetAttribute{
				MarkdownDescription: fmt.Sprintf("Static ports for the services that name them. A pool has at most %d ports of all "+
					"kinds, and a port that is in use cannot be removed. Defaults to none.", pool.MaxPorts),
				ElementType: types.Int64Type, Optional: true,
				Validators: []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueInt64sAre(validators.Port)},
			},
			"spare_ports": intAttribute("Number of additional ports to reserve from the job's `port_range`, for services that "+
				"set no port. Assigned ports do not change.", pool.DefaultSparePorts, int64validator.Between(0, pool.MaxPorts)),
			"http_port":  schemas.Port("Static port for plain HTTP, shared by the services that have `hosts`."),
			"https_port": schemas.Port("Static port for TLS, shared by the services that have `hosts`."),
			"public_https_port": schema.Int64Attribute{
				MarkdownDescription: "The port on which clients reach `https_port` behind a load balancer that maps ports. " +
					"Redirects to HTTPS use it. A change restarts nothing. Defaults to `https_port`.",
				Optional: true, Validators: []validator.Int64{validators.Port, int64validator.AlsoRequires(path.MatchRoot("https_port"))},
			},
			"constraints": schemas.Constraints("Nomad constraints on the nodes to run on, in addition to the job's. Two pools whose " +
				"constraints share no node may have the same port."),
			"health_port": schemas.Port("Static port for a load balancer's health check. `/ping` returns 200 once the routes are " +
				"loaded, and 503 once Traefik receives the stop signal."),
			"dashboard_port": schemas.Port("Static port for Traefik's dashboard, which shows every route of the pool. " +
				"It has no authentication."),
			"shutdown_delay": durationAttribute("How long Traefik keeps accepting connections after the stop signal, so that a load "+
				"balancer can remove the node first. A node's `max_kill_timeout`, usually 30 seconds, caps the sum of this and "+
				"the job's `update.drain`.", 0, 24*time.Hour),
			"read_timeout": durationAttribute("How long a client may take to send a complete HTTP request. `0s` is no limit, "+
				"which long gRPC streams need.", pool.DefaultReadTimeout, 1000*time.Hour),
			"host_network": schema.StringAttribute{
				MarkdownDescription: "The Nomad host network to publish the ports on. Defaults to Nomad's default network.",
				Optional:            true, Validators: []validator.String{validators.PlainText},
			},
			"proxy_protocol_trusted_cidrs":    schemas.CIDRs("Load balancers trusted to send the client's address by the PROXY protocol."),
			"forwarded_headers_trusted_cidrs": schemas.CIDRs("Load balancers whose `X-Forwarded-*` headers are trusted."),
			"consul_service": schemas.ComputedString("The identity in the mesh of every service of the pool, which is the source to allow "+
				"in an intention. No other Consul service may have this name.", pool.ConsulName("<name>"), validators.ConsulName),
			"cpu": intAttribute("MHz for Traefik, and the same amount for a sidecar.",
				pool.DefaultCPU, int64validator.AtLeast(schemas.MinCPU)),
			"memory": intAttribute("MB for Traefik, and the same amount for a sidecar.",
				pool.DefaultMemory, int64validator.AtLeast(schemas.MinMemory)),
			"force_destroy": schemas.Flag("Destroy the pool even while it has services."),
			"wait":          schemas.Wait(),
			"timeouts":      schemas.Timeouts(ctx),

			"id": schema.StringAttribute{MarkdownDescription: "`<job>/<name>@<namespace>`.", Computed: true},
			"render_version": schema.Int64Attribute{
				MarkdownDescription: "The version of the provider's rendering of the pool. When a provider upgrade raises it, " +
					"the plan shows an update, which restarts the pool node by node.",
				Computed: true,
			},
			"reserved_ports": schema.ListAttribute{
				MarkdownDescription: "Every static port of the pool, sorted: `ports`, `udp_ports`, the spare ports, " +
					"each `*_port` that is set, and those of `static_config`.",
				ElementType: types.Int64Type, Computed: true,
			},
		},
	}
}
