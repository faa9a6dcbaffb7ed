package certificate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
)

// The limits of a job's ingress_certificates. Issued certificates do not count.
const (
	// MaxCount limits the number of certificates, because the plan of a change to one reads them all.
	MaxCount = 100
	// MaxBytes limits the total size of chains and keys. Before Nomad 1.9 a task's secrets directory is 1 MB, and it must
	// fit two copies of the file while the plugin replaces it.
	MaxBytes = 400_000
)

// Sentinel errors of an [Edit].
var (
	ErrNotFound      = errors.New("the job has no such certificate")
	ErrReplaced      = errors.New("the certificate of this name was created by someone else")
	ErrEdited        = errors.New("the certificate was modified concurrently")
	ErrLimitExceeded = fmt.Errorf("a job holds at most %d certificates, with %d kB of chains and keys in total", MaxCount, MaxBytes/1000)
)

// An Edit returns the variable to write, given the current set. A result without items deletes the variable.
type Edit func(Set) (Stored, error)

// A Shadow is a Name that is also covered by the Wildcard of another certificate, Holder.
type Shadow struct{ Name, Wildcard, Holder string }

// Create returns the edit that adds a certificate. instanceID must be newly generated.
func Create(name, instanceID string, p Pair) Edit {
	return func(set Set) (Stored, error) {
		current, exists := set.Find(name)
		if exists && current.InstanceID() != instanceID {
			return Stored{}, newConflictError(claim.Claim{Kind: claim.Certificate, Name: name}, name)
		}
		desired := p.toStored(name, instanceID)
		return desired, set.validateWrite(current, desired)
	}
}

// Update returns the edit that stores p in the certificate with the given name and instanceID.
func Update(name, instanceID string, p Pair) Edit {
	return func(set Set) (Stored, error) {
		current, exists := set.Find(name)
		switch {
		case !exists:
			return Stored{}, ErrNotFound
		case current.IsOtherInstance(instanceID):
			return Stored{}, ErrReplaced
		}
		desired := p.toStored(name, instanceID)
		return desired, set.validateWrite(current, desired)
	}
}

// Remove returns the edit that deletes the certificate with the given name and instanceID.
func Remove(name, instanceID string) Edit {
	return func(set Set) (Stored, error) {
		if current, _ := set.Find(name); current.IsOtherInstance(instanceID) {
			return Stored{}, ErrReplaced
		}
		return Stored{Name: name}, nil
	}
}

// validateWrite checks the replacement of current, which is zero for a new certificate, by desired. It validates only
// what desired adds, so a manually created conflict never blocks a renewal.
func (s Set) validateWrite(current, desired Stored) error {
	others := s.Without(func(other Stored) bool { return other.Name == desired.Name })
	size := desired.size()
	for _, other := range others {
		size += other.size()
	}
	if current.Name == "" && len(others) >= MaxCount || size > MaxBytes && desired.size() > current.size() {
		return ErrLimitExceeded
	}
	if desired.IsDefault() && !current.IsDefault() && !others.HasDefault() {
		if err := others.CheckMetadata(); err != nil {
			return err
		}
	}
	return s.checkClaims(current, desired)
}

// NewRollback returns the edit that reverts the write of after to s.
func (s Set) NewRollback(after Stored) Edit {
	previous, _ := s.Find(after.Name)
	before := Stored{Name: after.Name, Items: previous.Items}
	return func(set Set) (Stored, error) {
		switch current, _ := set.Find(after.Name); {
		case maps.Equal(current.Items, before.Items):
			return before, nil
		case !maps.Equal(current.Items, after.Items):
			return Stored{}, ErrEdited
		}
		return before, set.checkClaims(after, before) // Another certificate may have claimed a name that the write released.
	}
}

// checkClaims rejects new conflicts between desired and another certificate of s. Two certificates may share a name,
// because commercial CAs add the apex domain to each; Traefik then presents either one. If one has all names of the
// other, it is probably a renewal declared as a separate resource, and clients could still receive the old certificate.
func (s Set) checkClaims(current, desired Stored) error {
	currentNames, names := current.names(), desired.names()
	for _, other := range s {
		otherNames := other.names()
		if name, isSubset := checkSubset(names, otherNames); isSubset && other.Name != desired.Name && desired.sharesPool(other) {
			if _, wasSubset := checkSubset(currentNames, otherNames); !wasSubset || !current.sharesPool(other) {
				return newConflictError(claim.Claim{Kind: claim.DNSName, Name: name}, other.Name)
			}
		}
	}
	return s.checkDefault(current, desired)
}

// ListShadows returns the new names of desired that override a wildcard of another certificate of s.
func (s Set) ListShadows(desired Stored) (shadows []Shadow) {
	holders := map[string]string{}
	for _, other := range s.Without(func(other Stored) bool { return !desired.sharesPool(other) }) {
		for _, name := range other.names() {
			holders[name] = other.Name
		}
	}
	for _, name := range desired.names() {
		_, domain, _ := strings.Cut(name, ".")
		wildcard := "*." + domain
		if holder := holders[wildcard]; holders[name] == "" && holder != "" && holder != desired.Name {
			shadows = append(shadows, Shadow{name, wildcard, holder})
		}
	}
	return shadows
}

// ListUnreadable returns the other certificates of s whose names are unknown and so cannot be checked for conflicts. It
// returns nil unless desired adds a name.
func (s Set) ListUnreadable(desired Stored) (unreadable []string) {
	current, _ := s.Find(desired.Name)
	currentNames := current.names()
	if !slices.ContainsFunc(desired.names(), func(name string) bool { return !slices.Contains(currentNames, name) }) {
		return nil
	}
	for _, other := range s {
		if other.Name != desired.Name && len(other.names()) == 0 {
			unreadable = append(unreadable, other.Name)
		}
	}
	return unreadable
}

// checkSubset returns the first name that a and b share, and whether either is a non-empty subset of the other.
func checkSubset(a, b []string) (first string, isSubset bool) {
	shared := slices.DeleteFunc(slices.Clone(a), func(name string) bool { return !slices.Contains(b, name) })
	if len(shared) == 0 {
		return "", false
	}
	return shared[0], len(shared) == min(len(a), len(b))
}

func newConflictError(c claim.Claim, holder string) *claim.ConflictError {
	return &claim.ConflictError{Claim: c, Holder: fmt.Sprintf("certificate %q", holder)}
}
