package job

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// warnUnusedSettings warns if the plan m sets a value that Nomad or Traefik ignores, or causes a configured value to be
// ignored.
func (m model) warnUnusedSettings(ctx context.Context, config, state model, creating bool, diags *diag.Diagnostics) {
	var previousTraefik traefikModel
	var previousSidecar sidecarModel
	if !creating {
		previousTraefik = tfvalue.Unpack[traefikModel](ctx, state.Traefik, diags)
		previousSidecar = tfvalue.Unpack[sidecarModel](ctx, state.Sidecar, diags)
	}
	planned := tfvalue.Unpack[traefikModel](ctx, m.Traefik, diags)
	configured := tfvalue.Unpack[traefikModel](ctx, config.Traefik, diags)
	warnUnusedImageOrCommand("traefik", planned.taskModel, configured.taskModel, previousTraefik.taskModel, diags)
	plannedSidecar := tfvalue.Unpack[sidecarModel](ctx, m.Sidecar, diags)
	// With a container driver, the built-in proxy uses both image and command.
	if plannedSidecar.Proxy.ValueString() != group.Builtin || !jobspec.IsContainerDriver(plannedSidecar.Driver.ValueString()) {
		configuredSidecar := tfvalue.Unpack[sidecarModel](ctx, config.Sidecar, diags)
		warnUnusedImageOrCommand("sidecar", plannedSidecar.taskModel, configuredSidecar.taskModel, previousSidecar.taskModel, diags)
	}

	if planned.StaticConfig.Equal(previousTraefik.StaticConfig) && planned.AccessLog.Equal(previousTraefik.AccessLog) {
		return
	}
	static := staticConfigParser.toPatch(planned.StaticConfig)
	dynamic, unknown := traefik.ListIgnoredSections(static)
	staticPath := path.Root("traefik").AtName("static_config")
	if len(dynamic) > 0 {
		diags.AddAttributeWarning(staticPath, diagnostics.NoEffectSummary, fmt.Sprintf("Traefik reads %s only in its dynamic "+
			"configuration. Move that to dynamic_config, on an ingress_pool with direct = true.", diagnostics.JoinNames(dynamic)))
	}
	if len(unknown) > 0 {
		diags.AddAttributeWarning(staticPath, diagnostics.NoEffectSummary, fmt.Sprintf("Traefik's static configuration "+
			"has no section called %s, and Traefik ignores unknown top-level keys. Check the spelling, and nest keys instead "+
			"of joining them with dots.", diagnostics.JoinNames(unknown)))
	}
	sections := static.Object()
	if key, found := patch.FindKey(sections, "accessLog"); found && tfvalue.IsSet(configured.AccessLog) &&
		configured.AccessLog.ValueBool() != (sections[key] != nil) {
		diags.AddAttributeWarning(path.Root("traefik").AtName("access_log"), diagnostics.NoEffectSummary,
			"The accessLog of static_config overrides access_log. Make the two agree, or remove one.")
	}
}

// warnUnusedImageOrCommand warns if config sets an image or command that the driver ignores, and the value or the
// driver differs from state.
func warnUnusedImageOrCommand(task string, plan, config, state taskModel, diags *diag.Diagnostics) {
	unused, used := "image", "command"
	desired, previous := config.Image, state.Image
	if jobspec.IsContainerDriver(plan.Driver.ValueString()) {
		unused, used = "command", "image"
		desired, previous = config.Command, state.Command
	}
	if plan.Driver.ValueString() != "" && desired.ValueString() != "" && (!desired.Equal(previous) || !plan.Driver.Equal(state.Driver)) {
		diags.AddAttributeWarning(path.Root(task).AtName(unused), diagnostics.NoEffectSummary,
			"The driver "+plan.Driver.String()+" takes no "+unused+". Set "+used+", or choose another driver.")
	}
}
