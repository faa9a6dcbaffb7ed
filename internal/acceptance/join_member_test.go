package acceptance

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccJoin_ClusterConfirmsMembership(t *testing.T) {
	t.Parallel()
	const id = `node_id = "4a3b2c1d-0000-4000-8000-000000000002"`
	unreachable := reserveAgent(t, consulClient)
	requireDefaultConsulPorts(t, unreachable)
	agents := startAgents(t, testenv.ConsulOptions{Server: true, Config: fastGossip},
		testenv.ConsulOptions{Name: "web", Host: "127.0.0.1"}, testenv.ConsulOptions{Config: id})
	server, web, original := agents[0], agents[1], agents[2]
	for _, member := range agents[1:] {
		fixture.NoError(t, member.API.Agent().Join(server.LAN(), false))
	}

	const conflictMessage, renameAdvice = "another agent has its node name, at ", "unique node_name"
	cases := []struct {
		name          string
		options       testenv.ConsulOptions
		cause, advice string
	}{
		{"duplicate", testenv.ConsulOptions{Name: "web"}, conflictMessage + web.LAN(), renameAdvice},
		{"duplicate_on_same_host", testenv.ConsulOptions{Name: "web", Host: web.Host}, conflictMessage + web.LAN(), renameAdvice},
		{"duplicate_server", testenv.ConsulOptions{Name: "web", Server: true, BootstrapExpect: -1}, conflictMessage + web.LAN(),
			renameAdvice},
		{"duplicate_in_upper_case", testenv.ConsulOptions{Name: "WEB"}, conflictMessage + web.Host, renameAdvice},
		{
			"unreachable", testenv.ConsulOptions{Config: fmt.Sprintf("%s\nadvertise_addr = %q", fastGossip, unreachable.Host)},
			"cannot reach the agent at " + unreachable.LAN(), "advertise_addr",
		},
		// This case is last, because Consul rejects every join while it lists two members with the same ID.
		{"clone", testenv.ConsulOptions{Config: id}, original.Options.Name + "' has conflicting node ID", "Remove the node-id file"},
	}
	// Run the cases sequentially, because each leaves state in the cluster.
	w := fixture.NewWorkspace(t)
	for _, c := range cases {
		agent := startAgents(t, c.options)[0]
		result := w.Write(formatJoinResource(c.name, agent, formatAddresses(server.LAN()))).TryRun("apply")
		requireJoinDiagnostic(t, result.Errors, c.name, "Agent not joined", "would not help", c.cause, c.advice)

		if c.name == "duplicate" {
			fixture.WaitUntil(t, func() error {
				if !strings.Contains(agent.Log(), "minority in name conflict") {
					return errors.New("the agent with the duplicate name has not left the gossip pool")
				}
				return nil
			})
			// The agent's own member list still shows the cluster's members as alive.
			fixture.NoError(t, checkAliveMembers(agent, server, original))
			requireJoinDiagnostic(t, w.TryRun("apply").Errors, c.name, "Agent not joined", "has left the gossip pool", renameAdvice)
			w.Import("consul_join.duplicate", agent.URL())
			if got := w.State()["consul_join.duplicate"].AttributeValues; got["joined"] != false {
				t.Errorf("got %v after the import, expected joined = false", got)
			}
			w.Run("state", "rm", "consul_join.duplicate")
		}
		agent.Stop()
	}
}

func TestAccJoin_UnreachableFromMembersVersusTerraform(t *testing.T) {
	t.Parallel()
	fixture.SkipUnlessSlow(t)
	unreachable, relayed := reserveAgent(t, consulServer), reserveAgent(t, consulClient)
	requireDefaultConsulPorts(t, unreachable)
	formatAdvertiseConfig := func(agent *testenv.Consul) string {
		return fmt.Sprintf("%s\nadvertise_addr = %q", fastGossip, agent.Host)
	}
	agents := startAgents(t, testenv.ConsulOptions{Server: true, Config: fastGossip},
		testenv.ConsulOptions{Config: formatAdvertiseConfig(relayed)},
		testenv.ConsulOptions{Server: true, BootstrapExpect: -1, Config: formatAdvertiseConfig(unreachable)})
	server, client, follower := agents[0], agents[1], agents[2]

	// The members' UDP probes reach the client through the relay. Terraform's TCP probe is refused.
	relay, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", relayed.LAN())
	fixture.NoError(t, err)
	t.Cleanup(func() { relay.Close() })
	go func() {
		packet := make([]byte, 1<<16)
		to := net.UDPAddrFromAddrPort(netip.MustParseAddrPort(client.LAN()))
		for n, _, err := relay.ReadFrom(packet); err == nil; n, _, err = relay.ReadFrom(packet) {
			_, _ = relay.WriteTo(packet[:n], to)
		}
	}()

	result := fixture.NewWorkspace(t).Write(formatJoinResource("client", client, formatAddresses(server.LAN())) +
		formatJoinResource("follower", follower, formatAddresses(server.LAN()), "max_attempts = 1")).TryRun("apply")
	requireJoinDiagnostic(t, result.Errors, "follower", "Agent not joined", "cannot reach the agent at "+unreachable.LAN())
	if expectNoWarnings(t, result); len(result.Errors) != 1 {
		t.Errorf("expected only the follower to fail, got:\n%s", result)
	}
}

