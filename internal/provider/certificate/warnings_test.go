package certificate

import (
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
)

func TestWarnOfExpiry(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	for _, c := range []struct {
		validity, remaining time.Duration
		expectedCount       int
	}{{90 * day, 22 * day, 0}, {90 * day, 20 * day, 1}, {6 * day, 5 * day, 0}, {6 * day, day, 1}, {90 * day, -day, 0}} {
		chain := certificate.Chain{NotBefore: now.Add(c.remaining - c.validity), NotAfter: now.Add(c.remaining)}
		if got := warnOfExpiry(chain, now); len(got) != c.expectedCount {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestWarnOfMissingIssuer(t *testing.T) {
	complete := testenv.NewCertificateAuthority().Issue("shop.test").ChainPEM
	for text, expectedCount := range map[string]int{complete: 0, complete[:strings.LastIndex(complete, "-----BEGIN")]: 1} {
		chain, err := certificate.ParseChain(text)
		if got := warnOfMissingIssuer(chain); err != nil || len(got) != expectedCount {
			t.Errorf("got %v and the error %v, expected %d warnings", got, err, expectedCount)
		}
	}
}
