package acceptance

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// newSelfSignedCertificate returns a self-signed certificate for hosts, which no cluster trusts, and its key.
func newSelfSignedCertificate(t *testing.T, hosts ...string) (certPEM, keyPEM string) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	fixture.NoError(t, err)
	template := &x509.Certificate{DNSNames: hosts, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	fixture.NoError(t, err)
	return encodePEM("CERTIFICATE", cert), encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
}

// startCloudProxy returns environment variables that route every cloud API request to api. go-discover has no endpoint
// setting for GCE or Azure, but both SDKs support a proxy. This proxy connects every tunnel to api, and to no other
// host.
func startCloudProxy(t *testing.T, api http.Handler, certPEM, keyPEM string) (env []string) {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(certPEM), []byte(keyPEM))
	fixture.NoError(t, err)
	cloud := httptest.NewUnstartedServer(api)
	cloud.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	cloud.StartTLS()
	t.Cleanup(cloud.Close)

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upstream, err := new(net.Dialer).DialContext(r.Context(), "tcp", cloud.Listener.Addr().String())
		if err != nil || r.Method != http.MethodConnect {
			t.Errorf("%s %s: %v", r.Method, r.URL, err)
			return
		}
		defer upstream.Close()
		downstream, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer downstream.Close()
		fmt.Fprint(downstream, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(downstream, upstream) }()
		_, _ = io.Copy(upstream, downstream)
	}))
	t.Cleanup(proxy.Close)

	caFile := filepath.Join(t.TempDir(), "roots.pem")
	fixture.NoError(t, os.WriteFile(caFile, []byte(certPEM), 0o600))
	return []string{"HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + caFile}
}

// respondOnThirdRequest returns a handler that responds with an empty result, then an error, and then always with body.
func respondOnThirdRequest(body string) http.HandlerFunc {
	var requestCount atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		switch n := requestCount.Add(1); {
		case n == 2 || r.Header.Get("Authorization") != "Bearer granted":
			http.Error(w, `{"error": {"message": "not yet"}}`, http.StatusForbidden)
		case n == 1:
			fmt.Fprint(w, `{}`)
		default:
			fmt.Fprint(w, body)
		}
	}
}

func TestAccJoin_DiscoveryOnGCEAndAzure(t *testing.T) {
	t.Parallel()
	agents := startAgents(t, consulServer, consulClient, consulClient)
	server, gceAgent, azureAgent := agents[0], agents[1], agents[2]
	requireDefaultConsulPorts(t, server)

	const (
		googleOAuthHost, computeHost        = "oauth2.example.com", "compute.googleapis.com"
		azureLoginHost, azureManagementHost = "login.microsoftonline.com", "management.azure.com"
		tokenResponse                       = `{"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}`
	)
	api := http.NewServeMux()
	api.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("unexpected %s%s", r.Host, r.URL) })
	api.HandleFunc(googleOAuthHost+"/token", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, tokenResponse) })
	api.HandleFunc(computeHost+"/compute/v1/projects/shop/zones", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("filter") == "name eq europe-.*" {
			fmt.Fprint(w, `{"items": [{"name": "europe-west1-b"}]}`)
		}
	})
	api.Handle(computeHost+"/compute/v1/projects/shop/zones/europe-west1-b/instances", respondOnThirdRequest(
		`{"items": [{"tags": {"items": ["consul"]}, "networkInterfaces": [{"networkIP": "`+server.Host+`"}]}]}`))
	api.HandleFunc(azureLoginHost+"/common/discovery/instance", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"tenant_discovery_endpoint": "https://%s/tenant/v2.0/.well-known/openid-configuration"}`, azureLoginHost)
	})
	api.HandleFunc(azureLoginHost+"/tenant/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": "%s/v2.0", "authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token"}`,
			"https://"+azureLoginHost+"/tenant")
	})
	api.HandleFunc(azureLoginHost+"/tenant/token", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("client_id") != "client" || r.FormValue("client_secret") != cloudSecret {
			t.Errorf("got the Azure token request %v, expected the configured client ID and secret", r.Form)
		}
		fmt.Fprint(w, tokenResponse)
	})
	api.Handle(azureManagementHost+"/subscriptions/shop/providers/Microsoft.Network/networkInterfaces", respondOnThirdRequest(
		`{"value": [{"tags": {"role": "consul"}, "properties": `+
			`{"ipConfigurations": [{"properties": {"privateIPAddress": "`+server.Host+`"}}]}}]}`))

	cert, key := newSelfSignedCertificate(t, googleOAuthHost, computeHost, azureLoginHost, azureManagementHost)
	account, err := json.Marshal(map[string]string{
		"type": "service_account", "private_key": key, "token_uri": "https://" + googleOAuthHost + "/token",
	})
	fixture.NoError(t, err)
	w := newCloudWorkspace(t, startCloudProxy(t, api, cert, key)...)
	fixture.NoError(t, w.WriteFile("account.json", string(account)))
	readLog := enableTraceLog(t, w)

	const threeAttempts = "max_attempts = 3\nretry_interval = \"10ms\""
	result := w.Write(formatJoinResource("gce", gceAgent, threeAttempts, `discover = { gce = {
			project_name = "shop", zone_pattern = "europe-.*", tag_value = "consul", credentials_file = "account.json"
		} }`) + formatJoinResource("azure", azureAgent, threeAttempts, `discover = { azure = {
			tenant_id = "tenant", client_id = "client", secret_access_key = var.secret
			subscription_id = "shop", tag_name = "role", tag_value = "consul"
		} }`)).Apply()
	expectNoWarnings(t, result)
	fixture.WaitUntil(t, func() error { return checkAliveMembers(server, agents...) })
	requireNoSecret(t, result.Stdout+readLog(), "Zq7", key[100:140])
}
