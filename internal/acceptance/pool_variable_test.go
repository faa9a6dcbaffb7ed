package acceptance

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// locatePoolVariable returns the path of the variable of the pool "main".
func (s *testJob) locatePoolVariable() string {
	return pool.LocateVariable(s.job, pool.GroupName("main"), "main").Path
}

func (s *testJob) deleteVariable(path string) {
	s.t.Helper()
	_, err := s.Nomad.Variables().Delete(path, nil)
	fixture.NoError(s.t, err)
}

// newRouteWorkspace returns a workspace with a team's documented policies for the direct pool "main".
func (s *testJob) newRouteWorkspace() *fixture.Workspace {
	return s.NewWorkspace(s.createNomadTokenEnv(s.readPolicy("nomad-route.hcl")),
		s.createConsulTokenEnv(s.readPolicy("consul-service.hcl")))
}

func (s *testJob) attachJobPolicy(name, rules string) {
	s.t.Helper()
	policy := &nomad.ACLPolicy{Name: name, Rules: rules, JobACL: &nomad.JobACL{Namespace: nomad.DefaultNamespace, JobID: s.job}}
	_, err := s.Nomad.ACLPolicies().Upsert(policy, nil)
	fixture.NoError(s.t, err)
}

// A variablePool is the direct pool "main" on two nodes with ACLs. Its team serves shop.test over HTTP.
type variablePool struct {
	webJob
	platform, team *fixture.Workspace
	// backend is the attribute that routes a service to an echo backend named "shop".
	backend string
}

func newVariablePool(t *testing.T) variablePool {
	c := fixture.Start(t, testenv.Options{Nodes: 2, Secure: true, ServerConfig: testenv.LongHeartbeatGrace})
	s := variablePool{webJob: webJob{newTestJob(t, c).register(), sharedPorts{80, 443}}}
	s.attachJobPolicy("certificates", certificate.Policy(s.job, nomad.DefaultNamespace))
	s.backend = fmt.Sprintf("destination_addresses = [%q]", s.startUnregisteredBackend("shop"))
	s.platform = s.NewWorkspace().Write(s.formatMainPool())
	s.platform.Apply()
	s.team = s.newRouteWorkspace().Write(s.formatApp("shop"))
	expectNoWarnings(t, s.team.Apply())
	return s
}

func (s variablePool) formatMainPool(attributes ...string) string {
	return s.formatPool("main", append(attributes, directAttribute, shortTimeouts, "http_port = 80\nhttps_port = 443\nspare_ports = 0")...)
}

func (s variablePool) formatApp(name string, attributes ...string) string {
	return s.formatHTTPService(name, append(attributes, s.backend, shortTimeouts)...)
}

// expectServed checks that every node serves each of names.
func (s variablePool) expectServed(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.expectResponses(s.sharedPorts, map[string]string{"http://" + name + ".test/": "shop /"})
	}
}

func TestAccPool_RoutesInVariables(t *testing.T) {
	t.Parallel()
	s := newVariablePool(t)
	for _, step := range []struct {
		name   string
		isSlow bool
		run    func(variablePool)
	}{
		{"IneligibleNodeAndRollback", false, variablePool.testIneligibleNodeAndRollback},
		{"TeamTokenIsRestricted", false, variablePool.testTeamTokenIsRestricted},
		{"InsufficientPolicies", true, variablePool.testInsufficientPolicies},
		{"DeletedOrGarbledVariable", true, variablePool.testDeletedOrGarbledVariable},
		{"RoutesExceedOneVariable", true, variablePool.testRoutesExceedOneVariable},
		{"RestoredSnapshot", true, variablePool.testRestoredSnapshot},
		{"UnreadableDestination", true, variablePool.testUnreadableDestination},
	} {
		t.Run(step.name, func(t *testing.T) {
			if step.isSlow {
				fixture.SkipUnlessSlow(t)
			}
			subtest := s
			subtest.testJob = &testJob{Cluster: s.ForTest(t), t: t, job: s.job}
			subtest.platform, subtest.team = s.platform.ForTest(t), s.team.ForTest(t)
			subtest.requireNoJobWrite(func() { subtest.requireNoRestart(func() { step.run(subtest) }) })
			subtest.expectServed("shop")
		})
	}
}

func (s variablePool) testIneligibleNodeAndRollback() {
	_, err := s.Nomad.Nodes().ToggleEligibility(s.Nodes()[1].ID, false, nil)
	fixture.NoError(s.t, err)
	defer func() {
		_, err := s.Nomad.Nodes().ToggleEligibility(s.Nodes()[1].ID, true, nil)
		fixture.NoError(s.t, err)
	}()
	s.platform.Write(s.formatMainPool(`dynamic_config = "http: {middlewares: {strip: {stripPrefix: {prefixes: [/old]}}}}"`)).Apply()

	w := s.newRouteWorkspace()
	expectNoWarnings(s.t, w.Write(s.formatApp("wiki", `middlewares = ["strip@file"]`)).Apply())
	s.expectResponses(s.sharedPorts, map[string]string{"http://wiki.test/old/page": "shop /page"})

	result := w.Write(s.formatApp("wiki", `middlewares = ["absent@file"]`)).TryRun("apply")
	s.requireDiagnostic(result.Errors, "Change did not become ready", `"absent@file" does not exist`, "The change was rolled back.")
	s.expectResponses(s.sharedPorts, map[string]string{"http://wiki.test/old/page": "shop /page"})

	expectNoWarnings(s.t, w.Destroy())
	s.expectResponses(s.sharedPorts, map[string]string{"http://wiki.test/": "404"})
}

