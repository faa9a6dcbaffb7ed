package store

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fake"
)

type textContent string

func (c textContent) Encode() (string, error) { return string(c), nil }

func newJobEdit(edit func(*jobspec.Job) *jobspec.Job) Edit {
	return Edit{BeforeSend: func() {}, Apply: func(job *jobspec.Job, _ jobspec.Variables) (jobspec.Write, error) {
		return jobspec.Write{Job: edit(job)}, nil
	}}
}

// withSuffix returns job with the named group, whose attachment ends with suffix.
func withSuffix(job *jobspec.Job, group, suffix string) *jobspec.Job {
	if jobspec.FindGroup(job, group) == nil {
		g := &api.TaskGroup{Name: &group}
		jobspec.SetAttachmentLocation(g, jobspec.AttachmentLocation{Path: "first/" + group, ChunkPrefix: "chunks/" + group + "/"})
		job = jobspec.WithGroup(job, g)
	}
	current := jobspec.Deref(job.Attachments[group])
	text := current.Stored.Text
	if current.IsEdited {
		text, _ = current.Content.Encode()
	}
	if strings.HasSuffix(text, suffix) {
		return job
	}
	return withText(job, group, text+suffix)
}

func withText(job *jobspec.Job, group, text string) *jobspec.Job {
	stored := jobspec.Deref(job.Attachments[group]).Stored
	return jobspec.WithAttachment(job, group, &jobspec.Attachment{Stored: stored, Content: textContent(text), IsEdited: true})
}

func newAppendEdit(group, suffix string) Edit {
	return newJobEdit(func(job *jobspec.Job) *jobspec.Job { return withSuffix(job, group, suffix) })
}

var writeIDPattern = regexp.MustCompile(`/[a-z0-9]{8}-`)

// assertWrites writes edits as one batch and checks the requests, without the write ID in a chunk's path. It returns the errors.
func (s storeFixture) assertWrites(job *Job, expected string, edits ...Edit) []error {
	s.Helper()
	s.UpdateState(func(state *fake.State) { state.WriteLog = nil })
	errs := s.writeAsOneBatch(job, edits...)
	if got := writeIDPattern.ReplaceAllString(strings.Join(s.State().WriteLog, ", "), "/"); got != expected {
		s.Errorf("got writes %q and errors %v, expected writes %q", got, errs, expected)
	}
	return errs
}

// assertText checks the attachment of group as another process reads it.
func (s storeFixture) assertText(group, expected string) {
	s.Helper()
	job, err := s.newJobHandle().Read(s.Context())
	if got := jobspec.Deref(jobspec.Deref(job).Attachments[group]).Stored.Text; err != nil || got != expected {
		s.Errorf("got error %v and %d bytes %.20q in group %s, expected %d bytes %.20q", err, len(got), got, group, len(expected), expected)
	}
}

func TestWrite_OneWriteForEachTarget(t *testing.T) {
	s := newStoreFixture(t, fake.State{})
	job := s.newJobHandle()
	s.assertWrites(job, "put first/a, put first/b, job", newAppendEdit("a", "1"), newAppendEdit("b", "1"))
	errs := s.assertWrites(job, "put first/a, put first/b, job",
		newAppendEdit("a", "2"), newAppendEdit("b", "3"), newAddGroupEdit("c", StageConfigure),
		newAppendEdit("a", "4"), newAppendEdit("b", "5"))
	if err := errors.Join(errs...); err != nil {
		t.Error(err)
	}
	s.assertText("a", "124")
	s.assertText("b", "135")
	s.assertWrites(job, "", newAppendEdit("a", "4"))
}

func TestWrite_JobPrecedesExistingAttachment(t *testing.T) {
	s := newStoreFixture(t, fake.State{RejectedText: "forbidden"})
	job := s.newJobHandle()
	s.assertWrites(job, "put first/a, job", newAppendEdit("a", "1"))
	newCombinedEdit := func(group, suffix string) Edit {
		return newJobEdit(func(job *jobspec.Job) *jobspec.Job {
			return withSuffix(jobspec.WithGroup(job, &api.TaskGroup{Name: &group}), "a", suffix)
		})
	}
	s.assertWrites(job, "job, put first/a", newCombinedEdit("b", "2"))
	s.assertWrites(job, "", newCombinedEdit("forbidden", "3"))
	if result, err := job.Write(t.Context(), newCombinedEdit("c", "forbidden")); err == nil || !result.Accepted || !result.HasSentJob {
		t.Errorf("got %+v and error %v for a rejected attachment, expected an error and an accepted job write", result, err)
	}
	s.assertText("a", "12")
}

