package acceptance

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// readPolicy returns the rules of examples/policies/<file> for the test's job, with every match of the regular
// expressions in removalPatterns removed.
func (s *testJob) readPolicy(file string, removalPatterns ...string) string {
	s.t.Helper()
	text, err := os.ReadFile(getRepositoryPath(s.t, "examples", "policies", file))
	fixture.NoError(s.t, err)
	rules := strings.NewReplacer(
		"ingress/locks/ingress", "ingress/locks/"+s.job, "nomad/jobs/ingress/", "nomad/jobs/"+s.job+"/",
		"ingress/pools/ingress/", "ingress/pools/"+s.job+"/",
	).Replace(string(text))
	for _, removalPattern := range removalPatterns {
		reduced := regexp.MustCompile(removalPattern).ReplaceAllString(rules, "")
		if reduced == rules {
			s.t.Fatalf("nothing in %s matches %s", file, removalPattern)
		}
		rules = reduced
	}
	return rules
}

// createNomadTokenEnv creates a Nomad token with exactly the given policies and returns it as a NOMAD_TOKEN
// environment entry.
func (s *testJob) createNomadTokenEnv(policies ...string) string {
	s.t.Helper()
	var names []string
	for _, rules := range policies {
		name := fixture.UniqueName("policy")
		_, err := s.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: name, Rules: rules}, nil)
		fixture.NoError(s.t, err)
		names = append(names, name)
	}
	token, _, err := s.Nomad.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: names}, nil)
	fixture.NoError(s.t, err)
	return "NOMAD_TOKEN=" + token.SecretID
}

// createConsulTokenEnv creates a Consul token with exactly the given policy rules and returns it as a CONSUL_HTTP_TOKEN
// environment entry.
func (s *testJob) createConsulTokenEnv(rules string) string {
	s.t.Helper()
	policy, _, err := s.Consul.ACL().PolicyCreate(&consul.ACLPolicy{Name: fixture.UniqueName("policy"), Rules: rules}, nil)
	fixture.NoError(s.t, err)
	token, _, err := s.Consul.ACL().TokenCreate(&consul.ACLToken{Policies: []*consul.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	fixture.NoError(s.t, err)
	return "CONSUL_HTTP_TOKEN=" + token.SecretID
}

// createAllowIntention allows connections from the Traefik of service to the backend of the same name.
func (s *testJob) createAllowIntention(service string) {
	s.t.Helper()
	_, _, err := s.Consul.ConfigEntries().Set(&consul.ServiceIntentionsConfigEntry{
		Kind: consul.ServiceIntentions, Name: service,
		Sources: []*consul.SourceIntention{{Name: group.ConsulName(service), Action: consul.IntentionActionAllow}},
	}, nil)
	fixture.NoError(s.t, err)
}

func TestAccProvider_ACLsAndMutualTLS(t *testing.T) {
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, Secure: true})
	t.Run("disabled job registration is not reported as an ACL error", func(t *testing.T) {
		testErrorNamesDisabledRegistration(newTestJob(t, c.ForTest(t)))
	})
	for name, test := range map[string]func(*testJob){
		"documented policies cover each resource's lifecycle":  testPoliciesCoverLifecycle,
		"an error names the capability that a token lacks":     testErrorNamesMissingCapability,
		"an error names the volumes that a token cannot mount": testErrorNamesHostVolume,
		"a rejected update keeps the previous state":           testRejectedUpdateKeepsState,
		"optional permissions can be omitted":                  testOptionalPermissions,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newTestJob(t, c.ForTest(t)))
		})
	}
}

