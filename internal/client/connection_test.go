package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	consulapi "github.com/hashicorp/consul/api"
	nomadapi "github.com/hashicorp/nomad/api"
)

// TestMain unsets the NOMAD_*, CONSUL_* and TFC_* environment variables, which may refer to a real cluster.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if prefix, _, _ := strings.Cut(name, "_"); prefix == "NOMAD" || prefix == "CONSUL" || prefix == "TFC" {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// product describes Nomad or Consul, for tests that apply to both.
type product struct {
	name, addressEnv, tokenEnv, tokenHeader string
	sendRequest                             func(context.Context, Connection) error
}

var products = []product{
	{"NOMAD", "NOMAD_ADDR", "NOMAD_TOKEN", "X-Nomad-Token", func(ctx context.Context, c Connection) error {
		return listNomadJobs(ctx, NomadConfig{Connection: c})
	}},
	{"CONSUL", "CONSUL_HTTP_ADDR", "CONSUL_HTTP_TOKEN", "X-Consul-Token", func(ctx context.Context, c Connection) error {
		return listConsulNodes(ctx, ConsulConfig{Connection: c})
	}},
}

func listNomadJobs(ctx context.Context, config NomadConfig) error {
	client, err := NewNomad(config).Client()
	if err == nil {
		_, _, err = client.Jobs().List(new(nomadapi.QueryOptions).WithContext(ctx))
	}
	return err
}

func listConsulNodes(ctx context.Context, config ConsulConfig) error {
	client, err := NewConsul(config).Client()
	if err == nil {
		_, _, err = client.Catalog().Nodes(new(consulapi.QueryOptions).WithContext(ctx))
	}
	return err
}

func runForEachProduct(t *testing.T, test func(*testing.T, product)) {
	for _, p := range products {
		t.Run(p.name, func(t *testing.T) { test(t, p) })
	}
}

func startServer(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// recorder is a handler that records requests. It responds to a login with the token "granted", and to any other
// request with an empty list.
type recorder chan *http.Request

func (rec recorder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	rec <- r
	for _, name := range []string{"X-Nomad-Index", "X-Nomad-LastContact", "X-Consul-LastContact"} {
		w.Header().Set(name, "1")
	}
	if r.URL.Path == "/v1/acl/login" {
		fmt.Fprint(w, `{"SecretID": "granted"}`)
	} else {
		fmt.Fprint(w, `[]`)
	}
}

func startRecorder(t *testing.T) (rec recorder, url string) {
	rec = make(recorder, 10)
	return rec, startServer(t, rec.ServeHTTP).URL
}

// nextRequest returns the oldest unread request. It fails the test if there is none or if err, the error of the call
// that sent it, is not nil.
func (rec recorder) nextRequest(t *testing.T, err error) *http.Request {
	t.Helper()
	if err != nil || len(rec) == 0 {
		t.Fatalf("got %d requests and error %v, expected a request and no error", len(rec), err)
	}
	return <-rec
}

func writeFile(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestConnection_SettingOverridesEnvironment(t *testing.T) {
	runForEachProduct(t, func(t *testing.T, p product) {
		envServer, envURL := startRecorder(t)
		configServer, configURL := startRecorder(t)
		t.Setenv(p.addressEnv, envURL)
		t.Setenv(p.tokenEnv, "env")
		t.Setenv(p.name+"_HTTP_AUTH", "env:pass:word")
		explicit := Connection{Address: configURL, Token: "config\n", HTTPAuth: "config"}
		withUserInfo := Connection{Address: strings.Replace(configURL, "//", "//url:p%2Fw@", 1)}

		for expected, r := range map[string]*http.Request{
			"env env pass:word": envServer.nextRequest(t, p.sendRequest(t.Context(), Connection{})),
			"config config ":    configServer.nextRequest(t, p.sendRequest(t.Context(), explicit)),
			"env url p/w":       configServer.nextRequest(t, p.sendRequest(t.Context(), withUserInfo)),
		} {
			user, password, _ := r.BasicAuth()
			if got := r.Header.Get(p.tokenHeader) + " " + user + " " + password; got != expected {
				t.Errorf("got credentials %q, expected %q", got, expected)
			}
		}
	})
}

func TestConnection_LoginSendsHeadersWithoutStaticToken(t *testing.T) {
	runForEachProduct(t, func(t *testing.T, p product) {
		rec, url := startRecorder(t)
		t.Setenv(p.tokenEnv, "stored")
		err := p.sendRequest(t.Context(), Connection{
			Address: url, JWT: &JWT{Token: "jwt"}, Headers: map[string]string{"x-gate": "open", "host": "inner"},
		})
		for _, token := range []string{"", "granted"} {
			if r := rec.nextRequest(t, err); r.Header.Get(p.tokenHeader) != token || r.Header.Get("X-Gate") != "open" || r.Host != "inner" {
				t.Errorf("%s: got host %s and headers %v, expected the configured ones and token %q", r.URL, r.Host, r.Header, token)
			}
		}
	})
}

func TestConnection_UnknownConfigSendsNoRequest(t *testing.T) {
	runForEachProduct(t, func(t *testing.T, p product) {
		rec, url := startRecorder(t)
		t.Setenv(p.addressEnv, url)
		if err := p.sendRequest(t.Context(), Connection{Unknown: true}); !errors.Is(err, ErrUnknownConfig) || len(rec) > 0 {
			t.Errorf("got %v and %d requests, expected %v and none", err, len(rec), ErrUnknownConfig)
		}
	})
}

func TestConnection_DoesNotFollowRedirects(t *testing.T) {
	runForEachProduct(t, func(t *testing.T, p product) {
		rec, redirectURL := startRecorder(t)
		server := startServer(t, http.RedirectHandler(redirectURL, http.StatusFound).ServeHTTP)
		err := p.sendRequest(t.Context(), Connection{Address: server.URL, Token: "secret"})
		if StatusCode(err) != http.StatusFound || len(rec) > 0 {
			t.Errorf("got %v and %d requests to the redirect target, expected status 302 and none", err, len(rec))
		}
	})
}

func TestConnection_UnixSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", "api")
	if err != nil {
		t.Fatal(err)
	}
	rec := make(recorder, 10)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: rec}}
	server.Start()
	defer server.Close()
	path, err := filepath.Abs("api")
	for _, p := range products {
		rec.nextRequest(t, errors.Join(err, p.sendRequest(t.Context(), Connection{Address: "unix://" + path})))
	}
}

