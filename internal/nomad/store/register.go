package store

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// register writes edited with current's index enforced. It returns the stored job, without the values that the server
// adds.
func (j *Job) register(ctx context.Context, current snapshot, edited *jobspec.Job) (*jobspec.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	previous := jobspec.Deref(current.job)
	encoded := current.encode(edited)
	request := struct {
		Job            json.RawMessage
		Submission     *api.JobSubmission `json:",omitempty"`
		EnforceIndex   bool
		JobModifyIndex uint64
	}{encoded, j.buildSubmission(ctx, current.job, encoded), true, jobspec.Deref(previous.JobModifyIndex)}
	var response api.JobRegisterResponse
	_, err := j.API.Raw().Write("/v1/jobs", request, &response, j.WriteOptions(ctx))
	responseErr, hasResponse := errors.AsType[api.UnexpectedResponseError](err)
	if hasResponse && strings.Contains(responseErr.Body(), api.RegisterEnforceIndexErrPrefix) {
		return nil, errJobStale
	}
	if err != nil {
		return nil, j.wrapRegisterForbidden(edited, err)
	}
	// A new job version and its evaluation share one index, so a later evaluation means that the job is unchanged. In
	// that case the index in the response depends on the Nomad version.
	if current.job != nil && response.EvalCreateIndex > response.JobModifyIndex {
		return &jobspec.Job{Job: current.job.Job, Attachments: edited.Attachments}, nil
	}

	written := *edited
	written.JobModifyIndex, written.ModifyIndex = &response.JobModifyIndex, &response.JobModifyIndex
	if current.job == nil {
		written.Version, written.CreateIndex = new(uint64(0)), &response.JobModifyIndex
	} else {
		written.Version = new(*previous.Version + 1)
	}
	return &written, nil
}

// maxSourceBytes is Nomad's default job_max_source_size. Nomad discards a larger source, as if none had been sent.
const maxSourceBytes = 1_000_000

// buildSubmission returns the job source to send with a write, or nil if version 0 has none. Nomad assigns the source
// of version 0 to a write without one, and the Start button of its web UI submits that source. For an imported job,
// that would restore the original HCL, without the managed services.
func (j *Job) buildSubmission(ctx context.Context, current *jobspec.Job, encoded json.RawMessage) *api.JobSubmission {
	if current == nil {
		return nil
	}
	_, err := j.initialSubmissions.Get(*current.CreateIndex).GetSince(time.Time{}, func() (*api.JobSubmission, error) {
		first, _, err := j.API.Jobs().Submission(j.Name, 0, j.QueryOptions(ctx))
		return first, err
	})
	switch {
	case client.StatusCode(err) == http.StatusNotFound: // After any other error, assume that version 0 has a source.
		return nil
	case len(encoded) > maxSourceBytes:
		const placeholder = "# This job is too large for Nomad to keep its source. To start it, revert it to its last version that ran.\n"
		return &api.JobSubmission{Format: "hcl2", Source: placeholder}
	}
	return &api.JobSubmission{Format: "json", Source: string(encoded)}
}
