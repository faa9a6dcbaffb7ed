package protocol

import (
	"regexp"
	"sort"
	"strconv"
	"strings"
)

var quotedPattern = regexp.MustCompile("\"(?:[^\"\\\\]|\\\\.)+\"|`[^`]+`|'[^']+'")

// Redact replaces each of secrets in message with "***", case-insensitively, unless it is a substring of a longer word.
// It also replaces quoted substrings of secrets, because a parser quotes the part of a value at which it fails.
func Redact(message string, secrets []string) string {
	sorted := append([]string{}, secrets...)
	sort.SliceStable(sorted, func(i, j int) bool { return len(sorted[i]) > len(sorted[j]) })
	redacted := message
	lowercase := strings.ToLower(message)
	for _, secret := range sorted {
		if secret != "" && strings.Contains(lowercase, strings.ToLower(secret)) {
			pattern := regexp.MustCompile(`(?i)(^|[^\pL\pN])` + regexp.QuoteMeta(secret) + `($|[^\pL\pN])`)
			// Replace twice, because adjacent occurrences share the delimiter between them.
			redacted = pattern.ReplaceAllString(pattern.ReplaceAllString(redacted, "${1}***${2}"), "${1}***${2}")
		}
	}
	allSecrets := strings.ToLower(strings.Join(sorted, "\n"))
	for _, quoted := range quotedPattern.FindAllString(redacted, -1) {
		if strings.Contains(allSecrets, strings.ToLower(Unquote(quoted))) {
			redacted = strings.ReplaceAll(redacted, quoted, "***")
		}
	}
	return redacted
}

// Unquote removes the first and last character of quoted, and resolves escape sequences if they are valid in Go.
func Unquote(quoted string) string {
	if text, err := strconv.Unquote(quoted); err == nil {
		return text
	}
	return quoted[1 : len(quoted)-1]
}
