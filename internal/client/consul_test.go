package client

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestConsul_TokenPrecedence(t *testing.T) {
	rec, url := startRecorder(t)
	t.Setenv("CONSUL_HTTP_ADDR", url)
	t.Setenv("CONSUL_HTTP_TOKEN", "variable")
	missing := filepath.Join(t.TempDir(), "missing")
	for _, c := range []struct{ setting, file, expected string }{
		{"", "", "variable"},
		{"", writeFile(t, "file\r\n"), "file"},
		{"", writeFile(t, "\n"), "variable"},
		{"setting", missing, "setting"},
		{"variable", missing, "variable"},
	} {
		t.Setenv("CONSUL_HTTP_TOKEN_FILE", c.file)
		r := rec.nextRequest(t, listConsulNodes(t.Context(), ConsulConfig{Connection: Connection{Token: c.setting}}))
		if got := r.Header.Get(consulTokenHeader); got != c.expected {
			t.Errorf("%+v: got token %q, expected %q", c, got, c.expected)
		}
	}
	if err := listConsulNodes(t.Context(), ConsulConfig{}); !strings.Contains(fmt.Sprint(err), "CONSUL_HTTP_TOKEN_FILE") {
		t.Errorf("missing token file: got %v, expected an error that names CONSUL_HTTP_TOKEN_FILE", err)
	}
	if err := listConsulNodes(t.Context(), ConsulConfig{Connection: Connection{JWT: &JWT{Token: "jwt"}}}); err != nil {
		t.Errorf("JWT login with a missing token file: got %v, expected no error", err)
	}
}

func TestConsul_ScopeAndPathPrefix(t *testing.T) {
	rec, url := startRecorder(t)
	t.Setenv("CONSUL_PARTITION", "shop")
	config := ConsulConfig{Connection: Connection{Address: url + "/consul/"}, Datacenter: "dc2", Namespace: "team"}
	const expected = "/consul/v1/catalog/nodes?dc=dc2&ns=team&partition=shop"
	if got := rec.nextRequest(t, listConsulNodes(t.Context(), config)).URL.String(); got != expected {
		t.Errorf("got URL %s, expected %s", got, expected)
	}
}

func TestConsul_AgentInheritsScheme(t *testing.T) {
	for _, c := range []struct{ provider, ssl, agent, expected string }{
		{"", "", "", "http://localhost:8500"},
		{"", "", "agent", "http://agent:8500"},
		{"", "true", "agent", "https://agent:8501"},
		{"https://consul", "", "agent", "https://agent:8501"},
		{"https://consul", "", "agent:8500", "https://agent:8500"},
		{"https://consul", "", "http://agent:8500", "http://agent:8500"},
		{"https://user:secret@consul", "", "", "https://consul"},
	} {
		t.Setenv("CONSUL_HTTP_SSL", c.ssl)
		agent, err := NewConsul(ConsulConfig{Connection: Connection{Address: c.provider}}).Agent(c.agent)
		if err != nil || agent.URL != c.expected {
			t.Errorf("%+v: got %v, %v, expected URL %s", c, agent, err, c.expected)
		}
	}
}
