package ingress

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// AddService returns job with desired added, and the service as read back. An automatically allocated port is never in
// excludedPorts.
func AddService(job *jobspec.Job, desired Service, excludedPorts ...int) (*jobspec.Job, Service, error) {
	if err := checkRunning(job); err != nil {
		return nil, Service{}, err
	}
	return replaceService(job, group.ReadModel(job), Service{}, desired, excludedPorts)
}

// replaceService replaces current, which is zero for a new service, with desired in one step. m must be read before the
// service is removed from its group, since its sidecar may be the job's last example of an unmanaged sidecar.
func replaceService(job *jobspec.Job, m group.Model, current, desired Service, excludedPorts []int) (_ *jobspec.Job, _ Service, err error) {
	if current.Name != "" && desired.Group != current.Group {
		if err := checkMovable(job, current); err != nil {
			return nil, Service{}, err
		}
		if job, err = deleteService(job, current); err != nil {
			return nil, Service{}, err
		}
		current = Service{}
	}
	if err := checkNewName(job, current, desired); err != nil {
		return nil, Service{}, err
	}
	return putService(job, m, current, desired, excludedPorts)
}

// putService writes desired into its group, replacing current unless that is zero.
func putService(job *jobspec.Job, m group.Model, current, desired Service, excludedPorts []int) (*jobspec.Job, Service, error) {
	g, err := selectGroup(job, m, desired, current.Name == "")
	if err != nil {
		return nil, Service{}, err
	}
	desired.Group = *g.Name
	edited, updated, err := selectLayout(g).putService(job, m, g, current, desired, excludedPorts)
	if err != nil {
		return nil, Service{}, err
	}
	return reconcileBaseGroupAfterServiceEdit(edited, g), updated, nil
}

// inheritUnsetFields returns desired with the instance ID of current, and with the port, group and upstream port of
// current where desired leaves them unset. A service that changes pools inherits only the instance ID.
func inheritUnsetFields(current, desired Service) Service {
	if desired.InstanceID = current.InstanceID; desired.Pool != current.Pool {
		return desired
	}
	if !current.hasHosts() {
		desired.Port = cmp.Or(desired.Port, current.Port)
	}
	if !current.Staged {
		desired.Group = cmp.Or(desired.Group, current.Group)
	}
	isSameDestination := desired.Destination == current.Destination || current.Destination.Name == ""
	if desired.Port == current.Port && desired.Group == current.Group && isSameDestination {
		desired.UpstreamPort = cmp.Or(desired.UpstreamPort, current.UpstreamPort)
	}
	return desired
}

// deleteService returns job without current, which must have been read from job.
func deleteService(job *jobspec.Job, current Service) (*jobspec.Job, error) {
	g := jobspec.FindGroup(job, current.Group)
	edited, err := selectLayout(g).removeService(job, g, current)
	if err != nil {
		return nil, err
	}
	return reconcileBaseGroupAfterServiceEdit(edited, g), nil
}

// countServices counts the managed services outside pools. Pooled services add no scheduler load.
func countServices(job *jobspec.Job) (count int) {
	for _, g := range job.TaskGroups {
		count += len(textLayout{}.indexInstanceIDs(job, g))
	}
	return count
}

// checkNewName returns a conflict if desired.Name is reserved or belongs to a service other than current, which may be
// zero.
func checkNewName(job *jobspec.Job, current, desired Service) error {
	if desired.Name == current.Name {
		return nil
	}
	c := claim.Claim{Kind: claim.Name, Name: desired.Name}
	if err := checkUnreserved(job, c); err != nil {
		return err
	}
	// Repairing an unreadable pool empties it, so the names of its services count as available.
	_, err := LookupService(job, desired.Name)
	if _, isPoolUnreadable := errors.AsType[*BrokenPoolError](err); !isPoolUnreadable && !errors.Is(err, ErrNoService) {
		return c.NewConflict(desired.Name)
	}
	return nil
}

func findFreeGroupName(job *jobspec.Job, name string) string {
	candidate := name
	for i := 2; jobspec.FindGroup(job, candidate) != nil; i++ {
		candidate = fmt.Sprintf("%s-%d", name, i)
	}
	return candidate
}
