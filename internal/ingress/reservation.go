package ingress

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// ReservationTTL is the time after which the reservation of a killed writer expires.
const ReservationTTL = 30 * time.Minute

// metaReservation is the group metadata key of a reservation group. In a pool, it is the prefix of each reservation's
// key.
const metaReservation = "ingress_reservation"

// A reservation holds the claims that a change releases, until the change is ready or rolled back.
//
// If the change ends in a pool, it is stored in that pool's state. Otherwise it is a separate group, scaled to zero,
// that holds the static port. A service that moves to another group with its port is staged in that reservation group,
// complete, while the old group releases the port.
type reservation struct {
	Service    string        `json:"service"`
	InstanceID string        `json:"mark,omitempty"`
	ExpiresAt  time.Time     `json:"until"`
	Claims     []claim.Claim `json:"claims"`
	Move       *move         `json:"move,omitempty"`

	// group names the group that stores the reservation, and is "" in the zero value. poolKey is its key in the pool state if
	// that group is a pool's.
	group, poolKey string
	// unreadable is true if the JSON is invalid. The reservation then counts as expired, or it would hold its ports
	// indefinitely.
	unreadable bool
}

func newReservation(s Service, claims []claim.Claim, now time.Time) reservation {
	return reservation{
		Service: s.Name, InstanceID: s.InstanceID, Claims: claims, ExpiresAt: now.Add(ReservationTTL).UTC().Truncate(time.Second),
	}
}

func isReservation(g *api.TaskGroup) bool {
	return g.Meta[metaReservation] != "" && jobspec.IsScaledToZero(g)
}

// withPoolReservation returns job with the reservation under key in the state of the pool in taskGroup set to text. An empty text
// deletes it.
func withPoolReservation(job *jobspec.Job, taskGroup, key, text string) *jobspec.Job {
	p := readPool(job, jobspec.FindGroup(job, taskGroup))
	reservations := map[string]string{}
	maps.Copy(reservations, p.Reservations)
	if reservations[key] = text; text == "" {
		delete(reservations, key)
	}
	p.Reservations = reservations
	return p.AttachReservations(job, taskGroup)
}

// listReservations returns the reservations of job, which may be nil.
func listReservations(job *jobspec.Job) (all []reservation) {
	appendDecoded := func(g *api.TaskGroup, poolKey, text string) {
		var r reservation
		if json.Unmarshal([]byte(text), &r) != nil {
			r = reservation{unreadable: true}
		}
		r.group, r.poolKey = *g.Name, poolKey
		all = append(all, r)
	}
	for _, g := range jobspec.Deref(job).TaskGroups {
		if isReservation(g) {
			appendDecoded(g, "", g.Meta[metaReservation])
		}
		if p, isPool := ReadPool(job, g); isPool && p.Unreadable == nil {
			for key, text := range p.Reservations {
				appendDecoded(g, key, text)
			}
		}
	}
	return all
}

// findReservation returns a reservation that satisfies match, or the zero value.
func findReservation(job *jobspec.Job, match func(reservation) bool) reservation {
	for _, r := range listReservations(job) {
		if match(r) {
			return r
		}
	}
	return reservation{}
}

// findServiceReservation returns the reservation created by an unfinished change of s, or the zero value.
func findServiceReservation(job *jobspec.Job, s Service) reservation {
	return findReservation(job, func(r reservation) bool {
		return r.InstanceID == s.InstanceID && (s.InstanceID != "" || r.Service == s.Name)
	})
}

// storeBeside returns job with r stored so that one write covers both it and s, the service after the change.
func (r reservation) storeBeside(job *jobspec.Job, s Service) *jobspec.Job {
	if s.Pool == "" {
		return r.storeInGroup(job, r.newGroup(job))
	}
	return withPoolReservation(job, s.Group, metaReservation+"_"+cmp.Or(r.InstanceID, r.Service), string(jobspec.Encode(r)))
}

// newGroup returns a group for [reservation.storeInGroup].
func (r reservation) newGroup(job *jobspec.Job) *api.TaskGroup {
	return group.ReadModel(job).NewGroup(findFreeGroupName(job, r.Service+"-reserved"), group.RoleServices)
}

