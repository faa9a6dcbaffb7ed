package issuance

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// CertificateTimeout is how long an apply waits for an issuer's certificates. They follow later if it expires.
const CertificateTimeout = 45 * time.Second

// Pools reads what the nodes of some pools of one job report about their hosts.
type Pools struct {
	Watcher *rollout.Watcher
	Job     *store.Job
	Groups  []string
}

// ListHTTPSGroups returns the groups of the pools of job that present certificates. job may be nil.
func ListHTTPSGroups(job *jobspec.Job) (groups []string) {
	for _, g := range jobspec.Deref(job).TaskGroups {
		if pool.LoadsCertificates(g) {
			groups = append(groups, *g.Name)
		}
	}
	return groups
}

// ReadStatuses returns the status of each running allocation that can be read, from reads that started at or after notBefore.
// It also returns an error if one cannot.
func (p Pools) ReadStatuses(ctx context.Context, notBefore time.Time) (statuses []*protocol.Status, err error) {
	for _, group := range p.Groups {
		read, readErr := p.Watcher.ReadPoolStatuses(ctx, p.Job, group, notBefore)
		statuses, err = append(statuses, read...), cmp.Or(err, readErr)
	}
	return statuses, err
}

// Poll passes current statuses to isDone until that returns true, or timeout expires. It returns the last error of reading them.
func (p Pools) Poll(ctx context.Context, timeout time.Duration, isDone func([]*protocol.Status) bool) error {
	deadline := time.Now().Add(timeout)
	for notBefore := time.Now(); ; notBefore = time.Now().Add(-pollInterval / 2) {
		statuses, err := p.ReadStatuses(ctx, notBefore)
		if isDone(statuses) || time.Now().After(deadline) || !client.Sleep(ctx, pollInterval) {
			return err
		}
	}
}

// ListHosts returns, sorted, the hosts that match in any of statuses. A host whose pool cannot write its requests has that error.
func ListHosts(statuses []*protocol.Status, match func(acme.HostStatus) bool) (hosts []acme.HostStatus) {
	for _, status := range statuses {
		for _, h := range status.Hosts {
			if h.RequestedFrom != "" {
				h.Error = cmp.Or(status.RequestsError, h.Error)
			}
			if match(h) {
				hosts = append(hosts, h)
			}
		}
	}
	slices.SortFunc(hosts, func(a, b acme.HostStatus) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(b.Error, a.Error))
	})
	return slices.CompactFunc(hosts, func(a, b acme.HostStatus) bool { return a.Host == b.Host })
}

// A CertificateWait selects what [Pools.AwaitCertificates] waits for.
type CertificateWait struct {
	Match func(acme.HostStatus) bool
	// SettingsIndex is that of an issuer's new settings, or 0. An order that failed with earlier ones is about to be repeated.
	SettingsIndex uint64
	// IsLoaded, if set, must also hold for the status of every node.
	IsLoaded func(*protocol.Status) bool
}

// AwaitCertificates waits until each host that matches and that an issuer is responsible for has a valid certificate on every
// node, or an order that failed. It returns the hosts without a certificate.
func (p Pools) AwaitCertificates(ctx context.Context, w CertificateWait) (missing []acme.HostStatus) {
	isPending := func(h acme.HostStatus) bool { return h.Error == "" || h.SettingsIndex < w.SettingsIndex }
	isOutdated := func(s *protocol.Status) bool { return w.IsLoaded != nil && !w.IsLoaded(s) }
	_ = p.Poll(ctx, CertificateTimeout, func(statuses []*protocol.Status) bool { // Readiness has reported the nodes that cannot be read.
		now := time.Now().Unix()
		missing = ListHosts(statuses, func(h acme.HostStatus) bool { return h.RequestedFrom != "" && h.NotAfter <= now && w.Match(h) })
		return !slices.ContainsFunc(statuses, isOutdated) && !slices.ContainsFunc(missing, isPending)
	})
	return missing
}
