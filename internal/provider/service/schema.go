package service

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func (handler) Schema(ctx context.Context) schema.Schema {
	newOptionalString := func(description string, stringValidators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{
			MarkdownDescription: description, Optional: true, Validators: append(stringValidators, validators.PlainText),
		}
	}

	s := schema.Schema{
		MarkdownDescription: "Publishes a service on every node of a shared Traefik job: on a static port, or by name on a pool's " +
			"shared ports.",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{
				MarkdownDescription: fmt.Sprintf("Unique in the job, and the default `destination`. A new name is at most %d "+
					"lower-case letters, digits and hyphens. A rename keeps the port and the group.", ingress.MaxNameLength),
				Required:   true,
				Validators: []validator.String{validators.String("Invalid name", "must be plain text without spaces", ingress.CheckWord)},
			},
			"job":           schemas.JobName("The job to add the service to."),
			"namespace":     schemas.Namespace(),
			"port":          portAttribute,
			"upstream_port": upstreamPortAttribute,
			"group":         groupAttribute,
			"pool":          poolAttribute,

			"destination": destinationAttribute,
			"destination_datacenter": newOptionalString("Consul datacenter of the destination. Not in a direct pool. Defaults to the " +
				"node's."),
			"destination_namespace": newOptionalString("Namespace of the destination: Nomad's with `discovery = \"nomad\"`, and " +
				"otherwise Consul Enterprise's, which a direct pool does not support. Defaults to the job's."),
			"destination_partition": newOptionalString("Consul Enterprise partition of the destination. Not in a direct pool. Defaults " +
				"to the node's."),
			"destination_peer": newOptionalString("Cluster peer that exports the destination. It needs an Envoy sidecar. Defaults to none.",
				stringvalidator.ConflictsWith(path.MatchRoot("destination_datacenter"))),

			"hosts": hostsAttribute,
			"tls":   tlsAttribute,

			"tls_options":            tlsOptionsAttribute,
			"excluded_path_prefixes": exclusionsAttribute,

			"protocol": protocolAttribute,
			"read_timeout": schema.StringAttribute{
				MarkdownDescription: "How long a client may take to send a complete request. Only for `http`, outside a pool. Defaults " +
					"to Traefik's, `60s`.",
				CustomType: timetypes.GoDurationType{}, Optional: true,
				Validators: []validator.String{validators.DurationBetween(time.Millisecond, 1000*time.Hour)},
			},
			"host_network": newOptionalString("The Nomad host network to publish the port on, outside a pool. Defaults to Nomad's " +
				"default network."),
			"proxy_protocol_trusted_cidrs": schemas.CIDRs("Load balancers that may send the client's address by the PROXY protocol. " +
				"Only outside a pool. Defaults to none."),
			"forwarded_headers_trusted_cidrs": schemas.CIDRs("Load balancers whose `X-Forwarded-*` headers reach the backend. Only for " +
				"`http` and `grpc`, outside a pool. Defaults to none, or to the list that was written into Traefik's configuration " +
				"manually."),
			"allowed_cidrs": schemas.CIDRs("The clients that may connect. Defaults to all."),

			"wait":     schemas.Wait(),
			"timeouts": schemas.Timeouts(ctx),

			"id":             schema.StringAttribute{MarkdownDescription: "`<job>/<name>@<namespace>`.", Computed: true},
			"entrypoint":     entryPointAttribute,
			"consul_service": consulServiceAttribute,
		},
	}
	maps.Copy(s.Attributes, requestSettings)
	maps.Copy(s.Attributes, backendAttributes)
	return s
}

func (handler) Validate(m model) (diags diag.Diagnostics) {
	if diags = append(m.validatePooled(), m.validateUDP()...); diags.HasError() {
		return diags
	}
	diags.Append(m.validateProtocolSettings()...)
	diags.Append(m.validateWebSettings()...)
	diags.Append(m.validateOwnership()...)
	diags.Append(m.validateBackend()...)
	diags.Append(m.validateConnection()...)
	diags.Append(m.validateRedirect()...)
	if tfvalue.IsSet(m.AllowedCIDRs) && len(m.AllowedCIDRs.Elements()) == 0 {
		rejectAttribute(&diags, "allowed_cidrs", "An empty list could mean either no clients or all clients. Specify at least one "+
			"range, or leave allowed_cidrs unset to allow all.")
	}
	return diags
}

// rejectAttribute adds an error about one attribute of a configuration to diags.
func rejectAttribute(diags *diag.Diagnostics, attribute, format string, args ...any) {
	diags.Append(diagnostics.New("Invalid "+attribute, attribute, format, args...).AsError())
}

// validateProtocolSettings rejects the settings that a service's protocol would ignore.
func (m model) validateProtocolSettings() (diags diag.Diagnostics) {
	if m.Protocol.IsUnknown() {
		return nil
	}
	protocol := traefik.Protocol(strings.ToLower(m.Protocol.ValueString()))
	isTCP := protocol != traefik.HTTP && protocol != traefik.GRPC
	switch hasReadTimeout := tfvalue.IsSet(m.ReadTimeout); {
	case hasReadTimeout && protocol == traefik.GRPC:
		rejectAttribute(&diags, "read_timeout", `A gRPC service has no limit on a stream's length. Remove read_timeout.`)
	case hasReadTimeout && isTCP:
		rejectAttribute(&diags, "read_timeout", `A TCP service has no requests to time out. Set protocol = "http", or remove read_timeout.`)
	}

	const forwarded = "forwarded_headers_trusted_cidrs"
	switch trustsForwardedHeaders := len(m.ForwardedCIDRs.Elements()) > 0; {
	case trustsForwardedHeaders && isTCP:
		rejectAttribute(&diags, forwarded, `A TCP service has no headers. Set protocol = "http", `+
			`or have the load balancer send the PROXY protocol and name it in proxy_protocol_trusted_cidrs.`)
	case trustsForwardedHeaders && len(m.AllowedCIDRs.Elements()) > 0 && m.TrustedCIDRs.IsNull():
		diags.Append(diagnostics.New("allowed_cidrs applies to the load balancer", "allowed_cidrs", "In a group, allowed_cidrs applies "+
			"to the connection's source address, not to the client in X-Forwarded-For. To filter by client, put the service in a pool, "+
			"or have the load balancer send the PROXY protocol and name it in proxy_protocol_trusted_cidrs.").AsWarning())
	}
	return diags
}
