// Package tfvalue converts between Terraform values and Go values. An absent value is null in Terraform and the zero
// value in this module's packages.
package tfvalue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// StringOrNull returns s as a Terraform value, or null if s is empty.
func StringOrNull(s string) types.String {
	if s == "" {
		return types.StringNull()
	}
	return types.StringValue(s)
}

// IntOrNull returns i as a Terraform value, or null if i is 0.
func IntOrNull(i int) types.Int64 {
	if i == 0 {
		return types.Int64Null()
	}
	return types.Int64Value(int64(i))
}

// Int returns v as an int, or 0 if v is null or unknown.
func Int(v types.Int64) int { return int(v.ValueInt64()) }

// Strings converts the elements of a string list or set. A null or unknown element becomes "".
func Strings(elements []attr.Value) (list []string) {
	for _, element := range elements {
		s, _ := element.(types.String)
		list = append(list, s.ValueString())
	}
	return list
}

// StringValues converts list to the elements of a string list or set.
func StringValues(list []string) []attr.Value {
	elements := make([]attr.Value, len(list))
	for i, s := range list {
		elements[i] = types.StringValue(s)
	}
	return elements
}

// PreserveCase returns prior if it equals current ignoring case. Otherwise it returns current, or null if current is
// empty.
func PreserveCase(prior types.String, current string) types.String {
	if current != "" && strings.EqualFold(prior.ValueString(), current) {
		return prior
	}
	return StringOrNull(current)
}

// IsSet reports whether v is known and not null.
func IsSet(v attr.Value) bool { return !v.IsNull() && !v.IsUnknown() }

// Coalesce returns the first value that is not null, or the last value if all are null.
func Coalesce[T attr.Value](values ...T) T {
	for _, v := range values {
		if !v.IsNull() {
			return v
		}
	}
	return values[len(values)-1]
}

// AllKnown reports whether all values are known. A null value is known.
func AllKnown(values ...attr.Value) bool { return !slices.ContainsFunc(values, attr.Value.IsUnknown) }

// SetIfUnknown sets *planned to actual if *planned is unknown.
func SetIfUnknown[T attr.Value](planned *T, actual T) {
	if (*planned).IsUnknown() {
		*planned = actual
	}
}

// Differs reports whether plan is known and differs from state. An unknown value nearly always resolves to the value in
// state, so it must not trigger a replacement and the resulting outage.
func Differs(plan, state types.String) bool { return !plan.IsUnknown() && !plan.Equal(state) }

// FormatDuration formats d without trailing zero units, such as 10m instead of 10m0s.
func FormatDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Duration returns d as a Terraform value in the format of [FormatDuration].
func Duration(d time.Duration) timetypes.GoDuration {
	return timetypes.NewGoDurationValueFromStringMust(FormatDuration(d))
}

// IntValues converts list to the elements of an integer list or set.
func IntValues(list []int) []attr.Value {
	elements := make([]attr.Value, len(list))
	for i, n := range list {
		elements[i] = types.Int64Value(int64(n))
	}
	return elements
}

// RefreshSet returns prior if it is not null and normalizedPrior equals current. Otherwise it returns current, or null
// if current is empty.
func RefreshSet(prior types.Set, normalizedPrior, current []string) types.Set {
	switch {
	case !prior.IsNull() && slices.Equal(normalizedPrior, current):
		return prior
	case len(current) == 0:
		return types.SetNull(types.StringType)
	}
	return types.SetValueMust(types.StringType, StringValues(current))
}

// RefreshMap returns prior if it is not null and normalizedPrior equals current. Otherwise it returns current, or null
// if current is empty.
func RefreshMap(prior types.Map, normalizedPrior, current map[string]string) types.Map {
	switch {
	case !prior.IsNull() && maps.Equal(normalizedPrior, current):
		return prior
	case len(current) == 0:
		return types.MapNull(types.StringType)
	}
	elements := map[string]attr.Value{}
	for name, value := range current {
		elements[name] = types.StringValue(value)
	}
	return types.MapValueMust(types.StringType, elements)
}

// StringMap converts m to a Go map. It returns nil if m is empty, null or unknown.
func StringMap(m types.Map) map[string]string {
	if len(m.Elements()) == 0 {
		return nil
	}
	values := map[string]string{}
	for name, element := range m.Elements() {
		value, _ := element.(types.String)
		values[name] = value.ValueString()
	}
	return values
}

// Distinct returns list sorted and without duplicates. It never returns nil, which Terraform would show as null.
func Distinct[T cmp.Ordered](list []T) []T {
	return append([]T{}, sets.Sorted(list)...)
}

// Unpack decodes a nested attribute into T. If object is null or unknown, every field of the result is null.
func Unpack[T any](ctx context.Context, object types.Object, diags *diag.Diagnostics) (fields T) {
	if IsSet(object) {
		diags.Append(object.As(ctx, &fields, UnsetAsEmpty)...)
	}
	return fields
}

// Pack is the inverse of [Unpack].
func Pack[T any](ctx context.Context, attribute schema.SingleNestedAttribute, fields T, diags *diag.Diagnostics) types.Object {
	objectType, _ := attribute.GetType().(types.ObjectType)
	object, objectDiags := types.ObjectValueFrom(ctx, objectType.AttrTypes, fields)
	diags.Append(objectDiags...)
	return object
}

// UnsetAsEmpty holds the options that decode null and unknown values as Go zero values.
var UnsetAsEmpty = basetypes.ObjectAsOptions{UnhandledNullAsEmpty: true, UnhandledUnknownAsEmpty: true}

// IsFullyKnown reports whether value and all values nested in it are known.
func IsFullyKnown(ctx context.Context, value attr.Value) bool {
	raw, err := value.ToTerraformValue(ctx)
	return err == nil && raw.IsFullyKnown()
}

// Field returns the attribute of object with the given name. The result is null if object is null or unknown, or has no
// such attribute.
func Field[T attr.Value](object types.Object, name string) T {
	value, _ := object.Attributes()[name].(T)
	return value
}
