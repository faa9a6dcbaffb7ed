package middleware

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestRateLimiter_GetClientAddress(t *testing.T) {
	limiter, err := newRateLimiter(&RateLimit{"shop", 1, []string{"10.0.0.0/8", " fe80::/10", "172.16.0.1", "::ffff:172.17.0.0/112"}})
	fixture.NoError(t, err)
	for _, test := range []struct {
		peer         string
		forwardedFor []string
		expected     string
	}{
		{"192.0.2.1:80", []string{"192.0.2.2"}, "192.0.2.1"},
		{"10.0.0.1:80", nil, "10.0.0.1"},
		{"10.0.0.1:80", []string{"192.0.2.9, 192.0.2.2, 172.16.0.1,"}, "192.0.2.2"},
		{"10.0.0.1:80", []string{"192.0.2.9", "192.0.2.2"}, "192.0.2.2"},
		{"10.0.0.1:80", []string{"10.0.0.2"}, "10.0.0.1"},
		{"10.0.0.1:80", []string{"192.0.2.9, unknown"}, "10.0.0.1"},
		{"10.0.0.1:80", []string{"192.0.2.2:4711"}, "192.0.2.2"},
		{"172.17.0.5:80", []string{"::ffff:192.0.2.2"}, "192.0.2.2"},
		{"[fe80::1%eth0]:80", []string{"2001:DB8:0::1"}, "2001:db8::1"},
		{"[2001:db8::1]:80", []string{"192.0.2.2"}, "2001:db8::1"},
	} {
		request := &http.Request{RemoteAddr: test.peer, Header: http.Header{"X-Forwarded-For": test.forwardedFor}}
		if actual := limiter.getClientAddress(request); actual != test.expected {
			t.Errorf("peer %s with X-Forwarded-For %q: the client is %s, expected %s", test.peer, test.forwardedFor, actual, test.expected)
		}
	}
}

func newBucketStore(capacity int) *bucketStore {
	return &bucketStore{capacity: capacity, current: map[string]time.Duration{}}
}

// countAllowed sends 100 requests at one time.
func countAllowed(store *bucketStore, bucketID, client string, average int, now time.Duration) (allowedCount int) {
	for range 100 {
		if store.takeToken(bucketID, client, refillPeriod/time.Duration(average), now) {
			allowedCount++
		}
	}
	return allowedCount
}

func TestBucketStore_Refill(t *testing.T) {
	store := newBucketStore(10)
	for _, step := range []struct {
		name, bucketID, client          string
		average, milliseconds, expected int
	}{
		{"burst", "shop", "a", 5, 900, 5},
		{"another client", "shop", "b", 3, 900, 3},
		{"another bucket", "blog", "a", 5, 900, 5},
		{"across a rotation", "shop", "a", 5, 1099, 0},
		{"one token", "shop", "a", 5, 1100, 1},
		{"higher average", "shop", "a", 50, 1200, 5},
		{"lower average", "shop", "a", 2, 1699, 0},
		{"one token at the lower average", "shop", "a", 2, 1700, 1},
		{"no more than the burst", "shop", "a", 5, 60000, 5},
	} {
		now := time.Duration(step.milliseconds) * time.Millisecond
		if actual := countAllowed(store, step.bucketID, step.client, step.average, now); actual != step.expected {
			t.Errorf("%s: %d requests allowed, expected %d", step.name, actual, step.expected)
		}
	}
	if count := len(store.current) + len(store.previous); count != 1 {
		t.Errorf("the store has %d buckets, expected only the one in use", count)
	}
}

func TestBucketStore_AddressFlood(t *testing.T) {
	const capacity, average = 20, 5
	store := newBucketStore(capacity)
	allowedCount := 0
	for now := time.Duration(0); now <= 10*time.Second; now += time.Millisecond {
		allowedCount += countAllowed(store, "shop", "limited", average, now)
		store.takeToken("shop", fmt.Sprint(now), refillPeriod/average, now)
		if count := len(store.current) + len(store.previous); count > capacity+1 {
			t.Fatalf("at %v the store has %d buckets, expected at most %d and the shared one", now, count, capacity)
		}
	}
	if allowedCount != 55 {
		t.Errorf("%d requests of the limited client allowed in 10 s, expected 55", allowedCount)
	}
}

func TestBucketStore_SharesOneBucketAtCapacity(t *testing.T) {
	store := newBucketStore(1)
	actual := [4]int{
		countAllowed(store, "shop", "a", 5, 0), countAllowed(store, "shop", "b", 5, 0),
		countAllowed(store, "shop", "c", 5, 0), countAllowed(store, "blog", "c", 5, 0),
	}
	if expected := [4]int{5, 5, 0, 5}; actual != expected {
		t.Errorf("the allowed counts are %v, expected %v", actual, expected)
	}
}
