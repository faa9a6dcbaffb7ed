package acme

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const start int64 = 1_800_000_000

func newState() State {
	return State{
		Settings: Settings{Issuer: testIssuer}, SettingsIndex: 1, IsRegistered: true,
		Requested: map[string]bool{}, Records: map[string]Record{}, Running: map[string]bool{},
	}
}

func newFailedRecord(times ...int64) (r Record) {
	for _, t := range times {
		r = RecordFailure(BeginAttempt(r, 1, 90, t), "failed")
	}
	return r
}

func TestGetDueTime(t *testing.T) {
	issued := RecordIssuance(BeginAttempt(Record{}, 1, 90, start), "p", start+90*day, start)
	for name, c := range map[string]struct {
		record        Record
		profile       string
		settingsIndex uint64
		expected      int64
	}{
		"new":                            {Record{}, "p", 1, 0},
		"issued":                         {issued, "p", 1, start + 60*day},
		"issued, new settings":           {issued, "p", 2, start + 60*day},
		"issued, new profile":            {issued, "q", 2, 0},
		"in progress":                    {BeginAttempt(Record{}, 1, 90, start), "p", 1, start + 105},
		"in progress, new settings":      {BeginAttempt(Record{}, 1, 90, start), "p", 2, start + 105},
		"one failure":                    {newFailedRecord(start), "p", 1, start + minute},
		"two failures":                   {newFailedRecord(start, start+minute), "p", 1, start + 5*minute},
		"one failure, new settings":      {newFailedRecord(start), "p", 2, 0},
		"four failures and new settings": {newFailedRecord(start, start+1, start+2, start+3), "p", 2, start + hour},
	} {
		if got := GetDueTime(c.record, c.profile, c.settingsIndex); got != c.expected {
			t.Errorf("%s: got %d, expected %d", name, got, c.expected)
		}
	}
}

func TestDecide(t *testing.T) {
	profile := ComputeProfile(Settings{})
	valid := RecordIssuance(Record{}, profile, start+90*day, start)
	due := RecordIssuance(Record{}, profile, start+day, start-89*day)
	expired := RecordIssuance(Record{}, profile, start-1, start-90*day)
	failed := newFailedRecord(start - hour)
	for name, c := range map[string]struct {
		services, external, expectedOrders, expectedDeletions string
		records                                               map[string]Record
		running                                               map[string]bool
		isUnregistered                                        bool
	}{
		"valid": {services: "a", records: map[string]Record{"a": valid}},
		"by urgency": {
			services: "a c", external: "b d", records: map[string]Record{"a": failed, "d": due}, expectedOrders: "d c b a",
		},
		"concurrency":  {services: "a b c d e", running: map[string]bool{"a": false}, expectedOrders: "b c d"},
		"unregistered": {services: "a b", isUnregistered: true, expectedOrders: "a"},
		"retries leave slots": {
			services: "a b c", records: map[string]Record{"b": failed, "c": failed}, running: map[string]bool{"a": true},
			expectedOrders: "b",
		},
		"not requested": {records: map[string]Record{"a": due, "b": expired, "c": failed}, expectedDeletions: "b"},
	} {
		s := newState()
		s.Running, s.IsRegistered = c.running, !c.isUnregistered
		for _, host := range strings.Fields(c.services + " " + c.external) {
			s.Requested[host] = strings.Contains(c.external, host)
		}
		for host, r := range c.records {
			r.Name = host
			s.Records[host] = r
		}
		d := Decide(s, start)
		if strings.Join(d.Order, " ") != c.expectedOrders || strings.Join(d.Delete, " ") != c.expectedDeletions {
			t.Errorf("%s: got %+v, expected orders %q and deletions %q", name, d, c.expectedOrders, c.expectedDeletions)
		}
	}
}

func TestDecide_TagsLeaveRoomForServices(t *testing.T) {
	for name, c := range map[string]struct {
		domains       map[string]string
		expectedCount int
	}{"private CA": {nil, 900}, "Let's Encrypt": {map[string]string{"example.com": "example.com"}, 45}} {
		s := newState()
		s.Settings.RateLimitedDomains = c.domains
		for i := range MaxCertificates {
			s.Requested[fmt.Sprintf("tag%d.example.com", i)] = true
		}
		for d := Decide(s, start); len(d.Order) > 0; d = Decide(s, start) {
			for _, host := range d.Order {
				s.Records[host] = RecordIssuance(Record{Name: host}, ComputeProfile(s.Settings), start+90*day, start)
			}
		}
		s.Requested["shop.example.com"] = false
		if d := Decide(s, start); len(s.Records) != c.expectedCount || !slices.Equal(d.Order, []string{"shop.example.com"}) {
			t.Errorf("%s: got %d certificates and then orders %q, expected %d and the service",
				name, len(s.Records), d.Order, c.expectedCount)
		}
	}
}

// requireRate fails the test if the sorted times have more than limit in any window.
func requireRate(t *testing.T, subject string, times []int64, limit int, window int64) {
	t.Helper()
	for i := limit; i < len(times); i++ {
		if times[i]-times[i-limit] < window {
			t.Fatalf("%s: %d in %d seconds, expected at most %d in %d", subject, limit+1, times[i]-times[i-limit], limit, window)
		}
	}
}

// simulateIssuer runs an issuer for four days. Some names always fail, some orders are interrupted, and the settings change.
func simulateIssuer(t *testing.T, random *rand.Rand) {
	s := newState()
	s.Settings.RateLimitedDomains = map[string]string{"example.com": "example.com"}
	for i := range 100 {
		s.Requested[fmt.Sprintf("broken%d.example.com", i)] = true
	}
	var orders, issuances []int64
	failures := map[string][]int64{}
	for now := start; now < start+4*day; {
		if now < start+day && random.IntN(10) == 0 {
			s.Requested[fmt.Sprintf("app%d.example.com", random.IntN(80))] = false
			s.SettingsIndex++
		}
		d := Decide(s, now)
		for _, name := range d.Order {
			r := BeginAttempt(s.Records[name], s.SettingsIndex, 90, now)
			if r.Name = name; r.NotAfter != 0 {
				t.Fatalf("%s is ordered again", name)
			}
			orders = append(orders, now)
			switch {
			case random.IntN(10) == 0:
				failures[name] = append(failures[name], now)
			case strings.HasPrefix(name, "broken"):
				failures[name] = append(failures[name], now)
				r = RecordFailure(r, "failed")
			default:
				issuances = append(issuances, now)
				r = RecordIssuance(r, ComputeProfile(s.Settings), now+90*day, now)
			}
			s.Records[name] = r
		}
		if now++; len(d.Order) == 0 {
			now = d.WakeAt + random.Int64N(10*minute)
		}
	}
	requireRate(t, "orders", orders, maxOrders, orderWindow)
	for name, times := range failures {
		requireRate(t, "failures of "+name, times, maxFailuresPerHour, hour)
	}
	if expected := min(len(s.Requested)-100, maxNewCertificates); len(issuances) != expected {
		t.Errorf("got %d certificates, expected %d", len(issuances), expected)
	}
}

func TestDecide_StaysWithinRateLimits(t *testing.T) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { simulateIssuer(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}
