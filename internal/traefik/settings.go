package traefik

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	middlewareplugin "github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/middleware"
)

// A middlewareSetting is an attribute of a service that a Traefik middleware implements.
type middlewareSetting struct {
	attribute string
	// suffix is appended to the route's name to form the middleware's name.
	suffix string
	isSet  func(Route) bool
	render func(Route, renderContext) middleware
	// listNames, if set, replaces render. It returns the names of external middlewares.
	listNames func([]Route) []string
	// allowsMore is set only for access controls. It reports whether the route to allows a request that the route from
	// denies.
	allowsMore func(from, to Route) bool
	// usesClientIP is true if the middleware needs the client IP, which a load balancer sends in X-Forwarded-For.
	usesClientIP bool
}

// A renderContext has the inputs of a middleware other than its route.
type renderContext struct {
	// clientIPStrategy is nil if the client IP is the connection's source address.
	clientIPStrategy *ipStrategy
	// files collects the contents of the files that middlewares reference, by name.
	files map[string]string
}

// middlewareSettings is in execution order. response_headers is first, so that it also applies to rejections. The
// access controls are next, so that they evaluate the unmodified request. rate_limit precedes basic_auth_users, so that
// it throttles password guessing.
var middlewareSettings = []middlewareSetting{
	{
		attribute: "response_headers", suffix: "response",
		isSet: func(r Route) bool { return len(r.ResponseHeaders) > 0 },
		render: func(r Route, _ renderContext) middleware {
			return middleware{Headers: &headers{Response: r.ResponseHeaders}}
		},
	},
	{
		attribute: "allowed_cidrs", suffix: "allow", usesClientIP: true,
		isSet: func(r Route) bool { return len(r.AllowedCIDRs) > 0 },
		render: func(r Route, c renderContext) middleware {
			return middleware{IPAllowList: &ipAllowList{SourceRange: r.AllowedCIDRs, IPStrategy: c.clientIPStrategy}}
		},
		allowsMore: func(from, to Route) bool { return allowsAdditional(from.AllowedCIDRs, to.AllowedCIDRs, containsRange) },
	},
	{
		attribute: "rate_limit", suffix: "rate", usesClientIP: true,
		isSet: func(r Route) bool { return r.RateLimit > 0 },
		render: func(r Route, c renderContext) middleware {
			// Traefik's own limiter has a bucket for each router, and loses it at each reload.
			limit := &middlewareplugin.RateLimit{
				Bucket: r.Name, Average: r.RateLimit, TrustedCIDRs: jobspec.Deref(c.clientIPStrategy).ExcludedIPs,
			}
			return newPluginMiddleware(middlewareplugin.Config{RateLimit: limit})
		},
		allowsMore: func(from, to Route) bool { return to.RateLimit > from.RateLimit },
	},
	{
		attribute: "basic_auth_users", suffix: "auth",
		isSet: func(r Route) bool { return len(r.BasicAuthUsers) > 0 },
		render: func(r Route, c renderContext) middleware {
			text := strings.Join(r.BasicAuthUsers, "\n") + "\n"
			file := fmt.Sprintf("%.16x.htpasswd", sha256.Sum256([]byte(text)))
			c.files[file] = text
			return middleware{BasicAuth: &basicAuth{UsersFile: file}}
		},
		allowsMore: func(from, to Route) bool {
			return allowsAdditional(from.BasicAuthUsers, to.BasicAuthUsers, func(a, b string) bool { return a == b })
		},
	},
	{
		// The type of an external middleware is unknown here, so each is treated as an access control.
		attribute: "middlewares", listNames: listExternalMiddlewares,
		isSet: func(r Route) bool { return len(r.Middlewares) > 0 },
		allowsMore: func(from, to Route) bool {
			return slices.ContainsFunc(from.Middlewares, func(name string) bool { return !slices.Contains(to.Middlewares, name) })
		},
	},
	{
		attribute: "strip_path_prefix", suffix: "strip",
		isSet: func(r Route) bool { return r.StripPathPrefix && r.PathPrefix != "/" },
		render: func(r Route, _ renderContext) middleware {
			return middleware{StripPrefix: &stripPrefix{Prefixes: []string{r.PathPrefix}}}
		},
	},
	{
		attribute: "request_headers", suffix: "headers",
		isSet: func(r Route) bool { return len(r.RequestHeaders) > 0 },
		render: func(r Route, _ renderContext) middleware {
			return middleware{Headers: &headers{Request: r.RequestHeaders}}
		},
	},
	{
		attribute: "redirect", suffix: "redirect",
		isSet:  Route.IsRedirect,
		render: func(r Route, _ renderContext) middleware { return r.Redirect.newMiddleware() },
	},
}

// hasSetting reports whether r sets a middlewareSetting that satisfies predicate.
func (r Route) hasSetting(predicate func(middlewareSetting) bool) bool {
	return slices.ContainsFunc(middlewareSettings, func(s middlewareSetting) bool { return predicate(s) && s.isSet(r) })
}

// HasAccessControl reports whether r has a setting that can deny a request.
func (r Route) HasAccessControl() bool {
	return r.hasSetting(func(s middlewareSetting) bool { return s.allowsMore != nil })
}

// usesClientIP reports whether a middleware of r depends on the client IP.
func (r Route) usesClientIP() bool {
	return r.hasSetting(func(s middlewareSetting) bool { return s.usesClientIP })
}

// listLostAccessControls returns the sorted attribute names of the access controls that the route from has, and that
// the route to lacks or relaxes.
func listLostAccessControls(from, to Route) (lost []string) {
	for _, s := range middlewareSettings {
		if s.allowsMore != nil && s.isSet(from) && (!s.isSet(to) || s.allowsMore(from, to)) {
			lost = append(lost, s.attribute)
		}
	}
	slices.Sort(lost)
	return lost
}

// allowsAdditional reports whether desired has an element that no entry of previous allows.
func allowsAdditional(previous, desired []string, allows func(entry, candidate string) bool) bool {
	return slices.ContainsFunc(desired, func(candidate string) bool {
		return !slices.ContainsFunc(previous, func(entry string) bool { return allows(entry, candidate) })
	})
}

// containsRange reports whether outer contains inner. Each is a CIDR range or an IP address.
func containsRange(outer, inner string) bool {
	outerRange, innerRange := parseRange(outer), parseRange(inner)
	return outerRange.Bits() <= innerRange.Bits() && outerRange.Contains(innerRange.Addr())
}

// parseRange parses a CIDR range or an IP address. For invalid text it returns the zero Prefix, which contains no
// address.
func parseRange(text string) netip.Prefix {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix
}
