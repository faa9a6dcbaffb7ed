package ingress

import (
	"errors"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestServiceProvider_ChangesOnlyWithoutPools(t *testing.T) {
	settings := group.DefaultSettings()
	job, err := NewJob("ingress", "default", "job-id", settings)
	if err != nil {
		t.Fatal(err)
	}
	settings.WithoutConsul = true
	if job, err = ConfigureJob(job, settings); err != nil {
		t.Fatal(err)
	}
	change, err := CreatePool("pool-id", pool.Spec{Name: "main", Direct: true, HTTPPort: 80})(job, Attempt{})
	if err != nil || change.Pool.NeedsRepair() || change.Pool.GetMeshIdentity() != "" {
		t.Fatalf("got %+v and error %v, expected a pool with no drift and no identity in the mesh", change.Pool, err)
	}
	job = change.FinalJob()
	for _, g := range job.TaskGroups {
		for _, s := range jobspec.ListServices(g) {
			if s.Provider != jobspec.NomadProvider || s.Connect != nil {
				t.Errorf("service %s of group %s has the provider %q and connect %v, expected nomad and nil", s.Name, *g.Name, s.Provider, s.Connect)
			}
		}
	}

	inMesh := Service{Name: "app", Pool: "main", InstanceID: "service-id", Web: traefik.Web{Hosts: []string{"app.test"}}}
	for name, edit := range map[string]Edit{
		"sidecar pool": CreatePool("other-id", pool.Spec{Name: "other", HTTPPort: 81}),
		"mesh service": CreateService(inMesh),
		"group":        CreateService(Service{Name: "app", InstanceID: "service-id"}),
	} {
		if _, err := edit(job, Attempt{}); !errors.As(err, new(*NeedsConsulError)) {
			t.Errorf("%s: got %v, expected a NeedsConsulError", name, err)
		}
	}
	settings.WithoutConsul = false
	if _, err := ConfigureJob(job, settings); !errors.As(err, new(*UnsupportedError)) {
		t.Errorf("got %v, expected an UnsupportedError", err)
	}
}
