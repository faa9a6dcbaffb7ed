package service

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// validateUDP rejects a UDP service that lacks what it needs, or has a setting that Traefik cannot apply to datagrams.
func (m model) validateUDP() (diags diag.Diagnostics) {
	if !strings.EqualFold(m.Protocol.ValueString(), string(traefik.UDP)) {
		return nil
	}
	switch {
	case m.Pool.IsNull():
		rejectAttribute(&diags, "protocol", "The service mesh carries no UDP. Name a direct ingress_pool with udp_ports in pool.")
	case m.Port.IsNull():
		rejectAttribute(&diags, "protocol", "A pool has no spare UDP ports. Set port to one of the pool's udp_ports.")
	case m.toBackend().Discovery == "" && !m.Discovery.IsUnknown() && m.Addresses.IsNull():
		rejectAttribute(&diags, "protocol",
			`The service mesh carries no UDP. Set discovery to "consul" or "nomad", or set destination_addresses.`)
	}
	unsupported := map[string]attr.Value{
		"hosts": m.Hosts, "allowed_cidrs": m.AllowedCIDRs, "redirect": m.Redirect, "destination_tls": m.BackendTLS,
		"health_check_path": m.HealthCheckPath, "sticky_cookie": m.StickyCookie,
	}
	maps.Copy(unsupported, m.requestSettingValues())
	for _, name := range slices.Sorted(maps.Keys(unsupported)) {
		if value := unsupported[name]; tfvalue.IsSet(value) && !value.Equal(toStringSet(nil)) {
			rejectAttribute(&diags, name, "Traefik cannot apply %[1]s to UDP. Remove %[1]s, or choose another protocol.", name)
		}
	}
	return diags
}
