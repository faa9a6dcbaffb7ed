package pool

import (
	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

type model struct {
	framework.Identity
	framework.Operation
	tagsModel
	staticModel

	Direct          types.Bool           `tfsdk:"direct"`
	DynamicConfig   types.String         `tfsdk:"dynamic_config"`
	ACMEThumbprint  types.String         `tfsdk:"acme_thumbprint"`
	Ports           types.Set            `tfsdk:"ports"`
	SparePorts      types.Int64          `tfsdk:"spare_ports"`
	HTTPPort        types.Int64          `tfsdk:"http_port"`
	HTTPSPort       types.Int64          `tfsdk:"https_port"`
	PublicHTTPSPort types.Int64          `tfsdk:"public_https_port"`
	HealthPort      types.Int64          `tfsdk:"health_port"`
	DashboardPort   types.Int64          `tfsdk:"dashboard_port"`
	ShutdownDelay   timetypes.GoDuration `tfsdk:"shutdown_delay"`
	ReadTimeout     timetypes.GoDuration `tfsdk:"read_timeout"`
	Constraints     types.List           `tfsdk:"constraints"`
	HostNetwork     types.String         `tfsdk:"host_network"`
	TrustedCIDRs    tfvalue.CIDRs        `tfsdk:"proxy_protocol_trusted_cidrs"`
	ForwardedCIDRs  tfvalue.CIDRs        `tfsdk:"forwarded_headers_trusted_cidrs"`
	ConsulService   types.String         `tfsdk:"consul_service"`
	CPU             types.Int64          `tfsdk:"cpu"`
	Memory          types.Int64          `tfsdk:"memory"`
	ForceDestroy    types.Bool           `tfsdk:"force_destroy"`

	ID types.String `tfsdk:"id"`
	// ReservedPorts is null in the state of a drifted pool, which forces an update in the next plan.
	ReservedPorts types.List `tfsdk:"reserved_ports"`
	// RenderVersion is null in the state of a pool that needs a migration, which forces an update in the next plan.
	RenderVersion types.Int64 `tfsdk:"render_version"`
}

func (m model) Subject() diagnostics.Subject {
	s := diagnostics.Subject{Kind: diagnostics.Pool, Address: m.Address(), PortAttributes: map[int]string{}}
	for _, l := range (pool.Pool{Spec: m.toSpec()}).Listeners() {
		s.PortAttributes[l.Port] = l.Attribute
	}
	return s
}

// newModel returns the initial Terraform state of an imported or listed pool.
func newModel(ref jobclient.Ref, current ingress.Pool) model {
	m := model{Operation: framework.DefaultOperation(), ForceDestroy: types.BoolValue(false), Ports: types.SetNull(types.Int64Type)}
	m.TrustedCIDRs, m.ForwardedCIDRs = tfvalue.CIDRs{}.Refresh(nil), tfvalue.CIDRs{}.Refresh(nil)
	m.Identity = framework.NewIdentity(address.Address{Job: ref, Name: current.Name})
	m.tagsModel = m.tagsModel.refresh(traefik.TagSettings{})
	m.staticModel = m.staticModel.refresh(pool.Spec{})
	m.ID = m.FormatID()
	m.Constraints = schemas.RefreshConstraints(m.Constraints, nil)
	return m.refresh(current)
}

// toSpec converts m to a pool spec. Null and unknown attributes become zero values.
func (m model) toSpec() pool.Spec {
	s := pool.Spec{
		Name:            m.Name.ValueString(),
		Direct:          m.Direct.ValueBool(),
		Ports:           listKnownPorts(m.Ports),
		UDPPorts:        listKnownPorts(m.UDPPorts),
		BindAddress:     m.BindAddress.ValueString(),
		Static:          m.parseStaticConfig(),
		SparePorts:      tfvalue.Int(m.SparePorts),
		HTTPPort:        tfvalue.Int(m.HTTPPort),
		HTTPSPort:       tfvalue.Int(m.HTTPSPort),
		HealthPort:      tfvalue.Int(m.HealthPort),
		DashboardPort:   tfvalue.Int(m.DashboardPort),
		HostNetwork:     m.HostNetwork.ValueString(),
		TrustedCIDRs:    tfvalue.Strings(m.TrustedCIDRs.Elements()),
		ForwardedCIDRs:  tfvalue.Strings(m.ForwardedCIDRs.Elements()),
		PublicHTTPSPort: tfvalue.Int(m.PublicHTTPSPort),
		Constraints:     schemas.DecodeConstraints(m.Constraints),
		TagSettings:     m.toTagSettings(),
		ACMEThumbprint:  m.ACMEThumbprint.ValueString(),
		ConsulService:   m.ConsulService.ValueString(),
		CPU:             tfvalue.Int(m.CPU),
		Memory:          tfvalue.Int(m.Memory),
	}
	s.ShutdownDelay, _ = m.ShutdownDelay.ValueGoDuration() // ValueGoDuration fails only for null and unknown values.
	s.ReadTimeout, _ = m.ReadTimeout.ValueGoDuration()
	return s
}

func (m model) refresh(current ingress.Pool) model {
	m.ReservedPorts = types.ListNull(types.Int64Type)
	if current.Unreadable != nil {
		m.Direct = tfvalue.Coalesce(m.Direct, types.BoolValue(current.Direct))
		return m
	}
	m.Direct = types.BoolValue(current.Direct)
	m.tagsModel = m.tagsModel.refresh(current.TagSettings)
	if m.RenderVersion = types.Int64Null(); !current.NeedsMigration {
		m.RenderVersion = tfvalue.IntOrNull(current.RenderVersion)
	}
	if !current.Drift.Any() {
		m.ReservedPorts = listReservedPorts(current.Pool)
	}
	m.Ports, m.staticModel = refreshPorts(m.Ports, current.Ports), m.staticModel.refresh(current.Spec)
	m.SparePorts = types.Int64Value(int64(current.SparePorts))
	m.CPU, m.Memory = tfvalue.IntOrNull(current.CPU), tfvalue.IntOrNull(current.Memory)
	m.HTTPPort, m.HTTPSPort = tfvalue.IntOrNull(current.HTTPPort), tfvalue.IntOrNull(current.HTTPSPort)
	m.HealthPort, m.DashboardPort = tfvalue.IntOrNull(current.HealthPort), tfvalue.IntOrNull(current.DashboardPort)
	m.PublicHTTPSPort = tfvalue.IntOrNull(current.PublicHTTPSPort)
	m.Constraints = schemas.RefreshConstraints(m.Constraints, current.Constraints)
	m.ShutdownDelay = tfvalue.Duration(current.ShutdownDelay)
	m.ReadTimeout = tfvalue.Duration(current.ReadTimeout)
	if current.HostNetwork != "" || m.HostNetwork.ValueString() != jobspec.DefaultHostNetwork {
		m.HostNetwork = tfvalue.StringOrNull(current.HostNetwork)
	}
	m.TrustedCIDRs = m.TrustedCIDRs.Refresh(current.TrustedCIDRs)
	m.ForwardedCIDRs = m.ForwardedCIDRs.Refresh(current.ForwardedCIDRs)
	m.ConsulService = tfvalue.StringOrNull(current.GetMeshIdentity())
	m.ACMEThumbprint = tfvalue.StringOrNull(current.ACMEThumbprint)
	return m
}

func listReservedPorts(p pool.Pool) types.List {
	var ports []int
	for _, l := range p.Listeners() {
		ports = append(ports, l.Port)
	}
	return types.ListValueMust(types.Int64Type, tfvalue.IntValues(tfvalue.Distinct(ports)))
}

// hasSamePool reports whether the plan m is equivalent to state, so that the job needs no write.
func (m model) hasSamePool(state model) bool {
	return !state.ReservedPorts.IsNull() && m.RenderVersion.Equal(state.RenderVersion) &&
		m.toSpec().Equal(state.toSpec()) && m.hasSameDynamicConfig(state)
}
