package join

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A target is an address to join, with its port and the endpoints that it resolves to on this machine. The agent
// resolves names itself, and may resolve some that this machine cannot.
type target struct {
	Address
	endpoints   []netip.AddrPort
	probeResult probeResult
}

func resolveTargets(ctx context.Context, addresses []Address, defaultPort uint16) []target {
	ctx, cancel := context.WithTimeout(ctx, getStragglerTimeout(ctx))
	defer cancel()

	var targets []target
	for _, address := range addresses {
		address = address.withDefaultPort(defaultPort)
		if !slices.ContainsFunc(targets, func(t target) bool { return t.Address == address }) {
			targets = append(targets, target{Address: address})
		}
	}
	var wg sync.WaitGroup
	for i := range targets {
		t := &targets[i]
		wg.Go(func() {
			ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", t.Host)
			for _, ip := range ips {
				t.endpoints = append(t.endpoints, netip.AddrPortFrom(ip.Unmap(), t.Port))
			}
		})
	}
	wg.Wait()
	return targets
}

// getStragglerTimeout returns how long a slow operation may delay results that are already available.
func getStragglerTimeout(ctx context.Context) time.Duration { return capToDeadline(ctx, 5*time.Second) }

// capToDeadline limits timeout to half of the time until the deadline of ctx, which leaves time to use the results.
func capToDeadline(ctx context.Context, timeout time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(timeout, time.Until(deadline)/2)
	}
	return timeout
}

// A discovery runs the queries of a request in each round. A query that outlasts its round is not restarted; a later
// round receives its result.
type discovery struct {
	queries []Query
	running []bool
	done    chan indexedResult
}

type indexedResult struct {
	index int
	queryResult
}

func newDiscovery(queries []Query) *discovery {
	return &discovery{queries: queries, running: make([]bool, len(queries)), done: make(chan indexedResult, len(queries))}
}

// runRound returns the static addresses and those that the queries find. Once it has an address, it waits at most the
// straggler timeout for the remaining queries.
func (d *discovery) runRound(ctx context.Context, static []Address) (addresses []Address, failures []Outcome) {
	results := make([]queryResult, len(d.queries))
	for i, query := range d.queries {
		results[i].errorMessage = "no response yet"
		if !d.running[i] {
			d.running[i] = true
			go func() { d.done <- indexedResult{i, query.run()} }()
		}
	}

	var stragglerTimeout <-chan time.Time
	for hasAddress := len(static) > 0; slices.Contains(d.running, true); {
		if hasAddress && stragglerTimeout == nil {
			stragglerTimeout = time.After(getStragglerTimeout(ctx))
		}
		select {
		case f := <-d.done:
			d.running[f.index] = false
			results[f.index] = f.queryResult
			hasAddress = hasAddress || len(f.addresses) > 0
			continue
		case <-stragglerTimeout:
		case <-ctx.Done():
		}
		break
	}

	addresses = slices.Clone(static)
	for i, result := range results {
		addresses = append(addresses, result.addresses...)
		if result.errorMessage != "" {
			source := d.queries[i]["provider"] + " discovery"
			if len(d.queries) > 1 {
				source = fmt.Sprintf("%s (%d of %d)", source, i+1, len(d.queries))
			}
			failures = append(failures, Outcome{Source: source, Message: result.errorMessage})
		}
	}
	return addresses, failures
}
