package diagnostics

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// DescribePlacementFailure describes why the scheduler cannot place the allocations of a change.
func (s Subject) DescribePlacementFailure(e *scheduler.PlacementError) *Problem {
	switch {
	case len(e.ExhaustedNodes) > 0:
		return New("Node is full", "", "In %s, %s. These nodes have insufficient resources: %s. Free resources there, lower cpu and "+
			"memory, or exclude the nodes with constraints.", s.FormatJob(), e, JoinNames(e.ExhaustedNodes))
	case e.Exhausted:
		return New("Node is full", "", "In %s, %s. Free resources on the nodes, or lower cpu and memory.", s.FormatJob(), e)
	}
	return New("No node can run the change", "", "In %s, %s. Check the job's datacenters, node_pool and "+
		"constraints, and the drivers.", s.FormatJob(), e)
}

func (s Subject) explainRollout(err error) *Problem {
	if e, ok := errors.AsType[*scheduler.PlacementError](err); ok {
		p := s.DescribePlacementFailure(e)
		p.Detail += " To write the change anyway, for example for nodes that will join later, set wait = false."
		return p
	}
	if e, ok := errors.AsType[*store.WriteDeferredError](err); ok {
		return New("Write was deferred", "", "Nothing was written to %s, since a write could have restarted its "+
			"other groups: %s. Apply again once that has passed, or increase timeouts.", s.FormatJob(), e)
	}
	const summary = "Change did not become ready"
	if errors.Is(err, scheduler.ErrRemovedExternally) {
		return New(summary, "", "While waiting on %s: %s. Plan again.", s.FormatJob(), err)
	}
	e, ok := errors.AsType[*rollout.NotReadyError](err)
	if !ok {
		return nil
	}
	report := e.Report + formatSidecarAdvice(e) + formatStartupAdvice(e)
	switch advice := s.FormatPoolAdvice(e.Causes); {
	case e.Cause == nil:
		return New(summary, "", "A task of %s keeps failing.\n\n%s\n\nFix the cause, and apply again. "+
			"nomad alloc logs shows the task's output.", s.FormatJob(), report)
	case advice != "" && !errors.Is(e.Cause, context.Canceled):
		return New(summary, "", "In %s, %s.\n\n%s\n\n%s", s.FormatJob(), e.Cause, report, advice)
	case errors.Is(e.Cause, rollout.ErrRoutesRejected) && slices.Contains(e.Causes, pool.CauseDynamicConfig):
		return New(summary, "", "In %s, a node rejects a pool's dynamic_config, and keeps the last one that it accepted.\n\n%s\n\n"+
			"Each *** is a redacted value, which may be a secret. Fix the reported error, and apply again.", s.FormatJob(), report)
	case errors.Is(e.Cause, rollout.ErrRoutesRejected) && s.Kind == Service && strings.Contains(report, "middleware"):
		return New(summary, "middlewares", "In %s, %s.\n\n%s\n\nA name that ends in @file must be under http.middlewares in the pool's "+
			"dynamic_config, and any other in the tags of an app that the pool serves. If this run adds it to the pool, refer to the "+
			"pool as ingress_pool.<label>.name, so that Terraform updates it first.", s.FormatJob(), e.Cause, report)
	case errors.Is(e.Cause, rollout.ErrRoutesRejected):
		return New(summary, "", "In %s, %s.\n\n%s\n\nFix the cause, and apply again. nomad alloc logs shows the tasks' output.",
			s.FormatJob(), e.Cause, report)
	case errors.Is(e.Cause, apply.ErrRemovalNotLoaded):
		return New("A node still serves what was removed", "", "These allocations of %s had stopped loading changes before this "+
			"one.\n\n%s\n\nFix the cause there, or replace them with nomad alloc stop.", s.FormatJob(), e.Report)
	case errors.Is(e.Cause, context.Canceled):
		return New(summary, "", "The wait on %s was interrupted.\n\n%s\n\nApply again.", s.FormatJob(), e.Report)
	}
	return New(summary, "", "While waiting on %s, %s.\n\n%s\n\nFix the cause, or increase timeouts.",
		s.FormatJob(), e.Cause, report)
}

