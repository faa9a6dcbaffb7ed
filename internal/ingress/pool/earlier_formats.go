package pool

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// Formats 2 and 3 stored the JSON of a [Pool] in the arguments of a script check, in parts that each follow this flag.
const earlierStateFlag = "--record"

// readEarlierFormat returns the pool that g stores in format 2 or 3, and false if that is missing or invalid.
func readEarlierFormat(g *api.TaskGroup) (Pool, bool) {
	var text strings.Builder
	for _, check := range jobspec.Deref(findComponents(g).admin).Checks {
		for i := 1; i < len(check.Args); i++ {
			if check.Args[i-1] == earlierStateFlag {
				text.WriteString(check.Args[i])
			}
		}
	}
	var p Pool
	if json.Unmarshal([]byte(text.String()), &p) != nil || p.Name == "" {
		return Pool{}, false
	}
	for _, s := range g.Services {
		if len(s.CanaryMeta) > 0 { // It held only reservations.
			p.Reservations = maps.Clone(s.CanaryMeta)
		}
	}
	return p, true
}
