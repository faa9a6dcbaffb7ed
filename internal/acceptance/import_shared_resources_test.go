package acceptance

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// mergeSidecars moves all upstreams of g into the sidecar of its first Consul service and removes the other services.
func mergeSidecars(g *nomad.TaskGroup) {
	first := g.Services[0]
	for _, other := range g.Services[1:] {
		proxy := first.Connect.SidecarService.Proxy
		proxy.Upstreams = append(proxy.Upstreams, other.Connect.SidecarService.Proxy.Upstreams...)
		g.Tasks = slices.DeleteFunc(g.Tasks, func(task *nomad.Task) bool { return task.Kind == "connect-proxy:"+other.Name })
	}
	g.Services = g.Services[:1]
}

func TestAccImport_RoutesShareSidecarUpstream(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := oneNode.Get(t)
	u, names := unmanagedJob{}.startWithBackends(t, c, "api", "grafana")
	api, grafana := names[0], names[1]
	u.editOutOfBand(mergeSidecars)
	w := c.NewWorkspace().Write(u.formatImportBlock(grafana) + u.formatService(grafana))
	w.Apply()

	warnings := w.Write(u.formatService(grafana, formatDestination(api), fmt.Sprint("upstream_port = ", u.servicePorts[grafana]+1))).
		Plan().Warnings
	assertAnyDiagnostic(t, warnings, "Destination already has an upstream", fmt.Sprint("set it to ", u.servicePorts[api]+1))
	for _, port := range []int{u.servicePorts[grafana], fixture.AllocatePort()} {
		w.Write(u.formatService(grafana, formatDestination(api), formatPort(port))).Apply()
		c.RequireReachable(port, api)
		w.RequireEmptyPlan()
	}
	w.Destroy()
	c.RequireReachable(u.servicePorts[api], api)
}

func TestAccImport_QueryReportsOmittedRoutes(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{edits: []string{`entryPoints = ["${name}"]`, `entryPoints = ["api"]`}}.registerJob(t, c)
	w := newQueryWorkspace(t, c).Write(`provider "ingress" {}`)
	fixture.NoError(t, w.WriteFile("all.tfquery.hcl",
		fmt.Sprintf("list \"ingress_service\" \"all\" {\nprovider = ingress\nconfig { job = %q }\n}", u.name)))
	assertAnyDiagnostic(t, w.Run("query", "-json").Warnings, "Some routes are omitted", `"api"`, "routers: api, grafana",
		"several routers share it")
}

func TestAccImport_DestroyDeletesLockVariable(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{namespace: createTestNamespace(t, c)}.registerJob(t, c)
	s := &testJob{Cluster: c, t: t, job: u.name}
	env := "NOMAD_NAMESPACE=" + u.namespace
	firstProxy := c.StartNomadProxy()
	firstWorkspace := c.NewWorkspace(env, "NOMAD_ADDR="+firstProxy.URL).Write(s.formatService("first", 7001))
	firstWorkspace.Apply()

	// The second writer acquires the lock after the first has released it, but before the first deletes the lock
	// variable.
	deleteRequest := s.interceptRequest(firstProxy, func(r *http.Request) bool { return r.Method == http.MethodDelete })
	secondProxy := c.StartNomadProxy()
	secondWorkspace := c.NewWorkspace(env, "NOMAD_ADDR="+secondProxy.URL).Write(s.formatService("second", 7002))
	lockRequest := s.interceptRequest(secondProxy, func(r *http.Request) bool { return r.URL.Query().Has("lock-acquire") })
	apply := secondWorkspace.Start("apply")
	lockRequest.waitForRequest(apply)
	destroy := firstWorkspace.Start("destroy")
	deleteRequest.waitForRequest(destroy)
	registerRequest := s.interceptRequest(secondProxy, isJobRegistration)
	lockRequest.release()
	registerRequest.waitForRequest(apply)
	deleteRequest.release()
	fixture.NoError(t, destroy.Wait().Err)
	if variables, _, err := c.Nomad.Variables().List(&nomad.QueryOptions{Namespace: u.namespace}); err != nil || len(variables) != 1 {
		t.Fatalf("got variables %v (error %v), expected only the second writer's lock", variables, err)
	}
	registerRequest.release()
	fixture.NoError(t, apply.Wait().Err)

	secondWorkspace.Destroy()
	_, _, err := c.Nomad.Jobs().Deregister(u.name, false, &nomad.WriteOptions{Namespace: u.namespace})
	fixture.NoError(t, err)
	fixture.WaitUntil(t, func() error {
		_, err := c.Nomad.Namespaces().Delete(u.namespace, nil)
		return err
	})
}
