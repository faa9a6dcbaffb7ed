package issuance

import (
	"context"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// Remove stops the issuer, and deletes its certificates and its account key. It deletes the settings last, so that after an
// interruption the resource still exists and can be destroyed again.
func (c Client) Remove(ctx context.Context, current Deployment) error {
	// The allocations are listed first, because Nomad may hide those of a purged job.
	allocations, err := client.Retry(ctx, func() ([]*scheduler.Allocation, error) {
		return c.job.ListNonTerminalAllocations(ctx, c.Namespace, c.job.JobFilter())
	})
	if err != nil {
		return err
	}
	if _, err := c.write(ctx, current, Deployment{Settings: current.Settings}, false); err != nil {
		return err
	}
	for _, a := range allocations { // A running issuer could still store a certificate.
		if err := c.job.WaitForAllocationExit(ctx, a); err != nil {
			return err
		}
	}

	config := c.Config()
	all, err := c.job.ListVariablePaths(ctx, c.SiblingPrefix())
	if err != nil {
		return err
	}
	paths := slices.DeleteFunc(slices.Clone(all), func(path string) bool { return !strings.HasPrefix(path, config.Records) })
	if len(paths) == len(all) { // No other issuer reads the pools' requests.
		requests, err := c.job.ListVariablePaths(ctx, config.Requests)
		if err != nil {
			return err
		}
		paths = append(paths, requests...)
	}
	if err := c.job.DeleteVariables(ctx, append(paths, config.Registration)); err != nil {
		return err
	}
	_, err = c.write(ctx, current, Deployment{}, false)
	return err
}
