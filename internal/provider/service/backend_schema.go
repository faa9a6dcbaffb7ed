package service

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

const needsDirectPoolSuffix = " Needs a direct `pool`."

func newTagAttribute(description string) schema.StringAttribute {
	return schemas.ValidatedString(description, "Invalid tag", "must be plain text", ingress.CheckText)
}

// backendAttributes is the schema of [backendModel].
var backendAttributes = map[string]schema.Attribute{
	"discovery": schemas.ValidatedString("Where `destination` is looked up: `mesh`; `consul`, its catalog, with no mutual TLS; "+
		"or `nomad`, its own services. Defaults to `mesh`. The other two need a direct `pool`.",
		"Invalid discovery", "must be mesh, consul or nomad", validation.CheckDiscovery),
	"destination_tag": newTagAttribute("Only the instances with this tag." + needsDirectPoolSuffix),
	"destination_addresses": schema.SetAttribute{
		MarkdownDescription: fmt.Sprintf("At most %d fixed `host:port` addresses, in place of `destination` and `discovery`.",
			validation.MaxAddresses) + needsDirectPoolSuffix,
		ElementType: types.StringType, Optional: true,
		Validators: []validator.Set{
			setvalidator.NoNullValues(), validators.Set("Invalid destination_addresses", "must be host:port pairs",
				validation.CheckAddresses),
		},
	},
	"destination_port":    destinationPortAttribute,
	"send_proxy_protocol": proxyProtocolAttribute,
	"destination_tls":     backendTLSAttribute,
	"health_check_path": schemas.ValidatedString("Each node requests this path from every instance every three seconds, and "+
		"excludes those that return a status of 400 or higher, or no response. Nomad's registry and fixed addresses have no other "+
		"health check. For `http` and `grpc`."+needsDirectPoolSuffix,
		"Invalid health_check_path", "must be a path", validation.CheckHealthPath),
	"sticky_cookie": schemas.ValidatedString("The name of a cookie that keeps a client on one instance, and in one share of a "+
		"`split`, on every node. For `http` and `grpc`."+needsDirectPoolSuffix,
		"Invalid sticky_cookie", "must be a cookie's name", validation.CheckCookieName),
	"split": splitAttribute,
}

var backendTLSAttribute = schema.SingleNestedAttribute{
	MarkdownDescription: "For a backend outside the mesh that serves TLS itself. `{}` verifies it against the system's CA certificates." +
		needsDirectPoolSuffix,
	Optional: true,
	Attributes: map[string]schema.Attribute{
		"ca_pem": schemas.ValidatedString("The CA certificates to trust instead, as PEM.", "Invalid ca_pem", "must be certificates",
			func(text string) error {
				_, err := certificate.ParseCABundle(text)
				return err
			}),
		"server_name": schemas.ValidatedString("The server name to send in SNI, and to verify. "+
			"Defaults to the host of each instance's address.",
			"Invalid server_name", "must be a DNS name", validation.CheckServerName),
		"insecure": schema.BoolAttribute{MarkdownDescription: "Accept any certificate. Defaults to `false`.", Optional: true},
	},
}

var splitAttribute = schema.ListNestedAttribute{
	MarkdownDescription: fmt.Sprintf("Divides requests, or TCP connections, among at most %d destinations, in place of `destination`. "+
		"The share of one that has no instance goes to the others.", validation.MaxShares) + needsDirectPoolSuffix,
	Optional: true, Validators: []validator.List{listvalidator.NoNullValues(), listvalidator.SizeBetween(1, validation.MaxShares)},
	NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
		"destination": schema.StringAttribute{
			MarkdownDescription: "The service, which is looked up according to `discovery`.", Required: true,
			Validators: []validator.String{
				validators.PlainText, validators.String("Invalid destination", "must name one service", ingress.CheckDestination),
			},
		},
		"tag": newTagAttribute("Only its instances with this tag."),
		"weight": schema.Int64Attribute{
			MarkdownDescription: fmt.Sprintf("Its share, relative to the other weights: 0 to %d.", validation.MaxWeight), Required: true,
			Validators: []validator.Int64{int64validator.Between(0, validation.MaxWeight)},
		},
	}},
}

// validateBackend rejects backend attributes that conflict with others, or that the service would ignore. It skips
// unknown values. The plan checks whether the pool is direct.
func (m model) validateBackend() (diags diag.Diagnostics) {
	backend := m.toBackend()
	isTCP := servicePlan{config: m}.isTCP()
	for _, name := range backend.ListSetAttributes() {
		switch {
		case m.Pool.IsNull():
			rejectAttribute(&diags, name, "Only a service in a direct pool can have this %[1]s. Name an ingress_pool with direct = true "+
				"in pool, or remove %[1]s.", name)
		case tfvalue.IsSet(m.Redirect):
			rejectAttribute(&diags, name, "A service that redirects has no backend. Remove %s, or remove redirect.", name)
		case isTCP && (name == "health_check_path" || name == "sticky_cookie"):
			rejectAttribute(&diags, name, `Traefik sees no requests in a TCP service. Set protocol = "http", or remove %s.`, name)
		}
	}

	rejectConflicts := func(name string, value attr.Value, others map[string]attr.Value) {
		for _, other := range slices.Sorted(maps.Keys(others)) {
			if tfvalue.IsSet(value) && tfvalue.IsSet(others[other]) {
				rejectAttribute(&diags, other, "%s defines the service's backend, so %s would have no effect. Remove one of them.",
					name, other)
			}
		}
	}
	rejectConflicts("destination_addresses", m.Addresses, map[string]attr.Value{
		"destination": m.Destination, "discovery": m.Discovery, "destination_tag": m.Tag, "split": m.Split,
		"destination_port": m.DestinationPort,
	})
	rejectConflicts("split", m.Split, map[string]attr.Value{"destination": m.Destination, "destination_tag": m.Tag})
	if backend.Split != nil && isFullyKnown(m.Split) {
		if err := validation.CheckSplit(backend.Split); err != nil {
			rejectAttribute(&diags, "split", "Cannot use split: %s.", err)
		}
	}

	switch {
	case backend.TLS == nil:
	case backend.Discovery == "" && !m.Discovery.IsUnknown() && m.Addresses.IsNull():
		rejectAttribute(&diags, "destination_tls",
			`The mesh has its own mutual TLS. Remove destination_tls, or set discovery = "consul" to bypass the mesh.`)
	case m.tlsMode() == traefik.Passthrough:
		rejectAttribute(&diags, "destination_tls",
			`With tls = "passthrough", the client's own TLS reaches the backend. Remove destination_tls, or set tls = "terminate".`)
	case backend.TLS.Insecure && backend.TLS.CA != "":
		rejectAttribute(&diags, "destination_tls", "With insecure, no certificate is verified, so ca_pem would have no effect. Remove "+
			"one of them.")
	}
	return diags
}
