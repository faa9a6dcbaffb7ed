package acceptance

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const (
	migrationWarning = "Migration restarts Traefik"
	// migrationTimeouts allows for a restart on each of two nodes.
	migrationTimeouts = `timeouts = { create = "3m", update = "3m", delete = "3m" }`
)

// formatSequentialJob returns the block of a job that restarts one node at a time, with the given traefik settings.
func (s *testJob) formatSequentialJob(traefikSettings string) string {
	return s.formatResource("ingress_job", "this", fmt.Sprintf("name = %q\ntraefik = { %s }", s.job, traefikSettings), []string{fastUpdate})
}

func (s *testJob) requireMigrated() {
	s.t.Helper()
	if ingress.NeedsMigration(s.readJob()) {
		s.t.Fatal("the job still needs a migration")
	}
}

// countResponses requests url from every node in a loop. The returned function stops the loop, and returns the count of each response.
func (s *testJob) countResponses(ports sharedPorts, url string) (stop func() map[string]int) {
	const maxRequestCount, clientsPerNode = 50_000, 2
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	var clients sync.WaitGroup
	var mu sync.Mutex
	counts := map[string]int{}
	for _, node := range slices.Repeat(s.Nodes(), clientsPerNode) {
		clients.Go(func() {
			for i := 0; i < maxRequestCount && ctx.Err() == nil; i++ {
				response := ports.getFromNode(ctx, node, url)
				key := response.String()
				if response.err != nil && response.status == 0 {
					key = "connection error"
				}
				mu.Lock()
				counts[key]++
				mu.Unlock()
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	stop = func() map[string]int {
		cancel()
		clients.Wait()
		return counts
	}
	s.t.Cleanup(func() { stop() })
	return stop
}

func TestAccMigration_TaggedPathKeepsPasswordUnderLoad(t *testing.T) {
	fixture.BuildRelease(t, "0.3.0")
	t.Parallel()
	s, ports := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 2})), sharedPorts{80, 443}
	fixture.NoError(t, s.RegisterInConsul(t.Context(), "shop", s.startUnregisteredBackend("shop")))
	s.registerTaggedInConsul("admin", "http.routers.admin.rule=Host(`shop.test`) && PathPrefix(`/admin`)",
		"http.routers.admin.middlewares=staff",
		"http.middlewares.staff.basicauth.users=ann:"+secretHash)
	platform := s.NewWorkspace().UseRelease("0.3.0").Write(s.formatSequentialJob(s.formatTraefikSettings("raw_exec")) +
		s.formatPool("main", directAttribute, afterJob, migrationTimeouts,
			"http_port = 80\nhttps_port = 443\nspare_ports = 0\nconsul_tags = {}"))
	platform.Apply()
	team := s.NewWorkspace().UseRelease("0.3.0").Write(s.formatPooledService("main", "shop", formatHosts("shop.test"),
		`discovery = "consul"`))
	team.Apply()
	const adminURL = "https://shop.test/admin"
	expectedResponses := map[string]string{"https://shop.test/": "shop /", adminURL: "401", addCredentials("ann", adminURL): "admin /admin"}
	s.expectResponses(ports, expectedResponses)

	s.requireNoJobWrite(func() {
		team.UpgradeProvider().RequireEmptyPlan()
		s.requireDiagnostic(platform.UpgradeProvider().Plan().Warnings, migrationWarning, "node by node", "shop")
	})
	stopLoad := s.countResponses(ports, adminURL)
	platform.Apply(tf.PlanFile)
	counts := stopLoad()
	t.Log("responses without a password during the migration:", counts)
	for response, count := range counts {
		// Traefik answers 404 between its start and its first configuration.
		if !slices.Contains([]string{"401", "404", "503", "connection error"}, response) {
			t.Errorf("%d requests without a password got %q", count, response)
		}
	}
	if counts[fmt.Sprint(http.StatusUnauthorized)] == 0 {
		t.Error("no request reached the password check")
	}
	s.requireMigrated()
	s.expectResponses(ports, expectedResponses)
	platform.RequireEmptyPlan()
	team.RequireEmptyPlan()
}

func TestAccMigration_SidecarPoolByServiceWrites(t *testing.T) {
	fixture.BuildRelease(t, "0.2.0")
	t.Parallel()
	s := webJob{newTestJob(t, startDedicatedNode(t)), sharedPorts{80, 443}}
	shop, db := s.startWebBackend("shop"), s.AddBackend("db")
	platform := s.NewWorkspace().UseRelease("0.2.0").Write(s.formatJob(fastUpdate) +
		s.formatPool("main", omittedDirect, afterJob, formatPorts(5432), "http_port = 80\nhttps_port = 443\nspare_ports = 0"))
	platform.Apply()
	pair := testCA.Issue("shop.test")
	config := s.formatWebService("shop", "shop.test", shop) +
		s.formatWebService("admin", "shop.test", shop, formatPathPrefix("/admin"), formatBasicAuthUsers("ann")) +
		s.formatPooledService("main", db, formatPort(5432)) + s.formatCertificate("shop", pair)
	team := s.NewWorkspace().UseRelease("0.2.0").Write(config)
	team.Apply()
	expectedResponses := map[string]string{
		"https://shop.test/": "shop /", "https://shop.test/admin": "401", addCredentials("ann", "https://shop.test/admin"): "shop /admin",
	}
	s.expectResponses(s.sharedPorts, expectedResponses)
	s.expectResponses(s.sharedPorts, map[string]string{"https://shop.test/Admin": "shop /Admin"}) // A defect of release 0.2.0.

	team.UpgradeProvider().RequireEmptyPlan()
	team.Write(config + s.formatWebService("blog", "blog.test", shop) + s.formatWebService("news", "news.test", shop) +
		s.formatCertificate("blog", testCA.Issue("blog.test")))
	var warnedResources []string
	for _, d := range team.Plan().Warnings {
		if d.Summary == migrationWarning {
			warnedResources = append(warnedResources, d.Address)
		}
	}
	expectedResources := []string{"ingress_certificate.blog", "ingress_service.blog", "ingress_service.news"}
	if slices.Sort(warnedResources); !slices.Equal(warnedResources, expectedResources) {
		t.Errorf("the plan warns of the migration at %q, expected %q", warnedResources, expectedResources)
	}
	allocationCount := len(s.listPoolAllocations())
	team.Apply(tf.PlanFile)
	if added := len(s.listPoolAllocations()) - allocationCount; added != 1 {
		t.Errorf("the apply created %d allocations of the pool, expected 1", added)
	}
	s.requireMigrated()
	maps.Copy(expectedResponses, map[string]string{"https://shop.test/Admin": "401", "https://blog.test/": "shop /"})
	s.expectResponses(s.sharedPorts, expectedResponses)
	s.requirePresentedCertificate(s.https, "shop.test", pair)
	s.RequireReachable(5432, db)
	team.RequireEmptyPlan()
	platform.UpgradeProvider().RequireEmptyPlan()
}

// omittedDirect keeps formatPool from setting an attribute that release 0.2.0 does not have.
const omittedDirect = "# direct = null"

// failOnSecondNode is a Traefik command that, while the file "fail" exists beside it, starts only the first migrated allocation.
const failOnSecondNode = `#!/bin/sh
directory=$(dirname "$0")
if [ -n "$NOMAD_META_ingress_spec_id" ] && [ -e "$directory/fail" ]; then
	[ -e "$directory/first" ] || echo "$NOMAD_ALLOC_ID" >"$directory/first"
	[ "$(cat "$directory/first")" = "$NOMAD_ALLOC_ID" ] || exit 1
fi
exec %q "$@"
`

func TestAccMigration_NodeFailureRestoresJob(t *testing.T) {
	fixture.BuildRelease(t, "0.3.0")
	t.Parallel()
	s, ports := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 2})), sharedPorts{80, 443}
	directory := t.TempDir()
	command, failFile := filepath.Join(directory, "traefik"), filepath.Join(directory, "fail")
	fixture.NoError(t, os.WriteFile(command, fmt.Appendf(nil, failOnSecondNode, fixture.RequireProgram(t, program.Traefik3)), 0o700))
	fixture.NoError(t, os.WriteFile(failFile, nil, 0o600))
	fixture.NoError(t, s.RegisterInConsul(t.Context(), "shop", s.startUnregisteredBackend("shop")))
	newServiceBlock := func(name string) string {
		return s.formatPooledService("main", name, formatHosts(name+".test"), formatDestination("shop"), `discovery = "consul"`,
			migrationTimeouts)
	}
	jobConfig := s.formatSequentialJob(fmt.Sprintf(`driver = "raw_exec", command = %q`, command))
	platform := s.NewWorkspace().UseRelease("0.3.0").Write(jobConfig +
		s.formatPool("main", directAttribute, afterJob, migrationTimeouts, "http_port = 80\nhttps_port = 443\nspare_ports = 0"))
	platform.Apply()
	team := s.NewWorkspace().UseRelease("0.3.0").Write(newServiceBlock("shop"))
	team.Apply()

	original := s.GetJob(s.job)
	config := newServiceBlock("shop") + newServiceBlock("blog") + newServiceBlock("news")
	result := team.UpgradeProvider().Write(config).TryRun("apply")
	s.requireDiagnostic(result.Errors, "Change did not become ready", "keeps restarting", "The change was rolled back.")
	s.requireDiagnostic(result.Errors, "Job was not migrated")
	restored := s.GetJob(s.job)
	if writeCount := *restored.Version - *original.Version; writeCount != 2 {
		t.Errorf("the apply wrote the job %d times, expected one migration and one rollback", writeCount)
	}
	// Nomad appends its implicit constraints again at each write.
	if diff := cmp.Diff(original.TaskGroups, restored.TaskGroups, cmpopts.IgnoreFields(nomad.TaskGroup{}, "Constraints")); diff != "" {
		t.Errorf("the groups differ after the rollback:\n%s", diff)
	}
	if _, err := os.Stat(filepath.Join(directory, "first")); err != nil {
		t.Errorf("no node had started the migrated pool: %v", err)
	}
	s.expectResponses(ports, map[string]string{"https://shop.test/": "shop /", "https://blog.test/": "404"})

	platform.RequireEmptyPlan()
	team.UseRelease("0.3.0").Apply()
	expectedResponses := map[string]string{"https://shop.test/": "shop /", "https://blog.test/": "shop /"}
	s.expectResponses(ports, expectedResponses)

	fixture.NoError(t, os.Remove(failFile))
	platform.UpgradeProvider().Apply()
	s.requireMigrated()
	s.expectResponses(ports, expectedResponses)
}

