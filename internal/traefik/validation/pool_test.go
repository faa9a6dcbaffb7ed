package validation_test

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

func TestCheckThumbprint(t *testing.T) {
	const thumbprint = "NzbLsXh8uDCcd-6MNwXF4W_7noWXFZAfHkxZsRGC9Xs" // The example in RFC 7638.
	fixture.NoError(t, validation.CheckThumbprint(thumbprint))
	for _, bad := range []string{
		"", thumbprint + "=", thumbprint + "\n", thumbprint[1:], strings.Replace(thumbprint, "-", "+", 1), "$" + thumbprint[1:],
	} {
		if validation.CheckThumbprint(bad) == nil {
			t.Errorf("%q: got no error, expected an invalid thumbprint", bad)
		}
	}
}
