package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	openConnectionCount = 100
	// cooldown lets the node finish the work caused by one testbed's change before the next testbed is measured.
	cooldown = time.Second
)

// additionSamples holds the measurements of adding a service, with one sample per testbed in each field.
type additionSamples struct{ firstByte, commandExit, survivingConns []sample }

func newAdditionSamples(testbedCount int) additionSamples {
	return additionSamples{make([]sample, testbedCount), make([]sample, testbedCount), make([]sample, testbedCount)}
}

// measureAdd measures adding a sixth service to a workspace, with and without open connections to the other five.
func (b *benchmark) measureAdd(ctx context.Context) (*table, error) {
	hosts := fullHostPool
	hosts.totalServices-- // The added host is the 100th.
	layouts := []layout{handWritten, groupPerService, singlePool, hosts}
	busy, idle := newAdditionSamples(len(layouts)), newAdditionSamples(len(layouts))
	err := b.withTestbeds(ctx, initialServiceCount, layouts, func(testbeds []*testbed) error {
		const firstIndex = 1 // The hand-written job runs last, because its restart loads the CPU for the longest time.
		for run := range b.runCount {
			if err := busy.measureRound(ctx, testbeds, firstIndex, newAddedService("busy", run), openConnectionCount); err != nil {
				return err
			}
			if err := idle.measureRound(ctx, testbeds, firstIndex, newAddedService("idle", run), 0); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	t := newComparisonTable("A sixth service", layouts)
	t.addComparisonRow(fmt.Sprintf("First byte, with %d connections open", openConnectionCount), 2, "s", busy.firstByte...)
	// `nomad job run` exits before the service is ready, so use its time to first byte instead.
	busy.commandExit[0] = busy.firstByte[0]
	t.addComparisonRow("The same, but until `apply` returns", 2, "s", busy.commandExit...)
	t.addComparisonRow("First byte, with no connection open", 2, "s", idle.firstByte...)
	cells := []string{fmt.Sprintf("Connections kept, of %d", openConnectionCount), busy.survivingConns[0].format(0, "")}
	for _, counts := range busy.survivingConns[1:] {
		cells = append(cells, counts.format(0, ""), "")
	}
	t.addRow(cells...)
	return t, nil
}

// newAddedService returns a service with a distinct destination for each run, because a pool's sidecar keeps the
// listener of a previously used destination.
func newAddedService(kind string, run int) service {
	return service{fmt.Sprint(kind, "-", run), newService(initialServiceCount).port}
}

// measureRound adds a service to each testbed sequentially, starting at firstIndex, and then removes it.
func (a additionSamples) measureRound(ctx context.Context, testbeds []*testbed, firstIndex int, added service, connectionCount int) error {
	return withAddedService(ctx, testbeds, added, func() error {
		for offset := range testbeds {
			i := (firstIndex + offset) % len(testbeds)
			if err := a.measure(ctx, i, testbeds[i], added, connectionCount); err != nil {
				return testbeds[i].wrapError(err)
			}
		}
		return nil
	})
}

// withAddedService starts a backend for added on each testbed, calls deploy, and then restores the previous services.
func withAddedService(ctx context.Context, testbeds []*testbed, added service, deploy func() error) error {
	if err := forEachTestbed(testbeds, func(tb *testbed) error { return tb.startBackend(ctx, added) }); err != nil {
		return err
	}
	if err := deploy(); err != nil {
		return err
	}
	return forEachTestbed(testbeds, func(tb *testbed) error {
		defer tb.backends[added.name].Close()
		if err := tb.waitUntilStable(ctx); err != nil {
			return err
		}
		if err := tb.deployServices(ctx); err != nil {
			return err
		}
		return tb.waitUntilStable(ctx)
	})
}

func (a additionSamples) measure(ctx context.Context, i int, tb *testbed, added service, connectionCount int) error {
	conns, err := tb.openConnections(ctx, connectionCount)
	if err != nil {
		return err
	}
	defer conns.close()
	time.Sleep(cooldown)

	start := time.Now()
	firstByte, commandExit, err := tb.addServiceAndWait(ctx, added)
	if err != nil {
		return err
	}
	a.firstByte[i].add(firstByte.Sub(start).Seconds())
	a.commandExit[i].add(commandExit.Sub(start).Seconds())
	a.survivingConns[i].add(float64(conns.countAlive()))
	return nil
}

// addServiceAndWait deploys added, and returns the times of its first response and of the deploy command's exit.
func (tb *testbed) addServiceAndWait(ctx context.Context, added service) (firstByte, commandExit time.Time, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer func() { commandExit = time.Now() }()
		return tb.deployServices(ctx, added)
	})
	group.Go(func() (err error) {
		firstByte, err = tb.waitForResponse(ctx, added)
		return err
	})
	err = group.Wait()
	return firstByte, commandExit, err
}

// waitForResponse dials target every 25 ms and returns the time of the first response. Attempts run concurrently,
// because an attempt made while a task group is starting can hang.
func (tb *testbed) waitForResponse(ctx context.Context, target service) (time.Time, error) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()

	responded := make(chan time.Time, 1)
	reportResponse := sync.OnceFunc(func() { responded <- time.Now() })
	for tick := time.Tick(25 * time.Millisecond); ; {
		select {
		case respondedAt := <-responded:
			return respondedAt, nil
		case <-ctx.Done():
			return time.Time{}, fmt.Errorf("waiting for a response from %s: %w", target.name, ctx.Err())
		case <-tick:
			attempts.Go(func() {
				if c, err := tb.dial(ctx, target); err == nil {
					reportResponse()
					_ = c.Close()
				}
			})
		}
	}
}
