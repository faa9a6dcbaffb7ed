package certificate

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
)

func issuePair(names ...string) Pair { return parsePair(authority.Issue(names...)) }

func asDefault(p Pair) Pair {
	p.Default = true
	return p
}

func hasSameItems(a, b Stored) bool { return a.Name == b.Name && maps.Equal(a.Items, b.Items) }

// applyWrite returns a copy of s with write applied, in Nomad's list order.
func (s Set) applyWrite(write Stored) Set {
	if s = s.Without(func(old Stored) bool { return old.Name == write.Name }); len(write.Items) > 0 {
		s = append(s, write)
	}
	slices.SortFunc(s, func(a, b Stored) int { return strings.Compare(a.Name, b.Name) })
	return s
}

func TestEdit_Validation(t *testing.T) {
	set := Set{issuePair("a.example.com").toStored("a", "id-a"), issuePair("*.example.com").toStored("wild", "id-wild")}
	withDuplicate := append(slices.Clone(set), issuePair("a.example.com").toStored("manual", ""))
	withApex := Set{asDefault(issuePair("*.example.com", "example.com")).toStored("wild", "id-wild")}
	var atCountLimit Set
	for i := range MaxCount {
		atCountLimit = append(atCountLimit, Stored{Name: fmt.Sprint("n", i), Items: api.VariableItems{"note": "manual"}})
	}
	large := Set{
		issuePair("a.example.com", "b.example.com").toStored("a", "id-a"),
		{Name: "large", Items: api.VariableItems{itemChain: strings.Repeat("x", MaxBytes)}},
	}

	for name, test := range map[string]struct {
		set      Set
		edit     Edit
		expected string
	}{
		"a name that exists": {
			set, Create("a", "new", issuePair("b.example.org")), `certificate "a" belongs to certificate "a"`,
		},
		"a DNS name, in any case": {
			set, Create("b", "new", issuePair("b.example.org", "A.example.com")), `DNS name "a.example.com" belongs to certificate "a"`,
		},
		"a wildcard": {
			set, Update("a", "id-a", issuePair("*.example.com")), `DNS name "*.example.com" belongs to certificate "wild"`,
		},
		"shared apex domain": {withApex, Create("www", "new", issuePair("www.example.com", "example.com")), "<nil>"},
		"only the apex domain": {
			withApex, Create("b", "new", issuePair("example.com")), `DNS name "example.com" belongs to certificate "wild"`,
		},
		"a second default": {
			withApex, Create("b", "new", asDefault(issuePair("b.test"))), `role "default" belongs to certificate "wild"`,
		},
		"the default's renewal":       {withApex, Update("wild", "id-wild", asDefault(issuePair("*.example.com"))), "<nil>"},
		"a renewal":                   {set, Update("a", "id-a", issuePair("a.example.com")), "<nil>"},
		"renewal with a duplicate":    {withDuplicate, Update("a", "id-a", issuePair("a.example.com")), "<nil>"},
		"update of another instance":  {set, Update("a", "older", issuePair("a.example.com")), ErrReplaced.Error()},
		"removal of another instance": {set, Remove("a", "older"), ErrReplaced.Error()},
		"update of a missing name":    {set, Update("b", "", issuePair("b.example.org")), ErrNotFound.Error()},
		"above the count limit":       {atCountLimit, Create("a", "new", issuePair("a.example.com")), ErrLimitExceeded.Error()},
		"an update at the limit":      {atCountLimit, Update("n1", "", issuePair("a.example.com")), "<nil>"},
		"too large":                   {large, Create("c", "new", issuePair("c.example.com")), ErrLimitExceeded.Error()},
		"smaller, past the limit":     {large, Update("a", "id-a", issuePair("a.example.com")), "<nil>"},
	} {
		if _, err := test.edit(test.set); fmt.Sprint(err) != test.expected {
			t.Errorf("%s: got %v, expected %s", name, err, test.expected)
		}
		if _, err := test.edit(readAsMetadata(test.set, "")); fmt.Sprint(err) != test.expected {
			t.Errorf("%s, from metadata: got %v, expected %s", name, err, test.expected)
		}
	}
}

func TestListShadows_WildcardMatchesOneLabel(t *testing.T) {
	set := Set{issuePair("*.example.com").toStored("wild", "")}
	c := must(Create("a", "new", issuePair("a.example.com", "example.com", "a.b.example.com", "*.b.example.com"))(set))
	if expected := []Shadow{{"a.example.com", "*.example.com", "wild"}}; !slices.Equal(set.ListShadows(c), expected) {
		t.Errorf("got %v, expected %v", set.ListShadows(c), expected)
	}
}

