package status

import (
	"context"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

const (
	dialTimeout      = 2 * time.Second
	maxParallelDials = 32
)

// A DialFunc has the signature of [net.Dialer.DialContext].
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// CheckConnections opens one connection to each instance of an HTTP route outside the mesh that gets traffic, and adds a problem
// for each failure. A node learns of such a failure only from a health check. It skips the addresses that are local to a node.
func (r *Route) CheckConnections(ctx context.Context, dial DialFunc) {
	var addresses []string
	for _, instance := range r.Instances {
		if r.isDialable && instance.Error == "" {
			addresses = append(addresses, instance.Address)
		}
	}
	local := traefik.Backend{Addresses: addresses}.ListLocalAddresses()
	addresses = slices.DeleteFunc(sets.Sorted(addresses), func(address string) bool { return slices.Contains(local, address) })

	results := make([]error, len(addresses))
	var dialers errgroup.Group
	dialers.SetLimit(maxParallelDials)
	for i, address := range addresses {
		dialers.Go(func() error {
			dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			connection, err := dial(dialCtx, "tcp", address)
			if results[i] = err; err == nil {
				_ = connection.Close() // Nothing was written.
			}
			return nil
		})
	}
	_ = dialers.Wait() // The errors are in results.
	for _, err := range results {
		if err != nil {
			message := "this machine cannot connect to an instance. If the nodes cannot either, its requests are retried on " +
				"another instance, or get 502 or 504: " + err.Error()
			r.Problems = append(r.Problems, Problem{Message: message, Nodes: []string{}})
		}
	}
}
