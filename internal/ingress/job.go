package ingress

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/route"
)

const baseGroupName = "traefik"

// NewJob returns a system job with only a base group.
func NewJob(name, namespace, instanceID string, s group.Settings) (*jobspec.Job, error) {
	withoutPorts := s
	withoutPorts.DashboardPort, withoutPorts.MetricsPort = 0, 0
	base := group.Model{Settings: withoutPorts}.NewGroup(baseGroupName, group.RoleBase)
	group.FindAdminService(base).Meta[group.MetaInstanceID] = instanceID

	job := &jobspec.Job{Job: api.Job{ID: new(name), Name: new(name), Namespace: new(namespace), Type: new(api.JobTypeSystem)}}
	return reconfigureGroups(jobspec.WithGroup(s.ApplyToJob(job), base), group.Model{Settings: s}, withoutPorts)
}

// ConfigureJob returns job with the settings s applied to every managed group. An imported job gains a base group that
// stores them.
func ConfigureJob(job *jobspec.Job, s group.Settings) (*jobspec.Job, error) {
	if err := checkReadable(job); err != nil {
		return nil, err
	}
	m := group.ReadModel(job)
	previous := m.Settings
	if len(s.Constraints) == 0 {
		s.Constraints = nil
	}
	if len(s.Traefik.Env) == 0 {
		s.Traefik.Env = nil
	}
	s.Priority = cmp.Or(s.Priority, previous.Priority)
	if reflect.DeepEqual(s, previous) {
		return job, nil
	}
	if err := checkRunning(job); err != nil {
		return nil, err
	}

	if s.WithoutConsul != previous.WithoutConsul {
		if err := checkServiceProviderChange(job); err != nil {
			return nil, err
		}
	}

	switch {
	case !m.IsImported:
		job = s.ApplyToJob(job)
	case !slices.Equal(s.Datacenters, previous.Datacenters) || s.NodePool != previous.NodePool:
		return nil, &UnsupportedError{
			Cause:    "its datacenters and node pool also apply to its unmanaged groups",
			NextStep: "Change them in the job itself, and omit them from ingress_job.",
		}
	case s.Priority != previous.Priority:
		return nil, &UnsupportedError{
			Cause:    "its priority also applies to its unmanaged groups",
			NextStep: "Change it in the job itself, and omit it from ingress_job.",
		}
	case jobspec.FindFirst(job.TaskGroups, group.IsBase) == nil:
		job = jobspec.WithGroup(job, m.NewGroup(findFreeGroupName(job, baseGroupName), group.RoleBase))
	}
	m.Settings = s
	return reconfigureGroups(job, m, previous)
}

func reconfigureGroups(job *jobspec.Job, m group.Model, previous group.Settings) (*jobspec.Job, error) {
	for _, g := range job.TaskGroups {
		if !group.IsManaged(g) {
			continue
		}
		g := jobspec.Clone(g)
		if err := selectLayout(g).reconfigure(job, m, g, previous); err != nil {
			return nil, err
		}
		if group.IsBase(g) {
			if err := writeBaseGroup(m.Settings, job, g); err != nil {
				return nil, err
			}
		}
		job = jobspec.WithGroup(job, g)
	}
	return reconcileBaseGroup(job), nil
}

// writeBaseGroup stores s in base, and sets its dashboard and metrics ports.
func writeBaseGroup(s group.Settings, job *jobspec.Job, base *api.TaskGroup) error {
	s.Store(base)
	changedPorts := []api.Port{
		{Label: editor.DashboardEntryPoint, Value: s.DashboardPort, To: group.DashboardPort, HostNetwork: jobspec.DefaultHostNetwork},
		{Label: editor.MetricsEntryPoint, Value: s.MetricsPort, To: group.MetricsPort, HostNetwork: jobspec.DefaultHostNetwork},
	}
	changedPorts = slices.DeleteFunc(changedPorts, func(p api.Port) bool {
		return jobspec.Deref(jobspec.FindStaticPort(base, p.Label)).Value == p.Value
	})
	for _, p := range changedPorts {
		jobspec.RemovePort(base, p.Label)
	}
	for _, p := range changedPorts {
		if p.Value == 0 {
			continue
		}
		if err := checkPort(jobspec.WithGroup(job, base), claim.Claim{Kind: claim.Port, Port: p.Value}); err != nil {
			return err
		}
		base.Networks[0].ReservedPorts = append(base.Networks[0].ReservedPorts, p)
	}
	return nil
}

// removeManagedGroups returns job without its managed groups, or nil if the provider created job. Unless force is set,
// it fails if a removed group has services or is unreadable.
func removeManagedGroups(job *jobspec.Job, force bool) (*jobspec.Job, error) {
	isManagedJob := group.GetJobInstanceID(job) != ""
	isRemoved := func(g *api.TaskGroup) bool { return isManagedJob || group.IsManaged(g) }
	var names []string
	for _, g := range job.TaskGroups {
		if !isRemoved(g) || force {
			continue
		}
		if err := checkServicesReadable(job, g); err != nil {
			return nil, err
		}
		for _, s := range listGroupServices(job, g) {
			names = append(names, s.Name)
		}
	}
	if len(names) > 0 {
		return nil, &InUseError{Services: sets.Sorted(names)}
	}
	if job = jobspec.WithoutGroups(job, isRemoved); len(job.TaskGroups) == 0 {
		return nil, nil
	}
	return job, nil
}

// checkServicesReadable returns an error if g is unreadable, so that g is not treated as empty.
func checkServicesReadable(job *jobspec.Job, g *api.TaskGroup) error {
	if isPool(g) || group.FindTraefikTask(g) == nil {
		return checkPoolsReadable(job, *g.Name)
	}
	if _, err := route.Read(g); err != nil {
		return &UnsupportedError{
			Cause: fmt.Sprintf("there may be services in %s", err), NextStep: "To destroy them too, apply force_destroy first.",
		}
	}
	return nil
}

// ReadSettings returns the settings of job, or an error if job is nil or has an unsupported format.
func ReadSettings(job *jobspec.Job) (group.Settings, error) {
	if err := checkReadable(job); err != nil {
		return group.Settings{}, err
	}
	return group.ReadModel(job).Settings, nil
}
