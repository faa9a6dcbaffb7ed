package acceptance

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const addressAndTokenSettings = `address = "<address>", token = "<token>"`

func TestAccProvider_CredentialFormsAreAcceptedAndNotLogged(t *testing.T) {
	t.Parallel()
	c := secureControlPlane.Get(t)
	s := c.Security
	const password, gatewayHeaderValue = "Zq7password", "Zq7pass"
	nomadProxy, consulProxy := startGateways(t, c)
	for _, gateway := range []*testenv.Proxy{nomadProxy, consulProxy} {
		gateway.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if user, got, _ := r.BasicAuth(); user != "terraform" || got != password || r.Header.Get("X-Gate") != gatewayHeaderValue {
				t.Errorf("%s: got headers %v, expected the configured basic authentication and X-Gate", r.URL, r.Header)
			}
			r.Header.Del("Authorization")
			next.ServeHTTP(w, r)
		})
	}
	const gatewaySettings = `address = %q, token = %q, http_auth = "terraform:` + password + `", headers = { X-Gate = "` +
		gatewayHeaderValue + `" }`
	certificate := fmt.Sprintf("cert_file = %q, key_file = %q", s.CertFile, s.KeyFile)
	key := readTextFile(t, s.KeyFile)

	w := fixture.NewWorkspace(t).Write(
		formatProviderAlias(c, "files", addressAndTokenSettings, certificate, fmt.Sprintf("ca_file = %q", s.CAFile)) +
			formatProviderAlias(c, "directory", addressAndTokenSettings, certificate,
				`ca_path = "authorities", tls_server_name = "<name>"`) +
			formatProviderAlias(c, "unverified", addressAndTokenSettings, certificate, "skip_verify = true") +
			formatProviderAlias(c, "text", addressAndTokenSettings, fmt.Sprintf("ca_pem = %q, cert_pem = %q, key_pem = %q",
				readTextFile(t, s.CAFile), readTextFile(t, s.CertFile), key)) +
			formatProviderAliasWithSettings(c, "gateway", fmt.Sprintf(gatewaySettings, nomadProxy.URL, s.NomadToken),
				fmt.Sprintf(gatewaySettings, consulProxy.URL, s.ConsulToken)))
	fixture.NoError(t, w.WriteFile("authorities/ca.pem", readTextFile(t, s.CAFile)))
	log := enableTraceLog(t, w)

	result := w.Apply()
	if len(result.Changes) != 10 || len(nomadProxy.Requests()) == 0 || len(consulProxy.Requests()) == 0 {
		t.Errorf("got changes %q, %d Nomad and %d Consul gateway requests, expected 10 changes and requests to both", result.Changes,
			len(nomadProxy.Requests()), len(consulProxy.Requests()))
	}
	requireNoSecret(t, result.Stdout+result.Stderr+log()+readTextFile(t, w.Dir+"/terraform.tfstate"),
		s.NomadToken, s.ConsulToken, extractKeyFragment(key), gatewayHeaderValue, base64.StdEncoding.EncodeToString([]byte("terraform:"+
			password)))
}

func TestAccProvider_InvalidCredentialsFailWithoutRetry(t *testing.T) {
	t.Parallel()
	c := secureControlPlane.Get(t)
	const unknownToken = "0e7a1c52-0000-4000-8000-00000000dead"
	cert, key := newSelfSignedCertificate(t)
	gateway := c.StartNomadProxy()
	gateway.InjectFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "wrong password", http.StatusUnauthorized)
	})
	// The environment alone is a valid configuration. Each other case overrides one setting with an invalid value.
	cases := map[string]struct{ settings, cause string }{
		"environment": {"", ""},
		"token":       {fmt.Sprintf("token = %q", unknownToken), "token"},
		"authority":   {fmt.Sprintf("ca_pem = %q", cert), "certificate signed by unknown authority"},
		"name":        {`tls_server_name = "server.elsewhere"`, "not server.elsewhere"},
		"certificate": {fmt.Sprintf("cert_pem = %q, key_pem = %q", cert, key), "tls: unknown certificate authority"},
		"key":         {fmt.Sprintf("key_pem = %q", key), "does not match public key"},
		"scheme":      {fmt.Sprintf("address = %q", strings.Replace(gateway.URL, "http:", "https:", 1)), "HTTP response to HTTPS client"},
		"password":    {fmt.Sprintf(`address = %q, http_auth = "terraform:Zq7"`, gateway.URL), "wrong password"},
	}
	var config strings.Builder
	for alias, testCase := range cases {
		config.WriteString(formatProviderAlias(c, alias, testCase.settings))
	}
	w := c.NewWorkspace().Write(config.String())
	log := enableTraceLog(t, w)
	result := w.TryRun("apply")

	for alias, testCase := range cases {
		for _, address := range []string{"ingress_job." + alias, "consul_join." + alias} {
			detail := findErrorDetail(result, address)
			if (detail == "") != (testCase.cause == "") || !strings.Contains(detail, testCase.cause) {
				t.Errorf("%s: got error %q, expected %q", address, detail, testCase.cause)
			}
		}
	}
	if strings.Contains(result.String(), "deadline exceeded") {
		t.Errorf("a request was retried until its timeout, expected an immediate error:\n%s", result)
	}
	requireNoSecret(t, result.Stdout+result.Stderr+log(), unknownToken, extractKeyFragment(key), "Zq7",
		c.Security.NomadToken, c.Security.ConsulToken, extractKeyFragment(readTextFile(t, c.Security.KeyFile)))
}

