package ingress

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A layout is the representation of services in a group. No method modifies a job, and only reconfigure modifies g.
type layout interface {
	// indexInstanceIDs maps the name of each managed service to its instance ID. It is cheaper than listServices.
	indexInstanceIDs(job *jobspec.Job, g *api.TaskGroup) map[string]string
	// listServices returns the managed services and the complete unmanaged services.
	listServices(job *jobspec.Job, g *api.TaskGroup) []Service
	// readService returns a service that indexInstanceIDs lists.
	readService(job *jobspec.Job, g *api.TaskGroup, key Key) (Service, error)
	// putService replaces current, which is zero for a new service, with desired, and returns the service as read back.
	// g may be absent from job.
	putService(
		job *jobspec.Job, m group.Model, g *api.TaskGroup, current, desired Service, excludedPorts []int,
	) (*jobspec.Job, Service, error)
	// removeService removes the remaining components of current.
	removeService(job *jobspec.Job, g *api.TaskGroup, current Service) (*jobspec.Job, error)
	// listUnmodeledFeatures describes the features of a route that a Service cannot represent, such as manually
	// configured TLS.
	listUnmodeledFeatures(g *api.TaskGroup, key Key) ([]string, error)
	// reconfigure updates g, a copy of a managed group of job, from the previous settings to the settings of m.
	reconfigure(job *jobspec.Job, m group.Model, g *api.TaskGroup, previous group.Settings) error
	// newCondition returns the condition to wait for after a write to g. It covers the route of service unless service
	// is "".
	newCondition(job *jobspec.Job, g *api.TaskGroup, service string) Condition
}

// selectLayout returns the layout of g. No other function chooses between the layouts.
func selectLayout(g *api.TaskGroup) layout {
	if isPool(g) {
		return poolLayout{}
	}
	return textLayout{}
}

// selectGroup returns the existing or new group for desired, which determines its layout.
func selectGroup(job *jobspec.Job, m group.Model, desired Service, isNew bool) (*api.TaskGroup, error) {
	if err := CheckServiceWithoutConsul(desired); err != nil && m.WithoutConsul {
		return nil, err
	}
	if desired.Pool != "" {
		if g := findPoolGroup(job, desired.Pool); g != nil {
			return g, nil
		}
		return nil, newNoPoolError(job, desired.Pool)
	}
	if isNew && countServices(job) >= MaxServices {
		return nil, ErrServiceLimit
	}
	name := cmp.Or(desired.Group, findFreeGroupName(job, desired.Name))
	switch g := jobspec.FindGroup(job, name); {
	case g == nil:
		return m.NewGroup(name, group.RoleServices), nil
	case isReservation(g):
		return nil, &group.Error{Group: name, Cause: errors.New("it only holds a reservation, and is scaled to zero")}
	case isPool(g):
		cause := fmt.Errorf("it belongs to a pool, which a service joins with pool = %q", getPoolMetadata(g)[jobspec.MetaPool])
		return nil, &group.Error{Group: name, Cause: cause}
	default:
		return g, nil
	}
}

func listGroupServices(job *jobspec.Job, g *api.TaskGroup) []Service {
	return selectLayout(g).listServices(job, g)
}

// NewServiceCondition returns the readiness condition of s, which must have been read from job.
func NewServiceCondition(job *jobspec.Job, s Service) Condition {
	g := jobspec.FindGroup(job, s.Group)
	return selectLayout(g).newCondition(job, g, s.Name)
}
