package service

import (
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

// A servicePlan holds the inputs for planning a service's computed attributes. It excludes the current job, so that a
// saved plan stays valid after other writes. Each attribute below is followed by the method that plans it.
type servicePlan struct {
	config model
	// state and private are empty for a creation.
	state   model
	private framework.PrivateData
}

// fillComputed returns the proposed plan m with its computed attributes set.
func (p servicePlan) fillComputed(m model) model {
	m.Destination = p.planDestination()
	m.Group = p.planGroup()
	m.Port = p.planPort()
	m.UpstreamPort = p.planUpstreamPort()
	m.Protocol = p.planProtocol()
	m.TLS = p.planTLS()
	m.EntryPoint, m.ConsulService = p.planNames()
	m.ID = m.FormatID()
	return m
}

func newComputedStringAttribute(rule func(string) error, description string) schema.Attribute {
	return schema.StringAttribute{
		MarkdownDescription: description, Optional: true, Computed: true,
		Validators: []validator.String{validators.PlainText}, PlanModifiers: []planmodifier.String{validators.ValidateIfChanged(rule)},
	}
}

func newComputedPortAttribute(description string) schema.Attribute {
	return schema.Int64Attribute{
		MarkdownDescription: description, Optional: true, Computed: true, Validators: []validator.Int64{validators.Port},
	}
}

var destinationAttribute = newComputedStringAttribute(ingress.CheckDestination,
	"The service to reach. A plan warns if it does not exist, is down or denies the connection. Defaults to `name`, or to null with "+
		"`redirect`.")

func (p servicePlan) planDestination() types.String {
	alternatives := []attr.Value{p.config.Redirect, p.config.Addresses, p.config.Split}
	switch {
	case slices.ContainsFunc(alternatives, tfvalue.IsSet):
		return p.config.Destination
	case !tfvalue.AllKnown(alternatives...):
		return tfvalue.Coalesce(p.config.Destination, types.StringUnknown())
	}
	return tfvalue.Coalesce(p.config.Destination, p.config.Name)
}

var groupAttribute = newComputedStringAttribute(ingress.CheckGroupName, "The job's group to run in. Services that name one group share "+
	"one Traefik, which saves memory, and restart each other. Defaults to a new group named after the service, which is then kept. Null "+
	"in a pool.")

func (p servicePlan) planGroup() types.String {
	group := tfvalue.Coalesce(p.state.Group, types.StringUnknown())
	return tfvalue.Coalesce(p.config.Group, nullIfPooled(p.config.Pool, group, types.StringNull(), types.StringUnknown()))
}

var portAttribute = newComputedPortAttribute("The static port, which must not be that of a node's Nomad or Consul agent. Defaults to a " +
	"free one in the job's `port_range`, or to a spare port of the pool. It is then kept, until `pool` changes. With `hosts`, it is the " +
	"pool's shared port.")

func (p servicePlan) planPort() types.Int64 {
	switch {
	case !p.config.Hosts.IsNull():
		return tfvalue.Coalesce(p.config.Port, p.planSharedPort())
	case !p.config.Pool.Equal(p.state.Pool) || !p.state.Hosts.IsNull():
		return tfvalue.Coalesce(p.config.Port, types.Int64Unknown())
	}
	return tfvalue.Coalesce(p.config.Port, p.lastPort(), types.Int64Unknown())
}

// lastPort returns the service's last known port, even if it was removed from the job manually.
func (p servicePlan) lastPort() types.Int64 {
	return tfvalue.Coalesce(p.state.Port, tfvalue.IntOrNull(p.private.Port))
}

var upstreamPortAttribute = newComputedPortAttribute("The port on which the sidecar listens for Traefik, unique within the group. " +
	"Defaults to `port + 1` if that is free, and is chosen again only when `port` or `group` changes, or the destination of an imported " +
	"service. Null in a pool.")

func (p servicePlan) planUpstreamPort() types.Int64 {
	port := types.Int64Unknown()
	// An unmanaged sidecar may already have an upstream to the new destination, or need the old one for other routes.
	needsNewUpstream := p.private.InstanceID == "" && !p.state.Destination.IsNull() && (!p.planDestination().Equal(p.state.Destination) ||
		!p.config.DestinationDatacenter.Equal(p.state.DestinationDatacenter) || !p.config.DestinationPeer.Equal(p.state.DestinationPeer) ||
		!p.config.DestinationNamespace.Equal(p.state.DestinationNamespace) ||
		!p.config.DestinationPartition.Equal(p.state.DestinationPartition))
	if p.planPort().Equal(p.lastPort()) && p.planGroup().Equal(p.state.Group) && !needsNewUpstream {
		port = tfvalue.Coalesce(p.state.UpstreamPort, port)
	}
	return tfvalue.Coalesce(p.config.UpstreamPort, nullIfPooled(p.config.Pool, port, types.Int64Null(), types.Int64Unknown()))
}

var (
	entryPointAttribute    = schema.StringAttribute{Computed: true, MarkdownDescription: "Name of the Traefik entrypoint."}
	consulServiceAttribute = schema.StringAttribute{
		Computed: true,
		MarkdownDescription: "The Consul service that connects to the destination, and so the source to allow in an intention. " +
			"In a pool it is the pool's, which all its services share. Null if the job's `service_provider` is `nomad`.",
	}
)

// planNames returns the entrypoint and Consul service names. They are known at plan time where possible, so that an
// intention can be planned with the service. Only an imported service may have names that are not derived from its own.
// In a pool, they are derived from the pool and the port.
func (p servicePlan) planNames() (entryPoint, consulService types.String) {
	switch name := p.config.Name; {
	case !p.config.Pool.IsNull():
		entryPoint, consulService = types.StringUnknown(), types.StringUnknown()
		if p.config.Pool.Equal(p.state.Pool) {
			consulService = tfvalue.Coalesce(p.state.ConsulService, consulService)
		}
		if p.config.Pool.Equal(p.state.Pool) && p.planPort().Equal(p.state.Port) {
			entryPoint = tfvalue.Coalesce(p.state.EntryPoint, entryPoint)
		}
		return entryPoint, consulService
	case name.IsUnknown():
	case name.Equal(p.state.Name) && p.planGroup().Equal(p.state.Group) && p.state.toService().IsComplete():
		return p.state.EntryPoint, p.state.ConsulService
	case p.state.Name.IsNull() || p.private.InstanceID != "":
		return name, types.StringValue(group.ConsulName(name.ValueString()))
	}
	return types.StringUnknown(), types.StringUnknown()
}
