package acceptance

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/status"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
)

// buildIngressctl returns a function that runs ingressctl status for the job, with env in addition to the cluster's.
func (s *testJob) buildIngressctl() func(env string, args ...string) (string, error) {
	path := filepath.Join(s.t.TempDir(), "ingressctl")
	_, err := process.Output(exec.CommandContext(s.t.Context(), "go", "build", "-o", path, getRepositoryPath(s.t, "cmd", "ingressctl")))
	fixture.NoError(s.t, err)
	return func(env string, args ...string) (string, error) {
		command := exec.CommandContext(s.t.Context(), path, append([]string{"status", "--job", s.job}, args...)...)
		command.Env = append(s.Env(), env)
		output, err := command.CombinedOutput()
		return string(output), err
	}
}

func TestAccStatus_ExplainsFailuresWithTeamPolicy(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newNomadOnlyJob(t, testenv.Options{Nodes: 1, Secure: true})
	runStatus := s.buildIngressctl()
	s.applyWithoutConsul(s.NewWorkspace(s.consulEnv).Write(s.formatJobAndPool()))
	working, err := s.StartHTTPServer(t.Context(), newEchoHandler("working"))
	fixture.NoError(t, err)
	failing, err := s.StartHTTPServer(t.Context(), http.NotFoundHandler())
	fixture.NoError(t, err)
	host, workingPort, _ := net.SplitHostPort(working)
	closed := net.JoinHostPort(host, "1")
	fixture.NoError(t, s.RegisterInNomad(t.Context(), "refusing", closed))

	const inNomad, healthCheck = `discovery = "nomad"`, `health_check_path = "/"`
	tests := map[string]struct {
		attributes            []string
		response, explanation string
		expectedHealthyCount  int
	}{
		"absent":   {[]string{inNomad}, "503", "requests get 503: no instance is registered for absent (nomad)", 0},
		"refusing": {[]string{inNomad}, "502", "or get 502 or 504: dial tcp " + closed + ": connect: connection refused", 1},
		"checked":  {[]string{inNomad, formatDestination("refusing"), healthCheck}, "503", "connection refused (on node-1)", 0},
		"failing":  {[]string{fmt.Sprintf("destination_addresses = [%q]", failing), healthCheck}, "503", "the status is 404", 0},
		"partial":  {[]string{fmt.Sprintf("destination_addresses = [%q, %q]", failing, working), healthCheck}, "working /", "the status is 404", 1},
		"port":     {[]string{inNomad, formatDestination("refusing"), "destination_port = " + workingPort}, "working /", working, 1},
	}
	config := ""
	for name, test := range tests {
		config += s.formatHTTPService(name, test.attributes...)
	}
	token := s.createNomadTokenEnv(s.readPolicy("nomad-route.hcl"))
	version := *s.GetJob(s.job).Version
	s.requireNoRestart(func() {
		s.applyWithoutConsul(s.NewWorkspace(s.consulEnv, token).Write(config), "Destination not found")
		output, err := runStatus(token, "--json")
		fixture.NoError(t, err)
		var report status.Report
		fixture.NoError(t, json.Unmarshal([]byte(output), &report))
		if len(report.Pools) != 1 || len(report.Pools[0].Routes) != len(tests) {
			t.Fatalf("expected one pool with %d routes in %s", len(tests), output)
		}
		listed := s.readListedHealth(s.consulEnv, token)
		for _, route := range report.Pools[0].Routes {
			test := tests[route.Service]
			response := s.getOverHTTP(s.Nodes()[0], route.Service+".test", nil).String()
			output, err := runStatus(token, route.Service)
			if err != nil || response != test.response || !strings.Contains(output, test.explanation) {
				t.Errorf("%s: got %q and error %v, expected %q and %q in:\n%s", route.Service, response, err, test.response, test.explanation, output)
			}
			got := fmt.Sprint(*route.HealthyInstances, *listed[route.Service].HealthyInstances)
			if expected := fmt.Sprint(test.expectedHealthyCount, test.expectedHealthyCount); got != expected {
				t.Errorf("%s: got the healthy instances %s from status and the data source, expected %s", route.Service, got, expected)
			}
		}
	})
	if got := *s.GetJob(s.job).Version; got != version || s.consulRequestCount.Load() > 0 {
		t.Errorf("got job version %d and %d requests to Consul, expected %d and none", got, s.consulRequestCount.Load(), version)
	}

	withoutFiles := s.createNomadTokenEnv(s.readPolicy("nomad-route.hcl", `, "read-fs"`))
	for _, test := range []struct{ env, argument, expected string }{
		{withoutFiles, "absent", "needs the capability read-fs"},
		{token, "other", `no pool has a service "other"`},
		{token, "--job=other", `there is no job "other"`},
	} {
		if output, err := runStatus(test.env, test.argument); err == nil || !strings.Contains(output, test.expected) {
			t.Errorf("got %q and error %v, expected a failure with %q", output, err, test.expected)
		}
	}
}
