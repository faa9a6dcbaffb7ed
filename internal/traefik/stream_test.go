package traefik_test

import (
	"cmp"
	"context"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/stream"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestStreams_StayOpenWhenOtherRoutesChange(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		streams := map[string]stream.Stream{}
		var routes []traefik.Route
		add := func(name string, s stream.Stream, protocol traefik.Protocol, mode traefik.TLSMode) {
			start := startServer
			if mode == traefik.Passthrough {
				start = startTLSServer
			}
			streams[name] = s
			routes = append(routes, traefik.Route{
				Name: name, Protocol: protocol, UpstreamPort: start(t, s.Backend),
				Web: traefik.Web{Hosts: []string{name + ".test"}, TLS: mode},
			})
		}
		add("socket", stream.WebSocket(), traefik.HTTP, traefik.Terminate)
		add("by-sni", stream.WebSocket(), traefik.TCP, traefik.Terminate)
		add("passthrough", stream.WebSocket(), traefik.TCP, traefik.Passthrough)
		add("events", stream.ServerSentEvents(), traefik.HTTP, traefik.Terminate)
		add("upload", stream.Upload(), traefik.HTTP, traefik.Terminate)
		add("rpc", stream.GRPC(), traefik.GRPC, traefik.Terminate)
		p.loadRoutes(routes...)

		ctx, cancel := context.WithTimeout(t.Context(), 2*requestTimeout)
		defer cancel()
		steps := map[string]stream.Step{}
		for name, s := range streams {
			var err error
			steps[name], err = s.Open(ctx, formatLoopbackAddress(p.HTTPSPort), name+".test")
			fixture.NoError(t, err)
		}
		for i, otherRoutes := range [][]traefik.Route{
			{newWebRoute(t, "other", "", "a.test")}, {newWebRoute(t, "other", "/other", "socket.test", "rpc.test", "*.test")}, nil,
		} {
			p.loadRoutes(append(otherRoutes, routes...)...)
			for name, step := range steps {
				if err := step(); err != nil {
					t.Fatalf("after change %d, %s: %v", i, name, err)
				}
			}
		}
	})
}

func TestStreams_ReadTimeoutClosesOnlyUploads(t *testing.T) {
	const limit = 3 * time.Second
	runOnEachTraefik(t, traefik.Pool{ReadTimeout: limit}, func(t *testing.T, p *proxy) {
		streams := map[string]stream.Stream{
			"socket": stream.WebSocket(), "events": stream.ServerSentEvents(), "upload": stream.Upload(),
			"rpc": stream.GRPC(), "by-sni": stream.WebSocket(),
		}
		var routes []traefik.Route
		for name, s := range streams {
			protocol := cmp.Or(map[string]traefik.Protocol{"rpc": traefik.GRPC, "by-sni": traefik.TCP}[name], traefik.HTTP)
			routes = append(routes, traefik.Route{
				Name: name, Protocol: protocol, UpstreamPort: startServer(t, s.Backend),
				Web: traefik.Web{Hosts: []string{name + ".test"}},
			})
		}
		p.loadRoutes(routes...)

		ctx, cancel := context.WithTimeout(t.Context(), requestTimeout)
		defer cancel()
		steps := map[string]stream.Step{}
		for name, s := range streams {
			var err error
			steps[name], err = s.Open(ctx, formatLoopbackAddress(p.HTTPSPort), name+".test")
			fixture.NoError(t, err)
		}
		time.Sleep(limit + time.Second)
		for name, step := range steps {
			if err := step(); (err != nil) != (name == "upload") {
				t.Errorf("%s after the read timeout: got %v, expected an error only for the upload", name, err)
			}
		}
	})
}
