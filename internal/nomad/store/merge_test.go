package store

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func TestMergeThreeWay_AppliesOnlyEditedValues(t *testing.T) {
	for _, c := range []struct{ name, raw, before, after, expected string }{
		{"no edit", `{"z":1, "a":9007199254740993}`, `{"a":1}`, `{"a":1}`, `{"z":1, "a":9007199254740993}`},
		{"a changed field", `{"a":1,"new":true}`, `{"a":1}`, `{"a":2}`, `{"a":2,"new":true}`},
		{"a removed key", `{"a":1,"b":2,"new":true}`, `{"a":1,"b":2}`, `{"a":1}`, `{"a":1,"new":true}`},
		{"a field that Nomad did not send", `{"a":1}`, `{"a":1,"clientOnly":0}`, `{"a":2,"clientOnly":0}`, `{"a":2}`},
		{"a cleared object", `{"a":{"b":1,"new":true}}`, `{"a":{"b":1}}`, `{"a":null}`, `{"a":null}`},
		{"a new object", `{"a":null}`, `{"a":null}`, `{"a":{"b":1}}`, `{"a":{"b":1}}`},
		{
			"an element edited after another was removed",
			`[{"Name":"a","new":1},{"Name":"b","x":1,"new":2}]`, `[{"Name":"a"},{"Name":"b","x":1}]`,
			`[{"Name":"b","x":2},{"Name":"c"}]`, `[{"Name":"b","new":2,"x":2},{"Name":"c"}]`,
		},
		{
			"elements without a name",
			`[{"x":1,"new":1},{"x":2,"new":2}]`, `[{"x":1},{"x":2}]`, `[{"x":3},{"x":1}]`, `[{"new":2,"x":3},{"x":1,"new":1}]`,
		},
		{"a list of strings", `["a","b"]`, `["a","b"]`, `["b","c"]`, `["b","c"]`},
	} {
		if got := mergeThreeWay([]byte(c.raw), []byte(c.before), []byte(c.after)); string(got) != c.expected {
			t.Errorf("%s: got %s, expected %s", c.name, got, c.expected)
		}
	}
}

// futureJob is a job from a newer Nomad version, with a field at each level that is unknown to the API client.
type (
	futureJob struct {
		Priority   *int
		TaskGroups []futureGroup
		Future     string
	}
	futureGroup struct {
		Name   string
		Tasks  []futureTask
		Future string
	}
	futureTask struct{ Name, Driver, Future string }
)

func TestSnapshotEncode_PreservesUnknownFields(t *testing.T) {
	names := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-d]`), 1, 4, rapid.ID)
	jobs := rapid.Custom(func(t *rapid.T) futureJob {
		job := futureJob{Priority: new(rapid.IntRange(1, 2).Draw(t, "priority")), Future: "job"}
		for _, group := range names.Draw(t, "groups") {
			g := futureGroup{Name: group, Future: group}
			for _, task := range names.Draw(t, "tasks") {
				g.Tasks = append(g.Tasks, futureTask{task, rapid.StringMatching(`[xy]`).Draw(t, "driver"), group + task})
			}
			job.TaskGroups = append(job.TaskGroups, g)
		}
		return job
	})
	rapid.Check(t, func(t *rapid.T) {
		current, expected := jobs.Draw(t, "current"), jobs.Draw(t, "edited")
		for i := range expected.TaskGroups {
			g := &expected.TaskGroups[i]
			var previous futureGroup
			if index := slices.IndexFunc(current.TaskGroups, func(o futureGroup) bool { return o.Name == g.Name }); index >= 0 {
				previous = current.TaskGroups[index]
			}
			g.Future = previous.Future
			for j, task := range g.Tasks {
				if !slices.ContainsFunc(previous.Tasks, func(o futureTask) bool { return o.Name == task.Name }) {
					g.Tasks[j].Future = ""
				}
			}
		}

		s := snapshot{raw: jobspec.Encode(current), job: decodeJSON[*jobspec.Job](t, jobspec.Encode(current))}
		got := decodeJSON[futureJob](t, s.encode(decodeJSON[*jobspec.Job](t, jobspec.Encode(expected))))
		if diff := cmp.Diff(expected, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestSnapshotEncode_DeduplicatesConstraints(t *testing.T) {
	newConsulConstraint := func() *api.Constraint { return api.NewConstraint("${attr.consul.version}", "semver", ">= 1.8.0") }
	duplicates := []*api.Constraint{newConsulConstraint(), newConsulConstraint()}
	raw := jobspec.Encode(api.Job{TaskGroups: []*api.TaskGroup{{Name: new("g"), Constraints: duplicates}}})
	s := snapshot{raw: raw, job: decodeJSON[*jobspec.Job](t, raw)}
	if got := decodeJSON[api.Job](t, s.encode(s.job)).TaskGroups[0].Constraints; len(got) != 1 {
		t.Errorf("got %d constraints, expected 1", len(got))
	}
}

func decodeJSON[T any](t rapid.TB, text []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(text, &v); err != nil {
		t.Fatalf("decoding %s: %v", text, err)
	}
	return v
}
