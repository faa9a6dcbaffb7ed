package diagnostics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
)

func (s Subject) explainCertificate(err error) *Problem {
	if e, ok := errors.AsType[*certificate.MissingMetadataError](err); ok {
		return New("Certificate metadata is missing", "", "One of these certificates of %s may already be the default: %s. The token "+
			"cannot read them, and their metadata under %s is missing or stale. Apply their workspaces, which writes the metadata, or "+
			"make this change with a token that may read them.", s.FormatJob(), JoinNames(e.Names), certificate.MetadataPrefix(s.Job.Name))
	}
	if s.Kind != Certificate {
		return nil
	}
	if e, ok := errors.AsType[*claim.ConflictError](err); ok && e.Kind == claim.Certificate {
		return New("Certificate already exists", "name", "There is already a certificate %q in %s. To renew it, change certificate_pem "+
			"in the resource that manages it. If another workspace manages it, choose another name. If no state contains it, import "+
			"it:\n\n%s",
			s.Name, s.FormatJob(),
			s.FormatImportBlock())
	} else if ok && e.Kind == claim.Role {
		return New("Job already has a default certificate", "default", "In %s, the default is %s. Remove default here, or first "+
			"remove it there.", s.FormatJob(), e.Holder)
	} else if ok && e.Kind == claim.DNSName {
		return New("DNS name already has a certificate", "certificate_pem", "In %s, %s. One certificate includes every DNS name of the "+
			"other, so Traefik could present either. To renew that certificate, change certificate_pem in its resource. Otherwise "+
			"destroy it first, or reissue one of them without the name.", s.FormatJob(), e)
	}
	if e, ok := errors.AsType[*ingress.UncoveredHostsError](err); ok {
		return New("Certificate is in use", "", "Without certificate %q, these hosts of %s would have none:\n\n%s\n\nRemove those "+
			"routes first, or give their hosts another certificate. If this run has removed them since, run it again. To leave them "+
			"without a certificate, for example while it is renamed, apply force_destroy = true and then destroy.",
			s.Name, s.FormatJob(), formatHostsByService(e))
	}
	if e, ok := errors.AsType[*rollout.NotReadyError](err); ok && IsCertificateLoadFailure(err) {
		return New("Certificate was not loaded", "", "Not every node of %s has loaded the change to certificate %q.\n\n%s",
			s.FormatJob(), s.Name, e.Report)
	}
	switch {
	case errors.Is(err, certificate.ErrLimitExceeded):
		return New("Certificate storage is full", "certificate_pem", "Cannot store it in %s: %s. Let one certificate "+
			"cover several names, or use another ingress_job.", s.FormatJob(), err)
	case errors.Is(err, certificate.ErrReplaced):
		return New("Certificate was replaced", "name", "Certificate %q of %s is not the instance in this workspace's state, so it was "+
			"not changed. Plan again with refresh enabled.", s.Name, s.FormatJob())
	case errors.Is(err, certificate.ErrNotFound):
		return New("Certificate not found", "", "There is no certificate %q in %s. If it has just been removed, plan again. "+
			"This command lists the existing certificates:\n\n  nomad var list -namespace %s %s", s.Name, s.FormatJob(), s.Job.Namespace,
			certificate.Prefix(s.Job.Name))
	}
	return nil
}

func formatHostsByService(e *ingress.UncoveredHostsError) string {
	var entries []string
	for _, name := range e.ServiceNames() {
		entry := fmt.Sprintf("  %s (service %q)", JoinNames(e.Hosts[name]), name)
		if strings.Contains(name, "@") { // A router's hosts may come from dynamic_config, which is sensitive.
			entry = "  those of the router " + name
		}
		entries = append(entries, entry)
	}
	return joinLines(entries)
}

// WarnUncoveredHosts returns a warning about the hosts that a permitted change leaves without a certificate.
func (s Subject) WarnUncoveredHosts(e *ingress.UncoveredHostsError) diag.Diagnostic {
	return New("Hosts lose their certificate", "", "After this change to certificate %q, these hosts of %s have no certificate, and "+
		"their clients reject the TLS handshake:\n\n%s\n\nGive them another certificate, unless this run does.",
		s.Name, s.FormatJob(), formatHostsByService(e)).AsWarning()
}

// WarnHostsUnchecked returns a warning about unreadable routers whose hosts may need a certificate that is being
// removed.
func WarnHostsUnchecked(causes []string) diag.Diagnostics {
	if len(causes) == 0 {
		return nil
	}
	return diag.Diagnostics{New("Other routers were not checked", "", "Routers from tags or dynamic_config may need this certificate, "+
		"but not all of them can be read:\n\n%s\n\nLook up its DNS names on the pool's dashboard.",
		joinLines(formatBullets(causes))).AsWarning()}
}

// IsCertificateLoadFailure reports whether err is a readiness failure in which running nodes do not load a certificate.
func IsCertificateLoadFailure(err error) bool {
	e, ok := errors.AsType[*rollout.NotReadyError](err)
	return ok && e.Crashes == nil && slices.Contains(e.Causes, pool.CauseCertificate) && !errors.Is(err, context.Canceled)
}

// FormatLoadAdvice returns the next step for allocations that do not load the certificates.
func (s Subject) FormatLoadAdvice(hasACLs bool) string {
	if !hasACLs {
		return "nomad alloc logs shows why, and nomad alloc stop replaces an allocation."
	}
	return "Under ACLs, the job's tasks can read certificates only with this policy:\n\n" +
		s.formatJobPolicy("certificates", certificate.Policy(s.Job.Name, s.Job.Namespace))
}

// WarnShadowedNames returns a warning about the DNS names for which a certificate overrides another certificate's
// wildcard.
func WarnShadowedNames(shadows []certificate.Shadow) (diags diag.Diagnostics) {
	var shadowed []string
	for _, s := range shadows {
		shadowed = append(shadowed, fmt.Sprintf("%s (under %s of certificate %q)", s.Name, s.Wildcard, s.Holder))
	}
	if len(shadowed) > 0 {
		diags.Append(New("Another certificate's wildcard covers the name", "certificate_pem", "These names have a certificate already, "+
			"and this one overrides it for them: %s. If that is not intended, remove them from this certificate.",
			JoinNames(shadowed)).AsWarning())
	}
	return diags
}

// WarnUnreadableCertificates returns a warning about the job's certificates whose DNS names cannot be read.
func (s Subject) WarnUnreadableCertificates(names []string) (diags diag.Diagnostics) {
	if len(names) > 0 {
		diags.Append(New("Another certificate cannot be read", "", "These variables under %s hold no valid chain, or the token cannot "+
			"read them and their metadata is missing or stale, so the plan cannot determine whether this certificate overrides their "+
			"names: %s. Apply their workspaces, which writes them and their metadata again, or delete them with nomad var purge.",
			certificate.Prefix(s.Job.Name), JoinNames(names)).AsWarning())
	}
	return diags
}

// WarnUnusedCertificate returns a warning that no pool loads the certificate.
func (s Subject) WarnUnusedCertificate() diag.Diagnostic {
	return New("No pool presents the certificate", "", "Certificate %q is stored, but %s has no pool with an https_port, so no "+
		"node has loaded it. Such a pool loads it as it starts. If this run creates one, give the certificate a depends_on for it, "+
		"and apply will check every node.", s.Name, s.FormatJob()).AsWarning()
}
