package plugin_test

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/plugintest"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"

	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules/rulestest"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A taggedPool is a task with the static configuration and the routes that the provider renders. Its tags have a prefix of
// their own, since the tests share a catalog. Its TCP port is the entrypoint "db".
type taggedPool struct {
	*task
	pool                   traefik.Pool
	prefix                 string
	health, dashboard, own string
}

// ownPort is the one of the pool's ports that is for a service.
const ownPort = 7001

func newTaggedPool(k *task) *taggedPool {
	p := &taggedPool{task: k, prefix: fixture.UniqueName("tag"), health: findFreeAddress(k.t), dashboard: findFreeAddress(k.t),
		own: findFreeAddress(k.t)}
	p.pool = traefik.Pool{
		Direct: true, AdminPort: 1, HTTPPort: 2, HTTPSPort: 3, HealthPort: 4, DashboardPort: 5, PublicHTTPSPort: 443,
		Ports: []int{7000, ownPort},
		ConsulTags: &traefik.Catalog{Prefix: p.prefix,
			DefaultRule: "Host(`{{ .Name }}.test`)"}, NomadTags: &traefik.Catalog{Prefix: p.prefix},
		EntryPointNames: map[string]string{traefik.HTTPEntryPoint: "web", traefik.HTTPSEntryPoint: "websecure",
			traefik.EntryPoint(7000): "db"},
	}
	return p
}

// startPool renders the static configuration as Nomad would, and starts Traefik.
func (p *taggedPool) startPool() {
	env := map[string]string{}
	for label, address := range map[string]string{
		traefik.AdminEntryPoint: p.admin, traefik.HTTPEntryPoint: p.web, traefik.HTTPSEntryPoint: p.websecure,
		traefik.HealthEntryPoint:    p.health,
		traefik.DashboardEntryPoint: p.dashboard, traefik.EntryPoint(7000): p.tcp, traefik.EntryPoint(ownPort): p.own,
	} {
		env["NOMAD_ADDR_"+label] = address
	}
	p.WriteStatic(p.pool.RenderStatic(traefik.Task{
		Variable: p.variablePath(), DynamicConfig: p.dynamicConfigPath(), Identity: "pool", Secrets: "/proc/self/cwd/secrets",
	}), env)
	p.Start()
}

func (p *taggedPool) publish(routes ...traefik.Route) { p.publishRoutes(p.pool.RenderRoutes(routes)) }

func (p *taggedPool) waitForPing() {
	p.t.Helper()
	p.waitForPrefix("/ping", p.getPing, "200")
}

// startApp starts an app that responds with id. Its tags are given without the prefix.
func (p *taggedPool) startApp(id string, tags ...string) *instance {
	return p.startInstance(p.prefix+"-"+id, id, p.formatTags(tags...)...)
}

func (p *taggedPool) formatTags(tags ...string) []string {
	all := []string{p.prefix + ".enable=true"}
	for _, tag := range tags {
		all = append(all, p.prefix+"."+tag)
	}
	return all
}

// newRoute returns a route to an app.
func (p *taggedPool) newRoute(name, app, host, prefix string) traefik.Route {
	return traefik.Route{
		Name: name, Destination: jobspec.Destination{Name: p.prefix + "-" +
			app}, Backend: traefik.Backend{Discovery: protocol.Consul}, Protocol: traefik.HTTP,
		Web: traefik.Web{Hosts: []string{host}, PathPrefix: prefix},
	}
}

// getURL returns the status and the body of the response to a URL, from the shared port of its scheme.
func (p *taggedPool) getURL(url string) string {
	address := p.web
	if strings.HasPrefix(url, "https:") {
		address = p.websecure
	}
	client := &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
			DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, address)
			},
		},
	}
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, url, nil)
	fixture.NoError(p.t, err)
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body), cmp.Or[any](err, ""))
}

func (p *taggedPool) expectResponses(responses map[string]string) {
	p.t.Helper()
	for url, expected := range responses {
		if got := p.getURL(url); !strings.HasPrefix(got, expected) {
			p.t.Errorf("%s returns %q, expected %q", url, got, expected)
		}
	}
}

