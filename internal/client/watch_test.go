package client

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A counterWatch watches a counter whose value is also its index.
type counterWatch struct {
	Watch[uint64]
	increments        chan error
	value, queryCount atomic.Uint64
	inFlight          atomic.Int32
}

func newCounterWatch() *counterWatch {
	c := &counterWatch{increments: make(chan error)}
	c.value.Store(1)
	c.Query = func(ctx context.Context, index uint64) (_, _ uint64, err error) {
		c.queryCount.Add(1)
		c.inFlight.Add(1)
		defer c.inFlight.Add(-1)
		if index >= c.value.Load() {
			select {
			case err = <-c.increments:
				c.value.Add(1)
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		return c.value.Load(), c.value.Load(), err
	}
	return c
}

func TestWatch_SubscribersShareOneQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const finalValue = 6
		c := newCounterWatch()
		var subscribers sync.WaitGroup
		for range 50 {
			subscribers.Go(func() {
				updates := make(chan struct{}, 1)
				defer c.Subscribe(t.Context(), updates)()
				for c.Latest().Value < finalValue {
					<-updates
				}
			})
		}
		for range finalValue - 1 {
			time.Sleep(time.Second)
			if inFlight := c.inFlight.Load(); inFlight != 1 {
				t.Fatalf("got %d queries in flight, expected 1", inFlight)
			}
			c.increments <- nil
		}
		subscribers.Wait()
		if time.Sleep(time.Minute); c.inFlight.Load() != 0 || c.queryCount.Load() != finalValue {
			t.Errorf("got %d queries with %d in flight, expected %d with none in flight",
				c.queryCount.Load(), c.inFlight.Load(), finalValue)
		}
	})
}

func TestWatch_ReportsErrorUntilRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCounterWatch()
		defer c.Subscribe(t.Context(), make(chan struct{}, 1))()
		c.increments <- io.EOF
		if synctest.Wait(); c.Latest() != (WatchResult[uint64]{Value: 1, Loaded: true, Err: io.EOF}) {
			t.Errorf("after an error: got %+v, expected value 1 with io.EOF", c.Latest())
		}
		if time.Sleep(10 * time.Second); c.Latest() != (WatchResult[uint64]{Value: 2, Loaded: true}) {
			t.Errorf("after a retry: got %+v, expected value 2 with no error", c.Latest())
		}
	})
}

func TestWatch_RestartDiscardsPreviousResult(t *testing.T) {
	c := newCounterWatch()
	var subscribers sync.WaitGroup
	for range 8 {
		subscribers.Go(func() {
			for range 20 {
				updates := make(chan struct{}, 1)
				unsubscribe := c.Subscribe(t.Context(), updates)
				for !c.Latest().Loaded {
					<-updates
				}
				if err := c.Latest().Err; err != nil {
					t.Errorf("got error %v from a query that was canceled before the subscription, expected none", err)
				}
				unsubscribe()
			}
		})
	}
	subscribers.Wait()
}
