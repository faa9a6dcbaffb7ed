package editor_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

// repeatNumbered concatenates n copies of text. In copy i it replaces § with i and ¶ with the port 10000+i.
func repeatNumbered(n int, text string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.ReplaceAll(strings.ReplaceAll(text, "§", fmt.Sprint(i)), "¶", fmt.Sprint(10000+i)))
	}
	return b.String()
}

func newRouteWithCIDRs(n int) editor.Route {
	r := minimalRoute
	for i := range n {
		r.AllowedCIDRs = append(r.AllowedCIDRs, fmt.Sprintf("10.%d.%d.0/24", i/256, i%256))
	}
	return r
}

const (
	tomlRoutes = "--providers.file.filename=/local/routes.toml\n-- /local/routes.toml --\n"
	tomlRoute  = "[tcp.routers.s§]\nentryPoints = ['s§']\nrule = 'HostSNI(´*´)'\nservice = 's§'\n" +
		"[[tcp.services.s§.loadBalancer.servers]]\naddress = '127.0.0.1:1'\n"
)

func formatEntryPointFlags(n int) string {
	return "-- args --\n" + repeatNumbered(n, "--entrypoints.s§.address=:¶\n")
}

// scalingCases are the dimensions along which a configuration can grow, each with a typical count.
var scalingCases = []struct {
	name         string
	typicalCount int
	fixture      func(n int) string
}{
	{"TOML routes", 100, func(n int) string { return formatEntryPointFlags(n) + tomlRoutes + repeatNumbered(n, tomlRoute) }},
	{"YAML routes", 100, func(n int) string {
		return staticYAML + "providers: {file: {filename: /local/routes.yml}}\nentryPoints:\n" +
			repeatNumbered(n, "  s§:\n    address: ':¶'\n") +
			"-- /local/routes.yml --\ntcp:\n  routers:\n" + repeatNumbered(n, "    s§:\n      entryPoints: [s§]\n      service: s§\n") +
			"  services:\n" + repeatNumbered(n, "    s§:\n      loadBalancer: {servers: [{address: '127.0.0.1:1'}]}\n")
	}},
	{"dynamic configuration files", 90, func(n int) string {
		return formatEntryPointFlags(n) + "--providers.file.directory=/local/d\n" + repeatNumbered(n, "-- /local/d/§.toml --\n"+tomlRoute)
	}},
	{"routes that share a list", 100, func(n int) string {
		return formatEntryPointFlags(n) + tomlRoutes +
			repeatNumbered(n, "[tcp.routers.s§]\nentryPoints = ['s§']\nmiddlewares = ['all']\n") +
			"[tcp.middlewares.all.ipAllowList]\nsourceRange = [" + repeatNumbered(n, "'::§', ") + "]\n"
	}},
	{"TOML keys", 5000, func(n int) string {
		return staticTOML + "[entryPoints.web]\n[other]\n" + repeatNumbered(n, "key§ = 'value'\n")
	}},
	{"YAML keys", 5000, func(n int) string {
		return staticYAML + "entryPoints: {web: {}}\n" + repeatNumbered(n, "key§: &a§ value\n")
	}},
	{"JSON on one line", 5000, func(n int) string {
		return staticYAML + "{" + repeatNumbered(n, `"key§": "é", `) + `"entryPoints": {"web": {}}}` + "\n"
	}},
	{"keys under a long key", 1000, func(n int) string {
		return staticTOML + "[entryPoints.web]\n[" + strings.Repeat("k", 10*n) + "]\n" + repeatNumbered(n, "key§ = 1\n")
	}},
	{"template actions", 500, func(n int) string {
		return staticTOML + "[other]\n" +
			repeatNumbered(n, "{{ $v§ := key \"§\" }}{{ if $v§ }}key§ = '{{ $v§ }}'{{ end }}\n") + "[entryPoints.web]\n"
	}},
}

