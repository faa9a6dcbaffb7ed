package plancheck

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// builtinProxyPort is the port on which the built-in proxy connects to its node's Consul agent.
const builtinProxyPort = 8500

// A Port is a current or planned static port of a resource.
type Port struct {
	// Number is 0 if the port is unset or unknown.
	Number                 int
	HostNetwork, Attribute string
	IsNew                  bool
}

// nodeAgents describes the agents on the nodes that run a job.
type nodeAgents struct {
	nodes []scheduler.AgentInfo
	// isJobKnown is true if nodes is filtered by the job. Otherwise nodes may include nodes that never run the job, and
	// a finding is certain only if it applies to all of them.
	isJobKnown bool
}

// CheckNodes checks ports, and sidecar support if needsSidecar is true, against the agents on the nodes of job. job may
// be nil. changed is true if the plan changes the resource.
func (c *Checker) CheckNodes(
	ctx context.Context, s diagnostics.Subject, job *jobspec.Job, ports []Port, needsSidecar, changed bool,
) diag.Diagnostics {
	ports = slices.DeleteFunc(ports, func(p Port) bool { return p.Number == 0 })
	if len(ports) == 0 && !needsSidecar {
		return nil
	}
	agents, diags := c.loadAgents(ctx, s.Job, job, changed)
	if slices.ContainsFunc(ports, func(p Port) bool { return p.Number == builtinProxyPort }) && job != nil &&
		ingress.UsesBuiltinProxy(job, ingress.Service{}) {
		for _, n := range agents.nodes {
			n.Ports[builtinProxyPort] = claim.WellKnownPorts[builtinProxyPort]
		}
	}
	for _, p := range ports {
		diags.Append(agents.checkPort(p)...)
	}
	if i := slices.IndexFunc(ports, func(p Port) bool { return p.IsNew }); i >= 0 {
		diags.Append(warnUnreadablePorts(s, job, ports[i])...)
	}
	if needsSidecar && changed {
		diags.Append(agents.checkSidecar()...)
	}
	return diags
}

// warnUnreadablePorts warns that the new port p could not be checked against groups of job whose ports are unreadable.
func warnUnreadablePorts(s diagnostics.Subject, job *jobspec.Job, p Port) diag.Diagnostics {
	groups := ingress.ListGroupsWithUnknownPorts(job)
	if groups == nil {
		return nil
	}
	return diag.Diagnostics{diagnostics.New("Port was not checked", p.Attribute, "In these groups of %s, Traefik listens in the "+
		"host's network, and its configuration cannot be read from the job: %s. If it listens on a port that you publish, "+
		"such as %d, it loses those connections. Make sure that it does not.",
		s.FormatJob(), diagnostics.JoinNames(groups), p.Number).AsWarning()}
}

func (c *Checker) loadAgents(ctx context.Context, ref jobclient.Ref, job *jobspec.Job, isRequired bool) (nodeAgents, diag.Diagnostics) {
	agents := nodeAgents{isJobKnown: job != nil}
	handle, err := c.store.Job(ref)
	if err == nil {
		agents.nodes, err = handle.ListAgents(ctx, job)
	}
	if len(agents.nodes) == 0 || c.planner.IsWithoutConsul(ctx, ref) {
		return agents, c.WarnNomadUnchecked(ctx, err, isRequired)
	}
	agentPorts, err := c.mesh.ListAgentPorts(ctx)
	for _, n := range agents.nodes {
		maps.Copy(n.Ports, agentPorts[n.Address])
	}
	return agents, c.WarnConsulUnchecked(ctx, err, isRequired)
}

func (a nodeAgents) filterNodes(match func(scheduler.AgentInfo) bool) (nodes []string) {
	for _, n := range a.nodes {
		if match(n) {
			nodes = append(nodes, n.Node)
		}
	}
	return nodes
}

// checkPort rejects a new port that an agent is known to use, and warns about a port that an agent may use. On a
// non-default host network, the port shadows the agent only if the agent is also reached on that network.
func (a nodeAgents) checkPort(p Port) diag.Diagnostics {
	var portUsage string
	nodes := a.filterNodes(func(n scheduler.AgentInfo) bool {
		portUsage = cmp.Or(portUsage, n.Ports[p.Number])
		return n.Ports[p.Number] != ""
	})
	isConflictCertain := nodes != nil && (a.isJobKnown || len(nodes) == len(a.nodes)) &&
		jobspec.NormalizeHostNetwork(p.HostNetwork) == jobspec.DefaultHostNetwork
	switch portUsage = cmp.Or(portUsage, claim.WellKnownPorts[p.Number]); {
	case isConflictCertain:
		return diag.Diagnostics{diagnostics.New("Port belongs to an agent", p.Attribute, "Port %d is %s on %s. Publishing it "+
			"intercepts the agent's connections there. Choose another port.",
			p.Number, portUsage, diagnostics.JoinNames(nodes)).AsErrorIf(p.IsNew)}
	case portUsage != "" && p.IsNew:
		return diag.Diagnostics{diagnostics.New("Port may shadow a node's listener", p.Attribute, "Port %d is usually %s. If that "+
			"listens on the same address of a node, publishing the port intercepts its connections. Choose another port, unless "+
			"this one is unused on the nodes.", p.Number, portUsage).AsWarning()}
	}
	return nil
}

// checkSidecar returns an error if no node can start a sidecar, and a warning if only some nodes can.
func (a nodeAgents) checkSidecar() diag.Diagnostics {
	nodes := a.filterNodes(func(n scheduler.AgentInfo) bool { return n.NoGRPC })
	if nodes == nil || !a.isJobKnown && len(nodes) < len(a.nodes) {
		return nil
	}
	return diag.Diagnostics{diagnostics.New("Consul's gRPC port is off", "", "Nomad starts no sidecar on these nodes, so the port "+
		"would be closed there: %s. Set ports.grpc on their Consul agents, or ports.grpc_tls if Nomad reaches Consul over TLS. "+
		"Then restart Consul and Nomad there.", diagnostics.JoinNames(nodes)).AsErrorIf(len(nodes) == len(a.nodes))}
}
