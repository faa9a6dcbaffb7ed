package job

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

// maxPriority is the upper bound of a cluster's job_max_priority.
const maxPriority = 32766

func (handler) Schema(ctx context.Context) schema.Schema {
	defaults := group.DefaultSettings()
	return schema.Schema{
		MarkdownDescription: "The Nomad system job that runs Traefik. This resource manages the job's settings, " +
			"not its pools or services. " +
			"The defaults of `datacenters`, `node_pool`, `priority`, `service_provider`, `traefik`, `sidecar` and `update` apply at " +
			"creation: afterwards an omitted field keeps its current value. " +
			"Only `env`, `static_config` and `driver_config` are cleared when omitted.",
		Attributes: map[string]schema.Attribute{
			"name":      schemas.JobName("Name of the job."),
			"namespace": schemas.Namespace(),
			"datacenters": schema.ListAttribute{
				MarkdownDescription: "The datacenters to run in, which may contain `*`. Defaults to `[\"*\"]`.",
				ElementType:         types.StringType, Optional: true, Computed: true,
				Validators: []validator.List{
					listvalidator.SizeAtLeast(1), listvalidator.NoNullValues(), listvalidator.ValueStringsAre(validators.PlainText),
				},
			},
			"node_pool": schemas.ComputedString("The node pool to run in.", defaults.NodePool, validators.Word),
			"priority": schema.Int64Attribute{
				MarkdownDescription: "Nomad's priority, up to the cluster's `job_max_priority`. A full node evicts a system job's " +
					"groups only for a job of higher priority. Defaults to the cluster's, usually `50`.",
				Optional: true, Computed: true, Validators: []validator.Int64{int64validator.Between(1, maxPriority)},
			},
			"service_provider": schemas.ComputedString("Where the job registers its own services and checks: `consul`, or `nomad` for "+
				"a cluster with no Consul, which allows only direct pools outside the mesh. It can change only while the job has no "+
				"pool or service.", jobspec.ConsulProvider, stringvalidator.OneOf(jobspec.ConsulProvider, jobspec.NomadProvider)),
			"constraints":    schemas.Constraints("Nomad constraints on the nodes to run on."),
			"traefik":        traefikAttribute(),
			"sidecar":        sidecarAttribute(),
			"update":         updateAttribute(),
			"port_range":     portRangeAttribute(),
			"dashboard_port": schemas.Port("Static port for the dashboard of the base group's Traefik. It has no authentication."),
			"metrics_port": schemas.Port("Static port for `/metrics` of the base group's Traefik. Every Traefik also has a " +
				"dynamic metrics port, which is registered as `ingress-metrics`."),
			"force_destroy": schemas.Flag("Destroy the job even while it has services."),
			"wait":          schemas.Wait(),
			"timeouts":      schemas.Timeouts(ctx),
			"id":            schema.StringAttribute{MarkdownDescription: "`<name>@<namespace>`.", Computed: true},
		},
	}
}

func computedInt(description string, defaultValue int, v validator.Int64) schema.Attribute {
	return schema.Int64Attribute{
		MarkdownDescription: fmt.Sprintf("%s Defaults to `%d`.", description, defaultValue),
		Optional:            true, Computed: true, Validators: []validator.Int64{v},
	}
}

func computedDuration(description string, defaultValue time.Duration) schema.Attribute {
	attribute := schemas.ComputedString(description, tfvalue.FormatDuration(defaultValue), validators.DurationBetween(0, 24*time.Hour))
	attribute.CustomType = timetypes.GoDurationType{}
	return attribute
}

func computedObject(description string, attributes map[string]schema.Attribute) schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: description,
		Optional:            true, Computed: true, Attributes: attributes, Validators: validators.WarnIfEmpty,
	}
}

var (
	driverValidator = stringvalidator.OneOf(group.Drivers...)
	driverList      = "`" + strings.Join(group.Drivers, "`, `") + "`"
)

