package client

import (
	"sync"
	"time"
)

// errorTTL is how long a Memo caches an error, so that hundreds of resources do not each wait for an unreachable
// server.
const errorTTL = time.Minute

// A Memo caches the result of one query for concurrent callers. The zero value is an empty cache.
type Memo[T any] struct {
	mu        sync.Mutex
	queriedAt time.Time
	value     T
	err       error
}

// GetSince returns the cached result if its query started at or after notBefore, and otherwise calls query. A zero
// notBefore accepts any cached result. A cached error is returned for at least errorTTL.
func (m *Memo[T]) GetSince(notBefore time.Time, query func() (T, error)) (T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.queriedAt.IsZero() || m.queriedAt.Before(notBefore) && (m.err == nil || time.Since(m.queriedAt) > errorTTL) {
		m.queriedAt = time.Now()
		m.value, m.err = query()
	}
	return m.value, m.err
}

// GetSuccessfulSince is like [Memo.GetSince], but never returns a cached error. It is for callers that retry.
func (m *Memo[T]) GetSuccessfulSince(notBefore time.Time, query func() (T, error)) (T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.queriedAt.IsZero() || m.queriedAt.Before(notBefore) || m.err != nil {
		m.queriedAt = time.Now()
		m.value, m.err = query()
	}
	return m.value, m.err
}

// MemoMap holds one [Memo] per key.
type MemoMap[K comparable, T any] = LazyMap[K, Memo[T]]

// LazyMap is a concurrency-safe map that creates each value on first access. The zero value is an empty map.
type LazyMap[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]*V
}

// Get returns the value for key, and creates a zero value if there is none.
func (m *LazyMap[K, V]) Get(key K) *V { return m.GetOrCreate(key, func() *V { return new(V) }) }

// GetOrCreate returns the value for key, and calls create if there is none.
func (m *LazyMap[K, V]) GetOrCreate(key K, create func() *V) *V {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[K]*V{}
	}
	if m.values[key] == nil {
		m.values[key] = create()
	}
	return m.values[key]
}

// ListValues returns the values in no particular order.
func (m *LazyMap[K, V]) ListValues() (values []*V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, value := range m.values {
		values = append(values, value)
	}
	return values
}
