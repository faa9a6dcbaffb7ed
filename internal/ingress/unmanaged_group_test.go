package ingress

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestUnmanagedGroup_RestoredAfterServiceRemoval(t *testing.T) {
	t.Parallel()
	for name, edits := range map[string][]string{
		"native": nil, "one-sidecar": nil, "download": nil, "pinned": nil,
		"host-flags": {"network {", `network {` + "\n" + `mode = "bridge"`, `provider = "nomad"`, "", "v2.5.7", "v3.0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			original := runUnmanagedJob(t, name, edits...)
			web := newServiceWithAllOptions("shop").withGroup("proxy")
			web.Port = 9000
			job := registerJob(t, mustAddServices(t, original, newTCPService("cache", 6379).withGroup("proxy"), web))
			assertEqual(t, "restarts", listRestarts(original, job, "cache"), []Restart{
				{Group: "proxy", Services: listServiceNames(t, original), IsUnmanaged: true},
			})

			job = registerJob(t, mustEditService(t, job, "cache", func(s *Service) {
				s.Name, s.Port, s.Protocol = "redis", 6380, traefik.HTTP
			}))
			job = registerJob(t, mustRemoveService(t, mustRemoveService(t, job, "redis"), "shop"))
			// Nomad never removes the implicit constraints that it adds for a sidecar.
			job.TaskGroups[0].Constraints = job.TaskGroups[0].Constraints[:len(original.TaskGroups[0].Constraints)]
			assertEqualJSON(t, "groups", job.TaskGroups, original.TaskGroups)
		})
	}
}

func TestUnmanagedGroup_UnsafeEditErrorNamesCause(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cause, job string
		edits      []string
	}{
		{"host networking", "host-flags", nil},
		{"registers services with Nomad", "host-flags", []string{"network {", "network {\nmode = \"bridge\""}},
		{"network_mode", "native", []string{`ports   = ["https"]`, `network_mode = "host"`}},
		{"transparent proxy", "native", []string{"{ native = true }", "{\nsidecar_service {\nproxy {\ntransparent_proxy {}\n}\n}\n}"}},
		{"Traefik 1", "native", []string{"traefik:3", "traefik:1.7-alpine"}},
		{"none of its tasks runs Traefik", "native", []string{"traefik:3", "haproxy"}},
		{"does not come from the job's templates", "native", []string{"--configFile=/conf", "--configFile=/image"}},
		{"an artifact or a volume", "native", []string{`"secrets/static.yaml"`, `"/srv/static.yaml"`}},
		{"an artifact or a volume", "download", []string{`"--configfile", "local/all.toml"`, `"--configfile", "local/shipped.toml"`}},
		{"shell", "download", []string{`"local/traefik"`, `"sh"`, `"--configfile", "local/all.toml"`, `"-c", "local/traefik --ping"`}},
		{"Consul KV", "download", []string{"[entryPoints.web]\n\taddress = \":80\"", `{{ key "traefik/entrypoints" }}`}},
		{
			"template loop", "download", []string{
				"[entryPoints.web]", `{{ range ls "ports" }}[entryPoints.{{ .Key }}]`, `":80"`, `":{{ .Value }}"{{ end }}`,
			},
		},
		{
			"not in args", "native", []string{
				"--configFile=/conf/static.yaml",
				`--entrypoints.web.address=:80"` + "\n" + `entrypoint = ["traefik", "--providers.file.watch"] #`,
			},
		},
		{`another port labelled "db"`, "download", []string{`port "web"`, `port "DB"`}},
	} {
		t.Run(c.cause, func(t *testing.T) {
			t.Parallel()
			job := runUnmanagedJob(t, c.job, c.edits...)
			defer snapshotJob(t, job)()
			_, _, err := AddService(job, newTCPService("db", 5000).withGroup("proxy"))
			if e := requireErrorAs[*group.Error](t, err); e.Group != "proxy" || !strings.Contains(e.Error(), c.cause) {
				t.Errorf("got error %q, expected it to name the cause", e)
			}
			registerJob(t, mustAddServices(t, job, newTCPService("db", 5000)))
		})
	}
}