func (s variablePool) testTeamTokenIsRestricted() {
	pair := testCA.Issue("shop.test")
	owner := s.NewWorkspace(s.createNomadTokenEnv(s.readCertificatePolicy("nomad-certificate.hcl", "shop")))
	owner.Write(s.formatCertificate("shop", pair, shortTimeouts)).Apply()
	s.requirePresentedCertificate(s.https, "shop.test", pair)

	token := strings.TrimPrefix(s.createNomadTokenEnv(s.readPolicy("nomad-route.hcl")), "NOMAD_TOKEN=")
	query, write := &nomad.QueryOptions{AuthToken: token}, &nomad.WriteOptions{AuthToken: token}
	allocation := s.getPoolAllocation(s.Nodes()[0])
	readFile := func(path string) string {
		body, err := s.Nomad.Raw().Response("/v1/client/fs/cat/"+allocation.ID+"?path=traefik/"+path, query)
		if err != nil {
			return err.Error()
		}
		defer body.Close()
		text, _ := io.ReadAll(body)
		return string(text)
	}
	_, _, stopErr := s.Nomad.Jobs().Deregister(s.job, false, write)
	_, _, registerErr := s.Nomad.Jobs().Register(s.GetJob(s.job), write)
	_, _, keyErr := s.Nomad.Variables().Read(certificate.Prefix(s.job)+"shop", query)
	_, _, configErr := s.Nomad.Variables().Read(pool.DynamicConfigPath(s.job, pool.GroupName("main")), query)
	_, execErr := s.Nomad.Allocations().Exec(s.t.Context(), allocation, pool.TraefikTask, false, []string{"/bin/true"},
		strings.NewReader(""), io.Discard, io.Discard, nil, query)
	for action, err := range map[string]error{
		"stop the job": stopErr, "submit the job": registerErr, "read a key": keyErr, "read the dynamic_config": configErr,
		"run a command": execErr,
	} {
		if err == nil || !strings.Contains(err.Error(), "Permission denied") {
			s.t.Errorf("%s: got error %v, expected a denial", action, err)
		}
	}
	if status, keys := readFile("local/"+protocol.StatusFile), readFile("secrets/keys.json"); !strings.Contains(status, `"generation"`) ||
		!strings.Contains(keys, "prohibited") {
		s.t.Errorf("got the status %q and %d bytes of keys, expected only the status to be readable", status, len(keys))
	}
	owner.Destroy()
}

func (s variablePool) testInsufficientPolicies() {
	const variables, readFS = `(?s)    # The pool's routes.*?\n  }`, `, "read-fs"`
	earlierPolicy := strings.Replace(s.readPolicy("nomad-route.hcl", variables), "\n}\n", "\n  }\n}\n", 1)
	w := s.NewWorkspace(s.createNomadTokenEnv(strings.Replace(earlierPolicy, readFS, `, "submit-job"`, 1))).Write(s.formatApp("wiki"))
	detail := s.requireDiagnostic(w.TryRun("apply").Errors, "Permission denied", s.locatePoolVariable(), `"read-fs"`).Detail

	// The lines that the error prints are sufficient.
	lines := detail[strings.Index(detail, "  namespace ") : strings.LastIndex(detail, "}")+1]
	w.Env = append(w.Env, s.createNomadTokenEnv(earlierPolicy+lines))
	w.Apply()
	s.expectServed("wiki")

	w.Env = append(w.Env, s.createNomadTokenEnv(s.readPolicy("nomad-route.hcl", readFS)))
	s.requireDiagnostic(w.TryRun("destroy").Errors, "Permission denied", `capabilities = ["read-fs"]`)
	s.expectServed("wiki")
	w.Env = append(w.Env, s.createNomadTokenEnv(s.readPolicy("nomad-route.hcl")))
	w.Destroy()
}

func (s variablePool) testDeletedOrGarbledVariable() {
	path := s.locatePoolVariable()
	for cause, damage := range map[string]func(){
		"does not exist": func() { s.deleteVariable(path) },
		"not gzip": func() {
			_, _, err := s.Nomad.Variables().Update(&nomad.Variable{Path: path, Items: nomad.VariableItems{protocol.TextItem: "a.b"}}, nil)
			fixture.NoError(s.t, err)
		},
	} {
		s.runUnderLoad("the variable is damaged and restored", "shop.test", 0, func() {
			damage()
			s.requireDiagnostic(s.team.RequireEmptyPlan().Warnings, "Pool was edited by hand", path, cause)
			s.requireDiagnostic(s.platform.Apply().Warnings, "Pool was edited by hand", path, cause, "restores the variable")
		})
		expectNoWarnings(s.t, s.team.RequireEmptyPlan())
		s.platform.RequireEmptyPlan()
	}
}

