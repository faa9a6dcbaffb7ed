package certificate

import (
	"strings"
	"testing"
)

func newScoped(name string, pools ...string) Stored {
	return Stored{Name: name, metadata: &metadata{Names: []string{"shop.test"}, IsComplete: true, Pools: pools}}
}

func TestCheckClaims_Pools(t *testing.T) {
	set := Set{newScoped("public", "main")}
	for name, c := range map[string]struct {
		current, desired Stored
		isConflict       bool
	}{
		"another pool":        {Stored{}, newScoped("new", "lan"), false},
		"the same pool":       {Stored{}, newScoped("new", "lan", "main"), true},
		"every pool":          {Stored{}, newScoped("new"), true},
		"moved to the pool":   {newScoped("new", "lan"), newScoped("new", "main"), true},
		"already in conflict": {newScoped("new"), newScoped("new"), false},
	} {
		if err := set.checkClaims(c.current, c.desired); (err != nil) != c.isConflict {
			t.Errorf("%s: got the error %v", name, err)
		}
	}
}

func TestCoverageLoss_ForPool(t *testing.T) {
	loss := ComputeCoverageLoss(Set{newScoped("shop"), newScoped("lan", "lan")}, Set{newScoped("shop", "main"), newScoped("lan", "lan")})
	for pool, expected := range map[string]string{"main": "", "lan": "", "other": "shop.test"} {
		if got := strings.Join(loss.ForPool(pool).NamesForHosts([]string{"shop.test"}), " "); got != expected {
			t.Errorf("pool %s loses %q, expected %q", pool, got, expected)
		}
	}
}
