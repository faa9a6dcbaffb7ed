package acceptance

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const (
	intentionDeniedSummary = "Intention denies the connection"
	consulUncheckedSummary = "Consul was not checked"
)

func TestAccPlan_MeshDestinationChecks(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	shop, denied, allowed, pathRestricted := s.registerMeshService("shop"), s.registerMeshService("closed"), s.registerMeshService(
		"open"), s.registerMeshService("guarded")
	unhealthy, nonMesh := fixture.UniqueName("down"), fixture.UniqueName("plain")
	aliasOfDenied, aliasOfAllowed := fixture.UniqueName("alias"), fixture.UniqueName("alias")
	registerOnNewNode(t, s.Cluster, newSidecarRegistration(shop), consul.HealthWarning)
	registerOnNewNode(t, s.Cluster, newSidecarRegistration(shop), consul.HealthPassing, consul.HealthCritical)
	registerOnNewNode(t, s.Cluster, newSidecarRegistration(unhealthy), consul.HealthCritical)
	registerOnNewNode(t, s.Cluster, &consul.AgentService{ID: nonMesh, Service: nonMesh})
	deny := &consul.SourceIntention{Name: "*", Action: consul.IntentionActionDeny}
	newRedirect := func(name, target string) consul.ConfigEntry {
		return &consul.ServiceResolverConfigEntry{Kind: consul.ServiceResolver, Name: name,
			Redirect: &consul.ServiceResolverRedirect{Service: target}}
	}
	s.setConfigEntries(
		newIntentionsEntry(denied, deny, newAllowedSource("billing")),
		newIntentionsEntry(allowed, deny, newAllowedSource("traefik-open"), newAllowedSource("traefik-to-open")),
		&consul.ServiceConfigEntry{Kind: consul.ServiceDefaults, Name: pathRestricted, Protocol: "http"},
		newIntentionsEntry(pathRestricted, deny,
			&consul.SourceIntention{Name: "traefik-guarded", Permissions: []*consul.IntentionPermission{
				{Action: consul.IntentionActionAllow, HTTP: &consul.IntentionHTTPPermission{PathPrefix: "/public"}},
			}}),
		// The intention of each alias is the opposite of its target's.
		newRedirect(aliasOfDenied, denied), newIntentionsEntry(aliasOfDenied, newAllowedSource("*")),
		newRedirect(aliasOfAllowed, allowed), newIntentionsEntry(aliasOfAllowed, deny),
	)

	const redirectIgnoredSummary = "Built-in proxy follows no redirect"
	routes := []struct {
		name, destination string
		warnings          map[string]string // phrase of the detail by summary
		healthy           *int
		allowed           *bool
	}{
		{"fine", shop, nil, new(2), new(true)},
		{"typo", "s" + shop, map[string]string{"Destination not found": fmt.Sprintf("Did you mean %q?", shop)}, new(0), new(true)},
		{"down", unhealthy, map[string]string{"Destination has no healthy instance": unhealthy}, new(0), new(true)},
		{"plain", nonMesh, map[string]string{"Destination is not in the mesh": nonMesh}, new(0), new(true)},
		{"closed", denied, map[string]string{intentionDeniedSummary: "Keep the sources that it has: *, billing."}, new(1), new(false)},
		{"open", allowed, nil, new(1), new(true)},
		{"guarded", pathRestricted, nil, new(1), new(true)},
		{"to-closed", aliasOfDenied, map[string]string{redirectIgnoredSummary: denied,
			intentionDeniedSummary: "entry " + strconv.Quote(denied)}, new(1), new(false)},
		{"to-open", aliasOfAllowed, map[string]string{redirectIgnoredSummary: allowed}, new(1), new(true)},
	}
	var config strings.Builder
	expected := map[string]listedHealth{}
	for i, r := range routes {
		config.WriteString(s.formatService(r.name, 3000+2*i, "destination = "+strconv.Quote(r.destination)))
		expected[r.name] = listedHealth{new(0), r.healthy, r.allowed}
	}
	w := s.NewWorkspace().Write(config.String())
	checkWarnings := func(result tf.Result) {
		t.Helper()
		for _, r := range routes {
			got := filterByService(r.name, result.Warnings)
			for summary, phrase := range r.warnings {
				s.requireDiagnostic(got, summary, phrase)
			}
			if len(got) != len(r.warnings) {
				t.Errorf("%s: expected %d warnings, got:\n%s", r.name, len(r.warnings), got)
			}
		}
	}
	checkWarnings(w.Plan())
	w.Apply(tf.PlanFile)
	checkWarnings(w.RequireEmptyPlan())

	if got := s.readListedHealth(); !gocmp.Equal(expected, got) {
		t.Errorf("the data source differs (-expected +got):\n%s", gocmp.Diff(expected, got))
	}

	// Envoy follows redirects, and a peer's service is distinct from the local service of the same name.
	envoy := newTestJob(t, s.Cluster).register(func(s *group.Settings) { s.Sidecar.Proxy = group.Envoy })
	s.assertWarnings(envoy.NewWorkspace().Write(envoy.formatService("to-open", 3000, "destination = "+strconv.Quote(aliasOfAllowed)) +
		envoy.formatService("peered", 3002, "destination = "+strconv.Quote(denied), `destination_peer = "partner"`)).Plan())
}

