package ingress

import (
	"errors"
	"fmt"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
)

// Sentinel errors.
var (
	ErrNoJob            = errors.New("the job does not exist")
	ErrStopped          = errors.New("the job is stopped")
	ErrNoService        = errors.New("the job has no such service")
	ErrReplaced         = errors.New("the service or pool of this name was created by someone else")
	ErrJobExists        = errors.New("the job exists")
	ErrJobReplaced      = errors.New("the job of this name was created by someone else")
	ErrPoolExists       = errors.New("the pool exists")
	ErrConcurrentEdit   = errors.New("someone else has edited it since")
	ErrNoRollbackTarget = errors.New("a manual edit had broken it before this change, so there is no working version to restore")
	ErrServiceLimit     = fmt.Errorf("the job has %d services, which is the limit", MaxServices)
)

// PortRangeError reports that Range has no free port.
type PortRangeError struct{ Range group.PortRange }

func (e *PortRangeError) Error() string {
	return fmt.Sprintf("every port from %d to %d is in use", e.Range.From, e.Range.To)
}

// UnsupportedError reports that this version of the provider does not support a job or a change to it.
type UnsupportedError struct {
	Cause    string // A lower-case clause.
	NextStep string // A complete sentence.
}

func (e *UnsupportedError) Error() string { return e.Cause }

// NotMeshError reports that Name matches an entrypoint or a port that is not routed to a mesh service.
type NotMeshError struct {
	Name, Group string
	Missing     string // A clause that names the missing component.
}

func (e *NotMeshError) Error() string {
	return fmt.Sprintf("%q in group %q is not a mesh service: %s", e.Name, e.Group, e.Missing)
}
func (e *NotMeshError) Unwrap() error { return ErrNoService }

// AmbiguousError reports that several groups have a service called Name.
type AmbiguousError struct {
	Name   string
	Groups []string
}

func (e *AmbiguousError) Error() string {
	return fmt.Sprintf("groups %s each have a service %q", strings.Join(e.Groups, " and "), e.Name)
}

// InUseError lists the services that block the destruction of a job or a pool.
type InUseError struct{ Services []string }

func (e *InUseError) Error() string {
	return "it still has services: " + strings.Join(e.Services, ", ")
}

// NoPoolError reports that the job has no pool called Pool.
type NoPoolError struct {
	Pool          string
	ExistingPools []string
}

func (e *NoPoolError) Error() string { return fmt.Sprintf("the job has no pool %q", e.Pool) }

// BrokenPoolError reports that a manual edit prevents changes to a pool. [UpdatePool] repairs the pool.
type BrokenPoolError struct {
	Pool  string
	Cause error
}

func (e *BrokenPoolError) Error() string { return fmt.Sprintf("pool %q: %s", e.Pool, e.Cause) }

// IdentityError reports that the Consul service name of a pool, which is its mesh identity, is already in use.
type IdentityError struct {
	Name   string
	Holder string // A noun phrase.
}

func (e *IdentityError) Error() string {
	return fmt.Sprintf("the Consul service %q belongs to %s", e.Name, e.Holder)
}

// PortMoveError reports that a service cannot keep Port when it moves. From and To are pool names, or "" for a non-pool
// group.
type PortMoveError struct {
	Port     int
	From, To string
}

func (e *PortMoveError) Error() string {
	return fmt.Sprintf("port %d cannot move with its service", e.Port)
}
