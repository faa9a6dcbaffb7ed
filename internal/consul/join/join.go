// Package join adds a Consul agent to a gossip pool and reads its membership status. A successful response to a join
// does not prove membership, so the package checks the agent's member list and then the cluster's catalog.
package join

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
)

var (
	// ErrNotJoined indicates that a join was attempted and failed.
	ErrNotJoined = errors.New("not joined")
	// ErrClusterMerge indicates that a join was not attempted because it could merge two clusters.
	ErrClusterMerge = errors.New("no target is a member of the agent's cluster")
)

// Request describes a join.
type Request struct {
	Addresses     []Address
	Queries       []Query
	WAN           bool
	AllowMerge    bool
	WaitForLeader bool
	RequiredNode  Node  // If its Name is set, an agent with another name is not joined.
	MaxAttempts   int64 // 0 retries until the context is done
	RetryInterval time.Duration
}

// Result describes the progress of a join. [Run] also fills it on failure.
type Result struct {
	Status
	Datacenters []string // reached over the WAN
	ClientsOnly bool     // The agent joined a pool that has no alive server.
	LogWatchErr error    // Why the agent's log could not be watched for a node name conflict.
	Outcomes    Outcomes // On success, the failed outcomes; otherwise the last outcome of every source.
}

// Run joins agent in rounds until it is a member, every target has failed permanently, request.MaxAttempts is reached,
// or ctx is done.
func Run(ctx context.Context, agent *client.Agent, request Request) (Result, error) {
	ctx, cancel := context.WithCancel(ctx) // Cancels a join request that is still pending on return.
	defer cancel()
	j := &joiner{Request: request, agent: agent, discovery: newDiscovery(request.Queries), rejected: map[Address]Outcome{}}
	retry := false
	_, err := backoff.Retry(ctx, func() (_ struct{}, err error) {
		if retry, err = j.advance(ctx); retry {
			return struct{}{}, ErrNotJoined
		}
		return struct{}{}, backoff.Permanent(err)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(j.RetryInterval)), backoff.WithMaxElapsedTime(0))
	if retry { // ctx is done, and err is its cause.
		return j.result, fmt.Errorf("%w after %s: %w", ErrNotJoined, formatRoundCount(j.roundCount), err)
	}
	return j.result, err
}

// advance runs one round and updates j.result. If retry is false, err is the final result of the join.
func (j *joiner) advance(ctx context.Context) (retry bool, err error) {
	j.roundCount++
	result, err := j.runRound(ctx)
	if IsUnreachable(err) || err != nil && ctx.Err() != nil {
		result.outcomes = Outcomes{{Source: "the agent", Message: err.Error()}}
		err = nil
	}
	// Keep the previous round's outcomes if ctx interrupted this round, because they are more informative.
	if ctx.Err() == nil || j.result.Outcomes == nil {
		j.result.Outcomes = result.outcomes
	}
	for _, o := range result.outcomes {
		tflog.Info(ctx, "Join round", map[string]any{"agent": j.agent.URL, "round": j.roundCount, "from": o.Source, "answer": o.Message})
	}

	switch {
	case errors.Is(err, errNoWAN):
		return false, fmt.Errorf("%w: %w", ErrNotJoined, err)
	case err != nil:
		return false, err
	case result.joined && j.WaitForLeader && errors.Is(result.warning, ErrNoLeader):
		// Continue regardless of MaxAttempts, because the missing servers may be among the targets.
		j.result.Outcomes = result.withFailure(errNoLeaderYet).outcomes
	case result.joined:
		j.result.Joined = true
		j.result.Warning = result.warning
		j.result.Datacenters = result.datacenters
		j.result.Outcomes = result.failures
		return false, nil
	case result.permanentFailure:
		return false, fmt.Errorf("%w, and a retry would not help", ErrNotJoined)
	case j.roundCount == j.MaxAttempts && ctx.Err() == nil:
		return false, fmt.Errorf("%w after %s", ErrNotJoined, formatRoundCount(j.roundCount))
	}
	return true, nil
}

var errNoLeaderYet = Outcome{Source: sourceCluster, Message: "the agent is a member, but there is no leader yet. Start and join " +
	"as many servers as bootstrap_expect names, or enough for a quorum."}