func TestWrite_IsolatesInvalidAttachmentEdits(t *testing.T) {
	s := newStoreFixture(t, fake.State{RejectedText: "forbidden"})
	job := s.newJobHandle()
	s.assertWrites(job, "put first/a, job", newAppendEdit("a", "1"))
	errs := s.writeAsOneBatch(job, newAppendEdit("a", "2"), newAppendEdit("a", strings.Repeat("x", (maxChunks+1)*maxTextBytes)),
		newAppendEdit("a", "forbidden"), newAppendEdit("a", "3"))
	if errs[0] != nil || !errors.Is(errs[1], ErrAttachmentTooLarge) || errs[2] == nil || errs[3] != nil {
		t.Errorf("got errors %q, expected only edits 1 and 2 to fail", errs)
	}
	s.assertText("a", "123")
}

func TestWrite_ChunksPrecedeCommitAndReplacedOnesAreDeleted(t *testing.T) {
	s := newStoreFixture(t, fake.State{RejectedText: "forbidden"})
	job := s.newJobHandle()
	full := strings.Repeat("x", maxTextBytes)
	s.assertWrites(job, "put first/a, job", newAppendEdit("a", full))
	s.assertWrites(job, "put chunks/a/1, put first/a", newAppendEdit("a", "1"))
	s.assertWrites(job, "put chunks/a/1", newAppendEdit("a", full+"forbidden"))
	s.assertText("a", full+"1")
	s.assertWrites(job, "put chunks/a/1, put chunks/a/2, put first/a, delete chunks/a/1, delete chunks/a/1", newAppendEdit("a", full))
	s.assertText("a", full+"1"+full)

	s.assertWrites(job, "put first/a, delete chunks/a/1, delete chunks/a/2", newJobEdit(func(job *jobspec.Job) *jobspec.Job {
		return withText(job, "a", "2")
	}))
	s.assertText("a", "2")
}

func TestWrite_LargestAttachmentFitsWithLongestPaths(t *testing.T) {
	s := newStoreFixture(t, fake.State{})
	group := strings.Repeat("g", jobspec.MaxVariablePath-len("chunks//abcdefgh-24"))
	text := strings.Repeat("x", (maxChunks+1)*maxTextBytes)
	if _, err := s.newJobHandle().Write(t.Context(), newAppendEdit(group, text)); err != nil {
		t.Fatal(err)
	}
	s.assertText(group, text)
}

func TestRead_MissingChunkTruncatesText(t *testing.T) {
	s := newStoreFixture(t, fake.State{})
	full := strings.Repeat("x", maxTextBytes)
	s.assertWrites(s.newJobHandle(), "put chunks/a/1, put first/a, job", newAppendEdit("a", full+"1"))
	s.UpdateState(func(state *fake.State) {
		maps.DeleteFunc(state.Variables, func(path string, _ api.Variable) bool { return path != "first/a" })
	})
	s.assertText("a", full)
}

func TestWrite_DeletesOrphanedAttachments(t *testing.T) {
	s := newStoreFixture(t, fake.State{RejectedText: `"Name":"forbidden"`})
	job := s.newJobHandle()
	large := strings.Repeat("x", maxTextBytes+1)
	s.assertWrites(job, "put chunks/a/1, put first/a, put first/ab, job", newAppendEdit("a", large), newAppendEdit("ab", "1"))
	s.assertWrites(job, "put first/forbidden, delete first/forbidden", newAppendEdit("forbidden", "1"))
	s.assertWrites(job, "job, delete first/a, delete chunks/a/1", newJobEdit(func(job *jobspec.Job) *jobspec.Job {
		return jobspec.WithoutGroups(job, func(g *api.TaskGroup) bool { return *g.Name == "a" })
	}))
	if got := slices.Sorted(maps.Keys(s.State().Variables)); !slices.Equal(got, []string{"first/ab"}) {
		t.Errorf("got variables %q, expected only first/ab", got)
	}
}

func TestWrite_ReplacesVariablesOfInterruptedCreation(t *testing.T) {
	s := newStoreFixture(t, fake.State{})
	s.UpdateState(func(state *fake.State) {
		state.Variables["first/a"], state.Variables["chunks/a/old"] = api.Variable{ModifyIndex: 5}, api.Variable{ModifyIndex: 4}
	})
	s.assertWrites(s.newJobHandle(), "put first/a, delete chunks/a/old, job", newAppendEdit("a", "1"))
	s.assertText("a", "1")
}

// A write of an attachment does not change the job's index, so it would not invalidate a job write that is still in transit.
func TestWrite_ResendsJobBeforeReleasingLock(t *testing.T) {
	s := newStoreFixture(t, fake.State{UnavailableCount: 2})
	lockIDs := map[string]bool{}
	edit := newAddGroupEdit("a", StageClaim)
	edit.BeforeSend = func() { lockIDs[s.State().LockID] = true }
	if _, err := s.newJobHandle().Write(t.Context(), edit); err != nil || len(lockIDs) != 1 || s.State().WriteCount != 1 {
		t.Errorf("got error %v and %d writes in %d lock acquisitions, expected one of each", err, s.State().WriteCount, len(lockIDs))
	}
}
