package store

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

type (
	jsonObject = map[string]json.RawMessage
	jsonArray  = []json.RawMessage
)

// encode applies the difference between s.job and edited to the JSON that Nomad returned. Unmodified values are
// preserved, including fields unknown to the API client.
func (s snapshot) encode(edited *jobspec.Job) json.RawMessage {
	if s.job == nil {
		return jobspec.Encode(edited)
	}
	// Task groups are merged separately, because they make up most of a job and most are unmodified.
	encodeWithoutGroups := func(job jobspec.Job) json.RawMessage {
		job.TaskGroups = nil
		return jobspec.Encode(job)
	}
	fields, _ := parseJSON[jsonObject](s.raw)
	rawGroups, _ := parseJSON[jsonArray](fields["TaskGroups"])
	delete(fields, "TaskGroups")
	delete(fields, "VersionTag") // A version tag must not be copied to the next version.
	fields, _ = parseJSON[jsonObject](mergeThreeWay(jobspec.Encode(fields), encodeWithoutGroups(*s.job), encodeWithoutGroups(*edited)))

	groupIndexes := map[string]int{}
	for i, g := range s.job.TaskGroups {
		groupIndexes[*g.Name] = i
	}
	var groups [][]byte
	for _, g := range edited.TaskGroups {
		g = deduplicateConstraints(g)
		switch i, exists := groupIndexes[*g.Name]; {
		case !exists:
			groups = append(groups, jobspec.Encode(g))
		case g == s.job.TaskGroups[i]:
			groups = append(groups, rawGroups[i])
		default:
			groups = append(groups, mergeThreeWay(rawGroups[i], jobspec.Encode(s.job.TaskGroups[i]), jobspec.Encode(g)))
		}
	}
	// Concatenate the groups: marshaling would scan megabytes of JSON twice more while the lock is held.
	return slices.Concat([]byte(`{"TaskGroups":[`), bytes.Join(groups, []byte(",")), []byte("],"), jobspec.Encode(fields)[1:])
}

// deduplicateConstraints returns g without duplicate constraints. Nomad adds its implicit constraints again at each
// write.
func deduplicateConstraints(g *api.TaskGroup) *api.TaskGroup {
	var unique []*api.Constraint
	for _, c := range g.Constraints {
		if !slices.ContainsFunc(unique, func(other *api.Constraint) bool { return *other == *c }) {
			unique = append(unique, c)
		}
	}
	if len(unique) == len(g.Constraints) {
		return g
	}
	edited := *g
	edited.Constraints = unique
	return &edited
}

// mergeThreeWay applies the difference between before and after to raw. before is raw as the API client re-encodes it,
// and after is the edited version of before.
func mergeThreeWay(raw, before, after json.RawMessage) json.RawMessage {
	if raw != nil && bytes.Equal(before, after) {
		return raw
	}
	if r, b, a, ok := parseMergeInputs[jsonObject]('{', raw, before, after); ok {
		for key := range b {
			if a[key] == nil {
				delete(r, key)
			}
		}
		for key := range a {
			if !bytes.Equal(b[key], a[key]) {
				r[key] = mergeThreeWay(r[key], b[key], a[key])
			}
		}
		return jobspec.Encode(r)
	}
	if r, b, a, ok := parseMergeInputs[jsonArray]('[', raw, before, after); ok && len(r) == len(b) {
		for i, sourceIndex := range matchElements(b, a) {
			if sourceIndex >= 0 {
				a[i] = mergeThreeWay(r[sourceIndex], b[sourceIndex], a[i])
			}
		}
		return jobspec.Encode(a)
	}
	return after
}

// matchElements returns, for each element of after, the index of the corresponding element of before, or -1.
func matchElements(before, after jsonArray) []int {
	sourceIndexes := slices.Repeat([]int{-1}, len(after))
	contentKey := func(element json.RawMessage) string { return string(element) }
	for _, key := range []func(json.RawMessage) string{contentKey, identityKey} {
		unmatched := map[string][]int{}
		for sourceIndex, element := range before {
			if !slices.Contains(sourceIndexes, sourceIndex) {
				k := key(element)
				unmatched[k] = append(unmatched[k], sourceIndex)
			}
		}
		for i, element := range after {
			if sourceIndexes[i] >= 0 {
				continue
			}
			if k := key(element); len(unmatched[k]) > 0 {
				sourceIndexes[i], unmatched[k] = unmatched[k][0], unmatched[k][1:]
			}
		}
	}
	return sourceIndexes
}

// identityKey returns the fields that identify an element in any list of a job. Elements without such fields, such as
// networks, are matched in order.
func identityKey(element json.RawMessage) string {
	var names struct{ Name, Label, DestPath, DestinationName string }
	_ = json.Unmarshal(element, &names) // A non-object element gets the empty key.
	return string(jobspec.Encode(names))
}

func parseJSON[T jsonObject | jsonArray](text json.RawMessage) (parsed T, ok bool) {
	err := json.Unmarshal(text, &parsed)
	return parsed, err == nil && parsed != nil
}

// parseMergeInputs decodes raw, before and after as T. It checks for the opening bracket first, because the decoder
// scans the entire input before it reports a type mismatch.
func parseMergeInputs[T jsonObject | jsonArray](bracket byte, raw, before, after json.RawMessage) (r, b, a T, ok bool) {
	if !bytes.HasPrefix(after, []byte{bracket}) {
		return nil, nil, nil, false
	}
	r, okRaw := parseJSON[T](raw)
	b, okBefore := parseJSON[T](before)
	a, okAfter := parseJSON[T](after)
	return r, b, a, okRaw && okBefore && okAfter
}
