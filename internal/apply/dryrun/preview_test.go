package dryrun

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

var ref = jobclient.Ref{Name: "ingress", Namespace: api.DefaultNamespace}

// A fakeCluster has one job and one node that fits capacity groups. Placing the last of them preempts another job.
type fakeCluster struct {
	job                   *jobspec.Job
	capacity, dryRunCount int
	// readErr is returned by ReadOnce, and queryErr by the node and variable queries.
	readErr, queryErr error
}

func (f *fakeCluster) newPlanner() *Planner {
	p := New(nil)
	p.newTarget = func(jobclient.Ref) (target, error) { return f, nil }
	return p
}

func (f *fakeCluster) ReadOnce(context.Context) (*jobspec.Job, error) { return f.job, f.readErr }
func (f *fakeCluster) HasEligibleNodes(context.Context, *jobspec.Job) (bool, error) {
	return true, f.queryErr
}
func (*fakeCluster) ResolveExhaustedNodes(context.Context, *scheduler.PlacementError) {}

func (f *fakeCluster) ReadVariablesOnce(context.Context, string) ([]*api.Variable, error) {
	return nil, f.queryErr
}

func (f *fakeCluster) GetPlacement(context.Context, *jobspec.Job) (scheduler.Placement, error) {
	return scheduler.Placement{IneligibleNodes: []string{"cordoned"}}, f.queryErr
}

func (*fakeCluster) ListExcludedNodes(context.Context, *jobspec.Job, *jobspec.Job, string) ([]string, error) {
	return []string{"excluded"}, nil
}

func (f *fakeCluster) DryRun(_ context.Context, job *jobspec.Job, groups []string) (scheduler.DryRunResult, error) {
	f.dryRunCount++
	requiredCapacity := 0
	for _, g := range job.TaskGroups {
		requiredCapacity += max(1, estimateResources(g).disk/estimateResources(job.TaskGroups[0]).disk)
	}
	result := scheduler.DryRunResult{HasCapacity: requiredCapacity < f.capacity, PlacementErrors: map[string]*scheduler.PlacementError{}}
	if requiredCapacity >= f.capacity {
		result.Evictions = []scheduler.Eviction{{Node: "node"}}
	}
	for _, group := range groups {
		if requiredCapacity > f.capacity {
			result.PlacementErrors[group] = &scheduler.PlacementError{Group: group, Exhausted: true}
		}
	}
	return result, nil
}

func newClusterWithJob(t *testing.T, capacity int) *fakeCluster {
	job, err := ingress.NewJob(ref.Name, ref.Namespace, "instance-id", group.DefaultSettings())
	if err != nil {
		t.Fatal(err)
	}
	return &fakeCluster{job: job, capacity: capacity}
}

func newCreateEdit(name, pool string) ingress.Edit {
	route := ingress.Route{Protocol: traefik.TCP, Destination: jobspec.Destination{Name: name}}
	return ingress.CreateService(ingress.Service{Name: name, InstanceID: name, Pool: pool, Route: route})
}

