package overlap

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A Match is a superset of the requests that one alternative of a rule matches.
type Match struct {
	// Host is the exact name in a Host or HostSNI matcher, if there is one.
	Host string `json:"host,omitempty"`
	// A host must match all of HostPatterns and none of ExcludedHostPatterns, which are regular expressions.
	HostPatterns         []string `json:"host_patterns,omitempty"`
	ExcludedHostPatterns []string `json:"excluded_host_patterns,omitempty"`
	// A path must start with PathPrefix, and with none of ExcludedPathPrefixes.
	PathPrefix           string   `json:"path_prefix,omitempty"`
	ExcludedPathPrefixes []string `json:"excluded_path_prefixes,omitempty"`
	// IsExactPath is true if a path must equal PathPrefix, and HasPathPattern if it must also match a regular expression.
	IsExactPath    bool `json:"exact_path,omitempty"`
	HasPathPattern bool `json:"path_pattern,omitempty"`
	// IsPartial is true if the alternative matches only some of the requests under PathPrefix.
	IsPartial bool `json:"partial,omitempty"`
}

// parseMatches returns the distinct matches of a rule's terms.
func parseMatches(terms []traefik.Term) (matches []Match) {
	seen := map[string]bool{}
	for _, term := range terms {
		for _, m := range parseTerm(term) {
			if key := string(jobspec.Encode(m)); !seen[key] {
				seen[key] = true
				matches = append(matches, m)
			}
		}
	}
	return matches
}

// parseTerm returns several matches if a regular expression for the path has alternative prefixes.
func parseTerm(term traefik.Term) (matches []Match) {
	var m Match
	patternPrefixes := []string{""}
	for _, call := range term {
		argument := call.Args[0]
		switch {
		case strings.HasPrefix(call.Name, "host"):
			m.addHostCall(call)
		case call.Negated && call.Name == "pathprefix":
			m.ExcludedPathPrefixes, m.IsPartial = append(m.ExcludedPathPrefixes, argument), true
		case call.Negated || !strings.HasPrefix(call.Name, "path"):
			m.IsPartial = true
		case call.Name == "pathregexp":
			patternPrefixes = listPathPrefixes(argument)
			m.HasPathPattern, m.IsPartial = !matchesPattern(argument, "/"), true
		case len(argument) >= len(m.PathPrefix):
			m.PathPrefix, m.IsExactPath = argument, call.Name == "path"
			m.IsPartial = m.IsPartial || m.IsExactPath
		}
	}
	for _, prefix := range patternPrefixes {
		variant := m
		if len(prefix) > len(m.PathPrefix) && !m.IsExactPath {
			variant.PathPrefix = prefix
		}
		matches = append(matches, variant)
	}
	return matches
}

func (m *Match) addHostCall(call rules.Call) {
	pattern := call.Args[0]
	if !strings.HasSuffix(call.Name, "regexp") {
		if !call.Negated && !strings.HasPrefix(pattern, "*") {
			m.Host = rules.NormalizeHost(pattern)
			return
		}
		pattern = rules.HostPattern(pattern)
	}
	if call.Negated {
		m.ExcludedHostPatterns = append(m.ExcludedHostPatterns, pattern)
	} else {
		m.HostPatterns = append(m.HostPatterns, pattern)
	}
}

// compiledPatterns has nil for an invalid expression. Its constructor fails only for a size below one.
var compiledPatterns, _ = lru.New[string, *regexp.Regexp](1024)

// matchesPattern returns false for an invalid pattern, for which Traefik disables the router.
func matchesPattern(pattern, text string) bool {
	compiled, isCached := compiledPatterns.Get(pattern)
	if !isCached {
		compiled, _ = regexp.Compile(pattern)
		compiledPatterns.Add(pattern, compiled)
	}
	return compiled != nil && compiled.MatchString(text)
}

func (m Match) matchesHost(host string) bool {
	matches := func(pattern string) bool { return matchesPattern(pattern, host) }
	return (m.Host == "" || m.Host == host) && !slices.ContainsFunc(m.ExcludedHostPatterns, matches) &&
		!slices.ContainsFunc(m.HostPatterns, func(pattern string) bool { return !matches(pattern) })
}

