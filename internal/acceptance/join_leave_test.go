package acceptance

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const (
	leaveOnDestroySetting        = "leave_on_destroy = true"
	summaryNodeMismatch          = "Agent is another node"
	summaryRetainedAgentShutdown = "Plan would shut down a retained agent"
	summaryLeftRunning           = "Consul agent left running"
	createBeforeDestroySetting   = "lifecycle { create_before_destroy = true }"
)

// formatLeavingJoins returns a consul_join block with leave_on_destroy. lines is a format string that sets agent and
// either count or for_each.
func formatLeavingJoins(server *testenv.Consul, lines string, args ...any) string {
	return fmt.Sprintf("resource \"consul_join\" \"c\" {\nprovider = ingress\n%s\n%s\n%s\n}\n",
		formatAddresses(server.LAN()), leaveOnDestroySetting, fmt.Sprintf(lines, args...))
}

func TestAccJoin_CountShiftKeepsRetainedAgents(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, consulClient, consulClient)
	server, a, b := agents[0], agents[1], agents[2]
	formatWithCount := func(urls ...string) string {
		list := strings.TrimPrefix(formatAddresses(urls...), "addresses = ")
		return formatLeavingJoins(server, "count = %d\nagent = %s[count.index]", len(urls), list)
	}
	w := fixture.NewWorkspace(t).Write(formatWithCount(a.URL(), b.URL()))
	w.Apply()

	d := w.Write(formatWithCount(b.URL())).RequireError(summaryNodeMismatch, "plan")
	if d.Attribute() != "agent" || !strings.Contains(d.Detail, a.Options.Name) || !strings.Contains(d.Detail, "for_each") {
		t.Errorf("got %s, expected an error on agent that names the node and for_each", d)
	}
	w.Plan("-refresh-only")
	w.Plan("-destroy", "-refresh=false")
	w.Write(formatWithCount(b.URL(), a.URL())).RequireError(summaryNodeMismatch, "plan", "-refresh=false")
	// The last element is destroyed with the leave_on_destroy value in its state.
	w.Write(strings.Replace(formatWithCount(b.URL()), leaveOnDestroySetting, "", 1)).RequireError(summaryRetainedAgentShutdown, "plan")

	// Addresses that are known only at apply.
	formatWithUnknownAgents := func(count int, urls ...string) string {
		return formatLeavingJoins(server, "count = %d\nagent = terraform_data.late.output[count.index]", count) +
			"resource \"terraform_data\" \"late\" {\n" + strings.Replace(formatAddresses(urls...), "addresses", "input", 1) + "\n}"
	}
	w.Write(formatWithUnknownAgents(1, b.URL())).RequireError(summaryRetainedAgentShutdown, "plan")
	swap := w.Write(formatWithUnknownAgents(2, b.URL(), a.URL())).TryRun("apply")
	if requireJoinDiagnostic(t, swap.Errors, "c[0]", summaryNodeMismatch); len(swap.Changes) != 3 {
		t.Errorf("expected 3 planned changes and a failure during the apply, got:\n%s", swap)
	}
	requireAgentsRunning(t, agents...)

	// Another form of the same node's address is an update, and the last element can be removed.
	requirePlannedChanges(t, w.Write(formatWithCount(strings.TrimPrefix(a.URL(), "http://"))).Apply(),
		"delete consul_join.c[1]", "delete terraform_data.late", "update consul_join.c[0]")
	expectAgentLeft(t, b)
	requireAgentsRunning(t, a)
}

func TestAccJoin_RenameOrReplaceKeepsAgent(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, consulClient, consulClient)
	server, a, b := agents[0], agents[1], agents[2]
	formatWithForEach := func(key, url, extraLines string) string {
		return formatLeavingJoins(server, "for_each = { %s = %q }\nagent = each.value\n%s", key, url, extraLines)
	}
	w := fixture.NewWorkspace(t).Write(formatWithForEach("old", a.URL(), ""))
	w.Apply()

	d := w.Write(formatWithForEach("new", strings.TrimPrefix(a.URL(), "http://"), "")).RequireError(summaryRetainedAgentShutdown, "plan")
	if !strings.Contains(d.Detail, "moved block") {
		t.Errorf("got %s, expected it to suggest a moved block", d)
	}
	const address = `consul_join.c["new"]`
	w.Write(formatWithForEach("new", a.URL(), "") + "moved {\nfrom = consul_join.c[\"old\"]\nto = " + address + "\n}").Apply()

	for _, lifecycle := range []string{"", createBeforeDestroySetting} {
		w.Write(formatWithForEach("new", a.URL(), lifecycle))
		requireJoinDiagnostic(t, w.Apply("-replace="+address).Warnings, "", summaryLeftRunning, "also joins it")
		w.Run("taint", address)
		requireJoinDiagnostic(t, w.Apply().Warnings, "", summaryLeftRunning)
		requireAgentsRunning(t, a)
	}

	// The address of the replacement is known only at apply.
	w.Write(formatLeavingJoins(server, "for_each = { new = 1 }\nagent = terraform_data.late.output\n%s", createBeforeDestroySetting)+
		"resource \"terraform_data\" \"late\" {\ninput = %q\n}", a.URL())
	result := w.Apply("-replace=" + address)
	requireJoinDiagnostic(t, result.Warnings, "", "Agent not known yet", a.Options.Name, "create_before_destroy")
	requireJoinDiagnostic(t, result.Warnings, "", summaryLeftRunning, "also joins it")
	requireAgentsRunning(t, a)

	// One apply removes one node and adds another.
	expectNoWarnings(t, w.Write(formatWithForEach("next", b.URL(), "")).Apply())
	expectAgentLeft(t, a)
	requireAgentsRunning(t, b)
}

