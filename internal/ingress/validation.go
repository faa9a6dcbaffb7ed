package ingress

import (
	"fmt"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
)

// ScaledToZeroError reports that a service is in a group whose count is 0.
type ScaledToZeroError struct{ Group string }

func (e *ScaledToZeroError) Error() string {
	return fmt.Sprintf("group %q has a count of 0, so it has no allocations", e.Group)
}

// PeerError reports that the built-in proxy would connect to the local service named by Destination instead of the
// peer's.
type PeerError struct{ Destination jobspec.Destination }

func (e *PeerError) Error() string {
	return fmt.Sprintf("the built-in proxy does not support peers, so it connects to the local %q and not to that of peer %q",
		e.Destination.Name, e.Destination.Peer)
}

// withValidation wraps edit to reject changes that Nomad accepts but that would not serve the requested route.
func withValidation(edit Edit) Edit {
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		c, err := edit(job, a)
		if err != nil || len(c.Writes) == 0 {
			return c, err
		}
		before := countIgnoredPeers(job.TaskGroups...)
		for d, count := range countIgnoredPeers(c.FinalJob().TaskGroups...) {
			if count > before[d] {
				return Change{}, &PeerError{d}
			}
		}
		if g := jobspec.FindGroup(c.FinalJob(), c.Service.Group); g != nil && jobspec.IsScaledToZero(g) {
			if c.ScaledToZero = (&ScaledToZeroError{Group: *g.Name}); a.CanRollBack { // The wait would succeed with no allocation running.
				return Change{}, c.ScaledToZero
			}
		}
		return c, nil
	}
}

// countIgnoredPeers counts, by destination, the upstreams of built-in proxies that name a peer.
func countIgnoredPeers(groups ...*api.TaskGroup) map[jobspec.Destination]int {
	counts := map[jobspec.Destination]int{}
	for _, g := range groups {
		for _, s := range g.Services {
			for _, u := range jobspec.ListUpstreams(s) {
				if u.DestinationPeer != "" && runsBuiltinProxy(s) {
					counts[jobspec.GetDestination(u)]++
				}
			}
		}
	}
	return counts
}

func runsBuiltinProxy(s *api.Service) bool {
	_, builtin := detect.FindBuiltinProxyCommand(jobspec.Deref(s.Connect).SidecarTask)
	return builtin
}

// CheckServing returns an error if the specification of job shows that s, which was read from it, cannot serve its
// route.
func CheckServing(job *jobspec.Job, s Service) error {
	switch g := jobspec.FindGroup(job, s.Group); {
	case g == nil || s.Staged:
	case jobspec.IsScaledToZero(g):
		return &ScaledToZeroError{Group: s.Group}
	case countIgnoredPeers(g)[s.Destination] > 0:
		return &PeerError{s.Destination}
	}
	return nil
}

// checkReadable rejects a nil job, and one with a format or a render version that this release does not support.
func checkReadable(job *jobspec.Job) error {
	if job == nil {
		return ErrNoJob
	}
	for _, g := range job.TaskGroups {
		if cause := describeUnsupportedVersion(g); cause != "" {
			return &UnsupportedError{Cause: cause, NextStep: "Upgrade the provider."}
		}
	}
	return nil
}

// describeUnsupportedVersion returns a clause that names the unsupported format or render version of g, or "".
func describeUnsupportedVersion(g *api.TaskGroup) string {
	for _, s := range g.Services {
		value, isSet := s.Meta[jobspec.MetaFormat]
		if format, err := strconv.Atoi(value); isSet && (err != nil || format < 1 || format > group.CurrentFormat) {
			return fmt.Sprintf("group %q is in format %q, and this version of the provider supports formats up to %d",
				*g.Name, value, group.CurrentFormat)
		}
	}
	if !isPool(g) {
		return ""
	}
	if version := pool.ReadRenderVersion(g); version > pool.RenderVersion {
		return fmt.Sprintf("group %q has render version %d, and this version of the provider supports up to %d",
			*g.Name, version, pool.RenderVersion)
	}
	return ""
}

// checkRunning rejects a job that is unreadable, stopped, or of a type other than system or service.
func checkRunning(job *jobspec.Job) error {
	if err := checkReadable(job); err != nil {
		return err
	}
	if kind := jobspec.Deref(job.Type); kind != api.JobTypeSystem && kind != api.JobTypeService {
		return &UnsupportedError{Cause: fmt.Sprintf("it is of type %s", kind), NextStep: "Use a job of type system or service."}
	}
	if jobspec.Deref(job.Stop) {
		return ErrStopped
	}
	return nil
}

// UsesBuiltinProxy reports whether s uses Consul's built-in proxy. If s is not in job yet, the job's settings determine
// the result.
func UsesBuiltinProxy(job *jobspec.Job, s Service) bool {
	g := jobspec.Deref(jobspec.FindGroup(job, s.Group))
	consulService := jobspec.FindFirst(g.Services, func(r *api.Service) bool { return r.Name == s.ConsulService })
	if consulService == nil || !jobspec.HasSidecar(consulService) {
		return group.ReadModel(job).Sidecar.Proxy == group.Builtin
	}
	return runsBuiltinProxy(consulService)
}
