package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
)

const (
	blockSize       = 64 << 10
	responseTimeout = time.Minute
)

// conn is one connection to a service's backend.
type conn interface {
	io.Closer
	// roundTrip sends a small request and reads the response.
	roundTrip() error
	// transfer receives byteCount bytes from the backend. byteCount must be a multiple of blockSize.
	transfer(byteCount int) error
}

// dial connects to target without retries, and returns once the expected backend has responded.
func (tb *testbed) dial(ctx context.Context, target service) (conn, error) {
	if tb.http {
		return dialHTTP(ctx, tb.node.Address(firstPort), target)
	}
	c, err := testenv.Dial(ctx, new(net.Dialer), tb.node.Address(target.port))
	if err != nil {
		return nil, err
	}
	if c.Backend != target.name {
		return nil, errors.Join(fmt.Errorf("port %d: got backend %q, expected %q", target.port, c.Backend, target.name), c.Close())
	}
	return tcpConn{c}, nil
}

type connections []conn

// openConnections opens count connections, distributed round-robin over the testbed's services.
func (tb *testbed) openConnections(ctx context.Context, count int) (conns connections, err error) {
	for i := range count {
		c, err := tb.dial(ctx, tb.services[i%len(tb.services)])
		if err != nil {
			conns.close()
			return nil, err
		}
		conns = append(conns, c)
	}
	return conns, nil
}

func (conns connections) countAlive() (aliveCount int) {
	for _, c := range conns {
		if c.roundTrip() == nil {
			aliveCount++
		}
	}
	return aliveCount
}

func (conns connections) close() {
	for _, c := range conns {
		_ = c.Close()
	}
}

// tcpConn is a connection to a TCP echo backend.
type tcpConn struct{ *testenv.Conn }

func (c tcpConn) roundTrip() error {
	if !c.IsAlive() {
		return errors.New("the backend did not echo the request")
	}
	return nil
}

func (c tcpConn) transfer(byteCount int) error {
	if err := c.SetDeadline(time.Now().Add(responseTimeout)); err != nil {
		return err
	}
	go func() {
		buffer := make([]byte, blockSize)
		for range byteCount / blockSize {
			_, _ = c.Write(buffer) // A write error also makes the read fail.
		}
	}()
	return discardBytes(c, byteCount)
}

func discardBytes(r io.Reader, byteCount int) error {
	buffer := make([]byte, blockSize)
	for range byteCount / blockSize {
		if _, err := io.ReadFull(r, buffer); err != nil {
			return err
		}
	}
	return nil
}

// newHTTPHandler returns a handler that responds to GET /<n> with a body of n bytes and with name in the Server header.
func newHTTPHandler(name string) http.HandlerFunc {
	buffer := make([]byte, blockSize)
	return func(w http.ResponseWriter, r *http.Request) {
		byteCount, _ := strconv.Atoi(r.URL.Path[1:]) // A non-numeric path yields an empty body.
		w.Header().Set("Server", name)
		w.Header().Set("Content-Length", strconv.Itoa(byteCount))
		for range byteCount / blockSize {
			_, _ = w.Write(buffer) // A write error also makes the client's read fail.
		}
	}
}

// httpConn sends all requests on one connection. An http.Client would silently replace a broken connection.
type httpConn struct {
	net.Conn
	reader *bufio.Reader
	target service
}

func dialHTTP(ctx context.Context, addr string, target service) (conn, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	c := httpConn{raw, bufio.NewReader(raw), target}
	if err := c.roundTrip(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c httpConn) roundTrip() error { return c.transfer(0) }

func (c httpConn) transfer(byteCount int) error {
	if err := c.SetDeadline(time.Now().Add(responseTimeout)); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(c, "GET /%d HTTP/1.1\r\nHost: %s\r\n\r\n", byteCount, c.target.host()); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if serverName := response.Header.Get("Server"); serverName != c.target.name {
		return fmt.Errorf("host %s: got %s from backend %q, expected backend %q",
			c.target.host(), response.Status, serverName, c.target.name)
	}
	if byteCount == 0 {
		return nil
	}
	return discardBytes(response.Body, byteCount)
}
