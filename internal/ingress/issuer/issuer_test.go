package issuer

import (
	"crypto/x509"
	"encoding/base64"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/crypto/acme"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	pluginacme "github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

var testLocation = Location{Job: "ingress", Namespace: "default", Name: "letsencrypt"}

func TestComplete(t *testing.T) {
	desired := pluginacme.Settings{DirectoryURL: DefaultDirectoryURL}
	desired.Issuer.Domains = []string{"lan.example.co.uk", "example.com"}
	created, err := Complete(desired, pluginacme.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	der, _ := base64.StdEncoding.DecodeString(created.AccountKey)
	key, err := x509.ParsePKCS1PrivateKey(der)
	if err != nil {
		t.Fatal(err)
	}
	if expected, _ := acme.JWKThumbprint(key.Public()); created.Issuer.Thumbprint != expected {
		t.Errorf("got the thumbprint %q, expected %q", created.Issuer.Thumbprint, expected)
	}
	expected := map[string]string{"lan.example.co.uk": "example.co.uk", "example.com": "example.com"}
	if !maps.Equal(created.RateLimitedDomains, expected) {
		t.Errorf("got the registered domains %v, expected %v", created.RateLimitedDomains, expected)
	}

	desired.DirectoryURL, desired.DNS.Provider = "https://ca.test/dir", "exec"
	updated, err := Complete(desired, created)
	if err != nil || updated.AccountKey != created.AccountKey || updated.Issuer.Thumbprint != "" || updated.RateLimitedDomains != nil {
		t.Errorf("got %+v and the error %v, expected the same key, no thumbprint and no rate limits", updated.Issuer, err)
	}
}

func TestPolicy_MatchesExample(t *testing.T) {
	example, err := os.ReadFile("../../../examples/policies/nomad-job-issuer.hcl")
	if err != nil || !strings.Contains(string(example), testLocation.Policy()) {
		t.Errorf("the example (error %v) does not contain:\n%s", err, testLocation.Policy())
	}
}

func TestCheckName(t *testing.T) {
	for name, isValid := range map[string]bool{
		"a_B-1": true, strings.Repeat("a", 68): true, strings.Repeat("a", 69): false, "a/b": false, "": false,
	} {
		if err := (Location{Job: "ingress", Name: name}).CheckName(); (err == nil) != isValid {
			t.Errorf("%q: got the error %v", name, err)
		}
	}
}

func TestValidation(t *testing.T) {
	for _, c := range []struct {
		check          func(string) error
		valid, invalid string
	}{
		{CheckDomain, "example.com internal", "*.example.com Example.com example.com. .com 10.0.0.1 a,b"},
		{CheckWildcard, "*.example.com", "example.com *.*.example.com *.com *"},
		{CheckEmail, "ops@example.com", "ops <ops@example.com>"},
		{CheckDirectoryURL, "https://ca.test:8443/dir", "http://ca.test ca.test https://user:secret@ca.test https:///dir"},
		{CheckHMACKey, "a-_b YQ==", "a+/b ="},
	} {
		for text := range strings.FieldsSeq(c.valid + " " + c.invalid) {
			if err := c.check(text); (err == nil) != strings.Contains(" "+c.valid+" ", " "+text+" ") {
				t.Errorf("%q: got the error %v", text, err)
			}
		}
	}
}

func TestRenderJob(t *testing.T) {
	render := func(image string) *jobspec.Job {
		settings := group.DefaultSettings()
		settings.Traefik.Image = image
		parent, err := ingress.NewJob("ingress", "default", "id", settings)
		if err != nil {
			t.Fatal(err)
		}
		return testLocation.RenderJob(parent)
	}
	job := render("traefik:v3.7")
	g := job.TaskGroups[0]
	if len(jobspec.ListServices(g)) > 0 || len(g.Networks) > 0 || g.Tasks[0].Config["network_mode"] != "host" {
		t.Errorf("got the group %s, expected one on the host's network with no service", jobspec.Encode(g.Tasks[0].Config))
	}
	for name, edit := range map[string]func(*api.Job){
		"stopped":     func(j *api.Job) { j.Stop = new(true) },
		"scaled":      func(j *api.Job) { j.TaskGroups[0].Count = new(0) },
		"old plugin":  func(j *api.Job) { j.TaskGroups[0].Tasks[0].Templates[2].EmbeddedTmpl = new("") },
		"other image": func(j *api.Job) { *j = render("traefik:v3.8").Job },
	} {
		edited := jobspec.Clone(job)
		if !IsJobCurrent(edited, job) {
			t.Fatal("a copy of the job is not current")
		}
		if edit(&edited.Job); IsJobCurrent(edited, job) {
			t.Errorf("%s: the job is current", name)
		}
	}
}
