package service

import (
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

var (
	destinationPortAttribute = schema.Int64Attribute{
		MarkdownDescription: "The port to connect to on every instance, for a `discovery` of `consul` or `nomad`. Defaults to each " +
			"instance's registered port." + needsDirectPoolSuffix,
		Optional: true, Validators: []validator.Int64{validators.Port},
	}
	proxyProtocolAttribute = schema.Int64Attribute{
		MarkdownDescription: "Send the client's address to the backend by this version of the PROXY protocol, `1` or `2`. For `tcp`, " +
			"outside the mesh and without `destination_tls`. Defaults to none." + needsDirectPoolSuffix,
		Optional: true, Validators: []validator.Int64{int64validator.OneOf(1, 2)},
	}
)

// validateConnection checks destination_namespace, destination_port and send_proxy_protocol against the kind of backend. It
// skips unknown values.
func (m model) validateConnection() (diags diag.Diagnostics) {
	backend := m.toBackend()
	if backend.Discovery == traefik.NomadRegistry && tfvalue.IsSet(m.DestinationNamespace) {
		if err := validation.CheckNomadNamespace(m.DestinationNamespace.ValueString()); err != nil {
			rejectAttribute(&diags, "destination_namespace", "Cannot use destination_namespace: %s.", err)
		}
	}
	if m.Pool.IsNull() || tfvalue.IsSet(m.Redirect) { // validateBackend rejects the other two attributes.
		return diags
	}
	isInMesh := backend.Discovery == "" && !m.Discovery.IsUnknown() && m.Addresses.IsNull()
	if backend.Port != 0 && isInMesh {
		rejectAttribute(&diags, "destination_port", `In the mesh, the pool connects to the port of each instance's proxy. `+
			`Remove destination_port, or set discovery to "consul" or "nomad".`)
	}
	const attribute = "send_proxy_protocol"
	switch {
	case backend.ProxyProtocol == 0:
	case tfvalue.IsSet(m.Protocol) && !strings.EqualFold(m.Protocol.ValueString(), string(traefik.TCP)),
		m.Protocol.IsNull() && !m.Hosts.IsUnknown() && !(servicePlan{config: m}).isTCP():
		rejectAttribute(&diags, attribute, `Only a TCP service can send the PROXY protocol. Set protocol = "tcp", or remove %s. `+
			"An HTTP backend gets the client's address in X-Forwarded-For.", attribute)
	case isInMesh:
		rejectAttribute(&diags, attribute, `A proxy in the mesh does not accept the PROXY protocol. Remove %s, or set discovery to `+
			`"consul" or "nomad".`, attribute)
	case backend.TLS != nil:
		rejectAttribute(&diags, attribute, "Whether the PROXY header precedes the TLS handshake depends on Traefik's version. "+
			`Remove %s or destination_tls, or use tls = "passthrough".`, attribute)
	}
	return diags
}