func TestRollback_ConcurrentChange(t *testing.T) {
	set := Set{issuePair("a.example.com").toStored("a", "id")}
	change := must(Update("a", "id", issuePair("b.example.com"))(set))
	rollback := set.NewRollback(change)
	set = set.applyWrite(change)

	if _, err := rollback(set.applyWrite(must(Update("a", "id", issuePair("c.example.com"))(set)))); !errors.Is(err, ErrEdited) {
		t.Errorf("after a concurrent update: got %v, expected ErrEdited", err)
	}
	_, err := rollback(set.applyWrite(must(Create("other", "new", issuePair("a.example.com"))(set))))
	if _, isConflict := errors.AsType[*claim.ConflictError](err); !isConflict {
		t.Errorf("after another certificate claimed the previous name: got %v, expected a ConflictError", err)
	}
}

func TestEdit_ConflictFreeIdempotentAndReversible(t *testing.T) {
	pairs := []Pair{
		issuePair("a"), issuePair("a"), issuePair("b"), issuePair("a", "c"), issuePair("b", "c"), issuePair("*.a"),
		asDefault(issuePair("c")), asDefault(issuePair("d")),
	}
	rapid.Check(t, func(t *rapid.T) {
		var set Set
		for range 8 {
			name := rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "name")
			pair := pairs[rapid.IntRange(0, len(pairs)-1).Draw(t, "pair")]
			edit := []Edit{Create(name, name, pair), Update(name, name, pair), Remove(name, name)}[rapid.IntRange(0, 2).Draw(t, "edit")]
			change, err := edit(set)
			if err != nil {
				continue
			}
			next := set.applyWrite(change)
			if again, err := edit(next); err != nil || !reflect.DeepEqual(next.applyWrite(again), next) {
				t.Fatalf("got a change or error %v from a repeated edit, expected a no-op", err)
			}
			if len(change.Items) > 0 && !slices.EqualFunc(next.applyWrite(must(set.NewRollback(change)(next))), set, hasSameItems) {
				t.Fatal("got a different set after the rollback, expected the original")
			}
			for i, c := range next {
				for _, other := range next[:i] {
					names, otherNames := c.Chain().Names, other.Chain().Names
					isSubset := len(normalizeNames(slices.Concat(names, otherNames))) == max(len(names), len(otherNames))
					if isSubset || c.IsDefault() && other.IsDefault() {
						t.Fatalf("got certificates for %q and %q, expected at most one default and no subset of names", names, otherNames)
					}
				}
			}
			set = next
		}
	})
}

func TestCheckName_VariablePathRules(t *testing.T) {
	for _, test := range []struct{ job, name, expected string }{
		{"ingress", "Web_app-2", "<nil>"},
		{"ingress", "example.com", "letters, digits"},
		{"ingress", "a/b", "letters, digits"},
		{"edge.eu", strings.Repeat("n", 42), "<nil>"},
		{"edge.eu", strings.Repeat("n", 43), "leaves 42"},
	} {
		if err := CheckName(test.job, test.name); !strings.Contains(fmt.Sprint(err), test.expected) {
			t.Errorf("%s/%s: got %v, expected %s", test.job, test.name, err, test.expected)
		}
	}
}

func TestListUnreadable_OnlyForNewNames(t *testing.T) {
	set := Set{issuePair("a.test", "b.test").toStored("a", "id-a"), {Name: "malformed", Items: api.VariableItems{itemChain: "no chain"}}}
	for name, test := range map[string]struct {
		write    Stored
		expected []string
	}{
		"a creation":     {issuePair("c.test").toStored("c", "new"), []string{"malformed"}},
		"another name":   {issuePair("a.test", "c.test").toStored("a", "id-a"), []string{"malformed"}},
		"a renewal":      {issuePair("a.test").toStored("a", "id-a"), nil},
		"a removal":      {Stored{Name: "a"}, nil},
		"its own repair": {issuePair("c.test").toStored("malformed", "id"), nil},
	} {
		if got := set.ListUnreadable(test.write); !slices.Equal(got, test.expected) {
			t.Errorf("%s: got %q, expected %q", name, got, test.expected)
		}
	}
}
