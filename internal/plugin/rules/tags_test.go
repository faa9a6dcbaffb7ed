package rules_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules/rulestest"
)

// TestMain fixes rapid's seed, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var (
	catalog     = rules.Catalog{Provider: rules.NomadProvider, Prefix: "t"}
	entryPoints = rules.EntryPoints{HTTP: "web", HTTPS: "websecure", External: []string{"db"}}
)

// renderTags takes and returns tags without the prefix. It also returns the app's rejections.
func renderTags(settings rules.Settings, tags ...string) (rendered []string, rejections string) {
	var prefixed []string
	for _, tag := range tags {
		prefixed = append(prefixed, "t."+tag)
	}
	settings.EntryPoints = entryPoints
	app := catalog.ParseApp("app", prefixed, entryPoints)
	policy := rules.NewPolicy(settings, rules.File{}, []rules.App{app})
	for _, tag := range policy.RenderTags(app) {
		rendered = append(rendered, strings.TrimPrefix(tag, "t."))
	}
	return rendered, strings.Join(policy.ApplyLimits(app).Rejections, "; ")
}

func TestRenderTags(t *testing.T) {
	const http, tcp, shared = "http.routers.a.", "tcp.routers.a.", "entrypoints=web,websecure"
	const login, redirect = "http.middlewares.l.basicauth.users=u:p", "http.middlewares.r.redirectscheme.scheme=https"
	reserved := rules.Settings{ReservedHosts: map[string]string{"db.x": rules.TCPService, "pay.y": "mtls@file", "*.z": "default"}}
	for name, test := range map[string]struct {
		settings       rules.Settings
		tags, expected []string
		rejection      string
	}{
		"no router":    {tags: []string{"enable=true"}, expected: []string{"enable=true"}},
		"shared ports": {tags: []string{http + "tls=true"}, expected: []string{http + "tls=true", http + shared}},
		"letter case":  {tags: []string{"HTTP.Routers.A.entryPointſ= db , web"}, expected: []string{"http.routers.A.entrypoints=db,web"}},
		"service's port": {
			tags: []string{http + "entrypoints=web,port_1"}, expected: []string{http +
				"entrypoints=ingress_refused_port_1,web"}, rejection: "names port_1",
		},
		"empty entrypoints": {
			tags: []string{tcp + "entrypoints=,"}, expected: []string{tcp +
				"entrypoints=ingress_refused_default"}, rejection: "names no entrypoint",
		},
		"TCP on the HTTP port": {
			tags: []string{tcp + "entrypoints=web"}, expected: []string{tcp +
				"entrypoints=ingress_refused_web"}, rejection: "may not use web",
		},
		"TCP by name": {
			tags:     []string{tcp + "rule=!(!HostSNI(`a`,`b`) || ALPN(`x`))"},
			expected: []string{tcp + "rule=!(!HostSNI(`a`,`b`) || ALPN(`x`))", tcp + "entrypoints=websecure"},
		},
		"TCP for other names too": {
			tags:      []string{tcp + "rule=HostSNI(`a`) || !HostSNI(`a`)"},
			expected:  []string{tcp + "rule=HostSNI(`a`) || !HostSNI(`a`)", tcp + "entrypoints=ingress_refused_default"},
			rejection: "names no entrypoint",
		},
		"UDP": {
			tags: []string{"udp.routers.a.entrypoints=db"}, expected: []string{"udp.routers.a.entrypoints=ingress_refused_db"},
			rejection: "names db",
		},
		"priority": {tags: []string{http + "priority=0x7fffffffffffffff"}, expected: []string{http + "priority=1000000000", http + shared}},
		"API behind a middleware": {
			tags:     []string{"http.middlewares.m.errors.service=api@internal"},
			expected: []string{"http.middlewares.m.errors.service=ingress_refused_api_internal"}, rejection: "refer to api@internal",
		},
		"pool's middleware in a list": {
			tags:      []string{"http.middlewares.m.chain.middlewares=x@plugin-ingress, y@file"},
			expected:  []string{"http.middlewares.m.chain.middlewares=ingress_refused_x_plugin-ingress, y@file"},
			rejection: "x@plugin-ingress",
		},
		"noop service": {tags: []string{http + "service=noop@internal"},
			expected: []string{http + "service=noop@internal", http + shared}},
		"default store":     {tags: []string{"tls.stores.default.defaultGeneratedCert.resolver=le"}, rejection: "is ignored"},
		"brackets":          {tags: []string{"tcp.routers[a].rule=HostSNI(`*`)"}, rejection: "not have a plain name"},
		"indexed list":      {tags: []string{http + "middlewares[0]=l"}, rejection: "must be a single value"},
		"provider in name":  {tags: []string{"http.services.a@internal.loadbalancer.server.port=1"}, rejection: "not have a plain name"},
		"middleware plugin": {tags: []string{"http.middlewares.m.plugin.Ingress-Middleware.x=1"}, rejection: "the pool's own plugin"},
		"device file":       {tags: []string{"http.middlewares.m.basicAuth.usersFile=/dev/zero"}, rejection: "must be an absolute path"},
		"busy health check": {tags: []string{"http.services.s.loadbalancer.healthcheck.interval=1ns"}, rejection: "below the limit"},
		"client certificate": {
			tags:     []string{http + "tls.options=mtls@file", http + "middlewares=x"},
			expected: []string{http + "tls.options=mtls@file", http + "middlewares=ingress_tls_mtls@file,x@nomad", http + shared},
		},
		"default options on the default router": {
			settings: rules.Settings{HasDynamicConfig: true},
			expected: []string{"http.routers.app.middlewares=ingress_tls_default@file", "http.routers.app." + shared},
		},
		"TCP service's host": {
			settings: reserved, tags: []string{http + "rule=Host(`a.x`) || !Host(`DB.x`)"},
			expected: []string{http + "rule=Host(`a.x`) || !(HostRegexp(\"^db\\\\.x\\\\.?$\"))", http + "priority=28", http + shared},
		},
		"wildcard over a service with other options": {
			settings: reserved, tags: []string{http + "rule=Host(`*.y`) || Host(`*.z`)", http + "priority=7"},
			expected: []string{http + "rule=(HostRegexp(\"^[^.]+\\\\.y\\\\.?$\")) || Host(`*.z`)", http + "priority=7", http + shared},
		},
		"redirect beside a protected HTTPS router": {
			tags: []string{
				login, redirect, http + "rule=HostRegexp(`.+`)", http + "middlewares=r",
				"http.routers.b.rule=Host(`a`)", "http.routers.b.tls=true", "http.routers.b.middlewares=l",
			},
			expected: []string{
				login, redirect, http + "rule=HostRegexp(`.+`)", http + "middlewares=r@nomad", http + "entrypoints=web",
				"http.routers.a-ingress-https.rule=HostRegexp(`.+`)", "http.routers.a-ingress-https.middlewares=r@nomad",
				"http.routers.a-ingress-https.entrypoints=websecure", "http.routers.a-ingress-https.priority=-1249999984",
				"http.routers.b.rule=Host(`a`)", "http.routers.b.tls=true", "http.routers.b.middlewares=l@nomad",
				"http.routers.b." + shared,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, rejections := renderTags(test.settings, test.tags...)
			if diff := cmp.Diff(test.expected, got, cmpopts.SortSlices(strings.Compare)); diff != "" {
				t.Errorf("tags differ (-expected +got):\n%s", diff)
			}
			if !strings.Contains(rejections, test.rejection) || test.rejection == "" && rejections != "" {
				t.Errorf("got the rejections %q, expected %q", rejections, test.rejection)
			}
		})
	}
}

