package client

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseAddress_Normalizes(t *testing.T) {
	for text, expected := range map[string]string{
		"consul":                          "http://consul:8500",
		"Consul.Example.COM:9500\n":       "http://consul.example.com:9500",
		"HTTPS://consul/":                 "https://consul",
		"https://gateway/consul/":         "https://gateway/consul",
		"::1":                             "http://[::1]:8500",
		"[::1]":                           "http://[::1]:8500",
		"[::1]:9500":                      "http://[::1]:9500",
		"user:p%2Fw@10.0.0.1":             "http://10.0.0.1:8500",
		"https://user:secret@consul:8501": "https://consul:8501",
		"unix:///run/consul.sock":         "unix:///run/consul.sock",
	} {
		if u, err := parseAddress(text, "http", "8500"); err != nil || formatWithoutCredentials(u) != expected {
			t.Errorf("%q: got %v, %v, expected %s", text, u, err, expected)
		}
	}
}

func TestCheckAddress_RejectsInvalidAddress(t *testing.T) {
	for _, text := range []string{
		"", " ", ":8500", "http://", "ftp://consul", "unix://", "unix://run/consul.sock", "two hosts",
		"consul:0", "consul:65536", "consul:http", "consul?token=secret", "consul#secret",
		"http://user:12/34@consul", "http://user:sec%ret@consul",
	} {
		if err := CheckAddress(text); !errors.Is(err, errAddress) {
			t.Errorf("%q: got %v, expected %v", text, err, errAddress)
		}
	}
}

func TestConnection_AddressForms(t *testing.T) {
	requests := make(chan *http.Request, 1)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		w.Header().Set("X-Nomad-Index", "1")
		w.Header().Set("X-Nomad-LastContact", "0")
		w.Header().Set("X-Consul-LastContact", "0")
		fmt.Fprint(w, "[]")
	})
	httpServer, httpsServer := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer httpServer.Close()
	defer httpsServer.Close()

	type addressCase struct{ address, password, path string }
	generator := rapid.Custom(func(t *rapid.T) (f addressCase) {
		drawOneOf := func(texts ...string) string { return rapid.SampledFrom(texts).Draw(t, "") }
		scheme := drawOneOf("", "http://", "HTTP://", "https://", "Https://")
		server := httpServer
		if strings.EqualFold(scheme, "https://") {
			server = httpsServer
		}
		_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
		var userInfo string
		if f.password = rapid.StringMatching(`[a:/@%?# é]{0,5}`).Draw(t, "password"); f.password != "" {
			userInfo = url.UserPassword("user", f.password).String() + "@"
		}
		f.path = rapid.StringMatching(`(/[a-zA-Z%?# é]{1,4}){0,2}`).Draw(t, "path")
		f.address = drawOneOf("", " ") + scheme + userInfo +
			drawOneOf("127.0.0.1", "localhost", "LocalHost", "[::ffff:127.0.0.1]") + ":" + port +
			(&url.URL{Path: f.path}).EscapedPath() + drawOneOf("", "/", "//") + drawOneOf("", "\r\n")
		return f
	})
	for seed := range 200 {
		f := generator.Example(seed)
		c := Connection{Address: f.address, TLS: TLS{SkipVerify: new(true)}}
		requireRequest := func(path string, err error) {
			t.Helper()
			if err = errors.Join(CheckAddress(f.address), err); err != nil {
				t.Fatalf("%q: %v", f.address, err)
			}
			r := <-requests
			if _, password, _ := r.BasicAuth(); r.URL.Path != path || password != f.password {
				t.Fatalf("%q: got path %s and password %q, expected %s and %q", f.address, r.URL.Path, password, path, f.password)
			}
		}
		requireRequest("/v1/jobs", listNomadJobs(t.Context(), NomadConfig{Connection: c}))
		if ignored := NewNomad(NomadConfig{Connection: c}).DescribeIgnoredSettings(); (ignored == nil) != (f.path == "") {
			t.Fatalf("%q: got warnings %q, expected one only for an address with a path", f.address, ignored)
		}
		requireRequest(f.path+"/v1/catalog/nodes", listConsulNodes(t.Context(), ConsulConfig{Connection: c}))
		agent, err := NewConsul(ConsulConfig{Connection: c}).Agent(f.address)
		if err == nil {
			err = agent.Put(t.Context(), "/v1/agent/leave")
		}
		requireRequest(f.path+"/v1/agent/leave", err)
	}
}
