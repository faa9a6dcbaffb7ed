package jobspec

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Metadata keys of the services that the provider adds.
const (
	// MetaFormat holds the stored format. The provider sets it on every service that it adds.
	MetaFormat = "ingress_format"
	// MetaService holds the name of an ingress_service.
	MetaService = "ingress_service"
	// MetaPool holds the name of an ingress_pool.
	MetaPool = "ingress_pool"
)

// HasManagedService reports whether job, which may be nil, contains a service that the provider added.
func HasManagedService(job *Job) bool {
	return slices.ContainsFunc(Deref(job).TaskGroups, func(g *api.TaskGroup) bool {
		return slices.ContainsFunc(g.Services, func(s *api.Service) bool { return s.Meta[MetaFormat] != "" })
	})
}

// A Write is a new version of a job, or of a Nomad variable in the job's namespace.
type Write struct {
	// Job is the edited job, or nil to purge the job. For a variable write it is the unmodified job.
	Job *Job
	// Variable is the variable to write, and has no items if it is to be deleted. Its ModifyIndex is the index of the
	// version that it replaces.
	Variable *api.Variable
	// ChangedGroups are the groups that the write adds, modifies or removes.
	ChangedGroups []string
	// StartedGroups are the changed groups that the scheduler must be able to place. A removal or rollback has none.
	StartedGroups []string
}

// Variables maps each scope that an edit has requested to its Nomad variables, sorted by path. A scope is one path, or
// a prefix that ends in a slash. If the token may not read every variable of a certificate prefix, that scope has them
// without items, followed by their metadata variables.
type Variables map[string][]*api.Variable

// UnreadError is returned by an edit to request the variables of Scope. The caller reads them and calls the edit again.
// Edits therefore perform no I/O, and a token needs permission only for the variables that its edits use.
type UnreadError struct{ Scope string }

func (e *UnreadError) Error() string {
	return fmt.Sprintf("the variables at %q have not been read", e.Scope)
}
