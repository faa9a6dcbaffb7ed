package ingress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/dynamicconfig"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// DefaultStoreError reports a conflict between a default certificate and the default store in a pool's dynamic_config.
type DefaultStoreError struct{ Pool, Certificate string }

func (e *DefaultStoreError) Error() string {
	return fmt.Sprintf("certificate %q and the default store in the dynamic_config of pool %q would both set the certificate to present "+
		"when no other matches", e.Certificate, e.Pool)
}

// A dynamicText is the encoded dynamic_config of a pool.
type dynamicText struct {
	json            string // Empty if the pool has no dynamic_config.
	hasDefaultStore bool
}

// WithDynamicConfig extends edit, which creates or updates the pool poolName, to set its dynamic_config to config,
// which may be empty. It writes the variable first, and then stores the variable's index in the pool state.
func WithDynamicConfig(edit Edit, poolName string, config dynamicconfig.Config) Edit {
	desired := dynamicText{config.JSON(), config.HasDefaultStore()}
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		c, err := edit(job, a)
		if err != nil {
			return c, err
		}
		return c.withDynamicText(job, a, poolName, desired, false)
	}
}

// withDynamicText returns c, a change of job, extended with the writes that set the text of the pool poolName to desired.
func (c Change) withDynamicText(job *jobspec.Job, a Attempt, poolName string, desired dynamicText, isRollback bool) (Change, error) {
	after := job
	if len(c.Writes) > 0 {
		after = c.FinalJob()
	}
	p := readPool(after, findPoolGroup(after, poolName))
	if desired.json == "" && p.DynamicConfig.Path == "" && !isRollback {
		return c, nil
	}

	path := cmp.Or(p.DynamicConfig.Path, pool.DynamicConfigPath(*job.ID, p.Group))
	if len(path) > jobspec.MaxVariablePath {
		return Change{}, &UnsupportedError{
			Cause: fmt.Sprintf("the pool's dynamic_config would be in the variable %s, and a variable path has at most %d characters",
				path, jobspec.MaxVariablePath),
			NextStep: "Give the pool a shorter name.",
		}
	}
	if !isRollback && desired.hasDefaultStore && !p.DynamicConfig.HasDefaultStore {
		if err := checkNoDefaultCertificate(job, a, poolName); err != nil {
			return Change{}, err
		}
	}
	variable, err := a.Variables.getPath(path)
	if err != nil {
		return Change{}, err
	}
	currentJSON := variable.Items[protocol.DynamicConfigItem]
	reference := newDynamicConfigReference(protocol.Variable{Path: path, Index: variable.ModifyIndex}, desired)
	// If the variable is not written yet, Nomad assigns its index on the write, and the edit is called again.
	isReferenced := reference.Variable == p.DynamicConfig.Variable && reference.HasDefaultStore == p.DynamicConfig.HasDefaultStore
	isSummaryStale := desired.json != currentJSON || p.DynamicConfig.Summary.RuleSyntax != p.Static.RuleSyntax
	if !isReferenced || desired.json != "" && isSummaryStale {
		if err := checkRunning(job); err != nil {
			return Change{}, err
		}
		if a.IsRetry {
			c.Rollback = nil // The variable may already be overwritten. The caller keeps the first attempt's rollback.
		} else {
			c.Rollback = newDynamicConfigRollback(c, p, currentJSON).computeChange
		}
		if err := c.writeDynamicConfigReference(job, after, p, reference, desired, !isRollback); err != nil {
			return Change{}, err
		}
	}
	c.prependDynamicTextWrite(job, variable, desired.json)
	c.awaitDynamicConfigs()
	return c, nil
}

// newDynamicConfigReference returns the pool state's reference to text in variable, without a summary. It is zero if
// text is empty.
func newDynamicConfigReference(variable protocol.Variable, text dynamicText) pool.DynamicConfig {
	if text.json == "" {
		return pool.DynamicConfig{}
	}
	return pool.DynamicConfig{Variable: variable, HasDefaultStore: text.hasDefaultStore}
}