func TestAccMigration_GroupsDoNotRestart(t *testing.T) {
	fixture.BuildRelease(t, "0.1.0")
	t.Parallel()
	s := newTestJob(t, startDedicatedNode(t))
	db := s.AddBackend("db")
	w := s.NewWorkspace().UseRelease("0.1.0").Write(s.formatJob(fastUpdate) + s.formatService(db, 5432, afterJob))
	w.Apply()
	connections := s.OpenConnections(3, 5432)

	s.requireNoJobWrite(func() { w.UpgradeProvider().RequireEmptyPlan() })
	s.assertWarnings(s.NewWorkspace().Write(s.formatService("other", 5433, formatDestination(db))).Apply())
	s.requireMigrated()
	s.RequireReachable(5433, db)
	if openCount := connections.CountAlive(); openCount != 3 {
		t.Errorf("%d of 3 connections survived the migration", openCount)
	}
	allocations, _, err := s.Nomad.Jobs().Allocations(s.job, true, nil)
	fixture.NoError(t, err)
	if len(allocations) != 3 {
		t.Errorf("the job has had %d allocations, expected one for each of its 3 groups", len(allocations))
	}
	for _, a := range allocations {
		for task, state := range a.TaskStates {
			if state.Restarts != 0 {
				t.Errorf("task %s of group %s restarted %d times", task, a.TaskGroup, state.Restarts)
			}
		}
	}
	w.RequireEmptyPlan()
}

