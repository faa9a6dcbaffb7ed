package catalog

import (
	"context"
	"strconv"
	"time"

	consulapi "github.com/hashicorp/consul/api"
)

// portTagDescriptions maps each gossip tag in which a Consul server advertises a port to the port's description.
var portTagDescriptions = map[string]string{
	"port": "Consul's RPC", "wan_join_port": "Consul's WAN gossip", "grpc_port": "Consul's gRPC API", "grpc_tls_port": "Consul's gRPC API",
}

// ListAgentPorts returns the ports that Consul agents advertise in gossip, with descriptions, by IP address.
func (r *Reader) ListAgentPorts(ctx context.Context) (map[string]map[int]string, error) {
	return r.agentPorts.GetSince(time.Time{}, func() (map[string]map[int]string, error) {
		members, err := r.listMembers(ctx)
		return collectAgentPorts(members), err
	})
}

func (r *Reader) listMembers(ctx context.Context) ([]*consulapi.AgentMember, error) {
	return r.members.GetSince(time.Time{}, func() ([]*consulapi.AgentMember, error) {
		return doSharedRequest(ctx, r.consul, func(ctx context.Context, client *consulapi.Client) ([]*consulapi.AgentMember, error) {
			var members []*consulapi.AgentMember
			_, err := client.Raw().Query("/v1/agent/members", &members, scope{}.newQueryOptions(ctx)) // Agent().Members takes no context.
			return members, err
		})
	})
}

func collectAgentPorts(members []*consulapi.AgentMember) map[string]map[int]string {
	const statusAlive = 1
	byAddress := map[string]map[int]string{}
	for _, m := range members {
		if m.Status != statusAlive {
			continue
		}
		if byAddress[m.Addr] == nil {
			byAddress[m.Addr] = map[int]string{}
		}
		byAddress[m.Addr][int(m.Port)] = "Consul's LAN gossip"
		for tag, description := range portTagDescriptions {
			if port, err := strconv.Atoi(m.Tags[tag]); err == nil {
				byAddress[m.Addr][port] = description
			}
		}
	}
	return byAddress
}
