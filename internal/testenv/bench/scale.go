package main

import (
	"context"
	"fmt"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const groupedServicesConfig = `
	resource "ingress_job" "this" {
	  wait = false
	}
	resource "ingress_service" "many" {
	  count = %d
	  job   = ingress_job.this.name
	  name  = "service-${count.index}"
	  wait  = false
	}`

// pooledServicesConfig has one direct pool. Each service has a distinct host and destination.
const pooledServicesConfig = `
	resource "ingress_job" "this" {
	  wait = false
	}
	resource "ingress_pool" "many" {
	  job         = ingress_job.this.name
	  name        = "main"
	  http_port   = 2000
	  https_port  = 3000
	  spare_ports = 0
	  wait        = false
	}
	resource "ingress_service" "many" {
	  count = %d
	  job   = ingress_job.this.name
	  pool  = ingress_pool.many.name
	  name  = "service-${count.index}"
	  hosts = ["service-${count.index}.example.com"]
	  wait  = false
	}`

// commandMetrics holds the measured resource usage of a Terraform command.
type commandMetrics struct{ seconds, providerCPU, serverCPU, memory, jobReads, jobWrites, requestMB sample }

// measureGroupScale measures apply and plan for 50 and 500 services, each in a dedicated task group.
func (b *benchmark) measureGroupScale(ctx context.Context) (*table, error) {
	return b.compareSizes(ctx, 50, 500, func(serviceCount int) string { return fmt.Sprintf(groupedServicesConfig, serviceCount) })
}

// measurePoolScale measures apply and plan for 100 and 1,000 services, in one direct pool.
func (b *benchmark) measurePoolScale(ctx context.Context) (*table, error) {
	return b.compareSizes(ctx, 100, 1000, func(serviceCount int) string {
		return fmt.Sprintf(pooledServicesConfig, serviceCount)
	})
}

// compareSizes measures config(smallCount) and config(largeCount) on a cluster without nodes.
func (b *benchmark) compareSizes(ctx context.Context, smallCount, largeCount int, config func(services int) string) (*table, error) {
	var apply, plan [2]commandMetrics
	for i, serviceCount := range []int{smallCount, largeCount} {
		for round := range b.applyCount {
			planCount := 0
			if round == 0 {
				planCount = b.runCount
			}
			if err := b.createAndPlan(ctx, config(serviceCount), planCount, &apply[i], &plan[i]); err != nil {
				return nil, err
			}
		}
	}
	t := newTable("One workspace", fmt.Sprint(smallCount, " services"), fmt.Sprint(largeCount, " services"), "Ratio")
	t.addComparisonRow("Plan: time", 2, "s", plan[0].seconds, plan[1].seconds)
	t.addComparisonRow("Plan: the provider's CPU time", 2, "s", plan[0].providerCPU, plan[1].providerCPU)
	t.addComparisonRow("Plan: the provider's peak memory", 0, "MB", plan[0].memory, plan[1].memory)
	t.addComparisonRow("Plan: job reads", 0, "", plan[0].jobReads, plan[1].jobReads)
	t.addComparisonRow("Apply: time", 1, "s", apply[0].seconds, apply[1].seconds)
	t.addComparisonRow("Apply: the provider's CPU time", 1, "s", apply[0].providerCPU, apply[1].providerCPU)
	t.addComparisonRow("Apply: the Nomad server's CPU time", 1, "s", apply[0].serverCPU, apply[1].serverCPU)
	t.addComparisonRow("Apply: the provider's peak memory", 0, "MB", apply[0].memory, apply[1].memory)
	t.addComparisonRow("Apply: job writes", 0, "", apply[0].jobWrites, apply[1].jobWrites)
	t.addComparisonRow("Apply: sent to Nomad", 1, "MB", apply[0].requestMB, apply[1].requestMB)
	return t, nil
}

func (b *benchmark) createAndPlan(ctx context.Context, config string, planCount int, apply, plan *commandMetrics) error {
	c, err := testenv.Start(ctx, testenv.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	proxy, err := c.NewProxy(c.Servers[0].URL())
	if err != nil {
		return err
	}
	defer proxy.Close()
	w, err := b.newWorkspace(ctx, "", append(c.Env(), "NOMAD_ADDR="+proxy.URL)...)
	if err != nil {
		return err
	}
	defer w.Close()

	server := newProc(c.Servers[0].PID())
	if err := w.Write(config); err != nil {
		return err
	}
	if err := apply.measure(ctx, w, proxy, server, "apply"); err != nil {
		return err
	}
	if err := testenv.WaitUntil(ctx, func() error { return checkNoPendingEvaluations(ctx, c.Nomad) }); err != nil {
		return err
	}
	for range planCount {
		// -detailed-exitcode makes a non-empty plan fail.
		if err := plan.measure(ctx, w, proxy, server, "plan", "-detailed-exitcode"); err != nil {
			return err
		}
	}
	return nil
}

func (c *commandMetrics) measure(ctx context.Context, w *tf.Workspace, proxy *testenv.Proxy, server proc, args ...string) error {
	proxy.Reset()
	start := time.Now()
	serverCPU := server.cpuTime()
	run, err := w.Start(ctx, args...)
	if err != nil {
		return err
	}
	peakMB, cpu := monitorProvider(run)
	c.seconds.add(time.Since(start).Seconds())
	c.memory.add(peakMB)
	c.providerCPU.add(cpu.Seconds())
	c.serverCPU.add((server.cpuTime() - serverCPU).Seconds())

	jobReads, _ := proxy.CountRequests(testenv.Request.IsJobRead)
	jobWrites, _ := proxy.CountRequests(testenv.Request.IsJobWrite)
	_, sentBytes := proxy.CountRequests(func(testenv.Request) bool { return true })
	c.jobReads.add(float64(jobReads))
	c.jobWrites.add(float64(jobWrites))
	c.requestMB.add(float64(sentBytes) / megabyte)
	return run.Wait().Err
}

// monitorProvider samples the provider processes of run until it exits. Terraform starts the provider several times, so
// it returns the maximum peak resident memory and the total CPU time of those processes.
func monitorProvider(run *tf.Run) (peakMB float64, cpu time.Duration) {
	cpuByProcess := map[proc]time.Duration{}
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-run.Done():
			return peakMB, cpu
		case <-tick:
			for _, provider := range newProc(run.PID()).findDescendants("terraform-provider-ingress") {
				current := max(cpuByProcess[provider], provider.cpuTime())
				peakMB = max(peakMB, provider.peakMemory())
				cpu += current - cpuByProcess[provider]
				cpuByProcess[provider] = current
			}
		}
	}
}
