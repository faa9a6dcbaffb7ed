package testenv

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// responseTimeout is the timeout for a backend's greeting and for each echo.
const responseTimeout = 10 * time.Second

// SourceAddresses returns two IP addresses of this process in the cluster's network. Connections use the first unless
// net.Dialer.LocalAddr selects the second; see NewDialerFrom.
func (c *Cluster) SourceAddresses() [2]string {
	if c.network == nil {
		return [2]string{"127.0.0.1", "127.0.0.2"}
	}
	return [2]string{c.network.publicAddress(primaryCallerOctet), c.network.publicAddress(secondaryCallerOctet)}
}

// NewDialerFrom returns a dialer that binds to source, which must be one of Cluster.SourceAddresses.
func NewDialerFrom(source string) *net.Dialer {
	return &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
}

// Conn is a connection to a backend started by StartBackend.
type Conn struct {
	net.Conn
	Backend string // Backend name, read from the greeting.

	reader *bufio.Reader
}

// Dial connects to the backend at addr and reads its greeting, without retries. It times out after responseTimeout (10
// seconds) or at the deadline of ctx.
func Dial(ctx context.Context, dialer *net.Dialer, addr string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, responseTimeout)
	defer cancel()
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	c := &Conn{Conn: conn, reader: bufio.NewReader(conn)}
	line, err := c.reader.ReadString('\n')
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("no greeting from %s: %w", addr, err)
	}
	c.Backend = strings.TrimSpace(line)
	return c, nil
}

// ReadGreeting connects to addr once and returns the name of the backend that responds.
func ReadGreeting(ctx context.Context, addr string) (string, error) {
	conn, err := Dial(ctx, new(net.Dialer), addr)
	if err != nil {
		return "", err
	}
	return conn.Backend, conn.Close()
}

// IsAlive reports whether the backend echoes a line on the connection.
func (c *Conn) IsAlive() bool {
	const line = "ping\n"
	_ = c.SetDeadline(time.Now().Add(responseTimeout))
	_, _ = c.Write([]byte(line)) // A write error also makes the read fail.
	got, _ := c.reader.ReadString('\n')
	return got == line
}

// Connections is a list of open backend connections.
type Connections []*Conn

// OpenConnections opens count connections, distributed round-robin over addrs.
func OpenConnections(ctx context.Context, count int, addrs ...string) (Connections, error) {
	var conns Connections
	for i := range count {
		conn, err := Dial(ctx, new(net.Dialer), addrs[i%len(addrs)])
		if err != nil {
			conns.Close()
			return nil, err
		}
		conns = append(conns, conn)
	}
	return conns, nil
}

// CountAlive returns the number of connections for which IsAlive is true.
func (conns Connections) CountAlive() int {
	var aliveCount atomic.Int32
	var probes sync.WaitGroup
	for _, conn := range conns {
		probes.Go(func() {
			if conn.IsAlive() {
				aliveCount.Add(1)
			}
		})
	}
	probes.Wait()
	return int(aliveCount.Load())
}

// Close closes all connections.
func (conns Connections) Close() {
	for _, conn := range conns {
		_ = conn.Close()
	}
}
