package issuer

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

// MaxDomains limits the domains and the wildcards of an issuer, each.
const MaxDomains = 100

// CheckDomain validates an element of domains. A single label, such as "internal", is valid.
func CheckDomain(domain string) error {
	if strings.HasPrefix(domain, "*.") {
		return errors.New("a domain includes every host below it, so omit the asterisk. To order a wildcard, also add it to wildcards")
	}
	if !acme.IsValidName("a." + domain) {
		return errors.New("use only lower-case letters, digits, hyphens and dots, with no dot at the end")
	}
	return nil
}

// CheckWildcard validates an element of wildcards.
func CheckWildcard(wildcard string) error {
	if domain, isWildcard := strings.CutPrefix(wildcard, "*."); !isWildcard || !acme.IsValidName(domain) {
		return errors.New("write an asterisk, a dot and a lower-case domain, as in *.example.com")
	}
	return nil
}

// CheckEmail validates the contact address of an account.
func CheckEmail(email string) error {
	if parsed, err := mail.ParseAddress(email); err != nil || parsed.Address != email {
		return errors.New("write one address with no display name, as in ops@example.com")
	}
	return nil
}

// CheckDirectoryURL validates the URL of an ACME server's directory.
func CheckDirectoryURL(text string) error {
	if parsed, err := url.Parse(text); err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil {
		return fmt.Errorf("write an https URL with no credentials, as in %s", DefaultDirectoryURL)
	}
	return nil
}

// CheckHMACKey validates the key of an external account binding.
func CheckHMACKey(key string) error {
	if decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(key, "=")); err != nil || len(decoded) == 0 {
		return errors.New("it is not base64url")
	}
	return nil
}
