package ingress

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A Pool is a pool's state, the name of its group, and the group's drift from that state.
type Pool struct {
	pool.Pool
	Group string
	Drift pool.Drift
	// Unreadable is the error from reading the pool state. If it is set, only the name, the instance ID, the group and
	// the readable part of the state are valid.
	Unreadable error
	// NeedsMigration is true if the pool is readable and has an earlier format or render version.
	NeedsMigration bool
	// WithoutConsul is copied from the job's settings.
	WithoutConsul bool
}

// GetMeshIdentity returns the Consul service that identifies the pool, or "" in a job without Consul.
func (p Pool) GetMeshIdentity() string {
	if p.WithoutConsul {
		return ""
	}
	return p.ConsulService
}

// NeedsRepair reports whether the pool has drifted or is unreadable.
func (p Pool) NeedsRepair() bool { return p.Drift.Any() || p.Unreadable != nil }

// getPoolMetadata returns the metadata that identifies g as a pool's group, or nil. Both of a pool's Consul services
// have it.
func getPoolMetadata(g *api.TaskGroup) map[string]string {
	return jobspec.Deref(findPoolService(g)).Meta
}

// findPoolService returns the first Consul service of g with pool metadata, or nil.
func findPoolService(g *api.TaskGroup) *api.Service {
	return jobspec.FindFirst(g.Services, func(s *api.Service) bool { return s.Meta[jobspec.MetaPool] != "" })
}

func isPool(g *api.TaskGroup) bool { return getPoolMetadata(g) != nil }

func findPoolGroup(job *jobspec.Job, name string) *api.TaskGroup {
	return jobspec.FindFirst(job.TaskGroups, func(g *api.TaskGroup) bool {
		return isPool(g) && getPoolMetadata(g)[jobspec.MetaPool] == name
	})
}

func readPool(job *jobspec.Job, g *api.TaskGroup) Pool {
	p := Pool{Group: *g.Name, WithoutConsul: group.IsWithoutConsul(job)}
	p.Pool, p.Drift, p.Unreadable = pool.Read(job, g, getPoolMetadata(g)[group.MetaInstanceID])
	p.Name = getPoolMetadata(g)[jobspec.MetaPool]
	p.NeedsMigration = p.Unreadable == nil && (hasEarlierFormat(g) || p.RenderVersion < pool.RenderVersion)
	p.Drift.StaticSpec = p.Drift.StaticSpec || jobspec.IsScaledToZero(g)
	return p
}

// ListPools returns the pools of job, sorted by name.
func ListPools(job *jobspec.Job) (pools []Pool, err error) {
	if err := checkReadable(job); err != nil {
		return nil, err
	}
	for _, g := range job.TaskGroups {
		if isPool(g) {
			pools = append(pools, readPool(job, g))
		}
	}
	slices.SortFunc(pools, func(a, b Pool) int { return cmp.Compare(a.Name, b.Name) })
	return pools, nil
}

// LookupPool reads the pool called name, regardless of its instance ID.
func LookupPool(job *jobspec.Job, name string) (Pool, error) {
	if err := checkReadable(job); err != nil {
		return Pool{}, err
	}
	g := findPoolGroup(job, name)
	if g == nil {
		return Pool{}, newNoPoolError(job, name)
	}
	return readPool(job, g), nil
}

// FindPool reads the pool called name. It returns [ErrReplaced] if the pool's instance ID differs from instanceID.
func FindPool(job *jobspec.Job, name, instanceID string) (Pool, error) {
	p, err := LookupPool(job, name)
	if err == nil && p.InstanceID != instanceID {
		return Pool{}, ErrReplaced
	}
	return p, err
}

func newNoPoolError(job *jobspec.Job, name string) error {
	missing := &NoPoolError{Pool: name}
	for _, g := range job.TaskGroups {
		if isPool(g) {
			missing.ExistingPools = append(missing.ExistingPools, getPoolMetadata(g)[jobspec.MetaPool])
		}
	}
	return missing
}

// NewPoolCondition returns the readiness condition of p, which must have been read from job.
func NewPoolCondition(job *jobspec.Job, p Pool) Condition {
	condition := poolLayout{}.newCondition(job, jobspec.FindGroup(job, p.Group), "")
	if condition.Routes != nil {
		condition.Routes.DynamicConfig = true
	}
	return condition
}

// IsInstanceOf reports whether the Consul service with metadata meta was registered by the given namespace, job and
// pool.
func IsInstanceOf(meta map[string]string, namespace, job, pool string) bool {
	return meta[group.MetaNamespace] == namespace && meta[group.MetaJob] == job && meta[jobspec.MetaPool] == pool
}
