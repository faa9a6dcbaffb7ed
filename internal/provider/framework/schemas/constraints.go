package schemas

import (
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

// Constraints returns a list attribute of Nomad constraints. [DecodeConstraints] decodes its value.
func Constraints(description string) schema.ListNestedAttribute {
	return schema.ListNestedAttribute{
		MarkdownDescription: description + " Defaults to none.",
		Optional:            true, Validators: []validator.List{listvalidator.NoNullValues()},
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"attribute": schema.StringAttribute{
				MarkdownDescription: "The node attribute to compare, such as `\"$${node.class}\"`.",
				Required:            true, Validators: []validator.String{stringvalidator.LengthAtLeast(1)},
			},
			"operator": schema.StringAttribute{
				MarkdownDescription: "One of Nomad's operators. Defaults to `=`.",
				Optional:            true, Computed: true, Default: stringdefault.StaticString("="),
				Validators: []validator.String{validators.Word},
			},
			"value": schema.StringAttribute{
				MarkdownDescription: "The value to compare it with. Defaults to none, as for `is_set`.",
				Optional:            true, Validators: []validator.String{stringvalidator.LengthAtLeast(1)},
			},
		}},
	}
}

// DecodeConstraints decodes the value of a [Constraints] attribute. Null and unknown fields become zero values.
func DecodeConstraints(list types.List) (constraints []jobspec.Constraint) {
	for _, element := range list.Elements() {
		object, _ := element.(types.Object)
		getString := func(name string) string { return tfvalue.Field[types.String](object, name).ValueString() }
		constraints = append(constraints, jobspec.Constraint{
			Attribute: getString("attribute"), Operator: getString("operator"), Value: getString("value"),
		})
	}
	return constraints
}

// RefreshConstraints converts current to a list value. If current is empty, it preserves the difference between an
// empty prior and an omitted one.
func RefreshConstraints(prior types.List, current []jobspec.Constraint) types.List {
	elementType := types.ObjectType{AttrTypes: map[string]attr.Type{
		"attribute": types.StringType, "operator": types.StringType, "value": types.StringType,
	}}
	if len(current) == 0 && (prior.IsNull() || len(prior.Elements()) > 0) {
		return types.ListNull(elementType)
	}
	elements := make([]attr.Value, len(current))
	for i, c := range current {
		elements[i] = types.ObjectValueMust(elementType.AttrTypes, map[string]attr.Value{
			"attribute": types.StringValue(c.Attribute),
			"operator":  types.StringValue(c.Operator),
			"value":     tfvalue.StringOrNull(c.Value),
		})
	}
	return types.ListValueMust(elementType, elements)
}
