package ingress

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// replaceTemplateRegexp returns a manual edit that replaces pattern in a group's Traefik templates.
func replaceTemplateRegexp(pattern, replacement string) func(*api.TaskGroup) {
	return func(g *api.TaskGroup) {
		for _, template := range group.FindTraefikTask(g).Templates {
			*template.EmbeddedTmpl = regexp.MustCompile(pattern).ReplaceAllString(*template.EmbeddedTmpl, replacement)
		}
	}
}

// removeTables returns a manual edit that removes the TOML tables whose names start with prefix.
func removeTables(prefix string) func(*api.TaskGroup) {
	return replaceTemplateRegexp(`(?m)^ *\[+`+regexp.QuoteMeta(prefix)+`\b.*\n( *\w.*\n)*`, "")
}

func findConsulService(g *api.TaskGroup, name string) *api.Service {
	return jobspec.FindFirst(g.Services, func(s *api.Service) bool { return s.Name == group.ConsulName(name) })
}

// driftCases are manual edits of service "web", each with its expected effect on the service as read.
var driftCases = map[string]struct {
	edit        func(*api.TaskGroup)
	setExpected func(*Service)
}{
	"port removed":         {func(g *api.TaskGroup) { jobspec.RemovePort(g, "web") }, func(s *Service) { s.Port, s.HostNetwork = 0, "" }},
	"port changed":         {func(g *api.TaskGroup) { jobspec.FindStaticPort(g, "web").Value = 99 }, func(s *Service) { s.Port = 99 }},
	"port mapping changed": {func(g *api.TaskGroup) { jobspec.FindStaticPort(g, "web").To = 99 }, func(s *Service) { s.EntryPoint = "" }},
	"entrypoint removed": {
		removeTables("entryPoints.web"), func(s *Service) { s.EntryPoint, s.ReadTimeout, s.TrustedCIDRs = "", 0, nil },
	},
	"entrypoint moved":   {replaceTemplateRegexp(`:8443`, ":99"), func(s *Service) { s.EntryPoint = "" }},
	"timeout changed":    {replaceTemplateRegexp(`1m30s`, "1ns"), func(s *Service) { s.ReadTimeout = 1 }},
	"router removed":     {removeTables("http.routers.web"), func(s *Service) { s.Protocol, s.ReadTimeout, s.AllowedCIDRs = "", 0, nil }},
	"server removed":     {removeTables("http.services.web"), func(s *Service) { s.Protocol = "" }},
	"server changed":     {replaceTemplateRegexp(`:9443`, ":99"), func(s *Service) { s.Protocol = "" }},
	"allow list removed": {removeTables("http.middlewares.web_allowed"), func(s *Service) { s.AllowedCIDRs = nil }},
	"upstream removed": {
		func(g *api.TaskGroup) { findConsulService(g, "web").Connect.SidecarService.Proxy = nil },
		func(s *Service) { s.Destination = jobspec.Destination{} },
	},
	"upstream moved": {
		func(g *api.TaskGroup) { jobspec.ListUpstreams(findConsulService(g, "web"))[0].LocalBindPort = 99 },
		func(s *Service) { s.UpstreamPort, s.Protocol = 99, "" },
	},
	"destination changed": {
		func(g *api.TaskGroup) {
			jobspec.ListUpstreams(findConsulService(g, "web"))[0].DestinationName = "other"
		},
		func(s *Service) { s.Destination.Name = "other" },
	},
	"sidecar removed": {
		func(g *api.TaskGroup) { findConsulService(g, "web").Connect = nil },
		func(s *Service) { s.Destination = jobspec.Destination{} },
	},
	"Consul service removed": {
		func(g *api.TaskGroup) {
			g.Services = slices.DeleteFunc(g.Services, func(s *api.Service) bool { return s.Name == "traefik-web" })
		},
		func(s *Service) { s.Destination, s.ConsulService, s.InstanceID = jobspec.Destination{}, "", "" },
	},
}

func TestDrift_DetectedRestoredAndRemoved(t *testing.T) {
	t.Parallel()
	withoutPool := newTestJob(t, group.DefaultSettings(), newTCPService("db", 5432))
	intact := mustAddServices(t, withoutPool, newServiceWithAllOptions("web").withGroup("db"))
	written, sibling := mustLookup(t, intact, "web"), mustLookup(t, intact, "db")

	for name, d := range driftCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := editGroupManually(intact, "db", d.edit)
			defer snapshotJob(t, job)()
			current, err := FindService(job, written.Key())
			requireNoError(t, err)
			expected := written
			d.setExpected(&expected)
			assertEqual(t, "the drifted service", current, expected)

			restored, got, err := applyServiceUpdate(job, current, written)
			requireNoError(t, err)
			expected, expected.InstanceID = written, current.InstanceID
			assertEqual(t, "the restored service", got, expected)
			assertEqual(t, "the sibling service", mustLookup(t, restored, "db"), sibling)

			removed, err := deleteService(job, current)
			requireNoError(t, err)
			remaining := string(jobspec.Encode(jobspec.FindGroup(removed, "db")))
			if regexp.MustCompile(`\bweb|443`).MatchString(remaining) {
				t.Errorf("got %s, expected no part of the removed service", remaining)
			}
			assertEqual(t, "the sibling service", mustLookup(t, removed, "db"), sibling)
		})
	}
}

func TestFindService_MissingGroup(t *testing.T) {
	t.Parallel()
	key := mustLookup(t, newTestJob(t, group.DefaultSettings(), newTCPService("db", 0)), "db").Key()
	if _, err := FindService(newTestJob(t, group.DefaultSettings(), newTCPService("db-2", 0).withGroup("db")), key); !errors.Is(err,
		ErrNoService) {
		t.Errorf("got %v, expected %v", err, ErrNoService)
	}
}

func TestLookupService_InvalidTemplateErrorOmitsContent(t *testing.T) {
	t.Parallel()
	job := editGroupManually(newTestJob(t, group.DefaultSettings(), newTCPService("db", 0), newTCPService("web", 0)), "db",
		replaceTemplateRegexp(`\[global\]`, "token = hunter2 ["))
	_, err := LookupService(job, "db")
	if requireErrorAs[*group.Error](t, err).Group != "db" || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got error %q, expected it to name group db and omit the template content", err)
	}
	assertEqual(t, "services", listServiceNames(t, mustAddServices(t, job, newTCPService("new", 0))), []string{"db", "new", "web"})
}
