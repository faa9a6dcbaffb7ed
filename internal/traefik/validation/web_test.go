package validation_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

// aliceCredentials is an htpasswd line for the password "secret".
const aliceCredentials = "alice:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="

// checkError fails the test unless err contains expected, or err is nil and expected is empty.
func checkError(t *testing.T, input string, err error, expected string) {
	t.Helper()
	if (err == nil) != (expected == "") || !strings.Contains(fmt.Sprint(err), expected) {
		t.Errorf("%.80q: got %v, expected %q", input, err, expected)
	}
}

func TestCheckHost(t *testing.T) {
	for host, expected := range map[string]string{
		"App.Example.com.": "", "*.example.com": "", "localhost": "", "10.0.0.1": "", "_a.b-c.test": "",
		"https://a.test": "is a URL", "a.test/api": "path_prefix", "a.test:443": "has a port",
		"*": "misplaced *", "*.": "misplaced *", "a.*.test": "misplaced *", "*a.test": "misplaced *", "*.*.test": "misplaced *",
		"bücher.test": "Punycode", "\u212a.test": "Punycode",
		"": "not a DNS name", "a..test": "not a DNS name", "-a.test": "not a DNS name", "a.test\n": "not a DNS name",
		"a`)||Host(`b": "not a DNS name", "{{.}}": "not a DNS name", "a.test, b.test": "not a DNS name",
		strings.Repeat("a", 64): "not a DNS name", strings.Repeat("a.", 128): "at most 253",
	} {
		checkError(t, host, validation.CheckHost(host), expected)
	}
}

func TestCheckHosts(t *testing.T) {
	checkError(t, "two names", validation.CheckHosts([]string{"a.test", "*.A.test."}), "")
	checkError(t, "a URL among names", validation.CheckHosts([]string{"a.test", "https://b.test"}), "is a URL")
	checkError(t, "none", validation.CheckHosts(nil), "the list is empty")
	checkError(t, "too many", validation.CheckHosts(make([]string, validation.MaxHosts+1)), "the limit is 100")
}

func TestCheckPathPrefix(t *testing.T) {
	for prefix, expected := range map[string]string{
		"/": "", "/api/": "", "/.well-known/A_b~1": "",
		"": "start with a slash", "api": "start with a slash", "/api/*": "has a *",
		"//": "empty segment", "/a//b": "empty segment", "/a/..": "dot segment", "/./a": "dot segment",
		"/a%2Fb": "URL encoding", "/a?b": "URL encoding", "/{id}": "URL encoding",
		"/a`b": "URL encoding", "/a\n": "URL encoding", "/é": "URL encoding",
		"/" + strings.Repeat("a", 255): "at most 255",
	} {
		checkError(t, prefix, validation.CheckPathPrefix(prefix), expected)
	}
}

func TestCheckHeaders(t *testing.T) {
	many := map[string]string{}
	for i := range validation.MaxHeaders + 1 {
		many[fmt.Sprint("X-", i)] = "a"
	}
	for expected, headers := range map[string]map[string]string{
		"":                    {"x-a": "a heredoc's line\r\n", "Server": ""},
		"not a header's name": {"X-A:": "a"},
		"the same header":     {"X-A": "a", "x-a": "b"},
		"hop-by-hop":          {"content-length": "0"},
		"line break":          {"X-A": "a\r\nX-B: b"},
		"is blank":            {"X-A": " "},
		"the limit is 8192":   {"X-A": strings.Repeat("a", 8193)},
		"the limit is 50":     many,
	} {
		checkError(t, fmt.Sprint(headers), validation.CheckHeaders(headers), expected)
	}
}

func TestCheckBasicAuthUsers_ErrorsOmitInput(t *testing.T) {
	for _, tc := range []struct {
		lines    []string
		expected string
	}{
		{[]string{aliceCredentials, aliceCredentials + "\r\n"}, ""},
		{[]string{"alice:hunter2"}, "not hashed"},
		{[]string{"alice:$6$hunter2$abc"}, "not hashed"},
		{[]string{"alice:$2y$05$hunter2"}, "not hashed"},
		{[]string{aliceCredentials + ":hunter2"}, "not hashed"},
		{[]string{"hunter2"}, "NAME:HASH"},
		{[]string{aliceCredentials, "\r"}, "trimspace"},
		{nil, ""},
		{[]string{"#" + aliceCredentials}, "comment"},
		{[]string{aliceCredentials + "\nbob:hunter2"}, "one user in each"},
		{[]string{aliceCredentials, strings.Replace(aliceCredentials, "5", "6", 1)}, "same user name"},
		{[]string{strings.Repeat("a", 255) + aliceCredentials}, "more than 255"},
		{make([]string, validation.MaxUsers+1), "the limit is 200"},
	} {
		err := validation.CheckBasicAuthUsers(tc.lines)
		checkError(t, fmt.Sprint(tc.lines), err, tc.expected)
		if text := fmt.Sprint(err); strings.Contains(text, "hunter2") || strings.Contains(text, "alice") {
			t.Errorf("got %v, expected an error without the input", err)
		}
	}
}
