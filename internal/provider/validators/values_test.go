package validators

import (
	"fmt"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

func TestCheckCIDRCount_RejectsOnlyGrowthPastLimit(t *testing.T) {
	newCIDRs := func(n int) tfvalue.CIDRs {
		list := make([]string, n)
		for i := range list {
			list[i] = fmt.Sprint("::", i)
		}
		return tfvalue.CIDRs{}.Refresh(list)
	}
	for _, c := range []struct{ previous, desired, errors, warnings int }{
		{0, maxCIDRs, 0, 0}, {0, maxCIDRs + 1, 1, 0}, {3000, 3001, 1, 0}, {3000, 3000, 0, 1}, {3000, 2000, 0, 1}, {3000, 10, 0, 0},
	} {
		diags := CheckCIDRCount("allowed_cidrs", newCIDRs(c.desired), newCIDRs(c.previous))
		if diags.ErrorsCount() != c.errors || diags.WarningsCount() != c.warnings {
			t.Errorf("from %d entries to %d: got %v, expected %d errors and %d warnings",
				c.previous, c.desired, diags, c.errors, c.warnings)
		}
	}
}