func TestListCatchAllRouters_UnmanagedAndNewGroup(t *testing.T) {
	t.Parallel()
	job := runUnmanagedJob(t, "download")
	assertEqual(t, "in the unmanaged group", listCatchAllRouters(jobspec.FindGroup(job, "proxy")), []string{"everywhere"})
	assertEqual(t, "in a new group", listCatchAllRouters(group.ReadModel(job).NewGroup("new", group.RoleServices)), nil)
}

func listDestinations(job *jobspec.Job) (names []string) {
	for _, u := range jobspec.ListUpstreams(group.FindUnmanagedSidecar(jobspec.FindGroup(job, "proxy"))) {
		names = append(names, u.DestinationName)
	}
	return names
}

func TestUnmanagedSidecar_KeepsSharedUpstream(t *testing.T) {
	t.Parallel()
	original := runUnmanagedJob(t, "one-sidecar")
	job := registerJob(t, mustRemoveService(t, mustRemoveService(t, original, "graphs"), "pg"))
	assertEqual(t, "upstreams after removals", listDestinations(job), []string{"grafana", "vault"})
	assertEqual(t, "ports of the container", jobspec.GetStrings(group.FindTraefikTask(job.TaskGroups[0]).Config, "ports"),
		[]string{"http", "vault"})

	_, err := tryEditService(t, original, "graphs", func(s *Service) { s.Destination.Name = "charts" })
	assertEqual(t, "the port that the other route keeps", requireErrorAs[*claim.ConflictError](t, err).Port, 13000)
	job = mustEditService(t, original, "graphs", func(s *Service) { s.Destination.Name, s.UpstreamPort = "charts", 13001 })
	assertEqual(t, "upstreams after a change", listDestinations(job), []string{"postgres", "grafana", "vault", "charts"})
	if !strings.Contains(concatTemplates(job, "proxy"), "localhost:13000") {
		t.Error("got no server localhost:13000, expected the other route to keep it")
	}
}

func TestUnmanagedSidecar_PreservesUpstreamVariable(t *testing.T) {
	t.Parallel()
	original := runUnmanagedJob(t, "one-sidecar")
	replica := newTCPService("replica", 5433).withGroup("proxy")
	replica.Destination = jobspec.Destination{Name: "postgres", Datacenter: "west"}
	assertEqual(t, "the unmanaged service", mustLookup(t, registerJob(t, mustAddServices(t, original, replica)), "pg"),
		mustLookup(t, original, "pg"))

	_, err := tryEditService(t, original, "vault", func(s *Service) { s.Destination = replica.Destination })
	if e := requireErrorAs[*group.Error](t, err); !strings.Contains(e.Error(), `"Postgres_RW" takes a port from a variable`) {
		t.Errorf("got error %q, expected it to name the cause", e)
	}
}

func TestUpdateService_PreservesUnmanagedRouteSettings(t *testing.T) {
	t.Parallel()
	original := runUnmanagedJob(t, "one-sidecar")
	job := registerJob(t, mustEditService(t, original, "vault", func(s *Service) { s.Port = 8300 }))
	assertEqual(t, "templates", concatTemplates(job, "proxy"), strings.Replace(concatTemplates(original, "proxy"), `":8200"`, `":8300"`, 1))
}

func TestUpdateService_GroupChangeKeepsPortSidecarAndMiddleware(t *testing.T) {
	t.Parallel()
	job := runUnmanagedJob(t, "one-sidecar")
	_, err := tryEditService(t, job, "vault", func(s *Service) { s.Group = "vault" })
	assertEqual(t, "cause", requireErrorAs[*UnsupportedError](t, err).Cause,
		`service "vault" has a middleware, which it would lose in another group`)

	job = registerJob(t, mustEditService(t, job, "pg", func(s *Service) { s.Group = "pg" }))
	assertEqual(t, "the port", mustLookup(t, job, "pg").Port, 5432)
	assertEqual(t, "the unmanaged upstreams", listDestinations(job), []string{"grafana", "vault"})

	job = editGroupManually(job, "proxy", func(g *api.TaskGroup) { g.Services = nil })
	sidecar := findConsulService(jobspec.FindGroup(mustAddServices(t, job, newTCPService("db", 0)), "db"), "db").Connect.SidecarTask
	assertEqual(t, "a sidecar's image without an unmanaged sidecar", jobspec.GetString(sidecar.Config, "image"), "envoy:pinned")
}
