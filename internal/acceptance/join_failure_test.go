package acceptance

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

func TestAccJoin_InvalidConfig(t *testing.T) {
	t.Parallel()
	const validAddresses = `addresses = ["10.0.0.1"]` + "\n"
	cases := []struct{ settings, attribute, phrase string }{
		{`addresses = []`, "addresses", "no address and no discovery"},
		{`discover = {}`, "", "no address and no discovery"},
		{`addresses = [null]`, "addresses", "null"},
		{`addresses = ["provider=amazon tag_key=a"]`, "addresses", "one of aliyun, aws, azure"},
		{`addresses = ["provider=aws tag_key"]`, "addresses", "key=value pairs"},
		{`addresses = ["10.0.0.1", "http://10.0.0.2"]`, "addresses", "addresses[1]: expected one host"},
		{`addresses = ["10.0.0.1:83010"]`, "addresses", "1 to 65535"},
		{`addresses = ["{{ GetPrivateIP }}"]`, "addresses", "expected one host"},
		{validAddresses + `max_attempts = -1`, "max_attempts", "at least 0"},
		{validAddresses + `retry_interval = "-1s"`, "retry_interval", "not negative"},
		{validAddresses + `retry_interval = 5`, "retry_interval", `such as "500ms"`},
		{validAddresses + `on_failure = "continue"`, "on_failure", "warn"},
		{validAddresses + `agent = ""`, "agent", "host:port"},
		{validAddresses + "wan = true\nleave_on_destroy = true", "leave_on_destroy", "shut the server down"},
		{validAddresses + "wan = true\nallow_merge = true", "allow_merge", "merges no clusters"},
		{validAddresses + "wan = true\nwait_for_leader = true", "wait_for_leader", "its own leader"},
		{`discover = { aws = { tag_key = "k", tag_value = "v", addr_type = "v4" } }`, "addr_type", "discover.aws.addr_type"},
		{
			`discover = { aws = { tag_key = "k", tag_value = "v", access_key_id = "a" } }`,
			"access_key_id", "discover.aws.secret_access_key",
		},
	}
	var config strings.Builder
	for i, c := range cases {
		fmt.Fprintf(&config, "resource \"consul_join\" \"case%d\" {\nprovider = ingress\n%s\n}\n", i, c.settings)
	}
	config.WriteString(`
		variable "later" {}
		resource "ingress_consul_join" "unknown_list" { addresses = var.later }
		resource "ingress_consul_join" "unknown_host" { addresses = [var.later] }
		resource "ingress_consul_join" "unknown_cloud" { discover = { aws = var.later } }`)

	result := fixture.NewWorkspace(t).Write(config.String()).TryRun("validate", "-json")
	for i, c := range cases {
		if !slices.ContainsFunc(result.Errors, func(d tf.Diagnostic) bool {
			// Older Terraform versions report no source line for a value inside a nested attribute.
			attributeMatches := d.Attribute() == c.attribute || strings.HasPrefix(c.settings, "discover") && d.Attribute() == ""
			return d.Address == fmt.Sprintf("consul_join.case%d", i) && attributeMatches && strings.Contains(d.Detail, c.phrase)
		}) {
			t.Errorf("%s: got no matching error, expected one on %q that contains %q", c.settings, c.attribute, c.phrase)
		}
	}
	if t.Failed() || len(result.Errors) != len(cases) {
		t.Errorf("got %d errors, expected %d:\n%s", len(result.Errors), len(cases), result)
	}
}

