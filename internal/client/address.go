package client

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// errAddress omits the rejected address, which may contain a password.
var errAddress = errors.New("the address must be host:port, http://host:port, https://host:port or unix:///path, " +
	"with no query string; percent-encode any user name and password in it")

// CheckAddress returns an error if address is not a valid HTTP API address.
func CheckAddress(address string) error {
	_, err := parseAddress(address, "http", "80")
	return err
}

// parseAddress validates and normalizes address. An address without a scheme gets defaultScheme and, if it also lacks a
// port, defaultPort.
func parseAddress(address, defaultScheme, defaultPort string) (*url.URL, error) {
	address = strings.TrimSpace(address)
	lacksScheme := !strings.Contains(address, "://")
	if ip, err := netip.ParseAddr(address); err == nil {
		address = net.JoinHostPort(ip.String(), defaultPort)
	}
	if lacksScheme {
		address = defaultScheme + "://" + address
	}

	u, err := url.Parse(address)
	if err != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "" {
		return nil, errAddress
	}
	if u.Scheme == "unix" && u.Host == "" && u.Path != "" {
		return u, nil
	}
	// An "@" in the path means that the password contains an unescaped slash.
	if u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(u.Path, "@") {
		return nil, errAddress
	}
	if u.Port() == "" && lacksScheme {
		u.Host = net.JoinHostPort(u.Hostname(), defaultPort)
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errAddress
	}
	u.Host = strings.ToLower(u.Host)
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), ""
	return u, nil
}

// formatWithoutCredentials returns address as a string without its user name and password.
func formatWithoutCredentials(address *url.URL) string {
	u := *address
	u.User = nil
	return u.String()
}

// formatBaseURL returns the address to configure in an API client: only a scheme and a host. The transport adds the
// Unix socket, path prefix and credentials.
func formatBaseURL(address *url.URL) string {
	if address.Scheme == "unix" {
		return "http://localhost"
	}
	return formatWithoutCredentials(&url.URL{Scheme: address.Scheme, Host: address.Host})
}
