package acceptance

import (
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

var recordVersion = flag.String("record", "",
	"apply testdata/released/<this version>/main.tf, and save the state, the job and its variables beside it")

// Each directory of testdata/released contains a configuration and the data that the release stored for it. These
// fixtures must not be edited.
func TestAccMigration_ReleasedFixtures(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob("testdata/released/*")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("no release was found: %v", err)
	}
	// The fixtures use the same job name, so they run sequentially.
	for _, dir := range dirs {
		if filepath.Base(dir) == *recordVersion {
			newReleaseFixture(t, dir).recordFiles()
		}
		newReleaseFixture(t, dir).verifyUpgrade()
	}
}

// A releaseFixture is one directory of testdata/released, with a cluster and two Consul agents that substitute for
// those used during recording.
type releaseFixture struct {
	*testJob
	dir                 string
	w                   *fixture.Workspace
	agent, server       *testenv.Consul
	toRuntime, toStored *strings.Replacer
}

func newReleaseFixture(t *testing.T, dir string) *releaseFixture {
	c := controlPlane.Get(t)
	agents := startAgents(t, testenv.ConsulOptions{Name: "client"}, consulServer)
	r := &releaseFixture{
		testJob: &testJob{Cluster: c, t: t, job: "released"}, dir: dir, w: c.NewWorkspace(),
		agent: agents[0], server: agents[1],
	}
	r.toRuntime = strings.NewReplacer("http://agent.test:8500", r.agent.URL(), "server.test:8301", r.server.LAN())
	r.toStored = strings.NewReplacer(r.agent.URL(), "http://agent.test:8500", r.server.LAN(), "server.test:8301")
	r.w.Write(r.readFile("main.tf"))
	return r
}

func (r *releaseFixture) readFile(name string) string {
	text, err := os.ReadFile(filepath.Join(r.dir, name))
	fixture.NoError(r.t, err)
	return r.toRuntime.Replace(string(text))
}

func (r *releaseFixture) recordFiles() {
	r.w.Apply()
	var job json.RawMessage
	_, err := r.Nomad.Raw().Query("/v1/job/"+r.job, &job, nil)
	fixture.NoError(r.t, err)
	files := map[string]string{"job.json": string(job) + "\n", "state.json": r.w.Run("state", "pull").Stdout}
	encoded, err := json.MarshalIndent(r.readVariables(), "", "  ")
	fixture.NoError(r.t, err)
	files[variablesFile] = string(encoded) + "\n"
	for name, text := range files {
		fixture.NoError(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(r.toStored.Replace(text)), 0o600))
	}
	r.w.Destroy()
}

// variablesFile contains the items of each certificate and dynamic_config variable, by path. Release 0.1.0 stored none.
const variablesFile = "variables.json"

func (r *releaseFixture) readVariables() map[string]nomad.VariableItems {
	items := map[string]nomad.VariableItems{}
	for _, prefix := range []string{"ingress/certificates/", "nomad/jobs/"} {
		listed, _, err := r.Nomad.Variables().PrefixList(prefix+r.job+"/", nil)
		fixture.NoError(r.t, err)
		for _, v := range listed {
			items[v.Path], _, err = r.Nomad.Variables().GetVariableItems(v.Path, nil)
			fixture.NoError(r.t, err)
		}
	}
	return items
}

func (r *releaseFixture) restoreVariables() {
	if _, err := os.Stat(filepath.Join(r.dir, variablesFile)); errors.Is(err, fs.ErrNotExist) {
		return
	}
	var stored map[string]nomad.VariableItems
	fixture.NoError(r.t, json.Unmarshal([]byte(r.readFile(variablesFile)), &stored))
	for path, items := range stored {
		_, _, err := r.Nomad.Variables().Create(&nomad.Variable{Path: path, Items: items}, nil)
		fixture.NoError(r.t, err)
	}
}

