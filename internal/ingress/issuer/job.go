package issuer

import (
	"cmp"
	"errors"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// GroupName is the name of the only group of an issuer's job.
const GroupName = "issuer"

const (
	// metaDescriptor is the key of the job's meta that identifies it as an issuer's. Its value is [Location.DescriptorPath].
	metaDescriptor = "ingress_acme_issuer"
	// memoryMB fits the task's own Traefik, and one for each of acme.MaxConcurrentOrders, which together peak near 300 MB.
	memoryMB    = 512
	cpuMHz      = 100
	killTimeout = 10 * time.Second
)

// ErrJobNameTaken reports that the name of an issuer's job belongs to another job.
var ErrJobNameTaken = errors.New("a job that is not this issuer has the name of the issuer's job")

// OwnsJob reports whether job, which may be nil, is the issuer's.
func (l Location) OwnsJob(job *jobspec.Job) bool {
	return jobspec.Deref(job).Meta[metaDescriptor] == l.DescriptorPath()
}

// RenderJob returns the issuer's job, which runs the Traefik of parent on one of its nodes. It depends on no setting of the
// issuer, has no port, and does not use Consul.
func (l Location) RenderJob(parent *jobspec.Job) *jobspec.Job {
	m := group.ReadModel(parent)
	g := m.NewBareGroup(GroupName, "")
	g.Count, g.Networks, g.Services, g.Consul, g.ShutdownDelay = new(1), nil, nil, nil, nil
	g.Update = &api.UpdateStrategy{MaxParallel: new(0)} // No deployments: the status file shows whether the issuer is ready.
	task := group.FindTraefikTask(g)
	task.Resources = &api.Resources{CPU: new(cpuMHz), MemoryMB: new(memoryMB)}
	task.KillTimeout, task.ShutdownDelay = new(killTimeout), 0
	if jobspec.IsContainerDriver(task.Driver) {
		task.Config["network_mode"] = "host" // As in a direct pool, whose nodes may have no bridge.
	}
	pool.InstallPlugin(task, traefik.RenderIssuerStatic(l.Namespace, l.Config()), plugin.Files())
	return &jobspec.Job{Job: api.Job{
		ID: new(l.JobName()), Name: new(l.JobName()), Namespace: new(l.Namespace), Type: new(api.JobTypeService),
		Datacenters: m.Datacenters, NodePool: new(m.NodePool), Priority: new(cmp.Or(m.Priority, api.JobDefaultPriority)),
		Constraints: parent.Constraints, Meta: map[string]string{metaDescriptor: l.DescriptorPath()}, TaskGroups: []*api.TaskGroup{g},
	}}
}

// IsJobCurrent reports whether current, which may be nil, runs as desired. It compares only fields that Nomad stores verbatim.
func IsJobCurrent(current, desired *jobspec.Job) bool {
	return current != nil && jobspec.Equal(summarizeJob(current), summarizeJob(desired))
}

type jobSummary struct {
	IsStopped   bool
	Datacenters []string
	NodePool    string
	Priority    int
	Constraints []jobspec.Constraint
	Counts      []int
	Tasks       []string
}

func summarizeJob(job *jobspec.Job) jobSummary {
	s := jobSummary{
		IsStopped: jobspec.Deref(job.Stop), Datacenters: job.Datacenters, NodePool: jobspec.Deref(job.NodePool),
		Priority: jobspec.Deref(job.Priority), Constraints: jobspec.FromNomadConstraints(job.Constraints),
	}
	for _, g := range job.TaskGroups {
		s.Counts = append(s.Counts, jobspec.Deref(g.Count))
		for _, task := range g.Tasks {
			s.Tasks = append(s.Tasks, pool.ListTaskFields(task)...)
		}
	}
	return s
}