func TestConnection_ErrorsOmitSecrets(t *testing.T) {
	const secret = "Zq7"
	runForEachProduct(t, func(t *testing.T, p product) {
		url := startServer(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL
		for cause, c := range map[string]Connection{
			"EOF":            {Address: strings.Replace(url, "//", "//"+secret+":"+secret+"@", 1), Token: secret},
			"percent-encode": {Address: strings.Replace(url, "//", "//user:"+secret+"/@", 1)},
			"X-Gate":         {Address: url, Headers: map[string]string{"X-Gate": secret + "\n"}},
			p.tokenHeader:    {Address: url, Token: secret + "\n" + secret},
			"key_pem":        {Address: url, TLS: TLS{KeyFile: "-----BEGIN PRIVATE KEY-----\n" + secret}},
			"PEM data":       {Address: url, TLS: TLS{CertPEM: secret, KeyPEM: secret}},
		} {
			if text := fmt.Sprint(p.sendRequest(t.Context(), c)); !strings.Contains(text, cause) || strings.Contains(text, secret) {
				t.Errorf("got error %q, expected it to contain %q and no secret", text, cause)
			}
		}
	})
}

func TestConnection_TLSSettingOverridesAllEnvironmentForms(t *testing.T) {
	env := TLS{CAFile: "env", CAPath: "env", CertFile: "env", KeyFile: "env", ServerName: "env", SkipVerify: new(true)}
	verify := new(false)
	for _, c := range []struct{ configured, expected TLS }{
		{TLS{}, env},
		{
			TLS{CAPEM: "config", CertPEM: "config", SkipVerify: verify},
			TLS{CAPEM: "config", CertPEM: "config", KeyFile: "env", ServerName: "env", SkipVerify: verify},
		},
		{
			TLS{CAPath: "config", KeyPEM: "config", ServerName: "config"},
			TLS{CAPath: "config", CertFile: "env", KeyPEM: "config", ServerName: "config", SkipVerify: env.SkipVerify},
		},
	} {
		if got := (Connection{TLS: c.configured}).withDefaults(Connection{TLS: env}).TLS; got != c.expected {
			t.Errorf("%+v: got %+v, expected %+v", c.configured, got, c.expected)
		}
	}
}
