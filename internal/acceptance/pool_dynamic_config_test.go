package acceptance

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// Each configuration contains dynamicSecret, which may appear only in the Nomad variable and in requests to a backend.
const (
	dynamicSecret             = "hunter2"
	secretHeaderValue         = dynamicSecret + ` {{ env "HOME" }} ${x}`
	headerMiddlewareConfig    = "http:\n  middlewares:\n    key: {headers: {customRequestHeaders: {X-Key: '" + secretHeaderValue + "'}}}\n"
	basicAuthMiddlewareConfig = headerMiddlewareConfig + "    login: {basicAuth: {users: ['alice:" + secretHash + "']}}\n"
	unknownFieldConfig        = basicAuthMiddlewareConfig + "    bad: {headers: {customRequestHeader: {X-Key: " + dynamicSecret + "}}}\n"
)

// A dynamicConfigPool is the direct pool "main", managed by the platform workspace.
type dynamicConfigPool struct {
	webJob
	platform *fixture.Workspace
}

func newDynamicConfigPool(s *testJob, env ...string) dynamicConfigPool {
	return dynamicConfigPool{webJob{s, sharedPorts{fixture.AllocatePort(), fixture.AllocatePort()}}, s.NewWorkspace(env...)}
}

// formatDynamicConfigPool returns the pool's block with config as an inline dynamic_config, so that a diagnostic's
// source snippet could leak it.
func (s dynamicConfigPool) formatDynamicConfigPool(config string, attributes ...string) string {
	if config != "" {
		attributes = append(attributes, "dynamic_config = <<EOT\n"+strings.ReplaceAll(config, "${", "$${")+"\nEOT")
	}
	return s.formatPool("main", append(attributes, directAttribute, shortTimeouts,
		fmt.Sprintf("spare_ports = 0\nhttp_port = %d\nhttps_port = %d", s.http, s.https))...)
}

func (s dynamicConfigPool) getDynamicConfigVariable() *nomad.Variable {
	s.t.Helper()
	v, _, err := s.Nomad.Variables().Peek(pool.DynamicConfigPath(s.job, pool.GroupName("main")), nil)
	fixture.NoError(s.t, err)
	return v
}

func (s dynamicConfigPool) assertNoDynamicSecret(description, text string) {
	s.t.Helper()
	if text == "" || strings.Contains(text, dynamicSecret) {
		s.t.Errorf("%s is empty or contains the secret: %.3000s", description, text)
	}
}

// waitForResponses polls the first node until each URL returns its expected response. Use it after a change that no
// apply has waited for.
func (s dynamicConfigPool) waitForResponses(expected map[string]string) {
	s.t.Helper()
	fixture.WaitUntil(s.t, func() error {
		for address, reply := range expected {
			if got := s.getFromNode(s.t.Context(), s.Nodes()[0], address).String(); got != reply {
				return fmt.Errorf("%s: got %q, expected %q", address, got, reply)
			}
		}
		return nil
	})
}

func formatMiddlewares(names ...string) string {
	return "middlewares = " + string(jobspec.Encode(names))
}

func TestAccDynamicConfig_FailsClosedAndRollsBack(t *testing.T) {
	t.Parallel()
	s := newDynamicConfigPool(newTestJob(t, oneNode.Get(t)).register())
	backend := s.startWebBackend("app")
	adminURL := addCredentials("alice", "https://app.test/admin")
	protectedService := s.formatWebService("admin", "app.test", backend, formatPathPrefix("/admin"),
		formatMiddlewares("login@file", "key@file"), "depends_on = [ingress_pool.main]")
	s.platform.Write(s.formatDynamicConfigPool(basicAuthMiddlewareConfig) + protectedService).Apply()
	s.platform.RequireEmptyPlan()
	otherServices := s.formatWebService("root", "app.test", backend) + s.formatWebService("wildcard", "*.test", backend)
	team := s.NewWorkspace().Write(otherServices)
	team.Apply()
	assertServing := func() {
		t.Helper()
		s.expectResponses(s.sharedPorts, map[string]string{
			"https://app.test/": "app /", "https://app.test/admin": "401", "https://app.test/Admin": "401", adminURL: "app /admin",
		})
		if got := s.getFromNode(t.Context(), s.Nodes()[0], adminURL).request.Header.Get("X-Key"); got != secretHeaderValue {
			t.Errorf("got X-Key %q at the backend, expected %q", got, secretHeaderValue)
		}
	}
	assertServing()

	s.requireNoRestart(func() {
		stored := s.getDynamicConfigVariable().Items[protocol.DynamicConfigItem]
		failed := s.platform.Write(s.formatDynamicConfigPool(unknownFieldConfig) + protectedService).TryRun("apply")
		s.requireDiagnostic(failed.Errors, "Change did not become ready", "field not found, node: customRequestHeader",
			"The change was rolled back")
		s.assertNoDynamicSecret("the apply's output", failed.Stdout+failed.Stderr)
		if s.getDynamicConfigVariable().Items[protocol.DynamicConfigItem] != stored {
			t.Error("the variable was not rolled back to the previous dynamic_config")
		}
		assertServing()

		s.requireDiagnostic(s.platform.Write(s.formatDynamicConfigPool(headerMiddlewareConfig)+protectedService).Apply().Warnings,
			"Services would lose a middleware", "admin (login@file)")
		s.expectResponses(s.sharedPorts, map[string]string{adminURL: "503", "https://app.test/Admin;x": "503",
			"https://app.test/": "app /"})

		// Of the services in one apply, only the one that references an undefined middleware fails.
		failed = team.Write(otherServices + s.formatWebService("blog", "blog.test", backend) +
			s.formatWebService("shop", "shop.test", backend, formatMiddlewares("sso@file"))).TryRun("apply")
		s.requireDiagnostic(failed.Errors, "Change did not become ready", `middleware "sso@file" does not exist`,
			"The change was rolled back")
		if len(failed.Errors) > 1 {
			t.Errorf("expected an error for only the service \"shop\", got:\n%s", failed)
		}
	})
	s.assertNoDynamicSecret("the job", string(jobspec.Encode(s.GetJob(s.job))))
}

