package acceptance

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// runTrustScript runs the example's trust.sh, with the public key of issuer instead of Terraform Cloud's discovery URL.
func runTrustScript(t *testing.T, c *fixture.Cluster, issuer jwtIssuer, organization, workspace string) {
	t.Helper()
	examples := t.TempDir()
	fixture.NoError(t, os.CopyFS(examples, os.DirFS("../../examples")))
	path := filepath.Join(examples, "terraform-cloud", "auth-method.json")
	var config map[string]any
	fixture.NoError(t, json.Unmarshal([]byte(readTextFile(t, path)), &config))
	delete(config, "OIDCDiscoveryURL")
	config["JWTValidationPubKeys"] = []string{issuer.publicPEM}
	text, err := json.Marshal(config)
	fixture.NoError(t, err)
	if strings.Contains(string(text), "://") {
		t.Fatalf("the auth method contains a URL, expected only static keys: %s", text)
	}
	fixture.NoError(t, os.WriteFile(path, text, 0o600))

	script := exec.CommandContext(t.Context(), "sh", "trust.sh", organization, workspace)
	script.Dir = filepath.Dir(path)
	script.Env = append(c.Env(), "CHECKPOINT_DISABLE=1",
		"PATH="+filepath.Dir(fixture.RequireProgram(t, program.Nomad))+":"+filepath.Dir(c.ConsulPath))
	_, err = process.Output(script)
	fixture.NoError(t, err)
}

func TestAccProvider_TerraformCloudWorkloadIdentity(t *testing.T) {
	t.Parallel()
	c := secureControlPlane.Get(t)
	issuer := newJWTIssuer(t)
	runTrustScript(t, c, issuer, "shop", "grafana")
	t.Cleanup(func() { _, _, _ = c.Nomad.Jobs().Deregister("ingress", false, nil) })

	registerOnNewNode(t, c, newSidecarRegistration("grafana"))
	key := readTextFile(t, c.Security.KeyFile)
	secrets := []string{extractKeyFragment(key)}
	newRunWorkspace := func(identity string) (*fixture.Workspace, func() string) {
		secrets = append(secrets, extractJWTSignature(identity))
		w := fixture.NewWorkspace(t, "TFC_WORKLOAD_IDENTITY_TOKEN="+identity,
			"TFC_RUN_ID=run-1", "NOMAD_NAMESPACE=runners", "NOMAD_REGION=elsewhere")
		fixture.NoError(t, os.CopyFS(w.Dir, os.DirFS("../../examples/terraform-cloud")))
		fixture.NoError(t, w.WriteFile("terraform.tfvars", fmt.Sprintf(
			"nomad_address = %q\nconsul_address = %q\nca_pem = %q\ncert_pem = %q\nkey_pem = %q",
			c.Servers[0].URL(), c.ConsulServer.URL(), readTextFile(t, c.Security.CAFile), readTextFile(t, c.Security.CertFile), key)))
		// The cluster has no nodes to wait for.
		fixture.NoError(t, w.WriteFile("override.tf", `resource "ingress_job" "this" { wait = false }
			resource "ingress_service" "grafana" { wait = false }`))
		return w, enableTraceLog(t, w)
	}

	planner, planLog := newRunWorkspace(issuer.signToken(t, "ingress", "shop", "grafana"))
	planner.Plan()
	applier, applyLog := newRunWorkspace(issuer.signToken(t, "ingress", "shop", "grafana"))
	fixture.NoError(t, applier.WriteFile(tf.PlanFile, readTextFile(t, filepath.Join(planner.Dir, tf.PlanFile))))
	result := applier.Apply(tf.PlanFile)
	if c.GetJob("ingress").LookupTaskGroup("grafana") == nil {
		t.Error("the job has no group for the service")
	}
	// This warning proves that the provider authenticated to Consul.
	requireJoinDiagnostic(t, result.Warnings, "", "Intention denies the connection")
	requireNoSecret(t, result.Stdout+planLog()+applyLog(), secrets...)

	// Each token causes a login failure that the guide documents. The phrases are from Nomad's and Consul's errors.
	for identity, phrases := range map[string][2]string{
		issuer.signToken(t, "ingress", "another", "grafana"): {"no role or policy bindings matched", "Permission denied"},
		issuer.signToken(t, "another", "shop", "grafana"):    {"audience", "audience"},
	} {
		unauthorized, log := newRunWorkspace(identity)
		fixture.NoError(t, unauthorized.WriteFile("join.tf", `resource "consul_join" "this" {
			provider  = ingress
			addresses = ["`+c.ConsulServer.LAN()+`"]
		}`))
		rejected := unauthorized.TryRun("apply")
		for i, address := range []string{"ingress_job.this", "consul_join.this"} {
			detail := findErrorDetail(rejected, address)
			if !strings.Contains(detail, "Check auth_jwt") || !strings.Contains(detail, phrases[i]) {
				t.Errorf("the login for %s did not fail with %q:\n%s", address, phrases[i], rejected)
			}
		}
		requireNoSecret(t, rejected.Stdout+log(), secrets...)
	}
}

// tokenInvalidator is a proxy fault. It blocks the first request that reuses a token, and all later requests, until
// that token is invalid.
type tokenInvalidator struct {
	header          string
	invalidateToken func(token string)

	mu          sync.Mutex
	tokens      []string
	invalidated bool
}

