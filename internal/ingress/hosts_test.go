package ingress

import (
	"fmt"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// newHTTPApp returns an HTTP service in the pool "main".
func newHTTPApp(name, host, prefix string) Service {
	s := newTCPService(name, 0).withPool("main")
	s.Protocol, s.Web = traefik.HTTP, traefik.Web{Hosts: []string{host}, PathPrefix: prefix}
	return s
}

// newJobWithApps returns a job with services and the pools "main" and "other", each with HTTP and HTTPS ports.
func newJobWithApps(t testingT, services ...Service) *jobspec.Job {
	t.Helper()
	job := evaluateEdit(t, newTestJob(t, newBuiltinProxySettings()),
		CreatePool("one", pool.Spec{Name: "main", HTTPPort: 80, HTTPSPort: 443})).FinalJob()
	job = evaluateEdit(t, job, CreatePool("two", pool.Spec{Name: "other", HTTPPort: 8080, HTTPSPort: 8443})).FinalJob()
	return mustAddServices(t, job, services...)
}

func TestHostClaim_ScopedToPool(t *testing.T) {
	job := newJobWithApps(t, newHTTPApp("shop", "shop.test", ""), newHTTPApp("api", "shop.test", "/api"),
		newHTTPApp("twin", "shop.test", "").withPool("other"))
	_, _, err := AddService(job, newHTTPApp("late", "SHOP.test", "/"))
	assertEqual(t, "the holder", requireErrorAs[*claim.ConflictError](t, err).Service, "shop")
	_, err = tryEditService(t, job, "api", func(s *Service) { s.Web.PathPrefix = "" })
	assertEqual(t, "the holder", requireErrorAs[*claim.ConflictError](t, err).Service, "shop")
	_, err = tryEditService(t, job, "shop", func(s *Service) { s.Pool, s.Group = "other", "" })
	assertEqual(t, "the holder", requireErrorAs[*claim.ConflictError](t, err).Service, "twin")
	assertEqual(t, "the names", listServiceNames(t, mustEditService(t, job, "shop", func(s *Service) { s.Name = "store" })),
		[]string{"api", "store", "twin"})
}

func TestHostClaim_ReservedUntilChangeIsReady(t *testing.T) {
	for name, desired := range map[string]Service{
		"a new host": newHTTPApp("shop", "b.test", ""), "a move": newHTTPApp("shop", "a.test", "").withPool("other"),
	} {
		t.Run(name, func(t *testing.T) {
			job := newJobWithApps(t, newHTTPApp("shop", "a.test", ""))
			current := mustLookup(t, job, "shop")
			c := evaluateEdit(t, job, UpdateService(current.Key(), desired))
			assertEqual(t, "the precondition count of the last write", len(c.Writes[1].Preconditions), 1)
			_, _, err := AddService(c.Writes[0].Job, newHTTPApp("late", "a.test", ""))
			assertEqual(t, "the holder", requireErrorAs[*claim.ConflictError](t, err).Service, "shop")
			assertEqual(t, "the service after a rollback", mustLookup(t, evaluateEdit(t, c.Writes[0].Job, c.Rollback).FinalJob(), "shop"),
				current)
			mustAddServices(t, c.FinalJob(), newHTTPApp("late", "a.test", ""))
		})
	}
}

func TestChange_TrafficShifts(t *testing.T) {
	admin, plain := newHTTPApp("admin", "www.shop.test", "/admin"), newHTTPApp("plain", "api.shop.test", "/plain")
	admin.Destination.Name, admin.Web.RateLimit = "shop", 1
	plain.Web.TLS = traefik.NoTLS
	job := newJobWithApps(t, newHTTPApp("shop", "*.shop.test", ""), admin)
	key, renamed := mustLookup(t, job, "admin").Key(), admin
	renamed.Name = "staff"

	const exposed = "main www.shop.test/admin: admin to shop, outgoing: true, weakens access control: true"
	for name, tc := range map[string]struct {
		edit     Edit
		expected []string
	}{
		"a new host": {CreateService(newHTTPApp("blog", "blog.test", "")), nil},
		"a rename":   {UpdateService(key, renamed), nil},
		"a removal":  {RemoveService(key), []string{exposed}},
		"a move":     {UpdateService(key, admin.withPool("other")), []string{exposed}},
		"a longer claim": {
			CreateService(newHTTPApp("users", "www.shop.test", "/admin/users")), []string{
				"main www.shop.test/admin/users: admin to users, outgoing: false, weakens access control: false",
			},
		},
		"another tls": {CreateService(plain), []string{
			"main api.shop.test/: shop to , outgoing: false, weakens access control: false",
			"main api.shop.test/plain: shop to plain, outgoing: false, weakens access control: false",
		}},
	} {
		var got []string
		for _, h := range evaluateEdit(t, job, tc.edit).TrafficShifts {
			got = append(got, fmt.Sprintf("%s %s%s: %s to %s, outgoing: %t, weakens access control: %t", h.Pool, h.Host, h.PathPrefix,
				h.From.Name, h.To.Name, h.IsOutgoing, h.WeakensAccessControl))
		}
		assertEqual(t, name, got, tc.expected)
	}
}

func TestService_URL(t *testing.T) {
	plain := newHTTPApp("plain", "plain.test", "")
	tcpApp := newHTTPApp("opaque", "opaque.test", "")
	mixed := newHTTPApp("mixed", "*.mixed.test", "")
	plain.Web.TLS = traefik.NoTLS
	tcpApp.Protocol = traefik.TCP
	mixed.Web.Hosts = append(mixed.Web.Hosts, "Mixed.Test")
	job := newJobWithApps(t, plain, tcpApp, mixed, newHTTPApp("any", "*.test", ""), newHTTPApp("api", "a.test", "/api/").withPool("other"),
		newTCPService("db", 5432))
	for name, expected := range map[string]string{
		"plain": "http://plain.test", "mixed": "https://mixed.test", "api": "https://a.test:8443/api", "opaque": "", "any": "", "db": "",
	} {
		assertEqual(t, "the URL of "+name, mustLookup(t, job, name).URL(), expected)
	}
}