func traefikAttribute() schema.SingleNestedAttribute {
	defaults := group.DefaultSettings().Traefik
	const description = "The Traefik task of every managed pool and group. Each field has its own default."
	return computedObject(description, map[string]schema.Attribute{
		"driver":    schemas.ComputedString("One of "+driverList+".", defaults.Driver),
		"image":     schemas.ComputedString("For a driver that runs images: Traefik 3, or 2.11 if no pool is direct.", defaults.Image),
		"command":   schemas.ComputedString("Traefik's binary on each node, for `exec` and `raw_exec`.", defaults.Command),
		"cpu":       computedInt("MHz for each Traefik, except in a pool.", defaults.CPU, int64validator.AtLeast(schemas.MinCPU)),
		"memory":    computedInt("MB for each Traefik, except in a pool.", defaults.Memory, int64validator.AtLeast(schemas.MinMemory)),
		"log_level": schemas.ComputedString("One of `"+strings.Join(group.LogLevels, "`, `")+"`.", defaults.LogLevel, validators.LogLevel),
		"access_log": schema.BoolAttribute{
			MarkdownDescription: fmt.Sprintf("Log each HTTP request. Defaults to `%t`.", defaults.AccessLog),
			Optional:            true, Computed: true,
		},
		"env":           envAttribute(),
		"static_config": staticConfigAttribute(),
		"driver_config": driverConfigAttribute("`auth`, `cap_drop` or `logging`"),
	})
}

func sidecarAttribute() schema.SingleNestedAttribute {
	defaults := group.DefaultSettings().Sidecar
	const description = "The Connect sidecar of each group and of each sidecar pool. Each field has its own default."
	return computedObject(description, map[string]schema.Attribute{
		"proxy": schemas.ComputedString(fmt.Sprintf("`%s`, or `%s` for `consul connect proxy`, which is intended for test "+
			"environments and hosts without Envoy.",
			group.Envoy, group.Builtin), defaults.Proxy, stringvalidator.OneOf(group.Envoy, group.Builtin)),
		"driver": schemas.ComputedString("One of "+driverList+". Defaults to `docker` for Envoy, and to Traefik's driver for the built-in "+
			"proxy or with `podman`.", ""),
		"image": schemas.ComputedString("For a driver that runs images. Defaults to the Envoy image that Nomad selects, or to `"+
			group.DefaultConsulImage+"` for the built-in proxy.", ""),
		"command": schemas.ComputedString("The binary on each node, for `exec` and `raw_exec`. Defaults to `envoy`, "+
			"or to `consul` for the built-in proxy.", ""),
		"cpu":           computedInt("MHz for each sidecar, except in a pool.", defaults.CPU, int64validator.AtLeast(schemas.MinCPU)),
		"memory":        computedInt("MB for each sidecar, except in a pool.", defaults.Memory, int64validator.AtLeast(schemas.MinMemory)),
		"driver_config": driverConfigAttribute("`auth`, `ulimit` or `logging`. Envoy's image does not start with `cap_drop = [\"all\"]`"),
	})
}

func updateAttribute() schema.SingleNestedAttribute {
	defaults := group.DefaultSettings().Update
	const description = "Rolling update settings for each group. Each field has its own default."
	return computedObject(description, map[string]schema.Attribute{
		"max_parallel": computedInt("Number of nodes updated concurrently.", defaults.MaxParallel, int64validator.AtLeast(1)),
		"min_healthy_time": computedDuration("How long a node must serve a change before the next node is updated.",
			defaults.MinHealthyTime),
		"drain": computedDuration("Grace period for open connections at shutdown. A node's `max_kill_timeout`, usually "+
			"30 seconds, caps it.", defaults.Drain),
	})
}

func portRangeAttribute() schema.SingleNestedAttribute {
	defaults := group.DefaultSettings().PortRange
	description := fmt.Sprintf("The range from which a service without a port is assigned one. Defaults to %d to %d.",
		defaults.From, defaults.To)
	return computedObject(description, map[string]schema.Attribute{
		"from": computedInt("The first port.", defaults.From, validators.Port),
		"to":   computedInt("The last port.", defaults.To, validators.Port),
	})
}
