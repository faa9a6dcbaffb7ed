package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const (
	routingIgnoredSummary = "Direct pool ignores Consul's routing"
	noHTTP2Summary        = "Destination does not offer HTTP/2"
)

func TestAccPlan_DirectDestinationChecks(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register(func(s *group.Settings) { s.Sidecar.Proxy = group.Envoy })
	shop, denied, rpc := s.registerMeshService("shop"), s.registerMeshService("closed"), s.registerMeshService("rpc")
	nonMesh, alias := fixture.UniqueName("plain"), fixture.UniqueName("alias")
	registerOnNewNode(t, s.Cluster, &consul.AgentService{ID: nonMesh, Service: nonMesh, Tags: []string{"blue"}})
	s.setConfigEntries(
		newIntentionsEntry(denied, &consul.SourceIntention{Name: "*", Action: consul.IntentionActionDeny}),
		&consul.ServiceConfigEntry{Kind: consul.ServiceDefaults, Name: rpc, Protocol: "grpc"},
		&consul.ServiceResolverConfigEntry{Kind: consul.ServiceResolver, Name: alias,
			Redirect: &consul.ServiceResolverRedirect{Service: shop}},
	)
	const http, grpc, consulDiscovery = `protocol = "http"`, `protocol = "grpc"`, `discovery = "consul"`
	split := fmt.Sprintf(`split = [{ destination = %q, weight = 8 }, { destination = %q, weight = 1 }, `+
		`{ destination = "missing", weight = 1 },
		{ destination = "next", weight = 0 }]`, shop, denied)
	routes := []struct {
		name       string
		attributes []string
		warnings   map[string]string // phrase of the detail by summary
		health     listedHealth
	}{
		{"rpc", []string{formatDestination(rpc), grpc}, nil, listedHealth{new(0), new(1), new(true)}},
		{"plain", []string{formatDestination(nonMesh), consulDiscovery, `destination_tag = "blue"`, grpc}, nil,
			listedHealth{new(0), new(1), nil}},
		{"green", []string{formatDestination(nonMesh), consulDiscovery, `destination_tag = "green"`, http},
			map[string]string{"No instance has the tag": "503"}, listedHealth{new(0), new(0), nil}},
		{"alias", []string{formatDestination(alias)}, map[string]string{routingIgnoredSummary: "redirect",
			"Destination not found": alias}, listedHealth{new(0), new(0), new(true)}},
		{"split", []string{split}, map[string]string{intentionDeniedSummary: denied, "Destination not found": "goes to the others"},
			listedHealth{new(0), new(2), new(false)}},
		{"nomad", []string{formatDestination(shop), `discovery = "nomad"`},
			map[string]string{"Destination not found": "Nomad has no service"}, listedHealth{new(0), new(0), nil}},
		{"local", []string{`destination_addresses = ["127.0.0.1:9"]`}, map[string]string{"Address is local to each node": "127.0.0.1:9"},
			listedHealth{new(0), nil, nil}},
	}
	resources := []string{s.formatPool("main", "direct = true")}
	expected := map[string]listedHealth{}
	for _, r := range routes {
		resources = append(resources, s.formatPooledService("main", r.name, append(r.attributes, "depends_on = [ingress_pool.main]")...))
		expected[r.name] = r.health
	}
	config := strings.Join(resources, "")
	checkWarnings := func(result tf.Result) {
		t.Helper()
		for _, r := range routes {
			got := slices.DeleteFunc(filterByService(r.name, result.Warnings),
				func(d tf.Diagnostic) bool { return d.Summary == "Pool limits gRPC streams" })
			for summary, phrase := range r.warnings {
				s.requireDiagnostic(got, summary, phrase)
			}
			if len(got) != len(r.warnings) {
				t.Errorf("%s: expected %d warnings, got:\n%s", r.name, len(r.warnings), got)
			}
		}
	}
	w := s.NewWorkspace().Write(config)
	plan := w.Plan()
	checkWarnings(plan)
	w.Apply(tf.PlanFile)
	checkWarnings(w.RequireEmptyPlan())
	if got := s.readListedHealth(); !gocmp.Equal(expected, got) {
		t.Errorf("the data source differs (-expected +got):\n%s", gocmp.Diff(expected, got))
	}
	listed := s.NewWorkspace().Write(`data "ingress_services" "all" { job = %q }
		locals { all = data.ingress_services.all }
		output "it" {
			value = jsonencode([local.all.pools.main.direct, [for name in ["local", "nomad", "split"] : `+
		`[local.all.services[name].discovery, local.all.services[name].destination]]])
		}`, s.job)
	listed.Apply()
	gotOutput := fixture.GetOutput[string](listed, "it")
	expectedOutput := fmt.Sprintf(`[true,[[null,null],["nomad",%q],["mesh",null]]]`, shop)
	if gotOutput != expectedOutput {
		t.Errorf("got data source output %s, expected %s", gotOutput, expectedOutput)
	}

	s.requireApplyRejected(s.NewWorkspace().Write(s.formatPooledService("main", "new", formatDestination(shop), grpc)), noHTTP2Summary,
		"protocol", "service-defaults")
	renamed := strings.Replace(config, s.formatPoolIdentity("main"), s.formatPoolIdentity("renamed"), 1)
	assertAnyDiagnostic(t, w.Write(renamed).Plan().Warnings, intentionDeniedSummary, s.formatPoolIdentity("renamed"))

	// An existing route gets a warning, never an error.
	s.setConfigEntries(&consul.ServiceConfigEntry{Kind: consul.ServiceDefaults, Name: rpc, Protocol: "tcp"})
	s.requireDiagnostic(w.Write(config).RequireEmptyPlan().Warnings, noHTTP2Summary)

	// A plan that makes a pool direct also checks the services of other workspaces.
	platform := s.NewWorkspace().Write(s.formatPool("other"))
	platform.Apply()
	team := s.NewWorkspace().Write(s.formatPooledService("other", "aliased", formatDestination(alias)))
	team.Apply()
	s.requireDiagnostic(platform.Write(s.formatPool("other", "direct = true")).Plan().Warnings, routingIgnoredSummary, alias)
	team.Write(s.formatPooledService("other", "aliased", formatDestination(shop), grpc)).Apply()
	s.requireApplyRejected(platform, noHTTP2Summary, "direct", shop)
}
