package ingress

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestAddService_RoundTrip(t *testing.T) {
	t.Parallel()
	expected := newServiceWithAllOptions("web")
	expected.Destination = jobspec.Destination{Name: "shop", Namespace: "sales", Partition: "eu", Peer: "partner"}
	job, got, err := AddService(newTestJob(t, group.DefaultSettings()), expected)
	requireNoError(t, err)

	expected.Group, expected.EntryPoint, expected.ConsulService = "web", "web", "traefik-web"
	assertEqual(t, "the added service", got, expected)
	assertEqual(t, "the service found by name", mustLookup(t, job, "web"), expected)
}

func TestAddService_DefaultGroupIsNew(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("a", 0).withGroup("db"), newTCPService("b", 0).withGroup("db-2"),
		newTCPService("db", 0), newTCPService("traefik", 0), newTCPService("c", 0).withGroup("db"))
	assertEqual(t, "groups", listGroupNames(job), []string{"traefik", "db", "db-2", "db-3", "traefik-2"})
}

func TestDeleteService_RemovesEmptyGroupExceptBase(t *testing.T) {
	t.Parallel()
	empty := newTestJob(t, group.DefaultSettings())
	job := mustAddServices(t, empty, newTCPService("a", 0), newTCPService("b", 0).withGroup("a"),
		newTCPService("c", 0).withGroup("traefik"))
	job = mustRemoveService(t, job, "a")
	assertEqual(t, "groups", listGroupNames(job), []string{"traefik", "a"})
	assertEqualJSON(t, "the job", mustRemoveService(t, mustRemoveService(t, job, "b"), "c").TaskGroups[0].Tasks, empty.TaskGroups[0].Tasks)
	assertEqual(t, "groups", listGroupNames(mustRemoveService(t, job, "b")), []string{"traefik"})
}

func TestDeleteService_SharedDestination(t *testing.T) {
	t.Parallel()
	second := newTCPService("second", 4000).withGroup("db")
	second.Destination.Name = "db"
	job := newTestJob(t, group.DefaultSettings(), newTCPService("db", 3000), second)
	for removedName, remainingName := range map[string]string{"db": "second", "second": "db"} {
		assertEqual(t, remainingName, mustLookup(t, mustRemoveService(t, job, removedName), remainingName),
			mustLookup(t, job, remainingName))
	}
}

func TestUpdateService_RenamePreservesPortsGroupAndInstanceID(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("old", 0))
	previous := mustLookup(t, job, "old")
	job, got, err := applyServiceUpdate(job, previous, Service{
		Name: "new", Route: Route{Destination: previous.Destination, Protocol: traefik.TCP},
	})
	requireNoError(t, err)

	expected := previous
	expected.Name, expected.EntryPoint, expected.ConsulService = "new", "new", "traefik-new"
	assertEqual(t, "the service", got, expected)
	assertEqual(t, "services", listServiceNames(t, job), []string{"new"})

	found, err := FindService(job, previous.Key())
	requireNoError(t, err)
	assertEqual(t, "the service found by its previous key", found, expected)
}

func TestUpdateService_NoOpReturnsSameJob(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newServiceWithAllOptions("web"))
	job.Stop = new(true)
	edited := mustEditService(t, job, "web", func(s *Service) {
		s.Port, s.UpstreamPort, s.Group, s.InstanceID = 0, 0, "", ""
		s.AllowedCIDRs = []string{s.AllowedCIDRs[1], s.AllowedCIDRs[0]}
	})
	if edited != job {
		t.Error("got an edited job, expected the same job")
	}
}

func TestFindService_InstanceIDMismatch(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		current, known string
		expected       error
	}{{"a", "a", nil}, {"b", "a", ErrReplaced}, {"b", "", ErrReplaced}, {"", "a", nil}, {"", "", nil}} {
		s := newTCPService("db", 0)
		s.InstanceID = c.current
		if _, err := FindService(newTestJob(t, group.DefaultSettings(), s), Key{Name: "db", InstanceID: c.known}); !errors.Is(err,
			c.expected) {
			t.Errorf("instance ID %q in the job and %q in the key: got %v, expected %v", c.current, c.known, err, c.expected)
		}
	}
}

func TestServiceName_RejectsDuplicate(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("a", 0), newTCPService("b", 0))
	_, _, err := AddService(job, newTCPService("a", 0))
	assertEqual(t, "an addition", requireErrorAs[*claim.ConflictError](t, err).Name, "a")
	for _, taskGroup := range []string{"b", "elsewhere"} {
		_, err = tryEditService(t, job, "b", func(s *Service) { s.Name, s.Group = "a", taskGroup })
		assertEqual(t, "a rename", requireErrorAs[*claim.ConflictError](t, err).Name, "a")
	}
}

