package patch

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestFromYAML_CanonicalForm(t *testing.T) {
	const expected = `{"log":{"format":"json"},"tracing":{"sampleRate":0.5}}`
	for _, text := range []string{
		"log:\n  format: json\ntracing: {sampleRate: 0.5}",
		"---\r\n# Traces.\r\ntracing:\r\n    sampleRate: .5\r\n\"log\":\r\n    format: 'json'\r\n---\r\n",
		"  log: {format: json}\n  tracing: {sampleRate: 5e-1}\n",
		"{\n\t\"tracing\": {\"sampleRate\": 0.50},\n\t\"log\": {\"format\": \"\\u006ason\"}\n}",
	} {
		if got, err := FromYAML(text); got != expected || err != nil {
			t.Errorf("%q: got %s (error %v), expected %s", text, got, err, expected)
		}
	}
	for _, text := range []string{"", "{}", "# Nothing yet.\n", "---\n"} {
		if got, err := FromYAML(text); got != "" || err != nil {
			t.Errorf("%q: got %s (error %v), expected the empty patch", text, got, err)
		}
	}
}

func TestParse_ErrorsOmitInput(t *testing.T) {
	aliases := "a: &a [" + strings.Repeat("hunter2", 1000) + "]\nb: [*a, *a, *a]"
	for text, expected := range map[string]string{
		`["hunter2"]`:              "an object",
		`hunter2`:                  "an object",
		"a: 1\nb: [hunter2":        "near line",
		"a: *hunter2":              "not valid YAML",
		"hunter2: 1\nhunter2: 2":   "repeats a key",
		"a: 1\n---\nb: hunter2":    "more than one",
		"---\n---\nb: hunter2":     "it",
		"a: {200: hunter2}":        "in quotes",
		"a: [null]":                "contains null",
		"a: .inf":                  "out of range",
		`{"a": 1e999}`:             "out of range",
		"hunter2: 1\nHunter2: 2":   "letter case",
		aliases:                    "16 kB",
		strings.Repeat("#", 20000): "16 kB",
		strings.Repeat(`{"a":`, 30) + "1" + strings.Repeat("}", 30): "20 levels",
	} {
		if _, err := FromYAML(text); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, expected an error that contains %q and no input", text, err, expected)
		}
	}
	if _, err := FromJSON(`{"password": hunter2}`); err == nil || !strings.Contains(err.Error(), "byte 14") {
		t.Errorf("got %v, expected a syntax error at byte 14", err)
	}
}

func TestMerge_ObjectsListsAndNulls(t *testing.T) {
	const base = `{"list":[1,2],"log":{"level":"INFO"},"on":true}`
	for overrides, expected := range map[Patch]string{
		``:                          base,
		`{"LOG":{"format":"json"}}`: `{"list":[1,2],"log":{"format":"json","level":"INFO"},"on":true}`,
		`{"list":[3],"On":null}`:    `{"list":[3],"log":{"level":"INFO"}}`,
		`{"list":{"a":null,"b":1}}`: `{"list":{"b":1},"log":{"level":"INFO"},"on":true}`,
	} {
		before := Patch(base).Object()
		got, _ := json.Marshal(Merge(before, overrides.Object()))
		if after, _ := json.Marshal(before); string(got) != expected || string(after) != base {
			t.Errorf("%s: got %s with base %s, expected %s with base %s", overrides, got, after, expected, base)
		}
	}
}

func TestAffectsPath_AncestorsAndDescendants(t *testing.T) {
	for p, expected := range map[Patch]bool{
		``: false, `{"log":{}}`: false, `{"log":{"format":"json"}}`: false, `{"level":1}`: false,
		`{"Log":{"LEVEL":null}}`: true, `{"log":null}`: true, `{"log":"x"}`: true, `{"log":{"level":{"a":1}}}`: true,
	} {
		if p.AffectsPath("log", "level") != expected {
			t.Errorf("%s: got %t, expected %t", p, !expected, expected)
		}
	}
}
