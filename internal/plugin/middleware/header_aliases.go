package middleware

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// HeaderAliases removes the request headers that CGI, WSGI and PHP merge with a protected one. Two names are aliases if
// they are equal when each non-alphanumeric character is read as "-", as Remote_User and Remote-User are.
type HeaderAliases struct {
	// Names are the protected headers. Their aliases are removed, and they themselves never are.
	Names []string `json:"names,omitempty"`
	// Patterns are regular expressions. A header with a non-alphanumeric character other than "-" is removed if its
	// hyphenated canonical name matches one.
	Patterns []string `json:"patterns,omitempty"`
}

const hyphenatedNameCharacters = "-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

var nonAlphanumericPattern = regexp.MustCompile("[^0-9A-Za-z]")

type aliasFilter struct {
	// lowercaseNames and hyphenatedNames are sets of the protected names.
	lowercaseNames  map[string]bool
	hyphenatedNames map[string]bool
	// hyphenatedAliases has Remote-User if only Remote_User is protected.
	hyphenatedAliases []string
	patterns          []*regexp.Regexp
}

// newAliasFilter returns nil if config protects no header.
func newAliasFilter(config *HeaderAliases) (*aliasFilter, error) {
	if config == nil || len(config.Names)+len(config.Patterns) == 0 {
		return nil, nil
	}
	filter := &aliasFilter{lowercaseNames: map[string]bool{}, hyphenatedNames: map[string]bool{}}
	for _, text := range config.Names {
		name := strings.TrimSpace(text)
		filter.lowercaseNames[strings.ToLower(name)] = true
		filter.hyphenatedNames[hyphenateName(name)] = true
	}
	for name := range filter.hyphenatedNames {
		if !filter.lowercaseNames[strings.ToLower(name)] {
			filter.hyphenatedAliases = append(filter.hyphenatedAliases, name)
		}
	}
	for index, text := range config.Patterns {
		pattern, err := regexp.Compile(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("patterns[%d]: %w", index, err)
		}
		filter.patterns = append(filter.patterns, pattern)
	}
	return filter, nil
}

// hyphenateName returns the canonical form of name, with "-" for each non-alphanumeric character.
func hyphenateName(name string) string {
	return http.CanonicalHeaderKey(nonAlphanumericPattern.ReplaceAllLiteralString(name, "-"))
}

func (f *aliasFilter) removeAliases(header http.Header) {
	for _, name := range f.hyphenatedAliases {
		header.Del(name)
	}
	for name := range header {
		if strings.TrimLeft(name, hyphenatedNameCharacters) != "" && f.isAlias(name) {
			delete(header, name)
		}
	}
}

// isAlias takes a name that has a character outside hyphenatedNameCharacters.
func (f *aliasFilter) isAlias(name string) bool {
	if f.lowercaseNames[strings.ToLower(name)] {
		return false
	}
	hyphenated := hyphenateName(name)
	if f.hyphenatedNames[hyphenated] {
		return true
	}
	for _, pattern := range f.patterns {
		if pattern.MatchString(hyphenated) {
			return true
		}
	}
	return false
}
