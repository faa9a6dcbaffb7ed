package traefik

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// maxTerms limits the alternatives of one rule, whose number multiplies when && joins lists of alternatives.
const maxTerms = 1000

// A Term is one alternative of a rule. It matches if all its calls do.
type Term []rules.Call

// templateVariable matches a variable in a Traefik 2 host or path, and captures its optional expression.
var templateVariable = regexp.MustCompile(`\{[^{}:]+(?::((?:[^{}]|\{[^{}]*\})*))?\}`)

// ParseRule converts a router's rule, or a catalog's constraints, to disjunctive normal form. If syntax is "v2", it translates
// the host and path matchers to those of Traefik 3, each with one argument. Errors do not quote the rule.
func ParseRule(rule, syntax string) ([]Term, error) {
	p := &ruleParser{tokens: rules.TokenizeRule(rule), isV2: syntax == "v2"}
	terms := p.parseOr(false)
	if len(p.tokens) > 0 {
		p.failExpecting("&& or ||")
	}
	if p.err != nil {
		return nil, p.err
	}
	return terms, nil
}

// A ruleParser pushes each negation down to the calls. After the first error it has no tokens left.
type ruleParser struct {
	tokens []rules.Token
	isV2   bool
	err    error
}

func (p *ruleParser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.tokens = nil
}

func (p *ruleParser) failExpecting(expected string) {
	if len(p.tokens) == 0 {
		p.fail(fmt.Errorf("expected %s at the end", expected))
		return
	}
	p.fail(fmt.Errorf("expected %s at byte %d", expected, p.tokens[0].Offset))
}

func (p *ruleParser) acceptToken(text string) bool {
	if len(p.tokens) == 0 || p.tokens[0].Text != text {
		return false
	}
	p.tokens = p.tokens[1:]
	return true
}

func (p *ruleParser) parseOr(negated bool) []Term {
	terms := p.parseAnd(negated)
	for p.acceptToken("||") {
		terms = p.combineTerms(terms, p.parseAnd(negated), negated)
	}
	return terms
}

func (p *ruleParser) parseAnd(negated bool) []Term {
	terms := p.parseOperand(negated)
	for p.acceptToken("&&") {
		terms = p.combineTerms(terms, p.parseOperand(negated), !negated)
	}
	return terms
}

// combineTerms returns the conjunction of left and right if isConjunction is true, and otherwise their disjunction.
func (p *ruleParser) combineTerms(left, right []Term, isConjunction bool) (terms []Term) {
	switch {
	case isConjunction && len(left)*len(right) > maxTerms, !isConjunction && len(left)+len(right) > maxTerms:
		p.fail(fmt.Errorf("it has more than %d alternatives", maxTerms))
		return nil
	case !isConjunction:
		return append(left, right...)
	}
	for _, l := range left {
		for _, r := range right {
			terms = append(terms, slices.Concat(l, r))
		}
	}
	return terms
}

func (p *ruleParser) parseOperand(negated bool) []Term {
	if p.acceptToken("!") {
		return p.parseOperand(!negated)
	}
	if p.acceptToken("(") {
		terms := p.parseOr(negated)
		if !p.acceptToken(")") {
			p.failExpecting(`")"`)
		}
		return terms
	}
	call, tokenCount, err := rules.ScanCall(p.tokens)
	if err != nil {
		p.fail(err)
		return nil
	}
	p.tokens = p.tokens[tokenCount:]
	call.Negated = negated
	if !p.isV2 || !strings.HasPrefix(call.Name, "host") && !strings.HasPrefix(call.Name, "path") {
		return []Term{{call}}
	}
	// In Traefik 2, these matchers match any of their arguments.
	terms := []Term{{translateV2Call(call, call.Args[0])}}
	for _, argument := range call.Args[1:] {
		terms = p.combineTerms(terms, []Term{{translateV2Call(call, argument)}}, negated)
	}
	return terms
}

// translateV2Call returns the Traefik 3 equivalent of a host or path matcher with a single argument.
func translateV2Call(call rules.Call, argument string) rules.Call {
	isTemplate := templateVariable.MatchString(argument)
	switch {
	case call.Name == "hostheader":
		call.Name = "host"
	case call.Name == "hostregexp" || call.Name == "hostsniregexp":
		argument = "(?i)" + templateToRegexp(argument, `[^.]+`) + "$"
	case call.Name == "path" && isTemplate:
		call.Name, argument = "pathregexp", templateToRegexp(argument, `[^/]+`)+"$"
	case call.Name == "pathprefix" && isTemplate:
		call.Name, argument = "pathregexp", templateToRegexp(argument, `[^/]+`)
	}
	call.Args = []string{argument}
	return call
}

// templateToRegexp converts a Traefik 2 template. A variable without an expression matches defaultExpression.
func templateToRegexp(template, defaultExpression string) string {
	var expression strings.Builder
	copiedUntil := 0
	for _, match := range templateVariable.FindAllStringSubmatchIndex(template, -1) {
		variable := defaultExpression
		if match[2] >= 0 {
			variable = template[match[2]:match[3]]
		}
		expression.WriteString(regexp.QuoteMeta(template[copiedUntil:match[0]]) + "(?:" + variable + ")")
		copiedUntil = match[1]
	}
	return "^" + expression.String() + regexp.QuoteMeta(template[copiedUntil:])
}
