package framework

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// checkSensitiveValuesKept returns an error for each sensitive attribute that has a value in state and is null in plan.
// It is for imported resources: Terraform generates configuration with null in place of every sensitive value, so null
// does not show an intent to remove the value.
//
// The errors have no attribute path, because Terraform would print the enclosing expression, which may hold secrets.
func checkSensitiveValuesKept(ctx context.Context, s schema.Schema, state tfsdk.State, plan tfsdk.Plan) (diags diag.Diagnostics) {
	var current, planned types.Object
	diags.Append(state.Get(ctx, &current)...)
	diags.Append(plan.Get(ctx, &planned)...)
	if diags.HasError() {
		return diags
	}
	for _, dropped := range findDroppedValues(ctx, s.Attributes, current, planned) {
		diags.Append(diagnostics.New("Plan would remove an imported sensitive value", "", "The imported resource has a value for %[1]s, "+
			"and the configuration leaves %[1]s null, as configuration that Terraform generates does for every sensitive value. "+
			"To keep the value, set %[1]s to it. To remove it, set %[1]s = %[2]s. This check ends with the resource's first update.",
			dropped.path, dropped.emptyLiteral).AsError())
	}
	return diags
}

// A droppedValue identifies a sensitive attribute that a plan sets to null.
type droppedValue struct {
	// path is the attribute's name, prefixed with those of its parents, as in "traefik.driver_config".
	path string
	// emptyLiteral is the HCL value that removes the attribute's value explicitly.
	emptyLiteral string
}

// findDroppedValues compares two objects with the given attributes, including single nested objects. It skips unknown
// values, which Terraform plans again during the apply.
func findDroppedValues(ctx context.Context, attributes map[string]schema.Attribute, current, planned types.Object) []droppedValue {
	if current.IsNull() || planned.IsUnknown() {
		return nil
	}
	var dropped []droppedValue
	currentValues, plannedValues := current.Attributes(), planned.Attributes()
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		attribute := attributes[name]
		if attribute.IsSensitive() {
			if !isEmpty(currentValues[name]) && (planned.IsNull() || plannedValues[name].IsNull()) {
				dropped = append(dropped, droppedValue{name, formatEmptyValue(ctx, attribute)})
			}
			continue
		}
		if nested, ok := attribute.(schema.SingleNestedAttribute); ok {
			// A missing or custom-typed value converts to the zero Object, which is null.
			currentChild, _ := currentValues[name].(types.Object)
			plannedChild, _ := plannedValues[name].(types.Object)
			for _, child := range findDroppedValues(ctx, nested.Attributes, currentChild, plannedChild) {
				dropped = append(dropped, droppedValue{name + "." + child.path, child.emptyLiteral})
			}
		}
	}
	return dropped
}

// isEmpty reports whether value is null, an empty string or an empty collection.
func isEmpty(value attr.Value) bool {
	switch v := value.(type) {
	case interface{ ValueString() string }:
		return v.ValueString() == ""
	case interface{ Elements() []attr.Value }:
		return len(v.Elements()) == 0
	case interface{ Elements() map[string]attr.Value }:
		return len(v.Elements()) == 0
	}
	return value.IsNull()
}

// formatEmptyValue returns the HCL literal of an attribute's empty value. A string attribute whose validators reject ""
// holds a JSON object.
func formatEmptyValue(ctx context.Context, attribute schema.Attribute) string {
	switch a := attribute.(type) {
	case schema.StringAttribute:
		var resp validator.StringResponse
		for _, v := range a.Validators {
			v.ValidateString(ctx, validator.StringRequest{ConfigValue: types.StringValue("")}, &resp)
		}
		if resp.Diagnostics.HasError() {
			return `"{}"`
		}
		return `""`
	case schema.ListAttribute, schema.SetAttribute, schema.ListNestedAttribute, schema.SetNestedAttribute:
		return "[]"
	}
	return "{}"
}
