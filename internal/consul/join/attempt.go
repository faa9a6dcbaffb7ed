package join

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
)

// A probeResult is how a gossip port responds to a connection from this machine. The constants are ordered from best to
// worst. The agent may observe a different result.
type probeResult int

const (
	probeAccepted probeResult = iota
	probeRefused
	probeTimedOut
)

// probeTimeout allows two intercontinental round trips.
const probeTimeout = 750 * time.Millisecond

var errJoinTimeout = errors.New("timed out")

// probeEndpoint connects to endpoint and half-closes without sending data. An agent then closes too, and logs no error.
func probeEndpoint(ctx context.Context, endpoint netip.AddrPort) probeResult {
	deadline := time.Now().Add(probeTimeout)
	conn, err := (&net.Dialer{Deadline: deadline}).DialTCP(ctx, "tcp", netip.AddrPort{}, endpoint)
	if err == nil {
		defer conn.Close()
		if err = errors.Join(conn.SetDeadline(deadline), conn.CloseWrite()); err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		return probeAccepted
	case time.Now().Before(deadline):
		return probeRefused
	}
	return probeTimedOut
}

// sortByProbeResult returns a copy of targets sorted by their worst probe result, because a join tries every endpoint
// of a name.
func sortByProbeResult(ctx context.Context, targets []target) []target {
	targets = slices.Clone(targets)
	var mu sync.Mutex
	var wg sync.WaitGroup
	for i, t := range targets {
		if len(t.endpoints) == 0 {
			targets[i].probeResult = probeRefused
		}
		for _, endpoint := range t.endpoints {
			wg.Go(func() {
				r := probeEndpoint(ctx, endpoint)
				mu.Lock()
				defer mu.Unlock()
				targets[i].probeResult = max(targets[i].probeResult, r)
			})
		}
	}
	wg.Wait()
	slices.SortStableFunc(targets, func(a, b target) int { return cmp.Compare(a.probeResult, b.probeResult) })
	return targets
}

// An attempt is one round's pass over the targets. An agent serializes joins, takes ten seconds for an unresponsive
// address, and completes a join even if the caller disconnects. So an attempt requests one join at a time, starting
// with the responsive targets.
type attempt struct {
	*joiner
	targets          []target
	failures         map[Address]Outcome
	acceptedCount    int  // number of joins for which Consul returned success
	isMember         bool // A target other than the agent itself was reached.
	skipUnresponsive bool // Skip the remaining targets whose probe timed out.
}

// run tries each target that has not failed permanently. It continues after the first success, because servers that
// each stopped there could form two partitions.
func (a *attempt) run(ctx context.Context, before membership) error {
	for _, t := range sortByProbeResult(ctx, a.targets) {
		if outcome, ok := a.rejected[t.Address]; ok {
			a.failures[t.Address] = outcome
			continue
		}
		err := errJoinTimeout
		if ctx.Err() == nil && (t.probeResult != probeTimedOut || !a.skipUnresponsive) {
			err = a.tryJoin(ctx, t)
		}
		switch {
		case err == nil:
			a.acceptedCount++
			if !before.isSelf(t) {
				// The probe agrees with the agent's result, so skip the unresponsive targets, which take ten seconds
				// each.
				a.isMember = true
				a.skipUnresponsive = a.skipUnresponsive || t.probeResult == probeAccepted
			}
		case errors.Is(err, errJoinTimeout), ctx.Err() != nil:
			outcome := newFailureOutcome(t.Address, errJoinTimeout)
			outcome.inconclusive = true
			a.failures[t.Address] = outcome
			a.skipUnresponsive = true
		case client.StatusCode(err) == http.StatusInternalServerError, IsUnreachable(err):
			outcome := newFailureOutcome(t.Address, err)
			// The target may start and become a member while the others are tried.
			outcome.inconclusive = !outcome.permanent && !before.hasAliveMember(t)
			a.failures[t.Address] = outcome
			if outcome.permanent {
				a.rejected[t.Address] = outcome
			}
		default:
			return err
		}
	}
	return nil
}

// tryJoin requests a join to t, after the agent has finished any abandoned join.
func (a *attempt) tryJoin(ctx context.Context, t target) error {
	gracePeriod := getStragglerTimeout(ctx)
	if t.probeResult == probeTimedOut {
		gracePeriod = min(gracePeriod, probeTimeout)
	}
	if a.pending != nil {
		if _, err := a.awaitPending(ctx, gracePeriod); err != nil {
			return err
		}
	}
	done := make(chan error, 1)
	a.pending = done
	go func() { done <- joinAddress(ctx, a.agent, t.Address, a.WAN) }()
	joinErr, err := a.awaitPending(ctx, gracePeriod)
	return cmp.Or(err, joinErr)
}

// awaitPending returns the result of the pending join as joinErr. It times out after gracePeriod if the agent is a
// member, which it may become during the wait through another address of a name, or because a target joined it.
func (a *attempt) awaitPending(ctx context.Context, gracePeriod time.Duration) (joinErr, err error) {
	for start := time.Now(); !a.isMember || time.Since(start) < gracePeriod; {
		select {
		case joinErr = <-a.pending:
			a.pending = nil
			return joinErr, nil
		case <-time.After(pollInterval):
		}
		if !a.isMember {
			v, err := readMembership(ctx, a.agent, a.WAN)
			if err != nil {
				return nil, err
			}
			a.isMember = slices.ContainsFunc(a.targets, v.hasAliveMember)
		}
	}
	return nil, errJoinTimeout
}