func (s variablePool) testRoutesExceedOneVariable() {
	var config strings.Builder
	for i := range 30 {
		var random strings.Builder
		for range 150 {
			random.WriteString(rand.Text())
		}
		config.WriteString(s.formatApp(fmt.Sprint("large", i), fmt.Sprintf("request_headers = { X-Random = %q }", random.String())))
	}
	w := s.newRouteWorkspace().Write(config.String())
	result := w.TryRun("apply", "-parallelism=30")
	s.requireDiagnostic(result.Errors, "Change did not become ready", "nomad acl policy apply", pool.FormatChunkPrefix(s.job)+"*")
	s.expectServed("shop")

	s.attachJobPolicy("routes", s.readPolicy("nomad-job-routes.hcl"))
	w.Apply("-parallelism=30")
	s.expectServed("large0", "large29")
	countChunks := func() int {
		chunks, _, err := s.Nomad.Variables().PrefixList(pool.FormatChunkPrefix(s.job), nil)
		fixture.NoError(s.t, err)
		return len(chunks)
	}
	if got := countChunks(); got < 2 || got > 3 {
		s.t.Errorf("got %d chunks, expected 2 or 3", got)
	}
	if w.Destroy("-parallelism=30"); countChunks() != 0 {
		s.t.Errorf("got %d chunks after destroy, expected 0", countChunks())
	}
}

func (s variablePool) testRestoredSnapshot() {
	reader, err := s.Nomad.Operator().Snapshot(nil)
	fixture.NoError(s.t, err)
	snapshot, err := io.ReadAll(reader)
	fixture.NoError(s.t, err)
	// A token that is created after the snapshot would not survive it.
	s.team.Write(s.formatApp("shop") + s.formatApp("later")).Apply()

	s.runUnderLoad("a snapshot is restored", "later.test", 0, func() {
		_, err = s.Nomad.Operator().SnapshotRestore(bytes.NewReader(snapshot), nil)
		fixture.NoError(s.t, err)
		fixture.WaitUntil(s.t, func() error {
			if d, _ := s.team.Plan().Warnings.Find("Not ready on every node"); !strings.Contains(d.Detail, s.locatePoolVariable()) {
				return fmt.Errorf("got the warning %q, expected one that names the variable", d.Detail)
			}
			return nil
		})
		s.requireDiagnostic(s.NewWorkspace().Write(s.formatApp("other")).TryRun("apply").Errors, "Pool's variable is outdated",
			s.locatePoolVariable())
		if got := s.platform.Apply().Changes; !slices.Equal(got, []string{"update ingress_pool.main"}) {
			s.t.Errorf("got the changes %q, expected an update of the pool", got)
		}
	})
	expectNoWarnings(s.t, s.team.RequireEmptyPlan())
}

func (s variablePool) testUnreadableDestination() {
	tokens, _, err := s.Consul.ACL().TokenList(nil)
	fixture.NoError(s.t, err)
	for _, token := range tokens {
		if token.AuthMethod != "" && len(token.ServiceIdentities) == 1 &&
			token.ServiceIdentities[0].ServiceName == s.formatPoolIdentity("main") {
			_, err := s.Consul.ACL().TokenDelete(token.AccessorID, nil)
			fixture.NoError(s.t, err)
		}
	}
	fixture.NoError(s.t, s.RegisterInConsul(s.t.Context(), "hidden", s.startUnregisteredBackend("hidden")))
	result := s.newRouteWorkspace().Write(s.formatHTTPService("hidden", `discovery = "consul"`, shortTimeouts)).TryRun("apply")
	s.requireDiagnostic(result.Errors, "Change did not become ready", `cannot serve service "hidden"`, fmt.Sprint(http.StatusForbidden),
		"The change was rolled back.")
}

func TestAccPool_DirectIsDefaultOnlyForNewPools(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	formatBarePool := func(name string, attributes ...string) string {
		return s.formatResource("ingress_pool", name, fmt.Sprintf("job = %q\nname = %q\nspare_ports = 0", s.job, name), attributes)
	}
	w := s.NewWorkspace().Write(formatBarePool("new") + formatBarePool("old", "direct = false"))
	w.Apply()
	w.Write(formatBarePool("new") + formatBarePool("old")).RequireEmptyPlan()
	for name, expected := range map[string]bool{"new": true, "old": false} {
		if p, err := ingress.LookupPool(s.readJob(), name); err != nil || p.Direct != expected {
			t.Errorf("pool %q: got direct = %t and error %v, expected %t", name, p.Direct, err, expected)
		}
	}
	w.Write(formatBarePool("new")+formatBarePool("old", "consul_tags = {}")).RequireError("Setting needs a direct pool", "plan")
}
