package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	consulapi "github.com/hashicorp/consul/api"
)

func TestIsTransient_HTTPResponses(t *testing.T) {
	for _, c := range []struct {
		status      int
		body        string
		isTransient bool
	}{
		{429, "Your IP is issuing too many concurrent connections", true},
		{502, "Bad Gateway", true},
		{503, "", true},
		{504, "upstream timed out", true},
		{500, "", true},
		{500, "No cluster leader", true},
		{500, "variable error: encrypt: keyring has not been initialized yet", true},
		{500, "rpc error: leadership lost while committing log", true},
		{500, "rpc error making call: EOF", true},
		{500, "No known Consul servers", true},
		{500, "Enforcing job modify index 7: job exists with conflicting job modify index: 9", false},
		{500, "1 error occurred:\n\t* Task group \"connection refused\" validation failed", false},
		{500, "job \"ingress\" is in nonexistent namespace \"team\"", false},
		{500, "No path to region", false},
		{500, "No path to datacenter", false},
		{501, "Nomad Enterprise only endpoint", false},
		{400, "Client sent an HTTP request to an HTTPS server.", false},
		{401, "", false},
		{403, "Permission denied", false},
		{404, "no servers", false},
		{409, "", false},
		{307, "", false},
	} {
		server := startServer(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		for _, p := range products {
			err := p.sendRequest(t.Context(), Connection{Address: server.URL})
			if StatusCode(err) != c.status || IsTransient(err) != c.isTransient {
				t.Errorf("%s: %v: got status %d and IsTransient %t, expected %d and %t",
					p.name, err, StatusCode(err), IsTransient(err), c.status, c.isTransient)
			}
		}
	}
}

var errConnectionRefused = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}

func TestIsTransient_ConnectionErrors(t *testing.T) {
	for isTransient, errs := range map[bool][]error{
		true: {
			errConnectionRefused, io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded, os.ErrDeadlineExceeded,
			&net.OpError{Op: "read", Err: syscall.ECONNRESET},
			&net.OpError{Op: "dial", Err: &net.DNSError{IsTimeout: true}},
		},
		false: {
			context.Canceled, http.ErrSchemeMismatch, ErrUnknownConfig, ErrLogin,
			&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}},
			&net.OpError{Op: "remote error", Err: errors.New("tls: bad certificate")},
			&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}},
			&net.OpError{Op: "dial", Err: context.Canceled},
		},
	} {
		for _, err := range errs {
			if err := (&url.Error{Op: "Get", Err: err}); IsTransient(err) != isTransient || StatusCode(err) != 0 {
				t.Errorf("%v: got status %d and IsTransient %t, expected 0 and %t", err, StatusCode(err), IsTransient(err), isTransient)
			}
		}
	}
	if IsTransient(nil) {
		t.Error("IsTransient(nil): got true, expected false")
	}
}

func TestRetry_StopsOnSuccessOrPermanentError(t *testing.T) {
	for _, finalErr := range []error{nil, consulapi.StatusError{Code: http.StatusForbidden}} {
		synctest.Test(t, func(t *testing.T) {
			results := []error{errConnectionRefused, io.EOF, finalErr}
			attemptCount := 0
			got, err := Retry(t.Context(), func() (int, error) {
				attemptCount++
				return attemptCount, results[attemptCount-1]
			})
			if got != len(results) || !errors.Is(err, finalErr) {
				t.Errorf("got %d, %v, expected %d, %v", got, err, len(results), finalErr)
			}
		})
	}
}

func TestRetry_DeadlineKeepsLastError(t *testing.T) {
	for name, blockingAttempt := range map[string]int{"during backoff": -1, "during a request": 3} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			start := time.Now()
			attemptCount := 0
			_, err := Retry(ctx, func() (int, error) {
				if attemptCount++; attemptCount == blockingAttempt {
					<-ctx.Done()
					return 0, ctx.Err()
				}
				return 0, errConnectionRefused
			})
			if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errConnectionRefused) || time.Since(start) != time.Minute {
				t.Errorf("%s: got %v after %s, expected the deadline and connection errors after 1m", name, err, time.Since(start))
			}
			if attemptCount < 3 || attemptCount > 60 {
				t.Errorf("%s: got %d attempts, expected 3 to 60", name, attemptCount)
			}
		})
	}
}

// By default, backoff.Retry stops after 15 minutes.
func TestRetry_HasNoElapsedTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := Retry(t.Context(), func() (int, error) {
			if time.Since(start) < time.Hour {
				return 0, errConnectionRefused
			}
			return 0, nil
		})
		if err != nil {
			t.Errorf("got %v after %s, expected success after 1h", err, time.Since(start))
		}
	})
}
