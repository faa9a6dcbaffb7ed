package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccPlan_WarningsSuggestAlternatives(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	s := newTestJob(t, c).register()
	envoy := newTestJob(t, c).register(func(s *group.Settings) { s.Sidecar.Proxy = group.Envoy })
	nonMesh, web, split := fixture.UniqueName("plain"), s.registerMeshService("web"), s.registerMeshService("split")
	registerOnNewNode(t, c, &consul.AgentService{ID: nonMesh, Service: nonMesh})
	for _, name := range []string{web, split} {
		s.setConfigEntries(&consul.ServiceConfigEntry{Kind: consul.ServiceDefaults, Name: name, Protocol: "http"})
	}
	s.setConfigEntries(&consul.ServiceSplitterConfigEntry{Kind: consul.ServiceSplitter, Name: split,
		Splits: []consul.ServiceSplit{{Weight: 100, Service: web}}})

	warnings := s.NewWorkspace().Write(s.formatService("nas", 3000, formatDestination("10.0.0.5:5000")) +
		s.formatService("plain", 3002, formatDestination(nonMesh)) +
		s.formatService("split", 3004, formatDestination(split)) + envoy.formatService("raw", 3100, formatDestination(web)) +
		envoy.formatService("rpc", 3102, formatDestination(web), `protocol = "grpc"`) +
		envoy.formatService("web", 3104, formatDestination(web), `protocol = "http"`) +
		fmt.Sprintf(`resource "ingress_job" "this" {
			name    = %q
			traefik = { static_config = "{TLS: {options: {}}, http: {}}" }
		}`, c.NewJobName())).Plan().Warnings
	assertAnyDiagnostic(t, warnings, "Setting has no effect", "TLS, http", "dynamic_config")
	for label, phrases := range map[string][]string{
		"nas":   {"Destination is an address", "destination_addresses"},
		"plain": {"Destination is not in the mesh", `discovery = "consul"`},
		"split": {"Built-in proxy ignores", "service-splitter"},
		"raw":   {"Consul's protocol does not match", `Protocol = "tcp"`},
		"rpc":   {"Consul's protocol does not match", `Protocol = "grpc"`},
		"web":   {"Envoy times out long requests", "15 seconds"},
	} {
		assertAnyDiagnostic(t, filterByService(label, warnings), phrases...)
	}
}

func TestAccImport_EmptyIdentityIsRejected(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	for _, kind := range []string{"job", "pool", "service"} {
		job := fmt.Sprintf(", job = %q", s.job)
		if kind == "job" {
			job = ""
		}
		t.Run(kind, func(t *testing.T) {
			s.NewWorkspace().ForTest(t).Write(`
				import {
					to       = ingress_%s.it
					identity = { name = ""%s }
				}
				resource "ingress_%[1]s" "it" { name = "it" }`, kind, job).RequireError("Invalid import identity", "plan")
		})
	}
}

func TestAccPlan_SlowOrFailingNomad(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{servicePorts: map[string]int{"admin": 3000}, edits: accessControlEdits}.registerJob(t, c)
	s := &testJob{Cluster: c, t: t, job: u.name}
	config := s.formatLabeledService("admin", "name = \"admin\"\nport = 3000\nprotocol = \"http\"\ndestination = \"admin\"")
	w, proxy := s.newProxiedWorkspace(u.formatImportBlock("admin") + config)
	w.Apply()
	isJobRead := func(r *http.Request) bool { return r.URL.Path == "/v1/job/"+u.name }

	t.Run("failing", func(t *testing.T) {
		s, w := &testJob{Cluster: c, t: t, job: u.name}, w.ForTest(t)
		proxy.InjectFault(newForbiddenFault(isJobRead))
		s.requireDiagnostic(w.Plan("-destroy", "-refresh=false").Warnings, "Nomad was not checked", "restarts", "read-job")
		otherJobConfig := newTestJob(t, c).register().formatLabeledService("admin", `name = "admin"`)
		w.Write(otherJobConfig).RequireError("Permission denied", "plan", "-refresh=false")
	})
	t.Run("slow", func(t *testing.T) {
		w := w.ForTest(t)
		w.Write(config).Run("taint", "ingress_service.admin")
		proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isJobRead(r) {
				time.Sleep(jobclient.BestEffortTimeout + time.Second)
			}
			next.ServeHTTP(w, r)
		})
		w.RequireError("Route would lose its access control", "plan", "-refresh=false")
	})
}

func TestAccPlan_TagsMayReferenceRemovedService(t *testing.T) {
	t.Parallel()
	const summary = "Tags may reference removed names"
	c := controlPlane.Get(t)
	for tagged, edits := range map[bool][]string{false: nil, true: {"[providers.file]", "[providers.consulCatalog]\n[providers.file]"}} {
		u := unmanagedJob{edits: edits}.registerJob(t, c)
		w := c.NewWorkspace().Write(u.formatImportBlock("api") + u.formatService("api"))
		w.Apply()
		for _, config := range []string{"", strings.Replace(u.formatService("api"), `name = "api"`, `name = "renamed"`, 1)} {
			d, warned := w.Write(config).Plan().Warnings.Find(summary)
			if warned != tagged || tagged && !strings.Contains(d.Detail, "api@file") {
				t.Errorf("got warning %q, expected one that names api@file: %t", d, tagged)
			}
		}
	}
}

func TestAccPlan_RestartAndNodeWarningsWithSlashInJobName(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t))
	s.job = "/" + s.job
	t.Cleanup(func() { _, _, _ = s.Nomad.Jobs().Deregister(s.job, false, nil) })
	service := s.formatService("db", fixture.AllocatePort(), afterJob)
	w := s.NewWorkspace().Write(s.formatJob(fastUpdate) + service)
	w.Apply()

	warnings := w.Write(s.formatJob(fastUpdate, `datacenters = ["dc2"]`) + service).Plan().Warnings
	assertAnyDiagnostic(t, warnings, "Change drops nodes", "node-1")
	moreMemoryConfig := strings.Replace(s.formatJob(fastUpdate), "traefik = {", "traefik = { memory = 150,", 1)
	s.requireDiagnostic(w.Write(moreMemoryConfig+service).Plan().Warnings, "Change restarts other services",
		"refuses new connections for up to about", "runs on one node")
}
