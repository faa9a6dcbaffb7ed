package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
)

// timedRequest is a request from the provider with its start and end times.
type timedRequest struct {
	testenv.Request
	start, end time.Time
}

func (r timedRequest) isLockAcquisition() bool { return r.Query.Has("lock-acquire") }

// requestRecorder records the requests of each proxy into which recordRequest is injected.
type requestRecorder struct {
	mu       sync.Mutex
	requests []timedRequest
}

func (r *requestRecorder) recordRequest(w http.ResponseWriter, request *http.Request, next http.Handler) {
	req := timedRequest{
		Request: testenv.Request{Method: request.Method, Path: request.URL.Path, Query: request.URL.Query()},
		start:   time.Now(),
	}
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		req.end = time.Now()
		r.requests = append(r.requests, req)
	}()
	next.ServeHTTP(w, request)
}

// requestsSince returns the requests that started at or after start, ordered by start time.
func (r *requestRecorder) requestsSince(start time.Time) []timedRequest {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := slices.DeleteFunc(slices.Clone(r.requests), func(req timedRequest) bool { return req.start.Before(start) })
	slices.SortFunc(found, func(a, b timedRequest) int { return a.start.Compare(b.start) })
	return found
}

var milestones = []string{
	"Terraform has started, and the provider sends its first request",
	"The plan is made, and the provider asks for the job's lock",
	"Nomad has accepted the routes",
	"First byte",
	"The provider has its last answer",
	"`apply` returns",
}

// measureApplySteps measures the time to each of milestones when the 100th host is added to a direct pool. It logs the
// requests of the first run.
func (b *benchmark) measureApplySteps(ctx context.Context) (*table, error) {
	l := directHostPool
	l.totalServices--
	l.fastDeployments = true
	elapsed := make([]sample, len(milestones))
	var requestCounts sample
	err := b.withTestbeds(ctx, initialServiceCount, []layout{l}, func(testbeds []*testbed) error {
		tb := testbeds[0]
		recorder := new(requestRecorder)
		for variable, target := range map[string]string{"NOMAD_ADDR": tb.Servers[0].URL(), "CONSUL_HTTP_ADDR": tb.ConsulServer.URL()} {
			proxy, err := tb.NewProxy(target)
			if err != nil {
				return err
			}
			defer proxy.Close()
			proxy.InjectFault(recorder.recordRequest)
			tb.workspace.Env = append(tb.workspace.Env, variable+"="+proxy.URL)
		}
		for run := range b.runCount {
			added := newAddedService("timed", run)
			if err := withAddedService(ctx, testbeds, added, func() error {
				start := time.Now()
				firstByte, commandExit, err := tb.addServiceAndWait(ctx, added)
				if err != nil {
					return err
				}
				requests := recorder.requestsSince(start)
				if run == 0 {
					logRequests(start, requests)
				}
				requestCounts.add(float64(len(requests)))
				times, err := findMilestoneTimes(requests, firstByte, commandExit)
				for i, timestamp := range times {
					elapsed[i].add(timestamp.Sub(start).Seconds())
				}
				return err
			}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t := newTable(fmt.Sprintf("A direct pool's hundredth host, in %.0f requests", requestCounts.median()), "From the command's start")
	for i, milestone := range milestones {
		t.addRow(milestone, elapsed[i].format(2, "s"))
	}
	return t, nil
}

// findMilestoneTimes returns the time at which an apply reached each of milestones.
func findMilestoneTimes(requests []timedRequest, firstByte, commandExit time.Time) ([]time.Time, error) {
	lockIndex := slices.IndexFunc(requests, timedRequest.isLockAcquisition)
	writeIndex := slices.IndexFunc(requests, func(req timedRequest) bool { return req.Method == http.MethodPut && req.Query.Has("cas") })
	if lockIndex < 0 || writeIndex < 0 {
		return nil, errors.New("the apply sent no lock request or no variable write")
	}
	last := slices.MaxFunc(requests, func(a, b timedRequest) int { return a.end.Compare(b.end) })
	return []time.Time{requests[0].start, requests[lockIndex].start, requests[writeIndex].end, firstByte, last.end, commandExit}, nil
}

func logRequests(start time.Time, requests []timedRequest) {
	for _, req := range requests {
		target := strings.TrimSuffix(req.Path+"?"+req.Query.Encode(), "?")
		log.Printf("  at %.3f s, for %.3f s: %s %.120s",
			req.start.Sub(start).Seconds(), req.end.Sub(req.start).Seconds(), req.Method, target)
	}
}
