package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// maxConcurrentRequests is below Traefik's limit of 200 idle connections per backend. Above that limit, each burst
// would open hundreds of new connections, and the built-in proxy queries Consul for each.
const maxConcurrentRequests = 100

// measureLoad measures the CPU and memory usage of Traefik and its sidecar by connection count, for sizing their cpu
// and memory settings. It runs once, because a process retains its peak memory.
func (b *benchmark) measureLoad(ctx context.Context) (*table, error) {
	t := newTable("Layout", "Connections", "Traefik's memory", "Traefik's CPU", "Sidecar's memory", "Sidecar's CPU")
	for _, l := range []layout{{title: "A group"}, fullPortPool, fullHostPool, directHostPool} {
		// Raise the memory limit, so that no task is killed before its usage is measured.
		l.memory = 1024
		l.fastDeployments = true
		measure := func(testbeds []*testbed) error { return testbeds[0].measureLoad(ctx, t) }
		if err := b.withTestbeds(ctx, 1, []layout{l}, measure); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (tb *testbed) measureLoad(ctx context.Context, t *table) error {
	sidecars := findNodeProcesses(tb.node, "connect")
	traefiks := slices.DeleteFunc(findNodeProcesses(tb.node, "traefik"), func(p proc) bool {
		return !tb.direct && !slices.ContainsFunc(sidecars, p.sharesNetwork)
	})
	if len(traefiks) != 1 || len(sidecars) != 1 && !tb.direct {
		return fmt.Errorf("got %d Traefik and %d sidecar processes, expected 1 Traefik and, unless the pool is direct, 1 sidecar",
			len(traefiks), len(sidecars))
	}
	for _, connectionCount := range []int{0, 100, 500, 1000} {
		conns, err := tb.openConnections(ctx, connectionCount)
		if err != nil {
			return tb.wrapError(err)
		}
		cells, err := measureUsage(append(traefiks, sidecars...), func() error { return tb.generateLoad(conns) })
		conns.close()
		if err != nil {
			return tb.wrapError(fmt.Errorf("with %d connections: %w", connectionCount, err))
		}
		if tb.direct {
			cells = append(cells, "", "")
		}
		t.addRow(append([]string{tb.title, fmt.Sprint(connectionCount)}, cells...)...)
	}
	return nil
}

// generateLoad transfers 64 kB per second on each of conns for 5 seconds.
func (tb *testbed) generateLoad(conns connections) error {
	tick := time.Tick(time.Second)
	for range 5 {
		var transfers errgroup.Group
		if tb.http {
			transfers.SetLimit(maxConcurrentRequests)
		}
		for _, c := range conns {
			transfers.Go(func() error { return c.transfer(blockSize) })
		}
		if err := transfers.Wait(); err != nil {
			return err
		}
		<-tick
	}
	return nil
}

// measureUsage calls work and returns two table cells per process: its memory afterward, and its CPU utilization during
// the call as a percentage of one core.
func measureUsage(processes []proc, work func() error) (cells []string, err error) {
	var startCPUTimes []time.Duration
	for _, p := range processes {
		startCPUTimes = append(startCPUTimes, p.cpuTime())
	}
	start := time.Now()
	err = work()
	for i, p := range processes {
		utilization := (p.cpuTime() - startCPUTimes[i]).Seconds() / time.Since(start).Seconds()
		cells = append(cells, fmt.Sprintf("%.0f MB", p.anonymousMemory()), fmt.Sprintf("%.1f%%", 100*utilization))
	}
	return cells, err
}
