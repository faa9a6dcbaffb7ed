package overlap_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

func TestFindOverlaps_CountsAccessControlOfEntryPoints(t *testing.T) {
	const sso, mtls = "middlewares: [sso@file]", "tls: {options: mtls@file}"
	summary, err := overlap.Summarize(dynamicConfig, "")
	fixture.NoError(t, err)
	for _, c := range []struct {
		name, web, websecure, routerEntryPoints string
		isPassthrough                           bool
		expected                                string
	}{
		{"the service has the same entrypoint", "", sso, "websecure", false, ""},
		{"the service redirects away from the protected entrypoint", sso, "", "web", false, "sso@file"},
		{"both entrypoints have the middleware", sso, sso, "web", false, ""},
		{"the router is also on the unprotected entrypoint", sso, "", "web,websecure", false, ""},
		{"a TCP service skips the middleware", "", sso, "websecure", true, "sso@file"},
		{"the service inherits the TLS options", "", mtls, "websecure", false, ""},
		{"a TCP service skips the TLS options", "", mtls, "websecure", true, "the TLS options mtls@file"},
	} {
		static, err := traefik.ParsePoolStatic(
			`entryPoints: {web: {address: ":80", http: {` + c.web + `}}, websecure: {address: ":443", http: {` + c.websecure + `}}}`)
		fixture.NoError(t, err)
		pool := traefik.Pool{
			HTTPPort: 80, HTTPSPort: 443, ConsulTags: &traefik.Catalog{}, Static: static,
			EntryPointNames: map[string]string{traefik.HTTPEntryPoint: "web", traefik.HTTPSEntryPoint: "websecure"},
		}
		inventory := overlap.NewInventory(pool, summary, overlap.CatalogTags{rules.ConsulProvider: {"app": {
			"traefik.enable=true", "traefik.http.routers.r.rule=Host(`a.test`)",
			"traefik.http.routers.r.entrypoints=" + c.routerEntryPoints,
		}}})
		route := newRoute("a.test", "/")
		if c.isPassthrough {
			route.Protocol, route.TLS = traefik.TCP, traefik.Passthrough
		}
		var dropped []string
		for _, o := range inventory.FindOverlaps(route, nil) {
			dropped = slices.Concat(dropped, o.Dropped)
		}
		if got := strings.Join(dropped, ", "); got != c.expected {
			t.Errorf("%s: the service drops %q, expected %q", c.name, got, c.expected)
		}
	}
}
