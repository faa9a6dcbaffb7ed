package pool

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

// StaticConfigError reports that an entrypoint of static_config conflicts with the pool's other settings, or with a service.
type StaticConfigError struct {
	EntryPoint string
	// Problem is the predicate of a sentence whose subject is the entrypoint. NextStep is a sentence.
	Problem, NextStep string
}

func (e *StaticConfigError) Error() string { return "the entrypoint " + e.EntryPoint + " " + e.Problem }

// findEntryPointName returns the name that entrypoints or static_config gives a port, or "".
func (s Spec) findEntryPointName(port int, isUDP bool) string {
	if name := s.Static.FindEntryPoint(port, isUDP).Name; name != "" || isUDP {
		return name
	}
	return s.FindEntryPointName(port)
}

// listDeclaredPorts returns the ports of the UDP or the TCP entrypoints of static_config.
func (s Spec) listDeclaredPorts(isUDP bool) (ports []int) {
	for _, e := range s.Static.EntryPoints {
		if e.IsUDP == isUDP {
			ports = append(ports, e.Port)
		}
	}
	return ports
}

var redirectPortPattern = regexp.MustCompile(`^:\d+$`)

// checkStaticConfig rejects an entrypoint with which Traefik would not start, or would not serve the shared ports.
func (s Spec) checkStaticConfig() error {
	for _, e := range s.Static.EntryPoints {
		if problem, nextStep := s.findEntryPointProblem(e); problem != "" {
			return &StaticConfigError{EntryPoint: e.Name, Problem: problem, NextStep: nextStep}
		}
	}
	return nil
}

func (s Spec) findEntryPointProblem(e traefik.DeclaredEntryPoint) (problem, nextStep string) {
	if err := validation.CheckEntryPointName(e.Name); err != nil {
		return "has an invalid name: " + err.Error(), "Rename it."
	}
	if other := s.Static.FindEntryPoint(e.Port, e.IsUDP).Name; other != e.Name {
		return fmt.Sprintf("has the port of %s, and Traefik allows one entrypoint per port", other), "Give it another port."
	}
	for _, name := range slices.Sorted(maps.Keys(s.EntryPoints)) {
		if isSamePort := s.EntryPoints[name] == e.Port && !e.IsUDP; isSamePort || strings.EqualFold(name, e.Name) {
			return "has the name or the port of " + name + " in entrypoints", "Remove " + name + " from entrypoints."
		}
	}
	hasTarget := redirectPortPattern.MatchString(e.RedirectTo) || s.EntryPoints[e.RedirectTo] != 0 ||
		slices.ContainsFunc(s.Static.EntryPoints, func(other traefik.DeclaredEntryPoint) bool { return other.Name == e.RedirectTo })
	switch {
	case e.IsUDP:
	case e.Port == s.HealthPort || e.Port == s.DashboardPort:
		return "has the pool's health_port or dashboard_port", "Give it another port."
	case e.HasHTTP3 && slices.Contains(s.listUDPPorts(), e.Port):
		return fmt.Sprintf("has http3, which needs UDP port %d, and the pool has another use for that", e.Port),
			"Remove http3, or the other UDP port."
	case e.RedirectTo != "" && !hasTarget:
		return "redirects to an entrypoint that the pool does not have", `Set to to an entrypoint's name, or to a port such as ":443".`
	case e.Port == s.HTTPPort && e.TLSOptions != "":
		return "has http.tls on http_port, so no service, redirect or ACME challenge could be reached by plain HTTP",
			"Remove http.tls, or make its port the https_port."
	case e.Port == s.HTTPSPort && e.TLSOptions != "" && e.RedirectTo != "":
		return "has http.tls and http.redirections on https_port, so it would redirect the requests of services",
			"Remove http.redirections, or choose another https_port."
	}
	return "", ""
}

// CheckReachable rejects a service whose requests an entrypoint of static_config would redirect.
func (s Spec) CheckReachable(service traefik.Route) error {
	http := s.Static.FindEntryPoint(s.HTTPPort, false)
	if service.TLS != traefik.NoTLS || !slices.ContainsFunc(service.Hosts, http.RedirectsServices) {
		return nil
	}
	return &StaticConfigError{
		EntryPoint: http.Name,
		Problem:    fmt.Sprintf(`redirects the requests on http_port, so service %q with tls = "none" is unreachable`, service.Name),
		NextStep:   "Remove the service's tls, or the entrypoint's http.redirections. A service with TLS has a redirect of its own.",
	}
}

// CheckReferences rejects an entrypoint whose routes would be closed, because it names a middleware or TLS options that
// neither config, which summarizes the pool's dynamic_config, nor the pool's tags can define.
func (s Spec) CheckReferences(config overlap.ConfigSummary) error {
	for _, e := range s.Static.EntryPoints {
		for _, name := range e.Middlewares {
			_, isDefined := config.Middlewares[rules.MiddlewareKey(rules.HTTP, name)]
			nextStep := "Define it in dynamic_config."
			switch _, provider, _ := strings.Cut(name, "@"); rules.TrimNamespace(provider) {
			case rules.ConsulProvider:
				isDefined, nextStep = s.ConsulTags != nil, "Set consul_tags."
			case rules.NomadProvider:
				isDefined = s.NomadTags.HasNomadProvider(provider)
				nextStep = "Set nomad_tags. If it has namespaces, end the name in @nomad-<namespace>, and otherwise in @nomad."
			}
			if !isDefined {
				return &StaticConfigError{
					e.Name, "names the middleware " + name + ", which the pool lacks, so it would serve nothing", nextStep,
				}
			}
		}
		_, isDefined := config.RequiresCertificate[e.TLSOptions]
		if !isDefined && cmp.Or(e.TLSOptions, rules.DefaultTLSOptions) != rules.DefaultTLSOptions {
			return &StaticConfigError{
				e.Name, "names the TLS options " + e.TLSOptions + ", which the pool lacks", "Define them in dynamic_config.",
			}
		}
	}
	return nil
}

// CheckChallenges rejects a middleware on http_port that could deny, redirect or rewrite an HTTP-01 challenge. Traefik runs an
// entrypoint's middlewares before those of every router. config summarizes the pool's dynamic_config.
func (s Spec) CheckChallenges(config overlap.ConfigSummary) error {
	http := s.Static.FindEntryPoint(s.HTTPPort, false)
	expansion := rules.Expand(rules.HTTP, http.Middlewares, config.Middlewares)
	for _, name := range expansion.Names {
		middlewareType := config.Middlewares[rules.MiddlewareKey(rules.HTTP, name)].Type
		if slices.Contains(expansion.AccessControls, name) || slices.Contains(divertingMiddlewareTypes, middlewareType) {
			return &StaticConfigError{
				EntryPoint: http.Name,
				Problem:    "has the middleware " + name + ", which could keep an ACME server from its HTTP-01 challenges on http_port",
				NextStep:   "Use http.redirections there, which exempts challenges, and put the middleware on https_port. Or use DNS-01.",
			}
		}
	}
	return nil
}

// divertingMiddlewareTypes send a request to another URL than the one that its router has matched.
var divertingMiddlewareTypes = []string{"addprefix", "redirectregex", "redirectscheme", "replacepath"}

// BindsAllAddresses reports whether the pool in g has a bind_address, so that its ports are in use on every host network.
func BindsAllAddresses(g *api.TaskGroup) bool { return decodeGroup(g).pool.BindAddress != "" }
