package client

import (
	"context"
	"time"
)

// BlockingQueryWait is the maximum wait time of a blocking query. It is below the idle timeout of common proxies.
const BlockingQueryWait = 25 * time.Second

// A BlockingQuery returns a result and its index once that index exceeds waitIndex, or the wait time elapses.
// A waitIndex of 0 does not block.
type BlockingQuery[T any] func(ctx context.Context, waitIndex uint64) (result T, index uint64, err error)

// WithRetry returns a query that retries the transient errors of query, with the same wait index, until ctx is done.
func WithRetry[T any](query BlockingQuery[T]) BlockingQuery[T] {
	return func(ctx context.Context, waitIndex uint64) (result T, index uint64, err error) {
		result, err = Retry(ctx, func() (result T, err error) {
			result, index, err = query(ctx, waitIndex)
			return result, err
		})
		return result, index, err
	}
}

// QueryUntil repeats query, starting at waitIndex, and returns the first result that satisfies isDone or the first
// error. It relies on query to fail once ctx is done.
func QueryUntil[T any](ctx context.Context, waitIndex uint64, query BlockingQuery[T], isDone func(T) bool) (T, error) {
	for {
		result, index, err := query(ctx, waitIndex)
		if err != nil || isDone(result) {
			return result, err
		}
		waitIndex = max(index, 1) // A wait index of 0 would cause a busy loop.
	}
}
