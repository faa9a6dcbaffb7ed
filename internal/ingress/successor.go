package ingress

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A Predecessor identifies the service of a resource that is being replaced. An imported service has no InstanceID.
type Predecessor struct {
	InstanceID string
	Port       int
}

// findService returns the service that p identifies, or false if it is not in job.
func (p Predecessor) findService(job *jobspec.Job) (Service, bool) {
	if g, name := findManagedService(job, Key{InstanceID: p.InstanceID}); g != nil {
		s, _ := selectLayout(g).readService(job, g, Key{Name: name, InstanceID: p.InstanceID}) // An unreadable group still yields the key.
		return s, true
	}
	for _, s := range listServicesOnPort(job, p.Port) {
		if p.InstanceID == "" && s.InstanceID == "" {
			return s, true
		}
	}
	return Service{}, false
}

func listServicesOnPort(job *jobspec.Job, port int) (found []Service) {
	for _, g := range job.TaskGroups {
		if slices.ContainsFunc(jobspec.ListStaticPorts(g), func(p *api.Port) bool { return p.Value == port }) {
			found = append(found, slices.DeleteFunc(listGroupServices(job, g), func(s Service) bool { return s.Port != port })...)
		}
	}
	return found
}

// UnmodeledFeaturesError reports that a route has features that a [Service] cannot represent, so a replacement would
// lack them.
type UnmodeledFeaturesError struct {
	Service  Service
	Features []string // Noun phrases.
}

func (e *UnmodeledFeaturesError) Error() string {
	return fmt.Sprintf("service %q has %s", e.Service.Name, strings.Join(e.Features, " and "))
}

// CheckSuccessor rejects creating desired if it replaces a service with unmodeled features, such as TLS or
// authentication. The candidates are predecessor, the service with the same name, and any service with the same port
// and destination.
func CheckSuccessor(job *jobspec.Job, predecessor Predecessor, desired Service) error {
	candidates := slices.DeleteFunc(listServicesOnPort(job, desired.Port), func(s Service) bool {
		return s.Destination != desired.Destination
	})
	if s, found := predecessor.findService(job); found {
		candidates = append(candidates, s)
	}
	if s, err := LookupService(job, desired.Name); err == nil && desired.Name != "" {
		candidates = append(candidates, s)
	}
	for _, s := range candidates {
		if g := jobspec.FindGroup(job, s.Group); g != nil {
			// An unreadable group serves no traffic, and replacing its service repairs it.
			if features, _ := selectLayout(g).listUnmodeledFeatures(g, s.Key()); len(features) > 0 {
				return &UnmodeledFeaturesError{s, features}
			}
		}
	}
	return nil
}