// storeInGroup returns job with r stored in the new group g. It scales g to zero and adds every reserved port to it.
func (r reservation) storeInGroup(job *jobspec.Job, g *api.TaskGroup) *jobspec.Job {
	for i, c := range r.Claims {
		port := api.Port{Label: fmt.Sprint("reserved_", i), Value: c.Port, HostNetwork: jobspec.NormalizeHostNetwork(c.Scope)}
		isSamePort := func(p *api.Port) bool { return p.Value == port.Value && p.HostNetwork == port.HostNetwork }
		if c.Kind == claim.Port && !slices.ContainsFunc(jobspec.ListStaticPorts(g), isSamePort) { // A staged service already has its port.
			g.Networks[0].ReservedPorts = append(g.Networks[0].ReservedPorts, port)
		}
	}
	jobspec.ScaleToZero(g)
	g.Meta = map[string]string{metaReservation: string(jobspec.Encode(r))}
	return jobspec.WithGroup(job, g)
}

// release returns job without r. It is a no-op for the zero value.
func (r reservation) release(job *jobspec.Job) *jobspec.Job {
	if r.poolKey == "" {
		return jobspec.WithoutGroups(job, func(g *api.TaskGroup) bool { return *g.Name == r.group })
	}
	return withPoolReservation(job, r.group, r.poolKey, "")
}

// checkUnreserved returns a conflict if c is reserved for an unfinished change.
func checkUnreserved(job *jobspec.Job, c claim.Claim) error {
	r := findReservation(job, func(r reservation) bool { return slices.Contains(r.Claims, c) })
	if r.group == "" {
		return nil
	}
	conflict := c.NewConflict(r.Service)
	conflict.Holder += fmt.Sprintf(", which has reserved it until its change has ended, or until %s", r.ExpiresAt.Format(time.RFC3339))
	conflict.Reserved = true
	return conflict
}

// withReservationCleanup passes edit a job without expired reservations, so that they cause no conflict.
func withReservationCleanup(edit Edit) Edit {
	return withSelectiveCleanup(func(reservation) bool { return false }, edit)
}

// withServiceCleanup is [withReservationCleanup] and [withUpstreamCleanup] for an edit of the existing service key. It preserves
// that service's reservation, in which it may be staged.
func withServiceCleanup(key Key, edit Edit) Edit {
	isOwn := func(r reservation) bool { return !r.unreadable && r.InstanceID == key.InstanceID }
	return withSelectiveCleanup(isOwn, withUpstreamCleanup(key.Pool, edit))
}

// withSelectiveCleanup passes edit a job without the expired reservations for which isPreserved is false. A write deletes only
// those that are stored in what edit changes, since its token may lack permission for the rest. The reservation of an unfinished
// move is preserved, since it is the only reference to the service's old copy.
func withSelectiveCleanup(isPreserved func(reservation) bool, edit Edit) Edit {
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		cleaned := job
		for _, r := range listReservations(job) {
			if _, hasBothCopies := r.findSourceCopy(job); a.Now.After(r.ExpiresAt) && !hasBothCopies && !isPreserved(r) {
				cleaned = r.release(cleaned)
			}
		}
		c, err := edit(cleaned, a)
		for i, w := range c.Writes {
			if cleaned != job && w.Job != nil {
				c.Writes[i].Job = revertUnedited(job, cleaned, w.Job)
			}
		}
		return c, err
	}
}

// revertUnedited returns edited with the specification and each attachment that it shares with cleaned taken from original.
func revertUnedited(original, cleaned, edited *jobspec.Job) *jobspec.Job {
	reverted := jobspec.Job{Job: edited.Job, Attachments: maps.Clone(edited.Attachments)}
	if jobspec.HasSameSpec(cleaned, edited) {
		reverted.Job = original.Job
	}
	for name, attachment := range edited.Attachments {
		if attachment == cleaned.Attachments[name] {
			reverted.Attachments[name] = original.Attachments[name]
		}
	}
	return &reverted
}
