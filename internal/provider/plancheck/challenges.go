package plancheck

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// CheckIssuerChallenges rejects an issuer that starts to use HTTP-01 if every http_port of its job would block the challenges.
func (c *Checker) CheckIssuerChallenges(ctx context.Context, s diagnostics.Subject) diag.Diagnostics {
	job, _ := c.planner.ReadJob(ctx, s.Job) // If it is unreadable, only the planned pools are checked.
	if err := selectChallengeError(c.withPlannedPools(s.Job, checkCurrentPools(job))); err != nil {
		return diag.Diagnostics{s.ExplainError(err).AsError()}
	}
	return nil
}

// CheckPoolChallenges rejects a planned pool that starts to block HTTP-01 challenges, if an issuer of the job uses them and no
// other pool can answer. job may be nil.
func (c *Checker) CheckPoolChallenges(ctx context.Context, s diagnostics.Subject, job *jobspec.Job) diag.Diagnostics {
	current := checkCurrentPools(job)
	planned := c.withPlannedPools(s.Job, current)
	if job == nil || current[s.Name] != nil || planned[s.Name] == nil || selectChallengeError(planned) == nil {
		return nil
	}
	name, err := c.findHTTPIssuer(ctx, s.Job)
	if name == "" {
		return c.WarnNomadUnchecked(ctx, err, true)
	}
	problem := s.ExplainError(planned[s.Name])
	problem.Detail += " The issuer " + name + " uses HTTP-01."
	return diag.Diagnostics{problem.AsError()}
}

// checkCurrentPools returns, for each pool of job that has an http_port, why it blocks challenges, or nil.
func checkCurrentPools(job *jobspec.Job) map[string]error {
	results := map[string]error{}
	pools, _ := ingress.ListPools(job) // An unreadable job has no pools to check.
	for _, p := range pools {
		if p.HTTPPort != 0 {
			results[p.Name] = p.CheckChallenges(p.DynamicConfig.Summary)
		}
	}
	return results
}

// withPlannedPools returns a copy of current, a result of [checkCurrentPools], with the pools that have been planned so far.
func (c *Checker) withPlannedPools(ref jobclient.Ref, current map[string]error) map[string]error {
	results := maps.Clone(current)
	for _, planned := range c.planner.ListPools(ref) {
		summary, _ := overlap.Summarize(planned.Config.JSON(), "") // JSON returns valid JSON.
		switch name := planned.Spec.Name; {
		case planned.UnknownReason != "":
			results[name] = nil
		case planned.Spec.HTTPPort == 0:
			delete(results, name)
		default:
			results[name] = planned.Spec.CheckChallenges(summary)
		}
	}
	return results
}

// selectChallengeError returns the error of the first pool if all of results are errors.
func selectChallengeError(results map[string]error) error {
	if len(results) == 0 || slices.Contains(slices.Collect(maps.Values(results)), nil) {
		return nil
	}
	return results[slices.Min(slices.Collect(maps.Keys(results)))]
}

// findHTTPIssuer returns the name of an issuer of the job that uses HTTP-01, or "" if the token can read none.
func (c *Checker) findHTTPIssuer(ctx context.Context, ref jobclient.Ref) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, variableTimeout)
	defer cancel()
	handle, err := c.store.Job(ref)
	if err != nil {
		return "", err
	}
	prefix := issuer.Location{Job: ref.Name}.SiblingPrefix()
	paths, err := handle.ListVariablePaths(ctx, prefix)
	for _, path := range paths {
		if strings.Contains(strings.TrimPrefix(path, prefix), "/") { // The variable is a certificate.
			continue
		}
		variable, readErr := c.store.ReadVariable(ctx, ref, path)
		err = errors.Join(err, readErr)
		var descriptor acme.Issuer
		if json.Unmarshal([]byte(jobspec.Deref(variable).Items[acme.IssuerItem]), &descriptor) == nil && descriptor.Thumbprint != "" {
			return descriptor.Name, nil
		}
	}
	return "", err
}
