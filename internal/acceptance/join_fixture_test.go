package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

var (
	consulClient               = testenv.ConsulOptions{}
	consulServer               = testenv.ConsulOptions{Server: true}
	consulServerExpectingThree = testenv.ConsulOptions{Server: true, BootstrapExpect: 3}
)

// slowGossip prevents false failure detection on a loaded machine. A test that waits for an agent to be marked as
// failed uses fastGossip.
const (
	slowGossip = "gossip_lan { suspicion_mult = 120 }\ngossip_wan { suspicion_mult = 120 }\n"
	fastGossip = "gossip_lan { suspicion_mult = 8 }"
)

func reserveAgent(t *testing.T, options testenv.ConsulOptions) *testenv.Consul {
	t.Helper()
	if !strings.Contains(options.Config, fastGossip) {
		options.Config = slowGossip + options.Config
	}
	return fixture.ReserveConsul(t, options)
}

// startAgents starts one Consul agent for each of options, concurrently.
func startAgents(t *testing.T, options ...testenv.ConsulOptions) (agents []*testenv.Consul) {
	t.Helper()
	var group errgroup.Group
	for _, o := range options {
		agents = append(agents, reserveAgent(t, o))
	}
	for _, agent := range agents {
		group.Go(func() error { return agent.Start(t.Context()) })
	}
	fixture.NoError(t, group.Wait())
	return agents
}

// restartWithServerPaused restarts agent without its data and calls check while server is paused. Otherwise server
// could rediscover by gossip an agent that restarts within seconds.
func restartWithServerPaused(t *testing.T, agent, server *testenv.Consul, check func()) {
	t.Helper()
	server.Pause()
	defer server.Resume()
	fixture.NoError(t, agent.Start(t.Context()))
	check()
}

// requireDefaultConsulPorts is for a test that addresses agents by host only. That needs the default ports, which are
// unavailable if the agents share one loopback address.
func requireDefaultConsulPorts(t *testing.T, agent *testenv.Consul) {
	t.Helper()
	if agent.Ports.LAN != 8301 {
		fixture.NoError(t, fmt.Errorf("a loopback address for each agent is %w: it needs Linux", program.ErrUnavailable))
	}
}

// formatJoinResource returns a consul_join block for agent, with settings as additional lines.
func formatJoinResource(name string, agent *testenv.Consul, settings ...string) string {
	return fmt.Sprintf("resource \"consul_join\" %q {\nprovider = ingress\nagent = %q\n%s\n}\n",
		name, agent.URL(), strings.Join(settings, "\n"))
}

func formatAddresses(addresses ...string) string {
	return "addresses = " + strings.ReplaceAll(fmt.Sprintf("%q", addresses), `" "`, `", "`)
}

// checkAliveMembers returns an error unless the alive members that agent lists are exactly agent and others.
func checkAliveMembers(agent *testenv.Consul, others ...*testenv.Consul) error {
	members, err := agent.API.Agent().Members(false)
	if err != nil {
		return err
	}
	var got []string
	for _, m := range slices.DeleteFunc(members, func(m *consul.AgentMember) bool { return m.Status != 1 }) {
		got = append(got, m.Name)
	}
	expected := []string{agent.Options.Name}
	for _, other := range others {
		expected = append(expected, other.Options.Name)
	}
	slices.Sort(got)
	if slices.Sort(expected); !slices.Equal(got, slices.Compact(expected)) {
		return fmt.Errorf("members of %s: got %v, expected %v", agent.Options.Name, got, expected)
	}
	return nil
}

// countJoinAttempts returns the number of join requests in the log of agent.
func countJoinAttempts(agent *testenv.Consul) int { return strings.Count(agent.Log(), "AN) joining") }

func waitForJoinAttempts(t *testing.T, agent *testenv.Consul, n int) {
	t.Helper()
	fixture.WaitUntil(t, func() error {
		if got := countJoinAttempts(agent); got < n {
			return fmt.Errorf("got %d join attempts, expected at least %d", got, n)
		}
		return nil
	})
}

// requireJoinDiagnostic returns the diagnostic with summary for consul_join.<name>, or for any resource if name is
// empty. It fails the test unless the detail contains each of phrases.
func requireJoinDiagnostic(t *testing.T, diagnostics tf.Diagnostics, name, summary string, phrases ...string) tf.Diagnostic {
	t.Helper()
	filtered := slices.DeleteFunc(slices.Clone(diagnostics), func(d tf.Diagnostic) bool {
		return name != "" && d.Address != "consul_join."+name
	})
	d, ok := filtered.Find(summary)
	if !ok {
		t.Fatalf("resource %q: expected the diagnostic %q, got:\n%s", name, summary, diagnostics)
	}
	for _, phrase := range phrases {
		if !strings.Contains(d.Detail, phrase) {
			t.Errorf("got %s, expected it to contain %q", d, phrase)
		}
	}
	return d
}

func expectNoWarnings(t *testing.T, result tf.Result) {
	t.Helper()
	if len(result.Warnings) > 0 {
		t.Errorf("unexpected warnings:\n%s", result)
	}
}

func requirePlannedChanges(t *testing.T, result tf.Result, changes ...string) {
	t.Helper()
	if !slices.Equal(result.Changes, changes) {
		t.Fatalf("got the changes %q, expected %q", result.Changes, changes)
	}
}

// enableTraceLog sets TF_LOG=trace for w, and returns a function that reads the log.
func enableTraceLog(t *testing.T, w *fixture.Workspace) func() string {
	path := filepath.Join(w.Home, "trace.log")
	w.Env = append(w.Env, "TF_LOG=trace", "TF_LOG_PATH="+path)
	return func() string { return readTextFile(t, path) }
}

func readTextFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	fixture.NoError(t, err)
	return string(text)
}

func requireNoSecret(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for line := range strings.Lines(text) {
		for _, secret := range secrets {
			if strings.Contains(line, secret) {
				t.Fatalf("got the line %q, expected it to omit the secret %q", line, secret)
			}
		}
	}
}

func expectAgentLeft(t *testing.T, agent *testenv.Consul) {
	t.Helper()
	select {
	case <-agent.Done():
	case <-time.After(time.Minute):
		t.Errorf("%s did not leave", agent.Options.Name)
	}
}

// requireAgentsRunning fails the test if one of agents has stopped or started to leave.
func requireAgentsRunning(t *testing.T, agents ...*testenv.Consul) {
	t.Helper()
	for _, agent := range agents {
		if _, err := agent.API.Agent().Self(); err != nil || strings.Contains(agent.Log(), "starting leave") {
			t.Fatalf("%s was shut down: %v", agent.Options.Name, err)
		}
	}
}
