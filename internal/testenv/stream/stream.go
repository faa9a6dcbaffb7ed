// Package stream implements the client and server sides of long-lived connections, for testing that a proxy preserves
// them.
package stream

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

// Stream pairs a backend handler with a function that opens one connection to it.
type Stream struct {
	Backend http.Handler
	// Open connects to addr over TLS and sends a request for host. The connection is closed when ctx is done.
	Open func(ctx context.Context, addr, host string) (Step, error)
}

// Step transfers data over an open connection. It returns an error if the connection was closed.
type Step func() error

// newTransport returns a transport that connects to addr with host as the server name. It skips certificate
// verification, because a proxy without a certificate for host presents a self-signed default.
func newTransport(addr, host string) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, ServerName: host},
	}
}

// WebSocket returns a Stream whose Step sends one WebSocket message and reads the echo.
func WebSocket() Stream {
	return Stream{http.HandlerFunc(echoMessages), func(ctx context.Context, addr, host string) (Step, error) {
		transport := newTransport(addr, host)
		dialer := websocket.Dialer{NetDialContext: transport.DialContext, TLSClientConfig: transport.TLSClientConfig}
		conn, resp, err := dialer.DialContext(ctx, "wss://"+host, nil)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		return func() error {
			if err := conn.WriteMessage(websocket.TextMessage, []byte("hello")); err != nil {
				return err
			}
			_, _, err := conn.ReadMessage()
			return err
		}, resp.Body.Close()
	}}
}

func echoMessages(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	for {
		messageType, message, err := conn.ReadMessage()
		if err != nil || conn.WriteMessage(messageType, message) != nil {
			return
		}
	}
}

// ServerSentEvents returns a Stream whose Step receives one server-sent event.
func ServerSentEvents() Stream {
	sendEvent := make(chan struct{}, 1)
	backend := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case <-sendEvent:
				_, _ = io.WriteString(w, "data: event;\n\n")
			case <-r.Context().Done():
				return
			}
		}
	}
	return Stream{http.HandlerFunc(backend), func(ctx context.Context, addr, host string) (Step, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+host, nil)
		if err != nil {
			return nil, err
		}
		resp, err := newTransport(addr, host).RoundTrip(req) //nolint:bodyclose // Canceling ctx closes the body.
		if err != nil {
			return nil, err
		}
		events := bufio.NewReader(resp.Body)
		return func() error {
			sendEvent <- struct{}{}
			_, err := events.ReadString(';')
			return err
		}, nil
	}}
}

// Upload returns a Stream whose Step sends another 4 MB of a single request body, and waits until the backend has read
// it.
func Upload() Stream {
	const chunkSize, padding = 4 << 20, 64 << 10 // The padding flushes the end of a chunk through intermediate buffers.
	received := make(chan error, 8)
	backend := func(_ http.ResponseWriter, r *http.Request) {
		for err := error(nil); err == nil; received <- err {
			_, err = io.CopyN(io.Discard, r.Body, chunkSize)
		}
	}
	return Stream{http.HandlerFunc(backend), func(ctx context.Context, addr, host string) (Step, error) {
		body, bodyWriter := io.Pipe()
		context.AfterFunc(ctx, func() { _ = bodyWriter.Close() })
		req, err := http.NewRequestWithContext(ctx, http.MethodPut, "https://"+host, body)
		if err != nil {
			return nil, err
		}
		go func() {
			// On failure RoundTrip closes the request body, which makes the next Step fail.
			if resp, err := newTransport(addr, host).RoundTrip(req); err == nil {
				_ = resp.Body.Close()
			}
		}()
		return func() error {
			if _, err := bodyWriter.Write(bytes.Repeat([]byte("x"), chunkSize+padding)); err != nil {
				return err
			}
			select {
			case err := <-received:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}, nil
	}}
}

// GRPC returns a Stream whose Step receives one message of a server-streaming RPC. The backend requires HTTP/2.
func GRPC() Stream {
	const serving, notServing = healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING
	server := grpc.NewServer()
	healthServer := health.NewServer()
	healthpb.RegisterHealthServer(server, healthServer)
	return Stream{server, func(ctx context.Context, addr, host string) (Step, error) {
		tlsCredentials := credentials.NewTLS(newTransport(addr, host).TLSClientConfig)
		conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(tlsCredentials), grpc.WithNoProxy())
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		watch, err := healthpb.NewHealthClient(conn).Watch(ctx, &healthpb.HealthCheckRequest{})
		if err != nil {
			return nil, err
		}
		lastResponse, err := watch.Recv()
		return func() (err error) {
			healthServer.SetServingStatus("", serving+notServing-lastResponse.GetStatus())
			lastResponse, err = watch.Recv()
			return err
		}, err
	}}
}
