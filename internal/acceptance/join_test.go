package acceptance

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccJoin_AgentAndServerStartLate(t *testing.T) {
	t.Parallel()
	client, server := reserveAgent(t, consulClient), reserveAgent(t, consulServer)
	w := fixture.NewWorkspace(t).Write(formatJoinResource("late", client, formatAddresses(server.LAN())))
	readLog := enableTraceLog(t, w)

	run := w.Start("apply")
	fixture.WaitUntil(t, func() error {
		if !strings.Contains(run.Stdout(), "apply_start") {
			return fmt.Errorf("the apply has not started: %s", run.Stdout())
		}
		return nil
	})
	time.Sleep(2 * time.Second)
	fixture.NoError(t, client.Start(t.Context()))
	waitForJoinAttempts(t, client, 1)
	time.Sleep(3 * time.Second)
	fixture.NoError(t, server.Start(t.Context()))

	result := run.Wait()
	fixture.NoError(t, result.Err)
	expectNoWarnings(t, result)
	fixture.NoError(t, checkAliveMembers(client, server))
	for _, substrings := range [][]string{{"round=1", `from="the agent"`}, {"from=" + server.LAN(), "refused"}, {"answer=joined"}} {
		if !slices.ContainsFunc(strings.Split(readLog(), "\n"), func(line string) bool {
			return strings.Contains(line, "Join round") &&
				!slices.ContainsFunc(substrings, func(w string) bool { return !strings.Contains(line, w) })
		}) {
			t.Errorf("got no matching log line, expected a join round with %q", substrings)
		}
	}

	w.RequireEmptyPlan()
	got := w.State()["consul_join.late"].AttributeValues
	if got["id"] != client.URL() || got["node_name"] != client.Options.Name || got["datacenter"] != "dc1" || got["joined"] != true {
		t.Errorf("got the state %v, expected the client's address, name and datacenter, and joined = true", got)
	}
}

func TestAccJoin_ClusterExample(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, append(slices.Repeat([]testenv.ConsulOptions{consulServerExpectingThree}, 3),
		make([]testenv.ConsulOptions, 10)...)...)
	requireDefaultConsulPorts(t, agents[0])
	var hosts []string
	for _, agent := range agents {
		hosts = append(hosts, strconv.Quote(agent.Host))
	}
	w := fixture.NewWorkspace(t,
		"TF_VAR_servers=["+strings.Join(hosts[:3], ",")+"]",
		"TF_VAR_clients=["+strings.Join(hosts[3:], ",")+"]", "TF_VAR_clients_leave=true")
	w.Write(readTextFile(t, "../../examples/join-cluster/main.tf"))

	expectNoWarnings(t, w.Apply())
	for _, agent := range agents {
		fixture.WaitUntil(t, func() error { return checkAliveMembers(agent, agents...) })
	}
	fixture.WaitUntil(t, func() error {
		raft, err := agents[12].API.Operator().RaftGetConfiguration(nil)
		if err == nil && len(raft.Servers) != 3 {
			return fmt.Errorf("got %d servers, expected 3", len(raft.Servers))
		}
		return err
	})
	w.RequireEmptyPlan()

	// Removing the first client from the list stops only that client.
	w.Env = append(w.Env, "TF_VAR_clients=["+strings.Join(hosts[4:], ",")+"]")
	requirePlannedChanges(t, w.Apply(), "delete consul_join.client["+hosts[3]+"]")
	expectAgentLeft(t, agents[3])
	requireAgentsRunning(t, agents[4:]...)
}

