package certificate

import (
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// catchAllHost is the host of a route that matches every name.
const catchAllHost = "*"

// A CoverageLoss describes the host names that lose their certificate in a change to a [Set].
type CoverageLoss struct {
	previousNames, remainingNames []string
	// losesDefault is true if the change removes the default certificate, which serves hosts that no certificate names.
	losesDefault bool
	// byPool has the loss of each pool that a certificate names. The other fields are that of every other pool.
	byPool map[string]CoverageLoss
}

// ComputeCoverageLoss compares the sets before and after a change.
func ComputeCoverageLoss(before, after Set) CoverageLoss {
	compute := func(pool string) CoverageLoss {
		isAbsent := func(c Stored) bool { return !c.isPresentedBy(pool) }
		before, after := before.Without(isAbsent), after.Without(isAbsent)
		losesDefault := before.HasDefault() && !after.HasDefault()
		return CoverageLoss{previousNames: before.names(), remainingNames: after.names(), losesDefault: losesDefault}
	}
	loss := compute("")
	loss.byPool = map[string]CoverageLoss{}
	for _, c := range slices.Concat(before, after) {
		for _, pool := range c.Pools() {
			if _, isComputed := loss.byPool[pool]; !isComputed {
				loss.byPool[pool] = compute(pool)
			}
		}
	}
	return loss
}

// ForPool returns the loss in the pool with the given name.
func (l CoverageLoss) ForPool(name string) CoverageLoss {
	if loss, isNamed := l.byPool[name]; isNamed {
		return loss
	}
	return l
}

// Names returns all names that lose their certificate in some pool, or "*" if the default certificate is removed.
func (l CoverageLoss) Names() []string {
	names := l.NamesForHosts([]string{catchAllHost})
	for _, loss := range l.byPool {
		names = append(names, loss.Names()...)
	}
	return sets.Sorted(names)
}

// NamesForHosts returns the sorted names that lose their certificate and are served by a route with the given hosts.
func (l CoverageLoss) NamesForHosts(hosts []string) (lost []string) {
	for _, host := range hosts {
		if !coversHost(l.remainingNames, host) && (coversHost(l.previousNames, host) || l.losesDefault) {
			lost = append(lost, host)
			continue
		}
		for _, name := range l.previousNames { // A wildcard host also serves subdomains that have their own certificate.
			if (host == catchAllHost || coversHost([]string{host}, name)) && !coversHost(l.remainingNames, name) {
				lost = append(lost, name)
			}
		}
	}
	return sets.Sorted(lost)
}

// names returns the names of all complete certificates, which are those that Traefik can present.
func (s Set) names() (names []string) {
	for _, c := range s {
		if c.IsComplete() {
			names = append(names, c.names()...)
		}
	}
	return names
}

// coversHost reports whether names contains host or a wildcard that matches it.
func coversHost(names []string, host string) bool {
	_, domain, _ := strings.Cut(host, ".")
	return slices.Contains(names, host) || slices.Contains(names, "*."+domain)
}

// With returns a copy of s with write applied. It preserves Nomad's list order, on which [Set.Digest] depends.
func (s Set) With(write Stored) Set {
	s = s.Without(func(c Stored) bool { return c.Name == write.Name })
	if write.Items != nil {
		index, _ := slices.BinarySearchFunc(s, write, func(a, b Stored) int { return strings.Compare(a.Name, b.Name) })
		s = slices.Insert(s, index, write)
	}
	return s
}
