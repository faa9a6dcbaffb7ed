package ingress

import (
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func (s Service) withHostNetwork(network string) Service {
	s.HostNetwork = network
	return s
}

func TestPortConflict_ScopedToHostNetwork(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("a", 443).withHostNetwork("public"),
		newTCPService("b", 443).withHostNetwork("private").withGroup("a"), newTCPService("c", 443))
	job, err := tryAddPool(t, job, 443, "storage")
	requireNoError(t, err)
	job = registerJob(t, job)
	for network, holder := range map[string]string{"private": `service "b"`, "storage": `pool "main"`, "": `service "c"`} {
		_, err := tryEditService(t, job, "a", func(s *Service) { s.HostNetwork = network })
		assertEqual(t, "the holder on "+network, requireErrorAs[*claim.ConflictError](t, err).Holder, holder)
	}

	p, err := LookupPool(job, "main")
	requireNoError(t, err)
	p.HostNetwork = "public"
	_, err = UpdatePool(p.InstanceID, p.Spec)(job, Attempt{})
	assertEqual(t, "the holder for a pool update", requireErrorAs[*claim.ConflictError](t, err).Holder, `service "a"`)

	hostNetworkJob := runUnmanagedJob(t, "host-flags", `ports = ["http", "db"]`, `network_mode = "host"`)
	_, _, err = AddService(hostNetworkJob, newTCPService("web", 80).withHostNetwork("private"))
	assertEqual(t, "with a host-networked Traefik", requireErrorAs[*claim.ConflictError](t, err).Port, 80)
}

func TestBuiltinProxy_RejectsPeerDestination(t *testing.T) {
	t.Parallel()
	peered := newTCPService("db", 5432)
	peered.Destination.Peer = "far"
	pooled := peered
	pooled.Pool = "main"
	assertRejected := func(description string, edit Edit, job *jobspec.Job) {
		_, err := edit(job, Attempt{})
		assertEqual(t, description, requireErrorAs[*PeerError](t, err).Destination, peered.Destination)
	}

	withBuiltin, err := tryAddPool(t, newTestJob(t, newBuiltinProxySettings()), 5432, "")
	requireNoError(t, err)
	withEnvoy, err := tryAddPool(t, newTestJob(t, group.DefaultSettings()), 5432, "")
	requireNoError(t, err)
	assertRejected("in a group", CreateService(peered), newTestJob(t, newBuiltinProxySettings()))
	assertRejected("in a pool", CreateService(pooled), withBuiltin)
	assertRejected("by an update", UpdateService(peered.Key(), peered), newTestJob(t, newBuiltinProxySettings(), newTCPService("db", 5432)))
	for _, job := range []*jobspec.Job{newTestJob(t, group.DefaultSettings(), peered), mustAddServices(t, withEnvoy, pooled)} {
		assertRejected("by a change of proxy", UpdateJob(group.GetJobInstanceID(job), newBuiltinProxySettings()), job)
	}

	// An existing job may already contain such a service. It gets a warning, and other changes to it are allowed.
	job := mustEditService(t, newTestJob(t, newBuiltinProxySettings(), peered), "db", func(s *Service) { s.Group = "other" })
	assertEqual(t, "at refresh", requireErrorAs[*PeerError](t, CheckServing(job, mustLookup(t, job, "db"))).Destination, peered.Destination)
}

func TestUpstream_SetsLocalBindAddress(t *testing.T) {
	t.Parallel()
	pooled := newTCPService("web", 80)
	pooled.Pool = "main"
	job, err := tryAddPool(t, newTestJob(t, group.DefaultSettings(), newTCPService("db", 5432)), 80, "")
	requireNoError(t, err)
	for _, g := range registerJob(t, mustAddServices(t, job, pooled)).TaskGroups[1:] {
		assertEqual(t, *g.Name, jobspec.ListUpstreams(jobspec.FindFirst(g.Services, jobspec.HasSidecar))[0].LocalBindAddress, "127.0.0.1")
	}
}