func TestRenderTags_RemovesAliasesOfTrustedHeaders(t *testing.T) {
	tags, _ := renderTags(rules.Settings{}, "http.routers.a.middlewares=c", "http.middlewares.c.chain.middlewares=sso",
		"http.middlewares.sso.forwardAuth.authResponseHeaders=Remote-User, Remote-Groups",
		"http.middlewares.sso.forwardAuth.authResponseHeadersRegex=^X-.{1,3}")
	for _, expected := range []string{"a.middlewares=ingress_aliases_", "headerAliases.names=remote-groups,remote-user",
		"headerAliases.patterns=.\n"} {
		if got := strings.Join(tags, "\n") + "\n"; !strings.Contains(got, expected) {
			t.Errorf("got\n%sexpected %q", got, expected)
		}
	}
}

func TestLimits_RejectOnlyTheRouter(t *testing.T) {
	const rule = "http.routers.a.rule="
	nest := func(depth int, call string) string {
		return strings.Repeat("(", depth) + call + strings.Repeat(")", depth)
	}
	exponential := []string{"http.routers.a.middlewares=c0", "http.middlewares.c30.compress=true"}
	for level := range 30 {
		exponential = append(exponential, fmt.Sprintf("http.middlewares.c%d.chain.middlewares=c%d,c%[2]d", level, level+1))
	}
	for name, test := range map[string]struct {
		tags                []string
		rejection           string
		rejectsOtherRouters bool
	}{
		"HTTP size":  {tags: []string{rule + nest(100_000, "Host(`a`)")}, rejection: "has 200009 bytes, and the limit is 4096"},
		"TCP size":   {tags: []string{"tcp.routers.a.rule=" + nest(15_000, "HostSNI(`a`)")}, rejection: "the limit is 4096"},
		"nesting":    {tags: []string{rule + nest(17, "Host(`a`)")}, rejection: "17 levels of nesting"},
		"matchers":   {tags: []string{rule + strings.Repeat("Path(`/`) || ", 128) + "Path(`/`)"}, rejection: "129 matchers"},
		"arguments":  {tags: []string{rule + "Host(" + strings.Repeat("`a`,", 129) + ")"}, rejection: "129 matchers"},
		"repeats":    {tags: []string{rule + "PathRegexp(`" + strings.Repeat(".{1000}", 101) + "`)"}, rejection: "cost limit"},
		"classes":    {tags: []string{rule + "PathRegexp(`" + strings.Repeat(`\pL`, 21) + "`)"}, rejection: "cost limit"},
		"syntax":     {tags: []string{rule + "Host('a')"}, rejection: "syntax error"},
		"long chain": {tags: exponential, rejection: "cost limit", rejectsOtherRouters: true},
		"protected": {
			tags: []string{rule + nest(17, "Path(`/admin`)"),
				"http.routers.a.middlewares=sso@file"}, rejection: "nesting", rejectsOtherRouters: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			tags, rejections := renderTags(rules.Settings{}, append(test.tags, "http.routers.b.rule=Host(`b`)")...)
			if !strings.Contains(rejections, "the router a is rejected") || !strings.Contains(rejections, test.rejection) {
				t.Errorf("got the rejections %q, expected %q", rejections, test.rejection)
			}
			if slices.Contains(tags, test.tags[0]) || slices.Contains(tags, "http.routers.b.rule=Host(`b`)") == test.rejectsOtherRouters {
				t.Errorf("got the tags %.300q", tags)
			}
		})
	}
}

