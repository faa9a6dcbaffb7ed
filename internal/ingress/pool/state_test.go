package pool

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

func decodeRoutes(t testingT, job *jobspec.Job) (routes protocol.Routes) {
	t.Helper()
	compressed, _, _ := strings.Cut(getText(job), protocol.Separator)
	text, err := protocol.Decompress(compressed)
	requireNoError(t, err)
	requireNoError(t, json.Unmarshal(text, &routes))
	return routes
}

func TestEncode_RoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := newTestPool(t, Spec{Direct: rapid.Bool().Draw(t, "direct"), SparePorts: 4, HTTPSPort: 443})
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "d"}), 0, 8).Draw(t, "toggled services") {
			if _, exists := p.Service(name); exists {
				p = p.Remove(name)
				continue
			}
			s := newTCPService(name, 0, name)
			if rapid.Bool().Draw(t, "HTTP") {
				s = newHTTPService(name)
				s.RequestHeaders = map[string]string{"X-Value": "v" + rapid.String().Draw(t, "header")}
			}
			var err error
			p, err = p.Put("", s)
			requireNoError(t, err)
		}
		p.Reservations = rapid.MapOfN(rapid.String(), rapid.String(), 0, 2).Draw(t, "reservations")
		p.DynamicConfig.Index = rapid.Uint64().Draw(t, "dynamic_config index")
		p.Generation = rapid.Uint64Max(1<<60).Draw(t, "generation")

		job := renderJob(t, p)
		p.Generation++
		read, drift := readPool(t, job)
		if diff := cmp.Diff(p, read, cmpopts.EquateEmpty()); diff != "" || drift.Any() {
			t.Fatalf("got drift %+v and diff %s, expected an exact round trip", drift, diff)
		}
		if routes, specID := decodeRoutes(t, job), job.TaskGroups[0].Meta[metaSpecID]; routes.Generation != p.Generation ||
			routes.SpecID != specID {
			t.Fatalf("got routes of generation %d and spec %s, expected %d and %s", routes.Generation, routes.SpecID, p.Generation, specID)
		}
	})
}

func TestAttach_OneGenerationPerWrite(t *testing.T) {
	type attachFunc = func(Pool, *jobspec.Job, string) *jobspec.Job
	routes, reservations := Pool.Attach, Pool.AttachReservations
	for name, c := range map[string]struct {
		edits     []attachFunc
		increment uint64
	}{
		"one edit":                   {[]attachFunc{routes}, 1},
		"three edits":                {[]attachFunc{routes, routes, routes}, 1},
		"only reservations":          {[]attachFunc{reservations, reservations}, 0},
		"reservations, then routes":  {[]attachFunc{reservations, routes}, 1},
		"reservations between edits": {[]attachFunc{routes, reservations, routes}, 1},
	} {
		job := renderJob(t, newTestPool(t, Spec{}))
		for write := range uint64(3) {
			for _, attach := range c.edits {
				p, _ := readPool(t, job)
				job = attach(p, job, testGroup)
			}
			// The writer keeps the decoded content of what it has stored.
			content := job.Attachments[testGroup].Content
			job = storeAttachment(t, job)
			job.Attachments[testGroup].Content = content
			if got, expected := decodeRoutes(t, job).Generation, 1+(write+1)*c.increment; got != expected {
				t.Errorf("%s, write %d: got generation %d, expected %d", name, write, got, expected)
			}
		}
	}
}

func TestLocateVariable_Paths(t *testing.T) {
	const digest = "b5a6f1d0c2e39478"
	for _, c := range []struct{ job, pool, path, chunkPrefix string }{
		{"ingress", "main", "nomad/jobs/ingress/pool-main/traefik", "ingress/pools/ingress/main/"},
		{"edge.eu", "main", "ingress/pools/" + digest + "/main", "ingress/pools/" + digest + "/main/"},
		{strings.Repeat("j", 110), "main", "ingress/pools/" + digest + "/main", "ingress/pools/" + digest + "/main/"},
	} {
		replacer := strings.NewReplacer(digest, hashStrings([]string{jobspec.EncodePathSegment(c.job)}))
		expected := jobspec.AttachmentLocation{Path: replacer.Replace(c.path), ChunkPrefix: replacer.Replace(c.chunkPrefix)}
		if got := LocateVariable(c.job, GroupName(c.pool), c.pool); got != expected {
			t.Errorf("job %q: got %+v, expected %+v", c.job, got, expected)
		}
	}
}

func TestLocateVariable_ValidAndDistinctForAnyNames(t *testing.T) {
	const longestChunkName = "abcdefgh-24"
	rapid.Check(t, func(t *rapid.T) {
		job := rapid.SampledFrom([]string{"j", "edge.eu", "a/b", "a b", "é", "~"}).Draw(t, "job") +
			strings.Repeat("j", rapid.SampledFrom([]int{0, 46, 47, 48, 99, 100, 127}).Draw(t, "job padding"))
		name := strings.Repeat("p", rapid.SampledFrom([]int{1, 47, 48, 49, 62}).Draw(t, "pool name length"))
		location, other := LocateVariable(job, GroupName(name), name), LocateVariable(job, GroupName(name+"x"), name+"x")
		for _, path := range []string{location.Path, location.ChunkPrefix + longestChunkName} {
			if !variablePathPattern.MatchString(path) || strings.Contains(path, "//") {
				t.Fatalf("got path %q of %d characters, expected a valid variable path", path, len(path))
			}
		}
		if location.Path == other.Path || strings.HasPrefix(other.Path, location.ChunkPrefix) ||
			strings.HasPrefix(other.ChunkPrefix, location.ChunkPrefix) || !strings.HasPrefix(location.ChunkPrefix, FormatChunkPrefix(job)) {
			t.Fatalf("got %+v and %+v, expected disjoint locations with chunks below %s", location, other, FormatChunkPrefix(job))
		}
	})
}

func TestWithSavedState_UsesNewestCompleteCopy(t *testing.T) {
	p := newTestPool(t, Spec{SparePorts: 4})
	var texts []string
	for i := range uint64(3) {
		var err error
		p, err = p.Put("", newTCPService(fmt.Sprint("s", i), 0, "db"))
		requireNoError(t, err)
		p.Generation = i
		texts = append(texts, getText(renderJob(t, p)))
	}
	current, _ := readPool(t, withText(renderJob(t, p), texts[0]))
	for name, c := range map[string]struct{ texts, expected []string }{
		"no copies":        {nil, []string{"s0"}},
		"same generation":  {texts[:1], []string{"s0"}},
		"newest first":     {[]string{texts[2], texts[1]}, []string{"s0", "s1", "s2"}},
		"newest truncated": {[]string{texts[2][:len(texts[2])-8], texts[1]}, []string{"s0", "s1"}},
	} {
		got, isNewer := current.WithSavedState(c.texts)
		if !slices.Equal(got.ServiceNames(), c.expected) || isNewer != (len(c.expected) > 1) {
			t.Errorf("%s: got services %q and isNewer %t, expected %q", name, got.ServiceNames(), isNewer, c.expected)
		}
	}
}
