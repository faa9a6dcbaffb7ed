package ingress

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A killed Terraform run leaves its reservation in the job, and any later release must be able to read it.
func TestReservation_ReadsRelease020Format(t *testing.T) {
	const stored = `{"service":"shop","mark":"m","until":"2027-01-02T03:04:05Z",` +
		`"claims":[{"kind":"port","port":80,"scope":"private"},{"kind":"name","name":"old"},` +
		`{"kind":"host","name":"a.test","path":"/api","scope":"main"}],` +
		`"move":{"from":{"name":"old","mark":"m","group":"old","upstream_port":81},"to":{"name":"shop","mark":"m","group":"pool-main"}}}`
	got := listReservations(&jobspec.Job{Job: api.Job{
		TaskGroups: []*api.TaskGroup{{Name: new("g"), Count: new(0), Meta: map[string]string{"ingress_reservation": stored}}},
	}})[0]
	assertEqual(t, "the service and its instance ID", []string{got.Service, got.InstanceID}, []string{"shop", "m"})
	assertEqual(t, "the expiry", got.ExpiresAt, time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC))
	assertEqual(t, "the claims", got.Claims, []claim.Claim{
		{Kind: claim.Port, Port: 80, Scope: "private"},
		{Kind: claim.Name, Name: "old"},
		{Kind: claim.Host, Name: "a.test", Path: "/api", Scope: "main"},
	})
	assertEqual(t, "the move", got.Move, &move{
		From: Key{Name: "old", InstanceID: "m", Group: "old", UpstreamPort: 81}, To: Key{
			Name: "shop", InstanceID: "m", Group: "pool-main", UpstreamPort: 0,
		},
	})
}

// newJobDuringUpdate returns the job before and after the first write of c, which changes the name and host of service
// "shop".
func newJobDuringUpdate(t *testing.T) (before, intermediate *jobspec.Job, c Change) {
	before = newJobWithApps(t, newHTTPApp("shop", "a.test", ""))
	c = evaluateEdit(t, before, UpdateService(mustLookup(t, before, "shop").Key(), newHTTPApp("store", "b.test", "")))
	return before, c.Writes[0].Job, c
}

func TestReservation_WithinPoolAddsNoGroup(t *testing.T) {
	before, intermediate, c := newJobDuringUpdate(t)
	assertEqual(t, "the groups between the writes", listGroupNames(intermediate), listGroupNames(before))
	assertEqual(t, "the drift between the writes", readMainPool(t, intermediate).Drift, pool.Drift{})
	assertEqual(t, "the changed groups of each write", [][]string{c.Writes[0].ChangedGroups, c.Writes[1].ChangedGroups},
		[][]string{{"pool-main"}, nil})
	assertEqual(t, "the reservations at the end", len(listReservations(c.FinalJob())), 0)
}

func TestReservation_SurvivesOtherPoolEdits(t *testing.T) {
	_, intermediate, _ := newJobDuringUpdate(t)
	spec := readMainPool(t, intermediate).Spec
	spec.SparePorts++
	for name, job := range map[string]*jobspec.Job{
		"a new service":   mustAddServices(t, intermediate, newHTTPApp("blog", "blog.test", "")),
		"a restart":       evaluateEdit(t, intermediate, UpdatePool("one", spec)).FinalJob(),
		"a job's setting": mustReconfigure(t, intermediate, func(s *group.Settings) { s.Traefik.LogLevel = "DEBUG" }),
	} {
		for _, competitor := range []Service{newHTTPApp("late", "a.test", ""), newHTTPApp("shop", "c.test", "")} {
			_, _, err := AddService(job, competitor)
			assertEqual(t, "after "+name+", the claim of "+competitor.Name+" is reserved",
				requireErrorAs[*claim.ConflictError](t, err).Reserved, true)
		}
	}
}

func TestReservation_ExpiredIsIgnoredAndRemovedFromWhatEditWrites(t *testing.T) {
	_, job, _ := newJobDuringUpdate(t)
	job = mustAddServices(t, job, newTCPService("db", 5432), newTCPService("cache", 6379))
	job = evaluateEdit(t, job, UpdateService(mustLookup(t, job, "db").Key(), newTCPService("db", 5433))).Writes[0].Job
	assertEqual(t, "the reservations", len(listReservations(job)), 2)

	dashboard := newBuiltinProxySettings()
	dashboard.DashboardPort = 5432
	for name, edit := range map[string]Edit{
		"a dashboard on its port": UpdateJob("id-of-the-job", dashboard),
		"a service on its host":   CreateService(newHTTPApp("late", "a.test", "")),
		"a service's update":      UpdateService(mustLookup(t, job, "cache").Key(), newTCPService("cache", 5432)),
		"a service's removal":     RemoveService(mustLookup(t, job, "cache").Key()),
		"a pool on its port":      CreatePool("three", pool.Spec{Name: "third", Ports: []int{5432}}),
		"a pool's update":         UpdatePool("two", pool.Spec{Name: "other", HTTPPort: 5432}),
		"a pool's removal":        DestroyPool("other", "two", false),
	} {
		c, err := edit(job, Attempt{Now: time.Time{}.Add(48 * time.Hour)})
		requireNoError(t, err)
		var remaining, expected []string
		for _, r := range listReservations(c.FinalJob()) {
			remaining = append(remaining, r.group)
		}
		if c.Service.Pool != "main" {
			expected = append(expected, "pool-main")
		}
		if jobspec.HasSameSpec(job, c.FinalJob()) {
			expected = append(expected, "db-reserved")
		}
		assertEqual(t, "the groups with a reservation after "+name, remaining, expected)
		if slices.Contains(c.Writes[0].ChangedGroups, "pool-main") && c.Service.Pool != "main" && name != "a dashboard on its port" {
			t.Errorf("%s: got pool-main as a changed group, expected a reservation cleanup not to count", name)
		}
	}
}
