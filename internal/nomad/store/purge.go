package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// metaTombstone is the job metadata key that records the version and writer ID of a destroyed job.
//
// A deregistration cannot enforce an index, so a delayed one could purge a newer job of the same name. A job is
// therefore destroyed by a registration, which does enforce one: it stops the job and sets this key. Reads treat such a
// job as absent, and no writer overwrites it. Only the tombstone's writer purges it, and that writer never repeats a
// request that received no response. A delayed purge can thus affect only the job with its tombstone.
const metaTombstone = "ingress_destroyed"

// parseTombstoneWriter returns the ID of the writer that destroyed job. It returns "" if job has no tombstone or was
// restarted afterwards.
func parseTombstoneWriter(job *jobspec.Job) string {
	version, writer, _ := strings.Cut(jobspec.Deref(job).Meta[metaTombstone], " ")
	if writer == "" || !jobspec.Deref(job.Stop) || version != fmt.Sprint(*job.Version) {
		return ""
	}
	return writer
}

// withTombstone returns a copy of current that is stopped and has this writer's tombstone.
func (j *Job) withTombstone(current *jobspec.Job) *jobspec.Job {
	stopped := *current
	stopped.Stop = new(true)
	stopped.Meta = map[string]string{}
	maps.Copy(stopped.Meta, current.Meta)
	stopped.Meta[metaTombstone] = fmt.Sprint(*current.Version+1, " ", j.writerID)
	return &stopped
}

// purge waits for the stopped job's evaluations to finish, and then deregisters it. The leader of Nomad 1.11.3 crashes
// if a job is purged while a plan for it is in progress. Later plans for a stopped job are empty, and are never
// submitted to the leader.
func (j *Job) purge(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	jobs := j.API.Jobs()
	query := func(ctx context.Context, waitIndex uint64) ([]*api.Evaluation, uint64, error) {
		evaluations, meta, err := jobs.Evaluations(j.Name, j.BlockingOptions(ctx, waitIndex, client.BlockingQueryWait))
		return evaluations, jobspec.Deref(meta).LastIndex, j.WrapCapabilityForbidden("read-job", err)
	}
	isIdle := func(evaluations []*api.Evaluation) bool {
		return !slices.ContainsFunc(evaluations, scheduler.IsEvaluationInProgress)
	}
	if _, err := client.QueryUntil(ctx, 0, query, isIdle); err != nil {
		return err
	}
	_, _, err := jobs.Deregister(j.Name, true, j.WriteOptions(ctx))
	opErr, _ := errors.AsType[*net.OpError](err)
	neverSent := opErr != nil && opErr.Op == "dial"
	if status := client.StatusCode(err); err == nil || status == 0 && !neverSent || status == http.StatusGatewayTimeout {
		j.writerID = uuid.NewString() // A new ID prevents a second purge of this tombstone.
	}
	return j.WrapCapabilityForbidden("submit-job", err)
}
