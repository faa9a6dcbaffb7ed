package rollout

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

func TestCollectConfigSecrets_RedactsAllButPublicKeys(t *testing.T) {
	secrets := collectConfigSecrets(&api.TaskGroup{
		Tasks: []*api.Task{{Config: map[string]any{
			"image": "traefik:v3", "cap_drop": []any{"all"}, "auth": []any{map[string]any{"password": `hun"ter2`}},
		}}},
		Services: []*api.Service{{}, {Connect: &api.ConsulConnect{
			SidecarTask: &api.SidecarTask{Config: map[string]any{"work_dir": "pa${ss}"}},
		}}},
	})
	for message, expected := range map[string]string{
		`cannot pull traefik:v3 as hun"ter2 hun"ter2`: `cannot pull traefik:v3 as *** ***`,
		`bad login "hun\"ter2"`:                       `bad login "***"`,
		`invalid character at 'ter2'`:                 `invalid character at ***`,
		`allocation dropped ALL`:                      `allocation dropped ***`,
		`There is no variable named "ss".`:            `There is no variable named "***".`,
	} {
		if got := protocol.Redact(message, secrets); got != expected {
			t.Errorf("got %s, expected %s", got, expected)
		}
	}
}
