package generate

import (
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestConvert_EntryPoints(t *testing.T) {
	onNomadAddress := newJob("--entrypoints.web.address=${NOMAD_ADDR_http}")
	onNomadAddress.TaskGroups[0].Networks = []*api.NetworkResource{
		{ReservedPorts: []api.Port{{Label: "http", Value: 81, HostNetwork: "lan"}}},
	}
	runConversionCases(t, map[string]conversionCase{
		"Default": {job: newJob("--log"), expected: []string{"http_port = 80", `http = { address = ":80" }`, `bind_address = "0.0.0.0"`}},
		"NomadAddress": {
			job: onNomadAddress, expected: []string{`http_port = 81 host_network = "lan"`}, unexpected: []string{"bind_address"},
		},
		"BridgeMapping": {
			job:      withBridge(newJob("--entrypoints.a.address=:8000"), api.Port{Label: "http", Value: 80, To: 8000}),
			expected: []string{"http_port = 80", `address = ":80"`}, unexpected: []string{"bind_address"},
		},
		"DynamicPort": {
			job:      withBridge(newJob("--entrypoints.web.address=:${NOMAD_PORT_http}"), api.Port{Label: "http"}),
			expected: []string{"http_port = var.web_port", `address = ":${var.web_port}"`},
		},
		"UnmappedPort": {job: withBridge(newJob("--entrypoints.a.address=:81")), expected: []string{"var.a_port"}, isAccessControl: true},
		"Loopback": {
			job:      newJob("--entrypoints.a.address=127.0.0.1:81", "--entrypoints.b.address=:82"),
			expected: []string{"var.a_port"}, unexpected: []string{"bind_address ="}, isAccessControl: true,
		},
		"OneAddress": {job: newJob("--entrypoints.a.address=[fd00::1]:81"), unexpected: []string{"bind_address ="}, isAccessControl: true},
		"SecondHostNetwork": {
			job: withBridge(newDynamicFileJob("http: {routers: {r: {entryPoints: [b], rule: Host(`a`)}}}",
				"--entrypoints.a.address=:81", "--entrypoints.b.address=:82", "--entrypoints.b.asDefault"),
				api.Port{Label: "a", Value: 81, HostNetwork: "public"}, api.Port{Label: "b", Value: 82, HostNetwork: "lan"}),
			expected:   []string{"entryPoints.b: it is omitted", "http.routers.r: it is omitted"},
			unexpected: []string{":82", "dynamic_config"}, isAccessControl: true,
		},
		"DashboardOnLoopback": {
			job: newJob("--api.insecure", "--entrypoints.traefik.address=127.0.0.1:8080"), unexpected: []string{"dashboard_port ="},
		},
		"DashboardWithAllowList": {
			job:        newJob("--api.insecure", "--entrypoints.traefik.address=:8080", "--entrypoints.traefik.http.middlewares=lan@file"),
			unexpected: []string{"dashboard_port ="},
		},
		"LoopbackInBridge": {
			job: withBridge(newDynamicFileJob("http: {middlewares: {sso: {forwardAuth: {address: 'http://127.0.0.1:4181'}}}}"),
				api.Port{Label: "http", Value: 80}),
			expected: []string{"address = var.sso_forward_auth_address"}, isAccessControl: true,
		},
	})
}

func TestConvert_IssuerDomains(t *testing.T) {
	job := newJob("--providers.consulcatalog", "--certificatesresolvers.le.acme.httpchallenge.entrypoint=http")
	public := newApp("a", "http.routers.a.rule=Host(`a.example.co.uk`)", "http.routers.a.tls.certresolver=le")
	private := newApp("b", "http.routers.b.rule=Host(`b.example.co.uk`)", "http.routers.b.tls=true")
	runConversionCases(t, map[string]conversionCase{
		"RegistrableDomain":   {job: job, apps: []App{public}, expected: []string{`domains = ["example.co.uk"]`}},
		"HostWithoutResolver": {job: job, apps: []App{public, private}, expected: []string{`domains = ["a.example.co.uk"]`}},
		"NoHost":              {job: job, expected: []string{"domains = var.le_domains", "email = var.le_email"}},
	})
}
