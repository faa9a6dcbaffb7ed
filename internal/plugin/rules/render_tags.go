package rules

import (
	"strconv"
	"strings"
)

// RenderTags returns the tags that Traefik gets for an app that is not hidden.
func (p Policy) RenderTags(app App) []string {
	tags := append([]string{}, app.otherTags...)
	for _, r := range p.ApplyLimits(app).Routers {
		a := p.adjust(r, Expand(r.Protocol, r.Middlewares, app.Middlewares, p.Middlewares))
		isImplicit := len(r.fields) == 0 && r.rejection == ""
		if isImplicit && len(a.routers) == 1 && len(a.routers[0].Middlewares) == 0 && a.routers[0].Rule == r.Rule {
			continue // Traefik creates the same router.
		}
		for _, adjusted := range a.routers {
			tags = append(tags, renderRouterTags(app.prefix, r, adjusted)...)
		}
		if a.aliasFilter != "" {
			tags = append(tags, renderAliasFilterTags(app.prefix, a)...)
		}
	}
	return tags
}

// renderRouterTags writes each option that is read here at most once, so that Traefik cannot pick another of several values.
func renderRouterTags(prefix string, original, adjusted Router) []string {
	keyPrefix := prefix + "." + adjusted.Protocol + ".routers." + adjusted.Name + "."
	tags := []string{}
	for _, f := range original.fields {
		if !indexedField.MatchString(f.name + ".") {
			tags = append(tags, keyPrefix+f.key+"="+f.value)
		}
	}
	add := func(key, value string) {
		if value != "" {
			tags = append(tags, keyPrefix+key+"="+value)
		}
	}
	switch {
	case original.rejection != "" && original.Protocol == HTTP:
		add("rule", "Host(`rejected.invalid`)")
	case original.rejection != "" && original.Protocol == TCP:
		add("rule", "HostSNI(`rejected.invalid`)")
	case original.fieldValue("rule") != "" || adjusted.Rule != original.Rule:
		add("rule", adjusted.Rule)
	}
	if original.fieldValue("rulesyntax") != "" || adjusted.Rule != original.Rule {
		add("rulesyntax", adjusted.Syntax)
	}
	add("entrypoints", strings.Join(adjusted.EntryPoints, ","))
	add("middlewares", strings.Join(adjusted.Middlewares, ","))
	if adjusted.Priority != 0 {
		add("priority", strconv.Itoa(adjusted.Priority))
	}
	if original.fieldValue("tls.options") != "" {
		add("tls.options", adjusted.TLSOptions)
	}
	return tags
}

func renderAliasFilterTags(prefix string, a adjustment) []string {
	keyPrefix := prefix + ".http.middlewares." + a.aliasFilter + ".plugin." + MiddlewarePlugin + ".headerAliases."
	tags := []string{}
	if len(a.trustedHeaders.Names) > 0 {
		tags = append(tags, keyPrefix+"names="+strings.Join(a.trustedHeaders.Names, ","))
	}
	patterns := strings.Join(a.trustedHeaders.Patterns, ",")
	if strings.Count(patterns, ",") >= len(a.trustedHeaders.Patterns) && patterns != "" {
		patterns = "." // A list in a tag cannot hold a comma, so this removes every alias instead.
	}
	if patterns != "" {
		tags = append(tags, keyPrefix+"patterns="+patterns)
	}
	return tags
}
