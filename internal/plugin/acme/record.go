package acme

// Durations, in seconds.
const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
	week   = 7 * day
)

// A Record is the state of one name. It has no secret.
//
// An issuer counts an attempt as failed before it starts, with a check-and-set of the record. So no other issuer orders the
// name meanwhile, and an issuer that is killed repeatedly backs off too.
type Record struct {
	Name string `json:"name"`

	// NotAfter is 0 until the name has a certificate. Profile is the [ComputeProfile] of that certificate.
	NotAfter int64  `json:"notAfter,omitempty"`
	RenewAt  int64  `json:"renewAt,omitempty"`
	Profile  string `json:"profile,omitempty"`
	// FirstIssuedAt is when the name got its first certificate, and Issuances are when it got the last few.
	FirstIssuedAt int64   `json:"firstIssuedAt,omitempty"`
	Issuances     []int64 `json:"issuances,omitempty"`

	// Attempts are when the last few orders started.
	Attempts []int64 `json:"attempts,omitempty"`
	// FailureCount counts the attempts since the last certificate. Error is why the last one that ended failed.
	FailureCount int    `json:"failureCount,omitempty"`
	Error        string `json:"error,omitempty"`
	// SettingsIndex is the ModifyIndex of the settings of the last attempt.
	SettingsIndex uint64 `json:"settingsIndex,omitempty"`
	// LeaseUntil is when the attempt in progress has ended at the latest, or 0.
	LeaseUntil int64 `json:"leaseUntil,omitempty"`
}

const (
	// historyLength exceeds the number of attempts that the backoff allows in [orderWindow].
	historyLength = 16
	// leaseMargin is the time to store a result, and the tolerance for the clocks of two nodes.
	leaseMargin = 15
	// maxFailuresPerHour is one below Let's Encrypt's limit of failed authorizations for a name.
	maxFailuresPerHour = 4
)

// GetBackoff returns the delay from the start of an attempt to the next, after failureCount consecutive failures. It ends at
// one attempt a day, the rate at which Let's Encrypt never pauses a name.
func GetBackoff(failureCount int) int64 {
	initial := []int64{0, minute, 4 * minute, 15 * minute, 45 * minute}
	if failureCount < len(initial) {
		return initial[failureCount]
	}
	if failureCount < 30 {
		return hour
	}
	if failureCount < 60 {
		return 6 * hour
	}
	return day
}

// getRecent returns the time that is count from the end of times, or 0.
func getRecent(times []int64, count int) int64 {
	if len(times) < count {
		return 0
	}
	return times[len(times)-count]
}

func getLater(a, b int64) int64 {
	if a > b {
		return a
	}
	return b
}

// GetDueTime returns the earliest time of the next attempt for r. New settings end a backoff, since they may fix its cause.
func GetDueTime(r Record, profile string, settingsIndex uint64) int64 {
	due := r.LeaseUntil
	if r.Profile == profile {
		due = getLater(due, r.RenewAt)
	}
	if r.FailureCount > 0 && r.SettingsIndex == settingsIndex {
		due = getLater(due, getRecent(r.Attempts, 1)+GetBackoff(r.FailureCount))
	}
	if r.FailureCount >= maxFailuresPerHour {
		due = getLater(due, getRecent(r.Attempts, maxFailuresPerHour)+hour)
	}
	return due
}

func appendTime(times []int64, now int64) []int64 {
	extended := append(append([]int64{}, times...), now)
	if len(extended) > historyLength {
		return extended[1:]
	}
	return extended
}

// BeginAttempt returns r as it must be stored before an order that takes at most timeout seconds.
func BeginAttempt(r Record, settingsIndex uint64, timeout, now int64) Record {
	if r.SettingsIndex != settingsIndex {
		r.Error = ""
	}
	r.Attempts = appendTime(r.Attempts, now)
	r.FailureCount++
	r.SettingsIndex = settingsIndex
	r.LeaseUntil = now + timeout + leaseMargin
	return r
}

// RecordFailure returns r after the attempt in progress has failed.
func RecordFailure(r Record, message string) Record {
	r.Error = message
	r.LeaseUntil = 0
	return r
}

// RecordIssuance returns r with a new certificate, which is renewed when a third of its remaining validity is left.
func RecordIssuance(r Record, profile string, notAfter, now int64) Record {
	if r.FirstIssuedAt == 0 || r.Profile != profile {
		r.FirstIssuedAt = now
	}
	r.NotAfter = notAfter
	r.RenewAt = now + (notAfter-now)*2/3
	r.Profile = profile
	r.Issuances = appendTime(r.Issuances, now)
	r.FailureCount = 0
	r.Error = ""
	r.LeaseUntil = 0
	return r
}

// getDeletionTime returns when r may be deleted if no pool requests it: its certificate has expired, and it no longer counts
// against a rate limit.
func getDeletionTime(r Record) int64 {
	return getLater(getLater(r.NotAfter, getRecent(r.Issuances, 1)+week), getRecent(r.Attempts, 1)+orderWindow)
}
