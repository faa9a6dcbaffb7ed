package acceptance

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// fastUpdate is an update attribute that shortens the default delays of a rolling update.
const fastUpdate = `update = { min_healthy_time = "1s", drain = "1s" }`

// formatLabeledService returns an ingress_service block with label. attributes is a format string that must set name.
func (s *testJob) formatLabeledService(label, attributes string, args ...any) string {
	return s.formatResource("ingress_service", label, fmt.Sprintf("job = %q\n", s.job)+fmt.Sprintf(attributes, args...), nil)
}

func (s *testJob) getJobVersion() uint64 { return *s.GetJob(s.job).Version }

// requireNoJobWrite fails the test if action changes the job's version.
func (s *testJob) requireNoJobWrite(action func()) {
	s.t.Helper()
	before := s.getJobVersion()
	if action(); s.getJobVersion() != before {
		s.t.Fatalf("got job version %d, expected %d", s.getJobVersion(), before)
	}
}

// requireApplyRejected fails the test unless an apply reports the error summary on attribute, with each of phrases, and
// writes neither the job nor a pool's variable.
func (s *testJob) requireApplyRejected(w *fixture.Workspace, summary, attribute string, phrases ...string) {
	s.t.Helper()
	before := s.readJob()
	s.requireNoJobWrite(func() {
		s.t.Helper()
		if d := s.requireDiagnostic(w.TryRun("apply").Errors, summary, phrases...); d.Attribute() != attribute {
			s.t.Errorf("got the error on attribute %q, expected %q:\n%s", d.Attribute(), attribute, d)
		}
	})
	if !reflect.DeepEqual(s.readJob().Attachments, before.Attachments) {
		s.t.Error("got a write to a pool's variable, expected none")
	}
}

// editJobManually modifies the job through the Nomad API, outside Terraform.
func (s *testJob) editJobManually(edit func(*nomad.Job)) {
	s.t.Helper()
	job := s.GetJob(s.job)
	edit(job)
	_, _, err := s.Nomad.Jobs().Register(job, nil)
	fixture.NoError(s.t, err)
}

func (s *testJob) expectLockReleased() {
	s.t.Helper()
	variable, _, err := s.Nomad.Variables().Peek(store.LockPath(s.job), nil)
	fixture.NoError(s.t, err)
	if variable != nil && variable.Lock != nil && variable.Lock.ID != "" {
		s.t.Errorf("the lock is still held: %+v", variable.Lock)
	}
}

// waitUntilDeregistered waits until Consul's catalog lists neither the named service's Traefik nor its sidecar.
func (s *testJob) waitUntilDeregistered(name string) {
	s.t.Helper()
	fixture.WaitUntil(s.t, func() error {
		services, _, err := s.Consul.Catalog().Services(nil)
		for serviceName := range services {
			if strings.TrimSuffix(serviceName, "-sidecar-proxy") == "traefik-"+name {
				return fmt.Errorf("%s is still registered", serviceName)
			}
		}
		return err
	})
}

func (s *testJob) requirePlan(w *fixture.Workspace, expected ...string) {
	s.t.Helper()
	if got := w.Plan().Changes; !slices.Equal(got, expected) {
		s.t.Fatalf("got the changes %q, expected %q", got, expected)
	}
}

func getStateAttribute(w *fixture.Workspace, resource, name string) string {
	return fmt.Sprint(w.State()[resource].AttributeValues[name])
}

// rejectJobsContaining returns a fault that simulates an admission check, which rejects any job that contains text.
func rejectJobsContaining(text string, status int, message string) testenv.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); isJobRegistration(r) && bytes.Contains(body, []byte(text)) {
			http.Error(w, message, status)
			return
		}
		next.ServeHTTP(w, r)
	}
}
