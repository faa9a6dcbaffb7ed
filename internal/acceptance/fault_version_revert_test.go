package acceptance

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// Marking 100 allocations healthy is slow, and the job write is queued behind it. The scheduler then completes the
// deployment just after the write, which reverts the job to its previous version.
func TestAccFault_DeploymentRevertsWrite(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, ServerConfig: testenv.LongHeartbeatGrace})
	c.Nodes()[0].Nomad.Pause()
	s := &testJob{Cluster: c, t: t, job: registerJobWithServices(t, c, 100)}

	for round := range 10 {
		var healthy []string
		var deployment *nomad.Deployment
		fixture.WaitUntil(t, func() (err error) {
			deployment, healthy, err = s.getCurrentDeployment()
			return err
		})

		name := fmt.Sprint("late-", round)
		w, proxy := s.newProxiedWorkspace(s.formatService(name, 3000+2*round, "wait = false"))
		var healthUpdate sync.WaitGroup
		markAllocationsHealthy := sync.OnceFunc(func() {
			healthUpdate.Go(func() {
				if _, _, err := s.Nomad.Deployments().SetAllocHealth(deployment.ID, healthy, nil, nil); err != nil {
					t.Error(err)
				}
			})
			time.Sleep(100 * time.Millisecond)
		})
		proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isJobRegistration(r) {
				markAllocationsHealthy()
			}
			next.ServeHTTP(w, r)
		})
		w.Apply()
		healthUpdate.Wait()

		fixture.WaitUntil(t, func() (err error) {
			deployment, _, err = s.Nomad.Deployments().Info(deployment.ID, nil)
			if err == nil && deployment.Status == nomad.DeploymentStatusRunning {
				err = fmt.Errorf("deployment %s is still running", deployment.ID)
			}
			return err
		})
		if s.GetJob(s.job).LookupTaskGroup(name) == nil {
			t.Fatalf("service %s is not in the job, after a deployment that is %s", name, deployment.Status)
		}
		w.RequireEmptyPlan()
		if writes, _ := proxy.CountRequests(testenv.Request.IsJobWrite); writes > 1 {
			return
		}
	}
	t.Fatal("Nomad did not revert the job in 10 rounds, so the race was not tested")
}

// getCurrentDeployment returns the deployment of the current job version and its allocation IDs. It returns an error
// while an evaluation is pending.
func (s *testJob) getCurrentDeployment() (deployment *nomad.Deployment, allocations []string, err error) {
	evaluations, _, err := s.Nomad.Jobs().Evaluations(s.job, nil)
	if err != nil || slices.ContainsFunc(evaluations, func(e *nomad.Evaluation) bool { return e.Status == nomad.EvalStatusPending }) {
		return nil, nil, errors.Join(err, errors.New("the job has a pending evaluation"))
	}
	deployment, _, err = s.Nomad.Jobs().LatestDeployment(s.job, nil)
	if err != nil || deployment == nil || deployment.JobVersion != s.getJobVersion() {
		return nil, nil, errors.Join(err, errors.New("the job is not being deployed"))
	}
	stubs, _, err := s.Nomad.Deployments().Allocations(deployment.ID, nil)
	for _, stub := range stubs {
		allocations = append(allocations, stub.ID)
	}
	return deployment, allocations, err
}
