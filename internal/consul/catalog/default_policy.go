package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	consulapi "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-version"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// Consul supports default_intention_policy from 1.18. Through 2.0, its intention check endpoint may still use
// acl.default_policy, while Envoy enforces default_intention_policy.
var misreportingVersions = version.MustConstraints(version.NewConstraint(">= 1.18, < 2.1"))

// isAllowedByDefault reports whether Consul allows a connection that no intention matches. The result is cached for all
// such connections in the scope of to.
func (r *Reader) isAllowedByDefault(ctx context.Context, source string, to jobspec.Destination) (bool, error) {
	return r.defaultPolicies.Get(getScope(to)).GetSince(time.Time{}, func() (bool, error) {
		policy, err := r.readDefaultPolicy(ctx, to.Datacenter)
		if policy != "" || err != nil {
			return policy == string(consulapi.IntentionActionAllow), err
		}
		return doSharedRequest(ctx, r.consul, func(ctx context.Context, client *consulapi.Client) (bool, error) {
			check := &consulapi.IntentionCheck{Source: source, Destination: to.Name, SourceType: consulapi.IntentionSourceConsul}
			allowed, _, err := client.Connect().IntentionCheck(check, getScope(to).newQueryOptions(ctx))
			return allowed, err
		})
	})
}

// readDefaultPolicy returns the default_intention_policy of datacenter, or "" if Consul's intention check is reliable.
// Only an agent's own configuration exposes the setting, so the provider's agent represents its datacenter.
func (r *Reader) readDefaultPolicy(ctx context.Context, datacenter string) (string, error) {
	members, err := r.listMembers(ctx)
	switch {
	case err != nil:
		return "", err
	case len(members) == 0: // The member list always includes the agent, unless ACLs filter it.
		return "", ErrFilteredByACLs
	case !slices.ContainsFunc(members, mayMisreportDefaultPolicy):
		return "", nil
	}
	self, err := doSharedRequest(ctx, r.consul, func(ctx context.Context, client *consulapi.Client) (self agentSelf, err error) {
		_, err = client.Raw().Query("/v1/agent/self", &self, scope{}.newQueryOptions(ctx))
		return self, err
	})
	if errors.Is(err, ErrFilteredByACLs) || err == nil && datacenter != "" && datacenter != self.Config.Datacenter {
		return "", ErrDefaultPolicy
	}
	return self.DebugConfig.DefaultIntentionPolicy, err
}

type agentSelf struct {
	Config      struct{ Datacenter string }
	DebugConfig struct{ DefaultIntentionPolicy string }
}

// mayMisreportDefaultPolicy reports whether the build tag of m, such as "1.18.2+ent:9fc827ca", is in
// misreportingVersions or cannot be parsed.
func mayMisreportDefaultPolicy(m *consulapi.AgentMember) bool {
	build, _, _ := strings.Cut(m.Tags["build"], ":")
	v, err := version.NewVersion(build)
	return err != nil || misreportingVersions.Check(v.Core())
}
