package acceptance

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccExample_PlatformRollingUpdate(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := &testJob{Cluster: fixture.Start(t, testenv.Options{Nodes: 2}), t: t, job: "ingress"}
	s.AddHTTPBackend("shop", newEchoHandler("shop"))
	s.AddBackend("postgres")
	wiki, err := s.StartHTTPServer(t.Context(), newEchoHandler("wiki"))
	fixture.NoError(t, errors.Join(err, s.RegisterInConsul(t.Context(), "wiki", wiki)))
	office, client := s.SourceAddresses()[0], s.SourceAddresses()[1]
	authority := testenv.NewCertificateAuthority()
	pair, tlsConfig := authority.Issue("*.example.com"), &tls.Config{RootCAs: authority.Roots}

	platform := s.newExampleWorkspace("platform")
	platform.Env = append(platform.Env, "TF_VAR_balancer_cidr="+s.Host()+"/32",
		fmt.Sprintf("TF_VAR_node_addresses=[%q, %q]", s.Nodes()[0].Host, s.Nodes()[1].Host),
		"TF_VAR_certificate="+pair.ChainPEM, "TF_VAR_private_key="+pair.KeyPEM)
	fixture.NoError(t, platform.WriteFile("lab_override.tf", "resource \"ingress_job\" \"this\" {\n"+s.JobSettings("raw_exec")+"}\n"))
	httpsAddress := s.startHAProxy(platform.Apply(), "haproxy_config", 443)

	// HAProxy's configuration stays fixed from here on: a team's apply does not change the load balancer.
	shop, billing := s.newExampleWorkspace("platform/teams/shop"), s.newExampleWorkspace("platform/teams/billing")
	expectNoWarnings(t, shop.Apply("-var=office_cidr="+office+"/32"))
	expectNoWarnings(t, billing.Apply())
	postgres := net.JoinHostPort(s.Host(), strconv.Itoa(fixture.GetOutput[int](billing, "port")))
	sendRequest := func(ctx context.Context, from, host string) webResponse {
		return webClient{addr: httpsAddress, sourceIP: from, tls: tlsConfig}.get(ctx, "https://"+host+".example.com/")
	}
	for range 2 * len(s.Nodes()) {
		got := sendRequest(t.Context(), client, "shop")
		if got.String() != "shop /" || got.request.Header.Get("X-Forwarded-For") != client ||
			got.header.Get("Strict-Transport-Security") == "" {
			t.Errorf("got %q with the headers %v, for a request with %v", got, got.header, got.request.Header)
		}
	}
	allowed, denied := sendRequest(t.Context(), office, "wiki"), sendRequest(t.Context(), client, "wiki")
	if allowed.String() != "wiki /" || denied.status != http.StatusForbidden {
		t.Errorf("wiki: got %q from the office and %q from another client, expected 200 and 403", allowed, denied)
	}
	httpClient := webClient{addr: net.JoinHostPort(s.Host(), "80")}
	const expected = "301 https://shop.example.com/x"
	if got := httpClient.get(t.Context(), "http://shop.example.com/x").String(); got != expected {
		t.Errorf("port 80: got %q, expected %q", got, expected)
	}
	platform.RequireEmptyPlan()

	stop := startRequestLoop(t, "shop and postgres", func(ctx context.Context) error {
		if got := sendRequest(ctx, client, "shop").String(); got != "shop /" {
			return fmt.Errorf("got %q, expected %q", got, "shop /")
		}
		_, err := testenv.ReadGreeting(ctx, postgres)
		return err
	})
	conn, err := testenv.Dial(t.Context(), new(net.Dialer), postgres)
	fixture.NoError(t, err)
	defer conn.Close()
	fixture.NoError(t, platform.WriteFile("roll_override.tf", `resource "ingress_pool" "main" { memory = 300 }`))
	platform.Apply()
	stop()
	if conn.IsAlive() {
		t.Error("an open connection survived the change, so the pool did not restart")
	}
}
