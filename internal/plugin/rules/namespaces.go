package rules

import (
	"regexp"
	"strings"
)

var (
	nomadNamespacePattern = regexp.MustCompile(`^[a-zA-Z0-9-]{1,128}$`)
	// referenceKeyPattern matches the keys of tags, in lower case, whose value names other elements.
	referenceKeyPattern = regexp.MustCompile(`\.(middlewares|service|serverstransport)(\[\d+\])?$`)
	// nomadSuffixPattern matches the provider of a list element that refers to [NomadProvider].
	nomadSuffixPattern = regexp.MustCompile(`@` + NomadProvider + `\s*(,|$)`)
)

// IsNomadNamespace reports whether Nomad accepts name for a namespace.
func IsNomadNamespace(name string) bool { return nomadNamespacePattern.MatchString(name) }

// FormatNomadProvider returns Traefik's name for the provider of one of providers.nomad.namespaces. Each has its own routers,
// middlewares and services. The namespace is "" if that option is not set.
func FormatNomadProvider(namespace string) string {
	if namespace == "" {
		return NomadProvider
	}
	return NomadProvider + "-" + namespace
}

// TrimNamespace returns the name of a provider without the namespace that [FormatNomadProvider] appends.
func TrimNamespace(provider string) string {
	if strings.HasPrefix(provider, NomadProvider+"-") {
		return NomadProvider
	}
	return provider
}

// resolveNomadReferences makes "@nomad" in a tag's value refer to the app's own namespace, so that an app keeps working when
// its pool starts to list namespaces.
func (a *App) resolveNomadReferences(foldedKey, value string) string {
	if TrimNamespace(a.provider) == a.provider || !referenceKeyPattern.MatchString(foldedKey) {
		return value
	}
	return nomadSuffixPattern.ReplaceAllString(value, "@"+a.provider+"${1}")
}
