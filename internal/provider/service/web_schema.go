package service

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

var hostsAttribute = schema.SetAttribute{
	MarkdownDescription: fmt.Sprintf("Routes by name on the pool's shared ports: at most %d names, in any letter case. `*.example.com` "+
		"matches one label, and `*` any host that no other route serves. An exact host takes precedence over a wildcard, and then the "+
		"longer `path_prefix` does. Needs `pool`. See [Web apps](../guides/web-apps.md).", validation.MaxHosts),
	ElementType: types.StringType, Optional: true,
	Validators: []validator.Set{setvalidator.NoNullValues(), validators.Set("Invalid hosts", "must be DNS names", validation.CheckHosts)},
}

// planSharedPort plans the port of a service with hosts. It is a shared port of the pool, so it is known only while the
// service stays on that port.
func (p servicePlan) planSharedPort() types.Int64 {
	isPlaintext := func(tls types.String) bool { return strings.EqualFold(tls.ValueString(), string(traefik.NoTLS)) }
	if p.config.Hosts.IsUnknown() || p.planTLS().IsUnknown() || p.state.Hosts.IsNull() ||
		!p.config.Pool.Equal(p.state.Pool) || isPlaintext(p.planTLS()) != isPlaintext(p.state.TLS) {
		return types.Int64Unknown()
	}
	return tfvalue.Coalesce(p.state.Port, types.Int64Unknown())
}

// checkSharedPort allows port together with hosts only if it equals the state's, as in the output of
// -generate-config-out.
func (p servicePlan) checkSharedPort() (diags diag.Diagnostics) {
	if tfvalue.IsSet(p.config.Hosts) && tfvalue.IsSet(p.config.Port) && !p.config.Port.Equal(p.planSharedPort()) {
		rejectAttribute(&diags, "port", `A service with hosts is served on its pool's https_port, or with `+
			`tls = "none" on its http_port. Remove port.`)
	}
	return diags
}

var tlsAttribute = schema.StringAttribute{
	MarkdownDescription: "`terminate` decrypts on the pool's `https_port`, to which `http_port` redirects HTTP. `passthrough` routes by " +
		"SNI on `https_port`, and leaves TLS to the backend. `none` serves on `http_port`, as behind a load balancer that terminates " +
		"TLS. Needs `hosts`, and then defaults to `terminate`.",
	Optional: true, Computed: true,
	Validators: []validator.String{validators.String("Invalid tls", "must be terminate, passthrough or none", func(text string) error {
		modes := []traefik.TLSMode{traefik.Terminate, traefik.Passthrough, traefik.NoTLS}
		if !slices.Contains(modes, traefik.TLSMode(strings.ToLower(text))) {
			return errors.New(`write "terminate", "passthrough" or "none"`)
		}
		return nil
	})},
}

func (p servicePlan) planTLS() types.String {
	switch {
	case !p.config.TLS.IsNull() || p.config.Hosts.IsNull():
		return p.config.TLS
	case p.config.Hosts.IsUnknown():
		return types.StringUnknown()
	}
	return tfvalue.PreserveCase(p.state.TLS, string(traefik.Terminate))
}

var protocolAttribute = schema.StringAttribute{
	MarkdownDescription: "`tcp`; `http`, which adds forwarded headers and request metrics; `grpc`, which is `http` with HTTP/2 to " +
		"the backend and no limit on a stream's length; or `udp`, on one of a pool's `udp_ports` and outside the mesh. " +
		"Defaults to `tcp`, or to `http` with `hosts` whose TLS is not passed through.",
	Optional: true, Computed: true, Validators: []validator.String{validators.Protocol},
}

func (p servicePlan) planProtocol() types.String {
	switch {
	case !p.config.Protocol.IsNull():
		return p.config.Protocol
	case p.config.Hosts.IsNull() || p.config.tlsMode() == traefik.Passthrough:
		return types.StringValue(string(traefik.TCP))
	case p.config.Hosts.IsUnknown() || p.config.TLS.IsUnknown():
		return types.StringUnknown()
	}
	return types.StringValue(string(traefik.HTTP))
}

// isTCP returns false while the protocol is unknown.
func (p servicePlan) isTCP() bool {
	return strings.EqualFold(p.planProtocol().ValueString(), string(traefik.TCP))
}

// validateWebSettings rejects the web settings that a service would ignore. It skips unknown values.
func (m model) validateWebSettings() (diags diag.Diagnostics) {
	const needsPool = "Only a service in a pool can have %[1]s. Name an ingress_pool in pool, or remove %[1]s."
	protocol := servicePlan{config: m}.planProtocol()
	isTCP := servicePlan{config: m}.isTCP()

	switch {
	case tfvalue.IsSet(m.Hosts) && m.Pool.IsNull():
		rejectAttribute(&diags, "hosts", needsPool, "hosts")
	case tfvalue.IsSet(m.TLS) && m.Hosts.IsNull():
		rejectAttribute(&diags, "tls", "TLS is served by name, on a pool's shared port. Set pool and hosts, or remove tls.")
	case m.tlsMode() == traefik.Passthrough && tfvalue.IsSet(protocol) && !isTCP:
		rejectAttribute(&diags, "protocol",
			`With tls = "passthrough", Traefik cannot see the requests. Remove protocol, or set tls = "terminate".`)
	case m.tlsMode() == traefik.NoTLS && isTCP:
		rejectAttribute(&diags, "tls", "A TCP connection names its host only in TLS. Remove tls, or remove hosts and give the service a "+
			"port.")
	}

	nextStep := `Set protocol = "http"`
	if m.tlsMode() == traefik.Passthrough {
		nextStep = `Set tls = "terminate"`
	}
	values := m.requestSettingValues()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case !tfvalue.IsSet(values[name]), values[name].Equal(toStringSet(nil)):
		case m.Pool.IsNull():
			rejectAttribute(&diags, name, needsPool, name)
		case isTCP:
			rejectAttribute(&diags, name, "Traefik sees no requests in a TCP service. %s, or remove %s.", nextStep, name)
		}
	}
	return diags
}

// validateRedirect rejects a redirect combined with a destination, and a redirect that loops back to its own service.
func (m model) validateRedirect() (diags diag.Diagnostics) {
	if !tfvalue.IsSet(m.Redirect) {
		return nil
	}
	for name, value := range map[string]attr.Value{
		"destination": m.Destination, "destination_datacenter": m.DestinationDatacenter, "destination_peer": m.DestinationPeer,
		"destination_namespace": m.DestinationNamespace, "destination_partition": m.DestinationPartition,
		"request_headers": m.RequestHeaders,
	} {
		if tfvalue.IsSet(value) {
			rejectAttribute(&diags, name, "A service that redirects has no backend. Remove %s, or remove redirect.", name)
		}
	}
	w := m.toWeb()
	canValidate := tfvalue.AllKnown(m.TLS, m.PathPrefix, m.StripPathPrefix) && validation.CheckRedirectTarget(w.Redirect.To) == nil
	if err := validation.CheckRedirectLoop(w); canValidate && err != nil {
		rejectAttribute(&diags, "redirect", "%s.", err)
	}
	return diags
}
