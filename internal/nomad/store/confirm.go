package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// When a deployment succeeds, Nomad flags its job version as stable by storing that version again, which overwrites any
// newer version. A write cancels the deployment, but only when the scheduler processes its evaluation. Until then the
// write can be lost.
var errWriteReverted = fmt.Errorf("%w: an earlier deployment succeeded and restored its job version", errReapply)

// A deployment is a subset of the fields of api.Deployment. It omits the per-group state, which is most of the
// response.
type deployment struct {
	Status                  string
	JobVersion, ModifyIndex uint64
}

// confirmWrites fails the written requests unless it can verify that Nomad did not revert them. It does not require the
// lock.
func (j *Job) confirmWrites(ctx context.Context, requests []*editRequest) {
	written := slices.DeleteFunc(slices.Clone(requests), func(r *editRequest) bool {
		return r.err != nil || !r.result.HasSentJob || r.result.Job == nil
	})
	// A bisected batch has written several job versions.
	checked := map[*jobspec.Job]bool{}
	for _, r := range written {
		if job := r.result.Job; !checked[job] {
			if err := j.checkNotReverted(ctx, job); err != nil {
				j.cache.recordWrite(nil)
				setErrors(written, err)
				return
			}
			checked[job] = true
		}
	}
}

// checkNotReverted waits until no deployment of a version before job's can succeed. It returns errWriteReverted if one
// succeeded after job was written.
func (j *Job) checkNotReverted(ctx context.Context, job *jobspec.Job) error {
	ctx, cancel := context.WithTimeout(ctx, 2*jobclient.RequestTimeout)
	defer cancel()
	query := func(ctx context.Context, waitIndex uint64) (deployments []deployment, _ uint64, err error) {
		options := j.BlockingOptions(ctx, waitIndex, client.BlockingQueryWait)
		meta, err := j.API.Raw().Query(j.JobPath()+"/deployments", &deployments, options)
		return deployments, jobspec.Deref(meta).LastIndex, j.WrapCapabilityForbidden("read-job", err)
	}
	handledIndex := max(*job.ModifyIndex, j.lastRevertIndex)
	deployments, err := client.QueryUntil(ctx, 0, query, func(deployments []deployment) bool {
		successIndex, isActive := summarizeEarlierDeployments(deployments, *job.Version)
		return successIndex > handledIndex || !isActive
	})
	if err != nil {
		return err
	}
	if successIndex, _ := summarizeEarlierDeployments(deployments, *job.Version); successIndex > handledIndex {
		j.lastRevertIndex = successIndex
		return errWriteReverted
	}
	return nil
}

// summarizeEarlierDeployments considers the deployments of job versions before version. It returns the index of the
// latest success, and whether any of them can still succeed.
func summarizeEarlierDeployments(deployments []deployment, version uint64) (successIndex uint64, isActive bool) {
	for _, d := range deployments {
		switch {
		case d.JobVersion >= version:
		case d.Status == api.DeploymentStatusSuccessful:
			successIndex = max(successIndex, d.ModifyIndex)
		case !slices.Contains([]string{api.DeploymentStatusCancelled, api.DeploymentStatusFailed}, d.Status):
			isActive = true
		}
	}
	return successIndex, isActive
}
