// Package jobspec reads, copies and edits parts of a Nomad job specification. It is independent of Traefik and does no
// I/O.
package jobspec

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// FindGroup returns the task group of job called name, or nil.
func FindGroup(job *Job, name string) *api.TaskGroup {
	return FindFirst(job.TaskGroups, func(g *api.TaskGroup) bool { return *g.Name == name })
}

// WithGroup returns a shallow copy of job in which g replaces the group of the same name or is appended. It returns job
// itself if the existing group equals g.
func WithGroup(job *Job, g *api.TaskGroup) *Job {
	edited := *job
	edited.TaskGroups = slices.Clone(job.TaskGroups)
	switch i := slices.Index(job.TaskGroups, FindGroup(job, *g.Name)); {
	case i < 0:
		edited.TaskGroups = append(edited.TaskGroups, g)
	case Equal(g, job.TaskGroups[i]):
		return job
	default:
		edited.TaskGroups[i] = g
	}
	return &edited
}

// WithoutGroups returns a shallow copy of job without the groups for which match is true, or job itself if none match.
func WithoutGroups(job *Job, match func(*api.TaskGroup) bool) *Job {
	if !slices.ContainsFunc(job.TaskGroups, match) {
		return job
	}
	edited := *job
	edited.TaskGroups = slices.DeleteFunc(slices.Clone(job.TaskGroups), match)
	return &edited
}

// Clone deep-copies a part of a job through JSON. Jobs are decoded from JSON, so the round trip cannot fail.
func Clone[T any](value T) T {
	var copied T
	if err := json.Unmarshal(Encode(value), &copied); err != nil {
		panic(err)
	}
	return copied
}

// Encode returns the JSON encoding of a part of a job.
func Encode[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

// IndexGroups returns the task groups of job by name. job may be nil.
func IndexGroups(job *Job) map[string]*api.TaskGroup {
	groups := map[string]*api.TaskGroup{}
	for _, g := range Deref(job).TaskGroups {
		groups[*g.Name] = g
	}
	return groups
}

// unsatisfiableConstraint matches no node.
var unsatisfiableConstraint = api.Constraint{LTarget: "${attr.kernel.name}", Operand: "=", RTarget: "runs-nowhere"}

// ScaleToZero sets the count of g to 0 and adds an unsatisfiable constraint. The count alone is insufficient: Nomad 1.7
// changes 0 to 1 in a system job.
func ScaleToZero(g *api.TaskGroup) {
	g.Count = new(0)
	g.Constraints = append(g.Constraints, new(unsatisfiableConstraint))
}

// IsScaledToZero reports whether g has a count of 0 or the constraint that [ScaleToZero] adds.
func IsScaledToZero(g *api.TaskGroup) bool {
	return g.Count != nil && *g.Count == 0 || HasUnsatisfiableConstraint(g)
}

// HasUnsatisfiableConstraint reports whether g has the constraint that [ScaleToZero] adds.
func HasUnsatisfiableConstraint(g *api.TaskGroup) bool {
	return slices.ContainsFunc(g.Constraints, isUnsatisfiable)
}

// ScaleUp sets the count of g and removes the constraint that [ScaleToZero] adds.
func ScaleUp(g *api.TaskGroup, count int) {
	g.Count = new(count)
	g.Constraints = slices.DeleteFunc(g.Constraints, isUnsatisfiable)
}

func isUnsatisfiable(c *api.Constraint) bool { return *c == unsatisfiableConstraint }

// Equal reports whether a and b have the same JSON encoding.
func Equal[T any](a, b T) bool { return bytes.Equal(Encode(a), Encode(b)) }

// MaxVariablePath is Nomad's limit on the length of a variable path.
const MaxVariablePath = 128

var pathSegmentPattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,100}$`)

// EncodePathSegment encodes a job name for use in a Nomad variable path, which allows fewer characters. The encoding
// must be identical in every provider version.
func EncodePathSegment(job string) string {
	if !pathSegmentPattern.MatchString(job) {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(job)))
	}
	return job
}
