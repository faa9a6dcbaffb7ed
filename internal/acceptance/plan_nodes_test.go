package acceptance

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

const (
	agentPortSummary     = "Port belongs to an agent"
	wellKnownPortSummary = "Port may shadow a node's listener"
)

// The subtests exhaust a node's memory and count its allocations, so they run sequentially on a dedicated cluster.
func TestAccPlan_NodeDiagnostics(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 2}))
	db, port := s.AddBackend("db"), fixture.AllocatePort()
	baseConfig := s.formatJob(fastUpdate) + s.formatService(db, port, afterJob)
	w := s.NewWorkspace().Write(baseConfig)
	s.assertWarnings(w.Apply())

	for _, step := range []struct {
		name string
		test func(s *testJob, w *fixture.Workspace, baseConfig string)
	}{
		{"an agent port", testAgentPortsAreRejected},
		{"a constraint that drops a node", func(s *testJob, w *fixture.Workspace, _ string) {
			nodeConstraint := `constraints = [{ attribute = "$${node.unique.name}", value = "node-1" }]`
			s.requireDiagnostic(w.Write(s.formatJob(fastUpdate, nodeConstraint)+s.formatService(db, port, afterJob)).Plan().Warnings,
				"Change drops nodes", ": node-2.")
			s.requireDiagnostic(w.Write(s.formatJob(fastUpdate, `datacenters = ["dc2"]`)+s.formatService(db, port, afterJob)).Plan().
				Warnings, "Change drops nodes", "node-1, node-2")
			s.assertWarnings(w.Write(s.formatJob(fastUpdate, `datacenters = ["dc1"]`) + s.formatService(db, port, afterJob)).Plan())
		}},
		{"a full node", testFullNodeIsReported},
		{"a stopped allocation", func(s *testJob, w *fixture.Workspace, baseConfig string) {
			testStoppedAllocationIsReported(s, w.Write(baseConfig), db, port)
		}},
	} {
		t.Run(step.name, func(t *testing.T) {
			step.test(&testJob{Cluster: s.ForTest(t), t: t, job: s.job}, w.ForTest(t), baseConfig)
		})
	}
}

func testAgentPortsAreRejected(s *testJob, w *fixture.Workspace, baseConfig string) {
	formatServiceOnPort := func(port int, attributes ...string) string {
		return s.formatService(fmt.Sprint("on-", port), port, append(attributes, `destination = "db"`)...)
	}
	result := w.Write(baseConfig + formatServiceOnPort(4646) + formatServiceOnPort(8301) + formatServiceOnPort(8500) +
		formatServiceOnPort(8502) + formatServiceOnPort(22) + formatServiceOnPort(8501)).TryRun("plan")
	for label, use := range map[string]string{
		"on-4646": "Nomad's HTTP API", "on-8301": "gossip", "on-8500": "Consul's HTTP API", "on-8502": "gRPC",
	} {
		d := s.requireDiagnostic(filterByService(label, result.Errors), agentPortSummary, use, "node-1, node-2")
		if d.Attribute() != "port" {
			s.t.Errorf("expected the error on port, got:\n%s", d)
		}
	}
	s.requireDiagnostic(s.assertWarnings(result, wellKnownPortSummary, wellKnownPortSummary), wellKnownPortSummary)
	s.assertWarnings(w.Write(baseConfig+formatServiceOnPort(4646, fmt.Sprintf("host_network = %q", testenv.PrivateNetwork))).Plan(),
		wellKnownPortSummary)

	result = w.Write(baseConfig + s.formatPool("main", "health_port = 4646")).TryRun("plan")
	if d := s.requireDiagnostic(result.Errors, agentPortSummary); d.Attribute() != "health_port" {
		s.t.Errorf("expected the error on health_port, got:\n%s", d)
	}

	// Agent ports are also rejected when the job does not exist yet.
	uncreatedJob := newTestJob(s.t, s.Cluster)
	result = s.NewWorkspace().Write(uncreatedJob.formatJob("metrics_port = 4646") + uncreatedJob.formatService("db", 4646)).TryRun("plan")
	if len(result.Errors) != 2 {
		s.t.Errorf("expected errors for both the job and the service, got:\n%s", result)
	}

	// Automatic port selection skips agent ports. A service that already uses one keeps it, with a warning.
	unplacedJob := newTestJob(s.t, s.Cluster).
		register(func(settings *group.Settings) { settings.PortRange = group.PortRange{From: 4645, To: 4648} })
	unplacedJob.editJobManually(func(job *nomad.Job) {
		job.Constraints = append(job.Constraints, nomad.NewConstraint("${node.unique.name}", "=", "none"))
		existing, _, err := ingress.AddService(&jobspec.Job{Job: *job}, ingress.Service{
			Name: "older", Listener: ingress.Listener{Port: 8502},
			Route: ingress.Route{Protocol: traefik.TCP, Destination: jobspec.Destination{Name: "db"}},
		})
		fixture.NoError(s.t, err)
		*job = existing.Job
	})
	team := s.NewWorkspace().Write(fmt.Sprintf("import {\nto = ingress_service.older\nid = \"%s/older\"\n}\n", unplacedJob.job) +
		unplacedJob.formatService("older", 8502, `destination = "db"`, `allowed_cidrs = ["10.0.0.0/8"]`, "wait = false") +
		unplacedJob.formatLabeledService("db", "name = \"db\"\nwait = false"))
	s.requireDiagnostic(team.Apply().Warnings, agentPortSummary)
	unplacedJob.requireServices(map[string]int{"older": 8502, "db": 4645})
	team.Destroy()
}

