// Package rulestest generates tags for the tests of the limits in package rules.
package rulestest

import (
	"fmt"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// WorstAllowedTags returns, for each kind of cost, the tags of an app that nearly reaches the limit. The tags lack the catalog's
// prefix, and leave room for one more small router.
func WorstAllowedTags() map[string][]string {
	repeatRouters := func(routerCount, matcherCount int, matcher func(index int) string) (tags []string) {
		for router := range routerCount {
			var matchers []string
			for index := range matcherCount {
				matchers = append(matchers, matcher(router*matcherCount+index))
			}
			rule := strings.Repeat("(", rules.MaxRuleDepth) + strings.Join(matchers, "||") + strings.Repeat(")", rules.MaxRuleDepth)
			tags = append(tags, fmt.Sprintf("http.routers.r%d.rule=%s", router, rule))
		}
		return tags
	}
	constant := func(matcher string) func(int) string { return func(int) string { return matcher } }

	middlewares := []string{
		"http.middlewares.m.ratelimit.average=1", "http.middlewares.c.chain.middlewares=" + strings.Repeat("m,", 10) + "m",
	}
	for router := range rules.MaxRouters - 1 {
		middlewares = append(middlewares, fmt.Sprintf("http.routers.r%d.middlewares=c", router))
	}
	return map[string][]string{
		"matchers": repeatRouters(41, rules.MaxRuleMatchers, constant("Path(`/a`)")),
		"hosts": repeatRouters(5, rules.MaxRuleMatchers, func(index int) string {
			return fmt.Sprintf("Host(`h%03d.wild.test`)", index)
		}),
		"repeats":     repeatRouters(1, 49, constant("PathRegexp(`^/.{1000}`)")),
		"unicode":     repeatRouters(1, 19, constant("PathRegexp(`(?i)^/z[B-\\x{1E943}]`)")),
		"middlewares": middlewares,
	}
}
