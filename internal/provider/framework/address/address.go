// Package address parses and formats resource IDs, which are also the import IDs.
package address

import (
	"errors"
	"regexp"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
)

// DefaultJob is the job name used when a resource does not set one.
const DefaultJob = "ingress"

// An Address identifies a job, or a pool, service or certificate in a job.
type Address struct {
	Job jobclient.Ref
	// Name is empty if the address identifies the job itself.
	Name string
}

func (a Address) String() string {
	if a.Name == "" {
		return a.Job.Name + "@" + a.Job.Namespace
	}
	return a.Job.Name + "/" + a.Name + "@" + a.Job.Namespace
}

// ParseJob parses an ID of the form <job> or <job>@<namespace>.
func ParseJob(id string) (Address, error) {
	a := Address{Job: jobclient.Ref{Name: strings.TrimSpace(id)}}
	if atIndex := strings.LastIndex(a.Job.Name, "@"); atIndex >= 0 {
		a.Job.Name, a.Job.Namespace = a.Job.Name[:atIndex], a.Job.Name[atIndex+1:]
		if err := CheckNamespace(a.Job.Namespace); err != nil {
			return a, err
		}
	}
	if ingress.CheckWord(a.Job.Name) != nil {
		return a, errors.New("a name is missing, or contains a space or a quote")
	}
	return a, nil
}

// Parse parses an ID of the form <job>/<name> or <job>/<name>@<namespace>. The job name may contain slashes.
func Parse(id string) (Address, error) {
	a, err := ParseJob(id)
	if err != nil {
		return a, err
	}
	slashIndex := strings.LastIndex(a.Job.Name, "/")
	if slashIndex < 1 || slashIndex == len(a.Job.Name)-1 {
		return a, errors.New("it needs both a job and a name")
	}
	a.Job.Name, a.Name = a.Job.Name[:slashIndex], a.Job.Name[slashIndex+1:]
	return a, nil
}

var namespacePattern = regexp.MustCompile(`^[a-zA-Z0-9-]{1,128}$`)

// CheckNamespace returns an error if name is not a valid Nomad namespace name.
func CheckNamespace(name string) error {
	if !namespacePattern.MatchString(name) {
		return errors.New("a namespace is 1 to 128 letters, digits and hyphens")
	}
	return nil
}