func (p *taggedPool) waitForURL(url, expected string) {
	p.t.Helper()
	p.waitForPrefix(url, func() string { return p.getURL(url) }, expected)
}

// listProtectedAdminTags returns the tags of an app whose /admin requires a password.
func listProtectedAdminTags(host string) []string {
	return []string{
		"http.routers.shop.rule=Host(`" + host + "`) || Host(`a-long-name-that-makes-a-long-rule.test`)",
		"http.routers.admin.rule=Host(`" + host + "`) && PathPrefix(`/admin`)", "http.routers.admin.priority=500",
		"http.routers.admin.middlewares=login", "http.middlewares.login.basicauth.users=alice:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=",
	}
}

func TestOwnership_ServicesOwnTheirHosts(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p := newTaggedPool(k)
		p.startApp("shop", listProtectedAdminTags("shop.test")...)
		p.startInstance(p.prefix+"-service", "service")
		p.startInstance(p.prefix+"-any", "any")
		p.startApp("bold", "http.routers.bold.rule=Host(`bold.test`) && PathPrefix(`/api`) || PathPrefix(`/login`)",
			"http.routers.bold.priority=9223372036854774807")
		p.startApp("low", "http.routers.low.rule=Host(`low.test`)", "http.routers.low.priority=-9000000000")
		p.startApp("named", "http.routers.named.rule=Host(`named.wild.test`)",
			"http.routers.some.rule=HostRegexp(`^pr-[0-9]+\\.wild\\.test$`)")
		p.startApp("old", "http.routers.old.rule=Host(`a.test`, `db.test`) && PathPrefix(`/v{n:[0-9]+}/`)",
			"http.routers.old.ruleSyntax=v2")
		p.startApp("queue", "http.routers.queue.rule=Host(`mq.test`)", "http.routers.public.rule=Host(`closed.test`)")
		p.startApp("broken", "http.routers.broken.rule=Host(`other.test`) && PathPrefix(`/admin`)",
			"http.routers.broken.middlewares=missing@file")
		p.startApp("plain")

		shop, db := p.newRoute("shop", "service", "shop.test", "/"), p.newRoute("db", "service", "db.test", "/")
		shop.ExcludedPathPrefixes = []string{"/admin"}
		db.Protocol = traefik.TCP
		private, closed := p.newRoute("private", "service", "mq.test", "/private"), p.newRoute("closed", "service", "closed.test", "/")
		private.AllowedCIDRs, closed.AllowedCIDRs = []string{"192.0.2.0/24"}, []string{"192.0.2.0/24"}
		closed.ExcludedPathPrefixes = []string{"/public"}
		inner := p.newRoute("inner", "service", "closed.test", "/public/inner")
		inner.AllowedCIDRs = closed.AllowedCIDRs
		p.useConsulTLS()
		p.publish(shop, db, private, closed, inner, p.newRoute("bold", "service", "bold.test", "/"),
			p.newRoute("wild", "service", "*.wild.test", "/"), p.newRoute("wild-api", "service", "*.wild.test", "/api"), p.newRoute("any",
				"any", "*", "/"))
		p.startPool()
		p.waitUntilLoaded()
		p.waitForPing()
		p.expectResponses(map[string]string{
			"https://shop.test/": "200 service", "https://shop.test/admin/x": "401", "https://shop.test/admin;x": "401",
			"http://shop.test/": "301", "http://shop.test/admin": "401", "https://a-long-name-that-makes-a-long-rule.test/": "200 shop",
			"https://bold.test/api": "200 service", "https://bold.test/login": "200 service", "https://nobody.test/login": "200 bold",
			"https://db.test/v2/x": "200 service", "https://a.test/v2/x": "200 old", "http://db.test/v2/x": "200 old",
			"https://named.wild.test/api": "200 named", "http://named.wild.test/": "200 named", "https://pr-7.wild.test/": "200 service",
			"https://other.wild.test/login": "200 service", "http://other.wild.test/": "301",
			"https://mq.test/": "200 queue", "https://mq.test/queues/%2F/jobs": "200 queue",
			"https://mq.test/private": "403", "https://mq.test/PRIVATE": "403", "https://mq.test/private;x": "403",
			"https://mq.test/x/..;/private": "403", "http://mq.test/PRIVATE": "301",
			"https://closed.test/": "403", "https://closed.test/public/x": "200 queue", "https://closed.test/public/..;/secret": "403",
			"https://closed.test/public/..%2Fsecret": "403", "https://closed.test/public/inner": "403",
			"https://closed.test/public/INNER": "403",
			"https://other.test/admin":         "404", "https://low.test/": "200 low", "https://nobody.test/": "200 any",
			"http://nobody.test/":                  "301",
			"https://" + p.prefix + "-plain.test/": "200 plain", "http://" + p.prefix + "-plain.test/": "200 plain",
		})

		late := p.startApp("late", "http.routers.late.rule=Host(`late.wild.test`)")
		p.waitForURL("https://late.wild.test/", "200 late")
		late.deregister()
		p.waitForURL("https://late.wild.test/", "200 service")
		if log := p.ReadFile(plugintest.LogFile); strings.Contains(log, "panic") || strings.Contains(log, "cannot") {
			t.Error("the plugin logged a failure")
		}
	})
}

