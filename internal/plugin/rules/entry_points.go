package rules

// CurrentSyntax is the ruleSyntax that selects Traefik 3's syntax, whatever the default is.
const CurrentSyntax = "default"

// EntryPoints are a pool's entrypoints, with the defaults that Traefik applies to their routers.
type EntryPoints struct {
	// HTTP and HTTPS are shared with services. Each is empty if the pool does not have that port.
	HTTP  string `json:"http,omitempty"`
	HTTPS string `json:"https,omitempty"`
	// External, which are TCP, and UDP are used by external routers only.
	External []string `json:"external,omitempty"`
	UDP      []string `json:"udp,omitempty"`
	// Declared are those of HTTP, HTTPS and External that the pool's static_config has. They behave as in a stock Traefik.
	Declared []EntryPoint `json:"declared,omitempty"`
	// RuleSyntax is the syntax of a router that has a rule and names none. Empty means [CurrentSyntax].
	RuleSyntax string `json:"ruleSyntax,omitempty"`
}

// An EntryPoint has the settings of an entrypoint that apply to its routers.
type EntryPoint struct {
	Name        string   `json:"name"`
	IsDefault   bool     `json:"isDefault,omitempty"`
	Middlewares []string `json:"middlewares,omitempty"`
	// TLSOptions applies to an HTTP router without a tls section. If it is empty, such a router serves plain HTTP.
	TLSOptions string `json:"tlsOptions,omitempty"`
}

// Shared returns the entrypoints that services with hosts use.
func (e EntryPoints) Shared() []string {
	names := []string{}
	for _, name := range []string{e.HTTP, e.HTTPS} {
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// ListDefaults returns the entrypoints of an HTTP or TCP router that names none: those with asDefault, or else the shared and the
// declared ones.
func (e EntryPoints) ListDefaults() []string {
	flagged := []string{}
	all := e.Shared()
	for _, declared := range e.Declared {
		if declared.IsDefault {
			flagged = append(flagged, declared.Name)
		}
		if !containsString(all, declared.Name) {
			all = append(all, declared.Name)
		}
	}
	if len(flagged) > 0 {
		return flagged
	}
	return all
}

// FindDeclared returns the element of Declared with the given name, or the zero value.
func (e EntryPoints) FindDeclared(name string) EntryPoint {
	for _, declared := range e.Declared {
		if declared.Name == name {
			return declared
		}
	}
	return EntryPoint{}
}

// impliesTLS reports whether the pool adds TLS to the HTTPS entrypoint, which it does unless that is declared.
func (e EntryPoints) impliesTLS() bool { return e.HTTPS != "" && e.FindDeclared(e.HTTPS).Name == "" }

// GetTLSOptions returns the TLS options that the named entrypoint gives an HTTP router without a tls section, or "" for plain HTTP.
func (e EntryPoints) GetTLSOptions(name string) string {
	if name == e.HTTPS && e.impliesTLS() {
		return DefaultTLSOptions
	}
	return e.FindDeclared(name).TLSOptions
}

// HasTLS reports whether one of the named entrypoints terminates TLS for an HTTP router without a tls section.
func (e EntryPoints) HasTLS(names []string) bool {
	for _, name := range names {
		if e.GetTLSOptions(name) != "" {
			return true
		}
	}
	return false
}

// ListMiddlewares returns the middlewares of the named entrypoints.
func (e EntryPoints) ListMiddlewares(names []string) []string {
	middlewares := []string{}
	for _, name := range names {
		middlewares = append(middlewares, e.FindDeclared(name).Middlewares...)
	}
	return middlewares
}

// splitByTLSOptions returns r as routers that each have one set of TLS options. An HTTP router without a tls section gets a
// copy for each entrypoint with named options, so that only the requests there are checked for a client certificate.
func (e EntryPoints) splitByTLSOptions(r Router) []Router {
	if r.Protocol != HTTP || r.HasTLS {
		return []Router{r}
	}
	remainder := r
	remainder.EntryPoints = []string{}
	parts := []Router{}
	for _, name := range r.EntryPoints {
		options := e.GetTLSOptions(name)
		if options == "" || options == DefaultTLSOptions {
			remainder.EntryPoints = append(remainder.EntryPoints, name)
			continue
		}
		part := r
		part.Name = r.Name + "-ingress-on-" + name
		part.EntryPoints = []string{name}
		part.TLSOptions = options
		parts = append(parts, part)
	}
	if len(remainder.EntryPoints) > 0 || len(parts) == 0 {
		parts = append(parts, remainder)
	}
	parts[len(parts)-1].Name = r.Name // One part replaces r.
	return parts
}
