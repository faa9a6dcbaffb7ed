package service

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestValidateConnection(t *testing.T) {
	const nomad = traefik.NomadRegistry
	for _, test := range []struct {
		protocol            traefik.Protocol
		backend             traefik.Backend
		namespace, expected string
	}{
		{traefik.TCP, traefik.Backend{Discovery: nomad, Port: 80, ProxyProtocol: 2}, "shop", ""},
		{traefik.TCP, traefik.Backend{Addresses: []string{"db.test:1"}, ProxyProtocol: 1}, "", ""},
		{traefik.TCP, traefik.Backend{}, "consul_namespace", ""},
		{traefik.TCP, traefik.Backend{Discovery: nomad}, "*", "not a Nomad namespace"},
		{traefik.TCP, traefik.Backend{Port: 80}, "", "Remove destination_port"},
		{traefik.TCP, traefik.Backend{ProxyProtocol: 1}, "", "A proxy in the mesh"},
		{traefik.HTTP, traefik.Backend{Discovery: nomad, ProxyProtocol: 1}, "", "Only a TCP service"},
		{traefik.TCP, traefik.Backend{Discovery: nomad, ProxyProtocol: 1, TLS: &traefik.BackendTLS{}}, "", "TLS handshake"},
	} {
		s := ingress.Service{Name: "db", Pool: "main", Backend: test.backend}
		s.Protocol, s.Destination.Namespace = test.protocol, test.namespace
		got := ""
		for _, d := range newModel(jobclient.Ref{}, s).validateConnection() {
			got += d.Detail()
		}
		if (got == "") != (test.expected == "") || !strings.Contains(got, test.expected) {
			t.Errorf("%+v: got %q, expected %q", test, got, test.expected)
		}
	}
}
