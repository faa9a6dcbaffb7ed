package plugin_test

import (
	"os"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/dynamicconfig"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// applyDynamicConfig publishes the last routes again, with a dynamic_config, and returns the plugin's result.
func (k *task) applyDynamicConfig(text string) string {
	k.t.Helper()
	routes := k.routes
	routes.DynamicConfig = protocol.Variable{}
	if text != "" {
		c, err := dynamicconfig.Parse(text)
		fixture.NoError(k.t, err)
		routes.DynamicConfig = k.writeVariable(k.dynamicConfigPath(), nomad.VariableItems{protocol.DynamicConfigItem: c.JSON()})
	}
	k.publishRoutes(routes)
	return k.waitForResult()
}

// waitForResult returns the errors of the last generation, or "loaded".
func (k *task) waitForResult() string {
	k.t.Helper()
	prefix := fmt.Sprint(k.generation, " ")
	k.waitForStatus(prefix)
	return strings.TrimPrefix(k.formatStatus(), prefix)
}

func TestDynamicConfig_ValidationAndRollback(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Header.Get("X-Key"))
		}))
		defer backend.Close()
		const key = `{{ env "HOME" }} {{{ ${x} \ é😀`
		valid := fmt.Sprintf(`
http:
  services:
    app: {loadBalancer: {servers: [{url: %q}]}}
  routers:
    later: {rule: Host("later"), entryPoints: [web], service: later@consulcatalog}
  middlewares:
    key: {headers: {customRequestHeaders: {X-Key: '%s'}}}
`, backend.URL, key)
		handshake := func() {
			t.Helper()
			dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
			conn, err := dialer.DialContext(t.Context(), "tcp", k.websecure)
			fixture.NoError(t, err)
			fixture.NoError(t, conn.Close())
		}

		k.publish(nil, `"app": {"entryPoints": ["web"], "rule": "Host(\"app\")", "service": "app@file", "middlewares": ["key@file"]}`)
		k.Start()
		if got := k.applyDynamicConfig(valid); got != "loaded" {
			t.Fatalf("a valid configuration is %s", got)
		}
		k.expectResponse("app", "200 "+key)

		for _, invalidCase := range []struct{ text, message string }{
			{"    bad: {headers: {customRequestHeader: {X-Key: hunter2}}}", "field not found, node: customRequestHeader"},
			{"    bad: {buffering: {maxRequestBodyBytes: hunter2}}", `parsing "***": invalid syntax`},
			{"    bad: {basicAuth: {users: [hunter2]}}", "middleware bad: error parsing BasicUser: ***"},
			{"    bad: {redirectRegex: {regex: 'a[hunter2', replacement: b}}", "middleware bad: error parsing regexp"},
			{"    bad: {chain: {middlewares: [absent]}}", `middleware bad: middleware "absent@file" does not exist`},
			{"tcp: {routers: {bad: {rule: HostSNI(`*`), entryPoints: [tpc], service: x}}}", `router bad: entryPoint "tpc" doesn't exist`},
			{"tls: {options: {default: {curvePreferences: [hunter2]}}}", "TLS options default: "},
		} {
			got := k.applyDynamicConfig(valid + invalidCase.text)
			if !strings.HasPrefix(got, "dynamic_config: ") || !strings.Contains(got, invalidCase.message) ||
				strings.Contains(got, "hunter2") || strings.Contains(got, "; ") {
				t.Errorf("%s is %q, expected only %q", invalidCase.text, got, invalidCase.message)
			}
			k.expectResponse("app", "200 "+key)
			handshake()
		}

		// The last invalid version is still in the variable, and Nomad is unavailable.
		k.injectFault(abortConnection)
		k.Kill()
		fixture.NoError(t, os.Remove(k.Path("local/"+protocol.StatusFile)))
		k.Start()
		if got := k.waitForResult(); !strings.Contains(got, "TLS options default: ") {
			t.Errorf("after a restart, the result is %s", got)
		}
		k.expectResponse("app", "200 "+key)
		handshake()

		k.injectFault(nil)
		if got := k.applyDynamicConfig(""); !strings.Contains(got, "router app: ") {
			t.Errorf("with no configuration, the routes are %s", got)
		}
		if files := k.ReadFile("secrets/"+protocol.DynamicConfigFile) + k.ReadFile("secrets/dynamic.json"); strings.Contains(files,
			"X-Key") {
			t.Errorf("the node still has %s", files)
		}
	})
}
