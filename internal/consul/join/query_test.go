package join

import (
	"errors"
	"maps"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseQuery_RetryJoinSyntax(t *testing.T) {
	expected := Query{"provider": "aws", "tag_key": "Role", "tag_value": "consul server"}
	for _, text := range []string{
		`provider=aws tag_key=Role tag_value="consul server"`,
		`  tag_key = Role   provider="aws" tag_value="consul server" `,
		"provider=aws\r\n\ttag_key=Role\n\ttag_value=\"consul server\"\n",
		`Provider=AWS TAG_KEY=Role tag_value="consul server"`,
	} {
		if got, err := ParseQuery(text); err != nil || !IsQuery(text) || !maps.Equal(got, expected) {
			t.Errorf("%q: got %v, %v; expected %v", text, got, err, expected)
		}
	}
}

func TestParseQuery_PreservesQuotedValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a "=\\\n]*`)).Draw(t, "value")
		got, err := ParseQuery("provider=aws secret_access_key=" + strconv.Quote(value) + " region=r")
		expected := Query{"provider": "aws", "secret_access_key": value, "region": "r"}
		if err != nil || !maps.Equal(got, expected) {
			t.Fatalf("got %q, %v; expected %q", got, err, expected)
		}
	})
}

func TestParseQuery_ErrorOmitsInput(t *testing.T) {
	for text, expected := range map[string]string{
		`provider=aws secret_access_key=hunter2=`:        "double quotes",
		`provider=aws secret_access_key=my hunter2`:      "double quotes",
		`provider=aws secret_access_key="hunter2`:        "double quotes",
		`provider=aws hunter2=a hunter2=b`:               "each key once",
		`provider=aws hunter2=a HUNTER2=b`:               "each key once",
		`provider=hunter2`:                               "one of aliyun, aws, azure",
		`provider=k8s label_selector="app=hunter2"`:      "one of aliyun, aws, azure",
		`tag_key=role tag_value=x session_token=hunter2`: "one of aliyun, aws, azure",
	} {
		_, err := ParseQuery(text)
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, expected an error with %q", text, err, expected)
		}
	}
}

func TestQuery_HasSecret(t *testing.T) {
	for key, expected := range map[string]bool{
		"secret_access_key": true, "access_key_id": true, "access_key_secret": true, "session_token": true,
		"api_token": true, "auth_token": true, "token": true, "password": true, "api_key": true,
		"tag_key": false, "region": false, "credentials_file": false,
	} {
		if got := (Query{key: "x"}).HasSecret(); got != expected {
			t.Errorf("%s: got %t, expected %t", key, got, expected)
		}
	}
}

func TestQuery_RedactsEncodedSecrets(t *testing.T) {
	q := Query{"secret_access_key": `a b"c=`, "session_token": `a b"c=d`, "password": "", "region": "west"}
	got := q.redact(`west: a b"c= | a b\"c= | a+b%22c%3D | a%20b%22c= | a b"c=d`)
	if expected := "west: <secret> | <secret> | <secret> | <secret> | <secret>"; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestQuery_RunResults(t *testing.T) {
	for name, c := range map[string]struct {
		cloud    cloudFunc
		expected string
	}{
		"IPv6 without brackets": {newStaticCloud("fd00::1", "10.0.0.1:9301"), "[fd00::1 10.0.0.1:9301] "},
		"a machine with no IP":  {newStaticCloud(""), "[] found no address"},
		"an error":              {func() ([]string, error) { return nil, errors.New("no\n\tsuch  hunter2") }, "[] no such <secret>"},
		"a panic":               {func() ([]string, error) { panic("nil") }, "[] go-discover could not read the cloud's response: nil"},
	} {
		query := registerFakeCloud(t, c.cloud)
		query["password"] = "hunter2"
		if found := query.run(); formatList(found.addresses)+" "+found.errorMessage != c.expected {
			t.Errorf("%s: got %+v, expected %s", name, found, c.expected)
		}
	}
}
