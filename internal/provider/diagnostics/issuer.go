package diagnostics

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/issuance"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

const (
	// ExpiryWarningPeriod is how long before its expiry every plan warns of a certificate that nothing is renewing.
	ExpiryWarningPeriod = 21 * 24 * time.Hour
	// renewalGracePeriod is how long a renewal may be due without an error before it counts as overdue.
	renewalGracePeriod = time.Hour
)

// IssuerLocation returns the location of the issuer that s is.
func (s Subject) IssuerLocation() issuer.Location {
	return issuer.Location{Job: s.Job.Name, Namespace: s.Job.Namespace, Name: s.Name}
}

func (s Subject) explainIssuer(err error) *Problem {
	l := s.IssuerLocation()
	notReady, _ := errors.AsType[*issuance.NotReadyError](err)
	switch {
	case notReady != nil && notReady.IsForbidden:
		return New("Issuer lacks its policy", "", "Issuer %q of %s does not work: %s. Its task needs this policy:\n\n%s\n\nAttach "+
			"it to the issuer's job:\n\n  nomad acl policy apply -namespace %s -job %s %[6]s policy.hcl",
			s.Name, s.FormatJob(), notReady.Reason, indent(l.Policy()), l.Namespace, l.JobName())
	case notReady != nil:
		return New("Issuer is not ready", "", "Issuer %q of %s does not work: %s. Pools keep the certificates that they have, and none is "+
			"ordered or renewed. This shows the cause:\n\n  nomad job status -namespace %s %s",
			s.Name, s.FormatJob(), notReady.Reason, l.Namespace, l.JobName())
	case errors.Is(err, issuer.ErrNotFound):
		return New("Issuer not found", "", "There is no issuer %q in %s. Check the name, the job and the namespace.", s.Name, s.FormatJob())
	case errors.Is(err, issuer.ErrExists):
		return New("Issuer already exists", "name", "There is another issuer %q in %s. Choose another name, or import it:\n\n%s",
			s.Name, s.FormatJob(), s.FormatImportBlock())
	case errors.Is(err, issuer.ErrJobNameTaken):
		return New("Job already exists", "name", "The issuer would run as the Nomad job %q, and another job has that name. Choose another "+
			"name for the issuer.", l.JobName())
	}
	return nil
}

// DescribeIssuerInUse returns the problem of destroying the issuer s while pools present its certificates for hosts.
func (s Subject) DescribeIssuerInUse(hosts []acme.HostStatus) *Problem {
	var names []string
	for _, h := range hosts {
		names = append(names, h.Host)
	}
	return New("Issuer is in use", "", "Destroying issuer %q deletes its certificates, which %s presents for these hosts: %s. Remove the "+
		"hosts or give them an ingress_certificate first, or apply force_destroy = true and then destroy.",
		s.Name, s.FormatJob(), JoinNames(names))
}

// WarnUnissuedHosts returns the warning of an apply for hosts whose issuer has not delivered a certificate.
func (s Subject) WarnUnissuedHosts(hosts []acme.HostStatus) diag.Diagnostics {
	if len(hosts) == 0 {
		return nil
	}
	return diag.Diagnostics{New("Certificate is not issued yet", "", "The change is applied, and these hosts of %s have no "+
		"certificate yet:\n\n%s\n\nThe issuer retries with no Terraform run. For HTTP-01, check that the host's DNS record leads to "+
		"the pool's http_port. Under ACLs, check that the job has the policy nomad-job-certificates.hcl.",
		s.FormatJob(), formatHosts(hosts, time.Now())).AsWarning()}
}

// NeedsAttention reports whether h has no valid certificate, or an issued one that expires soon and is not being renewed. An
// ingress_certificate warns of its own expiry, because only it knows whether the plan renews it.
func NeedsAttention(h acme.HostStatus, now time.Time) bool {
	isRenewing := h.RequestedFrom != "" && h.Error == "" && now.Before(time.Unix(h.RenewAt, 0).Add(renewalGracePeriod))
	return h.NotAfter <= now.Unix() || h.IssuedBy != "" && time.Unix(h.NotAfter, 0).Sub(now) < ExpiryWarningPeriod && !isRenewing
}

// WarnHostCertificates returns the warnings of a refresh for hosts, for which [NeedsAttention] is true.
func (s Subject) WarnHostCertificates(hosts []acme.HostStatus, now time.Time) (diags diag.Diagnostics) {
	var missing, expiring []acme.HostStatus
	for _, h := range hosts {
		if h.NotAfter > now.Unix() {
			expiring = append(expiring, h)
		} else {
			missing = append(missing, h)
		}
	}
	if missing != nil {
		diags.Append(New("Host has no certificate", "", "Clients that verify certificates cannot reach these hosts of %s:\n\n%s\n\n"+
			"Fix the issuer's error, if there is one. Otherwise add the host's domain to an ingress_acme_issuer, or add an "+
			"ingress_certificate.",
			s.FormatJob(), formatHosts(missing, now)).AsWarning())
	}
	if expiring != nil {
		diags.Append(New("Certificate expires soon", "", "The certificates of these hosts of %s are not being renewed:\n\n%s\n\n"+
			"Check that an ingress_acme_issuer has their domain and is running, and fix its error.",
			s.FormatJob(), formatHosts(expiring, now)).AsWarning())
	}
	return diags
}

func formatHosts(hosts []acme.HostStatus, now time.Time) string {
	var lines []string
	for _, h := range hosts {
		line := "  " + h.Host
		if expiry := time.Unix(h.NotAfter, 0); expiry.After(now) {
			line += ", until " + expiry.UTC().Format(time.RFC3339)
		} else if h.NotAfter != 0 {
			line += ", expired at " + expiry.UTC().Format(time.RFC3339)
		}
		if h.Error != "" {
			line += fmt.Sprintf(": issuer %q: %s", h.RequestedFrom, h.Error)
		} else if h.RequestedFrom != "" {
			line += fmt.Sprintf(": issuer %q has not completed an order; its attribute certificates shows its state", h.RequestedFrom)
		}
		lines = append(lines, line)
	}
	return joinLines(lines)
}
