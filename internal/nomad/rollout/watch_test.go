package rollout

import (
	"errors"
	"net/http"
	"testing"
	"time"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
)

func TestValidateCheckResponse_UnreliableResponses(t *testing.T) {
	unreachable := errors.New("connection refused")
	for name, c := range map[string]struct {
		loaded      bool
		err         error
		elapsed     time.Duration
		expectError bool
	}{
		"success":                  {loaded: true},
		"first response pending":   {expectError: true},
		"first response timed out": {elapsed: consulResponseTimeout},
		"never reachable":          {err: unreachable},
		"no longer reachable":      {loaded: true, err: unreachable, expectError: true},
		"no leader":                {err: consulapi.StatusError{Code: http.StatusInternalServerError}, expectError: true},
		"rate limited":             {err: consulapi.StatusError{Code: http.StatusTooManyRequests}, expectError: true},
		"never authorized":         {err: consulapi.StatusError{Code: http.StatusForbidden}},
		"token expired":            {loaded: true, err: consulapi.StatusError{Code: http.StatusForbidden}, expectError: true},
	} {
		response := client.WatchResult[consulapi.HealthChecks]{Loaded: c.loaded, Err: c.err}
		if err := validateCheckResponse(response, c.elapsed); (err != nil) != c.expectError {
			t.Errorf("%s: got error %v, expected an error: %t", name, err, c.expectError)
		}
	}
}