func TestAccJoin_OnlyJoinedNodeLeaves(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, consulClient, consulClient, consulClient)
	server, reused, wiped, rejoined := agents[0], agents[1], agents[2], agents[3]
	formatConfig := func(targets ...string) (blocks string) {
		for name, agent := range map[string]*testenv.Consul{"reused": reused, "wiped": wiped, "rejoined": rejoined} {
			blocks += formatJoinResource(name, agent, formatAddresses(targets...), leaveOnDestroySetting,
				`on_failure = "warn"`, "max_attempts = 1")
		}
		return blocks
	}
	w := fixture.NewWorkspace(t).Write(formatConfig(server.LAN()))
	w.Apply()

	reused.Stop()
	requireJoinDiagnostic(t, w.Write(formatConfig(server.LAN(), server.LAN())).Apply().Warnings, "reused", "Agent not joined")
	originalName := reused.Options.Name
	reused.Options.Name = "other-node"
	fixture.NoError(t, reused.Start(t.Context()))
	fixture.NoError(t, rejoined.Start(t.Context()))
	requireJoinDiagnostic(t, w.Apply().Warnings, "reused", summaryNodeMismatch, originalName, `"other-node"`, "-replace")

	// This agent has the joined node's name but a new ID, and no refresh has seen it as a member.
	fixture.NoError(t, wiped.Start(t.Context()))
	if result := w.Destroy("-refresh=false"); len(result.Warnings) != 2 {
		t.Errorf("expected warnings for two agents left running, got:\n%s", result)
	}
	requireAgentsRunning(t, reused, wiped)
	expectAgentLeft(t, rejoined)
}

func TestAccJoin_UpgradeFromFirstRelease(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, testenv.ConsulOptions{Name: "client"})
	server, client := agents[0], agents[1]
	fixture.NoError(t, client.API.Agent().Join(server.LAN(), false))

	stored := strings.NewReplacer("http://agent.test:8500", client.URL(), "server.test:8301", server.LAN(),
		`"leave_on_destroy": false`, `"leave_on_destroy": true`).Replace(readTextFile(t, "testdata/released/0.1.0/state.json"))
	w := fixture.NewWorkspace(t).Write(
		formatJoinResource("client", client, formatAddresses(server.LAN()), "max_attempts = 30", leaveOnDestroySetting))
	fixture.NoError(t, w.WriteFile("terraform.tfstate", stored))
	w.Run("state", "rm", "ingress_job.this", "ingress_service.plain", "ingress_service.web", "ingress_service.db")
	for _, refresh := range []string{"-refresh=false", "-refresh=true"} {
		expectNoWarnings(t, w.Run("plan", "-detailed-exitcode", refresh))
	}

	w.Apply()
	self, err := client.API.Agent().Self()
	fixture.NoError(t, err)
	private := w.Run("state", "pull").Stdout
	for _, key := range []string{"private", "ingress"} {
		decoded, err := base64.StdEncoding.DecodeString(regexp.MustCompile(`"` + key + `": ?"([^"]*)"`).FindStringSubmatch(private)[1])
		fixture.NoError(t, err)
		private = string(decoded)
	}
	if !strings.Contains(private, fmt.Sprint(self["Config"]["NodeID"])) {
		t.Errorf("got the private state %s, expected it to contain the node ID", private)
	}
	expectNoWarnings(t, w.Destroy())
	expectAgentLeft(t, client)
}

func TestAccJoin_ReplaceKeepsAgentUnreachableAtPlan(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, consulClient)
	server, a := agents[0], agents[1]
	w := fixture.NewWorkspace(t).Write(formatJoinResource("a", a, formatAddresses(server.LAN()), leaveOnDestroySetting))
	w.Apply()

	a.Stop()
	w.Plan("-replace=consul_join.a")
	fixture.NoError(t, a.Restart(t.Context()))
	requireJoinDiagnostic(t, w.Apply(tf.PlanFile).Warnings, "", summaryLeftRunning, "also joins it")
	requireAgentsRunning(t, a)
}
