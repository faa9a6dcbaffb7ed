package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	// maxTextBytes is the part of an attachment in one variable. Nomad allows 65,536 bytes for all keys and values.
	maxTextBytes = 62_000
	// maxChunks bounds the list of chunk paths, which must fit the first variable beside maxTextBytes.
	maxChunks = 24
	// jobIndexItem holds the JobModifyIndex that the writer of an attachment last saw.
	jobIndexItem = "job_index"
)

// ErrAttachmentTooLarge is returned for an edit that makes an attachment exceed its variables.
var ErrAttachmentTooLarge = fmt.Errorf("it needs more than %d kB after compression", (maxChunks+1)*maxTextBytes/1000)

// AttachmentPermissionError reports that the token cannot access the variables of a group's attachment.
type AttachmentPermissionError struct {
	Location jobspec.AttachmentLocation
	Cause    error
}

func (e *AttachmentPermissionError) Error() string { return e.Cause.Error() }

func (e *AttachmentPermissionError) Unwrap() error { return e.Cause }

func wrapAttachmentForbidden(location jobspec.AttachmentLocation, err error) error {
	if client.StatusCode(err) == http.StatusForbidden {
		return &AttachmentPermissionError{Location: location, Cause: err}
	}
	return err
}

// fetchAttachments reads the attachments of job into it. It reuses those of previous that are unchanged, and with them their
// decoded content. isConsistent is false if a concurrent write has intervened since job was read.
func (j *Job) fetchAttachments(ctx context.Context, job, previous *jobspec.Job) (isConsistent bool, err error) {
	job.Attachments = map[string]*jobspec.Attachment{}
	isConsistent = true
	for group, location := range jobspec.ListAttachmentLocations(job) {
		first, err := j.fetchVariable(ctx, location.Path)
		if err != nil {
			return false, wrapAttachmentForbidden(location, err)
		}
		stored, isComplete, err := j.fetchChunks(ctx, jobspec.Deref(first))
		if err != nil {
			return false, wrapAttachmentForbidden(location, err)
		}
		jobIndex, _ := strconv.ParseUint(jobspec.Deref(first).Items[jobIndexItem], 10, 64)
		isConsistent = isConsistent && isComplete && jobIndex <= jobspec.Deref(job.JobModifyIndex)
		job.Attachments[group] = &jobspec.Attachment{Stored: stored}
		if cached := jobspec.Deref(previous).Attachments[group]; cached != nil && cached.Stored == stored {
			job.Attachments[group] = cached
		}
	}
	return isConsistent, nil
}

// fetchChunks returns the text that starts in first. isComplete is false if a chunk is missing.
func (j *Job) fetchChunks(ctx context.Context, first api.Variable) (_ jobspec.StoredText, isComplete bool, err error) {
	stored := jobspec.StoredText{Text: first.Items[protocol.TextItem], Index: first.ModifyIndex}
	for path := range strings.FieldsSeq(first.Items[protocol.ChunksItem]) {
		stored.HasChunks = true
		chunk, err := j.fetchVariable(ctx, path)
		if chunk == nil {
			return stored, false, err
		}
		stored.Text += chunk.Items[protocol.TextItem]
	}
	return stored, true, nil
}

// An attachmentWrite is an encoded attachment that a batch must write.
type attachmentWrite struct {
	group      string
	location   jobspec.AttachmentLocation
	attachment *jobspec.Attachment
	text       string
	// isNew is true if the current job does not refer to location.
	isNew bool
}

// An encodeError rejects the content of an attachment, which a subset of the batch's edits may still fit.
type encodeError struct{ error }

func (e encodeError) Unwrap() error { return e.error }

// encodeAttachments returns the writes of the edited attachments of edited, which may be nil.
func encodeAttachments(current, edited *jobspec.Job) (writes []attachmentWrite, err error) {
	currentLocations, locations := jobspec.ListAttachmentLocations(current), jobspec.ListAttachmentLocations(edited)
	for _, group := range slices.Sorted(maps.Keys(locations)) {
		attachment := edited.Attachments[group]
		if !jobspec.Deref(attachment).IsEdited {
			continue
		}
		text, err := attachment.Content.Encode()
		if err == nil && len(text) > (maxChunks+1)*maxTextBytes {
			err = ErrAttachmentTooLarge
		}
		if err != nil {
			return nil, encodeError{err}
		}
		writes = append(writes, attachmentWrite{group, locations[group], attachment, text, currentLocations[group] != locations[group]})
	}
	return writes, nil
}

