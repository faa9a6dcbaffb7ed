package rules

import (
	"fmt"
	"strings"
)

// fieldValue returns the value of the last tag for an option of the router, or "".
func (r Router) fieldValue(name string) string {
	value := ""
	for _, f := range r.fields {
		if f.name == name {
			value = f.value
		}
	}
	return value
}

// addRouter completes a router from its fields.
func (a *App) addRouter(r *Router, entryPoints EntryPoints, renderDefaultRule func() (string, error)) {
	r.Syntax = r.fieldValue("rulesyntax")
	r.Priority = parsePriority(r.fieldValue("priority"))
	r.Middlewares = qualifyAll(splitList(r.fieldValue("middlewares")), r.Provider)
	r.TLSOptions = qualifyTLSOptions(r.fieldValue("tls.options"), r.Provider)
	r.Passthrough = isTrue(r.fieldValue("tls.passthrough"))
	for _, f := range r.fields {
		r.HasTLS = r.HasTLS || strings.HasPrefix(f.name, "tls.") || (f.name == "tls" && isTrue(f.value))
	}

	rule := r.fieldValue("rule")
	if r.Syntax == "" {
		r.Syntax = entryPoints.RuleSyntax
	}
	if rule == "" && r.Protocol == HTTP {
		if r.Syntax != r.fieldValue("rulesyntax") { // Traefik exempts the default rule from the default syntax.
			r.Syntax = CurrentSyntax
		}
		rendered, err := renderDefaultRule()
		if err == nil {
			rule = rendered
		} else {
			a.DefaultRuleError = err.Error()
		}
	}
	scanLimitedRule(r, rule)
	r.EntryPoints = a.restrictEntryPoints(*r, entryPoints)
	a.Routers = append(a.Routers, *r)
}

func (r Router) listAllowedEntryPoints(entryPoints EntryPoints) []string {
	switch {
	case r.Protocol == UDP:
		return entryPoints.UDP
	case r.Protocol == HTTP:
		return append(entryPoints.Shared(), entryPoints.External...)
	case entryPoints.HTTPS != "" && r.requiresNamedSNI():
		return append([]string{entryPoints.HTTPS}, entryPoints.External...)
	}
	return entryPoints.External
}

// restrictEntryPoints never returns an empty list, for which Traefik would use its default entrypoints.
func (a *App) restrictEntryPoints(r Router, entryPoints EntryPoints) []string {
	allowed := r.listAllowedEntryPoints(entryPoints)
	names := []string{}
	for _, name := range splitList(r.fieldValue("entrypoints")) {
		switch {
		case containsString(allowed, name):
			names = append(names, name)
			continue
		case r.rejection != "":
		case r.Protocol == TCP && containsString(entryPoints.Shared(), name):
			a.Rejections = append(a.Rejections, "the TCP router "+r.Name+" may not use "+name+
				": it can share only the HTTPS port, and only if HostSNI names its hosts")
		default:
			a.Rejections = append(a.Rejections,
				fmt.Sprintf("the router %s names %.100s, which is not an entrypoint that it may use", r.Name, name))
		}
		names = append(names, rejectedPrefix+name)
	}
	if len(names) > 0 {
		return sortedUnion(names, nil)
	}
	for _, name := range entryPoints.ListDefaults() {
		if containsString(allowed, name) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		return names
	}
	if r.rejection == "" && len(r.fields) > 0 {
		a.Rejections = append(a.Rejections, "the router "+r.Name+" names no entrypoint, and cannot use a shared port")
	}
	return []string{rejectedPrefix + "default"}
}

// A ruleLevel is the evaluation state of one level of parentheses.
type ruleLevel struct {
	// anyAlternative is the value of the completed alternatives, and conjunction that of the current one.
	anyAlternative, conjunction bool
	negateNext                  bool
}

func (l *ruleLevel) addOperand(value bool) {
	l.conjunction = l.conjunction && value != l.negateNext
	l.negateNext = false
}

// requiresNamedSNI reports whether a TCP rule matches only server names that it lists in HostSNI. It evaluates the rule for
// an unlisted name, and gives every other matcher the value that favors a match.
func (r Router) requiresNamedSNI() bool {
	levels := []*ruleLevel{{conjunction: true}}
	callIndex := 0
	skipUntil := 0
	for _, t := range TokenizeRule(r.Rule) {
		level := levels[len(levels)-1]
		switch {
		case t.Offset < skipUntil || t.Text == "&&":
		case t.Text == "!":
			level.negateNext = !level.negateNext
		case t.Text == "||":
			level.anyAlternative = level.anyAlternative || level.conjunction
			level.conjunction = true
		case t.Text == "(":
			levels = append(levels, &ruleLevel{conjunction: true})
		case t.Text == ")":
			levels = levels[:len(levels)-1]
			levels[len(levels)-1].addOperand(level.anyAlternative || level.conjunction)
		default:
			call := r.calls[callIndex]
			if call.Name == "hostsni" && strings.Contains(strings.Join(call.Args, ""), "*") {
				return false
			}
			level.addOperand(call.Name != "hostsni" && !call.Negated)
			callIndex++
			skipUntil = call.End
		}
	}
	return !levels[0].anyAlternative && !levels[0].conjunction
}
