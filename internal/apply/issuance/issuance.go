// Package issuance deploys and removes ACME issuers, and waits for the certificates of hosts.
package issuance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

const rollbackTimeout = time.Minute

// A Client operates on one issuer.
type Client struct {
	issuer.Location
	store *store.Store
	// job is the issuer's own job, whose lock also serializes the writes to its settings.
	job *store.Job
}

// NewClient returns the client of the issuer at l. It sends no request.
func NewClient(jobStore *store.Store, l issuer.Location) (Client, error) {
	job, err := jobStore.Job(jobclient.Ref{Name: l.JobName(), Namespace: l.Namespace})
	return Client{Location: l, store: jobStore, job: job}, err
}

// A Deployment is everything that the provider writes for an issuer. A nil field does not exist.
type Deployment struct {
	Settings, Descriptor api.VariableItems
	Job                  *jobspec.Job
}

// ParseSettings returns the zero value if the settings are missing or invalid.
func (d Deployment) ParseSettings() acme.Settings {
	return issuer.ParseSettings(&api.Variable{Items: d.Settings})
}

// Read returns the current deployment.
func (c Client) Read(ctx context.Context) (Deployment, error) {
	job, err := c.job.ReadUncached(ctx)
	if err != nil {
		return Deployment{}, err
	}
	settings, err := c.store.ReadVariable(ctx, c.job.Ref, c.Config().Settings)
	if err != nil {
		return Deployment{}, err
	}
	descriptor, err := c.store.ReadVariable(ctx, c.job.Ref, c.DescriptorPath())
	return Deployment{Settings: jobspec.Deref(settings).Items, Descriptor: jobspec.Deref(descriptor).Items, Job: job}, err
}

// HasDrifted reports whether d differs from what its settings and the job parent require.
func (c Client) HasDrifted(d Deployment, parent *jobspec.Job) bool {
	return !maps.Equal(d.Descriptor, issuer.FormatDescriptorItems(d.ParseSettings())) || !issuer.IsJobCurrent(d.Job, c.RenderJob(parent))
}

// A RollbackError is a failed change that was written. Its RollbackErr is nil if the previous deployment was restored.
type RollbackError struct{ Cause, RollbackErr error }

func (e *RollbackError) Error() string { return e.Cause.Error() }
func (e *RollbackError) Unwrap() error { return e.Cause }

// Deploy replaces previous with an issuer that has settings and runs the Traefik of parent. If wait is true, it returns once the
// issuer works with them. After a failure it restores previous.
func (c Client) Deploy(ctx context.Context, parent *jobspec.Job, previous Deployment, settings acme.Settings, wait bool) error {
	stored := previous.ParseSettings()
	switch {
	case parent == nil:
		return ingress.ErrNoJob
	case stored.InstanceID != "" && stored.InstanceID != settings.InstanceID:
		return issuer.ErrExists
	case previous.Job != nil && !c.OwnsJob(previous.Job):
		return issuer.ErrJobNameTaken
	}
	settings, err := issuer.Complete(settings, stored)
	if err != nil {
		return err
	}
	desired := Deployment{issuer.FormatSettingsItems(settings), issuer.FormatDescriptorItems(settings), c.RenderJob(parent)}
	result, err := c.write(ctx, previous, desired, wait)
	if err == nil && wait {
		err = c.awaitReady(ctx, result.Job)
	}
	if err == nil || !result.Accepted && !result.Indeterminate {
		return err
	}
	rollbackCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()
	_, rollbackErr := c.write(rollbackCtx, desired, previous, false)
	return &RollbackError{Cause: err, RollbackErr: rollbackErr}
}

var errSettingsChanged = errors.New("another run has changed the issuer's settings")

// write replaces from with to, under the lock. It writes the settings first, because they have the instance ID.
func (c Client) write(ctx context.Context, from, to Deployment, requirePlacement bool) (store.WriteResult, error) {
	desiredVariables := []api.Variable{{Path: c.Config().Settings, Items: to.Settings}, {Path: c.DescriptorPath(), Items: to.Descriptor}}
	apply := func(job *jobspec.Job, variables jobspec.Variables) (jobspec.Write, error) {
		for _, desired := range desiredVariables {
			read, isRead := variables[desired.Path]
			if !isRead {
				return jobspec.Write{}, &jobspec.UnreadError{Scope: desired.Path}
			}
			var current api.Variable
			if len(read) > 0 {
				current = *read[0]
			}
			if maps.Equal(current.Items, desired.Items) {
				continue
			}
			if desired.Path == c.Config().Settings && !maps.Equal(current.Items, from.Settings) {
				return jobspec.Write{}, errSettingsChanged
			}
			desired.ModifyIndex = current.ModifyIndex
			return jobspec.Write{Job: job, Variable: &desired}, nil
		}
		return c.replaceJob(job, to.Job)
	}
	return c.job.Write(ctx, store.Edit{Apply: apply, BeforeSend: func() {}, RequirePlacement: requirePlacement})
}

// replaceJob returns the write that replaces current with desired. Either may be nil.
func (c Client) replaceJob(current, desired *jobspec.Job) (jobspec.Write, error) {
	groups := []string{issuer.GroupName}
	switch {
	case current != nil && !c.OwnsJob(current):
		return jobspec.Write{}, fmt.Errorf("%w: %s", issuer.ErrJobNameTaken, c.JobName())
	case desired == nil:
		return jobspec.Write{}, nil
	case issuer.IsJobCurrent(current, desired):
		return jobspec.Write{Job: current}, nil
	}
	return jobspec.Write{Job: desired, ChangedGroups: groups, StartedGroups: groups}, nil
}
