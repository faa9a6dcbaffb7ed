package main

import (
	"context"
	_ "embed"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

//go:embed catalog.nomad.hcl
var catalogJobspec string

const (
	// Each round of the request rate measurement uses rateConnections connections for rateDuration.
	rateConnections = 32
	rateDuration    = 500 * time.Millisecond
	taggedAppCount  = 12
)

var (
	directPool     = layout{title: "A direct pool", pooled: true, direct: true}
	directHostPool = layout{
		title: "A direct pool of 100 hosts", pooled: true, direct: true, http: true, totalServices: fullHostPool.totalServices,
	}
	taggedHostPool = layout{
		title: "The same, and 12 tagged apps", pooled: true, direct: true, http: true, totalServices: fullHostPool.totalServices,
		tagged: true,
	}
)

// catalogService is a service that is registered in the Consul catalog but is not in the mesh.
var catalogService = service{name: "outside"}

// measureDirectAdd measures adding the 100th host to each kind of pool.
func (b *benchmark) measureDirectAdd(ctx context.Context) (*table, error) {
	layouts := []layout{fullHostPool, directHostPool, taggedHostPool}
	for i := range layouts {
		layouts[i].totalServices-- // The added host is the 100th.
		layouts[i].fastDeployments = true
	}
	added := newAdditionSamples(len(layouts))
	err := b.withTestbeds(ctx, initialServiceCount, layouts, func(testbeds []*testbed) error {
		// The differences between testbeds are smaller than the variance between runs. Rotate the order, because the
		// first testbed is measured while the new backends are still starting.
		for run := range len(testbeds) * b.runCount {
			if err := added.measureRound(ctx, testbeds, run, newAddedService("host", run), 0); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t := newComparisonTable("The hundredth host", layouts)
	t.addComparisonRow("First byte", 2, "s", added.firstByte...)
	t.addComparisonRow("Until `apply` returns", 2, "s", added.commandExit...)
	return t, nil
}

// measureDirectTraffic compares HTTP performance through a direct pool with the alternatives. Each ratio is the direct
// pool's value divided by the value in the preceding column.
func (b *benchmark) measureDirectTraffic(ctx context.Context) (*table, error) {
	layouts := []layout{
		directPool, {title: "A pool with a sidecar", pooled: true},
		{title: "Traefik's catalog", traefikCatalog: true},
		{title: "The same, with metrics and retries", traefikCatalog: true, metricsAndRetries: true},
	}
	for i := range layouts {
		layouts[i].http = true
		layouts[i].fastDeployments = true
	}
	meshRates, nonMeshRates := make([]sample, len(layouts)), make([]sample, len(layouts))
	latency := make([]sample, len(layouts))
	err := b.withTestbeds(ctx, 1, layouts, func(testbeds []*testbed) error {
		if err := forEachTestbed(testbeds, func(tb *testbed) error { return tb.addCatalogService(ctx) }); err != nil {
			return err
		}
		for range b.runCount * roundsPerRun {
			for i, tb := range testbeds {
				if err := tb.measureRequestRound(ctx, &meshRates[i], &nonMeshRates[i], &latency[i]); err != nil {
					return tb.wrapError(err)
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t := newComparisonTable("HTTP to one host", layouts)
	addRow := func(label, unit string, samples []sample) {
		cells := []string{label, samples[0].format(0, unit)}
		for _, other := range samples[1:] {
			if other == nil {
				cells = append(cells, "", "")
			} else {
				cells = append(cells, other.format(0, unit), formatRatio(samples[0], other))
			}
		}
		t.addRow(cells...)
	}
	addRow(fmt.Sprintf("Requests a second into the mesh, %d connections", rateConnections), "", meshRates)
	addRow("The same, outside the mesh", "", nonMeshRates)
	addRow("Median round trip into the mesh", "µs", latency)
	return t, nil
}

// supportsCatalogServices reports whether the layout can route to a service outside the mesh.
func (l layout) supportsCatalogServices() bool { return l.traefikCatalog || l.direct }

func (tb *testbed) addCatalogService(ctx context.Context) error {
	if !tb.supportsCatalogServices() {
		return nil
	}
	if err := tb.registerCatalogBackend(ctx, catalogService, "traefik.consulcatalog.connect=false"); err != nil {
		return err
	}
	if err := tb.deployServices(ctx, catalogService); err != nil {
		return err
	}
	_, err := tb.waitForResponse(ctx, catalogService)
	return err
}

// registerCatalogBackend starts a backend for target outside the mesh, and registers it in the Consul catalog with
// tags.
func (tb *testbed) registerCatalogBackend(ctx context.Context, target service, tags ...string) error {
	addr, err := tb.StartHTTPServer(ctx, newHTTPHandler(target.name))
	if err != nil {
		return err
	}
	return tb.RegisterInConsul(ctx, target.name, addr, tags...)
}

// addTaggedApps registers taggedAppCount apps with Traefik tags, and waits until each responds.
func (tb *testbed) addTaggedApps(ctx context.Context) error {
	for i := range taggedAppCount {
		app := service{name: fmt.Sprint("tagged-", i)}
		ruleTag := fmt.Sprintf("traefik.http.routers.%s.rule=Host(`%s`)", app.name, app.host())
		if err := tb.registerCatalogBackend(ctx, app, "traefik.enable=true", ruleTag); err != nil {
			return err
		}
		if _, err := tb.waitForResponse(ctx, app); err != nil {
			return err
		}
	}
	return nil
}

// measureRequestRound adds one value to each sample of [benchmark.measureDirectTraffic].
func (tb *testbed) measureRequestRound(ctx context.Context, meshRates, nonMeshRates, latency *sample) error {
	c, err := tb.dial(ctx, tb.services[0])
	if err != nil {
		return err
	}
	defer c.Close()
	latencies, err := measureRoundTrips(c)
	if err != nil {
		return err
	}
	latency.add(latencies.median())
	if err := tb.measureRequestRate(ctx, tb.services[0], meshRates); err != nil || !tb.supportsCatalogServices() {
		return err
	}
	return tb.measureRequestRate(ctx, catalogService, nonMeshRates)
}

func (tb *testbed) measureRequestRate(ctx context.Context, target service, rates *sample) error {
	var conns connections
	defer func() { conns.close() }()
	for range rateConnections {
		c, err := tb.dial(ctx, target)
		if err != nil {
			return err
		}
		conns = append(conns, c)
	}
	var clients errgroup.Group
	var responseCount atomic.Int64
	start := time.Now()
	for _, c := range conns {
		clients.Go(func() error {
			for time.Since(start) < rateDuration {
				if err := c.roundTrip(); err != nil {
					return err
				}
				responseCount.Add(1)
			}
			return nil
		})
	}
	err := clients.Wait()
	rates.add(float64(responseCount.Load()) / time.Since(start).Seconds())
	return err
}
