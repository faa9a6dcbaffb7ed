package client

import (
	"context"
	"sync"
	"time"
)

const (
	// watchInterval is the delay between queries, which coalesces the changes of a busy cluster.
	watchInterval = 25 * time.Millisecond
	// permanentErrorDelay is the delay before the next query after a non-transient error.
	permanentErrorDelay = 5 * time.Second
)

// A Watch shares one blocking query among all its subscribers.
type Watch[T any] struct {
	// Query must return within BlockingQueryWait if the result does not change.
	Query BlockingQuery[T]

	mu          sync.Mutex
	latest      WatchResult[T]
	subscribers map[chan<- struct{}]bool
	cancel      context.CancelFunc
}

// A WatchResult is the most recent state of a [Watch].
type WatchResult[T any] struct {
	// Value is the result of the last successful query, and is valid only if Loaded is true. It must not be modified.
	Value  T
	Loaded bool
	// Err is the error of the last query. If it is not nil, Value may be stale.
	Err error
}

// Subscribe runs the watch until unsubscribe is called, and signals updates after each query. The channel must be
// buffered.
func (w *Watch[T]) Subscribe(ctx context.Context, updates chan<- struct{}) (unsubscribe func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.subscribers) == 0 {
		ctx, w.cancel = context.WithCancel(context.WithoutCancel(ctx))
		w.subscribers, w.latest = map[chan<- struct{}]bool{}, WatchResult[T]{}
		go w.run(ctx)
	}
	w.subscribers[updates] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.subscribers, updates); len(w.subscribers) == 0 {
			w.cancel()
		}
	}
}

// Latest returns the most recent result. It is current only while the caller is subscribed.
func (w *Watch[T]) Latest() WatchResult[T] {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest
}

func (w *Watch[T]) run(ctx context.Context) {
	var index uint64
	for delay := time.Duration(0); Sleep(ctx, delay); {
		delay = watchInterval
		if _, err := Retry(ctx, func() (_ struct{}, err error) {
			index, err = w.runQuery(ctx, index)
			return struct{}{}, err
		}); err != nil {
			delay = permanentErrorDelay
		}
	}
}

// runQuery runs one query, stores its result and notifies the subscribers. It returns the next wait index, or 0 after
// an error.
func (w *Watch[T]) runQuery(ctx context.Context, index uint64) (uint64, error) {
	queryCtx, cancel := context.WithTimeout(ctx, 2*BlockingQueryWait)
	defer cancel()
	value, index, err := w.Query(queryCtx, index)

	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return 0, ctx.Err() // A new subscriber may have restarted the watch, so this result must not be stored.
	}
	for subscriber := range w.subscribers {
		select {
		case subscriber <- struct{}{}:
		default:
		}
	}
	if w.latest.Err = err; err != nil {
		return 0, err
	}
	w.latest.Value, w.latest.Loaded = value, true
	return max(index, 1), nil
}
