package generate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

// computeExclusions returns the prefixes that a service for rt must leave to other routers. A service outranks every router, so
// it returns an error if another router gets some of its requests and no prefix separates them.
//
//	Other router on the host            Result
//	A disjoint prefix                   No effect
//	A longer prefix                     That prefix is excluded
//	Any other rule, of lower priority   No effect, unless it has access control that rt lacks, which a plan rejects
//	Any other rule                      An error
func (c *converter) computeExclusions(rt route) ([]string, error) {
	var exclusions []string
	for _, other := range c.routers {
		isSame := other.app == rt.app && other.Name == rt.Name && other.Protocol == rt.Protocol
		if isSame || !other.usesEntryPoint(rt.entryPoint) || other.usesTLS(rt.entryPoint) != rt.usesTLS(rt.entryPoint) {
			continue
		}
		if other.terms == nil {
			return nil, fmt.Errorf("the rule of the router %s cannot be analyzed", other.QualifiedName())
		}
		for _, term := range other.terms {
			if !slices.ContainsFunc(rt.hosts, func(host string) bool { return mayMatchHost(term, host) }) {
				continue
			}
			exclusion, err := c.compareTerm(rt, other, term)
			if err != nil {
				return nil, err
			}
			if exclusion != "" {
				exclusions = append(exclusions, exclusion)
			}
		}
	}
	return sets.Sorted(exclusions), nil
}

// compareTerm returns the prefix to exclude for one alternative of the other router's rule, or "".
func (c *converter) compareTerm(rt route, other router, term traefik.Term) (string, error) {
	namesHost := slices.ContainsFunc(term, func(call rules.Call) bool { return isHostCall(call) && call.Args[0] != traefik.AnyHost })
	prefix := getPathPrefix(term)
	switch {
	case other.Protocol != rt.Protocol && !namesHost:
		return "", nil
	case other.Protocol != rt.Protocol || namesHost && other.getTLSOptions(rt.entryPoint) != rt.getTLSOptions(rt.entryPoint):
		return "", fmt.Errorf("the router %s has the same host, with another protocol or other TLS options", other.QualifiedName())
	case hasPlaceholder(prefix):
		return "", fmt.Errorf("the rule of the router %s cannot be analyzed", other.QualifiedName())
	case !strings.HasPrefix(rt.pathPrefix, prefix) && !traefik.IsUnderPrefix(prefix, rt.pathPrefix):
		return "", nil
	case len(strings.TrimSuffix(prefix, "/")) > len(strings.TrimSuffix(rt.pathPrefix, "/")) && validation.CheckPathPrefix(prefix) == nil:
		return prefix, nil
	case other.getPriority() >= rt.getPriority():
		return "", fmt.Errorf("the router %s takes some of its requests", other.QualifiedName())
	}
	own := rules.Expand(rt.Protocol, rt.Middlewares, c.middlewareTypes).Names
	for _, name := range rules.Expand(other.Protocol, other.Middlewares, c.middlewareTypes).AccessControls {
		if namesHost && !slices.Contains(own, name) {
			return "", fmt.Errorf("the router %s also matches its requests, and has the access control %s", other.QualifiedName(), name)
		}
	}
	return "", nil
}

// mayMatchHost returns false only if term cannot match host.
func mayMatchHost(term traefik.Term, host string) bool {
	for _, call := range term {
		if !strings.HasPrefix(call.Name, "host") || hasPlaceholder(call.Args[0]) {
			continue
		}
		pattern := call.Args[0]
		if !strings.HasSuffix(call.Name, "regexp") {
			pattern = rules.HostPattern(rules.NormalizeHost(pattern))
		}
		if isMatch, err := regexp.MatchString(pattern, host); err == nil && isMatch == call.Negated {
			return false
		}
	}
	return true
}

// getPathPrefix returns the longest literal prefix that term requires, or "/".
func getPathPrefix(term traefik.Term) string {
	prefix := "/"
	for _, call := range term {
		if !call.Negated && (call.Name == "path" || call.Name == "pathprefix") && len(call.Args[0]) > len(prefix) {
			prefix = call.Args[0]
		}
	}
	return prefix
}
