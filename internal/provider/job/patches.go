package job

import (
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

// A patchParser parses the text of an attribute that is merged over the provider's generated configuration.
type patchParser func(string) (patch.Patch, error)

var (
	staticConfigParser patchParser = group.ParseStaticConfig
	driverConfigParser patchParser = group.ParseDriverConfig
)

// removedIfUnset maps each field of traefik and sidecar that is cleared when omitted to its null value. Other omitted
// fields keep their current value.
var removedIfUnset = map[string]attr.Value{
	"env": types.MapNull(types.StringType), "static_config": types.StringNull(), "driver_config": types.StringNull(),
}

// toPatch parses text, which must already be validated. It returns the empty patch if text is null or unknown.
func (parse patchParser) toPatch(text types.String) patch.Patch {
	if text.ValueString() == "" {
		return ""
	}
	p, _ := parse(text.ValueString())
	return p
}

// refresh returns prior if it parses to current, which preserves the user's formatting. Otherwise it returns current.
func (parse patchParser) refresh(prior types.String, current patch.Patch) types.String {
	if parse.toPatch(prior) == current {
		return prior
	}
	return tfvalue.StringOrNull(string(current))
}

func (parse patchParser) validate(text string) error {
	_, err := parse(text)
	return err
}

func staticConfigAttribute() schema.Attribute {
	return schemas.ValidatedString("YAML or JSON that is merged over Traefik's static configuration, such as `log.format` or `tracing`. "+
		"Defaults to none.", "Invalid static_config", "must be a YAML or JSON object", staticConfigParser.validate)
}

func driverConfigAttribute(examples string) schema.Attribute {
	attribute := schemas.ValidatedString("JSON that is merged over the task's `config`, such as "+examples+". Defaults to none.",
		"Invalid driver_config", "must be a JSON object", driverConfigParser.validate)
	attribute.Sensitive = true
	return attribute
}

func envAttribute() schema.Attribute {
	return schema.MapAttribute{
		MarkdownDescription: "Environment variables. Names must not start with `NOMAD_` or `TRAEFIK_`. Defaults to none.",
		ElementType:         types.StringType, Optional: true,
		Validators: []validator.Map{
			mapvalidator.NoNullValues(), validators.Map("Invalid env", "must be environment variables", group.CheckEnv),
		},
	}
}