// sampleLabel stands for an arbitrary label in a host name.
const sampleLabel = "anyname"

// matchesEveryHost reports whether the match has no condition that selects particular hosts.
func (m Match) matchesEveryHost() bool { return m.matchesHost(sampleLabel + ".invalid") }

// overlapsHost reports whether the match covers some name of a service's host, which may be a wildcard.
func (m Match) overlapsHost(host string) bool {
	switch {
	case host == traefik.AnyHost:
		return true
	case !strings.HasPrefix(host, "*"):
		return m.matchesHost(host)
	case m.Host != "":
		return rules.ParentWildcard(m.Host) == host
	}
	mentionsDomain := func(pattern string) bool { return strings.Contains(strings.ReplaceAll(pattern, `\`, ""), host[2:]) }
	return m.matchesHost(sampleLabel+host[1:]) || slices.ContainsFunc(m.HostPatterns, mentionsDomain)
}

// overlapsPath reports whether the match covers some path under a service's prefix.
func (m Match) overlapsPath(prefix string) bool {
	if slices.ContainsFunc(m.ExcludedPathPrefixes, func(excluded string) bool { return strings.HasPrefix(prefix, excluded) }) {
		return false
	}
	return traefik.IsUnderPrefix(m.PathPrefix, prefix) || !m.IsExactPath && strings.HasPrefix(prefix, m.PathPrefix)
}

// isBelow reports whether the match's prefix is longer than a service's prefix, and under it.
func (m Match) isBelow(prefix string) bool {
	return traefik.IsUnderPrefix(m.PathPrefix, prefix) && len(strings.TrimSuffix(m.PathPrefix, "/")) > len(strings.TrimSuffix(prefix, "/"))
}

// maxPatternPrefixes bounds the result of listPathPrefixes.
const maxPatternPrefixes = 16

// listPathPrefixes returns literal prefixes of which every path that matches pattern has one, as "/a" and "/b" for "^/(a|b)/".
func listPathPrefixes(pattern string) []string {
	root, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return []string{""}
	}
	// "^" stands for the start of the text here, so a prefix without it is not anchored.
	prefixes, _ := listLiteralPrefixes(root)
	for index, prefix := range prefixes {
		if !strings.HasPrefix(prefix, "^/") {
			return []string{""}
		}
		prefixes[index] = prefix[1:]
	}
	return prefixes
}

// listLiteralPrefixes also reports whether the prefixes are all that node matches.
func listLiteralPrefixes(node *syntax.Regexp) (prefixes []string, isComplete bool) {
	switch node.Op {
	case syntax.OpBeginText:
		return []string{"^"}, true
	case syntax.OpEmptyMatch:
		return []string{""}, true
	case syntax.OpCapture:
		return listLiteralPrefixes(node.Sub[0])
	case syntax.OpLiteral:
		if text := string(node.Rune); node.Flags&syntax.FoldCase == 0 && !strings.Contains(text, "^") {
			return []string{text}, true
		}
	case syntax.OpAlternate:
		isComplete = true
		for _, child := range node.Sub {
			childPrefixes, isChildComplete := listLiteralPrefixes(child)
			prefixes, isComplete = append(prefixes, childPrefixes...), isComplete && isChildComplete
		}
		if len(prefixes) <= maxPatternPrefixes {
			return prefixes, isComplete
		}
	case syntax.OpConcat:
		return concatenatePrefixes(node.Sub)
	default:
	}
	return []string{""}, false
}

func concatenatePrefixes(nodes []*syntax.Regexp) (prefixes []string, isComplete bool) {
	prefixes = []string{""}
	for _, node := range nodes {
		suffixes, isNodeComplete := listLiteralPrefixes(node)
		if len(prefixes)*len(suffixes) > maxPatternPrefixes {
			return prefixes, false
		}
		var longer []string
		for _, prefix := range prefixes {
			for _, suffix := range suffixes {
				longer = append(longer, prefix+suffix)
			}
		}
		if prefixes = longer; !isNodeComplete {
			return prefixes, false
		}
	}
	return prefixes, true
}
