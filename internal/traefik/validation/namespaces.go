package validation

import (
	"errors"
	"fmt"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// MaxNamespaces limits nomad_tags.namespaces. Each namespace costs every node a blocking query.
const MaxNamespaces = 32

// CheckNomadNamespace validates the name of one Nomad namespace.
func CheckNomadNamespace(name string) error {
	if !rules.IsNomadNamespace(name) {
		return fmt.Errorf("%.60q is not a Nomad namespace: write one name of at most 128 letters, digits and hyphens, with no wildcard", name)
	}
	return nil
}

// CheckNomadNamespaces validates nomad_tags.namespaces.
func CheckNomadNamespaces(names []string) error {
	switch {
	case len(names) == 0:
		return errors.New("the list is empty: name a namespace, or leave it unset to read the job's")
	case len(names) > MaxNamespaces:
		return fmt.Errorf("there are %d namespaces, and the limit is %d: divide them among several pools", len(names), MaxNamespaces)
	}
	seen := map[string]string{}
	for _, name := range names {
		if err := CheckNomadNamespace(name); err != nil {
			return err
		}
		// The access control checks index middlewares by their qualified name in lower case.
		if other, exists := seen[strings.ToLower(name)]; exists && other != name {
			return fmt.Errorf("%q and %q differ only in letter case: serve one of them from another pool", other, name)
		}
		seen[strings.ToLower(name)] = name
	}
	return nil
}
