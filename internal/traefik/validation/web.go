// Package validation checks user input before package traefik renders it. Each error names the cause and the fix.
package validation

import (
	"errors"
	"fmt"
	"maps"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// The limits of one route.
const (
	MaxHosts       = 100
	MaxUsers       = 200
	MaxHeaders     = 50
	MaxHeaderValue = 8192
	MaxRateLimit   = 1_000_000

	maxHostLength       = 253
	maxHeaderNameLength = 128
	maxUserNameLength   = 255
)

var (
	hostLabelPattern   = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?$`)
	pathSegmentPattern = regexp.MustCompile(`^[\w.~-]+$`)
	headerNamePattern  = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	// passwordHashPattern matches the hashes that Traefik can verify: bcrypt, Apache's or crypt's MD5, and SHA-1.
	passwordHashPattern = regexp.MustCompile(`^(\$2[abxy]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{53}` +
		`|\$(apr1|1)\$[./A-Za-z0-9]{1,8}\$[./A-Za-z0-9]{22}|\{SHA\}[+/A-Za-z0-9]{27}=)$`)
)

// CheckHosts validates the hosts of one route, which may include [traefik.AnyHost].
func CheckHosts(hosts []string) error {
	switch {
	case len(hosts) == 0:
		return errors.New("the list is empty: name a host, or leave it unset to give the service a port of its own")
	case len(hosts) > MaxHosts:
		return fmt.Errorf("there are %d hosts, and the limit is %d: use a wildcard, or another service", len(hosts), MaxHosts)
	}
	for _, host := range hosts {
		if err := CheckHost(host); err != nil && host != traefik.AnyHost {
			return err
		}
	}
	return nil
}

// CheckHost validates a DNS name, ignoring case. The first label may be "*".
func CheckHost(host string) error {
	name := strings.TrimPrefix(traefik.NormalizeHost(host), "*.")
	switch {
	case len(traefik.NormalizeHost(host)) > maxHostLength:
		return fmt.Errorf("a host has at most %d characters, and this one has %d", maxHostLength, len(host))
	case strings.Contains(host, "://"):
		return fmt.Errorf("%q is a URL: give the name alone, such as app.example.com", host)
	case strings.Contains(host, "/"):
		return fmt.Errorf("%q has a path: give the name alone, and the path in path_prefix", host)
	case strings.Contains(host, ":"):
		return fmt.Errorf("%q has a port: give the name alone, since the pool sets the ports", host)
	case strings.Contains(name, "*"):
		return fmt.Errorf("%q has a misplaced *: it can only be the entire first label, as in *.example.com", host)
	case strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }):
		return fmt.Errorf("%q is not ASCII: give it in Punycode, as clients send it, such as xn--bcher-kva.example", host)
	}
	for label := range strings.SplitSeq(name, ".") {
		if !hostLabelPattern.MatchString(label) {
			return fmt.Errorf("%q is not a DNS name: between dots, use 1 to 63 letters, digits, underscores and inner hyphens", host)
		}
	}
	return nil
}

// CheckPathPrefix validates that prefix consists of complete segments of unreserved URL characters. Traefik versions
// disagree on whether any other character matches its percent-encoded form, which would let a request bypass access
// control.
func CheckPathPrefix(prefix string) error {
	switch {
	case len(prefix) > traefik.MaxPathPrefix:
		return fmt.Errorf("a path prefix has at most %d characters, and this one has %d", traefik.MaxPathPrefix, len(prefix))
	case !strings.HasPrefix(prefix, "/"):
		return fmt.Errorf("%q does not start with a slash: write it as /api", prefix)
	case prefix == "/":
		return nil
	case strings.Contains(prefix, "*"):
		return fmt.Errorf("%q has a *: remove it, since a prefix matches every path below it", prefix)
	}
	for segment := range strings.SplitSeq(strings.TrimSuffix(prefix[1:], "/"), "/") {
		if segment == "" || segment == "." || segment == ".." {
			return fmt.Errorf("%q has an empty segment or a dot segment: write the plain path", prefix)
		}
		if !pathSegmentPattern.MatchString(segment) {
			return fmt.Errorf("%q has a character with more than one URL encoding: use letters, digits, and - . _ ~", prefix)
		}
	}
	return nil
}

// hopByHopHeaders apply to a single connection, or delimit a message.
var hopByHopHeaders = []string{"Connection", "Content-Length", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}

// CheckHeaders validates a map of header names to values. An empty value removes the header. Errors never include a
// value.
func CheckHeaders(headers map[string]string) error {
	if len(headers) > MaxHeaders {
		return fmt.Errorf("there are %d headers, and the limit is %d", len(headers), MaxHeaders)
	}
	nameByCanonical := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		canonical, value := textproto.CanonicalMIMEHeaderKey(name), strings.TrimSpace(headers[name])
		switch {
		case len(name) > maxHeaderNameLength || !headerNamePattern.MatchString(name):
			return fmt.Errorf("%.40q is not a header's name: use up to %d letters, digits and hyphens, with no colon",
				name, maxHeaderNameLength)
		case nameByCanonical[canonical] != "":
			return fmt.Errorf("%q and %q are the same header: keep one of them", nameByCanonical[canonical], name)
		case slices.Contains(hopByHopHeaders, canonical):
			return fmt.Errorf("%q is a hop-by-hop header, which Traefik sets: remove it", name)
		case len(value) > MaxHeaderValue:
			return fmt.Errorf("the value of %q has %d bytes, and the limit is %d", name, len(value), MaxHeaderValue)
		case value == "" && headers[name] != "":
			return fmt.Errorf(`the value of %q is blank: give it text, or "" to remove the header`, name)
		case !isSingleLine(strings.ReplaceAll(value, "\t", " ")):
			return fmt.Errorf("the value of %q has a line break or a control character: write it on one line", name)
		}
		nameByCanonical[canonical] = name
	}
	return nil
}

func isSingleLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// CheckBasicAuthUsers validates htpasswd lines. An empty list disables basic authentication. Errors include no part of
// a line, since any part may be a password.
func CheckBasicAuthUsers(lines []string) error {
	const advice = "make each with `htpasswd -nB NAME`"
	if len(lines) > MaxUsers {
		return fmt.Errorf("there are %d users, and the limit is %d", len(lines), MaxUsers)
	}
	hashes := map[string]string{}
	for _, line := range lines {
		line = traefik.NormalizeUser(line)
		user, hash, ok := strings.Cut(line, ":")
		switch {
		case line == "":
			return errors.New("an element is blank: if the lines come from a file, pass it through trimspace before split")
		case !isSingleLine(line):
			return errors.New("an element has a line break or a control character: give one user in each")
		case strings.HasPrefix(line, "#"):
			return errors.New("a line starts with #, which makes it a comment: leave it out")
		case !ok || user == "":
			return errors.New("a line is not NAME:HASH: " + advice)
		case len(user) > maxUserNameLength:
			return fmt.Errorf("a user's name has more than %d bytes", maxUserNameLength)
		case !passwordHashPattern.MatchString(hash):
			return errors.New("a password is not hashed with bcrypt, MD5 or SHA-1, the only hashes that Traefik supports: " + advice)
		case hashes[user] != "" && hashes[user] != hash:
			return errors.New("two lines have the same user name: keep one of them")
		}
		hashes[user] = hash
	}
	return nil
}
