package acceptance

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccProvider_InvalidNumber(t *testing.T) {
	t.Parallel()
	result := controlPlane.Get(t).NewWorkspace().Write(`
		resource "ingress_job" "this" { traefik = { memory = 1e30 } }
		resource "ingress_pool" "main" {
			name  = "main"
			ports = [80, 443.5]
		}
		resource "ingress_service" "db" {
			name = "db"
			port = 80.5
		}`).TryRun("plan")
	assertAnyDiagnostic(t, result.Errors, "Invalid number", "80.5", "an integer that is between 1 and 65535")
	assertAnyDiagnostic(t, result.Errors, "Invalid number", "443.5")
	assertAnyDiagnostic(t, result.Errors, "Invalid number", "1e+30", "at least 10")
	if len(result.Errors) != 3 {
		t.Errorf("expected 3 errors, got:\n%s", result.Errors)
	}
}

func TestAccProvider_IgnoredSettingWarnings(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	warnings := c.NewWorkspace().Write(`
		provider "ingress" { nomad = { url = "https://nomad.example" } }
		provider "ingress" {
			alias = "plain"
			nomad = { tls_server_name = "server.global.nomad" }
			consul = { address = "http://a:b@%s", http_auth = "c:d" }
		}
		resource "ingress_job" "this" {
			provider = ingress.plain
			name     = %q
			traefik  = { driver = "exec", image = "traefik:v3.7.1", access_log = false, static_config = "accessLog: {}" }
			update   = { maxparallel = 2 }
		}
		resource "ingress_job" "other" {
			name     = %q
			timeouts = { creat = "1h" }
		}`, strings.TrimPrefix(c.ConsulServer.URL(), "http://"), c.NewJobName(), c.NewJobName()).Plan().Warnings
	for _, object := range []string{"nomad", "update", "timeouts"} {
		assertAnyDiagnostic(t, warnings, "No known key is set", "Nothing is set in "+object)
	}
	for _, phrase := range []string{"https://", "takes no image", "overrides access_log", "http_auth"} {
		assertAnyDiagnostic(t, warnings, "Setting has no effect", phrase)
	}
}

func TestAccProvider_UnusableNamesAndPeerRejected(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w := s.NewWorkspace()
	diagnostics := w.Write(`resource "ingress_job" "this" { name = "edge/services" }` + "\n" +
		s.formatService("a", 1000, `group = "a=b"`) + s.formatService("b", 2000, `destination = "*"`)).TryRun("plan").Errors
	for _, phrase := range []string{"ends in /services", "CNI", "cannot be *"} {
		assertAnyDiagnostic(t, diagnostics, "Invalid name", phrase)
	}
	s.requireApplyRejected(w.Write(s.formatService("db", 5432, `destination_peer = "far"`)), "Peers need Envoy", "destination_peer",
		`peer "far"`)
}

func TestAccJob_LifecycleWithGeneratedNames(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := controlPlane.Get(t)
	namespace := createTestNamespace(t, c)
	const namePattern = `(/|\.|services|plan|periodic|force|tag|[?#%@;*+&:,é]|%2F|[a-zA-Z0-9]){1,5}`
	accepted := rapid.StringMatching(namePattern).Filter(func(name string) bool {
		return ingress.CheckWord(name) == nil && ingress.CheckJobName(name) == nil
	})
	names, err := json.Marshal(rapid.SliceOfNDistinct(accepted, 10, 10, rapid.ID).Example(1))
	fixture.NoError(t, err)
	formatConfig := func(memory int) string {
		return fmt.Sprintf(`
			locals { names = toset(%s) }
			resource "ingress_job" "all" {
				for_each = local.names
				name     = each.key
				traefik  = { memory = %d }
				wait     = false
			}
			resource "ingress_service" "all" {
				for_each = local.names
				job      = ingress_job.all[each.key].name
				name     = "db"
				wait     = false
			}`, names, memory)
	}
	env := "NOMAD_NAMESPACE=" + namespace
	c.NewWorkspace(env).Write(formatConfig(100)).Apply()
	w := c.NewWorkspace(env).Write(formatConfig(200) + fmt.Sprintf(`
		import {
			for_each = local.names
			to       = ingress_job.all[each.key]
			id       = "${each.key}@%s"
		}
		import {
			for_each = local.names
			to       = ingress_service.all[each.key]
			id       = "${each.key}/db@%[1]s"
		}`, namespace))
	w.Apply()
	w.RequireEmptyPlan()
	w.Destroy()
	_, err = c.Nomad.Namespaces().Delete(namespace, nil) // Nomad rejects this while a job or a variable remains.
	fixture.NoError(t, err)
}

func TestAccService_SpecialCharactersAndTwoHostNetworks(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t))
	s.job = "/" + s.job
	s.register()
	t.Cleanup(func() { _, _, _ = s.Nomad.Jobs().Deregister(s.job, false, nil) })
	first, second := s.AddBackend(fixture.UniqueName("db")), s.AddBackend(fixture.UniqueName("db"))
	port, node := fixture.AllocatePort(), s.Nodes()[0]
	w := s.NewWorkspace()
	for _, backends := range [][2]string{{first, second}, {second, first}} {
		w.Write(s.formatService("public", port, `group = "a;b c/?#é"`, formatDestination(backends[0])) +
			s.formatService("private", port, fmt.Sprintf("host_network = %q", testenv.PrivateNetwork), formatDestination(backends[1])) +
			fmt.Sprintf(`
			data "ingress_services" "all" {
				job        = %q
				depends_on = [ingress_service.public, ingress_service.private]
			}
			output "hosts" { value = [for name in ["public", "private"] : join(" ", data.ingress_services.all.services[name].addresses)] }`,
				s.job)).Apply()
		for i, host := range []string{node.Host, node.PrivateHost} {
			if got, err := testenv.ReadGreeting(t.Context(), fmt.Sprintf("%s:%d", host, port)); got != backends[i] {
				t.Errorf("%s: got backend %q (%v), expected %q", host, got, err, backends[i])
			}
		}
	}
	if got := strings.Join(fixture.GetOutput[[]string](w, "hosts"), ", "); got != node.Host+", "+node.PrivateHost {
		t.Errorf("got the addresses %s, expected the node's public and private hosts", got)
	}
	w.Destroy()
	s.waitUntilDeregistered("public")
}
