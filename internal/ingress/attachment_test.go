package ingress

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/dynamicconfig"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// newJobWithFourPools returns a job with the direct pools "main" and "direct", and the pools "sidecar" and "sidecar-2". Each name
// is also the pool's instance ID.
func newJobWithFourPools(t testingT) *jobspec.Job {
	t.Helper()
	job := newTestJob(t, group.DefaultSettings())
	for i, name := range []string{"main", "direct", "sidecar", "sidecar-2"} {
		spec := pool.Spec{Name: name, Direct: i < 2, SparePorts: 4, HTTPSPort: 8440 + i}
		job = evaluateEdit(t, job, CreatePool(name, spec)).FinalJob()
	}
	return storeAttachments(t, job)
}

func TestDirectPool_EditsNeverChangeJobSpec(t *testing.T) {
	t.Parallel()
	job := mustAddServices(t, newJobWithFourPools(t),
		newHTTPApp("shop", "shop.test", ""), newTCPService("db", 5432), newTCPService("cache", 0).withPool("sidecar"))
	job = evaluateEdit(t, job, UpdateService(mustLookup(t, job, "db").Key(), newTCPService("db", 5433))).Writes[0].Job
	renamed := newTCPService("redis", 0).withPool("sidecar")
	job = evaluateEdit(t, job, UpdateService(mustLookup(t, job, "cache").Key(), renamed)).Writes[0].Job
	job = storeAttachments(t, job)
	assertEqual(t, "the number of expired reservations", len(listReservations(job)), 2)

	shop := mustLookup(t, job, "shop").Key()
	successor := newHTTPApp("cache", "blog.test", "")
	successor.InstanceID = "new"
	config, err := dynamicconfig.Parse("http: {routers: {a: {rule: b}}}")
	requireNoError(t, err)
	for name, edit := range map[string]Edit{
		"a creation":                    CreateService(newHTTPApp("blog", "blog.test", "")),
		"a creation with a former name": CreateService(successor),
		"an update":                     UpdateService(shop, newHTTPApp("shop", "store.test", "")),
		"a rename":                      UpdateService(shop, newHTTPApp("store", "shop.test", "")),
		"a move":                        UpdateService(shop, newHTTPApp("store", "shop.test", "").withPool("direct")),
		"a removal":                     RemoveService(shop),
		"a certificate":                 PutCertificate("ingress", "shop", certificate.Create("shop", "id", issuePair(t, "shop.test"))),
		"a dynamic_config":              WithDynamicConfig(UpdatePool("main", readMainPool(t, job).Spec), "main", config),
	} {
		a := Attempt{CanRollBack: true, Now: time.Time{}.Add(48 * time.Hour), Variables: Variables{}}
		c, err := edit(job, a)
		for unread := new(jobspec.UnreadError); errors.As(err, &unread); c, err = edit(job, a) {
			a.Variables[unread.Scope] = nil
		}
		requireNoError(t, err)
		assertEqual(t, name+" has writes", len(c.Writes) > 0, true)
		for _, w := range c.Writes {
			assertEqual(t, name+" keeps the spec", jobspec.HasSameSpec(job, w.Job), true)
			assertEqual(t, name+" keeps another pool", w.Job.Attachments["pool-sidecar"] == job.Attachments["pool-sidecar"], true)
			assertEqual(t, "the groups that "+name+" starts", w.StartedGroups, nil)
		}
	}
}

// An interruptedJob makes the writes of service edits one at a time, and checks each intermediate state.
type interruptedJob struct {
	t   *rapid.T
	job *jobspec.Job
	now time.Time
}

// applyWrites makes at most maxWrites writes of edit, where a job and its attachment count as two. It returns the first change.
func (j *interruptedJob) applyWrites(edit Edit, a Attempt, maxWrites int) (first Change, err error) {
	a.Now = j.now
	for i := range maxWrites {
		c, err := edit(j.job, a)
		if i == 0 {
			first = c
		}
		if err != nil || len(c.Writes) == 0 {
			return first, err
		}
		next := c.Writes[0].Job
		a.IsRetry = true
		var editedGroups []string
		for name, attachment := range next.Attachments {
			if attachment != j.job.Attachments[name] {
				editedGroups = append(editedGroups, name)
			}
		}
		if len(editedGroups) > 1 {
			j.t.Fatalf("got one write of the attachments %q, expected at most one", editedGroups)
		}
		if !jobspec.HasSameSpec(j.job, next) {
			next = &jobspec.Job{Job: next.Job, Attachments: j.job.Attachments}
		}
		j.job = storeAttachments(j.t, next)
		j.checkInvariants()
	}
	return first, nil
}

func (j *interruptedJob) checkInvariants() {
	pools, err := ListPools(j.job)
	requireNoError(j.t, err)
	for _, p := range pools {
		if p.NeedsRepair() {
			j.t.Fatalf("got pool %s with error %v and drift %+v, expected an upstream for each route", p.Name, p.Unreadable, p.Drift)
		}
	}
	if names := listServiceNames(j.t, j.job); countDistinct(names) != len(names) {
		j.t.Fatalf("got services %q, expected distinct names", names)
	}
}

// drawPooledService returns a service whose destinations are few, so that services share and release upstreams.
func drawPooledService(t *rapid.T, instanceID string) Service {
	s := newTCPService(rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "name"), 0)
	s.InstanceID, s.Destination.Name = instanceID, rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "destination")
	return s.withPool(rapid.SampledFrom([]string{"", "main", "direct", "sidecar", "sidecar", "sidecar-2"}).Draw(t, "pool"))
}

