package generate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

// A route is a tagged router that a service can replace.
type route struct {
	router
	// backend has the attributes that select the instances.
	backend           *node
	entryPoint        *entryPoint
	hosts, exclusions []string
	pathPrefix        string
}

// newRoute returns an error that says why no service can replace r with no change to its responses.
func (c *converter) newRoute(r router) (rt route, err error) {
	rt.router = r
	if r.app.obstacle != "" {
		return rt, errors.New(r.app.obstacle)
	}
	if rt.backend, err = c.convertBackend(r); err != nil {
		return rt, err
	}
	if rt.entryPoint, err = c.selectSharedEntryPoint(r); err != nil {
		return rt, err
	}
	if err = rt.parseRule(); err != nil {
		return rt, err
	}
	if err = c.checkReferences(rt); err != nil {
		return rt, err
	}
	rt.exclusions, err = c.computeExclusions(rt)
	return rt, err
}

func (rt *route) sharesHostWith(other route) bool {
	return slices.ContainsFunc(rt.hosts, func(host string) bool { return slices.Contains(other.hosts, host) })
}

// selectSharedEntryPoint returns the entrypoint on which a service would serve the requests of r.
func (c *converter) selectSharedEntryPoint(r router) (*entryPoint, error) {
	if r.namesEntryPoints && slices.ContainsFunc(r.entryPoints, func(e *entryPoint) bool { return e != c.http && e != c.https }) {
		return nil, errors.New("it uses an entrypoint other than those of http_port and https_port")
	}
	servesHTTP := r.usesEntryPoint(c.http) && !r.usesTLS(c.http) && r.Protocol == rules.HTTP && c.http.getRedirect() == nil
	servesTLS := r.usesEntryPoint(c.https) && r.usesTLS(c.https) && (r.Protocol == rules.TCP || c.https.getRedirect() == nil)
	switch {
	case servesHTTP && servesTLS:
		return nil, errors.New("it serves both HTTP and HTTPS, and a service serves one of them")
	case servesHTTP:
		return c.http, nil
	case !servesTLS:
		return nil, errors.New("it serves neither HTTP on http_port nor TLS on https_port")
	case !r.Passthrough && c.http != nil && !c.redirectsToHTTPS():
		return nil, fmt.Errorf("a service would redirect HTTP to HTTPS permanently, which the entrypoint %s does not", c.http.name)
	}
	return c.https, nil
}

// redirectsToHTTPS reports whether the HTTP entrypoint gives every request the redirect that a service would.
func (c *converter) redirectsToHTTPS() bool {
	redirect := c.http.getRedirect()
	return slices.Contains([]string{c.https.name, ":" + c.https.portValue.text}, redirect.find("to").getText()) &&
		slices.Contains([]string{"", "https"}, redirect.find("scheme").getText()) &&
		redirect.find("permanent").getBool(true) && redirect.find("priority") == nil
}

// parseRule sets hosts and pathPrefix if the rule is a set of hosts with one prefix.
func (rt *route) parseRule() error {
	errNotPlain := errors.New("its rule is not a set of hosts with one path prefix")
	var prefixes []string
	for _, term := range rt.terms {
		var hosts []string
		prefix := "/"
		for _, call := range term {
			switch {
			case isHostCall(call) && len(call.Args) == 1 && !strings.Contains(call.Args[0], "*"):
				hosts = append(hosts, strings.ToLower(call.Args[0]))
			case call.Name == "pathprefix" && !call.Negated && len(call.Args) == 1 && prefix == "/":
				prefix = call.Args[0]
			default:
				return errNotPlain
			}
		}
		if len(hosts) != 1 || hasPlaceholder(hosts[0]+prefix) {
			return errNotPlain
		}
		rt.hosts, prefixes = append(rt.hosts, hosts[0]), append(prefixes, prefix)
	}
	if prefixes = sets.Sorted(prefixes); len(prefixes) != 1 {
		return errNotPlain
	}
	rt.hosts, rt.pathPrefix = sets.Sorted(rt.hosts), prefixes[0]
	// A service would also take the prefix without its final slash.
	if validation.CheckHosts(rt.hosts) != nil || validation.CheckPathPrefix(rt.pathPrefix) != nil ||
		rt.pathPrefix != "/" && strings.HasSuffix(rt.pathPrefix, "/") {
		return errors.New("a service cannot have its host or its path prefix")
	}
	return nil
}

// checkReferences rejects middlewares and TLS options that a service cannot name.
func (c *converter) checkReferences(rt route) error {
	if len(rt.Middlewares) > 0 && (rt.Protocol != rules.HTTP || validation.CheckMiddlewares(rt.Middlewares) != nil) {
		return errors.New("a service cannot name its middlewares")
	}
	for _, name := range rt.Middlewares {
		if _, isDefined := c.middlewareTypes[rules.MiddlewareKey(rt.Protocol, name)]; !isDefined {
			return fmt.Errorf("the definition of its middleware %s was not found", name)
		}
	}
	options := rt.getTLSOptions(rt.entryPoint)
	if options == rules.DefaultTLSOptions {
		if rt.entryPoint.getTLS().find("options") != nil && !rt.Passthrough {
			return errors.New("its own TLS settings replace the options of its entrypoint")
		}
		return nil
	}
	if rt.Passthrough || validation.CheckTLSOptions(options) != nil ||
		c.dynamic.find("tls", "options", strings.TrimSuffix(options, "@"+rules.FileProvider)) == nil {
		return errors.New("a service cannot name its TLS options")
	}
	return nil
}