func TestAccMigration_EarlierReleaseRejectsJob(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"0.1.0", "0.2.0", "0.3.0"} {
		t.Run(version, func(t *testing.T) {
			fixture.BuildRelease(t, version)
			s := newTestJob(t, controlPlane.Get(t))
			getConfigs := func(port int) []string {
				configs := []string{s.formatJob("force_destroy = true", fmt.Sprint("metrics_port = ", port)), s.formatService("db", port+1)}
				if version == "0.1.0" {
					return configs
				}
				return append(configs, s.formatPool("main", omittedDirect, fmt.Sprint("https_port = ", port+2), "force_destroy = true"),
					s.formatPooledService("main", "shop", formatHosts(fmt.Sprint("shop", port, ".test"))),
					s.formatCertificate("blog", testCA.Issue("blog.test")))
			}
			var workspaces []*fixture.Workspace
			for _, config := range getConfigs(3000) {
				w := s.NewWorkspace().UseRelease(version).Write(config)
				w.Apply()
				workspaces = append(workspaces, w)
			}
			upgraded := s.NewWorkspace().Write(s.formatService("cache", 6379))
			upgraded.Apply()
			upgraded.Destroy() // The job must stay in the current format without the group that this release added.

			variables := (&releaseFixture{testJob: s}).readVariables()
			s.requireNoJobWrite(func() {
				for i, config := range getConfigs(3100) {
					workspaces[i].Write(config)
					for _, command := range []string{"apply", "apply -refresh=false", "destroy -refresh=false"} {
						result := workspaces[i].TryRun(strings.Fields(command)...)
						s.requireDiagnostic(result.Errors, "Job not supported", `format "4"`, "Upgrade the provider")
					}
				}
				result := s.NewWorkspace().UseRelease(version).Write(s.formatService("new", 6000)).TryRun("apply")
				s.requireDiagnostic(result.Errors, "Job not supported", `format "4"`)
			})
			if !cmp.Equal(variables, (&releaseFixture{testJob: s}).readVariables()) {
				t.Error("the job's variables have changed")
			}
		})
	}
}

func TestAccMigration_DestroyRestartsNothing(t *testing.T) {
	fixture.BuildRelease(t, "0.3.0")
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	config := s.formatJob() + s.formatPool("main", afterJob)
	w := s.NewWorkspace().UseRelease("0.3.0").Write(config + s.formatPool("second", afterJob))
	w.Apply()
	original := s.GetJob(s.job)

	w.UpgradeProvider().Destroy("-target=ingress_pool.second")
	job := s.GetJob(s.job)
	if diff := cmp.Diff(original.LookupTaskGroup("pool-main"), job.LookupTaskGroup("pool-main")); diff != "" || len(job.TaskGroups) != 2 {
		t.Errorf("the job has %d groups, expected 2, and the remaining pool differs by:\n%s", len(job.TaskGroups), diff)
	}
	s.assertWarnings(w.Destroy())
	s.expectJobPurged()
}
