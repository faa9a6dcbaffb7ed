package editor_test

import (
	"errors"
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

var (
	minimalRoute = editor.Route{EntryPoint: "db", Port: 5432, Protocol: editor.TCP, UpstreamPort: 5433}
	fullRoute    = editor.Route{
		EntryPoint: "app", Port: 4000, Protocol: editor.HTTP, UpstreamPort: 4001,
		ReadTimeout: 2 * time.Second, DrainTimeout: time.Minute,
		TrustedCIDRs: []string{"10.0.0.0/8", "fd00::/8"}, AllowedCIDRs: []string{"127.0.0.1"},
	}
)

// TestMain sets rapid's default seed to 1. The -rapid.seed flag overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func forEachFixture(t *testing.T, test func(t *testing.T, f sampleConfig)) {
	t.Helper()
	for _, f := range loadFixtures(t) {
		for name, transform := range formatVariants {
			t.Run(f.name+"/"+name, func(t *testing.T) {
				test(t, sampleConfig{f.name, transformFiles(f.process, transform), f.routes})
			})
		}
	}
}

func TestListRoutes_AllFixtures(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f sampleConfig) {
		got, err := editor.ListRoutes(f.process)
		requireEqual(t, "error", nil, err)
		requireEqual(t, "routes", f.routes, formatRoutes(got))
		for _, r := range got {
			requireEqual(t, "after putting "+r.EntryPoint+" as read", f.process, mustPutRoute(t, f.process, r.EntryPoint, r))
		}
	})
}

func TestRoute_AddRemoveRoundTrip(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f sampleConfig) {
		withBothRoutes := mustPutRoute(t, mustPutRoute(t, f.process, "", minimalRoute), "", fullRoute)
		expected := mustListRoutes(t, f.process)
		got := mustListRoutes(t, withBothRoutes)
		if len(expected) == 0 {
			expected["http"] = editor.Route{EntryPoint: "http", Port: 80, IncompleteReason: "no router in the job's files names it"}
		}
		expected["db"], expected["app"] = minimalRoute, fullRoute
		requireEqual(t, "routes", expected, got)
		requireEqual(t, "first in, first out", f.process, mustRemoveRoute(t, mustRemoveRoute(t, withBothRoutes, "db"), "app"))
		requireEqual(t, "last in, first out", f.process, mustRemoveRoute(t, mustRemoveRoute(t, withBothRoutes, "app"), "db"))

		for i, file := range f.process.Files {
			if text := withBothRoutes.Files[i].Text; strings.Contains(file.Text, "\r") {
				requireEqual(t, "line feeds without a carriage return", strings.Count(text, "\r\n"), strings.Count(text, "\n"))
			}
		}
	})
}

func TestRoute_EditUnmanagedRoute(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f sampleConfig) {
		expected := mustListRoutes(t, f.process)
		for name, r := range mustListRoutes(t, f.process) {
			if r.Port != 3000 {
				continue
			}
			delete(expected, name)
			if f.name != "flags-overruled" { // Removal would leave its static configuration empty.
				requireEqual(t, "after removal", expected, mustListRoutes(t, mustRemoveRoute(t, f.process, name)))
			}

			r.EntryPoint = "docs"
			r.Port = 3100
			r.IncompleteReason = ""
			r.DrainTimeout = time.Hour
			r.TrustedCIDRs = append(r.TrustedCIDRs, "10.9.0.0/16")
			if f.name != "toml-inline" { // Its router is shared.
				r.UpstreamPort = 3101
				r.AllowedCIDRs = []string{"10.8.0.0/16"}
			}
			if r.Protocol == "" {
				r.Protocol = editor.TCP
			}
			expected["docs"] = r
			requireEqual(t, "after the change", expected, mustListRoutes(t, mustPutRoute(t, f.process, name, r)))
		}
	})
}

// drawRoute generates a random route for slot, from 0 to 3. Different slots have disjoint names and ports.
func drawRoute(t *rapid.T, slot int) editor.Route {
	names := [][]string{
		{"db", "true", "metrics", "707007707"},
		{"123", "a-b", "admin", "170700770712345678"},
		{"null", "1e3", "service"},
		{"no", "tcp", "address"},
	}
	cidrs := rapid.SliceOfN(rapid.SampledFrom([]string{"10.0.0.0/8", "::1/128", "192.0.2.7", "fd00::"}), 0, 3)
	durations := rapid.SampledFrom([]time.Duration{0, 1500 * time.Millisecond, time.Hour})
	r := editor.Route{
		EntryPoint:     rapid.SampledFrom(names[slot]).Draw(t, "name"),
		Port:           10000 + 10*slot + rapid.IntRange(0, 1).Draw(t, "port"),
		Protocol:       rapid.SampledFrom([]editor.Protocol{editor.TCP, editor.HTTP}).Draw(t, "protocol"),
		UpstreamPort:   20000 + 10*slot + rapid.IntRange(0, 1).Draw(t, "upstream"),
		ReadTimeout:    durations.Draw(t, "timeout"),
		DrainTimeout:   durations.Draw(t, "drain"),
		TrustedCIDRs:   cidrs.Draw(t, "trusted"),
		AllowedCIDRs:   cidrs.Draw(t, "allowed"),
		ForwardedCIDRs: cidrs.Draw(t, "forwarded"),
	}
	if r.Protocol == editor.HTTP {
		r.H2C = rapid.Bool().Draw(t, "h2c")
		r.NoReadTimeout = r.ReadTimeout == 0 && rapid.Bool().Draw(t, "unlimited")
	}
	return r
}

