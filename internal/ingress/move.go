package ingress

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A move transfers a service into a pool, out of a pool, or between pools. The job contains both copies until the new
// route is ready, and the service's reservation identifies the copy to remove.
type move struct {
	From Key `json:"from"`
	To   Key `json:"to"`
}

// CheckMove rejects a move that transfers a port to or from a pool. A pool reserves its ports even when no service uses
// them.
func CheckMove(current, desired Service) error {
	if current.Pool != desired.Pool && desired.Port != 0 && desired.Port == current.Port && !desired.hasHosts() {
		return &PortMoveError{Port: desired.Port, From: current.Pool, To: desired.Pool}
	}
	return nil
}

// addCopy returns job with desired added alongside current, and desired as read back.
func addCopy(job *jobspec.Job, current, desired Service, a Attempt) (*jobspec.Job, Service, error) {
	if err := cmp.Or(checkMovable(job, current), checkNewName(job, current, desired)); err != nil {
		return nil, Service{}, err
	}
	edited, updated, err := putService(job, group.ReadModel(job), Service{}, desired, a.ExcludedPorts)
	if err != nil {
		return nil, Service{}, err
	}
	r := newReservation(updated, subtractClaims(current.listJobClaims(), updated), a.Now)
	r.Move = &move{From: current.Key(), To: updated.Key()}
	return r.storeBeside(edited, updated), updated, nil
}

// findTargetCopy returns the new copy of a moving service, or false if r has no move or the copy was removed.
func (r reservation) findTargetCopy(job *jobspec.Job) (Service, bool) {
	if r.Move == nil {
		return Service{}, false
	}
	g := jobspec.FindGroup(job, r.Move.To.Group)
	if g == nil {
		return Service{}, false
	}
	if instanceID, exists := selectLayout(g).indexInstanceIDs(job, g)[r.Move.To.Name]; !exists || instanceID != r.InstanceID {
		return Service{}, false
	}
	s, _ := selectLayout(g).readService(job, g, r.Move.To) // An unreadable group still yields the name and the instance ID.
	s.Moving = true
	return s, true
}

// findSourceCopy returns the old copy of a moving service, or false unless job contains both copies.
func (r reservation) findSourceCopy(job *jobspec.Job) (Service, bool) {
	if _, hasTargetCopy := r.findTargetCopy(job); !hasTargetCopy {
		return Service{}, false
	}
	g := jobspec.FindGroup(job, r.Move.From.Group)
	if g == nil {
		return Service{}, false
	}
	s, _ := selectLayout(g).readService(job, g, r.Move.From) // deleteService reports an unreadable group later.
	return s, s.Name == r.Move.From.Name && s.InstanceID == r.InstanceID
}

// removeSourceCopy returns job without the old copy of the service that r moves, or job itself if there is none. It must be a
// write of its own, before the release of r: the two are stored apart, and r is the only reference to the old copy.
func (r reservation) removeSourceCopy(job *jobspec.Job) (*jobspec.Job, error) {
	if old, hasBothCopies := r.findSourceCopy(job); hasBothCopies {
		return deleteService(job, old)
	}
	return job, nil
}

// findMovingService returns the new copy of a moving service. key may identify either copy.
func findMovingService(job *jobspec.Job, key Key) (Service, bool) {
	return findReservation(job, func(r reservation) bool {
		if r.Move == nil || key.InstanceID != "" {
			return r.Move != nil && r.InstanceID == key.InstanceID
		}
		return key.Name == r.Move.From.Name || key.Name == r.Move.To.Name
	}).findTargetCopy(job)
}

// isSourceCopy reports whether s is the old copy of a moving service.
func isSourceCopy(job *jobspec.Job, s Service) bool {
	r := findReservation(job, func(r reservation) bool {
		return r.Move != nil && r.Move.From.Name == s.Name && r.Move.From.Group == s.Group
	})
	_, hasBothCopies := r.findSourceCopy(job)
	return hasBothCopies
}

// checkMovable rejects moving s if its route has features that a [Service] cannot represent. The new copy would lack
// them, for example an authentication middleware.
func checkMovable(job *jobspec.Job, s Service) error {
	g := jobspec.FindGroup(job, s.Group)
	features, err := selectLayout(g).listUnmodeledFeatures(g, s.Key())
	if err != nil || len(features) == 0 {
		return err
	}
	return &UnsupportedError{
		Cause:    fmt.Sprintf("service %q has %s, which it would lose in another group", s.Name, strings.Join(features, " and ")),
		NextStep: fmt.Sprintf("Keep it in group %q, or remove that from the job first.", s.Group),
	}
}
