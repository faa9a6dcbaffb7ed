package jobspec

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// FindFirst returns the first element of list for which match is true, or nil.
func FindFirst[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

// Deref returns *field, or the zero value if field is nil.
func Deref[T any](field *T) (v T) {
	if field != nil {
		v = *field
	}
	return v
}

// GetString returns the string at key in a driver config, or "".
func GetString(config map[string]any, key string) string {
	s, _ := config[key].(string)
	return s
}

// GetStrings returns a copy of the string list at key in a driver config, or nil.
func GetStrings(config map[string]any, key string) []string {
	if list, ok := config[key].([]string); ok {
		return slices.Clone(list)
	}
	var list []string
	items, _ := config[key].([]any)
	for _, item := range items {
		s, _ := item.(string)
		list = append(list, s)
	}
	return list
}

// IsContainerDriver reports whether driver runs an image rather than a host command.
func IsContainerDriver(driver string) bool {
	return driver != "exec" && driver != "raw_exec" && driver != "exec2"
}

// GetResources returns the CPU and memory of r, which may be nil. The cpu and memory arguments are the defaults for
// unset values.
func GetResources(r *api.Resources, cpu, memory int) (int, int) {
	return cmp.Or(Deref(Deref(r).CPU), cpu), cmp.Or(Deref(Deref(r).MemoryMB), memory)
}

// A Constraint is a Nomad constraint as a comparable, serializable value.
type Constraint struct {
	Attribute string `json:"attribute"`
	Operator  string `json:"operator"`
	Value     string `json:"value,omitempty"`
}

// FromNomadConstraints converts the API constraints of a job, group or task.
func FromNomadConstraints(list []*api.Constraint) (constraints []Constraint) {
	for _, c := range list {
		constraints = append(constraints, Constraint{c.LTarget, c.Operand, c.RTarget})
	}
	return constraints
}

// ToNomadConstraints is the inverse of [FromNomadConstraints].
func ToNomadConstraints(constraints []Constraint) (list []*api.Constraint) {
	for _, c := range constraints {
		list = append(list, api.NewConstraint(c.Attribute, c.Operator, c.Value))
	}
	return list
}