func (j *interruptedJob) applyRandomEdit(step int) {
	const allWrites = 12
	desired := drawPooledService(j.t, fmt.Sprint("id-", step))
	edit, before := CreateService(desired), Service{}
	if names := listServiceNames(j.t, j.job); len(names) > 0 && rapid.IntRange(0, 3).Draw(j.t, "operation") > 0 {
		before = mustLookup(j.t, j.job, rapid.SampledFrom(names).Draw(j.t, "service"))
		desired.InstanceID = before.InstanceID
		if edit = UpdateService(before.Key(), desired); rapid.IntRange(0, 3).Draw(j.t, "removal") == 3 {
			edit, desired = RemoveService(before.Key()), Service{InstanceID: before.InstanceID}
		}
	}
	c, err := j.applyWrites(edit, Attempt{CanRollBack: true}, rapid.IntRange(1, 5).Draw(j.t, "writes"))
	if conflict, _ := errors.AsType[*claim.ConflictError](err); conflict != nil && conflict.Kind == claim.Name {
		return
	}
	requireNoError(j.t, err)

	expected := desired
	switch next := rapid.SampledFrom([]string{"resume", "roll back", "abandon"}).Draw(j.t, "next"); {
	case next == "abandon":
		j.now = j.now.Add(rapid.SampledFrom([]time.Duration{0, 2 * ReservationTTL}).Draw(j.t, "delay"))
		return
	case next == "roll back" && c.Rollback != nil:
		edit, expected = c.Rollback, before
	}
	_, err = j.applyWrites(edit, Attempt{IsRetry: true}, allWrites)
	requireNoError(j.t, err)
	remaining, err := edit(j.job, Attempt{IsRetry: true, Now: j.now})
	requireNoError(j.t, err)
	got, _ := FindService(j.job, Key{InstanceID: desired.InstanceID, Name: desired.InstanceID})
	assertEqual(j.t, "the name, pool, destination and remaining writes",
		[]any{got.Name, got.Pool, got.Destination, len(remaining.Writes)}, []any{expected.Name, expected.Pool, expected.Destination, 0})
	assertEqual(j.t, "the number of copies", len(listGroupsWithCopy(j.job, desired.InstanceID)), min(len(expected.Name), 1))
}

func TestServiceEdits_ConsistentAndResumableAfterEachWrite(t *testing.T) {
	t.Parallel()
	empty := newJobWithFourPools(t)
	rapid.Check(t, func(t *rapid.T) {
		j := interruptedJob{t: t, job: empty}
		for step := range rapid.IntRange(2, 8).Draw(t, "steps") {
			j.applyRandomEdit(step)
		}
	})
}

func TestRestorePool_UsesNewestCopy(t *testing.T) {
	older := newJobWithMainPool(t, group.DefaultSettings())
	newer := storeAttachments(t, mustAddServices(t, older, newTCPService("cache", 0).withPool("main")))
	olderText, newerText := older.Attachments["pool-main"].Stored.Text, newer.Attachments["pool-main"].Stored.Text
	withVariable := func(text string, index uint64) *jobspec.Job {
		return jobspec.WithAttachment(newer, "pool-main", &jobspec.Attachment{Stored: jobspec.StoredText{Text: text, Index: index}})
	}
	withoutSpec := editGroupManually(withVariable("", 0), "pool-main", func(g *api.TaskGroup) { g.Services[1].CanaryMeta = nil })
	for name, c := range map[string]struct {
		job           *jobspec.Job
		copies        []string
		isRestored    bool
		expectedError error
	}{
		"missing":           {job: withVariable("", 0), copies: []string{newerText, olderText}, isRestored: true},
		"garbled":           {job: withVariable("garbled", 9), copies: []string{"garbled", newerText}, isRestored: true},
		"outdated":          {job: withVariable(olderText, 9), copies: []string{newerText}, isRestored: true},
		"current":           {job: newer, copies: []string{olderText, newerText}},
		"no copies":         {job: withVariable("", 0)},
		"incomplete copies": {job: withVariable("", 0), copies: []string{newerText[:len(newerText)-8]}, expectedError: ErrIncompleteCopies},
		"unreadable spec":   {job: withoutSpec, copies: []string{newerText}},
	} {
		change, err := RestorePool("main", mainPoolID, c.copies)(c.job, Attempt{})
		if !errors.Is(err, c.expectedError) || (len(change.Writes) > 0) != c.isRestored {
			t.Errorf("%s: got %d writes and error %v, expected a write: %t, and %v",
				name, len(change.Writes), err, c.isRestored, c.expectedError)
		}
		if len(change.Writes) == 0 {
			continue
		}
		restored := storeAttachments(t, change.FinalJob())
		expected := readMainPool(t, newer)
		expected.Generation++
		assertEqual(t, name+": the pool", readMainPool(t, restored), expected)
		assertEqual(t, name+": the spec is unchanged", jobspec.HasSameSpec(c.job, restored), true)
	}
	if _, err := RestorePool("main", "previous-id", []string{newerText})(older, Attempt{}); !errors.Is(err, ErrReplaced) {
		t.Errorf("got %v for a different instance ID, expected ErrReplaced", err)
	}
}
