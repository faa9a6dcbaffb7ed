package rules

import (
	"regexp"
	"strings"
	"text/template"
	"unicode"
)

// A Catalog has the settings of one of Traefik's catalog providers.
type Catalog struct {
	// Provider is [ConsulProvider] or a result of [FormatNomadProvider].
	Provider string `json:"provider"`
	Prefix   string `json:"prefix"`
	// DefaultRule is a Go template. It is empty for Traefik's default.
	DefaultRule      string `json:"defaultRule,omitempty"`
	ExposedByDefault bool   `json:"exposedByDefault,omitempty"`
	// Constraints is in disjunctive normal form. If it is empty, every app matches.
	Constraints []Conjunction `json:"constraints,omitempty"`
}

// A Conjunction matches if all its conditions do.
type Conjunction struct {
	Conditions []TagCondition `json:"conditions"`
}

// A TagCondition matches if some tag matches the regular expression Pattern or, if Negated, if none does.
type TagCondition struct {
	Pattern string `json:"pattern"`
	Negated bool   `json:"negated,omitempty"`
}

// splitTag returns a tag's key without the prefix, and its value. The last result is false for a tag that Traefik ignores.
func (c Catalog) splitTag(tag string) (string, string, bool) {
	key, value, found := strings.Cut(tag, "=")
	if !found || !strings.HasPrefix(tag, c.Prefix) {
		return "", "", false
	}
	return strings.TrimPrefix(strings.TrimSpace(key), c.Prefix+"."), strings.TrimSpace(value), true
}

// foldCase maps all keys that Traefik treats as equal to one. It compares by Unicode folding, where "ſ" equals "s".
func foldCase(key string) string { return strings.ToLower(strings.ToUpper(key)) }

// Exposes reports whether Traefik serves an app with these tags.
func (c Catalog) Exposes(tags []string) bool {
	enabled := c.ExposedByDefault
	for _, tag := range tags {
		if key, value, _ := c.splitTag(tag); strings.EqualFold(key, "enable") {
			enabled = isTrue(value)
		}
	}
	if !enabled || len(c.Constraints) == 0 {
		return enabled
	}
	for _, conjunction := range c.Constraints {
		if conjunction.matches(tags) {
			return true
		}
	}
	return false
}

func (c Conjunction) matches(tags []string) bool {
	for _, condition := range c.Conditions {
		expression, err := regexp.Compile(condition.Pattern)
		if err != nil {
			return false
		}
		found := false
		for _, tag := range tags {
			found = found || expression.MatchString(tag)
		}
		if found == condition.Negated {
			return false
		}
	}
	return true
}

// normalizeName is Traefik's template function "normalize": it joins the runs of letters and digits with hyphens.
func normalizeName(name string) string {
	return strings.Join(strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }), "-")
}

// templateFunctions returns the subset of Traefik's template functions that default rules commonly use.
func templateFunctions() template.FuncMap {
	return template.FuncMap{
		"normalize": normalizeName,
		"lower":     strings.ToLower,
		"default": func(fallback, value string) string {
			if value == "" {
				return fallback
			}
			return value
		},
		"replace":    func(old, replacement, text string) string { return strings.ReplaceAll(text, old, replacement) },
		"trimPrefix": func(prefix, text string) string { return strings.TrimPrefix(text, prefix) },
		"trimSuffix": func(suffix, text string) string { return strings.TrimSuffix(text, suffix) },
	}
}

// renderDefaultRule returns the rule that Traefik gives to an app's HTTP routers that have none.
func (c Catalog) renderDefaultRule(appName string, tags []string) (string, error) {
	if c.DefaultRule == "" {
		return "Host(`" + normalizeName(appName) + "`)", nil
	}
	parsed, err := template.New("default_rule").Funcs(templateFunctions()).Parse(c.DefaultRule)
	if err != nil {
		return "", err
	}
	labels := map[string]string{}
	for _, tag := range tags {
		if key, value, ok := c.splitTag(tag); ok {
			labels["traefik."+key] = value
		}
	}
	rule := &strings.Builder{}
	err = parsed.Execute(rule, map[string]any{"Name": appName, "Labels": labels})
	return rule.String(), err
}
