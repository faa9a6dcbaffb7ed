package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// The generators use few names and adjacent or boundary ports, so that collisions are frequent.
var (
	nameGenerator  = rapid.SampledFrom([]string{"a", "a-2", "b", "traefik", "http", "true", "1"})
	groupGenerator = rapid.SampledFrom([]string{"", "", "a", "shared", "shared", "traefik"})
	portGenerator  = rapid.SampledFrom([]int{0, 0, 80, 3000, 3001, 3002, 4000, 8079, 8080, 18999, 19001, group.AdminPort, 61000, 65535})
	cidrGenerator  = rapid.SampledFrom([][]string{nil, nil, {"10.0.0.0/8"}, {"2001:db8::/32", "192.0.2.1"}})
)

func drawService(t *rapid.T) Service {
	s := Service{Name: nameGenerator.Draw(t, "name"), Group: groupGenerator.Draw(t, "group")}
	s.Listener = Listener{
		Port: portGenerator.Draw(t, "port"), TrustedCIDRs: cidrGenerator.Draw(t, "trusted"),
		HostNetwork: rapid.SampledFrom([]string{"", "public"}).Draw(t, "host network"),
	}
	s.Route = Route{
		UpstreamPort: rapid.SampledFrom([]int{0, 0, 0, 3000, 3001, 61000}).Draw(t, "upstream port"),
		Destination: jobspec.Destination{
			Name: nameGenerator.Draw(t, "destination"), Peer: rapid.SampledFrom([]string{"", "p"}).Draw(t, "peer"),
		},
		Protocol:     rapid.SampledFrom([]traefik.Protocol{traefik.TCP, traefik.HTTP}).Draw(t, "protocol"),
		AllowedCIDRs: cidrGenerator.Draw(t, "allowed"),
	}
	if s.Protocol == traefik.HTTP {
		s.ReadTimeout = rapid.SampledFrom([]time.Duration{0, time.Minute}).Draw(t, "read timeout")
	}
	return s
}

// jobModel holds a job and the services that it is expected to contain.
type jobModel struct {
	job     *jobspec.Job
	written map[string]Service
}

// applyRandomEdit adds, updates or removes a service. A conflict is the only allowed error.
func (h *jobModel) applyRandomEdit(t *rapid.T) {
	defer snapshotJob(t, h.job)()
	desired := drawService(t)
	current, exists := h.written[nameGenerator.Draw(t, "target")]

	var edited *jobspec.Job
	var got Service
	var err error
	switch {
	case !exists:
		desired.InstanceID = rapid.StringMatching(`[a-f]{16}`).Draw(t, "id") + desired.Name
		edited, got, err = AddService(h.job, desired)
	case rapid.Bool().Draw(t, "keep"):
		desired.Name = cmp.Or(rapid.SampledFrom([]string{current.Name, ""}).Draw(t, "rename"), desired.Name)
		edited, got, err = applyServiceUpdate(h.job, current, desired)
		desired = inheritUnsetFields(current, desired)
	default:
		edited, err = deleteService(h.job, current)
	}
	if err != nil {
		if !h.isActualConflict(err, current, desired) {
			t.Fatalf("got %v, expected success or a conflict", err)
		}
		return
	}

	delete(h.written, current.Name)
	if got.Name != "" {
		desired.Port = cmp.Or(desired.Port, got.Port)
		desired.UpstreamPort = cmp.Or(desired.UpstreamPort, got.UpstreamPort)
		desired.Group = cmp.Or(desired.Group, got.Group)
		if !got.IsComplete() || !got.Equal(desired) {
			t.Fatalf("got %+v, expected %+v", got, desired)
		}
		h.written[got.Name] = got
	}
	for _, g := range h.job.TaskGroups {
		if *g.Name != current.Group && *g.Name != got.Group {
			assertEqualJSON(t, "a group that the edit does not name", jobspec.FindGroup(edited, *g.Name), g)
		}
	}
	h.job = edited
}

// isActualConflict reports whether err is an expected peer error, or names a claim that another service holds.
func (h *jobModel) isActualConflict(err error, current, desired Service) bool {
	if e, ok := errors.AsType[*PeerError](err); ok {
		return desired.Destination.Peer != "" && e.Destination == desired.Destination
	}
	e, ok := errors.AsType[*claim.ConflictError](err)
	others := slices.DeleteFunc(slices.Collect(maps.Values(h.written)), func(s Service) bool { return s.Name == current.Name })
	return ok && slices.ContainsFunc(others, func(other Service) bool {
		if e.Kind == claim.Port {
			return other.Port == desired.Port && e.Service == other.Name
		}
		if e.Kind == claim.UpstreamPort && other.Group == desired.Group {
			return desired.UpstreamPort == other.UpstreamPort ||
				desired.UpstreamPort == jobspec.FindStaticPort(jobspec.FindGroup(h.job, other.Group), other.Name).To
		}
		return e.Kind == claim.Name && other.Name == desired.Name
	})
}

func (h *jobModel) checkInvariants(t *rapid.T) {
	listed, err := ListServices(h.job)
	requireNoError(t, err)
	assertEqual(t, "services", listed, slices.SortedFunc(maps.Values(h.written), func(a, b Service) int {
		return cmp.Compare(a.Name, b.Name)
	}))

	var static []string
	for _, g := range h.job.TaskGroups {
		namespacePorts := editor.ListListenPorts(detect.LoadProcess(g, group.FindTraefikTask(g)))
		for _, s := range g.Services {
			for _, u := range jobspec.ListUpstreams(s) {
				namespacePorts = append(namespacePorts, u.LocalBindPort)
			}
		}
		for _, p := range jobspec.ListStaticPorts(g) {
			static = append(static, fmt.Sprint(p.HostNetwork, ":", p.Value))
		}
		count := len(listGroupServices(h.job, g))
		assertEqual(t, "distinct ports inside "+*g.Name, countDistinct(namespacePorts), 1+2*count)
		if count == 0 && !group.IsBase(g) {
			t.Errorf("got empty group %s, expected it to be removed", *g.Name)
		}
	}
	assertEqual(t, "static ports", []int{len(static), countDistinct(static)}, []int{len(h.written), len(h.written)})
}

func countDistinct[T int | string](ports []T) int {
	return len(sets.Sorted(ports))
}

func TestServiceEdits_RandomSequencePreservesInvariants(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		settings := rapid.SampledFrom([]group.Settings{group.DefaultSettings(), newBuiltinProxySettings()}).Draw(t, "settings")
		settings.PortRange = group.PortRange{From: 2998, To: 3006}
		empty := newTestJob(t, settings)
		h := jobModel{job: empty, written: map[string]Service{}}
		for range rapid.IntRange(4, 16).Draw(t, "steps") {
			h.applyRandomEdit(t)
			h.checkInvariants(t)
		}

		for _, name := range slices.Sorted(maps.Keys(h.written)) {
			s, err := FindService(h.job, h.written[name].Key())
			requireNoError(t, err)
			assertEqual(t, "a service found by its key", s, h.written[name])
			h.job = mustRemoveService(t, h.job, name)
		}
		assertEqual(t, "groups at the end", listGroupNames(h.job), listGroupNames(empty))
		assertEqualJSON(t, "tasks at the end", h.job.TaskGroups[0].Tasks, empty.TaskGroups[0].Tasks)
	})
}
