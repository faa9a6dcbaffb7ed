package traefik_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestExternalMiddlewares_FailClosed(t *testing.T) {
	route := func(name, host, prefix string, middlewares ...string) traefik.Route {
		web := traefik.Web{Hosts: []string{host}, PathPrefix: prefix, StripPathPrefix: true, Middlewares: middlewares}
		return traefik.Route{Name: name, Protocol: traefik.HTTP, Destination: jobspec.Destination{Name: name},
			AllowedCIDRs: []string{"10.0.0.0/8"}, Web: web}
	}
	port := traefik.Route{
		Name: "port", Port: 9000, Protocol: traefik.HTTP, Destination: jobspec.Destination{Name: "port"},
		Web: traefik.Web{Middlewares: []string{"sso@file"}},
	}
	routes := []traefik.Route{
		route("admin", "app.test", "/admin", "sso@file", "cors@nomad"), route("root", "app.test", "/"),
		route("lone", "lone.test", "/x", "sso@file"),
		route("wildcard", "*.test", "/y", "sso@file"), route("any", "*", "/", "sso@file"), port,
	}
	pool := traefik.Pool{
		Direct: true, HTTPPort: 80, HTTPSPort: 443, Ports: []int{9000}, ForwardedCIDRs: []string{"192.0.2.0/24"},
		DynamicConfig: protocol.Variable{Path: "p", Index: 1},
	}
	type router struct {
		EntryPoints, Middlewares []string
		Rule, Service            string
		Priority                 int
	}
	var rendered struct {
		HTTP struct{ Routers map[string]router }
	}
	fixture.NoError(t, json.Unmarshal(pool.RenderRoutes(routes).Traefik, &rendered))
	routers := rendered.HTTP.Routers

	if got := strings.Join(routers["admin_clean"].Middlewares, " "); !strings.Contains(got, "admin_allow sso@file cors@nomad admin_strip") {
		t.Errorf("got the middlewares %s, expected the external ones between admin_allow and admin_strip", got)
	}
	for name, r := range routers {
		if !slices.Contains(r.Middlewares, "sso@file") {
			continue
		}
		if strings.Contains(name, "_forwarded") { // It shares the fail-closed router of the router without this suffix.
			r.Rule = strings.Replace(r.Rule, "&&ClientIP(`192.0.2.0/24`)", "", 1)
		}
		closed := routers[strings.Replace(name, "_forwarded", "", 1)+"_closed"]
		if closed.Service != "ingress_closed" || r.Rule != closed.Rule || !slices.Equal(closed.EntryPoints, r.EntryPoints) ||
			r.Priority-closed.Priority < 1 || r.Priority-closed.Priority > 2 {
			t.Errorf("%s is %+v: got the fail-closed router %+v, expected the same rule at the next lower priority", name, r, closed)
		}
		for other, spec := range routers {
			if spec.Priority == closed.Priority && spec.Service != closed.Service {
				t.Errorf("%s has the same priority as the fail-closed router of %s", other, name)
			}
		}
	}
	if !slices.Contains(routers["admin_variant1"].Middlewares, "sso@file") {
		t.Errorf("path variants of /admin: got the middlewares %q, expected sso@file", routers["admin_variant1"].Middlewares)
	}
	shift := traefik.TrafficShift{From: routes[0], To: routes[2]}
	if lost := shift.ListLostAccessControls(); !slices.Equal(lost, []string{"middlewares"}) {
		t.Errorf("one of two middlewares removed: got the lost access controls %q, expected middlewares", lost)
	}
}
