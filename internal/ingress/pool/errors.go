package pool

import (
	"fmt"
	"strings"
)

// A Limit names a resource that is bounded per pool.
type Limit string

// The limits of a pool.
const (
	PortLimit        Limit = "ports"
	SparePortLimit   Limit = "spare ports"
	DestinationLimit Limit = "destinations"
	SizeLimit        Limit = "kB of routes"
)

// LimitError reports that a change would exceed a limit of a pool.
type LimitError struct {
	Pool  string
	Limit Limit
	Max   int
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("pool %q would need more than its %d %s", e.Pool, e.Max, e.Limit)
}

// NoPortError reports that a service requests a port that its pool has not reserved.
type NoPortError struct {
	Pool string
	Port int
	Free []int
}

func (e *NoPortError) Error() string {
	free := "It has no free port"
	if len(e.Free) > 0 {
		free = "Its free ports are " + strings.ReplaceAll(strings.Trim(fmt.Sprint(e.Free), "[]"), " ", ", ")
	}
	return fmt.Sprintf("pool %q has no port %d for a service. %s", e.Pool, e.Port, free)
}

// NoSharedPortError reports that a service has hosts and its pool lacks the shared port that would serve them.
type NoSharedPortError struct{ Pool, Attribute string }

func (e *NoSharedPortError) Error() string {
	return fmt.Sprintf("pool %q has no %s", e.Pool, e.Attribute)
}

// PortInUseError reports that a port cannot be assigned or removed because a service uses it.
type PortInUseError struct {
	Pool    string
	Port    int
	Service string
}

func (e *PortInUseError) Error() string {
	return fmt.Sprintf("service %q uses port %d of pool %q", e.Service, e.Port, e.Pool)
}

// DuplicatePortError reports that a spec lists the same port more than once.
type DuplicatePortError struct{ Port int }

func (e *DuplicatePortError) Error() string { return fmt.Sprintf("the pool has port %d twice", e.Port) }

// StateError reports that the pool state of a group is unreadable.
type StateError struct {
	Group string
	// Variable is the path of the pool's variable if that is the unreadable part, and "" if the job is.
	Variable string
	Cause    string // a clause that never quotes the pool state
}

func (e *StateError) Error() string {
	if e.Variable != "" {
		return fmt.Sprintf("the Nomad variable %s cannot be read: %s", e.Variable, e.Cause)
	}
	return fmt.Sprintf("the pool state in group %q cannot be read: %s", e.Group, e.Cause)
}

// KindError reports that a service has an attribute that the pool's kind, direct or sidecar, does not support.
type KindError struct {
	Pool, Service, Attribute string
	// Direct is the pool's current or requested kind.
	Direct bool
}

func (e *KindError) Error() string {
	needs := "a direct pool"
	if e.Direct {
		needs = "a pool with a sidecar"
	}
	return fmt.Sprintf("service %q of pool %q has %s, which needs %s", e.Service, e.Pool, e.Attribute, needs)
}