func TestAccJoin_WANFederation(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, testenv.ConsulOptions{Server: true, Datacenter: "dc2"})
	dc1, dc2 := agents[0], agents[1]
	requireDefaultConsulPorts(t, dc1)
	w := fixture.NewWorkspace(t).Write(formatJoinResource("wan", dc1, formatAddresses(dc2.Host), "wan = true"))

	expectNoWarnings(t, w.Apply())
	for _, server := range agents {
		fixture.WaitUntil(t, func() error {
			datacenters, err := server.API.Catalog().Datacenters()
			if err == nil && len(datacenters) != 2 {
				return fmt.Errorf("datacenters of %s: got %v, expected 2", server.Options.Datacenter, datacenters)
			}
			return err
		})
		fixture.NoError(t, checkAliveMembers(server))
	}
	if readLog := dc1.Log(); !strings.Contains(readLog, dc2.Host+":8302") || strings.Contains(readLog, dc2.Host+":8301") {
		t.Errorf("expected a join only to port 8302, got the log:\n%s", readLog)
	}
	w.RequireEmptyPlan()

	w.Run("state", "rm", "consul_join.wan")
	w.Import("consul_join.wan", dc1.URL()+"/wan")
	if got := w.State()["consul_join.wan"].AttributeValues; got["id"] != dc1.URL()+"/wan" || got["wan"] != true || got["joined"] != true {
		t.Errorf("got %v after the import, expected the WAN ID, wan = true and joined = true", got)
	}

	// dc1 is still the leader of its own datacenter, which must not count as WAN membership.
	dc2.Stop()
	fixture.NoError(t, dc1.Start(t.Context()))
	requirePlannedChanges(t, w.Plan(), "update consul_join.wan")
}

func TestAccJoin_AddressFormats(t *testing.T) {
	t.Parallel()
	agents := startAgents(t,
		testenv.ConsulOptions{Host: "::1"}, testenv.ConsulOptions{Host: "::1", Server: true},
		testenv.ConsulOptions{Host: "127.0.0.1"}, testenv.ConsulOptions{Host: "127.0.0.1", Server: true})
	client6, server6, client4, server4 := agents[0], agents[1], agents[2], agents[3]

	// Without a port, ::1 is the agent itself. If it were sent malformed, Consul would reject it and the apply would
	// warn.
	w := fixture.NewWorkspace(t).Write(
		formatJoinResource("six", client6, formatAddresses("::1", "[::1]", " "+server6.LAN()+"\t")) +
			formatJoinResource("name", client4, formatAddresses(net.JoinHostPort(" LocalHost", strconv.Itoa(server4.Ports.LAN)))))
	expectNoWarnings(t, w.Apply())
	fixture.NoError(t, checkAliveMembers(client6, server6))
	fixture.NoError(t, checkAliveMembers(client4, server4))
	if n := countJoinAttempts(client6); n != 2 {
		t.Errorf("got %d join attempts for two distinct addresses, expected 2", n)
	}
	w.RequireEmptyPlan()
}

func TestAccJoin_AllowMerge(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, consulClient, consulServer)
	server, client, otherCluster := agents[0], agents[1], agents[2]

	// The first server of a cluster has only itself as a target.
	baseConfig := formatJoinResource("server", server, formatAddresses(server.LAN())) +
		formatJoinResource("client", client, formatAddresses(server.LAN()))
	w := fixture.NewWorkspace(t).Write(baseConfig +
		formatJoinResource("by_server", server, formatAddresses(server.LAN(), otherCluster.LAN()), "depends_on = [consul_join.client]") +
		formatJoinResource("by_client", client, formatAddresses(otherCluster.LAN()), "depends_on = [consul_join.client]"))
	result := w.TryRun("apply")
	for _, name := range []string{"by_server", "by_client"} {
		requireJoinDiagnostic(t, result.Errors, name, "Join could merge two clusters", otherCluster.LAN(), "allow_merge = true")
	}
	if len(result.Errors) != 2 {
		t.Errorf("expected only the two merges to fail, got:\n%s", result)
	}
	fixture.NoError(t, checkAliveMembers(client, server))
	fixture.NoError(t, checkAliveMembers(otherCluster))

	w.Write(baseConfig + formatJoinResource("by_client", client, formatAddresses(otherCluster.LAN()), "allow_merge = true"))
	requirePlannedChanges(t, w.Apply(), "create consul_join.by_client")
	fixture.NoError(t, checkAliveMembers(client, server, otherCluster))
}