func formatRoundCount(n int64) string {
	if n == 1 {
		return "1 round"
	}
	return fmt.Sprintf("%d rounds", n)
}

// A joiner holds the state of one call to [Run].
type joiner struct {
	Request
	agent      *client.Agent
	discovery  *discovery
	rejected   map[Address]Outcome // targets that failed permanently
	pending    chan error          // receives the result of the agent's current join; nil if there is none
	roundCount int64
	result     Result
}

func (j *joiner) runRound(ctx context.Context) (roundResult, error) {
	before, err := readMembership(ctx, j.agent, j.WAN)
	if before.self.name != "" {
		j.result.Node = before.self.toNode()
		if j.RequiredNode.Name != "" && !j.RequiredNode.HasSameName(j.result.Node) {
			return roundResult{}, ErrNodeMismatch
		}
	}
	if err != nil {
		return roundResult{}, err
	}
	addresses, discoveryFailures := j.discovery.runRound(ctx, j.Addresses)
	if len(addresses) == 0 {
		return roundResult{outcomes: discoveryFailures}, nil
	}
	targets := resolveTargets(ctx, addresses, before.self.address.Port())

	if !j.AllowMerge && before.couldMergeClusters(targets) {
		if leaderExists, err := hasLeader(ctx, j.agent, before); err != nil {
			return roundResult{}, err
		} else if leaderExists {
			return rejectMerge(targets, discoveryFailures)
		}
	}

	return j.joinTargets(ctx, before, targets, discoveryFailures)
}

// joinTargets tries targets and evaluates the result. before is the membership at the start of the round.
func (j *joiner) joinTargets(ctx context.Context, before membership, targets []target, discoveryFailures Outcomes) (roundResult, error) {
	watchCtx, stop := context.WithCancel(ctx)
	defer stop()
	checkNameConflict, watchErr := watchNameConflict(watchCtx, j.agent)
	j.result.LogWatchErr = watchErr
	a := attempt{joiner: j, targets: targets, failures: map[Address]Outcome{}}
	if err := a.run(ctx, before); err != nil {
		return roundResult{}, err
	}
	if err := checkNameConflict(a.acceptedCount); err != nil {
		return roundResult{}.withFailure(newNameConflictOutcome(err)), nil
	}
	after := before
	var err error
	if a.acceptedCount > 0 || a.isMember {
		if after, err = readMembership(ctx, j.agent, j.WAN); err != nil {
			return roundResult{}, err
		}
	}
	v := evaluateRound(after, targets, a.failures, discoveryFailures)
	j.result.ClientsOnly = v.joined && !after.hasAliveServer()
	if v.joined && !j.WAN {
		if v.warning, err = confirmMembership(ctx, j.agent); err != nil {
			if cause, ok := errors.AsType[Outcome](err); ok {
				return v.withFailure(cause), nil
			}
			return roundResult{}, err
		}
	}
	// Retry if a host name or a query may still yield other targets, or if the agent is a server that may become the
	// leader.
	if v.onlySelf && !v.joined && (j.WAN || !after.self.server) && j.hasOnlyIPAddresses() {
		v.permanentFailure = true
	}
	return v, nil
}

// hasOnlyIPAddresses reports whether r has no host names or queries, so that every round has the same targets.
func (r Request) hasOnlyIPAddresses() bool {
	return len(r.Queries) == 0 && !slices.ContainsFunc(r.Addresses, func(a Address) bool {
		_, err := netip.ParseAddr(a.Host)
		return err != nil
	})
}

func rejectMerge(targets []target, discoveryFailures Outcomes) (roundResult, error) {
	v := roundResult{outcomes: discoveryFailures}
	for _, t := range targets {
		message := "skipped: not another member of the agent's cluster"
		if len(t.endpoints) == 0 {
			message = "skipped: does not resolve where Terraform runs, so its membership is unknown"
		}
		v.outcomes = append(v.outcomes, Outcome{Source: t.String(), Message: message})
	}
	// Retry, because a failed query may later return a member.
	if len(discoveryFailures) > 0 {
		return v, nil
	}
	return v, ErrClusterMerge
}