// BenchmarkConfig_Scaling runs each case at two sizes. The larger should cost about 10 times the time and bytes of the
// smaller.
func BenchmarkConfig_Scaling(b *testing.B) {
	for _, tc := range scalingCases {
		for _, n := range []int{tc.typicalCount, 10 * tc.typicalCount} {
			p := parseProcess(tc.fixture(n))
			b.Run(fmt.Sprintf("read/%s/%d", tc.name, n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					mustListRoutes(b, p)
				}
			})
			b.Run(fmt.Sprintf("add/%s/%d", tc.name, n), func(b *testing.B) { benchmarkPut(b, p, minimalRoute) })
		}
	}
	for _, n := range []int{300, 3000} {
		b.Run(fmt.Sprint("add/allowed CIDRs/", n), func(b *testing.B) {
			benchmarkPut(b, editor.New(editor.Settings{AdminPort: 8082}), newRouteWithCIDRs(n))
		})
	}
}

func benchmarkPut(b *testing.B, p editor.Process, r editor.Route) {
	b.ReportAllocs()
	for b.Loop() {
		if _, err := editor.PutRoute(p, "", r); err != nil {
			b.Fatal(err)
		}
	}
}

func TestRoute_LargeConfigRoundTrip(t *testing.T) {
	r := newRouteWithCIDRs(30)
	for _, tc := range scalingCases {
		p := parseProcess(tc.fixture(tc.typicalCount / 5))
		added := mustPutRoute(t, p, "", r)
		requireEqual(t, tc.name, r, mustListRoutes(t, added)["db"])
		requireEqual(t, tc.name, formatProcess(p), formatProcess(mustRemoveRoute(t, added, "db")))
	}
}

// limitCases are configurations that exceed a limit.
var limitCases = []struct {
	name, cause string
	fixture     func() string
}{
	{"a variable that is printed 20,000 times", "limit of 4 MB", func() string {
		return staticTOML + `{{ $v := "` + strings.Repeat("x", 100_000) + `" }}a = "` + strings.Repeat("{{$v}}", 20_000) + "\"\n"
	}},
	{"a variable that is read 20,000 times", "limit of 4 MB", func() string {
		return "-- env --\nV=" + strings.Repeat("x", 100_000) + "\n" + staticTOML + strings.Repeat(`{{$v := env "V"}}`, 20_000)
	}},
	{"a flag that repeats a variable", "command line is larger than the limit", func() string {
		return "-- env --\nV=" + strings.Repeat("x", 100_000) + "\n-- args --\n--a=" + strings.Repeat("${V}", 20_000) + "\n"
	}},
	{"a file's name that repeats a variable", "limit of 4096 bytes", func() string {
		return "-- env --\nV=" + strings.Repeat("x", 100_000) + "\n-- args --\n--configFile=" + strings.Repeat("$V", 2000) + "\n"
	}},
	{"a large file", "limit of 4 MB", func() string { return staticTOML + strings.Repeat("#", 4<<20) + "\n" }},
	{"files that are large together", "/local/d, is larger than the limit", func() string {
		return webFlags + "--providers.file.directory=/local/d\n" +
			repeatNumbered(100, "-- /local/d/§.toml --\n{{ $v := \""+strings.Repeat("x", 1000)+"\" }}#"+strings.Repeat("{{$v}}", 1000)+"\n")
	}},
	{"many files", "limit of 1000 files", func() string {
		return webFlags + "--providers.file.directory=/local/d\n" + repeatNumbered(1001, "-- /local/d/§.toml --\n#\n")
	}},
	{"aliases that multiply", "limit of 250000 values", func() string {
		text := []byte(staticYAML + "a0: &a0 [x, x]\n")
		for i := range 60 {
			text = fmt.Appendf(text, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		}
		return string(text)
	}},
	{"aliases of a long text", "limit of 4 MB", func() string {
		return staticYAML + "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 20_000) + "]\n"
	}},
	{"many TOML values", "limit of 250000 values", func() string { return staticTOML + "a = [" + strings.Repeat("1,", 250_000) + "]\n" }},
	{"many actions", "limit of 25000 template actions", func() string { return staticTOML + strings.Repeat("{{if 1}}", 400_000) }},
	{"nested blocks", "limit of 100 levels", func() string {
		return staticTOML + strings.Repeat("{{if 1}}", 12_000) + strings.Repeat("{{end}}", 12_000)
	}},
	{"nested parentheses", "limit of 100 levels", func() string { return staticTOML + formatNested(5000, "{{", "(", "key", ")", "}}") }},
	{"more nested parentheses", "limit of 100 levels", func() string {
		return staticTOML + formatNested(500_000, "{{", "(", "key", ")", "}}")
	}},
	{"nested TOML lists", "limit of 100 levels", func() string { return staticTOML + formatNested(101, "a = ", "[", "", "]", "\n") }},
	{"more nested TOML lists", "limit of 100 levels", func() string {
		return staticTOML + formatNested(500_000, "a = ", "[", "", "]", "\n")
	}},
	{"a long dotted key", "limit of 100 levels", func() string { return staticTOML + strings.Repeat("a.", 50_000) + "a = 1\n" }},
	{"a long dotted flag", "limit of 100 levels", func() string { return "-- args --\n--" + strings.Repeat("a.", 500_000) + "a=1\n" }},
	{"nested YAML lists", "limit of 100 levels", func() string { return staticYAML + formatNested(101, "a: ", "[", "", "]", "\n") }},
	{"more nested YAML lists", "limit of 100 levels", func() string {
		return staticYAML + formatNested(500_000, "a: ", "[", "", "]", "\n")
	}},
}

