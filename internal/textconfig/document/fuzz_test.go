package document

import (
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
)

func lookupVariable(name string) (string, bool) { return "value of " + name, name != "UNKNOWN" }

// checkSpans asserts that the offsets of n and its descendants are within text, which edits require.
func checkSpans(t *testing.T, text string, n *Node) {
	t.Helper()
	for _, offset := range []int{n.start, n.end, n.valueStart, n.keyEnd} {
		if offset < 0 || offset > len(text) {
			t.Fatalf("%q: got offset %d, expected 0 to %d", n.PathTo(), offset, len(text))
		}
	}
	for _, child := range n.Children {
		if n.getChild(child.Key) != child {
			t.Fatalf("%q: got a different node from getChild, expected the child itself", child.PathTo())
		}
		checkSpans(t, text, child)
	}
}

// checkEdits sets and deletes the first entry and a new sibling at each depth. It asserts that each edit either returns
// an error or is visible in the tree.
func checkEdits(t *testing.T, parse func() Document) {
	t.Helper()
	paths := [][]string{{"added"}}
	for n := parse().Root(); n.Kind == Table && len(n.Children) > 0; {
		n = n.Children[0]
		paths = append(paths, n.PathTo(), append(n.PathTo(), "added"))
	}
	for _, path := range paths {
		if d := parse(); d.Set(path, NewString("new")) == nil {
			if n := findNode(d, path); n.Text() != "new" {
				t.Fatalf("%q: got %+v after Set, expected the new value", path, n)
			}
		}
		if d := parse(); d.Delete(path) == nil {
			if n := findNode(d, path); n != nil {
				t.Fatalf("%q: got %q after Delete, expected no node", path, n.Value)
			}
		}
	}
}

// findNode returns the node at path, or nil. Keys are case-sensitive in a File and case-insensitive in Flags.
func findNode(d Document, path []string) *Node {
	if _, ok := d.(*Flags); ok {
		return d.Root().Find(path...)
	}
	if n, rest := d.Root().findDeepest(path); len(rest) == 0 {
		return n
	}
	return nil
}

func checkFile(t *testing.T, text string, format Format) {
	t.Helper()
	if _, err := Parse(text, format, lookupVariable, DefaultDelimiters); err == nil {
		checkEdits(t, func() Document {
			f, _ := Parse(text, format, lookupVariable, DefaultDelimiters) // The same text parsed above.
			return f
		})
	}
}

// checkStrings asserts that each string in expected, the library's result, is at the same path below n.
func checkStrings(t *testing.T, n *Node, expected any) {
	t.Helper()
	switch expected := expected.(type) {
	case string:
		if n == nil || n.Value != expected {
			t.Fatalf("got %+v, expected %q", n, expected)
		}
	case []any:
		for i, item := range expected {
			checkStrings(t, n.Children[i], item)
		}
	case map[string]any:
		for key, value := range expected {
			checkStrings(t, n.getChild(key), value)
		}
	}
}

func FuzzTOML_MatchesLibrary(f *testing.F) {
	for _, seed := range []string{
		"a = 1\n[b.c]\nd.e = 'f' # g\n[[h]]\ni = [\"j\", {k = true}]\n[[h]]\n[h.l]\n",
		"[a]\nb.c = 1\n[a.b]\n", "[a.b]\nc = 1\n[a]\nb.d = 1\n", "[a.b.c]\n[a]\nb.d = 1\n",
		"[a]\nb.c = 1\n[a.b.d]\n", "[[a.b]]\n[a]\nb.c = 1\n",
		"\"a.b\" = \"\"\"\r\nc\"\"\"\r\n", "a=1\nb=1\nc=1\nd=1\ne=1\nf=1\ng=1\nh=1\ni=1\nI=2\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := TOML.parse(text)
		var expected map[string]any
		switch libraryErr := toml.Unmarshal([]byte(text), &expected); {
		case isLimitError(err):
			return
		case libraryErr == nil && (err != nil || got.redefinesTable):
			t.Fatalf("got error %v or redefinesTable, expected neither for valid TOML", err)
		case libraryErr == nil:
			checkStrings(t, got.root, expected)
		case err == nil && !got.redefinesTable && strings.Contains(libraryErr.Error(), "already"):
			t.Fatalf("got no error, expected a table redefinition: %v", libraryErr)
		}
		if err == nil {
			checkSpans(t, text, got.root)
			checkFile(t, text, TOML)
		}
	})
}

