package acceptance

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// formatPool returns an ingress_pool block for an existing job. Its consul_service is unique within a shared cluster.
// It has a sidecar unless attributes set direct.
func (s *testJob) formatPool(name string, attributes ...string) string {
	if !slices.ContainsFunc(attributes, func(attribute string) bool { return strings.Contains(attribute, "direct = ") }) {
		attributes = append(slices.Clone(attributes), "direct = false")
	}
	return s.formatResource("ingress_pool", name,
		fmt.Sprintf("job = %q\nname = %q\nconsul_service = %q", s.job, name, s.formatPoolIdentity(name)), attributes)
}

// formatPoolIdentity returns the consul_service that formatPool sets for pool.
func (s *testJob) formatPoolIdentity(pool string) string { return s.job + "-" + pool }

// formatPooledService returns an ingress_service block for an existing pool.
func (s *testJob) formatPooledService(pool, name string, attributes ...string) string {
	return s.formatResource("ingress_service", name, fmt.Sprintf("job = %q\npool = %q\nname = %q", s.job, pool, name), attributes)
}

// useDedicatedPortRange allocates a port range, so that spare ports do not collide with those of other tests.
func useDedicatedPortRange(s *group.Settings) {
	s.PortRange.From, s.PortRange.To = fixture.AllocatePortRange(4)
}

func formatPort(port int) string { return fmt.Sprint("port = ", port) }

func formatDestination(backend string) string { return fmt.Sprintf("destination = %q", backend) }

func formatPorts(ports ...int) string {
	return "ports = " + strings.ReplaceAll(fmt.Sprint(ports), " ", ", ")
}

// readService returns the named service as it is currently stored in the job.
func (s *testJob) readService(name string) ingress.Service {
	s.t.Helper()
	service, err := ingress.LookupService(s.readJob(), name)
	fixture.NoError(s.t, err)
	return service
}

// allowPool creates an intention that allows the pool "main" to connect to every backend.
func (s *testJob) allowPool() {
	s.t.Helper()
	_, _, err := s.Consul.ConfigEntries().Set(&consul.ServiceIntentionsConfigEntry{
		Kind: consul.ServiceIntentions, Name: "*",
		Sources: []*consul.SourceIntention{{Name: s.formatPoolIdentity("main"), Action: consul.IntentionActionAllow}},
	}, nil)
	fixture.NoError(s.t, err)
}

// listPoolAllocations returns all allocations of the pool "main", including stopped ones.
func (s *testJob) listPoolAllocations() (list []*nomad.AllocationListStub) {
	s.t.Helper()
	all, _, err := s.Nomad.Jobs().Allocations(s.job, true, nil)
	fixture.NoError(s.t, err)
	for _, a := range all {
		if a.TaskGroup == pool.GroupName("main") {
			list = append(list, a)
		}
	}
	return list
}

// requireNoRestart fails the test if action replaces an allocation of the pool "main" or restarts one of its tasks.
func (s *testJob) requireNoRestart(action func()) {
	s.t.Helper()
	getRestartCounts := func() map[string]uint64 {
		counts := map[string]uint64{}
		for _, a := range s.listPoolAllocations() {
			for task, state := range a.TaskStates {
				counts[fmt.Sprint(a.ID, " ", a.DesiredStatus, " ", task)] = state.Restarts
			}
		}
		return counts
	}
	before := getRestartCounts()
	if action(); !maps.Equal(getRestartCounts(), before) {
		s.t.Fatalf("got the pool's restart counts %v, expected %v", getRestartCounts(), before)
	}
}

// editPoolManually modifies the named pool's task group through the Nomad API, outside Terraform.
func (s *testJob) editPoolManually(name string, edit func(*nomad.TaskGroup)) {
	s.t.Helper()
	s.editJobManually(func(job *nomad.Job) { edit(job.LookupTaskGroup(pool.GroupName(name))) })
}
