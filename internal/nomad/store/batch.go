package store

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A batch is the set of writes made during one acquisition of the lock.
type batch struct {
	*Job
	lock *lock
	// finalJob is the job after the batch's last write. It is valid only if hasFinalJob is true, which requires a
	// successful read of the job.
	finalJob    *jobspec.Job
	hasFinalJob bool
}

// An appliedEdit is a request whose Apply succeeded, together with the job write that it returned.
type appliedEdit struct {
	*editRequest
	jobspec.Write
}

// commit writes the requests that have the same target as the first, and sets the result of each. It returns the others,
// which need another call. The failure of one request does not fail the others.
func (b *batch) commit(ctx context.Context, requests []*editRequest) (postponed []*editRequest) {
	current, err := b.fetchJob(ctx)
	if err == nil && current.tombstoneWriter == b.writerID { // An earlier attempt by this writer stopped the job but did not purge it.
		current, err = snapshot{}, b.purge(ctx)
	}
	if err != nil {
		setErrors(requests, err)
		return nil
	}
	b.finalJob, b.hasFinalJob = current.job, true
	for {
		edited, edits, postponed := b.applyEdits(ctx, current.job, requests)
		if edited == current.job {
			setResults(edits, edited, nil)
			for _, edit := range edits {
				if current.tombstoneWriter != "" {
					edit.result.PurgeErr = ErrNotPurged
				}
			}
			return nil
		}
		rejected, err := b.write(ctx, current, edited, edits)
		switch {
		case len(rejected) > 0:
			requests = slices.DeleteFunc(slices.Clone(requests), func(r *editRequest) bool { return slices.Contains(rejected, r) })
			continue
		case len(edits) > 1 && isInvalidContentError(err):
			// The error does not identify the invalid edit, so bisect the batch.
			return slices.Concat(b.commit(ctx, requests[:len(requests)/2]), b.commit(ctx, requests[len(requests)/2:]))
		case err != nil:
			setResults(edits, nil, err)
		}
		return postponed
	}
}

// applyEdits applies the requests in order. Each write is atomic only within its target, so it postpones an edit whose
// target differs from that of the first. Once it has postponed one, it also postpones those that fail, since they may
// depend on it.
func (b *batch) applyEdits(
	ctx context.Context, current *jobspec.Job, requests []*editRequest,
) (job *jobspec.Job, edits []appliedEdit, postponed []*editRequest) {
	job = current
	var batchTarget string
	for _, r := range requests {
		var w jobspec.Write
		if w, r.err = b.applyEdit(ctx, job, r); r.err != nil {
			if postponed != nil {
				postponed = append(postponed, r)
			}
			continue
		}
		if target := findTarget(job, w.Job); job == current {
			batchTarget = target
		} else if w.Job != job && target != batchTarget {
			postponed = append(postponed, r)
			continue
		}
		edits = append(edits, appliedEdit{r, w})
		job = w.Job
	}
	return job, edits, postponed
}

// findTarget returns the group whose attachment is the only difference between before and after, or "" for a write of the job.
func findTarget(before, after *jobspec.Job) string {
	if after != nil && jobspec.HasSameSpec(before, after) {
		for group, attachment := range after.Attachments {
			if attachment != before.Attachments[group] {
				return group
			}
		}
	}
	return ""
}

// applyEdit performs the variable reads and writes of r, and returns the job write that follows them.
func (b *batch) applyEdit(ctx context.Context, job *jobspec.Job, r *editRequest) (jobspec.Write, error) {
	variables := jobspec.Variables{}
	writtenPaths := map[string]bool{}
	for {
		w, err := r.Apply(job, variables)
		switch unread, _ := errors.AsType[*jobspec.UnreadError](err); {
		case unread != nil:
			variables[unread.Scope], err = b.fetchVariables(ctx, unread.Scope)
		case err != nil || w.Variable == nil:
			return w, err
		case writtenPaths[w.Variable.Path]: // A writer that does not use the lock modified the variable again.
			err = errVariableStale
		default:
			writtenPaths[w.Variable.Path] = true
			variables = jobspec.Variables{}
			_, err = b.sendVariable(ctx, *w.Variable, []appliedEdit{{r, w}})
		}
		if err != nil {
			return jobspec.Write{}, err
		}
	}
}

func setResults(edits []appliedEdit, job *jobspec.Job, err error) {
	for _, edit := range edits {
		edit.result.Job, edit.err = job, err
	}
}

