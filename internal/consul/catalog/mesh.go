// Package catalog predicts how Consul handles a connection: whether the destination exists, is healthy and allows it.
//
// All resources of a plan share a few requests for a datacenter's service names, failing checks and mesh configuration.
// A destination's instances are read only if those are inconclusive. No response includes the ingress sidecars, each of
// which would repeat all its upstreams, and every query allows stale reads.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

const (
	// requestTimeout limits one request. There is no retry, because a plan can proceed without the response.
	requestTimeout = 5 * time.Second
	// applySnapshotTTL is how long a snapshot that shows no fault is reused during an apply.
	applySnapshotTTL = 10 * time.Second
	// maxRedirects bounds a redirect cycle, which Consul rejects only within one datacenter.
	maxRedirects = 8
)

// Errors that explain an incomplete result.
var (
	ErrFilteredByACLs = errors.New("the token may not read every service and node")
	ErrDisabled       = errors.New("the service mesh is turned off")
	// ErrDefaultPolicy indicates that no intention matches a connection and default_intention_policy cannot be read.
	ErrDefaultPolicy = errors.New("no intention matches, and this version of Consul may misreport its default_intention_policy")
)

// A scope is the datacenter, namespace and partition of one snapshot.
type scope struct{ datacenter, namespace, partition string }

func getScope(d jobspec.Destination) scope { return scope{d.Datacenter, d.Namespace, d.Partition} }

func (s scope) newQueryOptions(ctx context.Context) *consulapi.QueryOptions {
	options := &consulapi.QueryOptions{Datacenter: s.datacenter, Namespace: s.namespace, Partition: s.partition, AllowStale: true}
	return options.WithContext(ctx)
}

// A Reader queries Consul and caches the responses for all resources of one provider block.
type Reader struct {
	consul          *client.Consul
	snapshots       client.MemoMap[scope, *snapshot]
	defaultPolicies client.MemoMap[scope, bool]
	agentPorts      client.Memo[map[string]map[int]string]
	members         client.Memo[[]*consulapi.AgentMember]
	applying        atomic.Bool
}

// New returns a Reader. It sends no request.
func New(consul *client.Consul) *Reader { return &Reader{consul: consul} }

// BeginApply records that an apply has started. Other resources may now modify Consul, so a fault is reported only
// after a new snapshot confirms it.
func (r *Reader) BeginApply() { r.applying.Store(true) }

// getCacheCutoff returns the earliest acceptable time of a snapshot. Before an apply starts it returns the zero time,
// so that the entire plan uses the first snapshot.
func (r *Reader) getCacheCutoff(maxAge time.Duration) time.Time {
	if r.applying.Load() {
		return time.Now().Add(-maxAge)
	}
	return time.Time{}
}

// A Connection describes a connection from an ingress to a destination.
type Connection struct {
	// Source is the Consul service that connects.
	Source string
	// To is the destination. An empty datacenter, namespace or partition means the provider's.
	To jobspec.Destination
	// Direct is true if Traefik dials the instances itself, ignoring Consul's config entries. The other two fields
	// require Direct: OutsideMesh selects plain catalog instances, and Tag selects the instances with that tag.
	Direct, OutsideMesh bool
	Tag                 string
}

// Evaluate predicts the result of c. To save a request, it leaves HealthyCount nil if the snapshot shows that the
// destination is healthy.
func (r *Reader) Evaluate(ctx context.Context, c Connection) Result {
	now := r.getCacheCutoff(0)
	if v := r.evaluate(ctx, r.getCacheCutoff(applySnapshotTTL), c, false); !v.hasFault() {
		return v
	}
	return r.evaluate(ctx, now, c, false)
}

// EvaluateSince is like Evaluate, with snapshots taken at or after notBefore. It always sets HealthyCount if it can be
// read.
func (r *Reader) EvaluateSince(ctx context.Context, notBefore time.Time, c Connection) Result {
	return r.evaluate(ctx, notBefore, c, true)
}

func (r *Reader) evaluate(ctx context.Context, notBefore time.Time, c Connection, countHealthy bool) Result {
	v := Result{Target: c.To}
	s := r.resolveRedirects(ctx, notBefore, c, &v)
	if s == nil {
		return v
	}
	c.To = v.Target
	if countHealthy || !s.isKnownHealthy(c) {
		found, err := r.listEndpoints(ctx, s, c)
		if v.Err = err; err == nil {
			s.evaluateHealth(&v, c, found)
		}
	}
	if !c.OutsideMesh && s.evaluateIntentions(&v, c.Source) {
		allowed, err := r.isAllowedByDefault(ctx, c.Source, c.To)
		if v.Err = cmp.Or(v.Err, err); err == nil {
			v.Allowed = &allowed
		}
	}
	return v
}

// resolveRedirects follows the redirects of v.Target. It returns the snapshot that covers the final target, or nil if
// none does.
func (r *Reader) resolveRedirects(ctx context.Context, notBefore time.Time, c Connection, v *Result) *snapshot {
	for range maxRedirects {
		if v.Target.Peer != "" { // A peer's intentions cannot be read.
			break
		}
		s, err := r.getSnapshot(ctx, notBefore, getScope(v.Target))
		switch {
		case err != nil:
			v.Err = err
			return nil
		case c.OutsideMesh:
			return s
		case s.disabled.Load():
			v.Err = ErrDisabled
			return nil
		}
		s.addRouting(v)
		next := s.applyRedirect(v.Target)
		if next != v.Target && c.Direct {
			v.Routing = append(v.Routing, "redirect")
		}
		if next == v.Target || c.Direct {
			return s
		}
		v.Target = next
	}
	return nil
}

func (r *Reader) getSnapshot(ctx context.Context, notBefore time.Time, target scope) (*snapshot, error) {
	return r.snapshots.Get(target).GetSince(notBefore, func() (*snapshot, error) {
		return doSharedRequest(ctx, r.consul, func(ctx context.Context, client *consulapi.Client) (*snapshot, error) {
			return readSnapshot(ctx, client, target, r.consul.IsAnonymous())
		})
	})
}

// doSharedRequest calls send once. Other callers share the result, so cancellation of ctx does not cancel the request.
func doSharedRequest[T any](
	ctx context.Context, consul *client.Consul, send func(context.Context, *consulapi.Client) (T, error),
) (value T, err error) {
	apiClient, err := consul.Client()
	if err != nil {
		return value, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	if value, err = send(ctx, apiClient); client.StatusCode(err) == http.StatusForbidden {
		err = errors.Join(ErrFilteredByACLs, err)
	}
	return value, err
}
