package group

// PortRange is the inclusive range of ports from From to To.
type PortRange struct{ From, To int }

// Contains reports whether port is in r.
func (r PortRange) Contains(port int) bool { return r.From <= port && port <= r.To }

// ReservedRange is reserved inside a group's network namespace for Envoy's admin and readiness listeners, which Nomad
// assigns, and for Traefik's internal ports.
var ReservedRange = PortRange{19000, 19999}

// Traefik's internal ports in a group's network namespace.
const (
	AdminPort     = 19900
	MetricsPort   = 19901
	DashboardPort = 19902

	// MaxPort is the highest valid port number.
	MaxPort = 65535
)
