package scheduler

import (
	"maps"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestNewAgentInfo_Ports(t *testing.T) {
	node := &api.Node{HTTPAddr: "[fd00::1]:5646", Attributes: map[string]string{"consul.grpc": "-1", "consul.dns.port": "53"}}
	got := newAgentInfo(node, []string{"[fd00::1]:5647", "[fd00::2]:6647"})
	if ports := slices.Sorted(maps.Keys(got.Ports)); !slices.Equal(ports, []int{53, 5646, 5647}) || !got.NoGRPC {
		t.Errorf("got %+v, expected ports 53, 5646 and 5647 and NoGRPC", got)
	}
}