// isInvalidContentError reports whether err rejects what was written, so that a subset of the edits may be accepted.
func isInvalidContentError(err error) bool {
	_, isEncodeError := errors.AsType[encodeError](err)
	status := client.StatusCode(err)
	return isEncodeError || status != 0 && status != http.StatusForbidden && status != http.StatusUnauthorized && !client.IsTransient(err)
}

// write stores edited, and on success sets the result of each edit. If the preflight checks reject any edits, it sets their
// errors, returns them, and writes nothing.
//
// The job never refers to an attachment that does not exist, and an existing attachment never depends on a job write that
// has not happened. So the order is: new attachments, the job, existing attachments, and last [batch.deleteOrphans].
func (b *batch) write(ctx context.Context, current snapshot, edited *jobspec.Job, edits []appliedEdit) ([]*editRequest, error) {
	if current.tombstoneWriter != "" {
		return nil, ErrNotPurged
	}
	attachments, err := encodeAttachments(current.job, edited)
	if err != nil {
		return nil, err
	}
	isJobChanged := !jobspec.HasSameSpec(current.job, edited)
	if isJobChanged && edited != nil {
		if rejected, err := b.runPreflight(ctx, current, edited, edits); err != nil || rejected != nil {
			return rejected, err
		}
	}

	for _, location := range jobspec.ListAttachmentLocations(current.job) {
		b.possibleOrphans[location] = true
	}
	for _, w := range attachments {
		if b.possibleOrphans[w.location] = true; w.isNew && err == nil {
			edited, err = b.writeAttachment(ctx, edited, w, edits)
		}
	}
	if isJobChanged && err == nil {
		edited, err = b.writeJob(ctx, current, edited, edits)
	}
	for _, w := range attachments {
		if !w.isNew && err == nil {
			edited, err = b.writeAttachment(ctx, edited, w, edits)
		}
	}
	if b.cache.recordWrite(edited); err == nil {
		b.finalJob = edited
		setResults(edits, edited, nil)
	}
	return nil, err
}

// runPreflight dry-runs edited. It returns the edits that must not be written, with their errors set.
func (b *batch) runPreflight(
	ctx context.Context, current snapshot, edited *jobspec.Job, edits []appliedEdit,
) (rejected []*editRequest, err error) {
	checks, err := b.newPreflight(ctx, current, edited, edits)
	if err != nil {
		return nil, err
	}
	for _, edit := range edits {
		if edit.err = checks.validateEdit(edit); edit.err != nil {
			rejected = append(rejected, edit.editRequest)
		}
	}
	if rejected != nil {
		return rejected, nil
	}
	for _, edit := range edits {
		edit.result.IneligibleNodes = checks.ineligibleNodes
		edit.result.RestartedGroups = checks.restartedGroups
		edit.result.Evictions = checks.plan.ListEvictions()
	}
	return nil, nil
}

// writeJob registers edited, or destroys the job if edited is nil. It returns the stored job, which is nil after an error.
func (b *batch) writeJob(ctx context.Context, current snapshot, edited *jobspec.Job, edits []appliedEdit) (*jobspec.Job, error) {
	if err := b.lock.renew(ctx); err != nil {
		return nil, err
	}
	for _, edit := range edits {
		edit.BeforeSend()
	}
	tflog.Info(ctx, "Writing the job", map[string]any{"job": b.Name, "edits": len(edits)})
	isDestroy := edited == nil
	if isDestroy {
		edited = b.withTombstone(current.job)
	}
	// As in [batch.sendVariable]: a later write of an attachment would not invalidate a request that is still in transit.
	resendCtx, cancel := context.WithTimeout(ctx, resendTimeout)
	defer cancel()
	written, err := client.Retry(resendCtx, func() (*jobspec.Job, error) {
		written, err := b.register(ctx, current, edited)
		for _, edit := range edits {
			edit.result.recordResponse(err)
			edit.result.HasSentJob = edit.result.HasSentJob || !isRejectedWrite(err)
		}
		if err != nil && !isRejectedWrite(err) {
			b.inFlightIndex = jobspec.Deref(jobspec.Deref(current.job).JobModifyIndex)
		}
		return written, err
	})
	if isDestroy && err == nil {
		b.finalJob = nil
		return nil, b.purge(ctx)
	}
	if err == nil {
		b.finalJob = written
	}
	return written, err
}

// isRejectedWrite reports whether err proves that Nomad did not apply a write.
func isRejectedWrite(err error) bool {
	return errors.Is(err, errJobStale) || errors.Is(err, errVariableStale) || client.StatusCode(err) != 0 && !client.IsTransient(err)
}
