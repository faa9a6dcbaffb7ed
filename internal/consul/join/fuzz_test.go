package join

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func FuzzParseAddress_RoundTrip(f *testing.F) {
	for _, seed := range []string{"10.0.0.1", " Consul.Example.com:08301\n", "[fd00::1]:8301", "::ffff:10.0.0.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := ParseAddress(text)
		if err != nil {
			return
		}
		if reparsed, err := ParseAddress(address.String()); err != nil || reparsed != address {
			t.Fatalf("got %v (%v), expected %v", reparsed, err, address)
		}
	})
}

// FuzzParseQuery_RoundTrip only parses queries, and sends no request.
func FuzzParseQuery_RoundTrip(f *testing.F) {
	f.Add("Provider=AWS\r\n\ttag_key = Role tag_value=\"consul \\\"server\\\"\"")
	f.Fuzz(func(t *testing.T, text string) {
		query, err := ParseQuery(text)
		if err != nil {
			return
		}
		var quoted strings.Builder
		for key, value := range query {
			fmt.Fprintf(&quoted, "%q=%q ", key, value)
		}
		if reparsed, err := ParseQuery(quoted.String()); err != nil || !maps.Equal(reparsed, query) {
			t.Fatalf("got %q (%v), expected %q", reparsed, err, query)
		}
	})
}
