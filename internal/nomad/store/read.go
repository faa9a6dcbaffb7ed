package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/singleflight"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// cacheTTL is how long a cached read may omit the writes of other processes. It always includes those of this process.
const cacheTTL = time.Minute

// A snapshot is the result of reading a job. job and raw are nil if the job does not exist.
type snapshot struct {
	job *jobspec.Job
	// raw is Nomad's response, including fields unknown to the API client.
	raw json.RawMessage
	// tombstoneWriter is the ID of the writer that destroyed the job, if the job is not purged yet.
	tombstoneWriter string
}

type jobCache struct {
	flights singleflight.Group

	mu        sync.Mutex
	job       *jobspec.Job
	updatedAt time.Time
	// writeCount counts this process's writes. A read that started before a write is neither cached nor shared with
	// later callers.
	writeCount int
	// readOnceErr is the last error of ReadOnce. Later calls return it immediately instead of repeating the timeout.
	readOnceErr error
}

// Read returns the job, possibly from the cache, or nil if it does not exist. It retries transient errors until ctx is
// done.
func (j *Job) Read(ctx context.Context) (*jobspec.Job, error) {
	return client.Retry(ctx, func() (*jobspec.Job, error) { return j.readCached(ctx) })
}

// ReadOnce is like [Job.Read], but does not retry. On error it also returns the cached job, if there is one.
func (j *Job) ReadOnce(ctx context.Context) (job *jobspec.Job, err error) {
	j.cache.mu.Lock()
	err = j.cache.readOnceErr
	j.cache.mu.Unlock()
	if err == nil {
		job, err = j.readCached(ctx)
	}

	j.cache.mu.Lock()
	defer j.cache.mu.Unlock()
	if j.cache.readOnceErr = err; err != nil {
		job = j.cache.job
	}
	return job, err
}

// ReadUncached is like [Job.Read], but always sends a new request.
func (j *Job) ReadUncached(ctx context.Context) (*jobspec.Job, error) {
	s, err := client.Retry(ctx, func() (snapshot, error) { return j.fetchJob(ctx) })
	return s.job, err
}

// AwaitChange blocks until the job's specification or an attachment differs from previous, the job is deleted, or ctx is
// done.
func (j *Job) AwaitChange(ctx context.Context, previous *jobspec.Job) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	locations := jobspec.ListAttachmentLocations(previous)
	results := make(chan error, 1+len(locations))
	go func() { results <- j.awaitSpecChange(ctx, previous) }()
	for group, location := range locations {
		go func() {
			results <- j.awaitVariableChange(ctx, location.Path, jobspec.Deref(previous.Attachments[group]).Stored.Index)
		}()
	}
	return <-results
}

func (j *Job) awaitSpecChange(ctx context.Context, previous *jobspec.Job) error {
	query := func(ctx context.Context, waitIndex uint64) (*jobspec.Job, uint64, error) {
		s, err := j.fetchSpec(ctx, waitIndex)
		return s.job, jobspec.Deref(jobspec.Deref(s.job).ModifyIndex), err
	}
	// A status change advances ModifyIndex but not JobModifyIndex.
	_, err := client.QueryUntil(ctx, jobspec.Deref(previous.ModifyIndex), client.WithRetry(query), func(job *jobspec.Job) bool {
		return job == nil || jobspec.Deref(job.JobModifyIndex) != jobspec.Deref(previous.JobModifyIndex)
	})
	return err
}

func (j *Job) awaitVariableChange(ctx context.Context, path string, index uint64) error {
	query := func(ctx context.Context, waitIndex uint64) (uint64, uint64, error) {
		v, meta, err := j.API.Variables().Peek(path, j.BlockingOptions(ctx, waitIndex, client.BlockingQueryWait))
		return jobspec.Deref(v).ModifyIndex, jobspec.Deref(meta).LastIndex, err
	}
	_, err := client.QueryUntil(ctx, 0, client.WithRetry(query), func(current uint64) bool { return current != index })
	return err
}

func (j *Job) readCached(ctx context.Context) (*jobspec.Job, error) {
	j.cache.mu.Lock()
	job, updatedAt, writeCount := j.cache.job, j.cache.updatedAt, j.cache.writeCount
	j.cache.mu.Unlock()
	if job != nil && time.Since(updatedAt) < cacheTTL {
		return job, nil
	}

	flight := j.cache.flights.DoChan(fmt.Sprint(writeCount), func() (any, error) {
		return j.fetchJob(context.WithoutCancel(ctx))
	})
	select {
	case result := <-flight:
		s, _ := result.Val.(snapshot)
		return s.job, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// maxReadAttempts limits the reads of a job whose attachments are newer than its specification, or lack a chunk.
const maxReadAttempts = 3

// fetchJob reads the job and its attachments, without retrying a failed request, and caches the result.
func (j *Job) fetchJob(ctx context.Context) (s snapshot, err error) {
	j.cache.mu.Lock()
	previous, writeCount := j.cache.job, j.cache.writeCount
	j.cache.mu.Unlock()
	for attempt, isConsistent := 0, false; !isConsistent && attempt < maxReadAttempts; attempt++ {
		if s, err = j.fetchSpec(ctx, 0); s.job != nil {
			isConsistent, err = j.fetchAttachments(ctx, s.job, previous)
		}
		if err != nil {
			return snapshot{}, err
		}
		isConsistent = isConsistent || s.job == nil
	}

	j.cache.mu.Lock()
	defer j.cache.mu.Unlock()
	if j.cache.writeCount == writeCount {
		j.cache.job, j.cache.updatedAt, j.cache.readOnceErr = s.job, time.Now(), nil
	}
	return s, nil
}

// fetchSpec reads the job without its attachments. It blocks until the job's index exceeds index. Index 0 does not block.
func (j *Job) fetchSpec(ctx context.Context, index uint64) (s snapshot, err error) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	_, err = j.API.Raw().Query(j.JobPath(), &s.raw, j.BlockingOptions(ctx, index, jobclient.RequestTimeout/2))
	if err == nil {
		err = json.Unmarshal(s.raw, &s.job)
	}
	if err != nil && !isJobNotFound(err) {
		return snapshot{}, j.WrapCapabilityForbidden("read-job", err)
	}
	if writer := parseTombstoneWriter(s.job); writer != "" {
		s = snapshot{tombstoneWriter: writer}
	}
	return s, nil
}

// fetchJobWithEncoder reads the job's specification without the cache, and returns an encoder that preserves its unknown
// fields.
func (j *Job) fetchJobWithEncoder(ctx context.Context) (*jobspec.Job, scheduler.JobEncoder, error) {
	s, err := j.fetchSpec(ctx, 0)
	return s.job, s.encode, err
}

// isJobNotFound distinguishes Nomad's 404 for a missing job from the 404 of a wrong path or a proxy. Treating those as
// a missing job would remove every service from the Terraform state.
func isJobNotFound(err error) bool {
	response, ok := errors.AsType[api.UnexpectedResponseError](err)
	return ok && response.StatusCode() == http.StatusNotFound && response.Body() == "job not found"
}

// recordWrite caches job after a write. A nil job invalidates the cache, for a write whose result is unknown.
func (c *jobCache) recordWrite(job *jobspec.Job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.job, c.updatedAt, c.readOnceErr = job, time.Now(), nil
	c.writeCount++
}
