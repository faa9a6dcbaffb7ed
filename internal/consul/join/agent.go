package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
)

// readTimeout limits a request that the agent serves from memory.
const readTimeout = 5 * time.Second

// Serf's numeric member statuses.
const (
	statusAlive  = 1
	statusFailed = 4
)

var (
	// ErrDenied indicates that the token lacks a permission. The agent's responses then do not show its membership.
	ErrDenied = errors.New("permission denied")
	// ErrTokenUnverifiable indicates that the agent rejects the token because no server is available to resolve it.
	ErrTokenUnverifiable = errors.New("no server is reachable to validate a token, so only the agent_recovery token is accepted")

	errNoWAN = errors.New("only a server with a WAN port can join the WAN, and this agent is not one")
)

// IsUnreachable reports whether err means that the agent is down or not yet started, as opposed to rejecting the
// request.
func IsUnreachable(err error) bool {
	_, noSuchHost := errors.AsType[*net.DNSError](err)
	return noSuchHost || client.IsTransient(err)
}

// Status describes an agent.
type Status struct {
	Node
	Joined  bool
	Warning error // Warning is why the cluster has not fully confirmed the membership of a joined agent.
}

// ReadStatus reads the agent's membership status once. If wan is true, datacenters is the list that [Run] returned.
func ReadStatus(ctx context.Context, agent *client.Agent, wan bool, datacenters []string) (Status, error) {
	v, err := readMembership(ctx, agent, wan)
	if err != nil && !errors.Is(err, errNoWAN) {
		return Status{}, err
	}
	status := Status{Node: v.self.toNode(), Joined: v.isJoined(datacenters)}
	if status.Joined && !wan {
		switch catalogErr := checkCatalog(ctx, agent, v); {
		case errors.Is(catalogErr, errNameConflict), errors.Is(catalogErr, errNotInCatalog), errors.Is(catalogErr, errFailedInCatalog):
			status.Joined = false
		default:
			status.Warning = catalogErr
		}
	}
	return status, nil
}

type agentSelf struct {
	Config struct {
		NodeName, NodeID, Datacenter string
		Server                       bool
	}
	DebugConfig struct {
		BindAddr, GossipLANProbeInterval string
		GossipLANSuspicionMult           int
	}
	Stats map[string]map[string]string
}

func (d agentSelf) toNode() Node {
	return Node{Name: d.Config.NodeName, ID: d.Config.NodeID, Datacenter: d.Config.Datacenter}
}

func readAgentSelf(ctx context.Context, agent *client.Agent) (self agentSelf, err error) {
	_, err = getJSON(ctx, agent, "/v1/agent/self", &self)
	// The agent serves this endpoint from memory. Only the preceding ACL login needs a server.
	if err != nil && strings.Contains(err.Error(), "No known Consul servers") {
		return self, fmt.Errorf("%w, and an auth method login fails", ErrTokenUnverifiable)
	}
	return self, err
}

func readMembership(ctx context.Context, agent *client.Agent, wan bool) (membership, error) {
	self, err := readAgentSelf(ctx, agent)
	if err != nil {
		return membership{}, err
	}
	bindAddress, _ := netip.ParseAddr(self.DebugConfig.BindAddr)
	interval, _ := time.ParseDuration(self.DebugConfig.GossipLANProbeInterval)
	v := membership{
		wan: wan,
		self: member{
			name: self.Config.NodeName, id: self.Config.NodeID, datacenter: self.Config.Datacenter, server: self.Config.Server,
		},
		bindsAllAddresses: bindAddress.IsUnspecified(),
		isLeader:          self.Stats["consul"]["leader"] == "true",
		hasLeader:         self.Stats["consul"]["leader_addr"] != "",

		probeInterval: interval,
		suspicionMult: self.DebugConfig.GossipLANSuspicionMult,
	}
	if wan && self.Stats["serf_wan"] == nil {
		return v, errNoWAN
	}

	var members []consulapi.AgentMember
	filtered, err := getJSON(ctx, agent, "/v1/agent/members"+formatPoolQuery(wan), &members)
	if err != nil {
		return membership{}, err
	}
	for _, listed := range members {
		ip, _ := netip.ParseAddr(listed.Addr)
		expect, _ := strconv.Atoi(cmp.Or(listed.Tags["bootstrap"], listed.Tags["expect"]))
		m := member{
			id:         listed.Tags["id"],
			expect:     expect,
			name:       listed.Name,
			datacenter: listed.Tags[consulapi.MemberTagKeyDatacenter],
			address:    netip.AddrPortFrom(ip.Unmap(), listed.Port),
			server:     listed.IsConsulServer(),
			alive:      listed.Status == statusAlive,
		}
		if wan {
			m.name = strings.TrimSuffix(m.name, "."+m.datacenter)
		}
		if m.name == v.self.name && m.datacenter == v.self.datacenter {
			v.self = m
		} else if m.alive || listed.Status == statusFailed {
			v.others = append(v.others, m)
		}
	}
	// Consul does not report ACL filtering to an anonymous caller, but an unfiltered list always includes the agent.
	if filtered || !v.self.address.IsValid() {
		return membership{}, fmt.Errorf("%w: the token lacks node:read on every node, so Consul filters the member list", ErrDenied)
	}
	return v, nil
}

// hasLeader reports whether the agent's cluster has a leader. A client agent forwards the query to a server.
func hasLeader(ctx context.Context, agent *client.Agent, v membership) (bool, error) {
	if v.self.server {
		return v.hasLeader, nil
	}
	var leader string
	_, err := getJSON(ctx, agent, "/v1/status/leader?stale", &leader)
	return leader != "", err
}

func joinAddress(ctx context.Context, agent *client.Agent, address Address, wan bool) error {
	return wrapForbidden(agent.Put(ctx, "/v1/agent/join/"+url.PathEscape(address.String())+formatPoolQuery(wan)))
}

func getJSON(ctx context.Context, agent *client.Agent, path string, out any) (filtered bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	filtered, err = agent.Get(ctx, path, out)
	return filtered, wrapForbidden(err)
}

func formatPoolQuery(wan bool) string {
	if wan {
		return "?wan=1"
	}
	return ""
}

// wrapForbidden converts an HTTP 403 to ErrDenied or ErrTokenUnverifiable, and returns any other err unchanged.
func wrapForbidden(err error) error {
	statusErr, ok := errors.AsType[consulapi.StatusError](err)
	if !ok || statusErr.Code != http.StatusForbidden {
		return err
	}
	// Consul uses this identity for a token that it could not resolve.
	if strings.Contains(statusErr.Body, "primary-dc-down") {
		return ErrTokenUnverifiable
	}
	if strings.Contains(statusErr.Body, "ACL not found") {
		return fmt.Errorf("%w: the agent does not recognize the token; a server that has never had a leader accepts only "+
			"agent_recovery (Consul's response: %s)", ErrDenied, statusErr.Body)
	}
	return fmt.Errorf("%w: the token must have agent:write on this agent (Consul's response: %s)", ErrDenied, statusErr.Body)
}
