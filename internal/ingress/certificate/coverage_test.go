package certificate

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
)

func TestCoverageLoss_NamesForHosts(t *testing.T) {
	authority := testenv.NewCertificateAuthority()
	// parseSet issues one certificate for each space-separated "kind:name,name" entry of specs. The kind may be empty.
	parseSet := func(specs string) (set Set) {
		for spec := range strings.FieldsSeq(specs) {
			kind, names, _ := strings.Cut(spec, ":")
			issued := authority.Issue(strings.Split(names, ",")...)
			c := Stored{Name: spec, Items: map[string]string{itemChain: issued.ChainPEM}}
			if kind != "keyless" {
				c.Items[itemKey] = issued.KeyPEM
			}
			if kind == "default" {
				c.Items[itemDefault] = itemValueTrue
			}
			set = append(set, c)
		}
		return set
	}
	for _, c := range []struct{ hosts, before, after, expected string }{
		{"a.test b.test", ":a.test", "", "a.test"},
		{"a.test", ":a.test,b.test", ":a.test", ""},
		{"b.test", ":a.test,b.test", ":a.test", "b.test"},
		{"a.x.test", ":a.x.test :*.x.test", ":*.x.test", ""},
		{"a.x.test b.x.test x.test a.b.x.test", ":a.x.test :*.x.test", ":a.x.test", "b.x.test"},
		{"*.x.test", ":*.x.test", "", "*.x.test"},
		{"*.x.test", ":a.x.test :a.test", "", "a.x.test"},
		{"*", ":a.test :b.test", ":b.test", "a.test"},
		{"a.test b.test", "default:other.test :b.test", ":b.test", "a.test"},
		{"a.test", ":a.test default:other.test", "default:other.test", "a.test"},
		{"a.test", "keyless:a.test", "", ""},
		{"a.test", ":a.test keyless:a.test", "keyless:a.test", "a.test"},
	} {
		before, after := parseSet(c.before), parseSet(c.after)
		for source, loss := range map[string]CoverageLoss{
			"items":    ComputeCoverageLoss(before, after),
			"metadata": ComputeCoverageLoss(readAsMetadata(before, ""), readAsMetadata(after, "")),
		} {
			if got := strings.Join(loss.NamesForHosts(strings.Fields(c.hosts)), " "); got != c.expected {
				t.Errorf("%+v, from %s: got %q, expected %q", c, source, got, c.expected)
			}
		}
	}
}
