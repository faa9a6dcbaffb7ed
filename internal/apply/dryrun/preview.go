package dryrun

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A Preview is the predicted result of an edit. The result at apply time may differ.
type Preview struct {
	ingress.Change
	// CurrentJob is the input of the edit, after Migration. It is nil if this plan creates the job.
	CurrentJob *jobspec.Job
	// Migration precedes the edit. It is nil if the job needs none.
	Migration *Migration
	// PredictedErr is the error that the edit would return.
	PredictedErr error
	// IneligibleNodes are the nodes on which the write would stop the job. It is set only in the first preview of a
	// job.
	IneligibleNodes []string
	// Impact is the result of the scheduler's dry run.
	Impact Impact
	// ReadErr is the error from reading the job, its variables or its nodes, or from querying the scheduler.
	ReadErr error
}

// ReadJob reads the job ref without retrying. On error it also returns the last version that was read. If the job does
// not exist, it returns the job that this plan creates, or nil.
func (p *Planner) ReadJob(ctx context.Context, ref jobclient.Ref) (*jobspec.Job, error) {
	_, current, err := p.readCurrentJob(ctx, ref)
	if err != nil || current != nil {
		return current, err
	}
	return p.getPlannedJob(ref).created.Load(), nil
}

func (p *Planner) readCurrentJob(ctx context.Context, ref jobclient.Ref) (handle target, current *jobspec.Job, err error) {
	if handle, err = p.newTarget(ref); err == nil {
		current, err = handle.ReadOnce(ctx)
	}
	return handle, current, err
}

// PreviewCreation previews a job's creation and records the job for later previews. The result is empty if the job
// exists.
func (p *Planner) PreviewCreation(ctx context.Context, ref jobclient.Ref, create ingress.Edit) Preview {
	handle, current, err := p.readCurrentJob(ctx, ref)
	if err != nil || current != nil {
		return Preview{ReadErr: err}
	}
	preview := evaluateEdit(ctx, handle, nil, create)
	if len(preview.Writes) > 0 && preview.PredictedErr == nil {
		p.getPlannedJob(ref).created.Store(preview.FinalJob())
		p.setImpact(ctx, ref, handle, &preview)
	}
	return preview
}

// Preview predicts the result of edit. If the job cannot be read, only ReadErr is set. If the job does not exist, the
// result is empty, because the same apply may create it.
func (p *Planner) Preview(ctx context.Context, ref jobclient.Ref, edit ingress.Edit) Preview {
	handle, current, err := p.readCurrentJob(ctx, ref)
	job := cmp.Or(current, p.getPlannedJob(ref).created.Load())
	if err != nil || job == nil {
		return Preview{ReadErr: err}
	}
	preview := evaluateEdit(ctx, handle, job, edit)
	if preview.Kind != ingress.Teardown && ingress.NeedsMigration(current) {
		migration := p.previewMigration(ctx, ref, current)
		if migration.Job == nil {
			return Preview{CurrentJob: current, Migration: migration}
		}
		current, job = migration.Job, migration.Job
		preview = evaluateEdit(ctx, handle, job, edit)
		preview.Migration = migration
	}
	if preview.CurrentJob = current; preview.PredictedErr != nil && current == nil {
		// Another resource in the plan may still create a dependency of the edit.
		return Preview{}
	}
	if preview.PredictedErr == nil && len(preview.Writes) > 0 && !jobspec.HasSameSpec(preview.FinalJob(), job) {
		p.setImpact(ctx, ref, handle, &preview)
	} else if preview.Migration == nil {
		return preview
	}
	if current == nil {
		preview.Restarts = nil
	} else if !p.getPlannedJob(ref).isPlacementChecked.Swap(true) {
		ctx, cancel := context.WithTimeout(ctx, jobclient.BestEffortTimeout)
		defer cancel()
		placement, err := handle.GetPlacement(ctx, job)
		preview.IneligibleNodes = placement.IneligibleNodes
		preview.ReadErr = cmp.Or(preview.ReadErr, err)
	}
	return preview
}

// evaluateEdit calls edit repeatedly, reading each variable scope that it requests, until it returns a result.
func evaluateEdit(ctx context.Context, handle target, job *jobspec.Job, edit ingress.Edit) (preview Preview) {
	attempt := ingress.Attempt{Now: time.Now(), ExcludedPorts: claim.WellKnownPortNumbers, Variables: ingress.Variables{}}
	for preview.ReadErr == nil {
		c, err := edit(job, attempt)
		unread, _ := errors.AsType[*jobspec.UnreadError](err)
		if unread == nil {
			return Preview{Change: c, PredictedErr: err}
		}
		attempt.Variables[unread.Scope], preview.ReadErr = handle.ReadVariablesOnce(ctx, unread.Scope)
	}
	return preview
}

// setImpact sets preview.Impact from a dry run. It does nothing during apply, when Terraform plans each change again
// just before a write that performs its own dry run.
func (p *Planner) setImpact(ctx context.Context, ref jobclient.Ref, handle target, preview *Preview) {
	if preview.FinalJob() != nil && !p.isApplying.Load() {
		writes := &p.getPlannedJob(ref).writes
		startedGroups := preview.ListGroupsToPlace(preview.CurrentJob)
		preview.Impact, preview.ReadErr = writes.predictImpact(ctx, handle, preview.CurrentJob, preview.FinalJob(), startedGroups)
	}
}

// ReadCertificates reads the certificates of the job ref in one attempt with a short timeout.
func (p *Planner) ReadCertificates(ctx context.Context, ref jobclient.Ref) (certificate.Set, error) {
	handle, err := p.newTarget(ref)
	if err != nil {
		return nil, err
	}
	variables, err := handle.ReadVariablesOnce(ctx, certificate.Prefix(ref.Name))
	return certificate.NewSet(ref.Name, variables), err
}
