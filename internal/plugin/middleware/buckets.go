package middleware

import (
	"sync"
	"time"
)

const (
	// refillPeriod is the time in which an empty bucket fills. It is the same for every limit, since burst equals average.
	refillPeriod = time.Second
	// retryAfterSeconds is the wait for the next token, rounded up. That wait is at most refillPeriod.
	retryAfterSeconds = "1"
	// maxBucketCount limits the buckets of individual clients, to about 10 MB.
	maxBucketCount = 100000
)

// Traefik creates one interpreter for the plugin, so all routers share these variables, across reloads.
var (
	bucketsMutex sync.Mutex
	buckets      = &bucketStore{capacity: maxBucketCount, current: map[string]time.Duration{}, previous: map[string]time.Duration{}}
	clockOrigin  = time.Now()
)

// bucketStore represents each bucket by the time at which it is full again, as the generic cell rate algorithm does.
// That time does not depend on the average, so a changed average applies at once. A missing bucket is full.
//
// A bucket is full at most refillPeriod after its last use. So the store keeps two generations of that length and drops
// the older one, which needs no scan and no goroutine.
type bucketStore struct {
	capacity  int
	current   map[string]time.Duration
	previous  map[string]time.Duration
	rotatedAt time.Duration
}

// takeToken reports whether the bucket had a token, and removes it. now must not decrease between calls.
//
// At capacity, the clients without a bucket share one for each bucketID. An eviction would instead let a flood of
// addresses refill the bucket of a limited client.
func (s *bucketStore) takeToken(bucketID, client string, tokenInterval, now time.Duration) bool {
	if now-s.rotatedAt >= refillPeriod {
		s.previous = s.current
		if now-s.rotatedAt >= 2*refillPeriod {
			s.previous = map[string]time.Duration{}
		}
		s.current = map[string]time.Duration{}
		s.rotatedAt = now
	}
	key := bucketID + client
	fullAt := s.current[key]
	if fullAt == 0 {
		fullAt = s.previous[key]
		if fullAt == 0 && len(s.current)+len(s.previous) >= s.capacity {
			key = bucketID
			fullAt = s.current[key] + s.previous[key] // At most one generation has the key.
		}
		delete(s.previous, key)
	}
	if fullAt < now {
		fullAt = now
	}
	allowed := fullAt+tokenInterval <= now+refillPeriod
	if allowed {
		fullAt += tokenInterval
	}
	s.current[key] = fullAt
	return allowed
}