func TestAddService_RejectsMissingStoppedOrBatchJob(t *testing.T) {
	t.Parallel()
	stopped := newTestJob(t, group.DefaultSettings(), newTCPService("db", 0))
	stopped.Stop = new(true)
	for job, expected := range map[*jobspec.Job]error{nil: ErrNoJob, stopped: ErrStopped} {
		if _, _, err := AddService(job, newTCPService("web", 0)); !errors.Is(err, expected) {
			t.Errorf("got %v, expected %v", err, expected)
		}
	}
	if job := mustRemoveService(t, stopped, "db"); !*job.Stop {
		t.Error("got a running job after a removal, expected it to stay stopped")
	}

	batch := newTestJob(t, group.DefaultSettings())
	batch.Type = new(api.JobTypeBatch)
	_, _, err := AddService(batch, newTCPService("web", 0))
	assertEqual(t, "cause", requireErrorAs[*UnsupportedError](t, err).Cause, "it is of type batch")
}

func TestJobFormat_RejectsNewerVersion(t *testing.T) {
	t.Parallel()
	job := editGroupManually(newTestJob(t, group.DefaultSettings(), newTCPService("db", 0)), "db", func(g *api.TaskGroup) {
		group.FindAdminService(g).Meta[jobspec.MetaFormat] = "5"
	})
	_, err := LookupService(job, "db")
	assertEqual(t, "next step", requireErrorAs[*UnsupportedError](t, err).NextStep, "Upgrade the provider.")
	_, _, err = AddService(job, newTCPService("web", 0))
	assertEqual(t, "next step", requireErrorAs[*UnsupportedError](t, err).NextStep, "Upgrade the provider.")
}

func TestAddService_ServiceLimit(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("db", 0))
	for len(job.TaskGroups) <= MaxServices {
		job.TaskGroups = append(job.TaskGroups, job.TaskGroups[1])
	}
	if _, _, err := AddService(job, newTCPService("web", 0)); !errors.Is(err, ErrServiceLimit) {
		t.Errorf("got %v, expected %v", err, ErrServiceLimit)
	}
}

func TestUpdateService_RestartsListInterruptedServices(t *testing.T) {
	t.Parallel()
	shared := []Restart{{Group: "shared", Services: []string{"b"}}}
	for _, c := range []struct {
		name, service string
		settings      group.Settings
		edit          func(*Service)
		expected      []Restart
	}{
		{"a port in a group of its own", "alone", group.DefaultSettings(), func(s *Service) { s.Port = 1234 }, nil},
		{"a port in a shared group", "a", group.DefaultSettings(), func(s *Service) { s.Port = 1234 }, shared},
		{"a timeout", "a", group.DefaultSettings(), func(s *Service) { s.Protocol, s.ReadTimeout = traefik.HTTP, time.Minute }, shared},
		{"leaving", "a", group.DefaultSettings(), func(s *Service) { s.Group = "new" }, shared},
		{
			"joining", "alone", group.DefaultSettings(), func(s *Service) { s.Group = "shared" }, []Restart{
				{Group: "shared", Services: []string{"a", "b"}},
			},
		},
		{"Envoy's destination", "a", group.DefaultSettings(), func(s *Service) { s.Destination.Name = "other" }, nil},
		{"the built-in proxy's destination", "a", newBuiltinProxySettings(), func(s *Service) { s.Destination.Name = "other" }, shared},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			job := registerJob(t, newTestJob(t, c.settings, newTCPService("alone", 0), newTCPService("a", 0).withGroup("shared"),
				newTCPService("b", 0).withGroup("shared")))
			desired := mustLookup(t, job, c.service)
			key := desired.Key()
			c.edit(&desired)
			got, err := UpdateService(key, desired)(job, Attempt{CanRollBack: true})
			requireNoError(t, err)
			assertEqual(t, "restarts", got.Restarts, c.expected)
		})
	}
}

func TestCheckName_ErrorNamesRule(t *testing.T) {
	t.Parallel()
	for name, rule := range map[string]string{
		"a-b": "", "traefik": "", "metrics": "", "0": "", strings.Repeat("a", 55): "",
		"": "lower-case", "a_b": "lower-case", "Db": "lower-case", "a.b": "lower-case", "a-": "lower-case", "a\n": "lower-case",
		strings.Repeat("a", 56): "at most 55", "connect-proxy-a": "sidecars", "a-sidecar-proxy": "sidecars", "sidecar-proxy": "sidecars",
	} {
		if err := CheckName(name); (err == nil) != (rule == "") || err != nil && !strings.Contains(err.Error(), rule) {
			t.Errorf("%q: got %v, expected %q", name, err, rule)
		}
	}
}

func TestCheckText_RejectsSyntaxCharacters(t *testing.T) {
	t.Parallel()
	for _, value := range []string{"", " a", `a"b`, "a'b", "a`b", `a\b`, "a\nb", "a\x00", "{{ key }}", "${node.class}", "%{ if }"} {
		if CheckText(value) == nil || CheckWord(value) == nil {
			t.Errorf("%q: got no error, expected a rejection", value)
		}
	}
	requireNoError(t, CheckText("/opt/my tools/traefik"))
	requireNoError(t, CheckWord("mirror.example:5000/traefik@sha256:0a"))
	if CheckWord("two words") == nil {
		t.Error("got no error for a value with a space, expected a rejection")
	}
}
