package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccService_InvalidWebSettings(t *testing.T) {
	t.Parallel()
	const inPool, withHosts = "pool = \"main\"\n", "pool = \"main\"\nhosts = [\"a.test\"]\n"
	cases := []struct{ otherAttributes, line, phrase string }{
		{"", `hosts = ["b.test"]`, "Only a service in a pool"},
		{`protocol = "http"`, `rate_limit = 1`, "Only a service in a pool"},
		{inPool, `hosts = []`, "the list is empty"},
		{inPool, `hosts = ["https://a.test"]`, "is a URL"},
		{inPool, "hosts = [\"a.test`)||Host(`b.test\"]", "not a DNS name"},
		{inPool, `hosts = [null]`, "null"},
		{inPool, `tls = "terminate"`, "Set pool and hosts"},
		{inPool, `path_prefix = "/tcp"`, `Set protocol = "http"`},
		{withHosts, `tls = "on"`, `"passthrough"`},
		{withHosts + `protocol = "tcp"`, `tls = "None"`, "only in TLS"},
		{withHosts + `tls = "passthrough"`, `protocol = "grpc"`, "cannot see the requests"},
		{withHosts + `tls = "passthrough"`, `rate_limit = 2`, `Set tls = "terminate"`},
		{withHosts, `path_prefix = "/api/*"`, "matches every path below"},
		{withHosts, `rate_limit = 0`, "between 1 and"},
		{withHosts, `basic_auth_users = ["alice:${lower("HUNTER2")}"]`, "not hashed"},
		{withHosts, `request_headers = { A = "b\r\nC: d" }`, "line break"},
		{withHosts, `request_headers = { A = null }`, "null"},
		{withHosts, `response_headers = { etag = "a", ETag = "b" }`, "are the same header"},
		{withHosts, `redirect = { to = "b.test" }`, "write it as https://example.com"},
		{withHosts, `redirect = { to = "https://A.test" }`, "redirect loop"},
		{withHosts + `redirect = { to = "https://b.test" }`, `destination = "b"`, "has no backend"},
		{inPool, `redirect = { to = "https://c.test" }`, `Set protocol = "http"`},
		{`protocol = "http"`, `allow_encoded_slash = true`, "Only a service in a pool"},
	}
	var config strings.Builder
	for i, c := range cases {
		fmt.Fprintf(&config, "resource \"ingress_service\" \"r%d\" {\nname = \"fine\"\n%s\n%s\n}\n", i, c.otherAttributes, c.line)
	}
	w := fixture.NewWorkspace(t)
	fixture.NoError(t, w.Workspace.Write(config.String()))
	result := w.TryRun("validate", "-json")
	for _, c := range cases {
		found := false
		for _, d := range result.Errors {
			found = found || d.Code() == c.line && strings.Contains(d.Detail, c.phrase)
		}
		if !found {
			t.Errorf("validate does not report %q on %s", c.phrase, c.line)
		}
	}
	if t.Failed() || strings.Contains(result.Stdout, "hunter2") {
		t.Fatalf("expected validate to reject each case without printing a password:\n%s", result)
	}
}

func TestAccService_WebNormalizationImportAndDrift(t *testing.T) {
	forEachPoolKind(t, testNormalizationImportAndDrift)
}

