package pool

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
)

func TestWithComputed_PlannedValues(t *testing.T) {
	current := ingress.Pool{Pool: pool.Pool{Spec: pool.Spec{Name: "main", ConsulService: "edge", HTTPPort: 80, Ports: []int{5432}}}}
	const id = "ingress/main@default "
	for name, test := range map[string]struct {
		edit func(config, state *model)
		// expected lists the ID, the Consul service and the reserved ports.
		expected string
	}{
		"no change":      {func(_, _ *model) {}, id + "edge [80,5432]"},
		"changed memory": {func(config, _ *model) { config.Memory = types.Int64Value(999) }, id + "edge [80,5432]"},
		"default consul_service": {
			func(config, _ *model) { config.ConsulService = types.StringNull() }, id + pool.ConsulName("main") + " [80,5432]",
		},
		"added port":   {func(config, _ *model) { config.HTTPSPort = types.Int64Value(443) }, id + "edge ?"},
		"unknown port": {func(config, _ *model) { config.HTTPPort = types.Int64Unknown() }, id + "edge ?"},
		"drifted pool": {func(_, state *model) { state.ReservedPorts = types.ListNull(types.Int64Type) }, id + "edge ?"},
		"unknown name": {
			func(config, _ *model) { config.Name, config.ConsulService = types.StringUnknown(), types.StringNull() }, "? ? [80,5432]",
		},
	} {
		state := newModel(jobclient.Ref{Name: "ingress", Namespace: "default"}, current)
		config := state
		test.edit(&config, &state)
		plan := config.withComputed(config, state, false)
		got := strings.NewReplacer(`"`, "", "<unknown>", "?").Replace(fmt.Sprint(plan.ID, plan.ConsulService, plan.ReservedPorts))
		if got != test.expected {
			t.Errorf("%s: got %s, expected %s", name, got, test.expected)
		}
	}
}