func formatNested(depth int, before, left, middle, right, after string) string {
	return before + strings.Repeat(left, depth) + middle + strings.Repeat(right, depth) + after
}

func TestLimits_RejectionMemoryIsBounded(t *testing.T) {
	const maxAllocatedBytes = 256 << 20 // Limits total allocations, an upper bound on peak heap size.
	for _, tc := range limitCases {
		p := parseProcess(tc.fixture())
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := editor.PutRoute(p, "", minimalRoute)
		runtime.ReadMemStats(&after)
		if uneditableErr, ok := errors.AsType[*editor.UneditableError](err); !ok || !strings.Contains(uneditableErr.Cause, tc.cause) {
			t.Errorf("%s: got %.200v, expected an UneditableError that contains %q", tc.name, err, tc.cause)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > maxAllocatedBytes {
			t.Errorf("%s: got %d MB allocated, expected at most %d MB", tc.name, allocated>>20, maxAllocatedBytes>>20)
		}
	}
}

func BenchmarkPutRoute_Rejection(b *testing.B) {
	benchmarkCase := func(name, fixture string) {
		p := parseProcess(fixture)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := editor.PutRoute(p, "", minimalRoute); err == nil {
					b.Fatal("got no error, expected a limit error")
				}
			}
		})
	}
	for _, tc := range limitCases {
		benchmarkCase(tc.name, tc.fixture())
	}
	// These are the most expensive inputs, because the library parses the entire list before its values can be counted.
	items := strings.Repeat("1,", 2<<20-10)
	benchmarkCase("the densest TOML", staticTOML+"a = ["+items+"]\n")
	benchmarkCase("the densest YAML", staticYAML+"a: ["+items+"]\n")
}

func TestLimits_ExceededByEdit(t *testing.T) {
	p := parseProcess(staticTOML + "[entryPoints.web]\n")
	p.Files[0].Text += strings.Repeat("#", 4<<20-40) + "\n"
	const expected = "limit of 4 MB, with its variables and aliases expanded, after the edit"
	if _, err := editor.PutRoute(p, "", minimalRoute); err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected an error that contains %q", err, expected)
	}
}
