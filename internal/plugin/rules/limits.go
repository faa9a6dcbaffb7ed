package rules

import (
	"fmt"
	"path"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"
)

// Limits on the tags of one instance. Traefik parses every rule and builds every middleware again at each reload, so
// without them one app could delay all other routes or exhaust the pool's memory.
const (
	// MaxRuleBytes, MaxRuleDepth and MaxRuleMatchers apply to one router. Each argument of a call counts as a matcher.
	MaxRuleBytes    = 4096
	MaxRuleDepth    = 16
	MaxRuleMatchers = 128
	// MaxCost bounds the work to build all routers of an instance. One unit is about one instruction of a compiled
	// regular expression, or one byte of a middleware's options.
	MaxCost = 100000

	// MaxTags, MaxTagBytes, MaxKeyBytes and MaxRouters apply to an instance's tags that have the catalog's prefix.
	MaxTags     = 500
	MaxTagBytes = 65536
	MaxKeyBytes = 512
	MaxRouters  = 64

	// MinHealthCheckInterval applies to the services that tags define.
	MinHealthCheckInterval = 100 * time.Millisecond
)

const (
	middlewareBaseCost = 100
	matcherBaseCost    = 10
	// hostByteCost applies to a Host argument, which the routers of wildcard services repeat in a regular expression.
	hostByteCost = 10
	// unicodeClassCost is added for each match of unicodeClassPattern in a regular expression.
	unicodeClassCost = 5000
)

// unicodeClassPattern matches the syntax of Unicode classes and ranges, for which parsing alone can take milliseconds.
var unicodeClassPattern = regexp.MustCompile(`\\[pP]|-\\x\{|-[^\x00-\x7f]`)

// estimateRegexpCost returns about the size of the compiled expression, without compiling it. It stops counting once the
// result exceeds budget.
func estimateRegexpCost(expression string, budget int) int {
	cost := len(expression) + unicodeClassCost*len(unicodeClassPattern.FindAllStringIndex(expression, -1))
	if cost > budget || !strings.Contains(expression, "{") {
		return cost
	}
	root, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return cost // Traefik rejects it without compiling.
	}
	nodes := []*syntax.Regexp{root}
	repeatCounts := []int{1}
	for index := 0; index < len(nodes) && cost <= budget; index++ {
		node := nodes[index]
		count := repeatCounts[index]
		if node.Op == syntax.OpRepeat && node.Max > 0 {
			count *= node.Max
		} else if node.Op == syntax.OpRepeat {
			count *= node.Min + 1
		}
		cost += (count - 1) * (1 + len(node.Rune))
		for _, child := range node.Sub {
			nodes = append(nodes, child)
			repeatCounts = append(repeatCounts, count)
		}
	}
	return cost
}

// estimateRuleCost stops counting once the result exceeds budget.
func estimateRuleCost(r Router, budget int) int {
	cost := 0
	for _, call := range r.calls {
		for _, argument := range call.Args {
			switch {
			case cost > budget:
				return cost
			case call.isHost():
				cost += hostByteCost * len(argument)
			case strings.HasSuffix(call.Name, "regexp") || r.Syntax == "v2": // Traefik 2's paths and queries are templates.
				cost += matcherBaseCost + estimateRegexpCost(argument, budget-cost)
			default:
				cost += matcherBaseCost
			}
		}
	}
	return cost
}

// scanLimitedRule sets the rule of a router from tags, or its rejection.
func scanLimitedRule(r *Router, rule string) {
	r.exceedsLimit = true
	if len(rule) > MaxRuleBytes {
		r.rejection = fmt.Sprintf("its rule has %d bytes, and the limit is %d", len(rule), MaxRuleBytes)
		return
	}
	calls, depth, err := ScanRule(rule)
	matcherCount := 0
	for _, call := range calls {
		matcherCount += len(call.Args)
	}
	switch {
	case depth > MaxRuleDepth:
		r.rejection = fmt.Sprintf("its rule has %d levels of nesting, and the limit is %d", depth, MaxRuleDepth)
	case matcherCount > MaxRuleMatchers:
		r.rejection = fmt.Sprintf("its rule has %d matchers, and the limit is %d", matcherCount, MaxRuleMatchers)
	case err != nil:
		r.exceedsLimit = false
		r.rejection = "its rule has a syntax error: " + err.Error()
	default:
		r.exceedsLimit = false
		r.Rule = rule
		r.calls = calls
	}
}

var (
	fileOption     = regexp.MustCompile(`\.(usersfile|tls\.(ca|cert|key))$`)
	specialFile    = regexp.MustCompile(`^/(dev|proc|sys)/|/(secrets|alloc)/`)
	intervalOption = regexp.MustCompile(`\.healthcheck\.(unhealthy)?interval$`)
)

// checkOption returns why a tag of a middleware or a service is unsafe, or "". The key is in lower case.
func checkOption(key, value string) string {
	switch {
	case strings.Contains(key, ".plugin."+MiddlewarePlugin):
		return "uses the pool's own plugin"
	case fileOption.MatchString(key) && value != "" && !strings.HasPrefix(value, "-----BEGIN"):
		// Traefik reads the whole file while it reloads, so a device or a pipe would block all routes.
		if path.Clean(value) != value || !path.IsAbs(value) || specialFile.MatchString(value) {
			return "must be an absolute path outside /dev, /proc, /sys and the task's secrets and alloc directories"
		}
	case intervalOption.MatchString(key):
		if interval, err := time.ParseDuration(value); err == nil && interval > 0 && interval < MinHealthCheckInterval {
			return "is below the limit of " + MinHealthCheckInterval.String()
		}
	}
	return ""
}