func TestAccPlan_DefaultDenyAndInsufficientToken(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, secureControlPlane.Get(t)).register()
	db, cache := s.registerMeshService("db"), s.registerMeshService("cache")
	s.setConfigEntries(newIntentionsEntry(db, newAllowedSource(group.ConsulName(db)), newAllowedSource("billing")))
	leastPrivilegeToken := s.createConsulTokenEnv(s.readPolicy("consul-service.hcl"))
	formatNamedService := func(name, destination string) string {
		return s.formatLabeledService("db", "name = %q\ndestination = %q", name, destination)
	}
	w := s.NewWorkspace(leastPrivilegeToken).Write(formatNamedService(db, db))
	s.assertWarnings(w.Apply(), "No node can run the change")

	d := s.requireDiagnostic(s.assertWarnings(w.Write(formatNamedService("renamed", db)).Plan(), intentionDeniedSummary),
		intentionDeniedSummary, `{ Name = "traefik-renamed"`, "billing")
	if strings.Contains(d.Detail, "consul_config_entry") {
		t.Errorf("the suggested consul_config_entry would overwrite the other intention sources:\n%s", d)
	}
	s.requireDiagnostic(w.Write(formatNamedService(db, cache)).Plan().Warnings, intentionDeniedSummary, `resource "consul_config_entry"`)
	s.assertWarnings(w.Write(formatNamedService(db, "x"+db)).Plan(), "Destination not found")

	// noSidecarToken can read the intentions, but not the sidecar services.
	threeServicesConfig := formatNamedService(db, db) + s.formatService(cache, 3000) + s.formatService("unheard-of", 3002) +
		fmt.Sprintf(`data "ingress_services" "all" { job = %q }`, s.job)
	noSidecarToken := s.createConsulTokenEnv(fmt.Sprintf("node_prefix \"\" { policy = \"read\" }\nservice %q { policy = \"read\" }", db))
	for token, expected := range map[string]listedHealth{
		leastPrivilegeToken:             {new(0), new(1), new(true)},
		"CONSUL_HTTP_TOKEN=":            {new(0), nil, nil},
		"CONSUL_HTTP_TOKEN=not-a-token": {new(0), nil, nil},
		noSidecarToken:                  {new(0), nil, new(true)},
	} {
		if got := s.readListedHealth(token); !gocmp.Equal(expected, got[db]) {
			t.Errorf("the data source differs (-expected +got):\n%s", gocmp.Diff(expected, got[db]))
		}
		if token != leastPrivilegeToken {
			w.Env = append(w.Env, token)
			s.requireDiagnostic(s.assertWarnings(w.Write(threeServicesConfig).Plan(), consulUncheckedSummary), consulUncheckedSummary,
				"service_prefix")
		}
	}
}

func TestAccPlan_ConsulNameConflictRejectsOnlyNewNames(t *testing.T) {
	t.Parallel()
	const nameTakenSummary = "Consul service name is taken"
	s := newTestJob(t, controlPlane.Get(t)).register()
	api, existing, duplicate := s.registerMeshService("api"), s.registerMeshService("older"), s.registerMeshService("twice")
	w := s.NewWorkspace().Write(s.formatService(existing, 3000))
	w.Apply()
	registerOnNewNode(t, s.Cluster, &consul.AgentService{ID: "theirs", Service: "Traefik-" + api})
	registerOnNewNode(t, s.Cluster, newSidecarRegistration(group.ConsulName(existing)))
	registerOnNewNode(t, s.Cluster, &consul.AgentService{ID: "of-another-job", Service: group.ConsulName(duplicate),
		Meta: map[string]string{"ingress_service": duplicate}})

	s.assertWarnings(w.Write(s.formatService(existing, 3004)+s.formatService(duplicate, 3002)).Plan(), nameTakenSummary)
	s.requireApplyRejected(w.Write(s.formatService(existing, 3000)+s.formatService(api, 3002)), nameTakenSummary, "name", `"theirs"`)
	w.Write(s.formatLabeledService(existing, "name = %q\nport = 3000", api)).RequireError(nameTakenSummary, "plan")
	w.Write(s.formatService(existing, 3000)).Run("taint", "ingress_service."+existing)
	w.Destroy()
	s.requireServices(nil)
}

