package certificate

import (
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
)

func TestCheckValidityPeriod_RejectsOnlyNewCertificate(t *testing.T) {
	start := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	chain := certificate.Chain{Names: []string{"shop.test"}, NotBefore: start, NotAfter: start.Add(time.Hour)}
	for _, test := range []struct {
		age              time.Duration
		isNew            bool
		errors, warnings int
	}{
		{time.Minute, true, 0, 0},
		{-maxClockSkew / 2, true, 0, 0},
		{-2 * maxClockSkew, true, 0, 1},
		{2 * time.Hour, true, 1, 0},
		{2 * time.Hour, false, 0, 1},
	} {
		diags := checkValidityPeriod(chain, test.isNew, start.Add(test.age))
		if diags.ErrorsCount() != test.errors || diags.WarningsCount() != test.warnings {
			t.Errorf("%+v: got %v, expected %d errors and %d warnings", test, diags, test.errors, test.warnings)
		}
	}
}
