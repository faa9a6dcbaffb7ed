package store

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A dry run reports no port collision with a lower-priority job, because the plan preempts that job. The write must
// also fail if the allocation list, which reveals the conflict, is unavailable.
func TestPreflight_RejectsPortOfPreemptedAllocation(t *testing.T) {
	for name, listStatus := range map[string]int{"list available": http.StatusOK, "list unavailable": http.StatusServiceUnavailable} {
		nomad := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body := "[]"
			switch {
			case strings.HasSuffix(r.URL.Path, "/plan"):
				body = `{"Annotations": {"PreemptedAllocs": [{"ID": "preempted"}]}}`
			case r.URL.Query().Get("namespace") == api.AllNamespacesNamespace:
				w.WriteHeader(listStatus)
				body = `[{"ID": "preempted", "JobID": "other", "DesiredStatus": "run",
					"AllocatedResources": {"Shared": {"Ports": [{"Value": 80}]}}}]`
			}
			_, _ = io.WriteString(w, body)
		}))
		defer nomad.Close()
		config := client.NomadConfig{Connection: client.Connection{Address: nomad.URL}}
		j, err := New(client.NewNomad(config)).Job(jobclient.Ref{Name: "ingress", Namespace: "default"})
		if err != nil {
			t.Fatal(err)
		}

		group := &api.TaskGroup{Name: new("web"), Networks: []*api.NetworkResource{{ReservedPorts: []api.Port{{Value: 80}}}}}
		c := appliedEdit{&editRequest{}, jobspec.Write{Job: jobspec.WithGroup(&jobspec.Job{}, group), StartedGroups: []string{"web"}}}
		p, err := j.newPreflight(t.Context(), snapshot{}, c.Job, []appliedEdit{c})
		if err == nil {
			err = p.validateEdit(c)
		}
		_, isConflict := errors.AsType[*claim.ConflictError](err)
		if isConflict != (listStatus == http.StatusOK) || !isConflict && !client.IsTransient(err) {
			t.Errorf("%s: got %v, expected a conflict if the list is available and a transient error otherwise", name, err)
		}
	}
}
