package tfvalue

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// CIDRs is a set of IP addresses and CIDR ranges. The framework's set type compares all pairs of elements on every
// read, write and comparison, which takes minutes for a few thousand elements.
type CIDRs struct{ types.Set }

var _ basetypes.SetValuableWithSemanticEquals = CIDRs{}

// Refresh converts current to a CIDRs value. If current is empty, it preserves the difference between an empty c and an
// omitted one.
func (c CIDRs) Refresh(current []string) CIDRs {
	if len(current) == 0 && (c.IsNull() || len(c.Elements()) > 0) {
		return CIDRs{types.SetNull(types.StringType)}
	}
	return CIDRs{types.SetValueMust(types.StringType, StringValues(Distinct(current)))}
}

// Type implements [attr.Value].
func (CIDRs) Type(context.Context) attr.Type {
	return CIDRsType{types.SetType{ElemType: types.StringType}}
}

// Equal implements [attr.Value] by comparing the sorted elements.
func (c CIDRs) Equal(other attr.Value) bool {
	o, ok := other.(CIDRs)
	return ok && c.IsNull() == o.IsNull() && c.IsUnknown() == o.IsUnknown() && slices.Equal(c.sortedElements(), o.sortedElements())
}

// sortedElements returns the sorted string forms of the elements. Null and unknown elements are distinct from every
// string value.
func (c CIDRs) sortedElements() (elements []string) {
	for _, element := range c.Elements() {
		elements = append(elements, element.String())
	}
	slices.Sort(elements)
	return elements
}

// SetSemanticEquals implements [basetypes.SetValuableWithSemanticEquals], which bypasses the framework's pairwise
// comparison.
func (c CIDRs) SetSemanticEquals(_ context.Context, other basetypes.SetValuable) (bool, diag.Diagnostics) {
	return c.Equal(other), nil
}

// CIDRsType is the type of [CIDRs].
type CIDRsType struct{ types.SetType }

// Equal implements [attr.Type].
func (CIDRsType) Equal(other attr.Type) bool {
	_, ok := other.(CIDRsType)
	return ok
}

// ValueType implements [attr.Type].
func (t CIDRsType) ValueType(context.Context) attr.Value {
	return CIDRs{types.SetNull(t.ElemType)}
}

// ValueFromSet implements [basetypes.SetTypable].
func (CIDRsType) ValueFromSet(_ context.Context, set types.Set) (basetypes.SetValuable, diag.Diagnostics) {
	return CIDRs{set}, nil
}

// ValueFromTerraform implements [attr.Type].
func (t CIDRsType) ValueFromTerraform(ctx context.Context, value tftypes.Value) (attr.Value, error) {
	converted, err := t.SetType.ValueFromTerraform(ctx, value)
	set, _ := converted.(types.Set)
	return CIDRs{set}, err
}

// Validate skips the framework's duplicate check. Neither Terraform nor [CIDRs.Refresh] produces duplicates.
func (CIDRsType) Validate(context.Context, tftypes.Value, path.Path) diag.Diagnostics { return nil }
