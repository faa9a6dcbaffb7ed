package diagnostics

import (
	"fmt"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
)

// A Kind is a type of resource, without the provider's prefix.
type Kind string

// The resource kinds. The Kind of a data source or a query is empty.
const (
	Job         Kind = "job"
	Pool        Kind = "pool"
	Service     Kind = "service"
	Certificate Kind = "certificate"
	Issuer      Kind = "acme_issuer"
)

// A Subject is the resource that a diagnostic is about.
type Subject struct {
	address.Address
	Kind Kind
	// PortAttributes maps each static port of a job or a pool to the attribute that sets it.
	PortAttributes map[int]string
}

// NewQuerySubject returns the subject of a data source or a query, which reads a job without managing it.
func NewQuerySubject(job jobclient.Ref) Subject { return Subject{Address: address.Address{Job: job}} }

// FormatJob returns the job's name and namespace as a phrase for use in a message.
func (s Subject) FormatJob() string {
	return fmt.Sprintf("job %q in namespace %q", s.Job.Name, s.Job.Namespace)
}

// FormatImportBlock returns the HCL import block for the subject.
func (s Subject) FormatImportBlock() string {
	return fmt.Sprintf("  import {\n    to = ingress_%s.%s\n    id = %q\n  }", s.Kind, toResourceLabel(s.Name), s.Address)
}

// newServiceSubject returns the subject for the named service in the same job.
func (s Subject) newServiceSubject(name string) Subject {
	return Subject{Kind: Service, Address: address.Address{Job: s.Job, Name: name}}
}

func (s Subject) jobAttribute() string {
	if s.Kind == Job {
		return "name"
	}
	return "job"
}

func (s Subject) portAttribute(port int) string {
	if s.Kind == Service {
		return "port"
	}
	return s.PortAttributes[port]
}
