package diagnostics

import (
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// WarnPredictedError returns the plan warning for an error that the apply is predicted to return.
func (s Subject) WarnPredictedError(err error) diag.Diagnostic {
	p := s.ExplainError(err)
	p.Detail += "\n\nIf that still holds at apply, the apply fails."
	return p.AsWarning()
}

// WarnEvictions returns a warning about the jobs whose allocations Nomad preempts.
func (s Subject) WarnEvictions(evictions []scheduler.Eviction) (diags diag.Diagnostics) {
	var evicted []string
	for _, e := range evictions {
		evicted = append(evicted, fmt.Sprintf("job %q in namespace %q on node %s", e.Job.Name, e.Job.Namespace, e.Node))
	}
	if len(evicted) > 0 {
		diags.Append(New("Change evicts other jobs", "", "To free resources for %s, Nomad stops allocations of lower priority: %s. "+
			"To keep them, free resources on those nodes, or lower the job's cpu, memory or priority.",
			s.FormatJob(), JoinNames(tfvalue.Distinct(evicted))).AsWarning())
	}
	return diags
}

// WarnReplacement returns the warning for a change of job, namespace or name that forces a replacement. A provider
// cannot distinguish a plan from its repetition during apply, so the text also explains the error with which Terraform
// stops there.
func (s Subject) WarnReplacement() diag.Diagnostic {
	return New("Change replaces the resource", "", "This destroys the %s %s and creates another, and no traffic is served in between. "+
		"If the saved plan showed its job, namespace or name as not yet known, Terraform stops here with \"inconsistent final plan\", "+
		"and nothing is written to it. Plan again.", s.Kind, s.Address).AsWarning()
}

// DescribeRestarts lists the services other than the subject that a change interrupts. nodeCounts has the number of
// nodes that run each group, and is nil if that is unknown.
func (s Subject) DescribeRestarts(restarts []ingress.Restart, job *jobspec.Job, nodeCounts map[string]int) *Problem {
	var groups, interrupted []string
	for _, r := range restarts {
		groups = append(groups, fmt.Sprintf("%q", r.Group))
		interrupted = append(interrupted, r.Services...)
		if r.IsUnmanaged {
			interrupted = append(interrupted, fmt.Sprintf("whatever else group %q serves", r.Group))
		}
	}
	attribute, nextStep := "group", "A service in a group of its own restarts no other."
	if s.Kind != Service {
		attribute, nextStep = "", "The job's update settings control the rollout's speed."
	}
	return New("Change restarts other services", attribute, "This change restarts Traefik in %s (group %s), and so "+
		"ends the open connections of: %s.\n\n%s %s", s.FormatJob(), JoinNames(groups), JoinNames(interrupted),
		describeDowntime(ingress.ListRollingRestarts(job, restarts), nodeCounts), nextStep)
}

// startupDuration is the approximate time on a node from the old Traefik's exit to the new one's first request.
const startupDuration = 10 * time.Second

// describeDowntime states how long restarts refuse new connections, and whether another node accepts them meanwhile.
func describeDowntime(rolls []ingress.RollingRestart, nodeCounts map[string]int) string {
	var drain time.Duration
	availability := "The other nodes serve meanwhile, if clients or a load balancer fail over to them."
	if nodeCounts == nil {
		availability = "Any other node serves meanwhile, if clients or a load balancer fail over to it."
	}
	for _, r := range rolls {
		drain = max(drain, r.DrainTimeout)
		switch n := nodeCounts[r.Group]; {
		case n == 1:
			availability = fmt.Sprintf("Group %q runs on one node, so no other serves meanwhile.", r.Group)
		case r.MaxParallel == 0 || n > 1 && r.MaxParallel >= n:
			availability = fmt.Sprintf("Group %q restarts on all its nodes at once, so no other serves meanwhile.", r.Group)
		}
	}
	return fmt.Sprintf("On each node it refuses new connections for up to about %s, while the old Traefik drains and the new one "+
		"starts. %s", tfvalue.FormatDuration(drain+startupDuration), availability)
}

// WarnRemovedNames returns a warning about names that a change removes from unmanaged configuration, and that tags may
// still reference.
func (s Subject) WarnRemovedNames(names []string) (diags diag.Diagnostics) {
	if len(names) > 0 {
		diags.Append(New("Tags may reference removed names", "", "This change removes %s from Traefik's files in %s. That Traefik "+
			"also has routers that the provider cannot read, such as those in tags, and one that uses such a name would stop "+
			"serving. Search the tags first, and give any such app a service of its own.", JoinNames(names), s.FormatJob()).AsWarning())
	}
	return diags
}

// WarnUnreadableParts returns a warning about the parts of a job that a change skips. Each element of parts is a
// sentence.
func (s Subject) WarnUnreadableParts(parts []string) (diags diag.Diagnostics) {
	if len(parts) > 0 {
		diags.Append(New("Part of the job cannot be read", "", "This change proceeds without these parts of %s:\n\n%s\n\nIf the job "+
			"was edited by hand, revert that with nomad job revert before you apply.", s.FormatJob(), joinLines(parts)).AsWarning())
	}
	return diags
}

// WarnIneligibleNodes returns a warning about the ineligible nodes, which a job write does not update.
func (s Subject) WarnIneligibleNodes(nodes []string) (diags diag.Diagnostics) {
	if len(nodes) > 0 {
		diags.Append(New("Node is ineligible", "", "A write to %s does not reach nodes that are not eligible: %s. Nomad 1.11 and later "+
			"stops all of the job there, and an older one leaves it running as it was. Remove them from the load balancer, or make them "+
			"eligible.", s.FormatJob(), JoinNames(nodes)).AsWarning())
	}
	return diags
}

// WarnIfStopped returns a refresh warning if job is stopped. An error would also block a destroy.
func (s Subject) WarnIfStopped(job *jobspec.Job) (diags diag.Diagnostics) {
	if jobspec.Deref(job.Stop) {
		diags.Append(s.ExplainError(ingress.ErrStopped).AsWarning())
	}
	return diags
}

// WarnSourceChange returns a warning that intentions must allow the new source, to, instead of from.
func WarnSourceChange(attribute, subject string, from, to types.String) diag.Diagnostic {
	newSource := to.String()
	if to.ValueString() == "" {
		newSource = "the pool's consul_service"
	}
	return New("Source in intentions changes", attribute, "After this change, Consul sees %s as %s, and no longer as %s. Allow the new "+
		"source in each destination's intentions first. Every service of a pool has the pool's identity.",
		subject, newSource, from).AsWarning()
}

// WarnStreamLimit returns a warning if the pool's read timeout terminates the streams of the gRPC service s.
func WarnStreamLimit(s ingress.Service) (diags diag.Diagnostics) {
	if s.StreamTimeout != 0 {
		diags.Append(New("Pool limits gRPC streams", "protocol", "Pool %q gives a client %s to send a request, and so ends a "+
			`client's stream or a bidirectional one after that. Set read_timeout = "0s" on the ingress_pool, which restarts it, `+
			"or choose a pool that has no limit.", s.Pool, tfvalue.FormatDuration(s.StreamTimeout)).AsWarning())
	}
	return diags
}
