package apply

import (
	"context"
	"errors"
	"strings"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
)

// recordBaseline records which allocations are unhealthy before the change. If that fails, the wait requires every
// allocation to become ready.
func (r *run) recordBaseline(ctx context.Context) {
	if !r.Wait || !r.hasConsulChecks {
		return
	}
	var err error
	if r.baseline, err = r.job.ReadBaseline(ctx); err != nil {
		tflog.Warn(ctx, "Cannot read the health baseline before the change", map[string]any{"error": err.Error()})
	}
}

// ErrRemovalNotLoaded is the cause of a [rollout.NotReadyError] when a previously unhealthy allocation has not loaded a
// removal.
var ErrRemovalNotLoaded = errors.New("a node still serves a removed route or certificate")

// checkRemovalLoaded returns an error if an allocation in unhealthy still serves outdated routes. An allocation that is
// down serves nothing, and loads the latest routes when it starts.
func checkRemovalLoaded(unhealthy []rollout.UnhealthyAllocation) error {
	var reports []string
	for _, allocation := range unhealthy {
		if allocation.Serving {
			reports = append(reports, allocation.Report)
		}
	}
	if reports == nil {
		return nil
	}
	return &rollout.NotReadyError{Cause: ErrRemovalNotLoaded, Report: strings.Join(reports, "\n")}
}
