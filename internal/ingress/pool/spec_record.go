package pool

import (
	"encoding/json"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// RenderVersion identifies how this release renders a pool: its tasks, static configuration, plugin and routes. Increment it in
// any release that changes one of them. Every pool with a lower version then plans an update, which replaces its allocations.
const RenderVersion = 1

const (
	// metaSpec is the key of the [specRecord] in the canary meta of the pool's identity. A pool has no canaries, so Nomad updates
	// that meta in place, and never sends it to Consul, whose limit on a value is too small.
	metaSpec = "ingress_spec"
	// metaSpecID is the key of [Pool.computeSpecID] in the group's meta. Nomad replaces the allocations when it changes.
	metaSpecID = "ingress_spec_id"
)

// A specRecord is the part of a [Pool] that is stored in the job.
type specRecord struct {
	Spec          Spec  `json:"spec"`
	Spares        []int `json:"spares,omitempty"` // sorted
	Epoch         int   `json:"epoch,omitempty"`
	RenderVersion int   `json:"render_version"`
	// StaticSpecDigest is [components.hashStaticSpec] of the group as it was written.
	StaticSpecDigest string `json:"digest,omitempty"`
}

func (p Pool) newSpecRecord() specRecord {
	return specRecord{Spec: p.Spec, Spares: sets.Sorted(p.Spares), Epoch: p.Epoch, RenderVersion: p.RenderVersion}
}

// hashSpec returns a digest of every input of the routes that is stored in the job.
func (p Pool) hashSpec() string {
	return hashStrings([]string{p.InstanceID, string(jobspec.Encode(p.newSpecRecord()))})
}

// computeSpecID returns a digest of what a running allocation must have in common with the routes that it loads.
func (p Pool) computeSpecID() string {
	return hashStrings([]string{
		fmt.Sprintln(p.InstanceID, p.RenderVersion, p.Epoch, p.Direct, p.listPortLabels()), string(jobspec.Encode(p.TagSettings)),
		fmt.Sprintln(p.Ports, p.UDPPorts, p.Static.RuleSyntax), string(jobspec.Encode(p.Static.EntryPoints)),
	})
}

// storeSpec writes the job's part of p into the group.
func (found components) storeSpec(p Pool, staticSpecDigest string) {
	record := p.newSpecRecord()
	record.StaticSpecDigest = staticSpecDigest
	found.identity.CanaryMeta = map[string]string{metaSpec: string(jobspec.Encode(record))}
	found.group.SetMeta(metaSpecID, p.computeSpecID())
}

// parseSpecRecord returns the record stored in g, and false if it is missing or invalid.
func parseSpecRecord(g *api.TaskGroup) (specRecord, bool) {
	var record specRecord
	holder := jobspec.FindFirst(g.Services, func(s *api.Service) bool { return s.CanaryMeta[metaSpec] != "" })
	if holder == nil || json.Unmarshal([]byte(holder.CanaryMeta[metaSpec]), &record) != nil || record.Spec.Name == "" {
		return specRecord{}, false
	}
	return record, true
}
