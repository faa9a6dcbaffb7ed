package plugin_test

import (
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// sharedDynamicConfig has the middlewares and TLS options that the tests' entrypoints name.
var sharedDynamicConfig = `
http:
  middlewares:
    lan: {ipAllowList: {sourceRange: [` + allowedIP + `]}}
    stamp: {headers: {customResponseHeaders: {X-Stamp: entrypoint}}}
    to-https: {redirectScheme: {scheme: https}}
    staff: {basicAuth: {users: ["alice:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="]}}
  routers:
    from-file: {rule: Host("file.test"), service: plain@consulcatalog}
tls:
  options:
    mtls: {clientAuth: {clientAuthType: RequireAnyClientCert}}
`

var differentialApps = map[string][]string{
	"plain":    nil,
	"secure":   {"http.routers.secure.tls=true"},
	"internal": {"http.routers.internal.entrypoints=internal"},
	"public":   {"http.routers.public.entrypoints=web,websecure", "http.routers.public.rule=Host(`public.test`)"},
	"shop": {
		"http.routers.shop.entrypoints=websecure", "http.routers.shop.tls=true", "http.routers.shop.middlewares=lan@file",
		"http.routers.admin.rule=Host(`shop.test`) && PathPrefix(`/admin`)", "http.routers.admin.middlewares=staff@file",
		"http.routers.shop-http.entrypoints=web", "http.routers.shop-http.middlewares=to-https@file",
	},
	"legacy":   {"http.routers.legacy.rule=Host(`one.test`, `two.test`) && PathPrefix(`/{id:[0-9]+}`)"},
	"pattern":  {"http.routers.pattern.rule=HostRegexp(`{name:[a-z]+}.tenant.test`)"},
	"database": {"tcp.routers.database.rule=HostSNI(`*`)", "tcp.routers.database.entrypoints=database"},
	"vault": {
		"tcp.routers.vault.rule=HostSNI(`vault.test`)", "tcp.routers.vault.tls.passthrough=true", "tcp.routers.vault.entrypoints=websecure",
	},
}

var differentialTargets = []string{
	"plain.test/", "secure.test/", "internal.test/", "public.test/a?b=c", "shop.test/", "shop.test/admin", "two.test/7", "two.test/x",
	"a.tenant.test/", "vault.test/", "file.test/", "unknown.test/",
}

func TestStaticConfig_RespondsAsStockTraefik(t *testing.T) {
	t.Parallel()
	const traefik2Setup = `
core: {defaultRuleSyntax: v2}
entryPoints:
  web: {address: ":$web", http: {redirections: {entryPoint: {to: websecure, priority: 1}}}}
  websecure: {address: ":$websecure", http: {tls: {}, middlewares: [lan@file]}}`
	for index, c := range []struct {
		name, staticConfig string
		stock, pool        program.Program
	}{
		{"allow list, redirect and defaults", `
entryPoints:
  web: {address: ":$web", http: {redirections: {entryPoint: {to: websecure}}}}
  websecure: {address: ":$websecure", asDefault: true, http: {tls: {}, middlewares: [stamp@file]}}
  internal: {address: ":$internal", asDefault: true, http: {tls: {}, middlewares: [lan@file, stamp@file]}}
  database: {address: ":$database"}`, program.Traefik, program.Traefik},
		{"nothing implied", `
entryPoints: {web: {address: ":$web"}, websecure: {address: ":$websecure"}, internal: {address: ":$internal"}}`,
			program.Traefik, program.Traefik},
		{"client certificates", `
entryPoints:
  web: {address: ":$web", http: {middlewares: lan@file}}
  internal: {address: ":$internal", http: {tls: {options: mtls@file}}}`, program.Traefik, program.Traefik},
		{"Traefik 2", traefik2Setup, program.Traefik2, program.Traefik},
		{"Traefik 2 to the oldest pool", traefik2Setup, program.Traefik2, program.Traefik3},
	} {
		t.Run(c.name, func(t *testing.T) {
			if index > 0 {
				fixture.SkipUnlessSlow(t)
			}
			p := startDifferential(newTask(t, controlPlane.Get(t), c.pool), differentialSetup{
				stockVersion: c.stock, staticConfig: c.staticConfig, dynamicConfig: sharedDynamicConfig,
				defaultRule: "Host(`{{ .Name }}.test`)", apps: differentialApps,
			})
			differences, servedCount := p.compareResponses(differentialTargets...)
			for _, d := range differences {
				t.Errorf("%+v (loses access control: %t)\nstock: %s\npool:  %s",
					d.request, d.isAccessControlLoss(), d.stockResponse, d.poolResponse)
			}
			if requestCount := len(p.listRequests(differentialTargets)); servedCount == 0 || servedCount == requestCount {
				t.Errorf("the stock Traefik has forwarded %d of %d requests, expected some of them", servedCount, requestCount)
			} else {
				t.Logf("The stock Traefik has forwarded %d of %d requests.", servedCount, requestCount)
			}
		})
	}
}