func TestRoute_RandomEditSequence(t *testing.T) {
	fixtures := loadFixtures(t)
	rapid.Check(t, func(t *rapid.T) {
		variant := rapid.SampledFrom(slices.Sorted(maps.Keys(formatVariants))).Draw(t, "variant")
		original := transformFiles(fixtures[rapid.IntRange(0, len(fixtures)-1).Draw(t, "fixture")].process, formatVariants[variant])
		p := original
		expected := mustListRoutes(t, original)
		slots := [4]string{}
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			slot := rapid.IntRange(0, len(slots)-1).Draw(t, "slot")
			delete(expected, slots[slot])
			if slots[slot] != "" && rapid.IntRange(0, 3).Draw(t, "remove") == 0 {
				p = mustRemoveRoute(t, p, slots[slot])
				slots[slot] = ""
			} else {
				r := drawRoute(t, slot)
				p = mustPutRoute(t, p, slots[slot], r)
				slots[slot] = r.EntryPoint
				expected[r.EntryPoint] = r
			}
			got := mustListRoutes(t, p)
			delete(got, "http")
			requireEqual(t, "routes", expected, got)
		}
		for _, name := range rapid.Permutation(slots[:]).Draw(t, "order") {
			if name != "" {
				p = mustRemoveRoute(t, p, name)
			}
		}
		requireEqual(t, "after removing all", original, p)
	})
}

func FuzzRoute_EditIsExactOrRejected(f *testing.F) {
	for _, s := range loadFixtures(f) {
		static, dynamic := "", ""
		if files := s.process.Files; len(files) > 0 {
			static, dynamic = files[0].Text, files[len(files)-1].Text
		}
		f.Add(static, dynamic, strings.HasPrefix(s.name, "toml"))
	}
	// YAML also treats these characters as line breaks.
	for _, lineBreak := range []string{"\r", "\u0085", "\u2028"} {
		f.Add("# a"+lineBreak+"# b\nentryPoints:"+lineBreak+"  web: {address: ':80'}\n  other:\n    address: ':81'\n", "", false)
	}
	f.Fuzz(func(t *testing.T, static, dynamic string, toml bool) {
		ext := map[bool]string{true: "toml", false: "yml"}[toml]
		p := editor.Process{
			Vars: map[string]string{"NOMAD_PORT_wiki": "3000"},
			Files: []editor.File{
				{Paths: []string{"/etc/traefik/traefik." + ext}, Text: static},
				{Paths: []string{"/local/dynamic." + ext, "/local/dynamic.yaml"}, Text: dynamic},
			},
		}
		before, err := editor.ListRoutes(p)
		if _, rejected := errors.AsType[*editor.UneditableError](err); rejected {
			return
		}
		requireEqual(t, "error", nil, err)

		if added, err := editor.PutRoute(p, "", fullRoute); err == nil {
			requireEqual(t, "after adding and removing", p, mustRemoveRoute(t, added, "app"))
			requireEqual(t, "the new route", fullRoute, mustListRoutes(t, added)["app"])
			requireOtherRoutesUnchanged(t, before, "app", added)
		}
		for _, r := range before {
			if edited, err := editor.PutRoute(p, r.EntryPoint, minimalRoute); err == nil {
				requireEqual(t, "the changed route", minimalRoute, mustListRoutes(t, edited)["db"])
				requireOtherRoutesUnchanged(t, before, r.EntryPoint, edited)
			}
			if edited, err := editor.RemoveRoute(p, r.EntryPoint); err == nil {
				requireOtherRoutesUnchanged(t, before, r.EntryPoint, edited)
			}
		}
	})
}

// requireOtherRoutesUnchanged asserts that every complete route in before, except edited, is unchanged in after.
func requireOtherRoutesUnchanged(t *testing.T, before []editor.Route, edited string, after editor.Process) {
	t.Helper()
	for _, r := range before {
		if r.EntryPoint != edited && r.IncompleteReason == "" {
			requireEqual(t, "route "+r.EntryPoint, r, mustListRoutes(t, after)[r.EntryPoint])
		}
	}
}