func TestAccPlan_DisabledMeshRejectsNewRoute(t *testing.T) {
	t.Parallel()
	const disabledSummary = "Service mesh is turned off"
	s := newTestJob(t, controlPlane.Get(t)).register()
	w := s.NewWorkspace().Write(s.formatService("db", 3000))
	w.Apply()

	consulWithoutMesh := fixture.StartConsul(t, testenv.ConsulOptions{Server: true, Config: "connect { enabled = false }"})
	w.Env = append(w.Env, "CONSUL_HTTP_ADDR="+consulWithoutMesh.URL())
	s.assertWarnings(w.RequireEmptyPlan(), disabledSummary)
	s.requireApplyRejected(w.Write(s.formatService("db", 3000)+s.formatService("cache", 3002)), disabledSummary, "", "connect.enabled")

	// Access to Consul is optional. The warning appears only in a plan that has changes.
	consulWithoutMesh.Stop()
	s.assertWarnings(w.Plan(), consulUncheckedSummary)
	s.assertWarnings(w.Write(s.formatService("db", 3000)).RequireEmptyPlan())
}

func TestAccPlan_RequestCountIsConstant(t *testing.T) {
	t.Parallel()
	t.Run("40", func(t *testing.T) { testPlanRequestCountIsConstant(t, 40) })
	t.Run("500", func(t *testing.T) {
		fixture.SkipUnlessSlow(t)
		testPlanRequestCountIsConstant(t, ingress.MaxServices)
	})
}

func testPlanRequestCountIsConstant(t *testing.T, serviceCount int) {
	s := newTestJob(t, controlPlane.Get(t))
	nomadProxy, consulProxy := s.StartNomadProxy(), s.startConsulProxy()
	countPlanRequests := func(n int) (nomad, consul, minutes int) {
		w := s.NewWorkspace("NOMAD_ADDR="+nomadProxy.URL, "CONSUL_HTTP_ADDR="+consulProxy.URL).Write(`
			import {
			  for_each = range(%d)
			  to       = ingress_service.many[each.key]
			  id       = "%s/service-${each.key}"
			}
			resource "ingress_service" "many" {
			  count = %[1]d
			  job   = %[2]q
			  name  = "service-${count.index}"
			}`, n, registerJobWithServices(t, s.Cluster, n))
		w.Apply()
		nomadProxy.Reset()
		consulProxy.Reset()
		start := time.Now()
		if warnings := w.RequireEmptyPlan().Warnings; len(warnings) != n {
			t.Errorf("got %d warnings, expected one for each of the %d missing destinations", len(warnings), n)
		}
		// The provider repeats its reads once per minute. A plan lasts that long only on a loaded machine.
		minutes = 1 + int(time.Since(start)/time.Minute)
		if reads, _ := nomadProxy.CountRequests(testenv.Request.IsJobRead); reads < 1 || reads > minutes {
			t.Errorf("plan of %d services: got %d job reads, expected 1 to %d", n, reads, minutes)
		}
		// Exclude blocking queries, which are repeated whenever another test changes the watched data.
		isNonBlockingRead := func(r testenv.Request) bool { return r.Method == http.MethodGet && !r.Query.Has("index") }
		nomad, _ = nomadProxy.CountRequests(isNonBlockingRead)
		consul, _ = consulProxy.CountRequests(isNonBlockingRead)
		return nomad, consul, minutes
	}
	baselineNomad, baselineConsul, _ := countPlanRequests(2)
	if nomad, consul, minutes := countPlanRequests(serviceCount); nomad > minutes*baselineNomad || consul > minutes*baselineConsul {
		t.Errorf("%d services: got %d Nomad and %d Consul requests, expected at most %d and %d per minute", serviceCount, nomad, consul,
			baselineNomad, baselineConsul)
	}
	t.Logf("%d requests to Nomad, %d to Consul", baselineNomad, baselineConsul)
}