func TestPreview_CumulativeCapacity(t *testing.T) {
	p := newClusterWithJob(t, 3).newPlanner()
	var got []string
	for _, name := range []string{"a", "b", "c"} {
		preview := p.Preview(t.Context(), ref, newCreateEdit(name, ""))
		impact := preview.Impact
		got = append(got, fmt.Sprint(len(impact.Evictions), impact.PlacementErr != nil, preview.IneligibleNodes, preview.ReadErr))
	}
	// An eviction and an ineligible node are each reported once.
	if expected := []string{"0 false [cordoned] <nil>", "1 false [] <nil>", "0 true [] <nil>"}; !slices.Equal(got, expected) {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestPreview_DryRunsSharedInPlanAndSkippedInApply(t *testing.T) {
	f := newClusterWithJob(t, 1000)
	p := f.newPlanner()
	for i := range 30 {
		p.Preview(t.Context(), ref, newCreateEdit(fmt.Sprint("s", i), ""))
	}
	planDryRunCount := f.dryRunCount
	p.BeginApply()
	other := group.DefaultSettings()
	other.Datacenters = []string{"dc1"}
	p.Preview(t.Context(), ref, ingress.UpdateJob("instance-id", other))
	if planDryRunCount < 1 || planDryRunCount > 3 || f.dryRunCount != planDryRunCount {
		t.Errorf("got %d dry runs after plan and %d after apply, expected 1 to 3 and no increase", planDryRunCount, f.dryRunCount)
	}
	preview := f.newPlanner().Preview(t.Context(), ref, ingress.UpdateJob("instance-id", other))
	if !slices.Equal(preview.Impact.ExcludedNodes, []string{"excluded"}) {
		t.Errorf("changed datacenters: got excluded nodes %q, expected [excluded]", preview.Impact.ExcludedNodes)
	}
}

func TestPreview_UsesPlannedJob(t *testing.T) {
	p := (&fakeCluster{capacity: 100}).newPlanner()
	preview := p.Preview(t.Context(), ref, newCreateEdit("early", ""))
	if preview.Writes != nil || preview.PredictedErr != nil || preview.ReadErr != nil {
		t.Errorf("without a job: got %+v, expected an empty preview", preview)
	}
	p.PreviewCreation(t.Context(), ref, ingress.CreateJob(ref.Name, ref.Namespace, "instance-id", group.DefaultSettings()))
	if job, err := p.ReadJob(t.Context(), ref); job == nil || err != nil {
		t.Errorf("got %v, %v, expected the planned job", job, err)
	}
	preview = p.Preview(t.Context(), ref, ingress.CreatePool("instance-id", pool.Spec{Name: "main", SparePorts: 1}))
	if len(preview.Writes) != 1 {
		t.Errorf("creating a pool: got %d writes, expected 1", len(preview.Writes))
	}
	preview = p.Preview(t.Context(), ref, newCreateEdit("db", "main"))
	if preview.PredictedErr != nil {
		t.Errorf("service in the planned pool: got %v, expected no error", preview.PredictedErr)
	}
	preview = newClusterWithJob(t, 100).newPlanner().Preview(t.Context(), ref, newCreateEdit("db", "main"))
	if preview.PredictedErr == nil {
		t.Error("existing job without the pool: got no predicted error, expected one")
	}
}

func TestPreview_ReportsReadErrors(t *testing.T) {
	fault := errors.New("no response")
	for name, c := range map[string]struct {
		readErr, queryErr error
		edit              ingress.Edit
	}{
		"the job":       {fault, nil, newCreateEdit("db", "")},
		"the nodes":     {nil, fault, newCreateEdit("db", "")},
		"the variables": {nil, fault, ingress.RemoveCertificate(ref.Name, "shop", "instance-id", false)},
	} {
		f := newClusterWithJob(t, 100)
		f.readErr, f.queryErr = c.readErr, c.queryErr
		preview := f.newPlanner().Preview(t.Context(), ref, c.edit)
		if !errors.Is(preview.ReadErr, fault) || preview.PredictedErr != nil {
			t.Errorf("%s: got read error %v and predicted error %v, expected %v and nil",
				name, preview.ReadErr, preview.PredictedErr, fault)
		}
	}
}

func TestPlanner_TracksClaimsAndRemovalsPerJob(t *testing.T) {
	p := New(nil)
	port := claim.Claim{Kind: claim.Port, Port: 80}
	otherRef := jobclient.Ref{Name: "other"}
	p.RecordClaim(ref, port, "a")
	p.RecordRemoval(ref, "a")
	if _, isDuplicate := p.RecordClaim(otherRef, port, "b"); isDuplicate {
		t.Error("other job: got a duplicate claim, expected none")
	}
	if claimant, isDuplicate := p.RecordClaim(ref, port, "c"); claimant != "a" || !isDuplicate {
		t.Errorf(`same job: got claimant %q and duplicate %t, expected "a" and true`, claimant, isDuplicate)
	}
	services := []string{"a", "b"}
	if got := p.FilterRemaining(ref, services); !slices.Equal(got, services[1:]) {
		t.Errorf("same job: got remaining services %q, expected %q", got, services[1:])
	}
	if got := p.FilterRemaining(otherRef, services); !slices.Equal(got, services) {
		t.Errorf("other job: got remaining services %q, expected %q", got, services)
	}
}
