package job

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

type model struct {
	framework.JobIdentity
	framework.Operation

	Datacenters     types.List   `tfsdk:"datacenters"`
	NodePool        types.String `tfsdk:"node_pool"`
	Priority        types.Int64  `tfsdk:"priority"`
	Constraints     types.List   `tfsdk:"constraints"`
	Traefik         types.Object `tfsdk:"traefik"`
	Sidecar         types.Object `tfsdk:"sidecar"`
	Update          types.Object `tfsdk:"update"`
	PortRange       types.Object `tfsdk:"port_range"`
	DashboardPort   types.Int64  `tfsdk:"dashboard_port"`
	MetricsPort     types.Int64  `tfsdk:"metrics_port"`
	ServiceProvider types.String `tfsdk:"service_provider"`
	ForceDestroy    types.Bool   `tfsdk:"force_destroy"`
	ID              types.String `tfsdk:"id"`
}

type taskModel struct {
	Driver  types.String `tfsdk:"driver"`
	Image   types.String `tfsdk:"image"`
	Command types.String `tfsdk:"command"`
	CPU     types.Int64  `tfsdk:"cpu"`
	Memory  types.Int64  `tfsdk:"memory"`

	DriverConfig types.String `tfsdk:"driver_config"`
}

func newTaskModel(driver, image, command string, cpu, memory int, config types.String) taskModel {
	return taskModel{
		Driver:       tfvalue.StringOrNull(driver),
		Image:        tfvalue.StringOrNull(image),
		Command:      tfvalue.StringOrNull(command),
		CPU:          tfvalue.IntOrNull(cpu),
		Memory:       tfvalue.IntOrNull(memory),
		DriverConfig: config,
	}
}

func (t taskModel) toValues() (driver, image, command string, cpu, memory int) {
	return t.Driver.ValueString(), t.Image.ValueString(), t.Command.ValueString(), tfvalue.Int(t.CPU), tfvalue.Int(t.Memory)
}

type traefikModel struct {
	taskModel
	LogLevel     types.String `tfsdk:"log_level"`
	AccessLog    types.Bool   `tfsdk:"access_log"`
	Env          types.Map    `tfsdk:"env"`
	StaticConfig types.String `tfsdk:"static_config"`
}

type sidecarModel struct {
	taskModel
	Proxy types.String `tfsdk:"proxy"`
}

type updateModel struct {
	MaxParallel    types.Int64          `tfsdk:"max_parallel"`
	MinHealthyTime timetypes.GoDuration `tfsdk:"min_healthy_time"`
	Drain          timetypes.GoDuration `tfsdk:"drain"`
}

type portRangeModel struct {
	From types.Int64 `tfsdk:"from"`
	To   types.Int64 `tfsdk:"to"`
}

func (m model) Subject() diagnostics.Subject {
	return diagnostics.Subject{
		Address:        address.Address{Job: jobclient.Ref{Name: m.Name.ValueString(), Namespace: m.Namespace.ValueString()}},
		Kind:           diagnostics.Job,
		PortAttributes: map[int]string{tfvalue.Int(m.DashboardPort): "dashboard_port", tfvalue.Int(m.MetricsPort): "metrics_port"},
	}
}

