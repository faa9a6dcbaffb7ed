package plugin

import (
	"fmt"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

func checkShare(s protocol.Share) error {
	if s.Namespace != "" && (s.Discovery != protocol.Nomad || !rules.IsNomadNamespace(s.Namespace)) {
		return fmt.Errorf("invalid namespace %q for the discovery %s", s.Namespace, s.Discovery)
	}
	if s.Port < 0 || s.Port > 65535 || (s.Port != 0 && s.Discovery == protocol.Mesh) {
		return fmt.Errorf("invalid port %d for the discovery %s", s.Port, s.Discovery)
	}
	return nil
}

// selectPort returns the port at which the pool dials an instance of s.
func selectPort(s protocol.Share, registeredPort int) int {
	if s.Port != 0 {
		return s.Port
	}
	return registeredPort
}
