package main

import (
	"context"
	"time"
)

const (
	// Each run alternates between the testbeds in rounds, so that background load affects all of them equally.
	roundsPerRun       = 8
	bytesPerRound      = 32 << 20
	roundTripsPerRound = 250
)

// measureTCPTraffic measures the throughput and latency of one TCP connection to an echo backend.
func (b *benchmark) measureTCPTraffic(ctx context.Context) (*table, error) {
	return b.compareTraffic(ctx, "Through one port", "Throughput, each way", handWritten, groupPerService, singlePool)
}

// measureHTTPTraffic measures one HTTP connection routed by host, compared with an HTTP router on a dedicated port.
func (b *benchmark) measureHTTPTraffic(ctx context.Context) (*table, error) {
	return b.compareTraffic(ctx, "HTTP to one host", "Throughput of a download", handWrittenHTTP, fullHostPool)
}

func (b *benchmark) compareTraffic(ctx context.Context, heading, throughputLabel string, layouts ...layout) (*table, error) {
	for i := range layouts {
		layouts[i].fastDeployments = true
	}
	throughput, latency := make([]sample, len(layouts)), make([]sample, len(layouts))
	err := b.withTestbeds(ctx, 1, layouts, func(testbeds []*testbed) error {
		for range b.runCount {
			rates, latencies := make([]sample, len(testbeds)), make([]sample, len(testbeds))
			for range roundsPerRun {
				for i, tb := range testbeds {
					if err := tb.measureTrafficRound(ctx, &rates[i], &latencies[i]); err != nil {
						return tb.wrapError(err)
					}
				}
			}
			for i := range testbeds {
				throughput[i].add(rates[i].median())
				latency[i].add(latencies[i].median())
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t := newComparisonTable(heading, layouts)
	t.addComparisonRow(throughputLabel, 0, "MB/s", throughput...)
	t.addComparisonRow("Median round trip", 0, "µs", latency...)
	return t, nil
}

func (tb *testbed) measureTrafficRound(ctx context.Context, rates, latencies *sample) error {
	c, err := tb.dial(ctx, tb.services[0])
	if err != nil {
		return err
	}
	defer c.Close()
	roundLatencies, err := measureRoundTrips(c)
	if err != nil {
		return err
	}
	*latencies = append(*latencies, roundLatencies...)
	start := time.Now()
	err = c.transfer(bytesPerRound)
	rates.add(bytesPerRound / megabyte / time.Since(start).Seconds())
	return err
}

// measureRoundTrips returns the latencies of roundTripsPerRound round trips, in microseconds.
func measureRoundTrips(c conn) (latencies sample, err error) {
	for range roundTripsPerRound {
		start := time.Now()
		if err := c.roundTrip(); err != nil {
			return nil, err
		}
		latencies.add(float64(time.Since(start).Microseconds()))
	}
	return latencies, nil
}