func TestOwnership_TaggedPasswordOutlastsAppAndControlPlane(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p := newTaggedPool(k)
		app := p.startApp("shop", slices.Concat(listProtectedAdminTags("shop.test"), []string{
			"http.routers.wild.rule=Host(`shop.wild.test`)", "http.routers.wild.middlewares=login",
		})...)
		p.startApp("wiki", "http.routers.wiki.rule=Host(`wiki.test`)")
		shop := p.newRoute("shop", "shop", "shop.test", "/")
		shop.ExcludedPathPrefixes = []string{"/admin"}
		p.publish(shop, p.newRoute("wild", "shop", "*.wild.test", "/"))
		waitWithoutBypass := func(expected string) {
			t.Helper()
			p.waitForPrefix("/admin", func() string {
				excluded, named := p.getURL("https://shop.test/admin"), p.getURL("https://shop.wild.test/")
				if strings.HasPrefix(excluded, "200") || strings.HasPrefix(named, "200") {
					t.Fatalf("a request bypassed the password: %s, %s", excluded, named)
				}
				return excluded
			}, expected)
		}
		p.startPool()
		waitWithoutBypass("401")
		p.waitForPing()

		app.setHealth(consul.HealthCritical)
		waitWithoutBypass("404")
		p.waitForURL("https://shop.test/", "503")
		app.deregister()
		time.Sleep(time.Second) // The plugin reads a list of services without the app.
		app.setHealth(consul.HealthPassing)
		waitWithoutBypass("401")
		p.waitForURL("https://shop.test/", "200 shop")

		p.Kill()
		p.injectFault(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
		p.startPool()
		p.waitForURL("https://shop.test/", "200 shop")
		p.expectResponses(map[string]string{
			"https://shop.test/admin": "404", "https://shop.wild.test/": "404", "https://other.wild.test/": "200 shop",
			"https://wiki.test/": "404",
		})
		if ping, alive := p.get(p.health, "health", "/ping"), p.get(p.admin, "admin", protocol.AlivePath); ping[:3] != "404" ||
			alive[:3] != "200" {
			t.Errorf("before the catalogs have answered, /ping returns %q and the liveness path %.3q", ping, alive)
		}
		p.injectFault(nil)
		waitWithoutBypass("401")
		p.waitForPing()
		p.waitForURL("https://wiki.test/", "200 wiki")

		app.entry.Service.Tags = nil
		app.setHealth(consul.HealthPassing)
		p.waitForURL("https://shop.wild.test/", "200 shop")
		p.waitForURL("https://shop.test/admin", "404")
	})
}

func TestOwnership_WildcardWaitsForEveryCatalog(t *testing.T) {
	runOnEachTraefik(t, func(_ *testing.T, k *task) {
		p := newTaggedPool(k)
		p.startInstance(p.prefix+"-service", "service")
		p.publish(p.newRoute("wild", "service", "*.wild.test", "/"), p.newRoute("exact", "service", "exact.test", "/"))
		p.injectFault(abortPathPrefix("/v1/services"))
		p.startPool()
		p.waitForURL("https://exact.test/", "200 service")
		p.expectResponses(map[string]string{"https://a.wild.test/": "503"})
		p.injectFault(nil)
		p.waitForURL("https://a.wild.test/", "200 service")
	})
}

