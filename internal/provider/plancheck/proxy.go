package plancheck

import (
	"fmt"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// detectProxy returns [group.Envoy] or [group.Builtin], or "" if the proxy is unknown. It inspects job only if result
// has a property that the two proxies handle differently.
func detectProxy(job *jobspec.Job, s ingress.Service, result catalog.Result) string {
	switch {
	case job == nil || result.Target == s.Destination && result.Routing == nil && !isHTTPProtocol(result):
		return ""
	case ingress.UsesBuiltinProxy(job, s):
		return group.Builtin
	}
	return group.Envoy
}

// isHTTPProtocol reports whether the Envoy proxies at both ends parse the destination's connections as HTTP.
func isHTTPProtocol(result catalog.Result) bool {
	return result.Protocol != "" && result.Protocol != "tcp"
}

// listProxyProblems returns the problems that the sidecar proxy of s has with the destination's Consul config entries.
func listProxyProblems(s ingress.Service, result catalog.Result, proxy string, changed bool) (problems []*diagnostics.Problem) {
	addProblem := func(summary, attribute, format string, args ...any) {
		problems = append(problems, diagnostics.New(summary, attribute, format, args...))
	}
	name := s.Destination.Name
	if proxy == group.Builtin && result.Target != s.Destination {
		addProblem("Built-in proxy follows no redirect", "destination", "A service-resolver redirects %q to %s, but Consul's "+
			"built-in proxy resolves only the name. Set destination to the target, or run Envoy.",
			name, formatDestination(result.Target))
	}
	if proxy == group.Builtin && result.Routing != nil {
		addProblem("Built-in proxy ignores Consul's routing", "destination", "Consul routes %q by a %s, but its built-in proxy "+
			"sends every connection to any instance of that name. Run Envoy, or set destination to the service that should "+
			"receive the traffic.",
			name, strings.Join(result.Routing, " and a "))
	}

	protocolText := describeProtocol(result)
	switch {
	case s.Web.TLS == traefik.Passthrough:
		problems = append(problems, checkPassthrough(s, result)...)
	case proxy != group.Envoy || !isHTTPProtocol(result):
	case s.Protocol == traefik.TCP:
		addProblem(summaryProtocolMismatch, "protocol", `%s Envoy then reads each connection as HTTP, and closes any other. `+
			`Set Protocol = "tcp" in the destination's service-defaults, or, if it does use HTTP, protocol = "http" or "grpc" here.`,
			protocolText)
	case s.Protocol == traefik.GRPC && result.Protocol == "http":
		addProblem(summaryProtocolMismatch, "protocol", `%s Envoy then sends the backend HTTP/1.1, which gRPC cannot use. `+
			`Set Protocol = "grpc" in the destination's service-defaults.`, protocolText)
	case changed && !result.HasRequestTimeout: // Most routes have no long requests, so do not warn about an unchanged route.
		addProblem("Envoy times out long requests", "destination", "%s Envoy then ends each response after 15 seconds, including "+
			"downloads, event streams and gRPC streams. If the service has longer responses, set RequestTimeout in the destination's "+
			"service-resolver or service-router, and LocalRequestTimeoutMs in its service-defaults.", protocolText)
	}
	return problems
}

const summaryProtocolMismatch = "Consul's protocol does not match"

func describeProtocol(result catalog.Result) string {
	return fmt.Sprintf("Consul gives %q the protocol %s, in its service-defaults or in proxy-defaults.",
		result.Target.Name, result.Protocol)
}

// checkPassthrough returns a problem if s uses TLS passthrough and the destination has an HTTP protocol. It applies to
// every kind of source, because the backend's Envoy sidecar also parses the connection.
func checkPassthrough(s ingress.Service, result catalog.Result) []*diagnostics.Problem {
	if s.Web.TLS != traefik.Passthrough || !isHTTPProtocol(result) {
		return nil
	}
	return []*diagnostics.Problem{diagnostics.New(summaryProtocolMismatch, "tls", `%s Envoy then reads each connection as HTTP, `+
		`so TLS cannot pass through. Set Protocol = "tcp" in the destination's service-defaults, or let the pool terminate TLS `+
		`with tls = "terminate".`, describeProtocol(result))}
}
