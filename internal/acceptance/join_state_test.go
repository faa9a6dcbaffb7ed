package acceptance

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

func TestAccJoin_RejoinAfterDataLossOrLeave(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulClient, consulServer)
	client, server := agents[0], agents[1]
	w := fixture.NewWorkspace(t).Write(formatJoinResource("client", client, formatAddresses(server.LAN())))
	w.Apply()
	expectRejoin := func() {
		t.Helper()
		restartWithServerPaused(t, client, server, func() { requirePlannedChanges(t, w.Plan(), "update consul_join.client") })
		if unknown := fmt.Sprint(w.ShowPlan().ResourceChanges[0].Change.AfterUnknown); !strings.Contains(unknown, "joined:true") {
			t.Errorf("got the unknown values %s, expected them to include joined", unknown)
		}
		w.Apply(tf.PlanFile)
		fixture.NoError(t, checkAliveMembers(client, server))
	}

	expectRejoin()
	requireJoinDiagnostic(t, w.RequireEmptyPlan().Warnings, "client", "Node has a new ID", "former ID")
	fixture.WaitUntil(t, func() error {
		if !strings.Contains(client.Log(), "is reserved by node") {
			return errors.New("the catalog has not rejected the agent's registration, which the warning predicts")
		}
		return nil
	})

	fixture.NoError(t, client.API.Agent().Leave())
	client.Stop()
	requireJoinDiagnostic(t, w.RequireEmptyPlan().Warnings, "client", "Consul agent unreachable", client.URL())
	expectRejoin()

	w.Destroy()
	fixture.NoError(t, checkAliveMembers(client, server))
}

func TestAccJoin_RejoinOnlyWhenAllServersFail(t *testing.T) {
	t.Parallel()
	client := testenv.ConsulOptions{Config: fastGossip}
	server := testenv.ConsulOptions{Config: fastGossip, Server: true, BootstrapExpect: 3}
	agents := startAgents(t, client, client, server, server, server, consulServer)
	agent, peer, oldServers, newServer := agents[0], agents[1], agents[2:5], agents[5]
	for _, other := range agents[1:4] {
		fixture.NoError(t, other.API.Agent().Join(oldServers[2].LAN(), false))
	}
	w := fixture.NewWorkspace(t).Write(formatJoinResource("client", agent, formatAddresses(oldServers[0].LAN())))
	w.Apply()

	oldServers[0].Stop()
	fixture.WaitUntil(t, func() error { return checkAliveMembers(agent, peer, oldServers[1], oldServers[2]) })
	w.RequireEmptyPlan()

	oldServers[1].Stop()
	oldServers[2].Stop()
	fixture.WaitUntil(t, func() error { return checkAliveMembers(agent, peer) })
	requirePlannedChanges(t, w.Plan(), "update consul_join.client")

	result := w.Write(formatJoinResource("client", agent, formatAddresses(peer.LAN()))).Apply()
	requireJoinDiagnostic(t, result.Warnings, "client", "No Consul server found", "Add a server")

	// Clients without a server are not a cluster, so allow_merge is not required.
	w.Write(formatJoinResource("client", agent, formatAddresses(newServer.LAN()))).Apply()
	fixture.WaitUntil(t, func() error { return checkAliveMembers(agent, peer, newServer) })
	w.RequireEmptyPlan()
}

func TestAccJoin_LeavesOnDestroyNotOnUpdate(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, consulClient, consulClient, consulClient)
	server, edited, stopped, replaced := agents[0], agents[1], agents[2], agents[3]
	down := reserveAgent(t, consulClient)

	const leaveSetting = "leave_on_destroy = true"
	others := formatJoinResource("stopped", stopped, formatAddresses(server.LAN()), leaveSetting) +
		formatJoinResource("replaced", replaced, formatAddresses(server.LAN()), leaveSetting)
	w := fixture.NewWorkspace(t).Write(others + formatJoinResource("edited", edited, formatAddresses(server.LAN()), leaveSetting))
	w.Apply()

	w.Write(others + formatJoinResource("edited", edited, formatAddresses(down.LAN()), leaveSetting,
		"max_attempts = 1", "allow_merge = true"))
	w.RequireError("Agent not joined", "apply")
	if got := w.State()["consul_join.edited"]; got.Tainted || fmt.Sprint(got.AttributeValues["addresses"]) != "["+server.LAN()+"]" {
		t.Errorf("got the state %+v, expected a failed update to leave it unchanged", got)
	}

	w.Write(others + formatJoinResource("edited", edited, formatAddresses(server.LAN(), stopped.LAN()), leaveSetting))
	requirePlannedChanges(t, w.Apply(), "update consul_join.edited")
	fixture.NoError(t, checkAliveMembers(edited, agents...))

	stopped.Stop()
	replaced.Options.Name = "new-node"
	fixture.NoError(t, replaced.Start(t.Context()))
	result := w.Destroy()
	requireJoinDiagnostic(t, result.Warnings, "", "Consul agent left running", replaced.URL(), `"new-node"`)
	if _, err := replaced.API.Agent().Self(); err != nil {
		t.Errorf("got %v, expected the new agent at the same address to keep running", err)
	}
	requireJoinDiagnostic(t, result.Warnings, "", "Consul agent unreachable", "consul force-leave "+stopped.Options.Name)
	expectAgentLeft(t, edited)
}

func TestAccJoin_ImportAndMoveState(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulClient, consulServer)
	client, server := agents[0], agents[1]
	fixture.NoError(t, client.API.Agent().Join(server.LAN(), false))

	// With leave_on_destroy, the agent would leave if a move destroyed the resource.
	shortNameConfig := formatJoinResource("it", client, formatAddresses(server.LAN()), "leave_on_destroy = true")
	longNameConfig := strings.NewReplacer(`"consul_join"`, `"ingress_consul_join"`, "provider = ingress", "").Replace(shortNameConfig)
	w := fixture.NewWorkspace(t).Write(shortNameConfig)
	w.RequireError("Invalid import ID", "import", "consul_join.it", "ftp://"+client.Host)
	w.RequireError("Cannot use the Consul agent", "import", "consul_join.it", reserveAgent(t, consulClient).URL())

	w.Write(shortNameConfig+"import {\nprovider = ingress\nto = consul_join.it\nid = %q\n}", client.URL())
	requirePlannedChanges(t, w.Apply(), "update consul_join.it")

	const moved = "moved {\nfrom = %s.it\nto = %s.it\n}"
	requirePlannedChanges(t, w.Write(longNameConfig+moved, "consul_join", "ingress_consul_join").Apply(), "move ingress_consul_join.it")
	requirePlannedChanges(t, w.Write(shortNameConfig+moved, "ingress_consul_join", "consul_join").Apply(), "move consul_join.it")
	w.RequireEmptyPlan()
	fixture.NoError(t, checkAliveMembers(client, server))
	if n := countJoinAttempts(client); n != 2 {
		t.Errorf("got %d join attempts, expected 2: one manual and one after the import", n)
	}
}
