package ingress

import (
	"errors"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/dynamicconfig"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// A dynamicConfigStore holds a job and one variable, whose index increases with each write, as in Nomad.
type dynamicConfigStore struct {
	job      *jobspec.Job
	variable api.Variable
}

// applyWrites makes at most maxWrites writes of edit, and returns the first change.
func (s *dynamicConfigStore) applyWrites(t *testing.T, edit Edit, isRetry bool, maxWrites int) (first Change) {
	t.Helper()
	for i := range maxWrites {
		a := Attempt{IsRetry: isRetry || i > 0}
		c, err := edit(s.job, a)
		if unread, ok := errors.AsType[*jobspec.UnreadError](err); ok {
			a.Variables = Variables{unread.Scope: nil}
			if len(s.variable.Items) > 0 {
				a.Variables[unread.Scope] = []*api.Variable{new(s.variable)}
			}
			c, err = edit(s.job, a)
		}
		if requireNoError(t, err); i == 0 {
			first = c
		} else if c.Rollback != nil {
			t.Fatal("got a rollback from a retry, expected only the first, which has the previous text")
		}
		if len(c.Writes) == 0 {
			break
		}
		if s.job = storeAttachments(t, c.Writes[0].Job); c.Writes[0].Variable != nil {
			s.variable = api.Variable{
				Path: c.Writes[0].Variable.Path, Items: c.Writes[0].Variable.Items, ModifyIndex: s.variable.ModifyIndex + 1,
			}
		}
	}
	return first
}

// requireConsistentText returns the variable's text, and checks that the pool state references that version.
func (s *dynamicConfigStore) requireConsistentText(t *testing.T) string {
	t.Helper()
	text, expected := s.variable.Items[protocol.DynamicConfigItem], protocol.Variable{}
	if text != "" {
		expected = protocol.Variable{Path: "nomad/jobs/ingress/pool-main", Index: s.variable.ModifyIndex}
	}
	current, _ := LookupPool(s.job, "main")
	assertEqual(t, "the variable reference in the pool state", current.DynamicConfig.Variable, expected)
	assertEqual(t, "the job has the text", strings.Contains(string(jobspec.Encode(s.job)), "hunter"), false)
	return text
}

func TestDynamicConfig_RollbackAfterEachWrite(t *testing.T) {
	config := func(rule string) dynamicconfig.Config {
		c, err := dynamicconfig.Parse("http: {routers: {a: {rule: " + rule + "}}}")
		requireNoError(t, err)
		return c
	}
	spec, first := pool.Spec{Name: "main", Direct: true, Ports: []int{5432}}, config("hunter1")
	larger := spec
	larger.Memory = 300
	const all = 5
	for _, writes := range []int{1, all} {
		s := &dynamicConfigStore{job: newTestJob(t, newBuiltinProxySettings())}
		create := WithDynamicConfig(CreatePool("id", spec), "main", first)
		s.applyWrites(t, s.applyWrites(t, create, false, writes).Rollback, true, all)
		assertEqual(t, "the text after a creation is rolled back", s.requireConsistentText(t), "")
		s.applyWrites(t, create, false, all)
		s.job = mustAddServices(t, s.job, newTCPService("db", 5432).withPool("main"))

		for name, next := range map[string]struct {
			spec   pool.Spec
			config dynamicconfig.Config
		}{"a change": {spec, config("hunter2")}, "a removal": {spec, dynamicconfig.Config{}}, "a restart": {larger, config("hunter2")}} {
			before := s.job
			c := s.applyWrites(t, WithDynamicConfig(UpdatePool("id", next.spec), "main", next.config), false, writes)
			assertEqual(t, name+" restarts the pool", len(c.Restarts) > 0, name == "a restart")
			assertEqual(t, name+" waits for Traefik to load the text", c.WaitConditions[0].Routes.DynamicConfig, true)
			assertEqual(t, name+" changes the job's spec", !jobspec.HasSameSpec(before, s.job), name == "a restart" && writes == all)
			if writes == all {
				assertEqual(t, "the text after "+name, s.requireConsistentText(t), next.config.JSON())
			}
			s.applyWrites(t, c.Rollback, true, all)
			assertEqual(t, "the text after "+name+" is rolled back", s.requireConsistentText(t), first.JSON())
			assertEqual(t, "the spec is restored", readMainPool(t, s.job).Equal(spec), true)
		}
		s.applyWrites(t, DestroyPool("main", "id", true), false, all)
		assertEqual(t, "the text after the pool's removal", s.requireConsistentText(t), "")
	}
}
