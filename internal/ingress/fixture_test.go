package ingress

import (
	"bytes"
	"errors"
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// testingT is the interface common to testing.T and rapid.T.
type testingT interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

func requireNoError(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// requireErrorAs returns err as an E, or fails the test immediately.
func requireErrorAs[E error](t *testing.T, err error) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got error %v, expected a %T", err, found)
	}
	return found
}

func assertEqual[T any](t testingT, description string, got, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, got); diff != "" {
		t.Errorf("%s (-expected +got):\n%s", description, diff)
	}
}

// assertEqualJSON compares the JSON encodings of got and expected, which is the form that Nomad receives.
func assertEqualJSON[T any](t testingT, description string, got, expected T) {
	t.Helper()
	if !bytes.Equal(jobspec.Encode(got), jobspec.Encode(expected)) {
		t.Errorf("%s (-expected +got):\n%s", description, cmp.Diff(jobspec.Clone(expected), jobspec.Clone(got)))
	}
}

// snapshotJob returns a function that fails the test if job was modified after the snapshot.
func snapshotJob(t testingT, job *jobspec.Job) func() {
	before, attachments := jobspec.Encode(job), maps.Clone(jobspec.Deref(job).Attachments)
	return func() {
		t.Helper()
		if !bytes.Equal(jobspec.Encode(job), before) || !maps.Equal(jobspec.Deref(job).Attachments, attachments) {
			t.Errorf("got a modified input job, expected the edit to copy it")
		}
	}
}

// newTCPService returns a service with no optional settings. port may be 0.
func newTCPService(name string, port int) Service {
	return Service{
		Name: name, Listener: Listener{Port: port}, Route: Route{Destination: jobspec.Destination{Name: name},
			Protocol: traefik.TCP}, InstanceID: "id-of-" + name,
	}
}

func (s Service) withGroup(group string) Service {
	s.Group = group
	return s
}

// newTestJob returns a managed job with settings and services.
func newTestJob(t testingT, settings group.Settings, services ...Service) *jobspec.Job {
	t.Helper()
	job, err := NewJob("ingress", api.DefaultNamespace, "id-of-the-job", settings)
	requireNoError(t, err)
	return mustAddServices(t, job, services...)
}

func mustAddServices(t testingT, job *jobspec.Job, services ...Service) *jobspec.Job {
	t.Helper()
	defer snapshotJob(t, job)()
	for _, s := range services {
		var err error
		job, _, err = AddService(job, s)
		requireNoError(t, err)
	}
	return job
}

func mustLookup(t testingT, job *jobspec.Job, name string) Service {
	t.Helper()
	s, err := LookupService(job, name)
	requireNoError(t, err)
	return s
}

// applyServiceUpdate returns job after all writes that update current to desired, and the service as read back.
func applyServiceUpdate(job *jobspec.Job, current, desired Service) (*jobspec.Job, Service, error) {
	c, err := UpdateService(current.Key(), desired)(job, Attempt{CanRollBack: true})
	if len(c.Writes) > 0 {
		job = c.FinalJob()
	}
	return job, c.Service, err
}

// tryEditService reads the service called name, applies edit to it, and writes the result.
func tryEditService(t testingT, job *jobspec.Job, name string, edit func(*Service)) (*jobspec.Job, error) {
	t.Helper()
	defer snapshotJob(t, job)()
	current := mustLookup(t, job, name)
	desired := current
	edit(&desired)
	job, _, err := applyServiceUpdate(job, current, desired)
	return job, err
}

func mustEditService(t testingT, job *jobspec.Job, name string, edit func(*Service)) *jobspec.Job {
	t.Helper()
	job, err := tryEditService(t, job, name, edit)
	requireNoError(t, err)
	return job
}

func mustRemoveService(t testingT, job *jobspec.Job, name string) *jobspec.Job {
	t.Helper()
	defer snapshotJob(t, job)()
	job, err := deleteService(job, mustLookup(t, job, name))
	requireNoError(t, err)
	return job
}

func mustReconfigure(t testingT, job *jobspec.Job, edit func(*group.Settings)) *jobspec.Job {
	t.Helper()
	defer snapshotJob(t, job)()
	settings, err := ReadSettings(job)
	requireNoError(t, err)
	priority := settings.Priority
	if edit(&settings); settings.Priority == 0 {
		settings.Priority = priority
	}
	job, err = ConfigureJob(job, settings)
	requireNoError(t, err)
	got, err := ReadSettings(job)
	requireNoError(t, err)
	assertEqual(t, "the settings read back", got, settings)
	return job
}

// editGroupManually returns a copy of job with edit applied to group, which simulates an edit outside Terraform.
func editGroupManually(job *jobspec.Job, group string, edit func(*api.TaskGroup)) *jobspec.Job {
	job = &jobspec.Job{Job: jobspec.Clone(job.Job), Attachments: job.Attachments}
	edit(jobspec.FindGroup(job, group))
	return job
}

func listGroupNames(job *jobspec.Job) (names []string) {
	for _, g := range job.TaskGroups {
		names = append(names, *g.Name)
	}
	return names
}

func listServiceNames(t testingT, job *jobspec.Job) (names []string) {
	t.Helper()
	services, err := ListServices(job)
	requireNoError(t, err)
	for _, s := range services {
		names = append(names, s.Name)
	}
	return names
}

// newBuiltinProxySettings returns settings that require neither Docker nor Envoy.
func newBuiltinProxySettings() group.Settings {
	s := group.DefaultSettings()
	s.Traefik.Driver, s.Sidecar.Proxy, s.Sidecar.Driver = "raw_exec", group.Builtin, "raw_exec"
	return s
}

func listRestarts(before, after *jobspec.Job, service string) []Restart {
	var c Change
	c.appendWrite(before, after, service, true)
	return c.Restarts
}

// storeAttachments returns job as another process reads it after a write: with its edited attachments encoded as text.
func storeAttachments(t testingT, job *jobspec.Job) *jobspec.Job {
	t.Helper()
	for group, attachment := range job.Attachments {
		if jobspec.Deref(attachment).IsEdited {
			text, err := attachment.Content.Encode()
			requireNoError(t, err)
			stored := jobspec.StoredText{Text: text, Index: attachment.Stored.Index + 1}
			job = jobspec.WithAttachment(job, group, &jobspec.Attachment{Stored: stored})
		}
	}
	return job
}
