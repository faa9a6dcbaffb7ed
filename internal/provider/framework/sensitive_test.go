package framework

import (
	"maps"
	"slices"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func TestFindDroppedValues_ByTypeAndNesting(t *testing.T) {
	type values = map[string]attr.Value
	text, stringType := types.StringValue("secret"), types.StringType
	attributes := map[string]schema.Attribute{
		"public": schema.StringAttribute{},
		"text":   schema.StringAttribute{Sensitive: true},
		"users":  schema.SetAttribute{ElementType: stringType, Sensitive: true},
		"env":    schema.MapAttribute{ElementType: stringType, Sensitive: true},
		"task": schema.SingleNestedAttribute{Attributes: map[string]schema.Attribute{
			"json": schema.StringAttribute{Sensitive: true, Validators: []validator.String{stringvalidator.LengthAtLeast(2)}},
		}},
	}
	taskType := map[string]attr.Type{"json": stringType}
	newTask := func(json types.String) attr.Value { return types.ObjectValueMust(taskType, values{"json": json}) }
	nulls := values{
		"public": types.StringNull(), "text": types.StringNull(), "users": types.SetNull(stringType), "env": types.MapNull(stringType),
		"task": types.ObjectNull(taskType),
	}
	set := values{
		"public": text, "text": text, "users": types.SetValueMust(stringType, []attr.Value{text}),
		"env": types.MapValueMust(stringType, values{"A": text}), "task": newTask(text),
	}
	empty := values{
		"text": types.StringValue(""), "users": types.SetValueMust(stringType, nil), "env": types.MapValueMust(stringType, nil),
		"task": newTask(types.StringValue("")),
	}
	unknown := values{
		"text": types.StringUnknown(), "users": types.SetUnknown(stringType), "env": types.MapUnknown(stringType),
		"task": types.ObjectUnknown(taskType),
	}
	newObject := func(overrides values) types.Object {
		all, objectType := maps.Clone(nulls), map[string]attr.Type{}
		maps.Copy(all, overrides)
		for name, attribute := range attributes {
			objectType[name] = attribute.GetType()
		}
		return types.ObjectValueMust(objectType, all)
	}

	for name, test := range map[string]struct {
		current, planned values
		expected         []droppedValue
	}{
		"all null": {set, nil, []droppedValue{{"env", "{}"}, {"task.json", `"{}"`}, {"text", `""`}, {"users", "[]"}}},
		"null child": {
			values{"task": newTask(text)}, values{"task": newTask(types.StringNull())}, []droppedValue{{"task.json", `"{}"`}},
		},
		"kept":          {set, set, nil},
		"emptied":       {set, empty, nil},
		"unknown":       {set, unknown, nil},
		"already empty": {empty, nil, nil},
		"never set":     {nil, nil, nil},
	} {
		got := findDroppedValues(t.Context(), attributes, newObject(test.current), newObject(test.planned))
		if !slices.Equal(got, test.expected) {
			t.Errorf("%s: got %v, expected %v", name, got, test.expected)
		}
	}
}
