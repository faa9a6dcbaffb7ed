package ingress

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// NeedsConsulError reports a setting that a job with service_provider = "nomad" does not support.
type NeedsConsulError struct {
	// Attribute is the one to change, and Setting is a noun phrase for its value.
	Attribute, Setting string
	// NextStep is a sentence.
	NextStep string
}

func (e *NeedsConsulError) Error() string { return e.Setting + " needs Consul" }

// CheckPoolWithoutConsul returns a [NeedsConsulError] if a pool with spec needs Consul.
func CheckPoolWithoutConsul(spec pool.Spec) error {
	switch {
	case !spec.Direct:
		return &NeedsConsulError{"direct", "a pool with a sidecar", "Set direct = true."}
	case spec.ConsulTags != nil:
		return &NeedsConsulError{"consul_tags", "consul_tags", "Use nomad_tags instead."}
	}
	return nil
}

// CheckServiceWithoutConsul returns a [NeedsConsulError] if s needs Consul.
func CheckServiceWithoutConsul(s Service) error {
	switch discovery := cmp.Or(s.Backend.Discovery, traefik.Mesh); {
	case s.Pool == "":
		return &NeedsConsulError{"pool", "a service outside a pool", `Name an ingress_pool in pool, and set discovery = "nomad".`}
	case discovery != traefik.NomadRegistry && len(s.Backend.Addresses) == 0 && !s.Web.IsRedirect():
		return &NeedsConsulError{"discovery", `discovery = "` + discovery + `"`, `Set discovery = "nomad", or give destination_addresses.`}
	}
	return nil
}

// checkServiceProviderChange permits a change of service_provider only while no pool or managed service depends on it.
func checkServiceProviderChange(job *jobspec.Job) error {
	isInUse := func(g *api.TaskGroup) bool {
		return group.IsManaged(g) && (!group.IsBase(g) || slices.ContainsFunc(g.Services, jobspec.HasSidecar))
	}
	if slices.ContainsFunc(job.TaskGroups, isInUse) {
		return &UnsupportedError{
			Cause:    "its service_provider cannot change while it has pools or services",
			NextStep: "Keep service_provider, or move them to a second ingress_job that has the new value.",
		}
	}
	return nil
}