func testPoliciesCoverLifecycle(s *testJob) {
	const denied = "Intention denies the connection"
	// Without access to Consul's health checks, each wait would last min_healthy_time (1h) and time out. A successful
	// apply therefore proves that the Consul policy is sufficient.
	const longMinHealthyTime = `update = { min_healthy_time = "1h", drain = "1s" }`
	const timeouts = `timeouts = { create = "3m", update = "3m" }`
	t := s.t
	grafana := s.AddBackend("grafana")
	port, newPort := fixture.AllocatePort(), fixture.AllocatePort()
	consulToken := s.createConsulTokenEnv(s.readPolicy("consul-service.hcl"))
	platform := s.NewWorkspace(s.createNomadTokenEnv(s.readPolicy("nomad-job.hcl")), consulToken).
		Write(s.formatJob(longMinHealthyTime, timeouts))
	team := s.NewWorkspace(s.createNomadTokenEnv(s.readPolicy("nomad-service.hcl")), consulToken).
		Write(s.formatService(grafana, port, timeouts))

	if result := platform.Apply(); len(result.Warnings) > 0 {
		t.Errorf("got warnings from the job's creation, expected none:\n%s", result)
	}
	s.requireDiagnostic(team.Apply().Warnings, denied, `resource "consul_config_entry"`, `"traefik-grafana"`, `"grafana"`)
	if _, err := testenv.ReadGreeting(t.Context(), s.Nodes()[0].Address(port)); err == nil {
		t.Error("got a connection without an intention, expected an error")
	}
	s.createAllowIntention(grafana)
	s.WaitUntilReachable(port, grafana)

	if result := team.Write(s.formatService(grafana, newPort, timeouts)).Apply(); len(result.Warnings) > 0 {
		t.Errorf("got warnings with an allow intention, expected none:\n%s", result)
	}
	s.RequireReachable(newPort, grafana)
	platform.Write(s.formatJob(longMinHealthyTime, timeouts, fmt.Sprintf("metrics_port = %d", fixture.AllocatePort()))).Apply()

	reader := s.NewWorkspace(s.createNomadTokenEnv(s.readPolicy("nomad-read.hcl")), "CONSUL_HTTP_TOKEN=").Write(`
		import {
		  to = ingress_service.grafana
		  id = "%s/grafana"
		}
		data "ingress_services" "all" { job = %[1]q }
		output "addresses" { value = data.ingress_services.all.addresses }
		%s`, s.job, s.formatService(grafana, newPort))
	if got := string(reader.Apply().Outputs["addresses"].Value); !strings.Contains(got, s.Nodes()[0].Host) {
		t.Errorf("got data source addresses %s, expected them to include %s", got, s.Nodes()[0].Host)
	}

	team.Destroy()
	s.requireServices(nil)
	platform.Destroy()
	s.expectJobPurged()
	if _, _, err := s.Nomad.Variables().Read("ingress/locks/"+s.job, nil); !errors.Is(err, nomad.ErrVariablePathNotFound) {
		t.Errorf("reading the lock of the destroyed job: got error %v, expected ErrVariablePathNotFound", err)
	}
}

func testErrorNamesMissingCapability(s *testJob) {
	s.register()
	for _, testCase := range []struct {
		removalPattern string
		phrases        []string
	}{
		{`"read-job",`, []string{"read-job"}},
		{`, "submit-job"`, []string{"submit-job"}},
		{`"read", `, []string{"capability read ", "ingress/locks/" + s.job}},
		{`, "write"`, []string{"write", "ingress/locks/" + s.job}},
		{`node \{[^}]*\}`, []string{"node", "read"}},
	} {
		w := s.NewWorkspace(s.createNomadTokenEnv(s.readPolicy("nomad-service.hcl", testCase.removalPattern))).
			Write(s.formatService("db", fixture.AllocatePort()))
		s.requireDiagnostic(w.TryRun("apply").Errors, "Permission denied", testCase.phrases...)
		s.requireServices(nil)
	}
}

func testRejectedUpdateKeepsState(s *testJob) {
	fixture.SkipUnlessSlow(s.t)
	port, newPort := fixture.AllocatePort(), fixture.AllocatePort()
	w := s.register().NewWorkspace().Write(s.formatService("cache", port, "wait = false"))
	w.Apply()

	w.Env = append(w.Env, s.createNomadTokenEnv(s.readPolicy("nomad-read.hcl")))
	w.Write(s.formatService("cache", newPort, "wait = false")).RequireError("Permission denied", "apply")
	if got := fmt.Sprint(w.State()["ingress_service.cache"].AttributeValues["port"]); got != strconv.Itoa(port) {
		s.t.Errorf("got port %s in the state, expected %d", got, port)
	}
	if got := fmt.Sprint(w.Plan().Changes); got != "[update ingress_service.cache]" {
		s.t.Errorf("got planned changes %s, expected [update ingress_service.cache]", got)
	}
}

func testOptionalPermissions(s *testJob) {
	fixture.SkipUnlessSlow(s.t)
	queue, port := s.AddBackend("queue"), fixture.AllocatePort()
	s.createAllowIntention(queue)
	job := s.formatJob(`update = { min_healthy_time = "3s" }`)

	// Consul returns an empty list to a token that lacks a permission. The provider must not interpret that as "not
	// ready".
	w := s.NewWorkspace(s.createNomadTokenEnv(s.readPolicy("nomad-service.hcl")),
		s.createConsulTokenEnv(s.readPolicy("consul-service.hcl", `node_prefix "" \{[^}]*\}`)))
	s.assertWarnings(w.Write(job+s.formatService(queue, port, afterJob)).Plan(), "Consul was not checked")
	w.Apply()
	s.WaitUntilReachable(port, queue)

	w.Env = append(w.Env, "CONSUL_HTTP_TOKEN=")
	port = fixture.AllocatePort()
	w.Write(job + s.formatService(queue, port, afterJob)).Apply()
	s.WaitUntilReachable(port, queue)

	w.Env = append(w.Env, s.createNomadTokenEnv(s.readPolicy("nomad-service.hcl", `node \{[^}]*\}`)))
	w.Write(job + s.formatService(queue, fixture.AllocatePort(), afterJob, "wait = false")).Apply()

	w.Env = append(w.Env, s.createNomadTokenEnv(s.readPolicy("nomad-service.hcl")))
	w.Destroy()
	s.expectJobPurged()
}