func testNormalizationImportAndDrift(t *testing.T, kind string) {
	s := newWebJob(t, controlPlane.Get(t), kind)
	const address = "ingress_service.app"
	normalized := s.formatWebService("app", "app.test", formatPathPrefix("/api"), "strip_path_prefix = true", "rate_limit = 5",
		formatBasicAuthUsers("alice"),
		`request_headers = { X-Team = "shop" }`, `response_headers = { Server = "" }`)
	w := s.NewWorkspace().Write(normalized)
	w.Apply()
	state := w.State()[address].AttributeValues
	expected := fmt.Sprint(s.https, " http terminate")
	if got := fmt.Sprint(state["port"], " ", state["protocol"], " ", state["tls"]); got != expected {
		t.Errorf("port, protocol and tls: got %q, expected %q", got, expected)
	}

	t.Log("Equivalent unnormalized values cause no job write, and are kept in the state.")
	s.requireNoJobWrite(func() {
		w.Write(s.formatWebService("app", "App.Test.", formatPathPrefix("/api/"), "strip_path_prefix = true", "rate_limit = 5",
			`tls = "Terminate"`,
			fmt.Sprintf("basic_auth_users = [%q]", "alice:"+secretHash+"\r\n"),
			`request_headers = { x-team = " shop" }`, `response_headers = { SERVER = "" }`)).Apply()
	})
	w.RequireEmptyPlan()

	t.Log("Import reads every setting.")
	imported := s.NewWorkspace().Write(normalized)
	imported.Import(address, s.job+"/app")
	s.requireNoJobWrite(func() { imported.Apply() })

	t.Log("A change from another workspace is detected as drift.")
	imported.Write(strings.Replace(normalized, "app.test", "other.test", 1)).Apply()
	s.requirePlan(w, "update "+address)
	w.Apply()
	if got := s.readService("app").Web.Hosts; fmt.Sprint(got) != "[app.test]" {
		t.Errorf("got the hosts %q after apply, expected app.test", got)
	}
	w.RequireEmptyPlan()
}

func TestAccService_PortFollowsHosts(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	forEachPoolKind(t, testPortFollowsHosts)
}

func testPortFollowsHosts(t *testing.T, kind string) {
	s := newWebJob(t, controlPlane.Get(t), kind)
	w := s.NewWorkspace()
	applyAndGetPort := func(config string) int {
		t.Helper()
		w.Write(config + `output "port" { value = ingress_service.app.port }`).Apply()
		port := fixture.GetOutput[int](w, "port")
		if current := s.readService("app").Port; current != port {
			t.Fatalf("the state has port %d, and the job %d", port, current)
		}
		return port
	}
	const unknownHost = `resource "terraform_data" "late" { input = "app.test" }` + "\n"
	sparePort := applyAndGetPort(s.formatPooledService("main", "app"))
	httpsPort := applyAndGetPort(unknownHost + s.formatPooledService("main", "app", "hosts = toset([terraform_data.late.output])"))

	t.Log("The generated configuration sets the shared port, and plans no change.")
	imported := s.NewWorkspace().Write("import {\nto = ingress_service.app\nid = %q\n}\nprovider \"ingress\" {}", s.job+"/app")
	imported.Plan("-generate-config-out=generated.tf")
	generated, err := os.ReadFile(filepath.Join(imported.Dir, "generated.tf"))
	fixture.NoError(t, err)
	if s.requireNoJobWrite(func() { imported.Apply() }); !strings.Contains(string(generated), `["app.test"]`) {
		t.Errorf("the generated configuration lacks the host:\n%s", generated)
	}
	s.requireDiagnostic(w.Write(s.formatWebService("app", "app.test", formatPort(sparePort))).TryRun("plan").Errors, "Invalid port",
		"Remove port")

	httpPort := applyAndGetPort(s.formatWebService("app", "app.test", `tls = "none"`))
	secondSparePort := applyAndGetPort(s.formatPooledService("main", "app"))
	if httpsPort != s.https || httpPort != s.http || secondSparePort == s.http || sparePort == s.https {
		t.Errorf("got the ports %d, %d, %d and %d, expected a spare port, %d, %d and a spare port", sparePort, httpsPort, httpPort,
			secondSparePort, s.https, s.http)
	}
	w.RequireEmptyPlan()

	s.NewWorkspace().Write(s.formatPool("bare", kind, "spare_ports = 0")).Apply()
	s.requireApplyRejected(w.Write(s.formatPooledService("bare", "app", formatHosts("app.test"))), "Pool lacks the port", "pool",
		"https_port")
}
