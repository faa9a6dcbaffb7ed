package traefik

import (
	"regexp"
	"strconv"
	"strings"
)

func renderMatcher(matcher, argument string) string {
	if strconv.CanBackquote(argument) {
		return matcher + "(`" + argument + "`)"
	}
	return matcher + "(" + strconv.Quote(argument) + ")"
}

func anyOf(rules ...string) string {
	if len(rules) == 1 {
		return rules[0]
	}
	return "(" + strings.Join(rules, "||") + ")"
}

func allOf(rules ...string) string { return strings.Join(rules, "&&") }

func noneOf(rules ...string) string { return "!(" + strings.Join(rules, "||") + ")" }

func mapStrings(values []string, transform func(string) string) []string {
	results := make([]string, len(values))
	for i, v := range values {
		results[i] = transform(v)
	}
	return results
}

// A hostMatcher is the name of the Traefik matcher for a request's host or a TLS connection's server name.
type hostMatcher string

const (
	byHost hostMatcher = "Host"
	bySNI  hostMatcher = "HostSNI"
)

func (m hostMatcher) renderRule(host string) string {
	if getHostRank(host) != exactRank {
		return m.renderRegexpRule(host)
	}
	return renderMatcher(string(m), host)
}

// renderRegexpRule returns a rule that matches host by a regular expression.
func (m hostMatcher) renderRegexpRule(host string) string {
	switch {
	case host == AnyHost && m == bySNI: // A single HostSNI(`*`) would rank below every HTTP router without an exact host.
		return anyOf(renderMatcher(string(m), "*"), renderMatcher(string(m), "*"))
	case host == AnyHost:
		return anyOf(renderPathRule("/"), noneOf(renderPathRule("/")))
	}
	expression := regexp.QuoteMeta(host)
	if domain, ok := strings.CutPrefix(host, "*"); ok {
		expression = "[^.]+" + regexp.QuoteMeta(domain)
	}
	return renderMatcher(string(m)+"Regexp", "^"+expression+`\.?$`)
}

// renderNegatedRule returns a rule that excludes host. It uses a pattern, since Traefik terminates TLS for every name
// in a Host matcher, even a negated one.
func (m hostMatcher) renderNegatedRule(host string) string { return "!" + m.renderRegexpRule(host) }

// renderPathRule returns a rule that matches prefix at a segment boundary.
func renderPathRule(prefix string) string {
	if prefix == "/" {
		return renderMatcher("PathPrefix", prefix)
	}
	return anyOf(renderMatcher("Path", prefix), renderMatcher("PathPrefix", prefix+"/"))
}

// renderPathRuleExcept returns a rule that matches prefix, but none of excludedPrefixes.
func renderPathRuleExcept(prefix string, excludedPrefixes []string) string {
	if len(excludedPrefixes) == 0 {
		return renderPathRule(prefix)
	}
	return allOf(renderPathRule(prefix), noneOf(mapStrings(excludedPrefixes, renderPathRule)...))
}

func renderClientIPRule(cidrs []string) string {
	return anyOf(mapStrings(cidrs, func(cidr string) string { return renderMatcher("ClientIP", cidr) })...)
}

// renderPathRegexp returns a rule that matches expression, ignoring case, directly after the path's leading slash.
func renderPathRegexp(expression string) string {
	return renderMatcher("PathRegexp", "^/(?is:"+expression+")")
}
