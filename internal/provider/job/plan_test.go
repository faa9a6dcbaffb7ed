package job

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// newConfig returns a configuration with the given traefik and sidecar attributes.
func newConfig(t *testing.T, traefik traefikModel, sidecar sidecarModel) (m model) {
	var diags diag.Diagnostics
	traefik.Env = types.MapNull(types.StringType)
	m.Traefik = tfvalue.Pack(t.Context(), traefikAttribute(), traefik, &diags)
	m.Sidecar = tfvalue.Pack(t.Context(), sidecarAttribute(), sidecar, &diags)
	if diags.HasError() {
		t.Fatal(diags)
	}
	return m
}

func TestWithComputed_OmittedFieldKeepsCurrentValue(t *testing.T) {
	text := types.StringValue
	unknown := types.StringUnknown()
	for name, test := range map[string]struct {
		traefik  traefikModel
		sidecar  sidecarModel
		creating bool
		// expected lists Traefik's image and static_config, the sidecar's driver and image, and the priority.
		expected string
	}{
		"empty config": {expected: "traefik:old <null> docker envoy:old 70"},
		"new image": {
			traefik: traefikModel{taskModel: taskModel{Image: text("new")}}, expected: "new <null> docker envoy:old 70",
		},
		"changed proxy": {sidecar: sidecarModel{Proxy: text(group.Builtin)}, expected: "traefik:old <null> docker <null> 70"},
		"unknown proxy": {sidecar: sidecarModel{Proxy: unknown}, expected: "traefik:old <null> docker <unknown> 70"},
		"create with Podman": {
			creating: true, traefik: traefikModel{taskModel: taskModel{Driver: text("podman"), Image: text("new")}},
			expected: "new <null> podman <null> <unknown>",
		},
		"create with unknown driver": {
			creating: true, traefik: traefikModel{taskModel: taskModel{Driver: unknown, Image: text("new")}},
			expected: "new <null> <unknown> <null> <unknown>",
		},
	} {
		ctx := t.Context()
		diags := new(diag.Diagnostics)
		current := group.DefaultSettings()
		if !test.creating {
			current.Traefik.Image = "traefik:old"
			current.Traefik.Static = `{"log":{}}`
			current.Sidecar.Image = "envoy:old"
			current.Priority = 70
		}
		config := newConfig(t, test.traefik, test.sidecar)
		plan := config.withComputed(ctx, config, model{}.withSettings(ctx, current, diags), test.creating, diags)
		traefik := tfvalue.Unpack[traefikModel](ctx, plan.Traefik, diags)
		sidecar := tfvalue.Unpack[sidecarModel](ctx, plan.Sidecar, diags)
		got := strings.ReplaceAll(fmt.Sprint(traefik.Image, traefik.StaticConfig, sidecar.Driver, sidecar.Image, plan.Priority), `"`, "")
		if got != test.expected || diags.HasError() {
			t.Errorf("%s: got %s, expected %s; diagnostics: %v", name, got, test.expected, *diags)
		}
	}
}

func TestWarnUnusedSettings_IgnoredStaticConfigSection(t *testing.T) {
	for static, expected := range map[string]string{
		"tls: {}": "dynamic_config", "HTTP: {}": "dynamic_config", "tcp.routers: {}": "dynamic_config",
		"logs: {}": "spelling", "Log: {}": "",
	} {
		var diags diag.Diagnostics
		config := newConfig(t, traefikModel{StaticConfig: types.StringValue(static)}, sidecarModel{})
		config.warnUnusedSettings(t.Context(), config, model{}, true, &diags)
		if expected == "" && len(diags) > 0 || expected != "" && (len(diags) != 1 || !strings.Contains(diags[0].Detail(), expected)) {
			t.Errorf("static_config %q: got %v, expected a warning containing %q", static, diags, expected)
		}
	}
}
