package traefik_test

import (
	"net/url"
	"path"
	"regexp"
	"strings"
)

// A pathResolver models how one kind of backend resolves a raw request path to a resource.
type pathResolver func(raw string) string

var (
	parametersPattern    = regexp.MustCompile(`;[^/]*`)
	extensionPattern     = regexp.MustCompile(`([^/])\.[^/]*$`)
	paddedSegmentPattern = regexp.MustCompile(`\s*/\s*|\s+$`)
	sessionPattern       = regexp.MustCompile(`/\([A-Za-z]\([^/]*\)\)`)
	ntfsStreamPattern    = regexp.MustCompile(`(?i):(\$i30)?:\$(index_allocation|data)`)
	paddedDotsPattern    = regexp.MustCompile(`/\.\. +(/|$)`)
	trailingDotsPattern  = regexp.MustCompile(`([^/. ])[. ]+(/|$)`)
	truncatedPattern     = regexp.MustCompile(`(?s)[?#\x00].*`)
)

func unescapePath(raw string) string {
	if plain, err := url.PathUnescape(raw); err == nil {
		return plain
	}
	return raw
}

func replaceBackslashes(p string) string { return strings.ReplaceAll(p, `\`, "/") }

func resolveExpress(raw string) string { return strings.ToLower(replaceBackslashes(raw)) }

func resolveTomcat(raw string) string {
	return path.Clean(replaceBackslashes(unescapePath(parametersPattern.ReplaceAllString(raw, ""))))
}

func resolveSpring(raw string) string {
	return extensionPattern.ReplaceAllString(paddedSegmentPattern.ReplaceAllStringFunc(resolveTomcat(raw), strings.TrimSpace), "$1")
}

func resolveIIS(raw string) string {
	p := ntfsStreamPattern.ReplaceAllString(sessionPattern.ReplaceAllString(replaceBackslashes(unescapePath(raw)), ""), "")
	p = path.Clean(trailingDotsPattern.ReplaceAllString(paddedDotsPattern.ReplaceAllString(p, "/..$1"), "$1$2"))
	return strings.ReplaceAll(strings.ToLower(strings.ToUpper(p)), "/intern~1", "/internals")
}

func resolveNginx(raw string) string { return path.Clean(unescapePath(raw)) }

// chainAfterNginx models backend behind nginx, which forwards the decoded path.
func chainAfterNginx(backend pathResolver) pathResolver {
	return func(raw string) string { return backend(truncatedPattern.ReplaceAllString(resolveNginx(raw), "")) }
}

var pathResolvers = map[string]pathResolver{
	"Express": resolveExpress, "Tomcat": resolveTomcat, "Spring": resolveSpring, "IIS": resolveIIS, "nginx": resolveNginx,
	"Express behind nginx": chainAfterNginx(resolveExpress), "Spring behind nginx": chainAfterNginx(resolveSpring),
	"IIS behind nginx": chainAfterNginx(resolveIIS),
}
