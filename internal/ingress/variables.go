package ingress

import (
	"maps"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// Variables is [jobspec.Variables] with the lookup methods that edits use.
type Variables jobspec.Variables

// getScope returns the variables in scope, or an [jobspec.UnreadError] that requests them from the edit's caller.
func (v Variables) getScope(scope string) ([]*api.Variable, error) {
	variables, isRead := v[scope]
	if !isRead {
		return nil, &jobspec.UnreadError{Scope: scope}
	}
	return variables, nil
}

// getPath is [Variables.getScope] for one path. For a missing variable, only Path is set in the result.
func (v Variables) getPath(path string) (*api.Variable, error) {
	variables, err := v.getScope(path)
	if len(variables) == 0 {
		return &api.Variable{Path: path}, err
	}
	return variables[0], nil
}

// appendVariableWrite appends the write that sets the items of current, unless they are equal. Empty items delete the
// variable. job is the result of the preceding writes.
func (c *Change) appendVariableWrite(job *jobspec.Job, current *api.Variable, items api.VariableItems) {
	if !maps.Equal(current.Items, items) {
		desired := &api.Variable{Path: current.Path, Items: items, ModifyIndex: current.ModifyIndex}
		c.Writes = append(c.Writes, Write{Job: job, Variable: desired})
	}
}
