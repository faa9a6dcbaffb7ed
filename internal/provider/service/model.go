package service

import (
	"cmp"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

type model struct {
	framework.Identity
	framework.Operation
	webModel
	backendModel

	Port                  types.Int64          `tfsdk:"port"`
	UpstreamPort          types.Int64          `tfsdk:"upstream_port"`
	Group                 types.String         `tfsdk:"group"`
	Pool                  types.String         `tfsdk:"pool"`
	Destination           types.String         `tfsdk:"destination"`
	DestinationDatacenter types.String         `tfsdk:"destination_datacenter"`
	DestinationNamespace  types.String         `tfsdk:"destination_namespace"`
	DestinationPartition  types.String         `tfsdk:"destination_partition"`
	DestinationPeer       types.String         `tfsdk:"destination_peer"`
	Protocol              types.String         `tfsdk:"protocol"`
	ReadTimeout           timetypes.GoDuration `tfsdk:"read_timeout"`
	HostNetwork           types.String         `tfsdk:"host_network"`
	TrustedCIDRs          tfvalue.CIDRs        `tfsdk:"proxy_protocol_trusted_cidrs"`
	ForwardedCIDRs        tfvalue.CIDRs        `tfsdk:"forwarded_headers_trusted_cidrs"`
	AllowedCIDRs          tfvalue.CIDRs        `tfsdk:"allowed_cidrs"`

	ID            types.String `tfsdk:"id"`
	EntryPoint    types.String `tfsdk:"entrypoint"`
	ConsulService types.String `tfsdk:"consul_service"`
}

func (m model) Subject() diagnostics.Subject {
	return diagnostics.Subject{Kind: diagnostics.Service, Address: m.Address()}
}

// newModel returns the state of a service without a configuration, such as an imported one.
func newModel(ref jobclient.Ref, current ingress.Service) model {
	m := model{Operation: framework.DefaultOperation()}
	m.Job, m.Namespace = types.StringValue(ref.Name), types.StringValue(ref.Namespace)
	return m.refresh(current)
}

// toService converts m to an [ingress.Service]. Null and unknown values become zero values.
func (m model) toService() ingress.Service {
	s := ingress.Service{
		Name: m.Name.ValueString(), Pool: m.Pool.ValueString(), Group: m.Group.ValueString(),
		EntryPoint: m.EntryPoint.ValueString(), ConsulService: m.ConsulService.ValueString(),
	}
	s.Listener = ingress.Listener{Port: tfvalue.Int(m.Port), TrustedCIDRs: tfvalue.Strings(m.TrustedCIDRs.Elements())}
	s.Route = ingress.Route{
		Protocol: traefik.Protocol(strings.ToLower(m.Protocol.ValueString())),
		Destination: jobspec.Destination{
			Name:       m.Destination.ValueString(),
			Datacenter: m.DestinationDatacenter.ValueString(),
			Namespace:  m.DestinationNamespace.ValueString(),
			Partition:  m.DestinationPartition.ValueString(),
			Peer:       m.DestinationPeer.ValueString(),
		},
		UpstreamPort: tfvalue.Int(m.UpstreamPort),
		AllowedCIDRs: tfvalue.Strings(m.AllowedCIDRs.Elements()),
	}
	s.Web = m.toWeb()
	s.ForwardedCIDRs = tfvalue.Strings(m.ForwardedCIDRs.Elements())
	s.Backend = m.toBackend()
	s.ReadTimeout, _ = m.ReadTimeout.ValueGoDuration() // It fails only for null and unknown values.
	if network := m.HostNetwork.ValueString(); network != jobspec.DefaultHostNetwork {
		s.HostNetwork = network
	}
	return s
}

func (m model) toKey(private framework.PrivateData) ingress.Key {
	return ingress.Key{
		Name: m.Name.ValueString(), InstanceID: private.InstanceID, Group: m.Group.ValueString(), UpstreamPort: private.UpstreamPort,
		Pool: m.Pool.ValueString(),
	}
}

// refresh returns m updated from current. Each component missing from current becomes null, so the next plan restores
// it.
func (m model) refresh(current ingress.Service) model {
	if current.Staged { // A move was interrupted, and the next plan completes it.
		current.Group, current.UpstreamPort, current.EntryPoint = "", 0, ""
	}
	if current.Moving { // The previous route still exists, and the next plan removes it.
		current.EntryPoint = ""
	}
	if m.Pool = tfvalue.StringOrNull(current.Pool); current.Pool != "" {
		current.Group = ""
	}
	m.Name = types.StringValue(current.Name)
	m.ID = m.FormatID()
	m.Port, m.UpstreamPort = tfvalue.IntOrNull(current.Port), tfvalue.IntOrNull(current.UpstreamPort)
	m.Group = tfvalue.StringOrNull(current.Group)
	m.EntryPoint, m.ConsulService = tfvalue.StringOrNull(current.EntryPoint), tfvalue.StringOrNull(current.ConsulService)

	d := current.Destination
	m.Destination, m.DestinationDatacenter = tfvalue.StringOrNull(d.Name), tfvalue.StringOrNull(d.Datacenter)
	m.DestinationNamespace, m.DestinationPartition = tfvalue.StringOrNull(d.Namespace), tfvalue.StringOrNull(d.Partition)
	m.DestinationPeer = tfvalue.StringOrNull(d.Peer)

	m.Protocol = tfvalue.PreserveCase(m.Protocol, string(current.Protocol))
	m.webModel = m.refreshWeb(current.Web)
	m.ExcludedPathPrefixes = m.refreshExclusions(current)
	m.backendModel = m.refreshBackend(current.Backend)
	m.ReadTimeout = timetypes.NewGoDurationNull()
	if current.ReadTimeout != 0 {
		m.ReadTimeout = tfvalue.Duration(current.ReadTimeout)
	}
	if current.HostNetwork != m.toService().HostNetwork {
		m.HostNetwork = tfvalue.StringOrNull(current.HostNetwork)
	}
	m.TrustedCIDRs, m.AllowedCIDRs = m.TrustedCIDRs.Refresh(current.TrustedCIDRs), m.AllowedCIDRs.Refresh(current.AllowedCIDRs)
	m.ForwardedCIDRs = m.ForwardedCIDRs.Refresh(current.ForwardedCIDRs)
	return m
}

// resolveUnknowns returns the plan m with its unknown values set from current.
func (m model) resolveUnknowns(current ingress.Service) model {
	actual := m.refresh(current)
	tfvalue.SetIfUnknown(&m.ID, actual.ID)
	tfvalue.SetIfUnknown(&m.Port, actual.Port)
	tfvalue.SetIfUnknown(&m.UpstreamPort, actual.UpstreamPort)
	tfvalue.SetIfUnknown(&m.Group, actual.Group)
	tfvalue.SetIfUnknown(&m.EntryPoint, actual.EntryPoint)
	tfvalue.SetIfUnknown(&m.ConsulService, actual.ConsulService)
	return m
}

// updatePrivateData returns private updated with the instance ID and ports of a service that was just read or written.
func updatePrivateData(private framework.PrivateData, current ingress.Service) framework.PrivateData {
	private.InstanceID = cmp.Or(current.InstanceID, private.InstanceID)
	private.Port, private.UpstreamPort = cmp.Or(current.Port, private.Port), cmp.Or(current.UpstreamPort, private.UpstreamPort)
	return private
}
