package jobspec

import (
	"maps"
	"reflect"

	"github.com/hashicorp/nomad/api"
)

// A Job is a Nomad job together with the attachments of its groups. Its JSON is that of the Nomad job alone.
type Job struct {
	api.Job
	// Attachments is indexed by group name. An entry is ignored unless its group has an [AttachmentLocation].
	Attachments map[string]*Attachment `json:"-"`
}

// An Attachment is the part of a group that is stored in Nomad variables, so that changing it needs no job write. It
// is immutable: an edit replaces it.
type Attachment struct {
	// Stored is the version that was read or written last. Its Index is 0 if the variable does not exist.
	Stored StoredText
	// Content is the decoded form of the attachment, and may be nil unless IsEdited.
	Content Content
	// IsEdited is true if Content must still be written, in place of Stored.
	IsEdited bool
}

// StoredText is one version of an attachment's text.
type StoredText struct {
	// Text is incomplete if a chunk is missing.
	Text string
	// Index is the ModifyIndex of the first variable.
	Index uint64
	// HasChunks is true if the text continues in further variables.
	HasChunks bool
}

// Content is the decoded form of an attachment. It is encoded once for each write, however many edits share that write.
type Content interface {
	Encode() (text string, err error)
}

// An AttachmentLocation has the variable paths of an attachment.
type AttachmentLocation struct {
	// Path is the first variable, whose check-and-set commits a write. Text that does not fit continues below ChunkPrefix.
	Path, ChunkPrefix string
}

// The keys of a group's meta that hold its [AttachmentLocation].
const (
	metaAttachmentPath = "ingress_variable"
	metaChunkPrefix    = "ingress_chunks"
)

// SetAttachmentLocation stores location in g.
func SetAttachmentLocation(g *api.TaskGroup, location AttachmentLocation) {
	g.SetMeta(metaAttachmentPath, location.Path).SetMeta(metaChunkPrefix, location.ChunkPrefix)
}

// GetAttachmentLocation returns the location stored in g. Its Path is empty if g has no attachment.
func GetAttachmentLocation(g *api.TaskGroup) AttachmentLocation {
	return AttachmentLocation{Path: g.Meta[metaAttachmentPath], ChunkPrefix: g.Meta[metaChunkPrefix]}
}

// ListAttachmentLocations returns the locations of the groups that have one, by group name. job may be nil.
func ListAttachmentLocations(job *Job) map[string]AttachmentLocation {
	locations := map[string]AttachmentLocation{}
	for _, g := range Deref(job).TaskGroups {
		if location := GetAttachmentLocation(g); location.Path != "" {
			locations[*g.Name] = location
		}
	}
	return locations
}

// WithAttachment returns a shallow copy of job in which the named group has attachment.
func WithAttachment(job *Job, group string, attachment *Attachment) *Job {
	edited := *job
	edited.Attachments = map[string]*Attachment{}
	maps.Copy(edited.Attachments, job.Attachments)
	edited.Attachments[group] = attachment
	return &edited
}

// HasSameSpec reports whether a and b are equal apart from their attachments. Either may be nil.
func HasSameSpec(a, b *Job) bool {
	return a == b || a != nil && b != nil && reflect.DeepEqual(&a.Job, &b.Job)
}
