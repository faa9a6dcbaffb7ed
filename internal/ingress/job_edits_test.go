package ingress

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func TestUpdateJob_RollbackPreservesRegistryCredentials(t *testing.T) {
	job, err := NewJob("ingress", api.DefaultNamespace, "id", group.DefaultSettings())
	if err != nil {
		t.Fatal(err)
	}
	group.FindTraefikTask(jobspec.FindFirst(job.TaskGroups, group.IsBase)).Config["auth"] = []any{map[string]any{"username": "deploy"}}
	settings := group.DefaultSettings()
	settings.Traefik.Driver = "exec"

	change, err := UpdateJob("id", settings)(job, Attempt{})
	if err != nil {
		t.Fatal(err)
	}
	rollback, err := change.Rollback(change.FinalJob(), Attempt{IsRetry: true})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(jobspec.Encode(job)), string(jobspec.Encode(rollback.FinalJob()))); diff != "" {
		t.Errorf("got a changed job after the rollback, expected the original:\n%s", diff)
	}
}
