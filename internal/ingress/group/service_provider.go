package group

import (
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// metaWithoutConsul stores [Settings.WithoutConsul] on the base group's admin service. It is absent if that is false.
const metaWithoutConsul = "ingress_without_consul"

// IsWithoutConsul returns [Settings.WithoutConsul] of job, which may be nil. It is cheaper than [ReadModel].
func IsWithoutConsul(job *jobspec.Job) bool {
	base := jobspec.FindFirst(jobspec.Deref(job).TaskGroups, IsBase)
	return base != nil && FindAdminService(base).Meta[metaWithoutConsul] == strconv.FormatBool(true)
}

// storeServiceProvider writes s.WithoutConsul to base.
func (s Settings) storeServiceProvider(base *api.TaskGroup) {
	meta := FindAdminService(base).Meta
	if delete(meta, metaWithoutConsul); s.WithoutConsul {
		meta[metaWithoutConsul] = strconv.FormatBool(true)
	}
}

// setServiceProvider selects the registry of every service of g, and removes the constraint that Nomad added for the other one.
func (s Settings) setServiceProvider(g *api.TaskGroup) {
	provider, obsoleteAttribute := jobspec.ConsulProvider, "${attr.nomad.service_discovery}"
	if s.WithoutConsul {
		provider, obsoleteAttribute = jobspec.NomadProvider, "${attr.consul.version}"
	}
	for _, service := range g.Services {
		service.Provider = provider
	}
	g.Constraints = slices.DeleteFunc(g.Constraints, func(c *api.Constraint) bool { return c.LTarget == obsoleteAttribute })
}
