package group

import (
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func TestExtendEnvoyDrainTime_OnlyEnvoyArguments(t *testing.T) {
	for name, c := range map[string]struct {
		config   map[string]any
		expected []string
	}{
		"default arguments": {nil, append(getDefaultEnvoyArgs(), envoyDrainFlag, envoyDrainTime)},
		"flag already set": {
			map[string]any{"args": []string{"--disable-hot-restart", envoyDrainFlag, "5"}},
			[]string{"--disable-hot-restart", envoyDrainFlag, "5"},
		},
		"wrapper script": {map[string]any{"command": "/opt/start-proxy"}, nil},
	} {
		task := &api.SidecarTask{Config: c.config}
		extendEnvoyDrainTime(task)
		if got := jobspec.GetStrings(task.Config, "args"); !slices.Equal(got, c.expected) {
			t.Errorf("%s: got arguments %q, expected %q", name, got, c.expected)
		}
	}
}
