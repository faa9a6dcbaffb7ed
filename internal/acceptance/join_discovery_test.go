package acceptance

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// cloudSecret contains a space, a quote and a trailing equals sign.
const cloudSecret = `Zq7first Zq7second"Zq7third=`

// startFakeEC2 starts a fake EC2 API. For request number n, respond returns an instance's address as host, an empty
// host for no instances, or ok = false for an error that echoes cloudSecret.
func startFakeEC2(t *testing.T, respond func(n int32, r *http.Request) (host string, ok bool)) (url string, requestCount *atomic.Int32) {
	requestCount = new(atomic.Int32)
	ec2 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.FormValue("Filter.1.Name") + "=" + r.FormValue("Filter.1.Value.1"); got != "tag:role=consul server" {
			t.Errorf("got the EC2 filter %q, expected the configured tag", got)
		}
		host, ok := respond(requestCount.Add(1), r)
		switch {
		case !ok:
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(w, `<Response><Errors><Error><Code>AuthFailure</Code><Message>Bad key %s</Message>`+
				`</Error></Errors></Response>`, html.EscapeString(cloudSecret))
		case host == "":
			fmt.Fprint(w, `<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>`)
		default:
			fmt.Fprintf(w, `<DescribeInstancesResponse><reservationSet><item><reservationId>r-1</reservationId><instancesSet><item>
				<instanceId>i-1</instanceId><privateIpAddress>%s</privateIpAddress>
				</item></instancesSet></item></reservationSet></DescribeInstancesResponse>`, host)
		}
	}))
	t.Cleanup(ec2.Close)
	return ec2.URL, requestCount
}

func formatEC2Discovery(url string) string {
	return fmt.Sprintf(`discover = { aws = {
		region = "eu-west-1", endpoint = %q, tag_key = "role", tag_value = "consul server"
		access_key_id = "AKIDTEST", secret_access_key = var.secret
	} }`, url)
}

// newCloudWorkspace returns a workspace in which var.secret is cloudSecret.
func newCloudWorkspace(t *testing.T, env ...string) *fixture.Workspace {
	w := fixture.NewWorkspace(t, append(env, "AWS_EC2_METADATA_DISABLED=true")...)
	fixture.NoError(t, w.WriteFile("secret.tf", `variable "secret" {}`))
	fixture.NoError(t, w.WriteFile("terraform.tfvars", "secret = "+strconv.Quote(cloudSecret)))
	return w
}

func TestAccJoin_DiscoveryOnEC2(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, consulClient, consulClient, consulClient)
	server, blockAgent, stringAgent, staticAgent := agents[0], agents[1], agents[2], agents[3]
	requireDefaultConsulPorts(t, server)

	delayedURL, requestCount := startFakeEC2(t, func(n int32, _ *http.Request) (string, bool) {
		return map[int32]string{3: server.Host}[n], n != 2
	})
	// A request contains only a signature derived from the secret key, but the session token verbatim.
	tokenCheckingURL, _ := startFakeEC2(t, func(_ int32, r *http.Request) (string, bool) {
		return server.Host, r.Header.Get("X-Amz-Security-Token") == cloudSecret
	})
	failingURL, _ := startFakeEC2(t, func(int32, *http.Request) (string, bool) { return "", false })
	unresponsiveURL, _ := startFakeEC2(t, func(_ int32, r *http.Request) (string, bool) { <-r.Context().Done(); return "", true })
	down := reserveAgent(t, consulClient)

	query := `"provider=aws region=eu-west-1 endpoint=` + tokenCheckingURL + ` tag_key=role tag_value=\"consul server\" ` +
		`access_key_id=AKIDTEST secret_access_key=${jsonencode(var.secret)} session_token=${jsonencode(var.secret)}"`
	retainedConfig := formatJoinResource("block", blockAgent, formatEC2Discovery(delayedURL),
		`retry_interval = "10ms"`, "max_attempts = 3") +
		formatJoinResource("string", stringAgent, fmt.Sprintf("addresses = [%q, %s]", down.LAN(), query), "max_attempts = 1") +
		formatJoinResource("static", staticAgent, formatEC2Discovery(failingURL), formatAddresses(server.LAN()))
	w := newCloudWorkspace(t).Write(retainedConfig +
		formatJoinResource("unresponsive", server, formatEC2Discovery(unresponsiveURL), `timeouts = { create = "4s" }`))
	readLog := enableTraceLog(t, w)
	result := w.TryRun("apply")

	if requireJoinDiagnostic(t, result.Errors, "unresponsive", "Agent not joined", "the timeout is 4s"); len(result.Errors) != 1 {
		t.Fatal(result)
	}
	fixture.WaitUntil(t, func() error { return checkAliveMembers(server, agents...) })
	requireJoinDiagnostic(t, result.Warnings, "static", "Some addresses failed", "aws discovery", "AuthFailure: Bad key <secret>")
	requireJoinDiagnostic(t, result.Warnings, "string", "Some addresses failed", down.LAN())
	requireJoinDiagnostic(t, result.Warnings, "string", "Secret in addresses", "addresses[1]", "Terraform prints", "discover")
	if !strings.Contains(readLog(), "found no address") {
		t.Error("got no log entry for the empty discovery result, expected one")
	}

	w.Write(retainedConfig).RequireEmptyPlan()
	if n := requestCount.Load(); n != 3 {
		t.Errorf("got %d EC2 requests for three rounds and a refresh, expected 3", n)
	}
	requireNoSecret(t, result.Stdout+result.Stderr+readLog(), "Zq7")
}
