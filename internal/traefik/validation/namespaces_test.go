package validation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestCheckNomadNamespaces(t *testing.T) {
	for _, test := range []struct {
		names    []string
		expected string
	}{
		{[]string{"default", "Team-2"}, "<nil>"},
		{nil, "the list is empty"},
		{[]string{"*"}, "no wildcard"},
		{[]string{"a,b"}, "not a Nomad namespace"},
		{[]string{"{{ env }}"}, "not a Nomad namespace"},
		{[]string{"prod", "Prod"}, "only in letter case"},
		{slices.Repeat([]string{"a"}, MaxNamespaces+1), "the limit is 32"},
	} {
		if got := fmt.Sprint(CheckNomadNamespaces(test.names)); !strings.Contains(got, test.expected) {
			t.Errorf("%q: got %s, expected %s", test.names, got, test.expected)
		}
	}
}
