package acceptance

import (
	"fmt"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const (
	joinPolicyFile = "../../examples/policies/consul-join.hcl"

	consulManagementToken = "0e7a1c52-0000-4000-8000-00000000000a"
	recoveryToken         = "0e7a1c52-0000-4000-8000-00000000000b"
	agentACL              = `acl {
		enabled = true, default_policy = "deny"
		tokens { initial_management = "` + consulManagementToken + `", agent_recovery = "` + recoveryToken + `" }
	}`
)

func createConsulPolicy(t *testing.T, api *consul.Client, rules string) (name string) {
	t.Helper()
	policy, _, err := api.ACL().PolicyCreate(&consul.ACLPolicy{Name: fixture.UniqueName("policy"), Rules: rules}, nil)
	fixture.NoError(t, err)
	return policy.Name
}

func TestAccJoin_ACLPolicyAndMissingPermissions(t *testing.T) {
	t.Parallel()
	const clientRecoveryToken = "0e7a1c52-0000-4000-8000-00000000000c"
	agents := startAgents(t, testenv.ConsulOptions{Server: true, Token: consulManagementToken, Config: agentACL},
		testenv.ConsulOptions{Token: clientRecoveryToken, Config: strings.Replace(agentACL, recoveryToken, clientRecoveryToken, 1)})
	server, client := agents[0], agents[1]

	policy := readTextFile(t, joinPolicyFile)
	createToken := func(rules string) string {
		policies := []*consul.ACLLink{{Name: createConsulPolicy(t, server.API, rules)}}
		token, _, err := server.API.ACL().TokenCreate(&consul.ACLToken{Policies: policies}, nil)
		fixture.NoError(t, err)
		return token.SecretID
	}
	minimalToken := createToken(policy)
	w := fixture.NewWorkspace(t)
	useToken := func(token string) *fixture.Workspace {
		w.Env = append(w.Env, "CONSUL_HTTP_TOKEN="+token)
		return w
	}
	expectTokenRejected := func(token, command, phrase string) {
		t.Helper()
		result := useToken(token).TryRun(command)
		requireJoinDiagnostic(t, result.Errors, "client", "Consul token not accepted", phrase)
		requireNoSecret(t, result.Stdout, token)
	}
	// An invalid token is an error even with on_failure = "warn".
	block := formatJoinResource("client", client, formatAddresses(server.LAN()), `on_failure = "warn"`, "leave_on_destroy = true")
	w.Write(block)

	expectTokenRejected(minimalToken, "apply", "agent_recovery")
	// The server does not recognize the client's recovery token.
	requireJoinDiagnostic(t, useToken(clientRecoveryToken).Apply().Warnings, "client", "Membership not confirmed",
		"only on the agent itself", "node:read")
	requireJoinDiagnostic(t, w.RequireEmptyPlan().Warnings, "client", "Membership not confirmed")
	expectNoWarnings(t, useToken(minimalToken).RequireEmptyPlan())
	fixture.NoError(t, checkAliveMembers(client, server))

	expectTokenRejected(createToken(strings.Replace(policy, `node_prefix ""`, `node "`+client.Options.Name+`"`, 1)), "plan", "node:read")
	w.Write(strings.Replace(block, formatAddresses(server.LAN()), formatAddresses(server.LAN(), client.LAN()), 1))
	expectTokenRejected(createToken(strings.Replace(policy, `"write"`, `"read"`, 1)), "apply", "agent:write")
	expectNoWarnings(t, useToken(minimalToken).Apply())

	restartWithServerPaused(t, client, server, func() {
		requireJoinDiagnostic(t, w.RequireEmptyPlan().Warnings, "client", "Consul token not accepted", "agent_recovery",
			"last known membership")
		requirePlannedChanges(t, useToken(clientRecoveryToken).Plan(), "update consul_join.client")
	})
	w.Apply(tf.PlanFile)
	useToken(minimalToken).Destroy()
	fixture.WaitUntil(t, func() error {
		if _, err := client.API.Agent().Self(); err == nil {
			return fmt.Errorf("%s has not left", client.Options.Name)
		}
		return nil
	})
}

func TestAccJoin_NewServersRequireRecoveryToken(t *testing.T) {
	t.Parallel()
	options := testenv.ConsulOptions{Server: true, BootstrapExpect: 2, Token: recoveryToken, Config: agentACL}
	servers := startAgents(t, options, options)
	w := fixture.NewWorkspace(t, "CONSUL_HTTP_TOKEN="+consulManagementToken).
		Write(formatJoinResource("server", servers[0], formatAddresses(servers[1].LAN())))
	requireJoinDiagnostic(t, w.TryRun("apply").Errors, "server", "Consul token not accepted", "agent_recovery", "never had a leader")

	w.Env = append(w.Env, "CONSUL_HTTP_TOKEN="+recoveryToken)
	expectNoWarnings(t, w.Apply())
	fixture.NoError(t, checkAliveMembers(servers[0], servers[1]))
}