// writeDynamicConfigReference stores reference and the summary of text in the state of p. after is the job that results
// from c. It amends the last write of c, or appends one if c has none.
func (c *Change) writeDynamicConfigReference(
	job, after *jobspec.Job, p Pool, reference pool.DynamicConfig, text dynamicText, checkPlacement bool,
) error {
	if text.json != "" {
		// A rollback may restore text that is not JSON. No node loads that.
		reference.Summary, _ = overlap.Summarize(text.json, p.Static.RuleSyntax)
	}
	p.DynamicConfig = reference
	edited, err := withPoolState(after, jobspec.FindGroup(after, p.Group), p.Pool)
	if err != nil {
		return err
	}
	if c.Kind == Repair {
		c.Kind = Update
	}
	if len(c.Writes) == 0 {
		c.appendWrite(job, edited, "", checkPlacement)
		return nil
	}
	c.Writes[len(c.Writes)-1].Job = edited
	c.awaitGroup(edited, jobspec.FindGroup(edited, p.Group), "")
	return nil
}

// prependDynamicTextWrite prepends the write that stores text in current, the pool's variable. It preserves the other
// items.
func (c *Change) prependDynamicTextWrite(job *jobspec.Job, current *api.Variable, text string) {
	if current.Items[protocol.DynamicConfigItem] == text {
		return
	}
	next := &api.Variable{Path: current.Path, ModifyIndex: current.ModifyIndex, Items: api.VariableItems{}}
	maps.Copy(next.Items, current.Items)
	if next.Items[protocol.DynamicConfigItem] = text; text == "" {
		delete(next.Items, protocol.DynamicConfigItem)
	}
	c.Writes = slices.Insert(c.Writes, 0, Write{Job: job, Variable: next})
}

func (c *Change) deleteDynamicText(job *jobspec.Job, a Attempt, path string) error {
	variable, err := a.Variables.getPath(path)
	if err == nil {
		c.prependDynamicTextWrite(job, variable, "")
	}
	return err
}

// deleteRemovedDynamicConfigs prepends writes that delete the variables of the pools that c removes. c.Writes must not
// be empty. The variables are deleted first, since the job holds the only reference to them. A running allocation is
// unaffected: it reads its variable only when the pool state changes.
func (c *Change) deleteRemovedDynamicConfigs(job *jobspec.Job, a Attempt) error {
	remainingGroups := jobspec.IndexGroups(c.FinalJob())
	for _, g := range job.TaskGroups {
		if !isPool(g) || remainingGroups[*g.Name] != nil {
			continue
		}
		if path := readPool(job, g).DynamicConfig.Path; path != "" {
			if err := c.deleteDynamicText(job, a, path); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitDynamicConfigs makes c fail if Traefik rejects the dynamic_config of a pool in c.WaitConditions. Call it for a
// change to a pool or to its Traefik settings, never for a change to a service or a certificate.
func (c *Change) awaitDynamicConfigs() {
	for _, w := range c.WaitConditions {
		if w.Routes != nil {
			w.Routes.DynamicConfig = true
		}
	}
}

func checkNoDefaultCertificate(job *jobspec.Job, a Attempt, poolName string) error {
	variables, err := a.Variables.getScope(certificate.Prefix(*job.ID))
	if err != nil {
		return err
	}
	set := certificate.NewSet(*job.ID, variables)
	for _, stored := range set {
		if stored.IsDefault() {
			return &DefaultStoreError{Pool: poolName, Certificate: stored.Name}
		}
	}
	return set.CheckMetadata()
}

// checkNoDefaultStore rejects making certificateName the default if the dynamic_config of any pool defines a default
// store.
func checkNoDefaultStore(pools []Pool, certificateName string) error {
	for _, p := range pools {
		if p.DynamicConfig.HasDefaultStore {
			return &DefaultStoreError{Pool: p.Name, Certificate: certificateName}
		}
	}
	return nil
}
