package diagnostics

import (
	"errors"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
)

// explainStaticConfig explains a conflict with a pool's entrypoints or UDP ports, for a subject of any kind.
func (s Subject) explainStaticConfig(err error) *Problem {
	if e, ok := errors.AsType[*pool.StaticConfigError](err); ok { // An attribute path would print a source that may have secrets.
		return New("Conflict with static_config", "", "In the pool's static_config, %s. %s", e, e.NextStep)
	}
	if e, ok := errors.AsType[*pool.NoUDPPortError](err); ok {
		return New("Pool lacks the port", "port", "In %s, %s. Add %d to the pool's udp_ports, which restarts it.", s.FormatJob(), e, e.Port)
	}
	return nil
}
