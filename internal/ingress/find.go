package ingress

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/route"
)

// FindService reads the service identified by key. It returns [ErrReplaced] if the service has a different instance ID,
// and a [group.Error] if its group is unreadable; for a managed service, the readable fields accompany that error. It
// returns a [BrokenPoolError] if the service may be in a pool whose state is unreadable.
func FindService(job *jobspec.Job, key Key) (Service, error) {
	s, err := findService(job, key)
	if s.InstanceID != "" && s.InstanceID != key.InstanceID {
		return s, ErrReplaced
	}
	return s, err
}

// LookupService reads a managed or unmanaged service by name. The name of an unmanaged service is its entrypoint name
// or its port label.
func LookupService(job *jobspec.Job, name string) (Service, error) {
	return findService(job, Key{Name: name})
}

func findService(job *jobspec.Job, key Key) (Service, error) {
	if err := checkReadable(job); err != nil {
		return Service{}, err
	}
	if s, moving := findMovingService(job, key); moving {
		return s, nil
	}
	if g, name := findManagedService(job, key); g != nil {
		key.Name = name
		return selectLayout(g).readService(job, g, key)
	}

	var found []Service
	notFoundErr := ErrNoService
	for _, g := range job.TaskGroups {
		isKeyGroup := *g.Name == key.Group
		if isReservation(g) || isPool(g) || !isKeyGroup && !mayHaveService(g, key.Name) {
			continue
		}
		w, err := route.FindComponents(g, key)
		switch {
		case err != nil && isKeyGroup:
			return Service{}, err
		case err != nil:
			notFoundErr = &NotMeshError{Name: key.Name, Group: *g.Name, Missing: route.Cause(err).Error()}
		case w.Name != key.Name || w.IsEmpty():
		case isKeyGroup:
			return convertTracedService(w), nil
		case w.Service().IsComplete():
			found = append(found, convertTracedService(w))
		default:
			notFoundErr = &NotMeshError{Name: key.Name, Group: *g.Name, Missing: w.DescribeMissing()}
		}
	}
	switch found = preferRunning(job, found); len(found) {
	case 0:
		return Service{}, cmp.Or(checkPoolsReadable(job, key.Group), notFoundErr)
	case 1:
		return found[0], nil
	}
	ambiguous := &AmbiguousError{Name: key.Name}
	for _, s := range found {
		ambiguous.Groups = append(ambiguous.Groups, s.Group)
	}
	return Service{}, ambiguous
}

// checkPoolsReadable returns a [BrokenPoolError] if group is a pool with unreadable state. If group is "", it checks
// every pool.
func checkPoolsReadable(job *jobspec.Job, group string) error {
	for _, g := range job.TaskGroups {
		if isPool(g) && (group == "" || group == *g.Name) {
			if p := readPool(job, g); p.Unreadable != nil {
				return &BrokenPoolError{Pool: p.Name, Cause: p.Unreadable}
			}
		}
	}
	return nil
}

// mayHaveService reports whether the Traefik of g may have a service called name. It avoids parsing the templates of
// most groups.
func mayHaveService(g *api.TaskGroup, name string) bool {
	task := group.FindTraefikTask(g)
	return task != nil && detect.MayHaveEntryPoint(g, task, name)
}

// findManagedService returns the group and the name of the managed service that matches key. The instance ID takes
// precedence over the name, since a run may have written a rename and been killed before it saved its state.
func findManagedService(job *jobspec.Job, key Key) (group *api.TaskGroup, name string) {
	// Fast path: during a refresh, nearly every service is still in key.Group or key.Pool.
	if g := jobspec.FindGroup(job, key.Group); g != nil && key.InstanceID != "" &&
		selectLayout(g).indexInstanceIDs(job, g)[key.Name] == key.InstanceID {
		return g, key.Name
	}
	if g := findPoolGroup(job, key.Pool); g != nil && key.InstanceID != "" {
		if s, _ := readPool(job, g).Service(key.Name); s.InstanceID == key.InstanceID {
			return g, key.Name
		}
	}
	for _, g := range job.TaskGroups {
		for serviceName, instanceID := range selectLayout(g).indexInstanceIDs(job, g) {
			if key.InstanceID != "" && instanceID == key.InstanceID {
				return g, serviceName
			}
			if serviceName == key.Name {
				group, name = g, serviceName
			}
		}
	}
	return group, name
}

// ListServices returns the managed services and the complete unmanaged services, sorted by name. If a pool's state is
// unreadable, it returns the remaining services together with a [BrokenPoolError].
func ListServices(job *jobspec.Job) ([]Service, error) {
	if err := checkReadable(job); err != nil {
		return nil, err
	}
	return listReadableServices(job), checkPoolsReadable(job, "")
}

func listReadableServices(job *jobspec.Job) (all []Service) {
	for _, g := range job.TaskGroups {
		all = append(all, listGroupServices(job, g)...)
	}
	all = slices.DeleteFunc(all, func(s Service) bool { return isSourceCopy(job, s) })
	slices.SortStableFunc(all, func(a, b Service) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
