package editor_test

import (
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

func TestPutRoute_MatchesExistingFormatting(t *testing.T) {
	for name, expected := range map[string]string{
		"toml-directory": `
+  [entryPoints.db]
+    address = ":5432"
+    transport.respondingTimeouts.readTimeout = "0s"
+-- /local/conf/terraform-ingress.toml --
+# Routes of ingress_service resources. Terraform removes this file with the last of them.
+[tcp.routers.db]
+entryPoints = ["db"]
+rule = "HostSNI(´*´)"
+priority = 100000
+service = "db"
+[tcp.services.db]
+loadBalancer.servers = [{ address = "127.0.0.1:5433" }]
+loadBalancer.terminationDelay = -1`,
		"yaml-block": `
+    db:
+        address: ":5432"
+        transport:
+            respondingTimeouts:
+                readTimeout: "0s"
+tcp:
+  routers:
+    db:
+      entryPoints:
+        - "db"
+      rule: "HostSNI(´*´)"
+      priority: 100000
+      service: "db"
+  services:
+    db:
+      loadBalancer:
+        servers:
+          - address: "127.0.0.1:5433"
+        terminationDelay: -1`,
		"flags-implicit": `
+--entryPoints.http.address=:80/TCP
+--entryPoints.db.address=:5432
+--entryPoints.db.transport.respondingTimeouts.readTimeout=0s
+--providers.file.filename=${NOMAD_TASK_DIR}/terraform-ingress.toml
+-- /local/terraform-ingress.toml --
+# Routes of ingress_service resources. Terraform removes this file with the last of them.
+[tcp.routers.db]
+entryPoints = ["db"]
+rule = "HostSNI(´*´)"
+priority = 100000
+service = "db"
+[tcp.services.db]
+loadBalancer.servers = [{ address = "127.0.0.1:5433" }]
+loadBalancer.terminationDelay = -1`,
	} {
		p := loadProcess(t, name)
		requireEqual(t, name, expected, diffProcesses(p, mustPutRoute(t, p, "", minimalRoute)))
	}
}

func TestPutRoute_MinimalDiff(t *testing.T) {
	for _, tc := range []struct {
		name, fixtureName, entryPoint string
		change                        func(*editor.Route)
		expected                      string
	}{
		{"port change preserves host and quotes", "toml-other-names", "Wiki.Main", func(r *editor.Route) { r.Port = 3100 }, `
-Address = '0.0.0.0:3000/tcp'
+Address = '0.0.0.0:3100/tcp'`},
		{"port change preserves a template action in the host", "yaml-actions", "wiki", func(r *editor.Route) { r.Port = 3100 }, `
-    address: "{{ env "NOMAD_IP_wiki" }}:{{ env "NOMAD_PORT_wiki" }}"
+    address: "{{ env "NOMAD_IP_wiki" }}:3100"`},
		{"port change preserves a variable reference in a flag", "flags", "wiki", func(r *editor.Route) { r.Port = 3100 }, `
---entrypoints.wiki.address=${NOMAD_IP_wiki}:${NOMAD_PORT_wiki}
+--entrypoints.wiki.address=${NOMAD_IP_wiki}:3100`},
		{"upstream port change preserves the server host", "yaml-block", "wiki", func(r *editor.Route) { r.UpstreamPort = 3101 }, `
-        - url: http://localhost:3001
+        - url: http://localhost:3101`},
		{"h2c change preserves the server host", "yaml-block", "wiki", func(r *editor.Route) { r.H2C = true }, `
-        - url: http://localhost:3001
+        - url: "h2c://localhost:3001"`},
		{"list change preserves comments", "toml-other-names", "Wiki.Main", func(r *editor.Route) { r.TrustedCIDRs = r.TrustedCIDRs[:1] }, `
-  "10.2.0.0/16",`},
		{"allow list follows unmanaged middlewares", "yaml-block", "wiki", func(r *editor.Route) { r.AllowedCIDRs = []string{"::1"} }, `
+        - "wiki_allowed"
+    wiki_allowed:
+      ipAllowList:
+        sourceRange:
+          - "::1"`},
		{"shared allow list is preserved", "toml-other-names", "mirror", func(r *editor.Route) { r.AllowedCIDRs = nil }, `
-middlewares = [ 'office@file' ]`},
		{"shared service is preserved", "toml-other-names", "mirror", func(r *editor.Route) { r.UpstreamPort = 3101 }, `
-service = 'backend'
+service = 'mirror'
+[HTTP.Services.mirror]
+loadBalancer.servers = [{ url = "http://127.0.0.1:3101" }]`},
		{"rename preserves other unmanaged names", "yaml-block", "wiki", func(r *editor.Route) { r.EntryPoint = "null" }, `
-    wiki:
+    "null":
-        - wiki
+        - "null"`},
		{"a timeout in seconds is replaced", "toml-other-names", "Wiki.Main", func(r *editor.Route) { r.ReadTimeout = time.Second }, `
-readtimeout = 90
+readtimeout = "1s"`},
	} {
		p := loadProcess(t, tc.fixtureName)
		r := mustListRoutes(t, p)[tc.entryPoint]
		tc.change(&r)
		requireEqual(t, tc.name, tc.expected, diffProcesses(p, mustPutRoute(t, p, tc.entryPoint, r)))
	}
}

func TestRemoveRoute_KeepsSharedElements(t *testing.T) {
	const static = `
-- args --
--entrypoints.db.address=:5432
--providers.file.filename=/local/routes.yml
`
	const routes = `-- /local/routes.yml --
tcp:
  # Routers first.
  routers:
    db: {entryPoints: [db], rule: "HostSNI(´*´)", service: db, middlewares: [office]}
  services:
    db: {loadBalancer: {servers: [{address: "127.0.0.1:5433"}]}}
`
	const office = `  middlewares:
    office: {ipAllowList: {sourceRange: [10.0.0.0/8]}}
`
	for _, tc := range []struct{ name, before, expected string }{
		{"empty table is removed", static + routes + office, "  # Routers first.\n"},
		{"table with only null values is removed", static + routes + "  middlewares:\nudp:\n", "udp:\n"},
		{"middleware that tags may reference is preserved", static + "--providers.nomad\n" + routes + office,
			"tcp:\n  # Routers first.\n" + office},
		{"service referenced by another service is preserved", static + routes + "    all: {weighted: {services: [{name: db}]}}\n", `tcp:
  # Routers first.
  services:
    db: {loadBalancer: {servers: [{address: "127.0.0.1:5433"}]}}
    all: {weighted: {services: [{name: db}]}}
`},
	} {
		requireEqual(t, tc.name, tc.expected, mustRemoveRoute(t, parseProcess(tc.before), "db").Files[0].Text)
	}

	p := loadProcess(t, "toml-directory")
	requireEqual(t, "emptied template contains a newline", "\n", mustRemoveRoute(t, p, "wiki").Files[1].Text)
	requireEqual(t, "an entrypoint that does not exist", p, mustRemoveRoute(t, p, "db"))
}

func TestRoute_MissingElement(t *testing.T) {
	empty := loadProcess(t, "managed")
	r := minimalRoute
	r.AllowedCIDRs = []string{"10.0.0.0/8"}
	complete := mustPutRoute(t, empty, "", r)
	const (
		entryPoint = "\n[entryPoints.db]\naddress = \":5432\"\ntransport.respondingTimeouts.readTimeout = \"0s\"\n"
		router     = "\n[tcp.routers.db]\nentryPoints = [\"db\"]\nrule = \"HostSNI(`*`)\"\npriority = 100000\n" +
			"service = \"db\"\nmiddlewares = [\"db_allowed\"]\n"
		service   = "\n[tcp.services.db]\nloadBalancer.servers = [{ address = \"127.0.0.1:5433\" }]\nloadBalancer.terminationDelay = -1\n"
		allowList = "\n[tcp.middlewares.db_allowed]\nipAllowList.sourceRange = [\"10.0.0.0/8\"]\n"
	)
	for _, tc := range []struct {
		edits   []string
		missing string
	}{
		{[]string{entryPoint, ""}, "it is not declared in Traefik's static configuration"},
		{[]string{"address = \":5432\"\n", ""}, "its port cannot be read from the job"},
		{[]string{router, ""}, "no router in the job's files names it"},
		{[]string{service, ""}, "its router's service is not in the job's files"},
		{[]string{"127.0.0.1", "192.0.2.1"}, "its server is not on loopback, where a sidecar listens"},
		{[]string{" }]", ` }, { address = "127.0.0.1:1" }]`}, "its router's service has several servers"},
		{[]string{`{ address = "127.0.0.1:5433" }`, ""}, "its router's service has no server"},
		{[]string{allowList, ""}, ""},
		{[]string{entryPoint, "", router, ""}, ""},
	} {
		drifted := transformFiles(complete, strings.NewReplacer(tc.edits...).Replace)
		if formatProcess(drifted) == formatProcess(complete) {
			t.Fatalf("got no change from replacements %q, expected a match in:\n%s", tc.edits, formatProcess(complete))
		}
		requireEqual(t, "incomplete reason", tc.missing, mustListRoutes(t, drifted)["db"].IncompleteReason)
		restored := mustPutRoute(t, drifted, "db", r)
		requireEqual(t, "the restored route", r, mustListRoutes(t, restored)["db"])
		requireEqual(t, "size without duplicate elements", len(formatProcess(complete)), len(formatProcess(restored)))
		requireEqual(t, "removed after restoring", empty, mustRemoveRoute(t, restored, "db"))
		requireEqual(t, "removed without restoring", empty, mustRemoveRoute(t, drifted, "db"))
	}
}

func TestPutRoute_PopulatesEmptyTables(t *testing.T) {
	for _, emptyTables := range []string{
		"-- /local/conf/a.toml --\n[tcp.routers]\n\n[tcp.services]\n",
		"-- /local/conf/a.yml --\ntcp:\n  routers:\n  services: {}\n",
	} {
		p := parseProcess("-- args --\n--entrypoints.web.address=:80\n--providers.file.directory=/local/conf\n" + emptyTables)
		added := mustPutRoute(t, p, "", minimalRoute)
		requireEqual(t, "files", 1, len(added.Files))
		requireEqual(t, "after removal", p, mustRemoveRoute(t, added, "db"))
	}
}

func TestPutRoute_NameCollisionWithUnmanagedElements(t *testing.T) {
	p := parseProcess(`
-- args --
--entrypoints.web.address=:80
--providers.file.filename=/local/routes.yml
-- /local/routes.yml --
tcp:
  routers:
    db: {entryPoints: [web], rule: "HostSNI(´*´)", service: other@nomad}
  services:
    db: {loadBalancer: {servers: [{address: "127.0.0.1:9"}]}}
`)
	added := mustPutRoute(t, p, "", minimalRoute)
	requireEqual(t, "route", minimalRoute, mustListRoutes(t, added)["db"])
	requireEqual(t, "after removal", p, mustRemoveRoute(t, added, "db"))
}

func TestPutRoute_NameResemblesPlaceholder(t *testing.T) {
	for _, name := range []string{"707007707", "170700770712345678", "7-07-007-707"} {
		r := fullRoute
		r.EntryPoint = name
		for _, f := range loadFixtures(t) {
			added := mustPutRoute(t, f.process, "", r)
			requireEqual(t, name, r, mustListRoutes(t, added)[name])
			requireEqual(t, "after removal", f.process, mustRemoveRoute(t, added, name))
		}
	}
}

func TestPutRoute_KeepsDefaultTerminationDelay(t *testing.T) {
	p := transformFiles(mustPutRoute(t, loadProcess(t, "managed"), "", minimalRoute),
		strings.NewReplacer("loadBalancer.terminationDelay = -1\n", "").Replace)
	requireEqual(t, "unchanged route", p, mustPutRoute(t, p, "db", minimalRoute))
	r := minimalRoute
	r.UpstreamPort++
	requireEqual(t, "with another upstream", `
-loadBalancer.servers = [{ address = "127.0.0.1:5433" }]
+loadBalancer.servers = [{ address = "127.0.0.1:5434" }]`, diffProcesses(p, mustPutRoute(t, p, "db", r)))
}
