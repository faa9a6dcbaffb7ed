package ingress

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/route"
)

// ListImportable returns the services that [LookupService] finds by name. Each element of skipped is a sentence that
// names another route of the job's Traefik tasks, and the reason that it cannot be imported.
func ListImportable(job *jobspec.Job) (services []Service, skipped []string, err error) {
	if err := checkReadable(job); err != nil {
		return nil, nil, err
	}
	all := listReadableServices(job)
	servicesByName := map[string][]Service{}
	for _, s := range all {
		servicesByName[s.Name] = append(servicesByName[s.Name], s)
	}
	for _, s := range all {
		if len(servicesByName[s.Name]) == 1 {
			services = append(services, s)
		} else if found, err := LookupService(job, s.Name); err == nil && found.Group == s.Group {
			services = append(services, s)
		} else {
			skipped = append(skipped, fmt.Sprintf("Service %q of group %q: another group has a service of that name.", s.Name, s.Group))
		}
	}
	for _, g := range job.TaskGroups {
		if err := checkPoolsReadable(job, *g.Name); err != nil {
			skipped = append(skipped, fmt.Sprintf("All of %s.", err))
		} else if !group.IsManaged(g) && group.FindTraefikTask(g) != nil {
			skipped = append(skipped, describeSkippedRoutes(g)...)
		}
	}
	return services, skipped, nil
}

// describeSkippedRoutes describes the routes of the unmanaged group g that are not services.
func describeSkippedRoutes(g *api.TaskGroup) (lines []string) {
	t, err := route.Read(g)
	if err != nil {
		return []string{fmt.Sprintf("All of group %q: %s.", *g.Name, route.Cause(err))}
	}
	routers := editor.ListRoutersByEntryPoint(t.Process)
	for _, serviceRoute := range t.Routes {
		w := t.FindComponents(Key{Name: serviceRoute.EntryPoint})
		if w.IsManaged() || w.Service().IsComplete() {
			continue
		}
		routerList := ""
		if names := routers[serviceRoute.EntryPoint]; len(names) > 0 {
			routerList = fmt.Sprintf(" (routers: %s)", strings.Join(names, ", "))
		}
		lines = append(lines, fmt.Sprintf("Entrypoint %q of group %q%s: %s.", serviceRoute.EntryPoint, *g.Name, routerList,
			w.DescribeMissing()))
	}
	for _, router := range editor.ListCatchAllRouters(t.Process) {
		lines = append(lines, fmt.Sprintf("Router %q of group %q: it names no entrypoint.", router, *g.Name))
	}
	return lines
}

// preferRunning filters found, a list of services with the same name, to the groups that are not scaled to zero. It
// returns found unchanged if every group is scaled to zero.
func preferRunning(job *jobspec.Job, found []Service) []Service {
	running := slices.DeleteFunc(slices.Clone(found), func(s Service) bool {
		return jobspec.IsScaledToZero(jobspec.FindGroup(job, s.Group))
	})
	if len(running) == 0 {
		return found
	}
	return running
}
