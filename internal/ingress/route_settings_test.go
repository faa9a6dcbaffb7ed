package ingress

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/route"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func newHTTPService(name string, port int) Service {
	s := newTCPService(name, port)
	s.Protocol = traefik.HTTP
	return s
}

func readTraefikText(job *jobspec.Job, taskGroup string) string {
	var text strings.Builder
	for _, template := range group.FindTraefikTask(jobspec.FindGroup(job, taskGroup)).Templates {
		text.WriteString(*template.EmbeddedTmpl)
	}
	return text.String()
}

func replaceTemplateText(pairs ...string) func(*api.TaskGroup) {
	return func(g *api.TaskGroup) {
		for _, template := range group.FindTraefikTask(g).Templates {
			*template.EmbeddedTmpl = strings.NewReplacer(pairs...).Replace(*template.EmbeddedTmpl)
		}
	}
}

func TestRouteSettings_GRPCAndForwardedHeadersRoundTrip(t *testing.T) {
	plain := newTestJob(t, group.DefaultSettings(), newHTTPService("api", 3000), newHTTPService("other", 3100).withGroup("api"))
	job := mustEditService(t, plain, "api", func(s *Service) { s.Protocol, s.ForwardedCIDRs = traefik.GRPC, []string{"10.0.0.0/8"} })
	for _, edit := range []func(*Service){
		func(s *Service) { s.Name = "renamed" },
		func(s *Service) { s.Group = "elsewhere" },
		func(s *Service) { s.Port = 3200 },
	} {
		desired := mustLookup(t, job, "api")
		edit(&desired)
		got := mustLookup(t, mustEditService(t, job, "api", edit), desired.Name)
		assertEqual(t, "the protocol", got.Protocol, traefik.GRPC)
		assertEqual(t, "the load balancers", got.ForwardedCIDRs, []string{"10.0.0.0/8"})
	}
	assertEqual(t, "the sibling service", mustLookup(t, job, "other"), mustLookup(t, plain, "other"))
	assertEqualJSON(t, "changed back",
		mustEditService(t, job, "api", func(s *Service) { s.Protocol, s.ForwardedCIDRs = traefik.HTTP, nil }), plain)
	assertEqualJSON(t, "removed", mustRemoveService(t, job, "api"), mustRemoveService(t, plain, "api"))
}

func TestDrift_MissingGRPCSetting(t *testing.T) {
	desired := newHTTPService("api", 3000)
	desired.Protocol = traefik.GRPC
	job := newTestJob(t, group.DefaultSettings(), desired)
	for _, edit := range [][]string{{"h2c://", "http://"}, {`readTimeout = "0s"`, `readTimeout = "9s"`}} {
		drifted := editGroupManually(job, "api", replaceTemplateText(edit...))
		assertEqual(t, "the protocol", mustLookup(t, drifted, "api").Protocol, traefik.HTTP)
		assertEqualJSON(t, "restored", mustEditService(t, drifted, "api", func(s *Service) { s.Protocol, s.ReadTimeout = traefik.GRPC, 0 }),
			job)
	}
}

func TestRouteSettings_ManualH2CAndForwardedHeadersStayUnmanaged(t *testing.T) {
	plain := newTestJob(t, group.DefaultSettings(), newHTTPService("api", 3000))
	written := []string{"h2c://", "forwardedHeaders.trustedIPs = ['10.0.0.0/8']", "transport.respondingTimeouts.readTimeout = 0"}
	job := editGroupManually(plain, "api",
		replaceTemplateText("http://", written[0], "[entryPoints.api]\n", "[entryPoints.api]\n"+written[1]+"\n"+written[2]+"\n"))
	assertEqual(t, "the service", mustLookup(t, job, "api"), mustLookup(t, plain, "api"))

	changed := readTraefikText(mustEditService(t, job, "api", func(s *Service) { s.Port = 3100 }), "api")
	timed := readTraefikText(mustEditService(t, job, "api", func(s *Service) { s.ReadTimeout = time.Hour }), "api")
	for i, text := range written {
		if !strings.Contains(changed, text) || i < 2 && !strings.Contains(timed, text) {
			t.Errorf("expected %s to be preserved, got:\n%s\n%s", text, changed, timed)
		}
	}

	_, err := tryEditService(t, job, "api", func(s *Service) { s.Group = "elsewhere" })
	if err == nil || !strings.Contains(err.Error(), "HTTP/2 to its backend and load balancers whose forwarded headers") {
		t.Errorf("got %v, expected an error that names both settings", err)
	}
}

func TestUnmanagedSidecar_HasFormatOnlyWithManagedSettings(t *testing.T) {
	original := runUnmanagedJob(t, "one-sidecar")
	setForwardedCIDRs := func(job *jobspec.Job, cidrs ...string) *jobspec.Job {
		return registerJob(t, mustEditService(t, job, "graphs", func(s *Service) { s.ForwardedCIDRs = cidrs }))
	}
	job := setForwardedCIDRs(original, "10.0.0.0/8")
	assertEqual(t, "has a format", jobspec.HasManagedService(job), true)
	assertEqual(t, "has a format after removing another route", jobspec.HasManagedService(mustRemoveService(t, job, "pg")), true)
	assertEqual(t, "has a format after removing the route", jobspec.HasManagedService(mustRemoveService(t, job, "graphs")), false)
	assertEqualJSON(t, "changed back", setForwardedCIDRs(job).TaskGroups, original.TaskGroups)

	fullMetadata := editGroupManually(original, "proxy", func(g *api.TaskGroup) {
		group.FindUnmanagedSidecar(g).Meta = map[string]string{}
		for i := range route.MaxMetaKeys - 1 {
			group.FindUnmanagedSidecar(g).Meta[fmt.Sprint("key", i)] = ""
		}
	})
	_, err := tryEditService(t, fullMetadata, "graphs", func(s *Service) { s.Protocol = traefik.GRPC })
	if e := requireErrorAs[*group.Error](t, err); !strings.Contains(e.Error(), "no room") {
		t.Errorf("got error %q, expected it to name the cause", e)
	}
}
