package diagnostics

import (
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

func TestNeedsAttention(t *testing.T) {
	const now, day = 1_800_000_000, 24 * 60 * 60
	newIssued := func(expiresIn, renewsIn int64, requestedFrom, message string) acme.HostStatus {
		return acme.HostStatus{
			NotAfter: now + expiresIn, RenewAt: now + renewsIn, IssuedBy: "ca", RequestedFrom: requestedFrom, Error: message,
		}
	}
	for name, c := range map[string]struct {
		host     acme.HostStatus
		expected bool
	}{
		"no certificate":          {acme.HostStatus{}, true},
		"expired":                 {acme.HostStatus{NotAfter: now}, true},
		"uploaded":                {acme.HostStatus{NotAfter: now + day}, false},
		"short-lived":             {newIssued(5*day, 3*day, "ca", ""), false},
		"just due":                {newIssued(2*day, -60, "ca", ""), false},
		"overdue":                 {newIssued(20*day, -10*day, "ca", ""), true},
		"failing":                 {newIssued(2*day, -60, "ca", "failed"), true},
		"failing, with time left": {newIssued(29*day, -day, "ca", "failed"), false},
		"outside the domains":     {newIssued(5*day, 3*day, "", ""), true},
	} {
		if got := NeedsAttention(c.host, time.Unix(now, 0)); got != c.expected {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