// toSettings converts m to job settings. All values of m must be known.
func (m model) toSettings(ctx context.Context, diags *diag.Diagnostics) group.Settings {
	traefik := tfvalue.Unpack[traefikModel](ctx, m.Traefik, diags)
	sidecar := tfvalue.Unpack[sidecarModel](ctx, m.Sidecar, diags)
	update := tfvalue.Unpack[updateModel](ctx, m.Update, diags)
	ports := tfvalue.Unpack[portRangeModel](ctx, m.PortRange, diags)
	s := group.Settings{
		Datacenters: tfvalue.Strings(m.Datacenters.Elements()),
		NodePool:    m.NodePool.ValueString(),
		Priority:    tfvalue.Int(m.Priority),
		Traefik: group.TraefikSettings{
			LogLevel:  strings.ToUpper(traefik.LogLevel.ValueString()),
			AccessLog: traefik.AccessLog.ValueBool(),
		},
		Sidecar:       group.SidecarSettings{Proxy: sidecar.Proxy.ValueString()},
		DashboardPort: tfvalue.Int(m.DashboardPort),
		MetricsPort:   tfvalue.Int(m.MetricsPort),
		PortRange:     group.PortRange{From: tfvalue.Int(ports.From), To: tfvalue.Int(ports.To)},
		Update:        group.UpdateSettings{MaxParallel: tfvalue.Int(update.MaxParallel)},
	}
	s.Traefik.Driver, s.Traefik.Image, s.Traefik.Command, s.Traefik.CPU, s.Traefik.Memory = traefik.toValues()
	s.Sidecar.Driver, s.Sidecar.Image, s.Sidecar.Command, s.Sidecar.CPU, s.Sidecar.Memory = sidecar.toValues()
	s.Traefik.Env = tfvalue.StringMap(traefik.Env)
	s.Traefik.Static = staticConfigParser.toPatch(traefik.StaticConfig)
	s.Traefik.DriverConfig = driverConfigParser.toPatch(traefik.DriverConfig)
	s.Sidecar.DriverConfig = driverConfigParser.toPatch(sidecar.DriverConfig)
	s.Update.MinHealthyTime, _ = update.MinHealthyTime.ValueGoDuration()
	s.Update.Drain, _ = update.Drain.ValueGoDuration()
	s.WithoutConsul = m.ServiceProvider.ValueString() == jobspec.NomadProvider
	s.Constraints = schemas.DecodeConstraints(m.Constraints)
	return s
}

// withSettings returns a copy of m whose attributes are set from s.
func (m model) withSettings(ctx context.Context, s group.Settings, diags *diag.Diagnostics) model {
	m.Datacenters = types.ListValueMust(types.StringType, tfvalue.StringValues(s.Datacenters))
	m.NodePool = types.StringValue(s.NodePool)
	m.Priority = tfvalue.IntOrNull(s.Priority)
	m.DashboardPort = tfvalue.IntOrNull(s.DashboardPort)
	m.MetricsPort = tfvalue.IntOrNull(s.MetricsPort)
	if m.ServiceProvider = types.StringValue(jobspec.ConsulProvider); s.WithoutConsul {
		m.ServiceProvider = types.StringValue(jobspec.NomadProvider)
	}

	traefik := tfvalue.Unpack[traefikModel](ctx, m.Traefik, diags)
	sidecar := tfvalue.Unpack[sidecarModel](ctx, m.Sidecar, diags)
	m.Traefik = tfvalue.Pack(ctx, traefikAttribute(), traefikModel{
		taskModel: newTaskModel(s.Traefik.Driver, s.Traefik.Image, s.Traefik.Command, s.Traefik.CPU, s.Traefik.Memory,
			driverConfigParser.refresh(traefik.DriverConfig, s.Traefik.DriverConfig)),
		LogLevel:     tfvalue.PreserveCase(traefik.LogLevel, s.Traefik.LogLevel),
		AccessLog:    types.BoolValue(s.Traefik.AccessLog),
		Env:          tfvalue.RefreshMap(traefik.Env, tfvalue.StringMap(traefik.Env), s.Traefik.Env),
		StaticConfig: staticConfigParser.refresh(traefik.StaticConfig, s.Traefik.Static),
	}, diags)
	m.Sidecar = tfvalue.Pack(ctx, sidecarAttribute(), sidecarModel{
		taskModel: newTaskModel(s.Sidecar.Driver, s.Sidecar.Image, s.Sidecar.Command, s.Sidecar.CPU, s.Sidecar.Memory,
			driverConfigParser.refresh(sidecar.DriverConfig, s.Sidecar.DriverConfig)),
		Proxy: tfvalue.StringOrNull(s.Sidecar.Proxy),
	}, diags)
	m.Update = tfvalue.Pack(ctx, updateAttribute(), updateModel{
		MaxParallel:    tfvalue.IntOrNull(s.Update.MaxParallel),
		MinHealthyTime: tfvalue.Duration(s.Update.MinHealthyTime),
		Drain:          tfvalue.Duration(s.Update.Drain),
	}, diags)
	m.PortRange = tfvalue.Pack(ctx, portRangeAttribute(), portRangeModel{
		From: tfvalue.IntOrNull(s.PortRange.From),
		To:   tfvalue.IntOrNull(s.PortRange.To),
	}, diags)
	m.Constraints = schemas.RefreshConstraints(m.Constraints, s.Constraints)
	return m
}
