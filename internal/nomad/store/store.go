// Package store reads and writes Nomad jobs that many workspaces share. It handles single writes; package apply
// sequences the writes of a change.
//
// Reads are cached per process. Every write follows the same steps: queue the edit, acquire the job's lock, read the
// job and its attachments, apply all queued edits, write what changed with its index enforced, and release the lock.
// A write of the job itself is dry-run first, and confirmed afterwards. Package rollout waits for the change to roll
// out, outside the lock.
package store

import (
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// A Store holds one [Job] per [jobclient.Ref], so that resources share reads, writes and watches.
type Store struct {
	nomad *client.Nomad
	jobs  client.LazyMap[jobclient.Ref, Job]
}

// New returns a Store that uses the connection nomad.
func New(nomad *client.Nomad) *Store { return &Store{nomad: nomad} }

// Job returns the handle for ref. It sends no request, and the job need not exist.
func (s *Store) Job(ref jobclient.Ref) (*Job, error) {
	nomadClient, err := s.nomad.Client()
	if err != nil {
		return nil, err
	}
	return s.jobs.GetOrCreate(ref, func() *Job {
		j := &Job{
			Client:   jobclient.Client{Ref: ref, API: nomadClient},
			queue:    queue{enqueued: make(chan struct{}, 1)},
			writerID: uuid.NewString(),

			possibleOrphans: map[jobspec.AttachmentLocation]bool{},
		}
		j.Scheduler = scheduler.New(j.Client, j.fetchJobWithEncoder)
		return j
	}), nil
}

// A Job is the handle for one Nomad job. The values that it returns are shared and must not be modified.
type Job struct {
	jobclient.Client
	*scheduler.Scheduler

	cache jobCache
	queue queue
	// variableCache lets the edits of one run share the read of each variable version.
	variableCache client.MemoMap[variableVersion, *api.Variable]
	// initialSubmissions caches the source of job version 0, keyed by the job's CreateIndex.
	initialSubmissions client.MemoMap[uint64, *api.JobSubmission]

	// writerID identifies this handle in a tombstone. Only the queue's worker accesses it.
	writerID string
	// lastRevertIndex is the index of the last deployment that reverted a write. Only the queue's worker accesses it.
	lastRevertIndex uint64
	// possibleOrphans are the attachments that a job write has added or removed, or may have. Only the queue's worker
	// accesses it.
	possibleOrphans map[jobspec.AttachmentLocation]bool
	// inFlightIndex is the index that the last job write without a response enforced. That write can still be applied while
	// the job has this index. Only the queue's worker accesses it.
	inFlightIndex uint64
}

// MayHaveACLs returns false only if Nomad reports that ACLs are disabled. It makes one attempt, limited by
// [jobclient.BestEffortTimeout], even if ctx is done, because callers use it to diagnose a timeout.
func (s *Store) MayHaveACLs(ctx context.Context) bool {
	nomadClient, err := s.nomad.Client()
	if err != nil {
		return true
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.BestEffortTimeout)
	defer cancel()
	_, _, err = nomadClient.ACLAuthMethods().List(new(api.QueryOptions).WithContext(ctx)) // This endpoint requires no permission.
	response, hasResponse := errors.AsType[api.UnexpectedResponseError](err)
	return !hasResponse || !strings.Contains(response.Body(), "ACL support disabled")
}
