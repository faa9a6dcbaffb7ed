package store

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
)

// startDelayedMetadataServer serves a certificate that the token may only list. Its metadata appears after emptyListCount
// lists of the metadata prefix.
func startDelayedMetadataServer(t *testing.T, certificateAge time.Duration, emptyListCount int32) (address string) {
	certificate := api.Variable{Path: "ingress/certificates/ingress/blog", ModifyIndex: 10}
	metadata := api.Variable{Path: "ingress/cert-meta/ingress/blog", ModifyIndex: 11}
	var listCount atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		encoder := json.NewEncoder(w)
		switch prefix := r.URL.Query().Get("prefix"); {
		case strings.HasPrefix(r.URL.Path, "/v1/var/ingress/certificates/"):
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/v1/var/"+metadata.Path:
			_ = encoder.Encode(metadata)
		case prefix == "":
			w.WriteHeader(http.StatusNotFound)
		case strings.HasPrefix(certificate.Path, prefix):
			certificate.ModifyTime = time.Now().Add(-certificateAge).UnixNano()
			_ = encoder.Encode([]api.Variable{certificate})
		case listCount.Add(1) > emptyListCount:
			_ = encoder.Encode([]api.Variable{metadata})
		default:
			_ = encoder.Encode([]api.Variable{})
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestFetchVariables_PendingCertificateMetadata(t *testing.T) {
	for name, test := range map[string]struct {
		certificateAge   time.Duration
		emptyListCount   int32
		holdsLock        bool
		expectedMetadata bool
	}{
		"waits for a concurrent writer":        {emptyListCount: 1, expectedMetadata: true},
		"does not wait for an old certificate": {certificateAge: time.Minute, emptyListCount: 1},
		"does not wait under the lock":         {emptyListCount: 1, holdsLock: true},
		"stops waiting after the grace period": {emptyListCount: 1000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connection := client.Connection{Address: startDelayedMetadataServer(t, test.certificateAge, test.emptyListCount)}
			job, err := New(client.NewNomad(client.NomadConfig{Connection: connection})).
				Job(jobclient.Ref{Name: "ingress", Namespace: "default"})
			if err != nil {
				t.Fatal(err)
			}
			fetch := job.fetchWithoutLock
			if test.holdsLock {
				fetch = job.fetchVariables
			}
			variables, err := fetch(t.Context(), "ingress/certificates/ingress/")
			if err != nil || len(variables) == 0 {
				t.Fatalf("got %d variables and the error %v, expected the certificate", len(variables), err)
			}
			if hasMetadata := len(variables) == 2; hasMetadata != test.expectedMetadata {
				t.Errorf("the result has the metadata: got %t, expected %t", hasMetadata, test.expectedMetadata)
			}
		})
	}
}