// The delay and the memory are logged, since a shared machine makes a limit on either unreliable.
func TestTagLimits_WorstAllowedInputIsServed(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	p := newTaggedPool(newTask(t, controlPlane.Get(t), program.Traefik))
	instances := []*instance{p.startInstance(p.prefix+"-service", "blue"), p.startInstance(p.prefix+"-service", "green")}
	routes := []traefik.Route{p.newRoute("shop", "service", "shop.test", "/")}
	for index := range 20 {
		routes = append(routes, p.newRoute(fmt.Sprint("wild", index), "service", "*.wild.test", fmt.Sprint("/p", index)))
	}
	p.publish(routes...)
	p.startPool()
	p.waitForPing()
	for name, tags := range rulestest.WorstAllowedTags() {
		app := p.startApp(name, append(tags, "http.routers.0.rule=Host(`"+name+".test`)")...)
		var longest time.Duration
		for round := range 6 { // The first round overlaps the parsing of the tags.
			serving, stopped := instances[round%2], instances[(round+1)%2]
			serving.setHealth(consul.HealthPassing)
			stopped.setHealth(consul.HealthCritical)
			longest = max(longest, p.waitForPrefix("the change", func() string {
				return p.getURL("https://shop.test/") + p.getURL("https://shop.test/")
			}, strings.Repeat("200 "+serving.entry.Service.ID+" HTTP/1.1", 2)))
		}
		p.waitForURL("https://"+name+".test/", "200 "+name)
		_, resident, _ := strings.Cut(p.get(p.admin, "admin", "/metrics"), "\nprocess_resident_memory_bytes ")
		t.Logf("%s: an instance change took at maxCount %s, and Traefik uses %s bytes", name, longest.Round(time.Millisecond),
			strings.Fields(resident)[0])
		app.deregister()
	}
}