func (s *tokenInvalidator) handleRequest(w http.ResponseWriter, r *http.Request, next http.Handler) {
	s.mu.Lock()
	switch token := r.Header.Get(s.header); {
	case token == "":
	case !slices.Contains(s.tokens, token):
		s.tokens = append(s.tokens, token)
	case !s.invalidated:
		s.invalidated = true
		s.invalidateToken(token)
	}
	s.mu.Unlock()
	next.ServeHTTP(w, r)
}

func TestAccProvider_ReauthenticatesDuringApply(t *testing.T) {
	t.Parallel()
	t.Run("revoked in Consul and expired in Nomad", func(t *testing.T) { testReauthentication(t, true) })
	t.Run("expired in both", func(t *testing.T) {
		fixture.SkipUnlessSlow(t) // Consul's minimum token TTL is one minute.
		testReauthentication(t, false)
	})
}

func testReauthentication(t *testing.T, revoke bool) {
	t.Parallel()
	c := secureControlPlane.Get(t)
	issuer := newJWTIssuer(t)
	name := fixture.UniqueName("login")
	method := &nomad.ACLAuthMethod{
		Name: name, Type: nomad.ACLAuthMethodTypeJWT, TokenLocality: nomad.ACLAuthMethodTokenLocalityLocal, MaxTokenTTL: 5 * time.Second,
		Config: &nomad.ACLAuthMethodConfig{JWTValidationPubKeys: []string{issuer.publicPEM}, BoundAudiences: []string{"nomad"}},
	}
	_, _, err := c.Nomad.ACLAuthMethods().Create(method, nil)
	fixture.NoError(t, err)
	_, _, err = c.Nomad.ACLBindingRules().Create(&nomad.ACLBindingRule{AuthMethod: name,
		BindType: nomad.ACLBindingRuleBindTypeManagement}, nil)
	fixture.NoError(t, err)
	_, _, err = c.Consul.ACL().RoleCreate(&consul.ACLRole{
		Name: name, Policies: []*consul.ACLLink{{Name: createConsulPolicy(t, c.Consul, readTextFile(t, joinPolicyFile))}},
	}, nil)
	fixture.NoError(t, err)
	_, _, err = c.Consul.ACL().AuthMethodCreate(&consul.ACLAuthMethod{
		Name: name, Type: "jwt", MaxTokenTTL: time.Minute,
		Config: map[string]any{"JWTValidationPubKeys": []string{issuer.publicPEM}, "BoundAudiences": []string{"consul"}},
	}, nil)
	fixture.NoError(t, err)
	_, _, err = c.Consul.ACL().BindingRuleCreate(&consul.ACLBindingRule{AuthMethod: name, BindType: consul.BindingRuleBindTypeRole,
		BindName: name}, nil)
	fixture.NoError(t, err)

	waitForRejection := func(sendRequest func() error) {
		if err := testenv.WaitUntil(t.Context(), func() error {
			if sendRequest() == nil {
				return errors.New("the token is still valid")
			}
			return nil
		}); err != nil {
			t.Error(err)
		}
	}
	nomadInvalidator := &tokenInvalidator{header: "X-Nomad-Token", invalidateToken: func(token string) {
		method.MaxTokenTTL = time.Hour
		if _, _, err := c.Nomad.ACLAuthMethods().Update(method, nil); err != nil {
			t.Error(err)
		}
		waitForRejection(func() error {
			_, _, err := c.Nomad.Jobs().List(&nomad.QueryOptions{AuthToken: token})
			return err
		})
	}}
	consulInvalidator := &tokenInvalidator{header: "X-Consul-Token", invalidateToken: func(token string) {
		if revoke {
			if _, err := c.Consul.ACL().Logout(&consul.WriteOptions{Token: token}); err != nil {
				t.Error(err)
			}
		}
		waitForRejection(func() error {
			_, _, err := c.Consul.Catalog().Nodes(&consul.QueryOptions{Token: token})
			return err
		})
	}}

	nomadProxy, consulProxy := startGateways(t, c)
	nomadJWT, consulJWT := issuer.signToken(t, "nomad", "shop", "any"), issuer.signToken(t, "consul", "shop", "any")
	w := fixture.NewWorkspace(t, "IDENTITY="+nomadJWT).Write(formatProviderAliasWithSettings(c, "login",
		fmt.Sprintf(`address = %q, auth_jwt = { auth_method = %q, token_env = "IDENTITY" }`, nomadProxy.URL, name),
		fmt.Sprintf(`address = %q, auth_jwt = { auth_method = %q, token = %q }`, consulProxy.URL, name, consulJWT)))
	w.Plan()
	nomadProxy.InjectFault(nomadInvalidator.handleRequest)
	consulProxy.InjectFault(consulInvalidator.handleRequest)
	log := enableTraceLog(t, w)
	result := w.Apply(tf.PlanFile)

	for _, s := range []*tokenInvalidator{nomadInvalidator, consulInvalidator} {
		s.mu.Lock()
		if !s.invalidated || len(s.tokens) < 2 {
			t.Errorf("%s: got %d tokens and invalidated=%t, expected at least 2 and true", s.header, len(s.tokens), s.invalidated)
		}
		requireNoSecret(t, result.Stdout+log(), append(s.tokens, extractJWTSignature(nomadJWT), extractJWTSignature(consulJWT))...)
		s.mu.Unlock()
	}
}
