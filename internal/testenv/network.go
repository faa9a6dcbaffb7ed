package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"

	"github.com/cenkalti/backoff/v5"
)

// Last octets of the addresses in a cluster's network. Server addresses start at 1.
const (
	firstNodeOctet       = 11
	secondaryCallerOctet = 253
	primaryCallerOctet   = 254
)

// network connects the nodes, the servers and this process. The bridge and the servers are in bridgeSandbox, so the
// host has only one additional interface and the cluster has no external route.
type network struct {
	bridgeSandbox *sandbox
	subnetID      int
}

func newNetwork(ctx context.Context, dir string, serverCount int) (*network, error) {
	bridgeSandbox, err := newSandbox(ctx, filepath.Join(dir, "bridge.log"), "ip link add lab up type bridge")
	if err != nil {
		return nil, err
	}
	n := &network{bridgeSandbox: bridgeSandbox}
	// Interface names are unique on the host, so creating the interface reserves the subnet across clusters.
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		n.subnetID = rand.N(256)
		return struct{}{}, runScript(ctx, `ip link add "$1" type veth peer name caller netns "$2"`, n.interfaceName(), bridgeSandbox.pid())
	}, backoff.WithBackOff(&backoff.ZeroBackOff{}), backoff.WithMaxTries(20))
	if err == nil {
		err = runScript(ctx, `link=$1; shift; for addr; do ip address add "$addr/24" dev "$link"; done; ip link set "$link" up`,
			n.interfaceName(),
			n.publicAddress(primaryCallerOctet), n.publicAddress(secondaryCallerOctet), n.privateAddress(primaryCallerOctet))
	}
	if err == nil {
		addrs := []string{n.privateAddress(1)}
		for i := range serverCount {
			addrs = append(addrs, n.publicAddress(i+1))
		}
		_, err = bridgeSandbox.runShell(ctx,
			`ip link set caller master lab up; for addr; do ip address add "$addr/24" dev lab; done`, addrs...)
	}
	if err != nil {
		bridgeSandbox.close()
		return nil, err
	}
	return n, nil
}

func (n *network) interfaceName() string { return fmt.Sprintf("ingresslab%d", n.subnetID) }

// publicAddress and privateAddress return addresses in 198.18.0.0/15, which is reserved for test networks.
func (n *network) publicAddress(octet int) string {
	return fmt.Sprintf("198.18.%d.%d", n.subnetID, octet)
}

func (n *network) privateAddress(octet int) string {
	return fmt.Sprintf("198.19.%d.%d", n.subnetID, octet)
}

// attach adds an interface with the given name and addr to sandbox s, and connects it to the bridge.
func (n *network) attach(ctx context.Context, s *sandbox, name, addr string) error {
	return runScript(ctx, `
		ip link add "$1-$4" netns "$3" type veth peer name "$1" netns "$4"
		nsenter --target "$3" --net ip link set "$1-$4" master lab up
		nsenter --target "$4" --net ip address add "$2/24" dev "$1"
		nsenter --target "$4" --net ip link set "$1" up`, name, addr, n.bridgeSandbox.pid(), s.pid())
}

func (n *network) close(ctx context.Context) {
	// Delete the interface explicitly, because the kernel removes a namespace's interfaces asynchronously.
	_, _ = n.bridgeSandbox.runShell(ctx, "ip link delete caller")
	n.bridgeSandbox.close()
}
