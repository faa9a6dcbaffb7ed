// Package issuer validates the settings of an ACME issuer, and renders its Nomad job and variables. It does no I/O, and its
// errors never include a secret.
package issuer

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

// A Location identifies an issuer by its name and the job whose pools it serves.
type Location struct{ Job, Namespace, Name string }

// JobName returns the name of the issuer's own Nomad job.
func (l Location) JobName() string { return l.Job + "-acme-" + l.Name }

// SiblingPrefix returns the path prefix of the descriptors and records of all issuers of the job.
func (l Location) SiblingPrefix() string { return certificate.Prefix(l.Job) + acme.Directory }

// DescriptorPath returns the path of the variable that has the [acme.Issuer]. Pools watch it with their certificates.
func (l Location) DescriptorPath() string { return l.SiblingPrefix() + l.Name }

// Config returns the paths of the variables that the issuer's task uses.
func (l Location) Config() acme.Config {
	private := "ingress/acme/" + jobspec.EncodePathSegment(l.Job) + "/" + l.Name
	return acme.Config{
		Settings: private + "/settings", Registration: private + "/registration",
		Records: l.DescriptorPath() + "/", Requests: certificate.RequestPrefix(l.Job),
	}
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// CheckName rejects a name that would make a variable's path invalid or too long.
func (l Location) CheckName() error {
	if !namePattern.MatchString(l.Name) {
		return errors.New("a name must contain only letters, digits, hyphens and underscores, since it is part of Nomad variable paths")
	}
	if excess := len(l.Config().Records) + acme.DigestLength - jobspec.MaxVariablePath; excess > 0 {
		return fmt.Errorf("a variable's path has at most %d characters, which in this job leaves %d for a name",
			jobspec.MaxVariablePath, max(len(l.Name)-excess, 0))
	}
	return nil
}

// Policy returns the Nomad ACL policy that the issuer's task needs.
func (l Location) Policy() string {
	c := l.Config()
	return fmt.Sprintf(`namespace %q {
  variables {
    path %q {
      capabilities = ["read", "list"]
    }

    path %q {
      capabilities = ["read", "list", "write"]
    }

    path "%s*" {
      capabilities = ["read", "list", "write", "destroy"]
    }

    path "%s*" {
      capabilities = ["read", "list"]
    }
  }
}`, l.Namespace, c.Settings, c.Registration, c.Records, c.Requests)
}