func FuzzYAML_SpansAndEdits(f *testing.F) {
	for _, seed := range []string{
		"a:\n  b: [c, {d: é}] # e\n  f:\n  - g: 'h''i'\n  - |\n    j\n", "a: &a {b: !!str c}\nd:\n  <<: *a\n  e: *a\n",
		`{"a": {"b": ["c", "d"]}, "e": null}`, "---\r\na: b\r\n  c\r\n...\r\n", "# a\u2028b:\u0085  c: [d: e]\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := YAML.parse(text)
		if err != nil {
			return
		}
		if err := yaml.Unmarshal([]byte(text), new(yaml.Node)); err != nil {
			t.Fatalf("got no error, expected %v", err)
		}
		checkSpans(t, text, got.root)
		checkFile(t, text, YAML)
	})
}

func FuzzTemplate_MatchesTextTemplate(f *testing.F) {
	for _, seed := range []string{
		`a = "{{ env "A" }}" {{- /* b */ -}} ` + "\n", `{{ $a := "b" | env }}c = '{{ $a }}{{ (env "d") }}'`,
		"{{ range $i, $e := ls \"a\" }}{{ if $i }},{{ else }}b{{ end }}{{ end }}\n{{ key \"c\" }}\n",
		"{{ with secret \"a\" }}b: {{ .Data.c }}{{ end }}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := (&rendering{text: text}).render(DefaultDelimiters, takeAllBranches, lookupVariable)
		if err != nil {
			return
		}
		for offset := range len(r.text) + 1 {
			if start, end := r.mapStartOffset(offset), r.mapEndOffset(offset); min(start, end) < 0 || max(start, end) > len(text) {
				t.Fatalf("offset %d: got source offsets %d and %d, expected 0 to %d", offset, start, end, len(text))
			}
		}
		checkFile(t, text, TOML)
		checkFile(t, text, YAML)

		// Compare only output without placeholders. Skip numbers, which text/template reformats, and blocks, which may
		// not terminate.
		if !IsKnown(r.text) || r.blockCount > 0 || strings.ContainsAny(text, "0123456789'") {
			return
		}
		env := func(name string) string { value, _ := lookupVariable(name); return value }
		var expected strings.Builder
		parsed, err := template.New("").Funcs(template.FuncMap{"env": env}).Parse(text)
		if err == nil && parsed.Execute(&expected, nil) == nil && expected.String() != r.text {
			t.Fatalf("got %q, expected %q", r.text, expected.String())
		}
	})
}

func FuzzFlags_Edits(f *testing.F) {
	f.Add("traefik\n--a.B=c\n--A.b\nd\n--e\n--f.g=${H}:${UNKNOWN}")
	f.Add("--a=1\n--b\n--c\n--d\n--e\n--f\n--g\n--h\n--i\n--A.j=2")
	f.Fuzz(func(t *testing.T, text string) {
		args := strings.Split(text, "\n")
		if _, err := ParseFlags(args, lookupVariable); err != nil {
			return
		}
		checkEdits(t, func() Document {
			flags, _ := ParseFlags(args, lookupVariable) // The same args parsed above.
			return flags
		})
		if !slices.Equal(args, strings.Split(text, "\n")) {
			t.Fatalf("got arguments %q after an edit, expected the caller's slice to be unchanged", args)
		}
	})
}