// fillNodeMemory runs a job with the given priority that leaves 300 MB free on node-2, enough for one service's group
// but not for two. It returns the job name.
func (s *testJob) fillNodeMemory(priority int) (name string) {
	s.t.Helper()
	name = s.NewJobName()
	node := s.Nodes()[1]
	info, _, err := s.Nomad.Nodes().Info(node.ID, nil)
	fixture.NoError(s.t, err)
	free := int(info.NodeResources.Memory.MemoryMB)
	allocations, _, err := s.Nomad.Nodes().Allocations(node.ID, nil)
	fixture.NoError(s.t, err)
	for _, a := range slices.DeleteFunc(allocations, (*nomad.Allocation).ClientTerminalStatus) {
		for _, task := range a.AllocatedResources.Tasks {
			free -= int(task.Memory.MemoryMB)
		}
	}
	s.RunJob(fmt.Sprintf(`job %q {
		  priority = %d
		  constraint {
		    attribute = "${node.unique.name}"
		    value     = %q
		  }
		  task "sleep" {
		    driver = "raw_exec"
		    config {
		      command = "/bin/sleep"
		      args    = ["600"]
		    }
		    resources { memory = %d }
		  }
		}`, name, priority, node.Name, free-300))
	s.waitForRunningAllocations(name, 1)
	return name
}

func (s *testJob) waitForRunningAllocations(job string, expected int) {
	s.t.Helper()
	fixture.WaitUntil(s.t, func() error {
		all, _, err := s.Nomad.Jobs().Allocations(job, false, nil)
		running := slices.DeleteFunc(all, func(
			a *nomad.AllocationListStub) bool {
			return a.ClientStatus != nomad.AllocClientStatusRunning
		})
		if err == nil && len(running) != expected {
			err = fmt.Errorf("job %s: got %d running allocations, expected %d", job, len(running), expected)
		}
		return err
	})
}

func testFullNodeIsReported(s *testJob, w *fixture.Workspace, baseConfig string) {
	const evictionSummary, nodeFullSummary = "Change evicts other jobs", "Node is full"
	one := s.formatService("one", fixture.AllocatePort(), `destination = "db"`)
	another := s.formatService("another", fixture.AllocatePort(), `destination = "db"`)
	moreMemoryConfig := strings.Replace(baseConfig, "traefik = {", "traefik = { memory = 1000,", 1)

	lowPriorityJob := s.fillNodeMemory(10)
	s.assertWarnings(w.Write(baseConfig + one).Plan())
	s.requireDiagnostic(s.assertWarnings(w.Write(baseConfig+one+another).Plan(), evictionSummary), evictionSummary, lowPriorityJob,
		"node-2")
	s.requireDiagnostic(w.Write(baseConfig+s.formatPool("main")).Plan().Warnings, evictionSummary, lowPriorityJob)
	noDryRunWorkspace, proxy := s.newProxiedWorkspace(one + another)
	proxy.InjectFault(newForbiddenFault(isJobPlan))
	s.requireDiagnostic(s.assertWarnings(noDryRunWorkspace.Plan(), "Nomad was not checked"), "Nomad was not checked", "submit-job")
	s.requireDiagnostic(w.Write(moreMemoryConfig).Plan().Warnings, evictionSummary, lowPriorityJob)

	_, _, err := s.Nomad.Jobs().Deregister(lowPriorityJob, false, nil)
	fixture.NoError(s.t, err)
	s.waitForRunningAllocations(lowPriorityJob, 0)
	s.fillNodeMemory(nomad.JobDefaultPriority)
	s.requireDiagnostic(w.Plan().Warnings, nodeFullSummary, "memory", "insufficient resources: node-2.")
	s.requireApplyRejected(w, nodeFullSummary, "", "insufficient resources: node-2.")
}

