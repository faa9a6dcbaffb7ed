package plancheck

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// WarnConsulUnchecked returns a warning if err, the error of a Consul read, is not nil. A workspace may have no access
// to Consul, so an unreachable Consul is reported only if isRequired is true, as it is for a change.
func (c *Checker) WarnConsulUnchecked(ctx context.Context, err error, isRequired bool) diag.Diagnostics {
	isFiltered := errors.Is(err, catalog.ErrFilteredByACLs)
	if !recordFailure(ctx, &c.warnedConsul, err, isRequired || isFiltered) {
		return nil
	}
	advice := "Check the provider's consul settings, and the CONSUL_* variables."
	if isFiltered {
		advice = `Give the Consul token service_prefix "" and node_prefix "", each with policy = "read".`
	} else if errors.Is(err, catalog.ErrDefaultPolicy) {
		advice = `Give the destination an intention, or the Consul token agent_prefix "" with policy = "read", which shows the ` +
			"setting of the provider's own datacenter."
	}
	return diag.Diagnostics{diagnostics.New("Consul was not checked", "", "The provider cannot tell whether destinations are "+
		"healthy, intentions allow them, and names are free in Consul: %s. %s", err, advice).AsWarning()}
}

// WarnNomadUnchecked is the equivalent of [Checker.WarnConsulUnchecked] for a Nomad read.
func (c *Checker) WarnNomadUnchecked(ctx context.Context, err error, isRequired bool) diag.Diagnostics {
	if !recordFailure(ctx, &c.warnedNomad, err, isRequired) {
		return nil
	}
	cause := "a request has failed: " + err.Error()
	if denied, ok := errors.AsType[*jobclient.PermissionError](err); ok {
		cause = "the Nomad token needs " + denied.Permission
	}
	return diag.Diagnostics{diagnostics.New("Nomad was not checked", "", "The plan may lack warnings: of restarts, of ports and hosts "+
		"that are taken, of routes that lose access control, of evicted jobs, and of nodes that do not serve. "+
		"The cause is that %s. To see them, fix that and plan again.", cause).AsWarning()}
}

// WarnStatusUnchecked returns a warning if a refresh failed to read node readiness. It ignores unavailable Consul
// checks and permission errors, because a workspace may have no access to Consul or a read-only Nomad token.
func (c *Checker) WarnStatusUnchecked(ctx context.Context, err error) diag.Diagnostics {
	return c.WarnNomadUnchecked(ctx, err, !errors.Is(err, rollout.ErrNoChecks) && !diagnostics.Is[*jobclient.PermissionError](err))
}

// recordFailure logs err, and reports whether it is the first error for which shouldWarn is true. It ignores an unknown
// address, because Terraform plans again during the apply.
func recordFailure(ctx context.Context, warned *atomic.Bool, err error, shouldWarn bool) bool {
	if err == nil || errors.Is(err, client.ErrUnknownConfig) {
		return false
	}
	tflog.Debug(ctx, "Cluster read failed", map[string]any{"error": err.Error()})
	return shouldWarn && !warned.Swap(true)
}