func TestLimits_HideTheInstance(t *testing.T) {
	var routers []string
	for index := range rules.MaxRouters + 1 {
		routers = append(routers, fmt.Sprintf("http.routers.r%d.tls=true", index))
	}
	for name, tags := range map[string][]string{
		"tag count": slices.Repeat([]string{"enable=true"}, rules.MaxTags+1),
		"tag bytes": {"x=" + strings.Repeat("a", rules.MaxTagBytes)},
		"key bytes": {"http.middlewares.m.plugin" + strings.Repeat(".a", rules.MaxKeyBytes) + "=1"},
		"routers":   routers,
	} {
		if rendered, rejections := renderTags(rules.Settings{}, tags...); rendered != nil ||
			!strings.Contains(rejections, "is not served") {
			t.Errorf("%s: got %d tags and the rejections %q", name, len(rendered), rejections)
		}
	}
}

func TestLimits_AcceptTheWorstAllowedTags(t *testing.T) {
	for name, tags := range rulestest.WorstAllowedTags() {
		if _, rejections := renderTags(rules.Settings{}, tags...); rejections != "" {
			t.Errorf("%s: %.300s", name, rejections)
		}
	}
}

func TestParseApp_HidesTheProvidersOwnServices(t *testing.T) {
	isHidden := func(tags ...string) bool {
		return rules.Catalog{Prefix: "edge"}.ParseApp("app", tags, entryPoints).Hidden
	}
	if !isHidden("traefik.enable=false") || isHidden("traefik.enable=false", "edge.enable=true") {
		t.Error("expected only an app with no tag of the prefix to be hidden")
	}
}

