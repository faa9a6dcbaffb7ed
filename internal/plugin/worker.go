package plugin

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"
)

// A wakeup is a coalescing signal for one goroutine.
type wakeup struct {
	mu      sync.Mutex
	channel chan bool
}

func newWakeup() *wakeup { return &wakeup{channel: make(chan bool, 1)} }

// signal never blocks.
func (w *wakeup) signal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.channel) == 0 {
		w.channel <- true
	}
}

func (w *wakeup) wait() { <-w.channel }

// A worker runs the most recently submitted job in its own goroutine. It retries a job that fails until another is
// submitted, at an interval that grows with the job's age up to maxRetryInterval. Jobs report their own errors.
type worker struct {
	submitted *wakeup

	mu          sync.Mutex
	job         func() error
	jobNumber   int
	submittedAt time.Time
}

const maxRetryInterval = time.Second

func startWorker(ctx context.Context, minRetryInterval time.Duration) *worker {
	w := &worker{submitted: newWakeup()}
	go w.run(ctx, minRetryInterval)
	return w
}

func (w *worker) submit(job func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.job = job
	w.jobNumber++
	w.submittedAt = time.Now()
	w.submitted.signal()
}

func (w *worker) run(ctx context.Context, minRetryInterval time.Duration) {
	completedNumber := 0
	retryTimer := time.AfterFunc(time.Hour, func() { w.submitted.signal() })
	for w.submitted.wait(); ctx.Err() == nil; w.submitted.wait() {
		w.mu.Lock()
		job := w.job
		number := w.jobNumber
		interval := minRetryInterval + time.Since(w.submittedAt)/10
		w.mu.Unlock()
		if number == completedNumber || callWithRecover(job) == nil {
			completedNumber = number
			continue
		}
		if interval > maxRetryInterval {
			interval = maxRetryInterval
		}
		retryTimer.Reset(interval)
	}
}

// callWithRecover logs a panic and returns it as an error, since a panic in any goroutine would end Traefik.
func callWithRecover(function func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			logError(err)
		}
	}()
	err = function()
	return err
}

// logError writes err, unless it is nil, to Traefik's log at the level ERROR.
func logError(err error) {
	if err != nil {
		log.Print(err.Error())
	}
}

const logInterval = 30 * time.Second

// A limitedLog logs at most one error in each logInterval.
type limitedLog struct {
	mu       sync.Mutex
	loggedAt time.Time
}

func (l *limitedLog) logError(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && time.Since(l.loggedAt) > logInterval {
		l.loggedAt = time.Now()
		logError(err)
	}
}
