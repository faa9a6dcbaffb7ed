package pool

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// MaxBytes limits the JSON of a pool's routes, and that of its state.
const MaxBytes = 4_000_000

// A stateRecord is the part of a [Pool] that is stored in its variable, after the routes.
type stateRecord struct {
	Generation uint64 `json:"generation"`
	// SpecDigest is [Pool.hashSpec] of the pool for which the routes were rendered. RoutesDigest is a digest of their text.
	SpecDigest   string `json:"spec_digest"`
	RoutesDigest string `json:"routes_digest"`
	// Spares gives the order of the spare ports. The job determines which exist.
	Spares        []int             `json:"spares,omitempty"`
	Services      []traefik.Route   `json:"services,omitempty"`
	Upstreams     []Upstream        `json:"upstreams,omitempty"`
	Retired       map[int]string    `json:"retired,omitempty"`
	DynamicConfig DynamicConfig     `json:"dynamic_config,omitzero"`
	Reservations  map[string]string `json:"reservations,omitempty"`
}

func (p Pool) newStateRecord() stateRecord {
	return stateRecord{
		Generation: p.Generation, SpecDigest: p.hashSpec(), Spares: p.Spares, Services: p.Services,
		Upstreams: p.Upstreams, Retired: p.Retired, DynamicConfig: p.DynamicConfig, Reservations: p.Reservations,
	}
}

// withState returns p, which has only the job's part, completed with state.
func (p Pool) withState(state stateRecord) Pool {
	p.Spares = slices.SortedStableFunc(slices.Values(p.Spares), func(a, b int) int {
		return slices.Index(state.Spares, a) - slices.Index(state.Spares, b)
	})
	p.Generation, p.Services, p.DynamicConfig = state.Generation, state.Services, state.DynamicConfig
	p.Upstreams, p.Retired, p.Reservations = state.Upstreams, state.Retired, state.Reservations
	return p
}

// A content is the [jobspec.Content] of a pool's group.
type content struct {
	pool  Pool
	state stateRecord
	// hasNewGeneration is true if state.Generation has been incremented since the variable was read.
	hasNewGeneration bool
}

// Encode renders the routes, and returns the text of the pool's variable.
func (c content) Encode() (string, error) {
	routesJSON := jobspec.Encode(c.pool.renderRoutes())
	routes := protocol.Compress(routesJSON)
	c.state.RoutesDigest = hashStrings([]string{routes})
	stateJSON := jobspec.Encode(c.state)
	if max(len(routesJSON), len(stateJSON)) > MaxBytes {
		return "", &LimitError{Pool: c.pool.Name, Limit: SizeLimit, Max: MaxBytes / 1000}
	}
	return routes + protocol.Separator + protocol.Compress(stateJSON), nil
}

func (p Pool) renderRoutes() protocol.Routes {
	services := slices.Clone(p.Services)
	for i, s := range services {
		services[i].UpstreamPort = p.LocalPort(s.Destination)
	}
	routes := p.Traefik().RenderRoutes(services)
	routes.Generation, routes.SpecID = p.Generation, p.computeSpecID()
	return routes
}

// parseText decodes the text of a pool's variable. Its errors never quote the text.
func parseText(text string) (state stateRecord, areRoutesEdited bool, err error) {
	routes, compressedState, _ := strings.Cut(text, protocol.Separator)
	stateJSON, err := protocol.Decompress(compressedState)
	if err != nil {
		return stateRecord{}, false, err
	}
	if json.Unmarshal(stateJSON, &state) != nil || state.Generation == 0 {
		return stateRecord{}, false, errors.New("it is not the JSON that the provider wrote")
	}
	return state, state.RoutesDigest != hashStrings([]string{routes}), nil
}

// Attach returns job with p as the state of the named group, and with the next generation of routes. The edits that share a
// write share that generation.
func (p Pool) Attach(job *jobspec.Job, group string) *jobspec.Job {
	if !hasNewGeneration(job.Attachments[group]) {
		p.Generation++
	}
	return p.attach(job, group, true)
}

// AttachReservations is [Pool.Attach] for a change to Reservations only, which no node needs to load.
func (p Pool) AttachReservations(job *jobspec.Job, group string) *jobspec.Job {
	return p.attach(job, group, hasNewGeneration(job.Attachments[group]))
}

func (p Pool) attach(job *jobspec.Job, group string, hasNewGeneration bool) *jobspec.Job {
	p.Generation = max(p.Generation, 1)
	return jobspec.WithAttachment(job, group, &jobspec.Attachment{
		Stored: jobspec.Deref(job.Attachments[group]).Stored, IsEdited: true, Content: content{p, p.newStateRecord(), hasNewGeneration},
	})
}

func hasNewGeneration(a *jobspec.Attachment) bool {
	c, _ := jobspec.Deref(a).Content.(content)
	return c.hasNewGeneration && a.IsEdited
}

// WithSavedState returns p with the newest complete state among texts, which are nodes' copies of the pool's variable. It
// returns false if none is newer than that of p.
func (p Pool) WithSavedState(texts []string) (_ Pool, isNewer bool) {
	for _, text := range texts {
		if state, _, err := parseText(text); err == nil && state.Generation > p.Generation {
			p, isNewer = p.withState(state), true
		}
	}
	return p, isNewer
}

// maxSegmentLength is the longest name in the path of a chunk. Two of them and the chunk's own name fit a variable path.
const maxSegmentLength = 48

var variablePathPattern = regexp.MustCompile(`^[A-Za-z0-9_~/-]{1,128}$`)

// FormatChunkPrefix returns the path prefix of the chunks of all pools of job.
func FormatChunkPrefix(job string) string {
	return "ingress/pools/" + shortenSegment(jobspec.EncodePathSegment(job)) + "/"
}

func shortenSegment(name string) string {
	if len(name) > maxSegmentLength {
		return hashStrings([]string{name})
	}
	return name
}

// LocateVariable returns the variable paths of a pool. Nomad lets a task read the path that is named after it without a policy.
// If the names do not form a valid path, the variable is beside the chunks.
func LocateVariable(job, group, pool string) jobspec.AttachmentLocation {
	chunks := FormatChunkPrefix(job) + shortenSegment(pool)
	location := jobspec.AttachmentLocation{Path: "nomad/jobs/" + job + "/" + group + "/" + TraefikTask, ChunkPrefix: chunks + "/"}
	if !variablePathPattern.MatchString(location.Path) {
		location.Path = chunks
	}
	return location
}
