package ingress

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
)

func TestNeedsMigration_RenderVersion(t *testing.T) {
	for _, test := range []struct {
		version                       int
		needsMigration, isUnsupported bool
	}{
		{version: pool.RenderVersion - 1, needsMigration: true},
		{version: pool.RenderVersion},
		{version: pool.RenderVersion + 1, isUnsupported: true},
	} {
		job := editGroupManually(newJobWithMainPool(t, group.DefaultSettings()), "pool-main", func(g *api.TaskGroup) {
			const key = `"render_version":`
			meta := g.Services[1].CanaryMeta
			meta["ingress_spec"] = strings.Replace(meta["ingress_spec"],
				fmt.Sprint(key, pool.RenderVersion), fmt.Sprint(key, test.version), 1)
		})
		p, err := LookupPool(job, "main")
		assertEqual(t, fmt.Sprint("version ", test.version, " is unsupported"), err != nil, test.isUnsupported)
		assertEqual(t, fmt.Sprint("version ", test.version, " needs a migration"), []bool{NeedsMigration(job), p.NeedsMigration},
			[]bool{test.needsMigration, test.needsMigration})
	}
}