func TestAccJoin_DuplicateNameOnWAN(t *testing.T) {
	t.Parallel()
	fixture.SkipUnlessSlow(t)
	duplicate := testenv.ConsulOptions{Server: true, Name: "duplicate"}
	agents := startAgents(t, testenv.ConsulOptions{Server: true, Datacenter: "dc2"}, duplicate, duplicate)
	fixture.NoError(t, agents[1].API.Agent().Join(agents[0].WAN(), true))
	result := fixture.NewWorkspace(t).Write(
		formatJoinResource("duplicate", agents[2], formatAddresses(agents[0].WAN()), "wan = true")).TryRun("apply")
	requireJoinDiagnostic(t, result.Errors, "duplicate", "Agent not joined", "another agent has its node name, at "+agents[1].WAN())
}

// listenWithoutResponding returns the addresses of n listeners that accept connections and never respond.
func listenWithoutResponding(t *testing.T, n int) (addresses []string) {
	for range n {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		fixture.NoError(t, err)
		t.Cleanup(func() { listener.Close() })
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

func TestAccJoin_SkipsUnresponsiveAddresses(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, consulClient, consulClient)
	server, client, joinedByPeer := agents[0], agents[1], agents[2]
	late := reserveAgent(t, consulClient)
	unresponsive := listenWithoutResponding(t, 9)

	w := fixture.NewWorkspace(t).Write(formatJoinResource("client", client, formatAddresses(append(unresponsive, server.LAN())...)))
	start := time.Now()
	result := w.Apply()
	t.Logf("terraform apply took %s", time.Since(start))
	requireJoinDiagnostic(t, result.Warnings, "client", "Some addresses failed",
		unresponsive[0]+": timed out", unresponsive[8]+": timed out")
	fixture.NoError(t, checkAliveMembers(client, server))
	if n := countJoinAttempts(client); n != 1 {
		t.Errorf("got %d join attempts, expected 1 for the running server", n)
	}

	// While the agent waits for an unresponsive address, a target starts and joins it.
	run := w.Write(formatJoinResource("joined_by_peer", joinedByPeer, formatAddresses(append(unresponsive, late.LAN())...),
		"max_attempts = 1")).Start("apply")
	waitForJoinAttempts(t, joinedByPeer, 2)
	fixture.NoError(t, late.Start(t.Context()))
	fixture.NoError(t, late.API.Agent().Join(server.LAN(), false))
	fixture.NoError(t, late.API.Agent().Join(joinedByPeer.LAN(), false))
	fixture.NoError(t, run.Wait().Err)
	startedCount, failedCount := countJoinAttempts(joinedByPeer), strings.Count(joinedByPeer.Log(), "couldn't join")
	if startedCount > failedCount+1 || startedCount == 10 {
		t.Errorf("got %d started and %d failed joins, expected at most one pending and fewer than 10 started", startedCount, failedCount)
	}
}

func TestAccJoin_WaitForLeader(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServerExpectingThree, consulServerExpectingThree)
	first, second, third := agents[0], agents[1], reserveAgent(t, consulServerExpectingThree)
	formatConfig := func(settings ...string) string {
		return formatJoinResource("first", first, append(settings, formatAddresses(second.LAN(), third.LAN()), "max_attempts = 1")...)
	}
	const waitSetting = "wait_for_leader = true"
	w := fixture.NewWorkspace(t)
	requireJoinDiagnostic(t, w.Write(formatConfig()).Apply().Warnings, "first", "No Consul leader", waitSetting)
	requireJoinDiagnostic(t, w.Write(formatConfig(waitSetting, `timeouts = { update = "3s" }`)).TryRun("apply").Errors, "first",
		"Agent not joined",
		"no leader", "bootstrap_expect", "the timeout is 3s")

	// Only the retries of the waiting join can add the third server.
	attemptCount := countJoinAttempts(first)
	run := w.Write(formatConfig(waitSetting)).Start("apply")
	waitForJoinAttempts(t, first, attemptCount+3)
	fixture.NoError(t, third.Start(t.Context()))
	fixture.NoError(t, run.Wait().Err)
	if leader, err := first.API.Status().Leader(); leader == "" {
		t.Errorf("got no leader after the apply (%v), expected one", err)
	}
	expectNoWarnings(t, w.RequireEmptyPlan())
}
