package address

import (
	"cmp"
	"testing"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
)

func TestParse_ImportIDs(t *testing.T) {
	for id, expected := range map[string]Address{
		"ingress/db":          {jobclient.Ref{Name: "ingress"}, "db"},
		"ingress/db@prod\r\n": {jobclient.Ref{Name: "ingress", Namespace: "prod"}, "db"},
		"team/edge/db":        {jobclient.Ref{Name: "team/edge"}, "db"},
		"a@b/db@prod":         {jobclient.Ref{Name: "a@b", Namespace: "prod"}, "db"},
	} {
		if got, err := Parse(id); got != expected || err != nil {
			t.Errorf("Parse(%q): got %#v, %v, expected %#v", id, got, err, expected)
		}
	}
	for _, id := range []string{
		"", "db", "/db", "ingress/", "ingress/db@", "ingress@prod/db", "ingress/db@*", "in gress/db", `"ingress/db"`,
	} {
		if got, err := Parse(id); err == nil {
			t.Errorf("Parse(%q): got %#v, expected an error", id, got)
		}
	}
}

func TestAddress_RoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		expected := Address{
			jobclient.Ref{
				Name:      rapid.StringMatching(`[a-zA-Z./@_-]{1,8}`).Draw(t, "job"),
				Namespace: rapid.StringMatching(`[a-zA-Z0-9-]{1,8}`).Draw(t, "namespace"),
			},
			rapid.StringMatching(`[a-zA-Z0-9_.-]{0,8}`).Draw(t, "service"),
		}
		parse := Parse
		if expected.Name == "" {
			parse = ParseJob
		}
		if got, err := parse(expected.String()); got != expected || err != nil {
			t.Fatalf("got %#v, %v, expected %#v", got, err, expected)
		}
	})
}

func FuzzParse_RoundTrip(f *testing.F) {
	for _, seed := range []string{"ingress", "ingress/db@prod\r\n", "team/a@b/db@prod"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		for _, parse := range []func(string) (Address, error){ParseJob, Parse} {
			a, err := parse(id)
			if err != nil {
				continue
			}
			a.Job.Namespace = cmp.Or(a.Job.Namespace, "default")
			if reparsed, err := parse(a.String()); err != nil || reparsed != a {
				t.Fatalf("got %#v, %v, expected %#v", reparsed, err, a)
			}
		}
	})
}
