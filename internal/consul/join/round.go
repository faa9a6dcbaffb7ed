package join

import (
	"maps"
	"slices"
)

// A roundResult is the result of one round.
type roundResult struct {
	joined           bool
	permanentFailure bool     // Every target failed permanently.
	onlySelf         bool     // The agent itself was the only target.
	warning          error    // set only if joined is true
	datacenters      []string // reached over the WAN
	outcomes         Outcomes // one for each target and each failed query
	failures         Outcomes // the failed outcomes, which are reported even if joined is true
}

// withFailure converts v to a failure with the given cause, for a join that the cluster does not confirm.
func (v roundResult) withFailure(cause Outcome) roundResult {
	return roundResult{permanentFailure: cause.permanent, outcomes: append(Outcomes{cause}, v.failures...)}
}

// evaluateRound evaluates a round from the membership after it. Consul accepted each target that is not in failures.
func evaluateRound(after membership, targets []target, failures map[Address]Outcome, discoveryFailures Outcomes) roundResult {
	v := roundResult{failures: slices.Clone(discoveryFailures), outcomes: slices.Clone(discoveryFailures)}
	datacenters := map[string]bool{}
	selfCount := 0
	for _, t := range targets {
		if failure, failed := failures[t.Address]; failed && (!failure.inconclusive || !after.hasAliveMember(t)) {
			v.outcomes = append(v.outcomes, failure)
			v.failures = append(v.failures, failure)
			continue
		}
		outcome := Outcome{Source: t.String(), Message: "joined"}
		peers, isSelf := after.findReached(t)
		for _, peer := range peers {
			datacenters[peer.datacenter] = true
		}
		switch {
		case isSelf:
			selfCount++
			outcome.Message = "this is the agent itself"
			if !after.isSelf(t) {
				outcome.Message += " under another address, or an agent with the same node name"
			}
		case len(peers) == 0:
			outcome.Message = "Consul accepted the join, but lists no other alive member at this address"
			v.failures = append(v.failures, outcome)
		}
		v.outcomes = append(v.outcomes, outcome)
	}

	// Servers of one datacenter join each other on the WAN automatically, so reaching one of them must not mask an
	// unreachable remote datacenter.
	if after.wan && (len(datacenters) > 1 || len(v.failures) > 0) {
		delete(datacenters, after.self.datacenter)
	}
	if after.wan {
		v.datacenters = slices.Sorted(maps.Keys(datacenters))
	}

	v.onlySelf = selfCount > 0 && selfCount == len(targets) && len(discoveryFailures) == 0
	// The server that all others join may lose the first election, so any leader is sufficient.
	v.joined = len(datacenters) > 0 || v.onlySelf && !after.wan && after.hasLeader
	v.permanentFailure = !v.joined && len(v.failures) > 0 && !slices.ContainsFunc(v.failures, func(o Outcome) bool { return !o.permanent })
	return v
}