func testStoppedAllocationIsReported(s *testJob, w *fixture.Workspace, db string, port int) {
	const notReadySummary = "Not ready on every node"
	assertReadyNodes := func(readyNodes int) {
		s.t.Helper()
		expected := listedHealth{&readyNodes, new(1), new(true)}
		if got := s.readListedHealth(); !gocmp.Equal(expected, got[db]) {
			s.t.Errorf("the data source differs (-expected +got):\n%s", gocmp.Diff(expected, got[db]))
		}
	}
	assertReadyNodes(2)
	all, _, err := s.Nomad.Jobs().Allocations(s.job, false, nil)
	fixture.NoError(s.t, err)
	i := slices.IndexFunc(all, func(a *nomad.AllocationListStub) bool { return a.TaskGroup == db && a.NodeName == "node-2" })
	_, err = s.RunNomadCLI(s.t.Context(), "", "alloc", "stop", "-detach", all[i].ID)
	fixture.NoError(s.t, err)
	s.waitForRunningAllocations(s.job, 3)

	assertReadyNodes(1)
	warning := s.requireDiagnostic(s.assertWarnings(w.RequireEmptyPlan(), notReadySummary), notReadySummary, ": node-2.")
	// A read-only token cannot request a dry run from the scheduler.
	originalEnv := w.Env
	proxy := s.StartNomadProxy()
	proxy.InjectFault(newForbiddenFault(isJobPlan))
	w.Env = append(slices.Clone(originalEnv), "NOMAD_ADDR="+proxy.URL)
	s.requireDiagnostic(w.RequireEmptyPlan().Warnings, notReadySummary, ": node-2.")
	w.Env = originalEnv

	command := regexp.MustCompile(`(?m)^  nomad (.*)$`).FindStringSubmatch(warning.Detail)
	_, err = s.RunNomadCLI(s.t.Context(), "", slices.Insert(strings.Fields(command[1]), 2, "-detach")...)
	fixture.NoError(s.t, err)
	s.WaitUntilReachable(port, db)
}

func TestAccPlan_ConsulGRPCPortDisabled(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	const disabledSummary = "Consul's gRPC port is off"
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 2}))
	w := s.NewWorkspace().Write(s.formatJob() + s.formatService(s.AddBackend("db"), fixture.AllocatePort(), afterJob))
	for _, node := range s.Nodes() {
		node.Consul.Options.Config += "\nports { grpc = -1 }"
		fixture.NoError(t, node.Consul.API.Agent().Leave())
		fixture.NoError(t, node.Consul.Start(t.Context()))
		fixture.NoError(t, node.RestartNomad(t.Context()))
		var diagnostics tf.Diagnostics
		if result := w.TryRun("plan"); node.Name == "node-1" {
			diagnostics = result.Warnings
		} else {
			diagnostics = result.Errors
		}
		s.requireDiagnostic(diagnostics, disabledSummary, "ports.grpc", node.Name)
	}
}

func TestAccPlan_DryRunsAreBatched(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, startDedicatedNode(t)).register()
	w, proxy := s.newProxiedWorkspace(s.formatLabeledService("many", "count = 100\nname = \"many-${count.index}\"\ndestination = %q",
		s.registerMeshService("db")))
	s.assertWarnings(w.Plan())
	runs, _ := proxy.CountRequests(func(r testenv.Request) bool { return strings.HasSuffix(r.Path, "/plan") })
	if t.Logf("%d dry runs", runs); runs < 1 || runs > 5 {
		t.Errorf("got %d dry runs, expected 1 to 5", runs)
	}
}
