package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	maxReportEntries = 3
	maxEventsPerTask = 5
)

// format returns one sentence about b, followed by recent task events if they can explain b.reason.
func (b blocker) format() string {
	if b.reason == reasonTooFewAllocations {
		return fmt.Sprintf("Group %q has %d allocations of the new version, and needs %d.", *b.group.Name, b.currentCount, b.desiredCount)
	}
	a := b.allocation
	text := fmt.Sprintf("Allocation %.8s of group %q on node %s %s.", a.ID, a.TaskGroup, a.NodeName, b.formatReason())
	switch b.reason {
	case reasonRoutesRejected, reasonRoutesPending, reasonStopping, reasonNotStopped, reasonOutdated:
		return text
	default:
		return text + formatEvents(b.group, a)
	}
}

// formatReason returns the predicate of a sentence whose subject is b.allocation.
func (b blocker) formatReason() string {
	switch b.reason {
	case reasonAllocationFailed:
		return "has failed"
	case reasonCrashLoop:
		return "keeps restarting"
	case reasonRoutesRejected, reasonRoutesPending:
		return b.routes.Reason
	case reasonStatusUnreadable:
		return fmt.Sprintf("has a status file that cannot be read: %s", b.readErr)
	case reasonStarting:
		return "is starting"
	case reasonStopping:
		return "is stopping, and still holds its ports"
	case reasonNotStopped:
		return "has not stopped"
	case reasonChecksUnreliable:
		return fmt.Sprintf("has checks whose status cannot be read from Consul: %s", b.readErr)
	case reasonCheckFailing:
		return fmt.Sprintf("does not pass the check %q", b.checkName)
	case reasonChecksIncomplete:
		return fmt.Sprintf("does not pass all checks of %q", b.serviceName)
	case reasonChecksLost:
		return "no longer has checks registered in Consul"
	case reasonUptimeTooShort:
		return "has not been running for " + b.minUptime.String()
	case reasonOutdated:
		return "still runs an older version"
	case reasonNone, reasonTooFewAllocations:
	}
	return "is not ready"
}

// formatBlockers returns one entry for each blocker, ordered by descending state.
func formatBlockers(blockers []blocker) (entries []string) {
	byState := func(a, b blocker) int { return cmp.Compare(b.reason.state(), a.reason.state()) }
	for _, b := range slices.SortedStableFunc(slices.Values(blockers), byState) {
		entries = append(entries, b.format())
	}
	return entries
}

func formatExemptions(exemptions []exemption) (unhealthy []UnhealthyAllocation) {
	for _, e := range exemptions {
		unhealthy = append(unhealthy, UnhealthyAllocation{Node: e.allocation.NodeName, Report: e.format(), Serving: e.serving})
	}
	return unhealthy
}

// formatEvents returns the last maxEventsPerTask events of each task of a as indented lines, with secrets redacted.
func formatEvents(g *api.TaskGroup, a *scheduler.Allocation) string {
	var text strings.Builder
	secrets := collectConfigSecrets(g)
	for _, task := range slices.Sorted(maps.Keys(a.TaskStates)) {
		events := a.TaskStates[task].Events
		for _, e := range events[max(0, len(events)-maxEventsPerTask):] {
			message := protocol.Redact(cmp.Or(e.DisplayMessage, e.Message), secrets)
			fmt.Fprintf(&text, "\n  %s: %s: %s", task, e.Type, strings.Join(strings.Fields(message), " "))
		}
	}
	return text.String()
}

// joinReport joins the first maxReportEntries entries with newlines, and appends the number of omitted entries.
func joinReport(entries []string) string {
	if omittedCount := len(entries) - maxReportEntries; omittedCount > 0 {
		entries = append(entries[:maxReportEntries:maxReportEntries], fmt.Sprintf("And %d more.", omittedCount))
	}
	return strings.Join(entries, "\n")
}
