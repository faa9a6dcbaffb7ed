package main

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/bulk"
)

const defaultShapes = "50x1,100x1,100x3,250x1,500x1,1000x0"

// jobShape specifies the number of services and nodes of a job.
type jobShape struct{ serviceCount, nodeCount int }

func parseShape(text string) (s jobShape, err error) {
	if _, err = fmt.Sscanf(text, "%dx%d", &s.serviceCount, &s.nodeCount); err != nil || s.serviceCount < 1 || s.nodeCount < 0 {
		return s, fmt.Errorf("invalid shape %q: expected <services>x<nodes>, such as 100x3", text)
	}
	return s, nil
}

// buildJobs returns the job, with a group for each service, before and after its last service is added.
func (s jobShape) buildJobs() (before, after *nomad.Job, err error) {
	job, err := bulk.NewJob(jobName, s.serviceCount)
	if err != nil {
		return nil, nil, err
	}
	before = new(job.Job)
	before.TaskGroups = job.TaskGroups[:len(job.TaskGroups)-1]
	return before, &job.Job, nil
}

// serverMetrics holds the measured load on a Nomad server of adding one service.
type serverMetrics struct {
	dryRun, write, scheduling sample
	requestMB, peakMemoryMB   float64
	largestRaftEntry          string
}

// measureLargeJobs collects serverMetrics for each shape. It calls the Nomad API directly, because the provider rejects
// a job with more than ingress.MaxServices services.
func (b *benchmark) measureLargeJobs(ctx context.Context) (*table, error) {
	t := newTable("Services", "Nodes", "Request", "Largest Raft entry", "Dry run", "Write", "Scheduling", "Server's peak memory")
	for _, s := range b.shapes {
		metrics, err := s.measure(ctx) // One run of the largest shape takes a minute.
		if err != nil {
			return nil, fmt.Errorf("%d services on %d nodes: %w", s.serviceCount, s.nodeCount, err)
		}
		t.addRow(strconv.Itoa(s.serviceCount), strconv.Itoa(s.nodeCount), fmt.Sprintf("%.1f MB", metrics.requestMB),
			metrics.largestRaftEntry,
			metrics.dryRun.format(0, "ms"), metrics.write.format(0, "ms"), metrics.scheduling.format(0, "ms"),
			fmt.Sprintf("%.0f MB", metrics.peakMemoryMB))
	}
	return t, nil
}

func (s jobShape) measure(ctx context.Context) (metrics serverMetrics, err error) {
	before, after, err := s.buildJobs()
	if err != nil {
		return metrics, err
	}
	// The scheduler requires ready nodes for placement. Their clients are paused, so that no allocation runs.
	c, err := testenv.Start(ctx, testenv.Options{Nodes: s.nodeCount, ServerConfig: testenv.LongHeartbeatGrace})
	if err != nil {
		return metrics, err
	}
	defer c.Close()
	for _, node := range c.Nodes() {
		node.Nomad.Pause()
	}
	if err := metrics.measureChange(ctx, c, before, after); err != nil {
		return metrics, err
	}

	// Measure the job as read from the server: the provider submits it with all server-populated fields.
	var jobJSON json.RawMessage
	_, err = c.Nomad.Raw().Query("/v1/job/"+jobName, &jobJSON, new(nomad.QueryOptions).WithContext(ctx))
	server := c.Servers[0]
	metrics.requestMB = float64(len(jobJSON)) / megabyte
	metrics.largestRaftEntry = formatLargestRaftEntry(server.Log())
	metrics.peakMemoryMB = newProc(server.PID()).peakMemoryWithChildren()
	return metrics, err
}

// measureChange registers and schedules job before, then times the dry run, registration and scheduling of job after.
func (metrics *serverMetrics) measureChange(ctx context.Context, c *testenv.Cluster, before, after *nomad.Job) error {
	options := new(nomad.WriteOptions).WithContext(ctx)
	var registration *nomad.JobRegisterResponse
	registerJob := func(job *nomad.Job) (err error) {
		registration, _, err = c.Nomad.Jobs().Register(job, options)
		return err
	}
	waitForScheduler := func() error { return waitForEvaluation(ctx, c.Nomad, registration.EvalID) }
	dryRun := func() error {
		plan, _, err := c.Nomad.Jobs().Plan(after, false, options)
		if err == nil && len(c.Nodes()) > 0 && len(plan.FailedTGAllocs) > 0 {
			err = fmt.Errorf("placement failed for %d task groups", len(plan.FailedTGAllocs))
		}
		return err
	}

	var untimed sample
	for _, step := range []struct {
		durations *sample
		run       func() error
	}{
		{&untimed, func() error { return registerJob(before) }},
		{&untimed, waitForScheduler},
		{&metrics.dryRun, dryRun},
		{&metrics.write, func() error { return registerJob(after) }},
		{&metrics.scheduling, waitForScheduler},
	} {
		start := time.Now()
		if err := step.run(); err != nil {
			return err
		}
		step.durations.add(time.Since(start).Seconds() * 1000)
	}
	return nil
}

func waitForEvaluation(ctx context.Context, client *nomad.Client, id string) error {
	for query := new(nomad.QueryOptions).WithContext(ctx); ; {
		eval, meta, err := client.Evaluations().Info(id, query)
		if err != nil || eval.Status == nomad.EvalStatusComplete {
			return err
		}
		if eval.Status != nomad.EvalStatusPending {
			return fmt.Errorf("evaluation %s has status %s: %s", id, eval.Status, eval.StatusDescription)
		}
		query.WaitIndex = meta.LastIndex
	}
}

var largeRaftEntryPattern = regexp.MustCompile(`large raft entry.* bytes=(\d+)`)

// formatLargestRaftEntry returns the size of the largest Raft entry in a server's log. Nomad logs only entries larger
// than 1 MB.
func formatLargestRaftEntry(log string) string {
	largest := 0
	for _, match := range largeRaftEntryPattern.FindAllStringSubmatch(log, -1) {
		byteCount, _ := strconv.Atoi(match[1])
		largest = max(largest, byteCount)
	}
	if largest == 0 {
		return "under 1 MB"
	}
	return fmt.Sprintf("%.1f MB", float64(largest)/megabyte)
}