// requireAllowedEntryPoints parses the rendered tags again, and checks that no router gets an entrypoint that it may not use.
func requireAllowedEntryPoints(t rapid.TB, tags []string) {
	rendered, _ := renderTags(rules.Settings{HasDynamicConfig: true, ReservedHosts: map[string]string{"a": rules.TCPService}}, tags...)
	for _, tag := range rendered {
		key, value, hasValue := strings.Cut(strings.ToLower(tag), "=") // Traefik ignores a tag without "=".
		parts := strings.Split(key, ".")
		if !hasValue || len(parts) != 4 || parts[1] != "routers" || !slices.Contains([]string{"http", "tcp", "udp"}, parts[0]) {
			continue
		}
		if parts[3] == "rule" && len(value) > 4*rules.MaxRuleBytes {
			t.Fatalf("%q renders a rule of %d bytes", tags, len(value))
		}
		for name := range strings.SplitSeq(value, ",") {
			isAllowed := name == "db" || name == "websecure" || name == "web" && parts[0] == "http" ||
				strings.HasPrefix(name, "ingress_refused_")
			if parts[3] == "entrypoints" && !isAllowed {
				t.Fatalf("%q renders %q", tags, tag)
			}
		}
	}
}

func TestRenderTags_GrantsOnlyAllowedEntryPoints(t *testing.T) {
	key := rapid.StringMatching(`(http|HTTP|tcp|udp)\.routers(\.|\[)[aAb]\]?\.(rule|entrypoints|EntryPoints|entrypoints\[0\]|tls)`)
	value := rapid.SampledFrom([]string{"", "web", "websecure,db", "ingress_admin", "web, port_1", "HostSNI(`*`)", "HostSNI(`a`)"})
	tag := rapid.Custom(func(t *rapid.T) string { return key.Draw(t, "key") + "=" + value.Draw(t, "value") })
	rapid.Check(t, func(t *rapid.T) { requireAllowedEntryPoints(t, rapid.SliceOfN(tag, 1, 6).Draw(t, "tags")) })
}

func FuzzRenderTags(f *testing.F) {
	f.Add("http.routers.a.rule=Host(`a`, `**.b`) && !PathRegexp(`^/(x{2}`)\n" +
		"http.routers.a.middlewares=m\nhttp.middlewares.m.chain.middlewares=m")
	f.Add("tcp.routers.a.rule=!(HostSNI(`a`) /* c */ || ALPN(`b`))\ntcp.routers.a.entrypoints=websecure,port_1\nnomad.canary=true")
	f.Add("tcp.routers.a.entrypoints")
	f.Fuzz(func(t *testing.T, tags string) { requireAllowedEntryPoints(t, strings.Split(tags, "\n")) })
}