func TestAccJoin_PermanentFailureIsNotRetried(t *testing.T) {
	t.Parallel()
	const (
		id        = `node_id = "4a3b2c1d-0000-4000-8000-000000000001"`
		key       = `encrypt = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="`
		secondKey = `encrypt = "BBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBA="`
	)
	agents := startAgents(t, testenv.ConsulOptions{Config: id}, testenv.ConsulOptions{Config: id}, testenv.ConsulOptions{Config: key},
		testenv.ConsulOptions{Config: secondKey}, testenv.ConsulOptions{Datacenter: "dc2", Server: true, BootstrapExpect: -1})
	plain, clone, encrypted, otherKey, remoteServer := agents[0], agents[1], agents[2], agents[3], agents[4]

	cases := map[string]struct {
		agent                          *testenv.Consul
		settings, consulMessage, cause string
	}{
		"datacenter":    {plain, formatAddresses(remoteServer.LAN()), "part of wrong datacenter 'dc2'", "wan = true"},
		"node_id":       {plain, formatAddresses(clone.LAN()), "conflicting node ID", "data directory is copied"},
		"other_key":     {encrypted, formatAddresses(otherKey.LAN()), "No installed keys could decrypt", "different gossip keys"},
		"remote_key":    {plain, formatAddresses(encrypted.LAN()), "encryption is not configured", "Only one of the two"},
		"local_key":     {encrypted, formatAddresses(plain.LAN()), "remote state is not encrypted", "has no gossip key"},
		"http_port":     {plain, formatAddresses(strings.TrimPrefix(clone.URL(), "http://")), "invalid msgType", "HTTP port"},
		"wan_on_lan":    {remoteServer, formatAddresses(plain.LAN()) + "\nwan = true", "is not a server", "LAN gossip port"},
		"wan_on_client": {plain, formatAddresses(remoteServer.WAN()) + "\nwan = true", "only a server", "WAN"},
		"itself":        {plain, formatAddresses(plain.LAN()), "the agent itself", "would not help"},
	}
	var config strings.Builder
	for name, c := range cases {
		config.WriteString(formatJoinResource(name, c.agent, c.settings, "max_attempts = 2"))
	}
	w := fixture.NewWorkspace(t).Write(config.String())
	result := w.TryRun("apply")

	for name, c := range cases {
		d := requireJoinDiagnostic(t, result.Errors, name, "Agent not joined", c.consulMessage, c.cause)
		if strings.Contains(d.Detail, "2 rounds") {
			t.Errorf("%s: got %s, expected no retry", name, d)
		}
	}
	for _, agent := range agents[:4] {
		fixture.NoError(t, checkAliveMembers(agent))
	}
	if state := w.State(); len(state) > 0 {
		t.Errorf("got state %v, expected none after failed joins", state)
	}
}

func TestAccJoin_ReportsEachFailedAddress(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulClient, consulClient, consulClient, consulServer)
	all, partial, optional, server := agents[0], agents[1], agents[2], agents[3]
	down, down2 := reserveAgent(t, consulClient), reserveAgent(t, consulServer)

	const threeAttempts = "max_attempts = 3\nretry_interval = \"10ms\""
	retainedConfig := formatJoinResource("partial", partial, formatAddresses(down.LAN(), server.LAN())) +
		formatJoinResource("optional", optional, formatAddresses(down.LAN()), threeAttempts, `on_failure = "warn"`)
	w := fixture.NewWorkspace(t).Write(retainedConfig +
		formatJoinResource("all", all, formatAddresses(down.LAN(), down2.LAN()), threeAttempts, "leave_on_destroy = true") +
		formatJoinResource("leader", server, formatAddresses(server.LAN(), down.LAN()), threeAttempts, "allow_merge = true"))
	result := w.TryRun("apply")

	requireJoinDiagnostic(t, result.Errors, "all", "Agent not joined", "after 3 rounds",
		"- "+down.LAN()+": ", "- "+down2.LAN()+": ", "refused")
	if n := countJoinAttempts(all); n != 6 {
		t.Errorf("got %d join attempts for three rounds of two addresses, expected 6", n)
	}
	fixture.NoError(t, checkAliveMembers(all))
	requireJoinDiagnostic(t, result.Errors, "leader", "Agent not joined", server.LAN()+": this is the agent itself")
	d := requireJoinDiagnostic(t, result.Warnings, "partial", "Some addresses failed", down.LAN())
	if strings.Contains(d.Detail, server.LAN()) {
		t.Errorf("got %s, expected the warning to omit the successful address", d)
	}
	requireJoinDiagnostic(t, result.Warnings, "optional", "Agent not joined", "next plan will try again")

	fixture.NoError(t, down.Start(t.Context()))
	fixture.NoError(t, down.API.Agent().Join(server.LAN(), false))
	requirePlannedChanges(t, w.Write(retainedConfig).Apply(), "update consul_join.optional")
	fixture.WaitUntil(t, func() error { return checkAliveMembers(optional, server, partial, down) })
	w.RequireEmptyPlan()
}

func TestAccJoin_UnresponsiveAgentTimeoutAndInterrupt(t *testing.T) {
	t.Parallel()
	requests := make(chan struct{}, 100)
	unresponsive := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		requests <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(unresponsive.Close)
	const config = `resource "ingress_consul_join" "unresponsive" {
		addresses  = [%q]
		on_failure = %q
		timeouts   = { create = %q }
	}`
	target := reserveAgent(t, consulServer).LAN()
	w := fixture.NewWorkspace(t, "CONSUL_HTTP_ADDR="+unresponsive.URL)

	// An interrupt is an error even with on_failure = "warn".
	run := w.Write(config, target, "warn", "2m").Start("apply")
	select {
	case <-requests:
	case <-run.Done():
	}
	run.Interrupt()
	requireJoinDiagnostic(t, run.Wait().Errors, "", "Join interrupted", unresponsive.URL)

	result := w.Write(config, target, "error", "1s").TryRun("apply")
	requirePlannedChanges(t, result, "create ingress_consul_join.unresponsive")
	requireJoinDiagnostic(t, result.Errors, "", "Agent not joined", unresponsive.URL, "the timeout is 1s")
}
