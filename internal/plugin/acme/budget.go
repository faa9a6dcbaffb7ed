package acme

import "fmt"

// MaxCertificates limits the names of an issuer, and those that a pool requests.
const MaxCertificates = 1000

// Let's Encrypt's limits, from https://letsencrypt.org/docs/rate-limits/. It refills them gradually, so a sliding window is
// stricter.
const (
	orderWindow = 3 * hour
	// maxOrders is the limit of an account in orderWindow.
	maxOrders = 300
	// maxNewCertificates is the limit of a registered domain in a week. Renewals do not count.
	maxNewCertificates = 50
	// maxDuplicates is the limit of one name in a week.
	maxDuplicates = 5
)

// A budget is what an issuer has used of each limit.
type budget struct {
	settings Settings
	profile  string
	now      int64

	recordCount, orderCount int
	// newCounts is indexed by registered domain.
	newCounts map[string]int
}

func newBudget(s Settings, records map[string]Record, now int64) *budget {
	b := &budget{settings: s, profile: ComputeProfile(s), now: now, recordCount: len(records), newCounts: map[string]int{}}
	if len(s.RateLimitedDomains) == 0 {
		return b
	}
	for _, r := range records {
		b.orderCount += countSince(r.Attempts, now-orderWindow)
		isNew := r.Profile == b.profile && r.FirstIssuedAt > now-week
		if isNew || (r.Profile != b.profile && r.LeaseUntil > now) {
			b.newCounts[b.getRegisteredDomain(r.Name)]++
		}
	}
	return b
}

func countSince(times []int64, since int64) int {
	count := 0
	for _, t := range times {
		if t > since {
			count++
		}
	}
	return count
}

func (b *budget) getRegisteredDomain(name string) string {
	return b.settings.RateLimitedDomains[FindDomain(b.settings.Issuer.Domains, name)]
}

// getShare returns how much of limit an order may use. Tags are untrusted, so a tenth is reserved for services and renewals.
// A name that keeps failing gets less again, so that it delays no new one.
func getShare(limit int, c candidate) int {
	if c.record.FailureCount > 0 && c.record.NotAfter == 0 {
		return limit * 8 / 10
	}
	if c.isExternal && c.record.NotAfter == 0 {
		return limit * 9 / 10
	}
	return limit
}

// spend counts an order for c. If that would exceed a limit, it counts nothing and returns the reason.
func (b *budget) spend(c candidate) string {
	if !c.isStored && b.recordCount >= getShare(MaxCertificates, c) {
		return fmt.Sprintf("the issuer has %d names, which is its limit for this one", b.recordCount)
	}
	if len(b.settings.RateLimitedDomains) > 0 {
		domain := b.getRegisteredDomain(c.record.Name)
		isNew := c.record.Profile != b.profile
		if b.orderCount >= getShare(maxOrders, c) {
			return fmt.Sprintf("postponed, since Let's Encrypt allows an account %d orders in 3 hours", maxOrders)
		}
		if isNew && b.newCounts[domain] >= getShare(maxNewCertificates, candidate{isExternal: c.isExternal}) {
			return fmt.Sprintf("postponed, since Let's Encrypt allows %s %d new certificates a week", domain, maxNewCertificates)
		}
		if countSince(c.record.Issuances, b.now-week) >= maxDuplicates {
			return fmt.Sprintf("postponed, since Let's Encrypt allows a name %d certificates a week", maxDuplicates)
		}
		b.orderCount++
		if isNew {
			b.newCounts[domain]++
		}
	}
	if !c.isStored {
		b.recordCount++
	}
	return ""
}
