package group

import (
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// CurrentFormat is the only format that this release writes. Every release rejects a job in which a group-level Consul
// service has a higher format than its own.
const CurrentFormat = 4

// SetCurrentFormat stores [CurrentFormat] in the meta of s.
func SetCurrentFormat(s *api.Service) { s.Meta[jobspec.MetaFormat] = strconv.Itoa(CurrentFormat) }

// ReadFormat returns the lowest format among the Consul services of g, or [CurrentFormat] if none has one.
func ReadFormat(g *api.TaskGroup) int {
	lowest := CurrentFormat
	for _, s := range jobspec.ListServices(g) {
		if format, err := strconv.Atoi(s.Meta[jobspec.MetaFormat]); err == nil && format > 0 {
			lowest = min(lowest, format)
		}
	}
	return lowest
}