func TestTags_CannotUseInternalEntryPointsOrServices(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p := newTaggedPool(k)
		p.pool.ConsulTags.ExposedByDefault = true
		p.pool.ConsulTags.Constraints = "Tag(`" + p.prefix + ".enable=true`) || Tag(`" + p.prefix[1:] + "`)"
		p.startInstance(p.prefix+"-service", "service")
		p.startApp("greedy",
			"http.routers.greedy.rule=PathPrefix(`/`)", "http.routers.greedy.priority=9223372036854774807",
			"http.routers.greedy.entryPoints=ingress_admin,ingress_health, ingress_dashboard,port_7001",
			"tcp.routers.all.rule=HostSNI(`*`)", "tcp.routers.web.rule=HostSNI(`*`)",
			"tcp.routers.web.entrypoints=web,ingress_admin,port_7001",
			"tcp.routers.tls.rule=HostSNIRegexp(`.+`)", "tcp.routers.tls.tls.passthrough=true", "tcp.routers.tls.entrypoints=websecure",
			"tls.stores.default.defaultGeneratedCert.resolver=le")
		p.startApp("api", "http.routers.api.rule=Host(`api.test`)", "http.routers.api.service=api@internal",
			"http.routers.own.rule=Host(`own.test`)", "http.routers.own.service=shop@plugin-ingress")
		p.startApp("alias", "http.routers.alias@internal.rule=Host(`alias.test`)", "http.routers.alias@internal.service=api")
		p.startApp("db", "tcp.routers.db.rule=HostSNI(`*`)", "tcp.routers.db.entrypoints=db",
			"tcp.routers.sni.rule=HostSNI(`sni.wild.test`)", "tcp.routers.sni.tls=true")
		p.startApp("acme", "http.routers.acme.rule=Host(`acme.test`)", "http.routers.acme.tls.certresolver=le")
		p.startInstance(p.prefix+"-exposed", "exposed", p.prefix[1:])
		p.startInstance(p.prefix+"-metrics", "metrics", p.prefix[1:], "traefik.enable=false")
		meshed := p.startMeshInstance(p.prefix+"-mesh", p.prefix+"-mesh", "mesh")
		meshed.entry.Service.Tags = p.formatTags("consulcatalog.connect=true")
		meshed.setHealth(consul.HealthPassing)

		plain, own := p.newRoute("plain", "service", "plain.test", "/"), p.newRoute("own", "service", "", "/only")
		plain.TLS, own.Hosts, own.Port = traefik.NoTLS, nil, ownPort
		p.pool.LogLevel = "DEBUG"
		p.publish(p.newRoute("shop", "service", "shop.test", "/"), p.newRoute("wild", "service", "*.wild.test", "/"), plain, own)
		p.startPool()
		p.waitForPing()
		p.expectResponses(map[string]string{
			"https://shop.test/": "200 service", "https://a.wild.test/": "200 service", "http://plain.test/": "200 service",
			"https://sni.wild.test/":      "200 db",
			"http://api.test/api/rawdata": "404", "http://alias.test/api/rawdata": "404", "http://own.test/": "404",
			"https://acme.test/":                    "200 acme",
			"http://" + p.prefix + "-exposed.test/": "200 exposed", "http://" + p.prefix + "-metrics.test/": "404",
			"http://" + p.prefix + "-greedy.test/": "404", "http://" + p.prefix + "-mesh.test/": "200 mesh",
		})
		for _, address := range []string{p.admin, p.health, p.dashboard, p.own} {
			for _, host := range []string{"any.test", p.prefix + "-exposed.test"} {
				if got := p.get(address, host, "/x"); !strings.HasPrefix(got, "404") {
					t.Errorf("%s at %s returns %q", host, address, got)
				}
			}
		}
		if own, db := p.get(p.own, "any", "/only"), p.get(p.tcp, "any", "/"); !strings.HasPrefix(own, "200 service") ||
			!strings.HasPrefix(db, "200 db") {
			t.Errorf("the service's port returns %q, and the tags' %q", own, db)
		}
		public := p.ReadFile(plugintest.LogFile) + p.get(p.dashboard, "any", "/api/rawdata") + p.readDirectory("local")
		for _, secret := range []string{p.cluster.Security.ConsulToken, p.cluster.Security.NomadToken, "PRIVATE KEY-----\\n"} {
			if strings.Contains(public, secret) {
				t.Error("a token or a key is in the log, the dashboard or the local directory")
			}
		}
	})
}

func TestTags_NoDefaultEntryPointWithoutSharedPorts(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p := newTaggedPool(k)
		p.pool.HTTPPort, p.pool.HTTPSPort, p.pool.EntryPointNames = 0, 0, map[string]string{traefik.EntryPoint(7000): "db"}
		p.startApp("plain")
		p.startApp("named", "http.routers.named.rule=Host(`named.test`)", "http.routers.named.entrypoints=db")
		p.publish()
		p.startPool()
		p.waitForPing()
		for _, address := range []string{p.admin, p.health, p.dashboard, p.own, p.tcp} {
			if got := p.get(address, p.prefix+"-plain.test", "/x"); !strings.HasPrefix(got, "404") {
				t.Errorf("%s returns %q", address, got)
			}
		}
		if got := p.get(p.tcp, "named.test", "/"); !strings.HasPrefix(got, "200 named") {
			t.Errorf("the named port returns %q", got)
		}
	})
}

func TestTags_DeregisteredInstanceWithoutCheckGetsNoRequests(t *testing.T) {
	t.Parallel()
	p := newTaggedPool(newTask(t, fixture.Start(t, testenv.Options{}), program.Traefik)) // No other test changes this catalog.
	var instances []*instance
	for _, id := range []string{"first", "second"} {
		i := p.newInstance("app", id, p.formatTags())
		i.server.Start()
		_, err := p.cluster.Consul.Catalog().Register(&i.entry, nil)
		fixture.NoError(t, err)
		instances = append(instances, i)
	}
	p.publish()
	p.startPool()
	p.waitUntilLoaded()
	p.waitForURL("http://app.test/", "200 first")
	instances[0].deregister()
	p.waitForStableResponse("app.test", "200 second")
}
