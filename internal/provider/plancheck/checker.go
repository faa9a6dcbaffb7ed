// Package plancheck checks a planned resource against the cluster and against the other resources in the plan. The only
// planned value that depends on it is excluded_path_prefixes, so a saved plan remains valid after concurrent writes.
package plancheck

import (
	"sync/atomic"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/dryrun"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

// A Checker runs the checks for all resources of one provider block during one plan.
type Checker struct {
	store   *store.Store
	planner *dryrun.Planner
	mesh    *catalog.Reader
	// warnedConsul and warnedNomad limit the warning about a failed cluster read to one per plan.
	warnedConsul, warnedNomad atomic.Bool
	// warnedUnreadable limits the warning about the unreadable parts of a job to one per job.
	warnedUnreadable client.LazyMap[jobclient.Ref, atomic.Bool]

	inventories client.MemoMap[inventoryKey, externalRouters]
	consulTags  client.Memo[map[string][]string]
	registries  client.MemoMap[jobclient.Ref, map[string][]string]
	nodeCounts  client.MemoMap[jobclient.Ref, map[string]int]
}

// New returns a Checker with empty caches.
func New(jobStore *store.Store, planner *dryrun.Planner, mesh *catalog.Reader) *Checker {
	return &Checker{store: jobStore, planner: planner, mesh: mesh}
}
