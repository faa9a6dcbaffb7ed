package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// initialServiceCount is the number of services in a testbed before one is added.
const initialServiceCount = 5

// testbed is a layout deployed on a dedicated cluster. Testbeds do not share a cluster, because starting a
// task on a node waits until Nomad has synchronized the other job's Consul registrations.
type testbed struct {
	layout
	*testenv.Cluster
	node      *testenv.Node
	workspace *tf.Workspace
	services  []service
	backends  map[string]*testenv.Backend
}

// withTestbeds starts one testbed with serviceCount services per layout, and calls measure once all are stable.
func (b *benchmark) withTestbeds(ctx context.Context, serviceCount int, layouts []layout, measure func([]*testbed) error) error {
	testbeds := make([]*testbed, len(layouts))
	for i, l := range layouts {
		c, err := testenv.Start(ctx, testenv.Options{Nodes: 1 + l.extraNodes})
		if err != nil {
			return err
		}
		defer c.Close()
		w, err := b.newWorkspace(ctx, l.release, c.Env()...)
		if err != nil {
			return err
		}
		defer w.Close()
		testbeds[i] = &testbed{layout: l, Cluster: c, node: c.Nodes()[0], workspace: w, backends: map[string]*testenv.Backend{}}
	}
	if err := forEachTestbed(testbeds, func(tb *testbed) error { return b.setUpTestbed(ctx, tb, serviceCount) }); err != nil {
		return err
	}
	return measure(testbeds)
}

// forEachTestbed calls work concurrently for all testbeds. It is intended for steps that are not timed.
func forEachTestbed(testbeds []*testbed, work func(*testbed) error) error {
	var group errgroup.Group
	for _, tb := range testbeds {
		group.Go(func() error { return tb.wrapError(work(tb)) })
	}
	return group.Wait()
}

func (tb *testbed) wrapError(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", tb.title, err)
	}
	return nil
}

func (b *benchmark) setUpTestbed(ctx context.Context, tb *testbed, serviceCount int) error {
	for i := range serviceCount {
		tb.services = append(tb.services, newService(i))
		if err := tb.startBackend(ctx, newService(i)); err != nil {
			return err
		}
	}
	if err := tb.deployServices(ctx); err != nil {
		return err
	}
	if err := b.fillPool(ctx, tb); err != nil {
		return err
	}
	if tb.tagged {
		if err := tb.addTaggedApps(ctx); err != nil {
			return err
		}
	}
	return tb.waitUntilStable(ctx)
}

// fillPool adds services from a second workspace until the pool has totalServices. Each has a distinct destination but
// no backend.
func (b *benchmark) fillPool(ctx context.Context, tb *testbed) error {
	var fillerServices []service
	for i := len(tb.services); i < tb.totalServices; i++ {
		fillerServices = append(fillerServices, newService(i))
	}
	if fillerServices == nil {
		return nil
	}
	w, err := b.newWorkspace(ctx, tb.release, tb.Env()...)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := w.Write(tb.serviceConfig(strconv.Quote(jobName), `"main"`, fillerServices)); err != nil {
		return err
	}
	return w.Run(ctx, "apply", fmt.Sprint("-parallelism=", max(25, len(fillerServices)/10))).Err
}

func (tb *testbed) startBackend(ctx context.Context, target service) (err error) {
	if tb.http {
		tb.backends[target.name], err = tb.StartHTTPBackend(ctx, target.name, newHTTPHandler(target.name))
	} else {
		tb.backends[target.name], err = tb.StartBackend(ctx, target.name)
	}
	if err == nil && tb.traefikCatalog { // Traefik discovers a service's proxies only if the service itself is in the catalog.
		err = tb.registerCatalogBackend(ctx, target)
	}
	return err
}

// waitUntilStable waits until the job has no pending evaluation, deployment or allocation, and its services respond.
func (tb *testbed) waitUntilStable(ctx context.Context) error {
	return testenv.WaitUntil(ctx, func() error { return tb.checkStable(ctx) })
}

func (tb *testbed) checkStable(ctx context.Context) error {
	jobs := tb.Nomad.Jobs()
	query := new(nomad.QueryOptions).WithContext(ctx)
	if err := checkNoPendingEvaluations(ctx, tb.Nomad); err != nil {
		return err
	}
	deployment, _, err := jobs.LatestDeployment(jobName, query)
	if err != nil {
		return err
	}
	if deployment != nil && deployment.Status == nomad.DeploymentStatusRunning {
		return errors.New("the job's deployment is still running")
	}
	allocs, _, err := jobs.Allocations(jobName, false, query)
	if err != nil {
		return err
	}
	for _, alloc := range allocs {
		if (alloc.DesiredStatus == nomad.AllocDesiredStatusRun) != (alloc.ClientStatus == nomad.AllocClientStatusRunning) {
			return fmt.Errorf("group %s has desired status %q and client status %q",
				alloc.TaskGroup, alloc.DesiredStatus, alloc.ClientStatus)
		}
	}
	conns, err := tb.openConnections(ctx, len(tb.services))
	conns.close()
	return err
}

// checkNoPendingEvaluations returns nil if the scheduler has processed every evaluation of the job.
func checkNoPendingEvaluations(ctx context.Context, client *nomad.Client) error {
	evals, _, err := client.Jobs().Evaluations(jobName, new(nomad.QueryOptions).WithContext(ctx))
	for _, eval := range evals {
		if eval.Status == nomad.EvalStatusPending {
			return errors.New("an evaluation is pending")
		}
	}
	return err
}
