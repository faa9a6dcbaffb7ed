package acceptance

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

func TestAccJob_SavedPlanAfterConcurrentWrite(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	w := s.NewWorkspace().Write(s.formatJob() + s.formatService("changed", 3000, afterJob) + s.formatService("removed", 3002, afterJob))
	w.Apply()
	w.Write(s.formatJob("metrics_port = 8082") + s.formatService("changed", 3004, afterJob) +
		s.formatService("added", 3006, afterJob)).Plan()

	s.NewWorkspace().Write(s.formatService("theirs", 3008)).Apply()

	w.Apply(tf.PlanFile)
	s.requireServices(map[string]int{"changed": 3004, "added": 3006, "theirs": 3008})
	w.RequireEmptyPlan()
}

// No available Nomad version is newer than the provider's API client, so the proxy simulates one.
func TestAccJob_UnknownNomadFieldsPreserved(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w, proxy := s.newProxiedWorkspace(s.formatService("db", 5432))
	w.Apply()

	// This number loses precision if it is decoded as a float64.
	const unknownField = `"Future":{"Count":9007199254740993}`
	// Matches one key each of a job, a group, a task, a service, a template and an upstream.
	insertionPattern := regexp.MustCompile(`"(TaskGroups|Tasks|KillTimeout|EnableTagOverride|EmbeddedTmpl|LocalBindPort)":`)
	var (
		mu                      sync.Mutex
		readCount, writtenCount int
	)
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		if isJobRegistration(r) {
			body, _ := io.ReadAll(r.Body)
			var compact bytes.Buffer
			_ = json.Compact(&compact, body)
			writtenCount = bytes.Count(compact.Bytes(), []byte(unknownField))
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		if r.Method != http.MethodGet || r.URL.Path != "/v1/job/"+s.job || writtenCount > 0 {
			next.ServeHTTP(w, r)
			return
		}
		response := httptest.NewRecorder()
		r.Header.Del("Accept-Encoding")
		next.ServeHTTP(response, r)
		maps.Copy(w.Header(), response.Header())
		w.Header().Del("Content-Length")
		readCount = len(insertionPattern.FindAll(response.Body.Bytes(), -1))
		_, _ = w.Write(insertionPattern.ReplaceAll(response.Body.Bytes(), []byte(unknownField+",$0")))
	})

	w.Write(s.formatService("db", 5432, `allowed_cidrs = ["10.0.0.0/8"]`)).Apply()
	s.expectWriteCount(3)
	mu.Lock()
	defer mu.Unlock()
	// Nomad regenerates the sidecar task, so its unknown field is not written back.
	if readCount == 0 || writtenCount != readCount-1 {
		t.Errorf("the provider read %d unknown fields, and wrote %d back", readCount, writtenCount)
	}
}

func TestAccService_DestinationUpstreamFields(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register(func(s *group.Settings) { s.Sidecar = group.DefaultSettings().Sidecar })
	w := s.NewWorkspace().Write(
		s.formatService("far", 3000, `destination = "db"`, `destination_datacenter = "dc2"`, `destination_namespace = "shop"`,
			`destination_partition = "eu"`) +
			s.formatService("peered", 3002, `destination = "db"`, `destination_peer = "partner"`))
	expectUpstreams := func(expected map[string][]string) {
		t.Helper()
		for taskGroup, parts := range expected {
			services := s.GetJob(s.job).LookupTaskGroup(taskGroup).Services
			u := services[len(services)-1].Connect.SidecarService.Proxy.Upstreams[0]
			got := []string{u.DestinationName, u.Datacenter, u.DestinationNamespace, u.DestinationPartition, u.DestinationPeer}
			if !slices.Equal(got, parts) {
				t.Errorf("upstream of %s: got %q, expected %q", taskGroup, got, parts)
			}
		}
	}
	w.Apply()
	expectUpstreams(map[string][]string{"far": {"db", "dc2", "shop", "eu", ""}, "peered": {"db", "", "", "", "partner"}})
	w.RequireEmptyPlan()

	w.Write(s.formatService("far", 3000) + s.formatService("peered", 3002)).Apply()
	expectUpstreams(map[string][]string{"far": {"far", "", "", "", ""}, "peered": {"peered", "", "", "", ""}})
}
