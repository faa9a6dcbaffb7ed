package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/terraform-plugin-log/tflog"
	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

const (
	// maxParallelReads limits the number of concurrent variable reads.
	maxParallelReads = 8
	// resendTimeout limits the retries of a variable write while the lock is held.
	resendTimeout = 5 * time.Second
)

var errVariableStale = fmt.Errorf("%w: another writer has changed the variable", errReapply)

// ReadVariable returns the variable at path in ref's namespace, or nil if it does not exist. It retries transient
// errors until ctx ends.
func (s *Store) ReadVariable(ctx context.Context, ref jobclient.Ref, path string) (*api.Variable, error) {
	j, err := s.Job(ref)
	if err != nil {
		return nil, err
	}
	return client.Retry(ctx, func() (*api.Variable, error) { return j.fetchVariable(ctx, path) })
}

func (j *Job) fetchVariable(ctx context.Context, path string) (*api.Variable, error) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	v, _, err := j.API.Variables().Peek(path, j.QueryOptions(ctx))
	return v, j.wrapVariableForbidden("read", path, err)
}

// A variableVersion identifies a variable at one ModifyIndex.
type variableVersion struct {
	path  string
	index uint64
}

// ReadVariablesOnce reads one scope of [jobspec.Variables]. It makes one attempt, limited by
// [jobclient.BestEffortTimeout].
func (j *Job) ReadVariablesOnce(ctx context.Context, scope string) ([]*api.Variable, error) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.BestEffortTimeout)
	defer cancel()
	return j.fetchWithoutLock(ctx, scope)
}

func (j *Job) fetchVariables(ctx context.Context, scope string) ([]*api.Variable, error) {
	if strings.HasSuffix(scope, "/") {
		variables, err := j.fetchByPrefix(ctx, scope)
		if metadataPrefix, ok := jobspec.ToCertificateMetadataPath(scope); ok && client.StatusCode(err) == http.StatusForbidden {
			return j.listWithMetadata(ctx, scope, metadataPrefix)
		}
		return variables, err
	}
	v, err := j.fetchVariable(ctx, scope)
	if v == nil {
		return nil, err
	}
	return []*api.Variable{v}, nil
}

// listByPrefix returns the variables below prefix without their items. Of a job's certificates it omits the issued
// ones, which no edit needs, and of which there can be a thousand.
func (j *Job) listByPrefix(ctx context.Context, prefix string) ([]*api.Variable, error) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	listed, _, err := j.API.Variables().PrefixList(prefix, j.QueryOptions(ctx))
	var variables []*api.Variable
	for _, entry := range listed {
		if !strings.HasPrefix(entry.Path, prefix+acme.Directory) {
			variables = append(variables, &api.Variable{Path: entry.Path, ModifyIndex: entry.ModifyIndex, ModifyTime: entry.ModifyTime})
		}
	}
	return variables, j.wrapVariableForbidden("list", prefix+"*", err)
}

// fetchByPrefix returns the variables below prefix, in the order that Nomad lists them.
func (j *Job) fetchByPrefix(ctx context.Context, prefix string) ([]*api.Variable, error) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	// A list silently omits the variables that the token cannot access. A read is rejected even if the path does not
	// exist, so it detects the missing permission.
	if _, _, err := j.API.Variables().Peek(prefix+"~", j.QueryOptions(ctx)); err != nil {
		return nil, j.wrapVariableForbidden("read", prefix+"*", err)
	}
	listed, err := j.listByPrefix(ctx, prefix)
	if err != nil {
		return nil, err
	}

	variables := make([]*api.Variable, len(listed))
	var reads errgroup.Group
	reads.SetLimit(maxParallelReads)
	for i, entry := range listed {
		reads.Go(func() (err error) {
			version := j.variableCache.Get(variableVersion{entry.Path, entry.ModifyIndex})
			variables[i], err = version.GetSuccessfulSince(time.Time{}, func() (*api.Variable, error) {
				return j.fetchVariable(ctx, entry.Path)
			})
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(variables, func(v *api.Variable) bool { return v == nil }), nil
}

// sendVariable writes v, or deletes it if it has no items, and records the response in edits. It returns the new
// ModifyIndex. The check-and-set on v.ModifyIndex rejects a delayed request, and a writer that has lost the lock.
//
// A request that gets no response is resent before the lock is released. Otherwise it could arrive after another writer
// has claimed the same name in the job or in another variable, whose write does not change this variable's index.
func (b *batch) sendVariable(ctx context.Context, v api.Variable, edits []appliedEdit) (index uint64, err error) {
	if err := b.lock.renew(ctx); err != nil {
		return 0, err
	}
	for _, edit := range edits {
		edit.BeforeSend()
	}
	tflog.Info(ctx, "Writing a variable", map[string]any{"path": v.Path})
	v.Namespace = b.Namespace
	resendCtx, cancel := context.WithTimeout(ctx, resendTimeout)
	defer cancel()
	return client.Retry(resendCtx, func() (uint64, error) {
		index, err := b.requestVariableWrite(ctx, v)
		for _, edit := range edits {
			edit.result.recordResponse(err)
		}
		return index, err
	})
}

func (j *Job) requestVariableWrite(ctx context.Context, v api.Variable) (index uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	if len(v.Items) == 0 {
		_, err = j.API.Variables().CheckedDelete(v.Path, v.ModifyIndex, j.WriteOptions(ctx))
		return 0, j.wrapVariableForbidden("destroy", v.Path, hideConflictingItems(err))
	}
	written, _, err := j.API.Variables().CheckedUpdate(&v, j.WriteOptions(ctx))
	return jobspec.Deref(written).ModifyIndex, j.wrapVariableForbidden("write", v.Path, hideConflictingItems(err))
}

// hideConflictingItems replaces a check-and-set conflict, which contains the variable's items, with errVariableStale.
func hideConflictingItems(err error) error {
	if _, isStale := errors.AsType[api.ErrCASConflict](err); isStale {
		return errVariableStale
	}
	return err
}

func (j *Job) wrapVariableForbidden(capability, path string, err error) error {
	permission := fmt.Sprintf("the capability %s on the variables path %q in namespace %q", capability, path, j.Namespace)
	return jobclient.WrapForbidden(permission, err)
}
