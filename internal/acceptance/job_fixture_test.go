package acceptance

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// A testJob is one Nomad job on a cluster, with helpers that format its configuration and assert on its state.
type testJob struct {
	*fixture.Cluster
	t   *testing.T
	job string
}

func newTestJob(t *testing.T, c *fixture.Cluster) *testJob {
	return &testJob{Cluster: c, t: t, job: c.NewJobName()}
}

// register creates the job as ingress_job would, without a Terraform run.
func (s *testJob) register(edits ...func(*group.Settings)) *testJob {
	s.t.Helper()
	settings := group.DefaultSettings()
	settings.Traefik.Driver, settings.Traefik.Command = "raw_exec", s.TraefikPath
	settings.Sidecar.Driver, settings.Sidecar.Command, settings.Sidecar.Proxy = "raw_exec", s.ConsulPath, group.Builtin
	settings.Update.MinHealthyTime, settings.Update.Drain = time.Second, time.Second
	for _, edit := range edits {
		edit(&settings)
	}
	job, err := ingress.NewJob(s.job, nomad.DefaultNamespace, "seeded", settings)
	fixture.NoError(s.t, err)
	_, _, err = s.Nomad.Jobs().Register(&job.Job, nil)
	fixture.NoError(s.t, err)
	return s
}

// useLongMinHealthyTime keeps a deployment running for an hour, which blocks any wait that cannot query Consul.
func useLongMinHealthyTime(s *group.Settings) { s.Update.MinHealthyTime = time.Hour }

func (s *testJob) formatJob(attributes ...string) string {
	return s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q\n%s", s.job, s.JobSettings("raw_exec")), attributes)
}

// formatService returns an ingress_service block for an existing job.
func (s *testJob) formatService(name string, port int, attributes ...string) string {
	return s.formatResource("ingress_service", name, fmt.Sprintf("job = %q\nname = %q\nport = %d", s.job, name, port), attributes)
}

// afterJob orders a resource after the ingress_job from formatJob in the same workspace.
const afterJob = "depends_on = [ingress_job.this]"

func (s *testJob) formatResource(kind, label, body string, attributes []string) string {
	if len(s.Nodes()) == 0 {
		body += "\nwait = false"
	}
	return fmt.Sprintf("resource %q %q {\n%s\n%s\n}\n", kind, label, body, strings.Join(attributes, "\n"))
}

// newProxiedWorkspace returns a workspace with config that connects to Nomad through the returned proxy.
func (s *testJob) newProxiedWorkspace(config string) (*fixture.Workspace, *testenv.Proxy) {
	proxy := s.StartNomadProxy()
	return s.NewWorkspace("NOMAD_ADDR=" + proxy.URL).Write(config), proxy
}

// requireServices fails the test unless the job has exactly the expected services and ports, each complete and in a
// separate group.
func (s *testJob) requireServices(expected map[string]int) {
	s.t.Helper()
	job := s.readJob()
	services, err := ingress.ListServices(job)
	fixture.NoError(s.t, err)
	got := map[string]int{}
	for _, service := range services {
		if service.IsComplete() {
			got[service.Name] = service.Port
		}
	}
	if !maps.Equal(got, expected) || len(job.TaskGroups) != 1+len(expected) {
		s.t.Fatalf("got %d groups and the services %v, expected a base group and %v", len(job.TaskGroups), got, expected)
	}
}

func (s *testJob) expectWriteCount(expected uint64) {
	s.t.Helper()
	if got := *s.GetJob(s.job).Version + 1; got != expected {
		s.t.Errorf("got %d job versions, expected %d", got, expected)
	}
}

func (s *testJob) expectJobPurged() {
	s.t.Helper()
	jobs, _, err := s.Nomad.Jobs().PrefixList(s.job)
	fixture.NoError(s.t, err)
	for _, job := range jobs {
		if job.ID == s.job {
			s.t.Errorf("job %q still exists", s.job)
		}
	}
}

// requireDiagnostic returns the diagnostic with summary. It fails the test unless the detail contains each of phrases.
func (s *testJob) requireDiagnostic(diagnostics tf.Diagnostics, summary string, phrases ...string) tf.Diagnostic {
	s.t.Helper()
	d, ok := diagnostics.Find(summary)
	if !ok {
		s.t.Fatalf("expected the diagnostic %q, got:\n%s", summary, diagnostics)
	}
	for _, phrase := range phrases {
		if !strings.Contains(d.Detail, phrase) {
			s.t.Fatalf("expected the detail to contain %q, got:\n%s", phrase, d)
		}
	}
	return d
}

func isJobRegistration(r *http.Request) bool {
	return r.Method != http.MethodGet && r.URL.Path == "/v1/jobs"
}
func isJobPlan(r *http.Request) bool     { return strings.HasSuffix(r.URL.Path, "/plan") }
func isLockRelease(r *http.Request) bool { return r.URL.Query().Has("lock-release") }

// An interceptor blocks the first matching request, so that a test can act at an exact step of an apply.
type interceptor struct {
	t           *testing.T
	intercepted chan struct{}
	release     func()
}

// interceptRequest blocks the first matching request before it reaches Nomad, until release is called.
func (s *testJob) interceptRequest(proxy *testenv.Proxy, match func(*http.Request) bool) *interceptor {
	intercepted, released := make(chan struct{}), make(chan struct{})
	var triggered atomic.Bool
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if match(r) && !triggered.Swap(true) {
			close(intercepted)
			select {
			case <-released:
			case <-r.Context().Done():
				return
			}
		}
		next.ServeHTTP(w, r)
	})
	return &interceptor{t: s.t, intercepted: intercepted, release: sync.OnceFunc(func() { close(released) })}
}

// interceptResponse forwards the first matching request to Nomad, and never returns its response.
func (s *testJob) interceptResponse(proxy *testenv.Proxy, match func(*http.Request) bool) *interceptor {
	intercepted := make(chan struct{})
	var triggered atomic.Bool
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !match(r) || triggered.Swap(true) {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		close(intercepted)
		<-r.Context().Done()
	})
	return &interceptor{t: s.t, intercepted: intercepted}
}

// waitForRequest blocks until a request is intercepted. It fails the test if run exits first.
func (i *interceptor) waitForRequest(run *tf.Run) {
	i.t.Helper()
	select {
	case <-i.intercepted:
	case <-run.Done():
		i.t.Fatalf("Terraform exited without sending the expected request:\n%s", run.Wait())
	}
}

// readJob returns the job together with the variables of its pools.
func (s *testJob) readJob() *jobspec.Job {
	s.t.Helper()
	connection := client.Connection{Address: s.Nomad.Address(), Token: s.Security.NomadToken}
	connection.TLS = client.TLS{CAFile: s.Security.CAFile, CertFile: s.Security.CertFile, KeyFile: s.Security.KeyFile}
	handle, err := store.New(client.NewNomad(client.NomadConfig{Connection: connection})).
		Job(jobclient.Ref{Name: s.job, Namespace: nomad.DefaultNamespace})
	fixture.NoError(s.t, err)
	job, err := handle.Read(s.t.Context())
	fixture.NoError(s.t, err)
	return job
}
