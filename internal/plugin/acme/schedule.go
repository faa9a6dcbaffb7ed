package acme

import (
	"fmt"
	"sort"
)

// MaxConcurrentOrders limits the orders in progress, each of which is a process. Retries get half, since an order that fails
// can take until its timeout.
const MaxConcurrentOrders = 4

// maxSleep bounds the time between two decisions, because requests and budgets expire too.
const maxSleep = minute

// State is the input of [Decide].
type State struct {
	Settings      Settings
	SettingsIndex uint64
	// Requested is the result of [MergeRequests]. Records is indexed by name.
	Requested map[string]bool
	Records   map[string]Record
	// Running has the names that this issuer is ordering, each with whether that is a retry.
	Running map[string]bool
	// IsRegistered is true once the account exists. Until then one order runs at a time, since each would create it.
	IsRegistered bool
}

// A Decision is what an issuer does next.
type Decision struct {
	// Order and Delete have names.
	Order, Delete []string
	// Postponed has the reason for each name that is due, and that a limit excludes.
	Postponed map[string]string
	// WakeAt is when to decide again if nothing changes.
	WakeAt int64
}

// A candidate is a name that is due.
type candidate struct {
	record               Record
	isStored, isExternal bool
}

// formatRank returns a key that sorts candidates by urgency: those with fewer failures, renewals, services, and then the rest.
func formatRank(c candidate) string {
	return fmt.Sprintf("%05d %t %t %s", c.record.FailureCount, c.record.NotAfter == 0, c.isExternal, c.record.Name)
}

// Decide returns the orders to start and the records to delete at now. It never orders a name that is not requested.
func Decide(s State, now int64) Decision {
	d := Decision{Postponed: map[string]string{}, WakeAt: now + maxSleep}
	for name, r := range s.Records {
		_, isRequested := s.Requested[name]
		_, isRunning := s.Running[name]
		if !isRequested && !isRunning && getDeletionTime(r) <= now {
			d.Delete = append(d.Delete, name)
		}
	}
	sort.Strings(d.Delete)

	freeSlots := MaxConcurrentOrders - len(s.Running)
	if !s.IsRegistered {
		freeSlots = 1 - len(s.Running)
	}
	freeRetrySlots := MaxConcurrentOrders / 2
	for _, isRetry := range s.Running {
		if isRetry {
			freeRetrySlots--
		}
	}
	b := newBudget(s.Settings, s.Records, now)
	for _, c := range listDue(s, now, &d) {
		isRetry := c.record.FailureCount > 0
		if freeSlots <= 0 || (isRetry && freeRetrySlots <= 0) {
			break
		}
		if reason := b.spend(c); reason != "" {
			d.Postponed[c.record.Name] = reason
			continue
		}
		d.Order = append(d.Order, c.record.Name)
		freeSlots--
		if isRetry {
			freeRetrySlots--
		}
	}
	return d
}

// listDue returns the names that are due, the most urgent first. It lowers d.WakeAt to when the next of the others is.
func listDue(s State, now int64, d *Decision) []candidate {
	profile := ComputeProfile(s.Settings)
	byRank := map[string]candidate{}
	ranks := []string{}
	for name, isExternal := range s.Requested {
		if _, isRunning := s.Running[name]; isRunning {
			continue
		}
		r, isStored := s.Records[name]
		c := candidate{record: Record{Name: name}, isStored: isStored, isExternal: isExternal}
		if isStored {
			c.record = r
		}
		due := GetDueTime(c.record, profile, s.SettingsIndex)
		if due <= now {
			rank := formatRank(c)
			byRank[rank] = c
			ranks = append(ranks, rank)
		} else if due < d.WakeAt {
			d.WakeAt = due
		}
	}
	sort.Strings(ranks)
	candidates := []candidate{}
	for _, rank := range ranks {
		candidates = append(candidates, byRank[rank])
	}
	return candidates
}
