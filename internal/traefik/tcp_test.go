package traefik_test

import (
	"crypto/tls"
	"io"
	"net"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// postgresSSLRequest is the first message of a Postgres client that does not use direct TLS negotiation.
const postgresSSLRequest = "\x00\x00\x00\x08\x04\xd2\x16\x2f"

// readTLSGreeting returns the negotiated ALPN protocol and the greeting of a server from startDelayedEchoServer. If
// preamble is set, it is sent before the handshake.
func readTLSGreeting(t *testing.T, port int, preamble string, config *tls.Config) (protocol, greeting string) {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", formatLoopbackAddress(port))
	fixture.NoError(t, err)
	defer conn.Close()
	fixture.NoError(t, conn.SetDeadline(time.Now().Add(requestTimeout)))
	if preamble != "" {
		_, err = io.WriteString(conn, preamble)
		fixture.NoError(t, err)
		_, err = conn.Read(make([]byte, 1))
		fixture.NoError(t, err)
	}
	secure := tls.Client(conn, config)
	got := make([]byte, len("hello"))
	if _, err := io.ReadFull(secure, got); err != nil {
		return "", err.Error()
	}
	return secure.ConnectionState().NegotiatedProtocol, string(got)
}

func TestTCPRoute_NegotiatesALPNExceptHTTP2(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		db := traefik.Route{
			Name: "db", Protocol: traefik.TCP, UpstreamPort: startDelayedEchoServer(t), Web: traefik.Web{Hosts: []string{"db.test", "*"}},
		}
		p.loadRoutes(db, newWebRoute(t, "app", "", "*.app.test"))
		for _, tc := range []struct {
			name, preamble string
			offered        []string
			expected       string
		}{
			{"db.test", "", []string{"postgresql"}, "postgresql"},
			{"db.test", postgresSSLRequest, []string{"postgresql"}, "postgresql"},
			{"db.test", "", []string{"h2", "http/1.1"}, "http/1.1"},
			{"db.test", "", []string{"mqtt"}, "mqtt"},
			{"other.test", "", nil, ""},
			{"", "", nil, ""},
		} {
			config := &tls.Config{InsecureSkipVerify: true, ServerName: tc.name, NextProtos: tc.offered}
			if protocol, greeting := readTLSGreeting(t, p.HTTPSPort, tc.preamble, config); protocol != tc.expected || greeting != "hello" {
				t.Errorf("%+v: got %q and %q, expected %q and a greeting", tc, protocol, greeting, tc.expected)
			}
		}
		for host, expected := range map[string]string{"b.app.test": "app /", "db.test": "421", "other.test": "421"} {
			r := request{port: p.HTTPSPort, url: "https://" + host + "/", sni: "a.app.test"}
			if got := formatResponse(r.send(t.Context())); got != expected {
				t.Errorf("over the connection to another host, %s: got %q, expected %q", host, got, expected)
			}
		}
	})
}
