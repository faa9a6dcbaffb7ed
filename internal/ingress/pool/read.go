package pool

import (
	"fmt"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// Drift describes how a pool differs from what the provider last wrote.
type Drift struct {
	// StaticSpec drift can only be repaired by replacing the allocations. Other drift is repaired in place.
	StaticSpec bool
	// Routes is true if the routes in the variable were edited, or were rendered for another spec than the job has.
	Routes bool
	// Services is true if the watchdog check or the sidecar's upstreams were edited.
	Services bool
	// MissingUpstreams lists the destinations in the pool state whose upstream the sidecar lacks.
	MissingUpstreams []jobspec.Destination
}

// Any reports whether there is drift.
func (d Drift) Any() bool { return d.StaticSpec || d.Routes || d.Services }

// Read returns the pool of group g of job, and its drift. With a [StateError], the result has the part that is readable: the
// job's or the variable's. instanceID is the one in the group's metadata.
func Read(job *jobspec.Job, g *api.TaskGroup, instanceID string) (Pool, Drift, error) {
	decoded := decodeGroup(g)
	p, drift := decoded.pool, decoded.drift
	p.InstanceID = instanceID
	location := jobspec.GetAttachmentLocation(g)
	if location.Path == "" {
		return p, drift, decoded.err
	}
	attachment := decodeAttachment(job.Attachments[*g.Name])
	switch {
	case decoded.err != nil:
		p.Spares = attachment.state.Spares
		return p.withState(attachment.state), drift, decoded.err
	case attachment.cause != "":
		return p, drift, &StateError{Group: *g.Name, Variable: location.Path, Cause: attachment.cause}
	}
	p = p.withState(attachment.state)
	drift.Routes = attachment.areRoutesEdited || attachment.state.SpecDigest != p.hashSpec()
	if !p.Direct {
		hasUnknownUpstream := p.detectUpstreamDrift(findComponents(g), &drift)
		drift.Services = drift.Services || hasUnknownUpstream || drift.MissingUpstreams != nil
	}
	return p, drift, nil
}

// ReadRenderVersion returns the render version that g stores. It is 0 for an earlier format, or if it is unreadable.
func ReadRenderVersion(g *api.TaskGroup) int { return decodeGroup(g).pool.RenderVersion }

// LoadsCertificates reports whether the Traefik task of g has a template that references the certificate variables. It
// does not depend on the pool state, which may be unreadable.
func LoadsCertificates(g *api.TaskGroup) bool {
	return slices.ContainsFunc(jobspec.Deref(findComponents(g).task).Templates, func(t *api.Template) bool {
		return strings.Contains(jobspec.Deref(t.EmbeddedTmpl), jobspec.CertificateRoot)
	})
}

// A pool is read several times for each of its services, so the results of decoding are cached. Groups and attachments are not
// modified once they are part of a job. lru.New fails only for a size below 1.
var (
	groupCache, _      = lru.New[*api.TaskGroup, decodedGroup](64)
	attachmentCache, _ = lru.New[*jobspec.Attachment, decodedAttachment](64)
)

// A decodedGroup has the job's part of a pool, or all of a pool in an earlier format.
type decodedGroup struct {
	pool  Pool
	drift Drift
	// staticSpecDigest is the stored one.
	staticSpecDigest string
	err              error
}

func decodeGroup(g *api.TaskGroup) decodedGroup {
	decoded, isCached := groupCache.Get(g)
	if isCached {
		return decoded
	}
	found := findComponents(g)
	if record, ok := parseSpecRecord(g); ok && jobspec.GetAttachmentLocation(g).Path != "" {
		decoded.pool = Pool{Spec: record.Spec, Spares: record.Spares, Epoch: record.Epoch, RenderVersion: record.RenderVersion}
		decoded.staticSpecDigest = record.StaticSpecDigest
		decoded.drift.StaticSpec = found.identity == nil || found.admin == nil || found.task == nil ||
			record.StaticSpecDigest != found.hashStaticSpec() || !record.Spec.hasAllConstraints(g)
		decoded.drift.Services = !found.hasWatchdog()
	} else if decoded.pool, ok = readEarlierFormat(g); !ok {
		decoded.drift.StaticSpec = true
		decoded.err = &StateError{Group: *g.Name, Cause: "the metadata that stores its settings is missing or invalid"}
	}
	groupCache.Add(g, decoded)
	return decoded
}

type decodedAttachment struct {
	state           stateRecord
	areRoutesEdited bool
	// cause is the clause of a [StateError], or "".
	cause string
}

func decodeAttachment(a *jobspec.Attachment) decodedAttachment {
	if c, isDecoded := jobspec.Deref(a).Content.(content); isDecoded {
		return decodedAttachment{state: c.state}
	}
	if jobspec.Deref(a).Stored.Index == 0 {
		return decodedAttachment{cause: "it does not exist"}
	}
	decoded, isCached := attachmentCache.Get(a)
	if !isCached {
		var err error
		if decoded.state, decoded.areRoutesEdited, err = parseText(a.Stored.Text); err != nil {
			decoded.cause = fmt.Sprint(err)
		}
		attachmentCache.Add(a, decoded)
	}
	return decoded
}