// WarnUnhealthyAllocations returns a warning about the allocations that the readiness wait skipped as already
// unhealthy.
func (s Subject) WarnUnhealthyAllocations(allocations []rollout.UnhealthyAllocation) (diags diag.Diagnostics) {
	var nodes, reports []string
	for _, a := range allocations {
		nodes = append(nodes, a.Node)
		reports = append(reports, a.Report)
	}
	if nodes != nil {
		diags.Append(New("An unhealthy node has not loaded the change", "", "The change to %s serves, but not on %s, which failed "+
			"checks before it.\n\n%s\n\nA node loads the change when it recovers, and until then serves its older routes, if any. "+
			"Nomad restarts a Traefik that hangs. For any other cause, nomad alloc status shows more.",
			s.FormatJob(), JoinNames(tfvalue.Distinct(nodes)), joinLines(tfvalue.Distinct(reports))).AsWarning())
	}
	return diags
}

// formatSidecarAdvice returns a paragraph on the requirements of a sidecar that crashes or fails its check, or "".
func formatSidecarAdvice(e *rollout.NotReadyError) string {
	if slices.ContainsFunc(e.FailedChecks, group.IsSidecarCheck) {
		return "\n\nConsul cannot connect to the sidecar's own port. In an imported job, the sidecar is a copy of the unmanaged one, " +
			"which then fails in the same way. Consul's built-in proxy cannot open that port in a bridge network, and needs " +
			"disable_default_tcp_check = true in the unmanaged sidecar_service. For Envoy, read its log with nomad alloc logs."
	}
	for _, c := range e.Crashes {
		if group.IsManagedBuiltinProxy(c.Group, c.Task) {
			return "\n\nThe built-in proxy needs Consul's HTTP API on port 8500 of the node's own address, without TLS. From a bridge " +
				"network it cannot reach an agent that listens only on loopback, so add that address to the agent's client_addr."
		}
	}
	return ""
}

// startFailures lists the known startup errors of a pool's Traefik. The log may hold secrets, so a diagnostic
// quotes only a pattern's capture groups.
var startFailures = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{
		regexp.MustCompile(`listen tcp (\S+): bind: address already in use`),
		"Traefik cannot listen on $1, since a process outside Nomad is bound to that port. ss -ltnp on the node identifies it. " +
			"Stop that process, or give the pool another port.",
	},
	{
		regexp.MustCompile(`listen tcp (\S+): bind: permission denied`),
		"Traefik may not listen on $1, since a port below 1024 needs the capability NET_BIND_SERVICE. Add it to traefik.driver_config's " +
			"cap_add, set net.ipv4.ip_unprivileged_port_start on the nodes, or give the pool a higher port.",
	},
	{
		regexp.MustCompile(`field not found, node: asDefault`),
		"The job runs Traefik 2, and a pool needs Traefik 3. Give its ingress_job a newer traefik.image or traefik.command.",
	},
	{
		regexp.MustCompile(`(?:Plugins are disabled|plugin: failed|failed to (?:create|load|set up) plugin)[^\n]*?` +
			`((?:[\w-]+\.)+[a-z]+(?:/[\w.-]*\w)+)`),
		"Traefik cannot load the plugin $1, and so disables all plugins, including the one that serves the pool. Fix or remove it in " +
			"the job's traefik.static_config.",
	},
}

// formatStartupAdvice returns a paragraph on why a pool's Traefik fails to start, or "".
func formatStartupAdvice(e *rollout.NotReadyError) string {
	if e.TaskLogErr != nil {
		return fmt.Sprintf("\n\nTraefik's log contains the cause, but cannot be read: %s. The usual causes are another process "+
			"bound to one of the pool's ports, a port below 1024 that the task may not bind, and Traefik 2.", e.TaskLogErr)
	}
	for _, failure := range startFailures {
		if match := failure.pattern.FindString(e.TaskLog); match != "" {
			return "\n\n" + failure.pattern.ReplaceAllString(match, failure.advice)
		}
	}
	return ""
}
