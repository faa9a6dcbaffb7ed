package patch

import "testing"

func FuzzPatch_RoundTrip(f *testing.F) {
	for _, seed := range []string{
		"log: {format: json} # a\n",
		"a: &a [1, 2.5, '<é>']\nb: *a\nc: null\n",
		`{"auth": [{"password": "\u0024"}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := FromYAML(text)
		if err != nil || p == "" {
			return
		}
		if p.Object() == nil {
			t.Fatalf("got nil from decoding %s, expected an object", p)
		}
		if reparsed, err := FromJSON(string(p)); len(p) <= MaxSize && (err != nil || reparsed != p) {
			t.Fatalf("got %s (error %v) after reparsing, expected %s", reparsed, err, p)
		}
	})
}
