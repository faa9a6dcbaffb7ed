package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// jobspecFormat takes the job's name and a further flag. No node satisfies its constraint, so it never starts.
const jobspecFormat = `job %q {
  type = "system"
  constraint {
    attribute = "${node.class}"
    value     = "edge"
  }
  group "proxy" {
    network {
      mode = "bridge"
      port "http" {
        static = 80
        to     = 8000
      }
    }
    service {
      name = "traefik"
      port = "http"
    }
    task "traefik" {
      driver = "docker"
      config {
        image = "traefik:v3.7"
        args = [
          "--entrypoints.web.address=:${NOMAD_PORT_http}",
          "--entrypoints.web.http.middlewares=staff@file",
          "--providers.file.filename=local/dynamic.yml",
          "--providers.consulcatalog.exposedByDefault=false",
          "--providers.nomad.exposedByDefault=false",
          %q,
        ]
      }
      template {
        destination = "local/dynamic.yml"
        data        = "http: {middlewares: {staff: {basicAuth: {users: ['ann:CANARY']}}}}"
      }
    }
  }
}`

// requireOutput runs a command line, and requires each expected text in stdout or stderr, with white space collapsed.
func requireOutput(t *testing.T, commandLine string, expectedExitCode int, expected ...string) (stdout string) {
	t.Helper()
	var out, errOut strings.Builder
	exitCode := run(t.Context(), strings.Fields(commandLine), &out, &errOut)
	output := strings.Join(strings.Fields(out.String()+errOut.String()), " ")
	if exitCode != expectedExitCode || strings.Contains(output, "CANARY") {
		t.Fatalf("got exit code %d, expected %d and no secret, in:\n%s", exitCode, expectedExitCode, output)
	}
	for _, text := range expected {
		if !strings.Contains(output, text) {
			t.Errorf("%q is missing from:\n%s", text, output)
		}
	}
	return out.String()
}

func TestGenerate_RealCluster(t *testing.T) {
	cluster := fixture.Start(t, testenv.Options{})
	for _, variable := range cluster.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	_, err := cluster.AddLoopbackNode(t.Context())
	fixture.NoError(t, err)
	cluster.RunJob(fmt.Sprintf(jobspecFormat, "complete", "--accesslog"))
	cluster.RunJob(fmt.Sprintf(jobspecFormat, "incomplete", "--providers.docker"))
	const enable = "traefik.enable=true"
	fixture.NoError(t, cluster.RegisterInConsul(t.Context(), "shop", "127.0.0.1:1", enable,
		"traefik.http.routers.shop.rule=Host(`shop.test`)"))
	fixture.NoError(t, cluster.RegisterInNomad(t.Context(), "wiki", "127.0.0.1:1", enable,
		"traefik.http.routers.wiki.rule=Host(`wiki.test`)"))

	stdout := requireOutput(t, "generate --from-job complete --services", exitSuccess,
		`constraints = [{ attribute = "$${node.class}" value = "edge" }]`,
		`web = { address = ":80" http = { middlewares = ["staff@file"] } }`, "users = var.staff_basic_auth_users",
		`discovery = "consul" hosts = ["shop.test"]`, `discovery = "nomad" hosts = ["wiki.test"]`, "warning: service traefik")
	if strings.Contains(stdout, "warning") {
		t.Errorf("stdout has findings:\n%s", stdout)
	}
	requireOutput(t, "generate --from-job incomplete", exitAccessControl, `resource "ingress_pool"`, "access control: providers.docker")
	requireOutput(t, "generate --from-job complete --group other", exitAccessControl, "no task of the selected groups")
	requireOutput(t, "generate --from-job complete --namespace other", exitFailure, `there is no job "complete" in the namespace "other"`)
}

func TestRun_Usage(t *testing.T) {
	requireOutput(t, "--version", exitSuccess, "ingressctl version")
	requireOutput(t, "generate", exitFailure, `"from-job" not set`)
}
