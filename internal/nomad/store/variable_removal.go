package store

import (
	"context"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
)

// ListVariablePaths returns the paths below prefix that the token may list. It retries transient errors until ctx ends.
func (j *Job) ListVariablePaths(ctx context.Context, prefix string) (paths []string, err error) {
	listed, err := client.Retry(ctx, func() ([]*api.Variable, error) { return j.listByPrefix(ctx, prefix) })
	for _, v := range listed {
		paths = append(paths, v.Path)
	}
	return paths, err
}

// DeleteVariables deletes variables that no longer have a writer, without the lock. It retries transient errors until ctx ends.
func (j *Job) DeleteVariables(ctx context.Context, paths []string) error {
	var deletions errgroup.Group
	deletions.SetLimit(maxParallelReads)
	for _, path := range paths {
		deletions.Go(func() error {
			_, err := client.Retry(ctx, func() (*api.WriteMeta, error) {
				ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
				defer cancel()
				return j.API.Variables().Delete(path, j.WriteOptions(ctx))
			})
			return j.wrapVariableForbidden("destroy", path, err)
		})
	}
	return deletions.Wait()
}
