package certificate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// readAsMetadata returns set as a token reads it that may only list the variables. The metadata of the certificate
// called staleName describes an earlier version.
func readAsMetadata(set Set, staleName string) Set {
	var variables []*api.Variable
	for _, c := range set {
		index := c.Index
		if c.Name == staleName {
			index++
		}
		variables = append(variables, &api.Variable{Path: Prefix("job") + c.Name, ModifyIndex: index},
			&api.Variable{Path: MetadataPrefix("job") + c.Name, Items: c.MetadataItems()})
	}
	return NewSet("job", variables)
}

func TestMetadataItems_ExactContent(t *testing.T) {
	c := asDefault(issuePair("B.test", "a.test")).toStored("a", "id")
	c.Index = 7
	expected := fmt.Sprintf(`map[metadata:{"index":7,"mark":"id","names":["a.test","b.test"],"default":true,"complete":true,"size":%d}]`,
		len(c.Items[itemChain])+len(c.Items[itemKey]))
	if got := fmt.Sprint(c.MetadataItems()); got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}

func TestMetadataPrefix_FitsEveryValidName(t *testing.T) {
	got, ok := jobspec.ToCertificateMetadataPath(Prefix("edge.eu"))
	if !ok || got != MetadataPrefix("edge.eu") || len(got) > len(Prefix("edge.eu")) || strings.HasPrefix(got, jobspec.CertificateRoot) {
		t.Errorf("got %q for %q, expected a metadata prefix that is no longer and is outside Root", got, Prefix("edge.eu"))
	}
}

func TestNewSet_IgnoresUnusableMetadata(t *testing.T) {
	for name, items := range map[string]api.VariableItems{
		"missing": nil, "malformed": {itemMetadata: "{"}, "stale": {itemMetadata: `{"index":6,"names":["a.test"]}`},
	} {
		set := NewSet("job", []*api.Variable{
			{Path: Prefix("job") + "a", ModifyIndex: 7},
			{Path: MetadataPrefix("job") + "a", Items: items},
			{Path: MetadataPrefix("job") + "deleted", Items: api.VariableItems{itemMetadata: `{"index":3,"names":["b.test"]}`}},
		})
		if len(set) != 1 || set[0].names() != nil || set.CheckMetadata() == nil || set[0].Index != 7 {
			t.Errorf("%s: got %+v, expected one certificate without metadata", name, set)
		}
	}
}

func TestEdit_StaleMetadataOfOtherCertificate(t *testing.T) {
	own := issuePair("own.test").toStored("own", "id")
	before := readAsMetadata(Set{issuePair("*.test").toStored("other", "other-id")}, "other").With(own)

	if _, err := Update("own", "id", issuePair("own.test"))(before); err != nil {
		t.Errorf("a renewal: got %v, expected no error", err)
	}
	_, err := Update("own", "id", asDefault(issuePair("own.test")))(before)
	if missing, ok := errors.AsType[*MissingMetadataError](err); !ok || !slices.Equal(missing.Names, []string{"other"}) {
		t.Errorf("a new default: got %v, expected a MissingMetadataError", err)
	}
	if got := before.ListUnreadable(issuePair("new.test").toStored("new", "new-id")); !slices.Equal(got, []string{"other"}) {
		t.Errorf("a new name: got %q as unreadable, expected other", got)
	}
	if got := ComputeCoverageLoss(before, before.With(Stored{Name: "own"})).NamesForHosts([]string{"own.test"}); len(got) != 1 {
		t.Errorf("a removal: got %q as uncovered, expected own.test", got)
	}
	wasDefault := before.With(asDefault(issuePair("own.test")).toStored("own", "id"))
	if _, err := wasDefault.NewRollback(own)(before); err != nil {
		t.Errorf("a rollback to the default: got %v, expected no error", err)
	}
}
