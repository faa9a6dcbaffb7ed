package join

import (
	"context"
	"errors"
	"fmt"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
)

// ErrNodeMismatch indicates that a join or leave was not requested because the address belongs to a different node.
var ErrNodeMismatch = errors.New("the address belongs to a different node")

// Node identifies an agent independently of its address. State from 0.1.0 has only Name.
type Node struct {
	Name       string `json:"node,omitempty"`
	ID         string `json:"node_id,omitempty"`
	Datacenter string `json:"datacenter,omitempty"`
}

// HasSameName reports whether other has the name and datacenter of n. The ID may differ, as it does after data loss.
func (n Node) HasSameName(other Node) bool {
	return n.Name != "" && n.Name == other.Name && (n.Datacenter == "" || n.Datacenter == other.Datacenter)
}

// Matches reports whether other equals n in every field that is set in n. It is false if n has no name.
func (n Node) Matches(other Node) bool {
	return n.HasSameName(other) && (n.ID == "" || n.ID == other.ID)
}

func (n Node) String() string {
	if n.ID == "" {
		return fmt.Sprintf("%q", n.Name)
	}
	return fmt.Sprintf("%q (ID %s)", n.Name, n.ID)
}

// IdentifyNode returns the node identity of agent.
func IdentifyNode(ctx context.Context, agent *client.Agent) (Node, error) {
	self, err := readAgentSelf(ctx, agent)
	return self.toNode(), err
}

// Leave makes agent leave its cluster and shut down. It returns ErrNodeMismatch if agent is not node.
func Leave(ctx context.Context, agent *client.Agent, node Node) error {
	// A leave request is slow, so only this short request distinguishes a slow agent from an unreachable one.
	found, err := IdentifyNode(ctx, agent)
	if err != nil {
		return err
	}
	if !node.Matches(found) {
		return fmt.Errorf("%w: found %s, expected %s", ErrNodeMismatch, found, node)
	}
	return wrapForbidden(agent.Put(ctx, "/v1/agent/leave"))
}