func TestAccDynamicConfig_ImportDriftAndDelete(t *testing.T) {
	t.Parallel()
	s := newDynamicConfigPool(newTestJob(t, controlPlane.Get(t)))
	job := s.formatJob("force_destroy = true")
	s.platform.Write(job + s.formatDynamicConfigPool(headerMiddlewareConfig, afterJob)).Apply()
	stored := s.getDynamicConfigVariable()

	toml := "# The same.\r\n[http.middlewares.key.headers.customRequestHeaders]\r\nX-Key = '" + secretHeaderValue + "'"
	other := s.NewWorkspace().Write(s.formatDynamicConfigPool(toml))
	other.Import("ingress_pool.main", s.job+"/main")
	other.Apply() // This stores the wait attribute in the state.
	if other.RequireEmptyPlan(); s.getDynamicConfigVariable().ModifyIndex != stored.ModifyIndex {
		t.Error("the variable's ModifyIndex changed, expected no write for an equivalent TOML configuration")
	}

	_, _, err := s.Nomad.Variables().Update(&nomad.Variable{Path: stored.Path,
		Items: nomad.VariableItems{protocol.DynamicConfigItem: "x", "theirs": "y"}}, nil)
	fixture.NoError(t, err)
	s.requireDiagnostic(s.platform.Apply().Warnings, "Pool was edited by hand", stored.Path)
	got := s.getDynamicConfigVariable().Items
	if got[protocol.DynamicConfigItem] != stored.Items[protocol.DynamicConfigItem] || got["theirs"] != "y" {
		t.Errorf("got variable items %v, expected the restored configuration and the unmanaged item", got)
	}
	_, err = s.Nomad.Variables().Delete(stored.Path, nil)
	fixture.NoError(t, err)
	s.platform.Apply()
	s.platform.RequireEmptyPlan()

	rejected := other.Write(s.formatDynamicConfigPool("htpp: {a: " + dynamicSecret + "}")).TryRun("plan")
	s.requireDiagnostic(rejected.Errors, "Invalid dynamic_config")
	s.assertNoDynamicSecret("the plan's output", rejected.Stdout+rejected.Stderr)

	const store = "tls: {stores: {default: {defaultCertificate: {certFile: /a.pem, keyFile: /a.key}}}}"
	fallback := s.NewWorkspace().Write(s.formatCertificate("fallback", testCA.Issue("a.test"), "default = true"))
	fallback.Apply()
	s.requireDiagnostic(s.platform.Write(job+s.formatDynamicConfigPool(store, afterJob)).TryRun("apply").Errors,
		"Two default certificates", `"fallback"`)
	fallback.Destroy()
	s.platform.Apply()
	s.requireDiagnostic(fallback.TryRun("apply").Errors, "Two default certificates", `pool "main"`)

	for description, remove := range map[string]func(){
		"the attribute": func() { s.platform.Write(job + s.formatDynamicConfigPool("", afterJob)).Apply() },
		"the pool":      func() { s.platform.Write(job).Apply() },
		"the job":       func() { s.platform.Run("state", "rm", "ingress_pool.main"); s.platform.Destroy() },
	} {
		s.platform.Write(job + s.formatDynamicConfigPool(headerMiddlewareConfig, afterJob)).Apply()
		if remove(); s.getDynamicConfigVariable() != nil {
			t.Errorf("the variable still exists after removing %s", description)
		}
	}
}

func TestAccDynamicConfig_InvalidConfigAndRestarts(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	base := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Secure: true})).register()
	rules := base.readPolicy("nomad-service.hcl")
	dynamicConfigRules := base.readCertificatePolicy("nomad-dynamic-config.hcl", "")
	_, err := base.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: "pool", Rules: rules}, nil)
	fixture.NoError(t, err)
	_, err = base.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: "dynamic", Rules: dynamicConfigRules}, nil)
	fixture.NoError(t, err)
	token, _, err := base.Nomad.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{"pool", "dynamic"}}, nil)
	fixture.NoError(t, err)
	log := filepath.Join(t.TempDir(), "log")
	s := newDynamicConfigPool(base, "NOMAD_TOKEN="+token.SecretID, "TF_LOG_PROVIDER=debug", "TF_LOG_PATH="+log)
	s.allowPool()
	node := s.Nodes()[0]
	backend := s.startWebBackend("app")
	adminURL := addCredentials("alice", "https://admin.test/")
	expectedResponses := map[string]string{adminURL: "app /", "https://admin.test/": "401", "https://open.test/": "app /"}

	// The team's token has no permission on the dynamic_config variable and does not need one.
	s.platform.Write(s.formatDynamicConfigPool("")).Apply()
	services := s.formatWebService("admin", "admin.test", backend, formatMiddlewares("login@file")) +
		s.formatWebService("open", "open.test", backend)
	team := s.NewWorkspace(s.createNomadTokenEnv(rules)).Write(services)
	s.requireNoRestart(func() {
		s.platform.Write(s.formatDynamicConfigPool(basicAuthMiddlewareConfig)).Apply()
		team.Apply()
		s.expectResponses(s.sharedPorts, expectedResponses)

		pair := testCA.Issue("fallback.test")
		store := fmt.Sprintf("tls: {stores: {default: {defaultCertificate: {certFile: %q, keyFile: %q}}}}", pair.ChainPEM, pair.KeyPEM)
		s.platform.Write(s.formatDynamicConfigPool(basicAuthMiddlewareConfig + store)).Apply()
		s.requirePresentedCertificate(s.https, "fallback.test", pair)

		failed := s.platform.Write(s.formatDynamicConfigPool(headerMiddlewareConfig + "    login: {basicAuth: {users: [" + dynamicSecret +
			"]}}")).TryRun("apply")
		s.requireDiagnostic(failed.Errors, "Change did not become ready", "middleware login: error parsing BasicUser: ***",
			"The change was rolled back")
		s.assertNoDynamicSecret("the apply's output", failed.Stdout+failed.Stderr)
		s.expectResponses(s.sharedPorts, expectedResponses)
		s.requirePresentedCertificate(s.https, "fallback.test", pair)
	})

	// These TLS options are invalid and would fail every handshake.
	broken := basicAuthMiddlewareConfig + "tls: {options: {default: {curvePreferences: [P-256]}}}"
	s.platform.Write(s.formatDynamicConfigPool(broken, "wait = false")).Apply()
	team.Write(services + s.formatWebService("blog", "blog.test", backend)).Apply()
	s.expectResponses(s.sharedPorts, expectedResponses)
	allocation := &nomad.Allocation{ID: s.listPoolAllocations()[0].ID}
	fixture.NoError(t, s.Nomad.Allocations().Restart(allocation, pool.TraefikTask, nil))
	fixture.WaitUntil(t, func() error {
		if task := s.listPoolAllocations()[0].TaskStates[pool.TraefikTask]; task.Restarts == 0 || task.State != "running" {
			return errors.New("the task has not restarted")
		}
		return nil
	})
	s.waitForResponses(expectedResponses)

	// A new allocation has no previous configuration to fall back to, and must not serve without the default TLS
	// options.
	s.platform.Write(s.formatDynamicConfigPool(broken, "wait = false", "memory = 300")).Apply()
	s.waitForResponses(map[string]string{"https://open.test/": `Get "https://open.test/": EOF`})
	s.platform.Write(s.formatDynamicConfigPool(basicAuthMiddlewareConfig, "memory = 300")).Apply()
	s.expectResponses(s.sharedPorts, expectedResponses)
	s.requireNoRestart(func() { s.platform.Write(s.formatDynamicConfigPool("", "memory = 300")).Apply() })
	s.expectResponses(s.sharedPorts, map[string]string{adminURL: "503", "https://open.test/": "app /"})

	s.assertNoDynamicSecret("the provider's log", readTextFile(t, log))
	checks, _, err := s.Consul.Health().State("any", nil)
	fixture.NoError(t, err)
	s.assertNoDynamicSecret("the output of Consul's checks", string(jobspec.Encode(checks)))
	locals, err := filepath.Glob(filepath.Join(node.Dir, "nomad", "alloc", "*", pool.TraefikTask, "local"))
	fixture.NoError(t, err)
	var files strings.Builder
	for _, dir := range locals {
		fixture.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				files.WriteString(readTextFile(t, filepath.Join(dir, name)))
			}
			return err
		}))
	}
	s.assertNoDynamicSecret("the task's local directory", files.String())
}

// Traefik reports a decoding error only in the task log, and each task driver exposes that log differently.
func TestAccDynamicConfig_ValidationUnderEachDriver(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, Docker: true})
	for _, driver := range []string{"exec", "docker"} {
		t.Run(driver, func(t *testing.T) {
			s := newDynamicConfigPool(newTestJob(t, c.ForTest(t)))
			otherResources := s.formatDirectJob(s.formatTraefikSettings(driver)) +
				s.formatWebService("admin", "app.test", s.startWebBackend("app"), formatMiddlewares("login@file"),
					"depends_on = [ingress_pool.main]")
			s.platform.Write(s.formatDynamicConfigPool(basicAuthMiddlewareConfig, afterJob) + otherResources).Apply()
			s.requireDiagnostic(s.platform.Write(s.formatDynamicConfigPool(unknownFieldConfig, afterJob)+otherResources).TryRun("apply").
				Errors, "Change did not become ready", "node: customRequestHeader")
			s.expectResponses(s.sharedPorts, map[string]string{"https://app.test/": "401",
				addCredentials("alice", "https://app.test/"): "app /"})
		})
	}
}

func TestAccDynamicConfig_MissingMiddlewareDoesNotFallBackToTags(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newDynamicConfigPool(newTestJob(t, startDedicatedNode(t)).register())
	registerMiddleware := func(users string) {
		fixture.NoError(t, s.Consul.Agent().ServiceRegister(&consul.AgentServiceRegistration{Name: "login",
			Address: s.SourceAddresses()[0], Port: 1, Tags: []string{
				"traefik.enable=true", "traefik.http.middlewares.login.basicauth.users=" + users,
				"traefik.http.routers.login.rule=Host(`login.test`)",
			}}))
	}
	registerMiddleware("alice:" + secretHash)
	fixture.NoError(t, s.RegisterInConsul(t.Context(), "old", s.startUnregisteredBackend("old"), "traefik.enable=true",
		"traefik.http.routers.old.rule=PathPrefix(`/`)", "traefik.http.routers.old.priority=1000000"))

	s.requireDiagnostic(s.platform.Write(s.formatDynamicConfigPool(unknownFieldConfig, "consul_tags = {}")).TryRun("apply").Errors,
		"Change did not become ready", "The change was rolled back")
	if s.getDynamicConfigVariable() != nil {
		t.Error("the variable still exists after the pool's creation was rolled back")
	}
	s.platform.Write(s.formatDynamicConfigPool(headerMiddlewareConfig, "consul_tags = {}")).Apply()
	backend := s.startWebBackend("app")
	adminURL, entireHostURL := addCredentials("alice", "https://app.test/admin"), addCredentials("alice", "https://whole.test/")
	authMiddleware := formatMiddlewares("login@consulcatalog")
	s.NewWorkspace().Write(s.formatWebService("admin", "app.test", backend, formatPathPrefix("/admin"), authMiddleware) +
		s.formatWebService("whole", "whole.test", backend, authMiddleware)).Apply()
	expectedResponses := map[string]string{adminURL: "app /admin", entireHostURL: "app /", "https://app.test/ADMIN": "401",
		"https://app.test/": "old /"}
	s.expectResponses(s.sharedPorts, expectedResponses)

	for description, breakMiddleware := range map[string]func(){
		"invalid": func() { registerMiddleware("alice") },
		"missing": func() { fixture.NoError(t, s.Consul.Agent().ServiceDeregister("login")) },
	} {
		breakMiddleware()
		fixture.WaitUntil(t, func() error {
			got := s.getFromNode(t.Context(), s.Nodes()[0], "https://app.test/admin")
			if got.request.Backend != "" {
				t.Fatalf("with the middleware %s, an unauthenticated request reached %s", description, got)
			}
			if got.status != http.StatusServiceUnavailable {
				return fmt.Errorf("with the middleware %s: got %s, expected status 503", description, got)
			}
			return nil
		})
		s.expectResponses(s.sharedPorts, map[string]string{adminURL: "503", entireHostURL: "503", "https://app.test/ADMIN": "503",
			"https://app.test/": "old /"})
		registerMiddleware("alice:" + secretHash)
		s.waitForResponses(expectedResponses)
	}
	s.requireDiagnostic(s.platform.Write(s.formatDynamicConfigPool(headerMiddlewareConfig)).Plan().Warnings,
		"Services would lose a middleware", "admin (login@consulcatalog), whole")
}
