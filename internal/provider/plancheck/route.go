package plancheck

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// CheckRoute reports how Consul would handle the connections of service s, which has a sidecar. job may be nil, and
// s.ConsulService is empty if it is unknown. It returns an error only if changed is true.
func (c *Checker) CheckRoute(ctx context.Context, job *jobspec.Job, s ingress.Service, changed bool) diag.Diagnostics {
	connection := catalog.Connection{Source: s.ConsulService, To: s.Destination}
	result, diags := c.evaluateConnection(ctx, connection, changed)
	problems := listRouteProblems(connection, result, "destination", "Until that changes, the port closes every connection.")
	for _, p := range append(problems, listProxyProblems(s, result, detectProxy(job, s, result), changed)...) {
		diags.Append(p.AsWarning())
	}
	return diags
}

// evaluateConnection evaluates connection in Consul. If the evaluation fails, the diagnostics report the cause.
func (c *Checker) evaluateConnection(
	ctx context.Context, connection catalog.Connection, changed bool,
) (catalog.Result, diag.Diagnostics) {
	result := c.mesh.Evaluate(ctx, connection)
	if errors.Is(result.Err, catalog.ErrDisabled) {
		return result, diag.Diagnostics{diagnostics.New("Service mesh is turned off", "", "Consul's servers have "+
			"connect.enabled = false, so no sidecar or pool gets a certificate, and the route would serve nothing. "+
			"Set connect { enabled = true } on each server, and restart them.").AsErrorIf(changed)}
	}
	return result, c.WarnConsulUnchecked(ctx, result.Err, changed)
}

// Diagnostic summaries used for both Consul's catalog and Nomad's registry.
const (
	summaryNotFound    = "Destination not found"
	summaryTagNotFound = "No instance has the tag"
)

// listRouteProblems converts result to problems. effect is a sentence that describes the impact of a fault on the
// route.
func listRouteProblems(c catalog.Connection, result catalog.Result, attribute, effect string) (problems []*diagnostics.Problem) {
	addProblem := func(summary, format string, args ...any) {
		problems = append(problems, diagnostics.New(summary, attribute, format, args...))
	}
	target := formatDestination(result.Target)
	if result.Target != c.To {
		target += fmt.Sprintf(" (the target of the alias %q)", c.To.Name)
	}

	switch {
	case isAddress(c.To.Name) && (result.Fault == catalog.FaultNotRegistered || result.Err != nil):
		addProblem("Destination is an address", "A destination is the name of a service, and %s is an address. %s To reach a fixed "+
			"address, list it in destination_addresses, in a pool with direct = true.", target, effect)
	case result.Fault == catalog.FaultNotRegistered:
		advice := `Check the spelling, unless it is not deployed yet. For a service that Nomad registers itself, set ` +
			`discovery = "nomad", in a pool with direct = true.`
		if result.SimilarName != "" {
			advice = fmt.Sprintf("Did you mean %q?", result.SimilarName)
		}
		addProblem(summaryNotFound, "Consul has no service %s. %s %s", target, effect, advice)
	case result.Fault == catalog.FaultNoSidecar:
		addProblem("Destination is not in the mesh", "Consul has the service %s, but no instance of it has a sidecar. %s Give it a "+
			`connect block with a sidecar_service. To reach it outside the mesh, set discovery = "consul", `+
			`in a pool with direct = true.`, target, effect)
	case result.Fault == catalog.FaultTagNotFound:
		addProblem(summaryTagNotFound, "No instance of %s has the tag %q in Consul. %s Check its spelling and its letter case.",
			target, c.Tag, effect)
	case result.Fault == catalog.FaultUnhealthy:
		addProblem("Destination has no healthy instance", "No instance of %s passes its checks in Consul. %s", target, effect)
	}
	// A name that appears in neither the catalog nor an intention may be a typo, so do not suggest an intention for it.
	if result.IsDenied() && c.Source != "" && (result.Fault != catalog.FaultNotRegistered || result.Sources != nil) {
		problems = append(problems, newIntentionDeniedProblem(c.Source, target, result, attribute))
	}
	return problems
}

// isAddress reports whether a destination is an IP address, a URL or a host with a port.
func isAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil || strings.Contains(name, ":")
}

// newIntentionDeniedProblem returns the problem for an intention that denies source. It includes the config entry that
// would allow source.
func newIntentionDeniedProblem(source, target string, result catalog.Result, attribute string) *diagnostics.Problem {
	return diagnostics.New("Intention denies the connection", attribute, "Consul would deny connections from %q to %s. "+
		"Unless this run is about to allow them, %s", source, target, formatIntentionAdvice(source, result))
}

// formatDestination formats d for use in a diagnostic.
func formatDestination(d jobspec.Destination) string {
	parts := []string{fmt.Sprintf("%q", d.Name)}
	for _, part := range [][2]string{
		{"in namespace", d.Namespace}, {"in partition", d.Partition}, {"in datacenter", d.Datacenter}, {"of peer", d.Peer},
	} {
		if part[1] != "" {
			parts = append(parts, fmt.Sprintf("%s %q", part[0], part[1]))
		}
	}
	return strings.Join(parts, " ")
}

// formatIntentionAdvice returns instructions for allowing source. It suggests a complete service-intentions entry only
// if none exists: Consul stores one entry per destination, so a second would overwrite the sources of the first.
func formatIntentionAdvice(source string, result catalog.Result) string {
	allow := fmt.Sprintf(`{ Name = %q, Action = "allow" }`, source)
	switch {
	case slices.Contains(result.Sources, source):
		return fmt.Sprintf("change that source in the service-intentions entry %q to:\n\n  %s", result.Target.Name, allow)
	case result.Sources != nil:
		return fmt.Sprintf("add this to the Sources of the service-intentions entry %q:\n\n  %s\n\nKeep the sources that it has: %s. "+
			"A second entry of that name would erase them.", result.Target.Name, allow, diagnostics.JoinNames(result.Sources))
	}
	return fmt.Sprintf(`give the destination its intentions:

  resource "consul_config_entry" "intentions" {
    kind        = "service-intentions"
    name        = %q
    config_json = jsonencode({
      Sources = [%s]
    })
  }`, result.Target.Name, allow)
}

// CheckNewSource warns about each destination that would deny p under its new Consul service name. The pool's services,
// which may be in other workspaces, have no planned change and so do not report it.
func (c *Checker) CheckNewSource(ctx context.Context, p pool.Pool) (diags diag.Diagnostics) {
	for _, s := range p.Services {
		for _, connection := range ListConnections(p.ConsulService, s.Destination, s.Backend, p.Direct) {
			result := c.mesh.Evaluate(ctx, connection)
			if diags.Append(c.WarnConsulUnchecked(ctx, result.Err, true)...); result.IsDenied() {
				problem := newIntentionDeniedProblem(p.ConsulService, formatDestination(result.Target), result, "consul_service")
				diags.Append(problem.AsWarning())
			}
		}
	}
	return diags
}
