package store

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Terraform starts a resource when another finishes, so the edits that follow a batch arrive one at a time. The queue
// is flushed after batchDebounce without a new edit while fewer than expectedCount are queued, and otherwise after
// idleDebounce.
const (
	idleDebounce  = 40 * time.Millisecond
	batchDebounce = 400 * time.Millisecond
)

// queue holds the edits that wait for the next batch.
type queue struct {
	enqueued chan struct{}
	// isWaitingForLock is true while another process holds the lock that the next batch requires.
	isWaitingForLock atomic.Bool

	mu            sync.Mutex
	requests      []*editRequest
	hasWorker     bool
	expectedCount int
}

// enqueue appends r, and reports whether the caller must start a worker.
func (q *queue) enqueue(r *editRequest) (needsWorker bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.requests = append(q.requests, r)
	select {
	case q.enqueued <- struct{}{}:
	default:
	}
	needsWorker = !q.hasWorker
	q.hasWorker = true
	return needsWorker
}

// remove deletes r from the queue, and reports whether it was still queued.
func (q *queue) remove(r *editRequest) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.requests, r)
	if i >= 0 {
		q.requests = slices.Delete(q.requests, i, i+1)
	}
	return i >= 0
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.requests)
}

func (q *queue) dequeueAll() (requests []*editRequest) {
	q.mu.Lock()
	defer q.mu.Unlock()
	requests, q.requests = q.requests, nil
	return requests
}

// setExpectedCount estimates the size of the next batch: the queued edits, plus one for each of the completedCount
// edits that are about to return.
func (q *queue) setExpectedCount(completedCount int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.expectedCount = completedCount + len(q.requests)
}

// waitForBatch blocks until the debounce interval passes without a new edit. It returns false if the queue is empty,
// and the worker must then exit.
func (q *queue) waitForBatch() bool {
	for {
		q.mu.Lock()
		queuedCount, expectedCount := len(q.requests), q.expectedCount
		q.hasWorker = queuedCount > 0
		q.mu.Unlock()
		if queuedCount == 0 {
			return false
		}

		debounce := idleDebounce
		if queuedCount < expectedCount {
			debounce = batchDebounce
		}
		select {
		case <-q.enqueued:
		case <-time.After(debounce):
			return true
		}
	}
}