func (r *releaseFixture) verifyUpgrade() {
	r.t.Log("Verifying", r.dir)
	_, err := r.Nomad.Raw().Write("/v1/jobs", struct{ Job json.RawMessage }{json.RawMessage(r.readFile("job.json"))}, nil, nil)
	fixture.NoError(r.t, err)
	fixture.NoError(r.t, r.agent.API.Agent().Join(r.server.LAN(), false))
	fixture.NoError(r.t, r.w.WriteFile("terraform.tfstate", r.readFile("state.json")))
	r.restoreVariables()
	r.verifyMigration()
	warnings := slices.DeleteFunc(r.w.RequireEmptyPlan().Warnings, func(d tf.Diagnostic) bool {
		return d.Summary == "Destination not found"
	})
	if len(warnings) > 0 {
		r.t.Errorf("the plan warns:\n%s", warnings)
	}

	// A write from another workspace restarts no task.
	r.expectGroupsRestored(r.formatService("neighbour", 3000))
	pools, err := ingress.ListPools(r.readJob())
	fixture.NoError(r.t, err)
	for _, p := range pools {
		r.expectGroupsRestored(r.formatPooledService(p.Name, "neighbour"))
	}
	r.w.RequireEmptyPlan()

	// The instance IDs in the Terraform state must still match those in the job.
	r.w.Destroy("-refresh=false")
	r.expectJobPurged()
	if remaining := r.readVariables(); len(remaining) > 0 {
		r.t.Errorf("got %d variables after destroy, expected 0", len(remaining))
	}
}

// verifyMigration checks that the plan updates the pools and nothing else, and that the first write keeps every service and variable.
func (r *releaseFixture) verifyMigration() {
	stored, variables := r.readJob(), r.readVariables()
	pools, err := ingress.ListPools(stored)
	fixture.NoError(r.t, err)
	var expectedChanges []string
	for _, p := range pools {
		if p.NeedsMigration {
			expectedChanges = append(expectedChanges, "update ingress_pool."+p.Name)
		}
	}
	// The pool state references its dynamic_config by the variable's index, which only a server snapshot would restore.
	// That pool therefore plans an update in any format.
	const driftedPool = "update ingress_pool.open"
	if variables["nomad/jobs/released/pool-open"] != nil && !slices.Contains(expectedChanges, driftedPool) {
		expectedChanges = slices.Sorted(slices.Values(append(expectedChanges, driftedPool)))
	}
	var plan tf.Result
	r.requireNoJobWrite(func() { plan = r.w.Plan() })
	if !slices.Equal(plan.Changes, expectedChanges) {
		r.t.Fatalf("planned %q, expected %q", plan.Changes, expectedChanges)
	}
	if slices.ContainsFunc(pools, func(p ingress.Pool) bool { return p.NeedsMigration }) {
		r.requireDiagnostic(plan.Warnings, migrationWarning, "node by node", `"pool-main"`)
	}
	r.w.Apply(tf.PlanFile)
	if len(pools) == 0 {
		other := r.NewWorkspace().Write(r.formatService("other", 3000))
		other.Apply()
		other.Destroy()
	}

	migrated := r.readJob()
	if ingress.NeedsMigration(migrated) {
		r.t.Fatal("the job still needs a migration")
	}
	expectedServices, err := ingress.ListServices(stored)
	fixture.NoError(r.t, err)
	services, err := ingress.ListServices(migrated)
	fixture.NoError(r.t, err)
	if diff := cmp.Diff(expectedServices, services, cmpopts.EquateEmpty()); diff != "" {
		r.t.Errorf("the services have changed:\n%s", diff)
	}
	migratedVariables := r.readVariables()
	for _, location := range jobspec.ListAttachmentLocations(migrated) {
		delete(migratedVariables, location.Path)
	}
	if diff := cmp.Diff(variables, migratedVariables, cmpopts.EquateEmpty()); diff != "" {
		r.t.Errorf("the variables have changed:\n%s", diff)
	}
}

// expectGroupsRestored applies and destroys config in another workspace, and expects the job's groups to be unchanged.
func (r *releaseFixture) expectGroupsRestored(config string) {
	r.expectGroupsUnchanged(func() {
		other := r.NewWorkspace().Write(config)
		other.Apply()
		other.Destroy()
	})
}

func (r *releaseFixture) expectGroupsUnchanged(action func(), options ...cmp.Option) {
	before := r.GetJob(r.job).TaskGroups
	action()
	if diff := cmp.Diff(before, r.GetJob(r.job).TaskGroups, options...); diff != "" {
		r.t.Errorf("the groups have changed:\n%s", diff)
	}
}