func TestAccProvider_InvalidSettingsFailValidation(t *testing.T) {
	t.Parallel()
	w := fixture.NewWorkspace(t).Write(`
		provider "ingress" {
			nomad = {
				address  = "nomad:http"
				ca_file  = "ca.pem"
				ca_pem   = "text"
				headers  = { "X Gate" = "open" }
			}
			consul = {
				address  = ""
				token    = "stored"
				auth_jwt = { auth_method = "cloud" }
			}
		}
		resource "ingress_consul_join" "any" { addresses = ["localhost"] }`)
	output := strings.Join(strings.Fields(w.TryRun("validate").String()), " ")
	for _, phrase := range []string{
		"Cannot use nomad.address", "Cannot use consul.address", "must be the name of an HTTP header",
		`"nomad.ca_pem" cannot be specified when "nomad.ca_file"`, `"consul.auth_jwt" cannot be specified when "consul.token"`,
	} {
		if !strings.Contains(output, phrase) {
			t.Errorf("%q is missing from: %s", phrase, output)
		}
	}
}

func TestAccProvider_NamespaceAndRegion(t *testing.T) {
	t.Parallel()
	c := secureControlPlane.Get(t)
	team, name := fixture.UniqueName("team"), c.NewJobName()
	_, err := c.Nomad.Namespaces().Register(&nomad.Namespace{Name: team}, nil)
	fixture.NoError(t, err)
	const config = `
		provider "ingress" {
			nomad = { %s }
		}
		resource "ingress_job" "this" {
			name = %q
			wait = false
		}`
	w := c.NewWorkspace("NOMAD_NAMESPACE=default", "NOMAD_REGION=mistyped")

	result := w.Write(config, "", name).TryRun("apply")
	detail := findErrorDetail(result, "ingress_job.this")
	if !strings.Contains(detail, "No path to region") || strings.Contains(detail, "deadline exceeded") {
		t.Errorf("expected an immediate error for an unknown region, got:\n%s", result)
	}

	w.Write(config, fmt.Sprintf(`region = "global", namespace = %q`, team), name).Apply()
	_, _, err = c.Nomad.Jobs().Info(name, &nomad.QueryOptions{Namespace: team})
	fixture.NoError(t, err)
	// Removing the provider's namespace does not move the existing job.
	w.Write(config, `region = "global"`, name).RequireEmptyPlan()
}

// newClusterStartupFault simulates a starting cluster: it aborts the first request and responds to the second with "No
// cluster leader".
func newClusterStartupFault() testenv.Fault {
	var requests atomic.Int32
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch requests.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			http.Error(w, "No cluster leader", http.StatusInternalServerError)
		default:
			next.ServeHTTP(w, r)
		}
	}
}

func TestAccProvider_UnknownAddressAtPlan(t *testing.T) {
	t.Parallel()
	c := secureControlPlane.Get(t)
	nomadProxy, consulProxy := startGateways(t, c)
	fallback := c.StartNomadProxy()
	config := formatProviderAliasWithSettings(c, "late", "address = terraform_data.cluster.output.nomad",
		"address = terraform_data.cluster.output.consul") + `
		resource "ingress_service" "late" {
			provider = ingress.late
			job      = ingress_job.late.name
			name     = "late"
			wait     = false
		}
		resource "terraform_data" "cluster" {
			input = { nomad = %q, consul = %q, generation = %d }
		}`
	w := c.NewWorkspace("NOMAD_ADDR="+fallback.URL, "CONSUL_HTTP_ADDR="+fallback.URL)
	assertPlanSendsNoRequests := func(generation int, changes ...string) {
		t.Helper()
		nomadProxy.Reset()
		consulProxy.Reset()
		result := w.Write(config, nomadProxy.URL, consulProxy.URL, generation).Plan()
		requirePlannedChanges(t, result, changes...)
		expectNoWarnings(t, result)
		if sent := slices.Concat(nomadProxy.Requests(), consulProxy.Requests(), fallback.Requests()); len(sent) > 0 {
			t.Errorf("got requests %v during the plan, expected none", sent)
		}
	}

	assertPlanSendsNoRequests(1, "create consul_join.late", "create ingress_job.late", "create ingress_service.late",
		"create terraform_data.cluster")
	nomadProxy.InjectFault(newClusterStartupFault())
	consulProxy.InjectFault(newClusterStartupFault())
	w.Apply(tf.PlanFile)
	if len(nomadProxy.Requests()) == 0 || len(consulProxy.Requests()) == 0 {
		t.Error("the apply did not use both addresses")
	}
	assertPlanSendsNoRequests(2, "update terraform_data.cluster")
}
