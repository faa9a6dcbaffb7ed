package generate

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

var textFragments = []string{
	"$", "%", "{", "}", "${", "%{", "$${", "%%{", "~", "{{ .Name }}", `"`, `\`, `\u0024`, "`", "'", "\n", "\r", "\t", "\x00", "\x7f", " ",
	"#", "//", "/*", "<<EOF", "for", "null", "true", "a", "0", "-", ".", "é", "e\u0301", "\u2028", "\ufeff", "\U0001F600",
}

func generateText(random *rand.Rand) string {
	var text strings.Builder
	for range random.IntN(7) {
		if random.IntN(10) == 0 {
			text.WriteRune(random.Int32N(0xD800))
		} else {
			text.WriteString(textFragments[random.IntN(len(textFragments))])
		}
	}
	return text.String()
}

// Terraform normalizes every string to NFC, as cty.StringVal does for the expected values.
func TestWriteHCL_TextRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		key, prefix, suffix := generateText(random), generateText(random), generateText(random)
		var variables variableSet
		placeholder := variables.declare(variable{name: key, description: prefix})
		attributes := newTable().set("table", newTable().set(key, newStringList([]string{prefix + suffix, prefix + placeholder + suffix})))
		text := writeHCL("Header", &variables, []resource{{"test", "this", attributes}})

		expected := cty.ObjectVal(map[string]cty.Value{key: cty.TupleVal([]cty.Value{
			cty.StringVal(prefix + suffix), cty.StringVal(prefix + "<" + variables.list[0].name + ">" + suffix),
		})})
		if actual := evaluateHCL(t, text)["test.this"]["table"]; !actual.RawEquals(expected) {
			t.Fatalf("got %#v, expected %#v, from:\n%s", actual, expected, text)
		}
	}
}
