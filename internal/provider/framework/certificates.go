package framework

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/issuance"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// hostStatusTTL lets all refreshes of one plan share a read of the pools' statuses.
const hostStatusTTL = time.Minute

// NewPools returns a reader of the given groups of the job of s.
func (c *Clients) NewPools(s diagnostics.Subject, groups ...string) (issuance.Pools, error) {
	handle, err := c.Store.Job(s.Job)
	return issuance.Pools{Watcher: c.Watcher, Job: handle, Groups: groups}, err
}

// AwaitCertificates runs [issuance.Pools.AwaitCertificates] for groups, and warns of the hosts that have no certificate yet.
func (c *Clients) AwaitCertificates(
	ctx context.Context, s diagnostics.Subject, groups []string, w issuance.CertificateWait,
) diag.Diagnostics {
	pools, err := c.NewPools(s, groups...)
	if err != nil {
		return diag.Diagnostics{s.ExplainError(err).AsWarning()}
	}
	return s.WarnUnissuedHosts(pools.AwaitCertificates(ctx, w))
}

// WarnHostCertificates warns of the hosts of the pool in group that match, and whose certificate is missing or not being renewed.
func (c *Clients) WarnHostCertificates(
	ctx context.Context, s diagnostics.Subject, group string, match func(acme.HostStatus) bool,
) diag.Diagnostics {
	pools, err := c.NewPools(s, group)
	if err != nil {
		return nil
	}
	statuses, _ := pools.ReadStatuses(ctx, time.Now().Add(-hostStatusTTL)) // WarnIfNotReady reports the nodes that cannot be read.
	now := time.Now()
	return s.WarnHostCertificates(issuance.ListHosts(statuses, func(h acme.HostStatus) bool {
		return match(h) && diagnostics.NeedsAttention(h, now)
	}), now)
}
