package rollout

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	consulapi "github.com/hashicorp/consul/api"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// A checkResult is the evaluation of one allocation's Consul checks.
type checkResult struct {
	// visible is true if Consul returned at least one check of the allocation.
	visible bool
	// blocker has reasonNone if every visible check passes. Its group and allocation are unset.
	blocker blocker
}

// evaluateChecks evaluates the checks of a against those that g defines. For a pool, it ignores the watchdog.
func evaluateChecks(c ingress.Condition, g *api.TaskGroup, a *scheduler.Allocation, current snapshot) checkResult {
	if c.Routes == nil {
		return evaluateServiceChecks(g, a, current)
	}
	if err := current.checkErrors[pool.AdminService]; err != nil {
		return checkResult{blocker: blocker{reason: reasonChecksUnreliable, readErr: err}}
	}
	result := checkResult{visible: len(filterChecks(current.checks[pool.AdminService], a)) > 0}
	if failed := listFailedChecks(a, current); failed != nil {
		result.blocker = blocker{reason: reasonCheckFailing, checkName: failed[len(failed)-1]}
	}
	return result
}

func evaluateServiceChecks(g *api.TaskGroup, a *scheduler.Allocation, current snapshot) (result checkResult) {
	expectedCounts := countChecks(g)
	for _, service := range slices.Sorted(maps.Keys(expectedCounts)) {
		if err := current.checkErrors[service]; err != nil {
			return checkResult{blocker: blocker{reason: reasonChecksUnreliable, readErr: err}}
		}
		checks := filterChecks(current.checks[service], a)
		for _, check := range checks {
			if check.Status != consulapi.HealthPassing {
				return checkResult{visible: true, blocker: blocker{reason: reasonCheckFailing, checkName: check.Name}}
			}
		}
		if len(checks) > 0 && len(checks) < expectedCounts[service] {
			return checkResult{visible: true, blocker: blocker{reason: reasonChecksIncomplete, serviceName: service}}
		}
		result.visible = result.visible || len(checks) > 0
	}
	return result
}

// listFailedChecks returns the names of the failing checks of a, excluding the watchdog.
func listFailedChecks(a *scheduler.Allocation, current snapshot) (names []string) {
	for _, check := range filterChecks(current.checks[pool.AdminService], a) {
		if check.Status != consulapi.HealthPassing && pool.IsHealthCheck(check.Name) {
			names = append(names, check.Name)
		}
	}
	return names
}

// filterChecks returns the checks that belong to a. Nomad includes the allocation ID in each Consul service ID.
func filterChecks(checks consulapi.HealthChecks, a *scheduler.Allocation) (matching consulapi.HealthChecks) {
	for _, check := range checks {
		if strings.Contains(check.ServiceID, a.ID) {
			matching = append(matching, check)
		}
	}
	return matching
}

// countChecks returns the number of Consul checks that g defines, by service name. g may be nil.
func countChecks(g *api.TaskGroup) map[string]int {
	counts := map[string]int{}
	for _, s := range jobspec.ListServices(cmp.Or(g, &api.TaskGroup{})) {
		if len(s.Checks) > 0 && s.Provider != jobspec.NomadProvider {
			counts[s.Name] += len(s.Checks)
		}
	}
	return counts
}
