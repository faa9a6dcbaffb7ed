package acceptance

import (
	"net/http"
	"slices"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// newSidecarRegistration returns a sidecar proxy registration, which adds the named service to the mesh without a
// process.
func newSidecarRegistration(name string) *consul.AgentService {
	return &consul.AgentService{
		Kind: consul.ServiceKindConnectProxy, ID: fixture.UniqueName(name), Service: name + "-sidecar-proxy", Port: 21000,
		Proxy: &consul.AgentServiceConnectProxyConfig{DestinationServiceName: name},
	}
}

// registerOnNewNode registers service on a new catalog node, with one health check per entry of statuses, and
// deregisters the node when the test ends.
func registerOnNewNode(t *testing.T, c *fixture.Cluster, service *consul.AgentService, statuses ...string) {
	t.Helper()
	r := &consul.CatalogRegistration{Node: fixture.UniqueName("machine"), Address: "127.0.0.1", Service: service}
	for _, status := range statuses {
		r.Checks = append(r.Checks, &consul.HealthCheck{CheckID: fixture.UniqueName("check"), Name: status, Status: status,
			ServiceID: service.ID})
	}
	_, err := c.Consul.Catalog().Register(r, nil)
	fixture.NoError(t, err)
	t.Cleanup(func() { _, _ = c.Consul.Catalog().Deregister(&consul.CatalogDeregistration{Node: r.Node}, nil) })
}

// registerMeshService registers a healthy mesh service with a unique name that starts with prefix, and returns the
// name.
func (s *testJob) registerMeshService(prefix string) string {
	name := fixture.UniqueName(prefix)
	registerOnNewNode(s.t, s.Cluster, newSidecarRegistration(name), consul.HealthPassing)
	return name
}

func (s *testJob) setConfigEntries(entries ...consul.ConfigEntry) {
	s.t.Helper()
	for _, entry := range entries {
		_, _, err := s.Consul.ConfigEntries().Set(entry, nil)
		fixture.NoError(s.t, err)
	}
}

func newIntentionsEntry(name string, sources ...*consul.SourceIntention) consul.ConfigEntry {
	return &consul.ServiceIntentionsConfigEntry{Kind: consul.ServiceIntentions, Name: name, Sources: sources}
}

func newAllowedSource(source string) *consul.SourceIntention {
	return &consul.SourceIntention{Name: source, Action: consul.IntentionActionAllow}
}

func (s *testJob) startConsulProxy() *testenv.Proxy {
	s.t.Helper()
	p, err := s.NewProxy(s.ConsulServer.URL())
	fixture.NoError(s.t, err)
	s.t.Cleanup(p.Close)
	return p
}

// assertWarnings fails the test unless the warnings of result have exactly the given summaries, in any order. It
// returns the warnings.
func (s *testJob) assertWarnings(result tf.Result, summaries ...string) tf.Diagnostics {
	s.t.Helper()
	var got []string
	for _, d := range result.Warnings {
		got = append(got, d.Summary)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(summaries))) {
		s.t.Errorf("expected the warnings %q, got:\n%s", summaries, result.Warnings)
	}
	return result.Warnings
}

// filterByService returns the diagnostics whose address is ingress_service.<label>.
func filterByService(label string, diagnostics tf.Diagnostics) tf.Diagnostics {
	return slices.DeleteFunc(slices.Clone(diagnostics), func(d tf.Diagnostic) bool { return d.Address != "ingress_service."+label })
}

// listedHealth holds the health attributes of one service in the ingress_services data source.
type listedHealth struct {
	ReadyNodes       *int  `json:"ready_nodes"`
	HealthyInstances *int  `json:"healthy_instances"`
	Allowed          *bool `json:"allowed"`
}

// readListedHealth reads the ingress_services data source in a new workspace and returns the health by service name.
func (s *testJob) readListedHealth(env ...string) map[string]listedHealth {
	s.t.Helper()
	w := s.NewWorkspace(env...).Write(`data "ingress_services" "all" { job = %q }
		output "services" { value = data.ingress_services.all.services }`, s.job)
	w.Apply()
	return fixture.GetOutput[map[string]listedHealth](w, "services")
}

// newForbiddenFault returns a fault that responds with status 403 to the requests selected by match.
func newForbiddenFault(match func(*http.Request) bool) testenv.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if match(r) {
			http.Error(w, "Permission denied", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}