// writeAttachment writes the chunks of w under new paths, and then commits them with a check-and-set of the first variable.
// A reader therefore sees either the previous text or the new one. It returns job with the stored attachment.
func (b *batch) writeAttachment(ctx context.Context, job *jobspec.Job, w attachmentWrite, edits []appliedEdit) (*jobspec.Job, error) {
	previous := w.attachment.Stored
	if w.isNew { // An interrupted creation may have left the variable.
		orphan, err := b.fetchVariable(ctx, w.location.Path)
		if err != nil {
			return nil, wrapAttachmentForbidden(w.location, err)
		}
		previous = jobspec.StoredText{Index: jobspec.Deref(orphan).ModifyIndex, HasChunks: orphan != nil}
	}
	parts := slices.Collect(slices.Chunk([]byte(w.text), maxTextBytes))
	writeID := strings.ToLower(rand.Text()[:8])
	var paths []string
	for i, part := range parts[1:] {
		paths = append(paths, fmt.Sprint(w.location.ChunkPrefix, writeID, "-", i+1))
		chunk := api.Variable{Path: paths[i], Items: api.VariableItems{protocol.TextItem: string(part)}}
		if _, err := b.sendVariable(ctx, chunk, nil); err != nil {
			return nil, wrapAttachmentForbidden(w.location, err)
		}
	}
	first := api.Variable{Path: w.location.Path, ModifyIndex: previous.Index, Items: api.VariableItems{
		protocol.TextItem: string(parts[0]), jobIndexItem: fmt.Sprint(jobspec.Deref(job.JobModifyIndex)),
	}}
	if paths != nil {
		first.Items[protocol.ChunksItem] = strings.Join(paths, "\n")
	}
	if w.isNew {
		edits = nil // The variable has no effect until the job refers to it.
	}
	index, err := b.sendVariable(ctx, first, edits)
	if err != nil {
		return nil, wrapAttachmentForbidden(w.location, err)
	}
	if paths != nil || previous.HasChunks {
		// A chunk with a higher index belongs to a later writer, in case this one has lost the lock.
		b.deleteVariables(ctx, w.location.ChunkPrefix, func(v *api.Variable) bool {
			return v.ModifyIndex < index && !slices.Contains(paths, v.Path)
		})
	}
	stored := jobspec.StoredText{Text: w.text, Index: index, HasChunks: paths != nil}
	return jobspec.WithAttachment(job, w.group, &jobspec.Attachment{Stored: stored, Content: w.attachment.Content}), nil
}

// deleteOrphans deletes the variables at each of b.possibleOrphans that b.finalJob does not refer to.
func (b *batch) deleteOrphans(ctx context.Context) {
	if b.finalJob != nil && *b.finalJob.JobModifyIndex == b.inFlightIndex {
		return
	}
	referenced := slices.Collect(maps.Values(jobspec.ListAttachmentLocations(b.finalJob)))
	for location := range b.possibleOrphans {
		isOrphan := !slices.Contains(referenced, location)
		if isOrphan && b.lock.renew(ctx) != nil {
			return
		}
		if isOrphan {
			b.deleteVariables(ctx, location.Path, func(v *api.Variable) bool { return v.Path == location.Path })
			b.deleteVariables(ctx, location.ChunkPrefix, func(*api.Variable) bool { return true })
		}
		delete(b.possibleOrphans, location)
	}
}

// deleteVariables deletes the variables below prefix that match. A failure is only logged, since nothing reads them.
func (b *batch) deleteVariables(ctx context.Context, prefix string, match func(*api.Variable) bool) {
	ctx, cancel := context.WithTimeout(ctx, resendTimeout)
	defer cancel()
	_, err := client.Retry(ctx, func() (_ struct{}, failure error) {
		listed, failure := b.listByPrefix(ctx, prefix)
		for _, v := range listed {
			if match(v) {
				_, err := b.API.Variables().CheckedDelete(v.Path, v.ModifyIndex, b.WriteOptions(ctx))
				failure = errors.Join(failure, hideConflictingItems(err))
			}
		}
		return struct{}{}, failure
	})
	if err != nil {
		tflog.Warn(ctx, "Cannot delete unused variables", map[string]any{"prefix": prefix, "error": err.Error()})
	}
}
