package tfvalue

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func TestCIDRs_EqualMatchesFrameworkSet(t *testing.T) {
	newSet := func(elements ...attr.Value) types.Set { return types.SetValueMust(types.StringType, elements) }
	a, b := types.StringValue("10.0.0.0/8"), types.StringValue("::1")
	sets := []types.Set{
		types.SetNull(types.StringType), types.SetUnknown(types.StringType), newSet(), newSet(a), newSet(a, b), newSet(b, a),
		newSet(a, types.StringUnknown()), newSet(a, types.StringValue(attr.UnknownValueString)), newSet(a, types.StringNull()),
	}
	for _, left := range sets {
		for _, right := range sets {
			if got, expected := (CIDRs{left}).Equal(CIDRs{right}), left.Equal(right); got != expected {
				t.Errorf("%s equals %s: got %t, expected %t", left, right, got, expected)
			}
		}
	}
}
