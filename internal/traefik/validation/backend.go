package validation

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// The limits of one route's [traefik.Backend].
const (
	MaxAddresses = 100
	MaxShares    = 20
	MaxWeight    = 10_000
)

// CheckDiscovery validates the attribute discovery, ignoring case.
func CheckDiscovery(name string) error {
	if !slices.Contains([]string{traefik.Mesh, traefik.ConsulCatalog, traefik.NomadRegistry}, strings.ToLower(name)) {
		return errors.New(`write "mesh", "consul" or "nomad"`)
	}
	return nil
}

// CheckAddresses validates host:port pairs. Each host must be an IP address or a DNS name.
func CheckAddresses(addresses []string) error {
	switch {
	case len(addresses) == 0:
		return errors.New("the list is empty: name an address, or leave it unset and give a destination")
	case len(addresses) > MaxAddresses:
		return fmt.Errorf("there are %d addresses, and the limit is %d: register them in Consul or Nomad instead",
			len(addresses), MaxAddresses)
	}
	for _, address := range addresses {
		if err := checkAddress(address); err != nil {
			return err
		}
	}
	return nil
}

func checkAddress(address string) error {
	if strings.ContainsAny(address, "/@") { // The error omits address, which may contain a password.
		return errors.New("an address is a URL: give only host:port, and destination_tls if the backend uses TLS")
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%q is not host:port: write it as 10.0.0.5:8080, db.example.com:5432 or [fd00::5]:8080", address)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return fmt.Errorf("%q has no port from 1 to 65535", address)
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" {
		return nil
	}
	return CheckServerName(host)
}

// CheckServerName validates a DNS name that is not a wildcard.
func CheckServerName(name string) error {
	if strings.Contains(name, "*") {
		return fmt.Errorf("%q is a wildcard: give the name of one server", name)
	}
	return CheckHost(name)
}

// CheckSplit requires a positive total weight, and a distinct destination and tag for each share.
func CheckSplit(shares []traefik.Share) error {
	seen := map[traefik.Share]bool{}
	total := 0
	for _, s := range shares {
		total += s.Weight
		s.Weight = 0
		if seen[s] {
			return fmt.Errorf("two shares have the destination %q and the same tag: add up their weights, or change one tag", s.Destination)
		}
		seen[s] = true
	}
	if total == 0 {
		return errors.New("no share has a weight above 0: give one a weight")
	}
	return nil
}

// CheckHealthPath validates an absolute path with an optional query.
func CheckHealthPath(path string) error {
	_, err := url.ParseRequestURI(path)
	if err != nil || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") || strings.ContainsAny(path, " #") ||
		len(path) > traefik.MaxPathPrefix {
		return fmt.Errorf("write a path such as /healthz, of at most %d characters, escaped as in a URL", traefik.MaxPathPrefix)
	}
	return nil
}

// CheckCookieName validates that name is an HTTP token, which a client returns unchanged.
func CheckCookieName(name string) error {
	if len(name) > maxHeaderNameLength || !headerNamePattern.MatchString(name) {
		return fmt.Errorf("a cookie's name is up to %d letters, digits, hyphens and underscores", maxHeaderNameLength)
	}
	return nil
}
