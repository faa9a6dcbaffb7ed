package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"strconv"

	"github.com/cenkalti/backoff/v5"
)

// address is the listen address of one agent.
type address struct {
	host      string
	dedicated bool // No other agent of the same kind uses host, so the default ports are available.
}

// reserveLoopbackAddress reserves a loopback address until release is called. Only Linux routes all of 127.0.0.0/8; on
// other systems, agents share 127.0.0.1 and use different ports.
func reserveLoopbackAddress(ctx context.Context) (_ address, release func(), err error) {
	if runtime.GOOS != "linux" {
		return address{host: "127.0.0.1"}, func() {}, nil
	}
	reservation, err := backoff.Retry(ctx, func() (net.Listener, error) {
		host := fmt.Sprintf("127.%d.%d.%d", 1+rand.N(254), rand.N(256), 1+rand.N(254))
		// Binding port 8299 reserves host across test processes.
		return listen(ctx, joinHostPort(host, 8299))
	}, backoff.WithBackOff(&backoff.ZeroBackOff{}), backoff.WithMaxTries(10))
	if err != nil {
		return address{}, nil, fmt.Errorf("reserving a loopback address: %w", err)
	}
	host := netip.MustParseAddrPort(reservation.Addr().String()).Addr().String()
	return address{host: host, dedicated: true}, func() { _ = reservation.Close() }, nil
}

// assignPorts sets each element of ports to an unused port. If the address is dedicated, the defaults are kept.
func (a address) assignPorts(ctx context.Context, ports ...*int) error {
	if a.dedicated {
		return nil
	}
	var listeners closers
	defer listeners.close()
	for _, port := range ports {
		listener, err := listen(ctx, joinHostPort(a.host, 0))
		if err != nil {
			return err
		}
		listeners.add(func() { _ = listener.Close() })
		*port = listenerPort(listener)
	}
	return nil
}

func listen(ctx context.Context, addr string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", addr)
}

func listenerPort(l net.Listener) int { return int(netip.MustParseAddrPort(l.Addr().String()).Port()) }

func joinHostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
