package editor_test

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

func TestApplySettings_KeepsRoutesAndManualEdits(t *testing.T) {
	minimal := editor.Settings{LogLevel: "info", AdminPort: 8082}
	maximal := editor.Settings{LogLevel: "DEBUG", AccessLog: true, AdminPort: 8083, MetricsPort: 8082, DashboardPort: 8081}
	configure := func(p editor.Process, s editor.Settings) editor.Process {
		t.Helper()
		p, err := editor.ApplySettings(p, s)
		requireEqual(t, "error", nil, err)
		return p
	}
	requireEqual(t, "with the same settings", editor.New(maximal), configure(editor.New(maximal), maximal))

	p := transformFiles(mustPutRoute(t, editor.New(minimal), "", fullRoute),
		strings.NewReplacer("[log]\n", "[log] # by hand\nformat = 'json'\n").Replace)
	changed := configure(p, maximal)
	requireEqual(t, "changes", `
-level = "INFO"
+level = "DEBUG"
-address = ":8082"
+address = ":8083"
+[entryPoints.ingress_metrics]
+address = ":8082"
+[entryPoints.ingress_dashboard]
+address = ":8081"
+[accessLog]
+[api]
+[http.routers.ingress_metrics]
+entryPoints = ["ingress_metrics"]
+rule = "Path(´/metrics´)"
+service = "prometheus@internal"
+[http.routers.ingress_dashboard]
+entryPoints = ["ingress_dashboard"]
+rule = "PathPrefix(´/´)"
+service = "api@internal"`, diffProcesses(p, changed))
	requireEqual(t, "changed back", p, configure(changed, minimal))

	for expected, s := range map[string]editor.Settings{
		"is not one of":                      {LogLevel: "INFO\"\n[api]", AdminPort: 8082},
		`"app" already listens on port 4000`: {AdminPort: 8082, MetricsPort: 4000},
	} {
		if _, err := editor.ApplySettings(p, s); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestNew_DefaultNamesAndPortsStayAvailable(t *testing.T) {
	p := editor.New(editor.Settings{AdminPort: 9000, MetricsPort: 9001, DashboardPort: 9002})
	for name, port := range map[string]int{"traefik": 8080, "http": 80, "metrics": 1, "dashboard": 2, "admin": 3, "api": 4} {
		r := editor.Route{EntryPoint: name, Port: port, Protocol: editor.HTTP, UpstreamPort: 20000}
		added := mustPutRoute(t, p, "", r)
		requireEqual(t, name, r, mustListRoutes(t, added)[name])
		requireEqual(t, "after removing "+name, p, mustRemoveRoute(t, added, name))
	}
}
