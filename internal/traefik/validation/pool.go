package validation

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"text/template/parse"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

var (
	tagPrefixPattern          = regexp.MustCompile(`^[A-Za-z][\w-]*(\.[\w-]+)*$`)
	entryPointNamePattern     = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,62}$`)
	reservedEntryPointPattern = regexp.MustCompile(`(?i)^(ingress_.*|port_\d+|` + traefik.UnsharedEntryPoint + `)$`)
)

// CheckTagPrefix validates the prefix of a catalog's tags.
func CheckTagPrefix(prefix string) error {
	if !tagPrefixPattern.MatchString(prefix) {
		return errors.New(`it must be the part of a tag before ".enable", such as "traefik", ` +
			`in letters, digits, hyphens, underscores and inner dots`)
	}
	return nil
}

// CheckEntryPointName rejects a name that is invalid in a tag, or reserved for the pool's internal entrypoints.
func CheckEntryPointName(name string) error {
	switch {
	case !entryPointNamePattern.MatchString(name):
		return fmt.Errorf("the name %q must have at most 63 letters, digits, hyphens and underscores, "+
			"and start with a letter or a digit", name)
	case reservedEntryPointPattern.MatchString(name):
		return fmt.Errorf("the name %q is reserved for the pool's internal entrypoints: ingress_*, port_<number> and %s",
			name, traefik.UnsharedEntryPoint)
	}
	return nil
}

// CheckDefaultRule rejects a blank or invalid Go template, with which Traefik would not start the catalog's provider.
func CheckDefaultRule(text string) error {
	tree := parse.New("default_rule")
	tree.Mode = parse.SkipFuncCheck // Traefik defines additional template functions.
	if _, err := tree.Parse(text, "", "", map[string]*parse.Tree{}); err != nil {
		return fmt.Errorf("it is not a Go template: %s", strings.TrimPrefix(err.Error(), "template: default_rule:"))
	}
	if strings.TrimSpace(text) == "" {
		return errors.New("it is empty. Omit it to use Traefik's default")
	}
	return nil
}

// CheckConstraints rejects an expression for which Traefik would skip every app.
func CheckConstraints(expression string) error {
	_, err := traefik.ParseConstraints(expression)
	return err
}

// CheckThumbprint validates the thumbprint of an ACME account key: its SHA-256 digest according to RFC 7638, in
// base64url.
func CheckThumbprint(text string) error {
	if sum, err := base64.RawURLEncoding.Strict().DecodeString(text); err != nil || len(sum) != 32 || len(text) != 43 {
		return errors.New("a thumbprint is the SHA-256 of the account's public key as a JWK, in base64url: 43 letters, digits, hyphens " +
			"and underscores, with no = and no line break. The guide Recipes shows how to compute it")
	}
	return nil
}
