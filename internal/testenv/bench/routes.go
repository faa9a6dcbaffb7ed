package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
)

const (
	// comparedRelease stores a pool's routes in the job.
	comparedRelease = "0.3.0"
	// idleDuration covers one timeout of each blocking query.
	idleDuration = time.Minute
	// settleDuration lets the server finish scheduling and client updates after a change.
	settleDuration = 3 * time.Second
)

// measureRouteChanges compares adding a host to a direct pool, and that pool at rest, with comparedRelease.
func (b *benchmark) measureRouteChanges(ctx context.Context) (*table, error) {
	t := newTable("A direct pool", "Release "+comparedRelease, "This build", "Ratio")
	for _, shape := range []jobShape{{serviceCount: 100, nodeCount: 1}, {serviceCount: pool.MaxDirectDestinations, nodeCount: 3}} {
		current := directHostPool
		current.totalServices, current.extraNodes, current.fastDeployments = shape.serviceCount-1, shape.nodeCount-1, true
		current.memory = 512 // The manual's size for 1,000 destinations.
		released := current
		released.title, released.release = "Release "+comparedRelease, comparedRelease

		var firstByte, serverCPU, idleCPU [2]sample
		err := b.withTestbeds(ctx, initialServiceCount, []layout{released, current}, func(testbeds []*testbed) error {
			for run := range b.runCount {
				added := newAddedService("timed", run)
				if err := withAddedService(ctx, testbeds, added, func() (err error) {
					for i, tb := range testbeds {
						err = errors.Join(err, tb.wrapError(tb.measureRouteChange(ctx, added, &firstByte[i], &serverCPU[i])))
					}
					return err
				}); err != nil {
					return err
				}
			}
			return forEachTestbed(testbeds, func(tb *testbed) error { return tb.measureIdleCPU(&idleCPU[slices.Index(testbeds, tb)]) })
		})
		if err != nil {
			return nil, err
		}
		prefix := fmt.Sprintf("%d hosts, nodes: %d. ", shape.serviceCount, shape.nodeCount)
		t.addComparisonRow(prefix+"From taking the lock to the first byte", 2, "s", firstByte[:]...)
		t.addComparisonRow(prefix+"The Nomad server's CPU time for one change", 0, "ms", serverCPU[:]...)
		t.addComparisonRow(prefix+"Traefik's CPU at rest", 2, "% of a core", idleCPU[:]...)
	}
	return t, nil
}

func (tb *testbed) measureRouteChange(ctx context.Context, added service, firstByte, serverCPU *sample) error {
	proxy, err := tb.NewProxy(tb.Servers[0].URL())
	if err != nil {
		return err
	}
	defer proxy.Close()
	recorder := new(requestRecorder)
	proxy.InjectFault(recorder.recordRequest)
	env := tb.workspace.Env
	tb.workspace.Env = append(slices.Clone(env), "NOMAD_ADDR="+proxy.URL)
	defer func() { tb.workspace.Env = env }()

	server := newProc(tb.Servers[0].PID())
	start, cpuBefore := time.Now(), server.cpuTimeWithChildren()
	respondedAt, _, err := tb.addServiceAndWait(ctx, added)
	if err != nil {
		return err
	}
	time.Sleep(settleDuration)
	serverCPU.add(float64((server.cpuTimeWithChildren() - cpuBefore).Milliseconds()))
	requests := recorder.requestsSince(start)
	lockIndex := slices.IndexFunc(requests, timedRequest.isLockAcquisition)
	if lockIndex < 0 {
		return errors.New("the apply sent no lock request")
	}
	firstByte.add(respondedAt.Sub(requests[lockIndex].start).Seconds())
	return nil
}

func (tb *testbed) measureIdleCPU(percent *sample) error {
	processes := findNodeProcesses(tb.node, "traefik")
	if len(processes) != 1 {
		return fmt.Errorf("got %d Traefik processes, expected 1", len(processes))
	}
	time.Sleep(5 * settleDuration)
	before := processes[0].cpuTime()
	time.Sleep(idleDuration)
	percent.add(100 * (processes[0].cpuTime() - before).Seconds() / idleDuration.Seconds())
	return nil
}
