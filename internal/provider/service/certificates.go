package service

import (
	"context"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/issuance"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// awaitCertificates waits for the certificates that issuers order for the hosts of a service that result has applied.
func (r handler) awaitCertificates(ctx context.Context, c *call, result apply.Result) {
	if s := result.Service; result.Outcome == apply.Applied && c.Plan.Wait.ValueBool() && terminatesTLS(s) {
		c.Diags.Append(r.AwaitCertificates(ctx, c.Plan.Subject(), []string{s.Group}, issuance.CertificateWait{Match: newHostMatcher(s)})...)
	}
}

// warnCertificates warns of the hosts of s whose certificate is missing or not being renewed.
func (r handler) warnCertificates(ctx context.Context, c *call, s ingress.Service) {
	if terminatesTLS(s) && !s.NeedsMigration {
		c.Diags.Append(r.WarnHostCertificates(ctx, c.State.Subject(), s.Group, newHostMatcher(s))...)
	}
}

func terminatesTLS(s ingress.Service) bool {
	return len(s.Web.Hosts) > 0 && s.Web.Normalize().TLS == traefik.Terminate
}

func newHostMatcher(s ingress.Service) func(acme.HostStatus) bool {
	return func(h acme.HostStatus) bool { return slices.Contains(s.Web.Hosts, h.Host) }
}
