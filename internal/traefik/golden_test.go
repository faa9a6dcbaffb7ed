package traefik_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

var updateGolden = flag.Bool("update", false, "rewrite testdata/*.golden with the current rendering")

// TestRoutes_Golden compares each rendering with testdata/<case>.golden. After an intended change, run
//
//	go test ./internal/traefik -run TestRoutes_Golden -update
//
// and review the diff.
func TestRoutes_Golden(t *testing.T) {
	newRoute := func(name string, web traefik.Web) traefik.Route {
		return traefik.Route{Name: name, Protocol: traefik.HTTP, Destination: jobspec.Destination{Name: name},
			UpstreamPort: 20000, Web: web}
	}
	hosts := []string{"app.test"}
	root := newRoute("root", traefik.Web{Hosts: hosts})
	admin := newRoute("admin", traefik.Web{Hosts: hosts, PathPrefix: "/admin", BasicAuthUsers: []string{aliceCredentials}})
	admin.UpstreamPort = 20001
	database := traefik.Route{Name: "db", Protocol: traefik.TCP, Destination: jobspec.Destination{Name: "db"}, Port: 5432,
		UpstreamPort: 20002}
	tlsRoot, tlsDatabase := root, database
	tlsRoot.Backend.TLS = &traefik.BackendTLS{ServerName: "root.internal"}
	tlsDatabase.Backend.TLS = &traefik.BackendTLS{ServerName: "db.internal"}

	sidecarPool := traefik.Pool{HTTPPort: 80, HTTPSPort: 443, PublicHTTPSPort: 443, Ports: []int{5432}}
	pool := sidecarPool
	pool.Direct = true
	poolWithTags := pool
	poolWithTags.ConsulTags = &traefik.Catalog{}

	for name, routes := range map[string]protocol.Routes{
		"one_host":         pool.RenderRoutes([]traefik.Route{root}),
		"protected_prefix": pool.RenderRoutes([]traefik.Route{root, admin}),
		"wildcard": pool.RenderRoutes([]traefik.Route{
			newRoute("tenants", traefik.Web{Hosts: []string{"*.app.test"}}),
			newRoute("plain", traefik.Web{Hosts: []string{"plain.app.test"}, TLS: traefik.NoTLS}),
		}),
		"excluded_paths": poolWithTags.RenderRoutes([]traefik.Route{
			newRoute("root", traefik.Web{Hosts: hosts, ExcludedPathPrefixes: []string{"/api"}}),
			newRoute("docs", traefik.Web{Hosts: hosts, PathPrefix: "/docs", ExcludedPathPrefixes: []string{"/docs/v1"}}),
		}),
		"backend_tls":  pool.RenderRoutes([]traefik.Route{tlsRoot, tlsDatabase}),
		"sidecar_pool": sidecarPool.RenderRoutes([]traefik.Route{root, admin, database}),
	} {
		t.Run(name, func(t *testing.T) {
			got := indentJSON(t, string(jobspec.Encode(routes)))
			path := filepath.Join("testdata", name+".golden")
			if *updateGolden {
				fixture.NoError(t, os.WriteFile(path, []byte(got), 0o600))
			}
			expected, err := os.ReadFile(path)
			fixture.NoError(t, err)
			if diff := cmp.Diff(string(expected), got); diff != "" {
				t.Errorf("the rendering differs from %s (-expected +got):\n%s", path, diff)
			}
		})
	}
}

// indentJSON indents text, and unescapes the && operator so that rules are readable.
func indentJSON(t *testing.T, text string) string {
	var indented bytes.Buffer
	fixture.NoError(t, json.Indent(&indented, []byte(text), "", "  "))
	return strings.ReplaceAll(indented.String(), `\u0026\u0026`, "&&") + "\n"
}
