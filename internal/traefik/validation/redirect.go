package validation

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// CheckRedirectTarget validates a value of [traefik.Redirect.To].
func CheckRedirectTarget(to string) error {
	u, err := url.Parse(to)
	switch {
	case strings.Contains(to, "@"):
		return errors.New("the URL contains credentials, which every client would receive: remove them and the @")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return fmt.Errorf("%q is not a URL with a scheme and a host: write it as https://example.com", to)
	case strings.ContainsAny(to, "?#"):
		return fmt.Errorf("%q has a query or a fragment: remove it, since a redirect preserves the request's query", to)
	case strings.Contains(u.Host, "*"):
		return fmt.Errorf("%q has a *: name the one host that clients are sent to", to)
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); strings.Contains(u.Host, ":") && (err != nil || port == 0) {
		return fmt.Errorf("%q does not end its host with a port from 1 to 65535: write it as https://example.com:8443", to)
	}
	if err := CheckHost(u.Hostname()); err != nil || u.Path == "" {
		return err
	}
	return CheckPathPrefix(u.EscapedPath())
}

// CheckRedirectLoop returns an error if the target of w.Redirect matches w's own hosts and prefix.
func CheckRedirectLoop(w traefik.Web) error {
	w = w.Normalize()
	u, err := url.Parse(w.Redirect.To)
	if err != nil || !w.IsRedirect() {
		return err
	}
	scheme, port := "https", "443"
	if w.TLS == traefik.NoTLS {
		scheme, port = "http", "80"
	}
	path := u.Path
	if !w.StripPathPrefix {
		path += w.PathPrefix
	}
	// If the pool terminates TLS for a host, the HTTP port redirects to HTTPS, so both schemes reach the route.
	isSamePort := u.Scheme == scheme && u.Port() == port || u.Port() == "" && (u.Scheme == scheme || w.TLS == traefik.Terminate)
	if isSamePort && slices.Contains(w.Hosts, traefik.NormalizeHost(u.Hostname())) && traefik.IsUnderPrefix(path, w.PathPrefix) {
		return fmt.Errorf("%s is served by this service, which would cause a redirect loop: remove that host from hosts", w.Redirect.To)
	}
	return nil
}
