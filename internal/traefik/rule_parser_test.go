package traefik

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

func TestParseRule(t *testing.T) {
	for _, test := range []struct{ syntax, rule, expected string }{
		{"", "host(`A.b.`) // comment", "host[A.b.]"},
		{"", "Method(`GET`) || Path(\"/a\") &&\r\n\t!Query(`k`, `v`,)", "method[GET] | path[/a] !query[k v]"},
		{"", "!(Path(`/a`) && !(Path(`/b`) || Path(`/c`)))", "!path[/a] | path[/b] | path[/c]"},
		{
			"v2", "Host(`a`, `b`) && Path(`/{id:[0-9]{2}}.x`)",
			`host[a] pathregexp[^/(?:[0-9]{2})\.x$] | host[b] pathregexp[^/(?:[0-9]{2})\.x$]`,
		},
		{"v2", "HostRegexp(`{sub}.a`)", `hostregexp[(?i)^(?:[^.]+)\.a$]`},
		{"", "", "expected a matcher at the end"},
		{"", "Host('a')", "expected a non-empty string in backticks at byte 5"},
		{"", "Host(`a`) & Path(`/`)", "expected && or || at byte 10"},
		{"", strings.Repeat("(Path(`/a`) || Path(`/b`)) && ", 10) + "Path(`/`)", "it has more than 1000 alternatives"},
	} {
		terms, err := ParseRule(test.rule, test.syntax)
		var alternatives []string
		for _, term := range terms {
			var calls []string
			for _, call := range term {
				calls = append(calls, fmt.Sprint(map[bool]string{true: "!"}[call.Negated], call.Name, call.Args))
			}
			alternatives = append(alternatives, strings.Join(calls, " "))
		}
		if got := strings.Join(alternatives, " | "); got != test.expected && fmt.Sprint(err) != test.expected {
			t.Errorf("%s: got %s, %v; expected %s", test.rule, got, err, test.expected)
		}
	}
}

// drawRule returns a rule, and its value if exactly the calls with the argument "true" match.
func drawRule(t *rapid.T, depth int) (rule string, value bool) {
	kind := rapid.IntRange(0, min(depth*3, 3)).Draw(t, "kind")
	if kind == 0 {
		value = rapid.Bool().Draw(t, "value")
		return fmt.Sprintf("Tag(`%t`)", value), value
	}
	left, leftValue := drawRule(t, depth-1)
	if kind == 1 {
		return "!" + left, !leftValue
	}
	right, rightValue := drawRule(t, depth-1)
	if kind == 2 {
		return "(" + left + " && " + right + ")", leftValue && rightValue
	}
	return "(" + left + " || " + right + ")", leftValue || rightValue
}

func TestParseRule_PreservesTheValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule, expected := drawRule(t, 3)
		terms, err := ParseRule(rule, "")
		got := slices.ContainsFunc(terms, func(term Term) bool {
			return !slices.ContainsFunc(term, func(call rules.Call) bool { return call.Args[0] == strconv.FormatBool(call.Negated) })
		})
		if err != nil || got != expected {
			t.Fatalf("%s: got %t, %v", rule, got, err)
		}
	})
}

// The plugin's iterative scanner must agree with the recursive parser on which calls are negated.
func FuzzParseRule(f *testing.F) {
	f.Add("Host(`a`, `*.b`) && !(PathRegexp(`^/(x`) || !PathPrefix(`/{a:b}`))", "v2")
	f.Fuzz(func(t *testing.T, rule, syntax string) {
		terms, _ := ParseRule(rule, syntax)
		scanned, _, err := rules.ScanRule(rule)
		for _, call := range slices.Concat(terms...) {
			if !slices.ContainsFunc(scanned, func(c rules.Call) bool { return c.Start == call.Start && c.Negated == call.Negated }) {
				t.Fatalf("ScanRule returned %+v, %v, which lacks %+v", scanned, err, call)
			}
		}
	})
}
