package diagnostics

import (
	"errors"
	"fmt"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
)

// explainPoolVariable describes a failure to access a pool's variable or its status files. It returns nil for other errors.
func (s Subject) explainPoolVariable(err error) *Problem {
	if e, ok := errors.AsType[*store.AttachmentPermissionError](err); ok {
		return New("Permission denied", "", "The routes of a pool of %s are in the Nomad variable %s. The Nomad token needs %s. Add "+
			"these lines to its policy, or check that the token is set and has not expired:\n\n%s\n\nA token that changes neither this "+
			"pool nor its services needs only \"read\" on those paths.",
			s.FormatJob(), e.Location.Path, getPermission(err), indent(s.formatRoutePolicy(e.Location)))
	}
	if errors.Is(err, scheduler.ErrFilesForbidden) {
		return New("Permission denied", "", "Apply reads a status file on each node of a pool, and the Nomad token needs %s. Add these "+
			"lines to its policy:\n\n%s", getPermission(err),
			indent(fmt.Sprintf("namespace %q {\n  capabilities = [\"read-fs\"]\n}", s.Job.Namespace)))
	}
	if e, ok := errors.AsType[*rollout.OutdatedVariableError](err); ok {
		return New("Pool's variable is outdated", "", "In %s, %s, as after a snapshot is restored. Nothing was written. %s",
			s.FormatJob(), e, restoreAdvice)
	}
	if errors.Is(err, ingress.ErrIncompleteCopies) {
		return New("Pool's variable cannot be restored", "", "The nodes of pool %q of %s still serve its routes, but %s, so nothing was "+
			"written. Restore the variable from a snapshot. Or apply force_destroy = true, replace the pool, and then apply each "+
			"workspace with a service there.", s.Name, s.FormatJob(), err)
	}
	return nil
}

func getPermission(err error) string {
	e, _ := errors.AsType[*jobclient.PermissionError](err)
	return jobspec.Deref(e).Permission
}

const restoreAdvice = "The nodes keep serving their routes. Apply the workspace that has the ingress_pool, which restores the variable " +
	"from a node's copy."

// describeUnreadablePool describes cause, which is why the state of the pool s cannot be read.
func (s Subject) describeUnreadablePool(cause error) *Problem {
	nextStep := "The next apply rebuilds the pool, and restarts it."
	if e, ok := errors.AsType[*pool.StateError](cause); ok && e.Variable != "" {
		nextStep = "The nodes keep serving their routes, and the next apply restores the variable from a node's copy. If no node runs " +
			"the pool, it rebuilds the pool with no services, and each workspace then adds its own again."
	}
	return New("Pool was edited by hand", "", "In pool %q of %s, %s. %s", s.Name, s.FormatJob(), cause, nextStep)
}

// FormatPoolAdvice returns the next step for the first of causes that has one, or "".
func (s Subject) FormatPoolAdvice(causes []pool.Cause) string {
	for _, cause := range causes {
		switch cause {
		case protocol.RoutesNoSocket:
			return "A pool reads its routes through the task's API socket. Nomad cannot create that if the client's data_dir has more " +
				"than 39 characters, and only logs the failure. Shorten data_dir, or exclude the node with constraints."
		case protocol.RoutesForbidden:
			return "Under ACLs, the job's tasks need this policy if a pool's routes exceed one variable, or if the job's name has " +
				"characters that a variable path cannot:\n\n" + s.formatJobPolicy("routes", formatChunkPolicy(s.Job))
		case protocol.RoutesMissing, protocol.RoutesOutdated:
			return restoreAdvice
		case protocol.RoutesOtherSpec:
			return "A change to the pool may still be rolling out. If this persists, apply the workspace that has the ingress_pool."
		case pool.CauseBackend:
			return "Under Consul's ACLs, a direct pool's task needs a token that may read the destination and its nodes, which Nomad " +
				"provides once it is integrated with Consul. For a pool with a sidecar, the log of the node's Nomad client shows an " +
				"upstream that Consul rejects, and nomad alloc logs shows the sidecar's output."
		default: // The other causes have no general next step.
		}
	}
	return ""
}

func (s Subject) formatRoutePolicy(location jobspec.AttachmentLocation) string {
	return fmt.Sprintf(`namespace %q {
  capabilities = ["read-fs"]
  variables {
    path %q {
      capabilities = ["read", "write", "destroy"]
    }
    path "%s*" {
      capabilities = ["read", "write", "destroy"]
    }
  }
}`, s.Job.Namespace, location.Path, location.ChunkPrefix)
}

func formatChunkPolicy(job jobclient.Ref) string {
	return fmt.Sprintf(`namespace %q {
  variables {
    path "%s*" {
      capabilities = ["read"]
    }
  }
}`, job.Namespace, pool.FormatChunkPrefix(job.Name))
}

// formatJobPolicy returns policy, and the command that attaches it to the job under a name that ends in suffix.
func (s Subject) formatJobPolicy(suffix, policy string) string {
	return fmt.Sprintf("%s\n\nAttach it to the job:\n\n  nomad acl policy apply -namespace %s -job %s %s-%s policy.hcl",
		indent(policy), s.Job.Namespace, s.Job.Name, address.DefaultJob, suffix)
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }
