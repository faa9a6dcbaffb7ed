package route

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

// SharedUpstreamError reports that a sidecar already has an upstream to the destination, and the service cannot share
// it.
type SharedUpstreamError struct {
	ConsulService, Destination string
	// Port is the existing upstream's port if the service could share the upstream by using that port, and otherwise 0.
	Port int
}

func (e *SharedUpstreamError) Error() string {
	return fmt.Sprintf("the sidecar of %q already has an upstream to %q, and Consul rejects a second", e.ConsulService, e.Destination)
}

// chooseUpstream selects the sidecar upstream for desired, and sets c.upstream to nil if a new one is needed. A sidecar
// has at most one upstream per destination, so routes with the same destination share it.
func (c *Components) chooseUpstream(desired *Service) error {
	current := c.upstream
	shared := current != nil && c.isUpstreamShared(current)
	existing := jobspec.FindFirst(jobspec.ListUpstreams(c.consulService), func(u *api.ConsulUpstream) bool {
		return jobspec.GetDestination(u) == desired.Destination && u.DestinationType != "prepared_query" && (u != current || shared)
	})
	if existing == nil {
		if shared {
			c.upstream = nil // Other routes still use it.
		} else if current != nil && desired.UpstreamPort == 0 && c.Port != nil && c.Port.Value == desired.Port {
			desired.UpstreamPort = current.LocalBindPort
		}
		return nil
	}

	conflict := &SharedUpstreamError{ConsulService: c.consulService.Name, Destination: existing.DestinationName}
	// An upstream that no route references has an unknown consumer. Sharing it would delete it together with this
	// service.
	if existing != current && (c.IsManaged() || !editor.IsUpstreamShared(c.Process, c.route.EntryPoint, existing.LocalBindPort)) {
		return conflict
	}
	if desired.UpstreamPort != 0 && desired.UpstreamPort != existing.LocalBindPort {
		conflict.Port = existing.LocalBindPort
		return conflict
	}
	if current != nil && !shared {
		proxy := c.consulService.Connect.SidecarService.Proxy
		proxy.Upstreams = slices.DeleteFunc(proxy.Upstreams, func(u *api.ConsulUpstream) bool { return u == current })
	}
	c.upstream, desired.UpstreamPort = existing, existing.LocalBindPort
	return nil
}
