package traefik

import (
	"regexp"
	"testing"
)

// TestBuildPathVariantPattern_DocumentedRequests runs the example in the doc comment of buildPathVariantPattern.
func TestBuildPathVariantPattern_DocumentedRequests(t *testing.T) {
	compile := func(expression string) *regexp.Regexp { return regexp.MustCompile("^/(?is:" + expression + ")") }
	variant, traversal := compile(buildPathVariantPattern("/api/internals")), compile(pathTraversalPattern)
	for _, test := range []struct {
		path                   string
		isVariant, isTraversal bool
	}{
		{"/api/internals/x", true, false},
		{"/API/Internals", true, false},
		{"/%61pi/internals", true, false},
		{"/%2561pi/internals", true, false},
		{"/api;v=1/internals", true, false},
		{"/api/internals.json", true, false},
		{"/api//./internals", true, false},
		{`/api\internals`, true, false},
		{"/api.%20/internals", true, false},
		{"/api/INTERN~1", true, false},
		{"/api::$INDEX_ALLOCATION/internals", true, false},
		{"/(S(a1))/api/internals", true, false},
		{"/api/internals2", false, false},
		{"/x/api/internals", false, false},
		{"/x/../api/internals", false, true},
	} {
		if got := variant.MatchString(test.path); got != test.isVariant {
			t.Errorf("%s is a variant: got %t, expected %t", test.path, got, test.isVariant)
		}
		if got := traversal.MatchString(test.path); got != test.isTraversal {
			t.Errorf("%s is a traversal: got %t, expected %t", test.path, got, test.isTraversal)
		}
	}
}
