package issuance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	// Nomad's file API has no blocking queries.
	pollInterval = 200 * time.Millisecond
	// policyTimeout is how long an issuer may lack its policy, which the same apply may still create.
	policyTimeout = 20 * time.Second
)

// A NotReadyError reports that the issuer's task does not work.
type NotReadyError struct {
	// Reason is a lower-case clause.
	Reason      string
	IsForbidden bool
}

func (e *NotReadyError) Error() string { return "the issuer does not work: " + e.Reason }

// ReadStatus returns the status of the allocation that runs job, or a [NotReadyError]. It makes one attempt.
func (c Client) ReadStatus(ctx context.Context, job *jobspec.Job) (acme.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	allocations, err := c.job.ListNonTerminalAllocations(ctx, c.Namespace, c.job.JobFilter())
	if err != nil {
		return acme.Status{}, err
	}
	for _, a := range allocations {
		if !a.IsActive() || a.ClientStatus != api.AllocClientStatusRunning || a.JobVersion < jobspec.Deref(jobspec.Deref(job).Version) {
			continue
		}
		var status acme.Status
		text, err := c.job.ReadJSONFile(ctx, a.ID, pool.TraefikTask+"/local/"+protocol.StatusFile)
		if err == nil {
			err = json.Unmarshal(text, &status)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return status, &NotReadyError{Reason: fmt.Sprintf("allocation %.8s has no status file, so its plugin is not running", a.ID)}
		case err == nil && status.Error != "":
			return status, &NotReadyError{Reason: status.Error, IsForbidden: status.IsForbidden}
		}
		return status, err
	}
	return acme.Status{}, &NotReadyError{Reason: "it has no running allocation"}
}

// awaitReady waits until the allocation that runs job has loaded the stored settings.
func (c Client) awaitReady(ctx context.Context, job *jobspec.Job) error {
	settings, err := c.store.ReadVariable(ctx, c.job.Ref, c.Config().Settings)
	if err != nil {
		return err
	}
	lastErr := error(&NotReadyError{Reason: "it has not loaded its settings"})
	for allowedAt := time.Now(); ; {
		status, err := c.ReadStatus(ctx, job)
		if !status.IsForbidden {
			allowedAt = time.Now()
		}
		switch {
		case err == nil && status.SettingsIndex >= jobspec.Deref(settings).ModifyIndex:
			return nil
		case jobclient.IsPermissionError(err), time.Since(allowedAt) > policyTimeout:
			return err
		case err != nil && ctx.Err() == nil:
			lastErr = err
		}
		if !client.Sleep(ctx, pollInterval) {
			return fmt.Errorf("%w: %w", context.Cause(ctx), lastErr)
		}
	}
}
