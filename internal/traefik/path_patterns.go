package traefik

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// Backends resolve many path variants to the same resource. Express and IIS ignore case. Tomcat and Spring drop ";x"
// from each segment, and Spring also drops an extension. IIS treats a backslash as a slash, trims trailing dots and
// spaces from a segment, and accepts short names, NTFS streams and session IDs in the path. nginx decodes the path
// before cleaning it, and forwards the result.
//
// These expressions match a path after its leading slash. Traefik versions differ in which escapes they decode before
// matching, so each character may be literal, percent-encoded, or encoded again for each proxy in the chain.
const (
	escape    = `%(?:25)*`
	separator = `(?:[/\\]|` + escape + `(?:2f|5c))`
	dot       = `(?:\.|` + escape + `2e)`
	// whitespace matches a character that backends trim. A byte that is not valid UTF-8 matches as U+FFFD.
	whitespace = `(?:[\x00- \x85\xa0\x{feff}\x{fffd}]|` + escape + `(?:[01]\w|20))`
	semicolon  = `(?:;|` + escape + `3b)`
	// ignoredSuffix matches the text that a backend may drop after a segment's name, including empty segments.
	ignoredSuffix = `(?:[\x00- ./\\\x85\xa0\x{feff}\x{fffd}]|` + escape + `(?:[01]\w|2[0ef]|5c)|` + semicolon + `[^/]*|` +
		`(?::|%3a)(?:[\w$:]|%24|%3a)*|(?:\(|%28)[a-z](?:\(|%28)(?:[\w()]|%2[89])*)*`
	// segmentEnd matches the end of a segment's name: a separator, the end of the path, or the start of path
	// parameters.
	segmentEnd = `(?:$|[/\\;:?#\x00]|` + escape + `(?:2[3f]|3[abf]|5c|00))`
)

const (
	// pathTraversalPattern matches a path that a backend may resolve to a location outside its literal prefix. It also
	// matches path parameters that contain a separator, since backends disagree on where the next segment starts.
	pathTraversalPattern = `(?:.*` + separator + `)?` +
		whitespace + `*` + dot + `(?:` + whitespace + `*` + dot + `)+` + whitespace + `*` + segmentEnd +
		`|.*` + semicolon + `[^/]*(?:\\|` + escape + `(?:2f|5c))`
	encodedSlashPattern = `.*%2f`
)

// buildPathVariantPattern returns an expression that matches every path that a backend may resolve to prefix or to a
// path below it. TestBuildPathVariantPattern_DocumentedRequests runs this example, for the prefix /api/internals:
//
//	Request path                       Matches  Reason
//	/api/internals/x                   yes      literal match
//	/API/Internals                     yes      Express and IIS ignore case
//	/%61pi/internals                   yes      percent-encoded letter
//	/%2561pi/internals                 yes      encoded twice, for a backend behind nginx
//	/api;v=1/internals                 yes      Tomcat drops path parameters
//	/api/internals.json                yes      Spring drops the extension
//	/api//./internals                  yes      empty and dot segments are removed
//	/api\internals                     yes      IIS treats a backslash as a slash
//	/api.%20/internals                 yes      IIS trims trailing dots and spaces
//	/api/INTERN~1                      yes      Windows short name
//	/api::$INDEX_ALLOCATION/internals  yes      NTFS stream
//	/(S(a1))/api/internals             yes      ASP.NET session ID
//	/api/internals2                    no       different segment
//	/x/api/internals                   no       different prefix
//	/x/../api/internals                no       matches [pathTraversalPattern], and is rejected instead
func buildPathVariantPattern(prefix string) string {
	boundary := ignoredSuffix + separator
	segments := mapStrings(splitCanonicalSegments(prefix), func(name string) string { return whitespace + "*" + buildSegmentPattern(name) })
	return "(?:" + boundary + ")?" + strings.Join(segments, boundary) + whitespace + "*(?:" + dot + "|" + segmentEnd + ")"
}

// splitCanonicalSegments returns the non-empty segments of prefix, in lower case and without trailing dots.
func splitCanonicalSegments(prefix string) (segments []string) {
	for segment := range strings.SplitSeq(strings.ToLower(prefix), "/") {
		if segment = strings.TrimRight(segment, "."); segment != "" {
			segments = append(segments, segment)
		}
	}
	return segments
}

// buildSegmentPattern returns an expression that matches segment, which must be in lower case, or its Windows short
// name.
func buildSegmentPattern(segment string) string {
	if stem, ok := getShortNameStem(segment); ok {
		return "(?:" + buildLiteralPattern(segment) + "|" + buildLiteralPattern(stem) + `(?:` + escape + `3)?\d)`
	}
	return buildLiteralPattern(segment)
}

// getShortNameStem returns the Windows 8.3 short name of name without its final digit, such as "intern~" for
// "internals". If name has no short name, it returns name and false.
func getShortNameStem(name string) (stem string, ok bool) {
	if stem = strings.ReplaceAll(name, ".", ""); len(name) <= 8 || len(stem) < 6 {
		return name, false
	}
	return stem[:6] + "~", true
}

// buildLiteralPattern returns an expression that matches text with each character either literal or percent-encoded.
// text must be in lower case, and contain only the characters that are valid in a path prefix.
func buildLiteralPattern(text string) string {
	var pattern strings.Builder
	for _, c := range text {
		unescaped, code := regexp.QuoteMeta(string(c)), fmt.Sprintf("%x", c)
		if unicode.IsLetter(c) {
			code = fmt.Sprintf("[%x%x]%x", unicode.ToUpper(c)>>4, c>>4, c&0xf)
		}
		if c == 'i' { // Java and .NET case-fold the Turkish dotted and dotless I to i, and Go does not.
			unescaped = `[i\x{130}\x{131}]`
		}
		pattern.WriteString("(?:" + unescaped + "|" + escape + code + ")")
	}
	return pattern.String()
}

// A canonicalPath is the result of [splitCanonicalSegments] with a slash after each segment. It is empty for the prefix
// "/".
type canonicalPath string

func newCanonicalPath(prefix string) canonicalPath {
	return canonicalPath(strings.Join(append(splitCanonicalSegments(prefix), ""), "/"))
}

// newShortNamePath returns the canonicalPath of prefix with each segment replaced by its short name's stem. Prefixes
// with ambiguous short names have equal results.
func newShortNamePath(prefix string) canonicalPath {
	stems := mapStrings(splitCanonicalSegments(prefix), func(name string) string {
		stem, _ := getShortNameStem(name)
		return stem
	})
	return canonicalPath(strings.Join(append(stems, ""), "/"))
}

// covers reports whether the result of [buildPathVariantPattern] for p matches other.
func (p canonicalPath) covers(other canonicalPath) bool {
	rest, ok := strings.CutPrefix(string(other), strings.TrimSuffix(string(p), "/"))
	return p == "" || ok && (strings.HasPrefix(rest, "/") || strings.HasPrefix(rest, "."))
}

// IsUnderPrefix reports whether path equals prefix or is below it. The comparison is literal, by complete segments.
func IsUnderPrefix(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return prefix == "/" || ok && (rest == "" || rest[0] == '/')
}
