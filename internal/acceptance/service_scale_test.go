package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/bulk"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

const manyServices = `
	resource "ingress_service" "many" {
	  count = %d
	  job   = %q
	  name  = "many-${count.index}"
	  wait  = %t
	}`

// registerJobWithServices registers a job with serviceCount services, as ingress_job would create it.
func registerJobWithServices(t *testing.T, c *fixture.Cluster, serviceCount int) (name string) {
	t.Helper()
	name = c.NewJobName()
	job, err := bulk.NewJob(name, serviceCount)
	fixture.NoError(t, err)
	_, _, err = c.Nomad.Jobs().Register(&job.Job, new(nomad.WriteOptions).WithContext(t.Context()))
	fixture.NoError(t, err)
	return name
}

func TestAccService_RequestCountForHundredServices(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	job, proxy := registerJobWithServices(t, c, 0), c.StartNomadProxy()
	w := c.NewWorkspace("NOMAD_ADDR="+proxy.URL).Write(manyServices, 100, job, false)

	w.Apply()
	if groups := len(c.GetJob(job).TaskGroups); groups != 101 {
		t.Fatalf("got %d groups, expected the base group and 100 more", groups)
	}
	writes, _ := proxy.CountRequests(testenv.Request.IsJobWrite)
	if writes < 1 || writes > 20 {
		t.Errorf("got %d job writes during apply, expected 1 to 20", writes)
	}

	proxy.Reset()
	w.RequireEmptyPlan()
	reads, _ := proxy.CountRequests(testenv.Request.IsJobRead)
	if reads < 1 || reads > 5 {
		t.Errorf("got %d job reads during plan, expected 1 to 5", reads)
	}
	t.Logf("%d writes, %d reads", writes, reads)
}

func TestAccService_WaitsShareBlockingQueries(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, ServerConfig: testenv.LongHeartbeatGrace})
	c.Nodes()[0].Nomad.Pause()
	job, proxy := registerJobWithServices(t, c, 0), c.StartNomadProxy()

	var mu sync.Mutex
	var openCount, peakCount int
	addOpenRequests := func(delta int) {
		mu.Lock()
		defer mu.Unlock()
		openCount += delta
		peakCount = max(peakCount, openCount)
	}
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		addOpenRequests(1)
		defer addOpenRequests(-1)
		next.ServeHTTP(w, r)
	})

	run := c.NewWorkspace("NOMAD_ADDR="+proxy.URL).Write(manyServices, 100, job, true).Start("apply", "-parallelism=100")
	fixture.WaitUntil(t, func() error {
		allocations, _, err := c.Nomad.Jobs().Allocations(job, false, new(nomad.QueryOptions).WithContext(t.Context()))
		if err == nil && len(allocations) < 101 {
			err = fmt.Errorf("got %d allocations, expected 101; Terraform's output:\n%s", len(allocations), run.Stdout())
		}
		return err
	})
	// The job no longer changes, so a provider that uses blocking queries sends no more requests.
	fixture.WaitUntil(t, func() error {
		proxy.Reset()
		time.Sleep(3 * time.Second)
		if requests := proxy.Requests(); len(requests) > 0 {
			return fmt.Errorf("the provider still sends requests, such as %v", requests[0])
		}
		return nil
	})

	mu.Lock()
	defer mu.Unlock()
	if openCount < 1 || peakCount > 10 {
		t.Errorf("got %d open requests and a peak of %d, expected 1 to 10", openCount, peakCount)
	}
}

func TestAccService_FullJobRejectedWithoutWrite(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	job, proxy := registerJobWithServices(t, c, ingress.MaxServices), c.StartNomadProxy()

	diagnostic := c.NewWorkspace("NOMAD_ADDR="+proxy.URL).Write(manyServices, 1, job, false).RequireError("Job is full", "apply")
	if !strings.Contains(diagnostic.Detail, fmt.Sprint(ingress.MaxServices)) {
		t.Errorf("the error does not state the limit:\n%s", diagnostic)
	}
	for _, r := range proxy.Requests() {
		if r.Method != http.MethodGet && strings.HasPrefix(r.Path, "/v1/job") {
			t.Errorf("the provider sent %s %s", r.Method, r.Path)
		}
	}
}
