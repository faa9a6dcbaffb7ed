package protocol

import "github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"

// StatusFile has the JSON of [Status], in NOMAD_TASK_DIR. The provider reads it through Nomad's file API.
const StatusFile = "status.json"

// Status is what one allocation serves. It contains no secret. None of its types may have a method: see package plugin.
type Status struct {
	// Generation identifies the routes that Traefik has loaded. It is 0 before the first.
	Generation uint64 `json:"generation"`
	// RoutesError is set while the routes in effect may differ from those in the pool's variable.
	RoutesError *RoutesError `json:"routesError,omitempty"`
	// RouterErrors are the routers of Generation that Traefik rejects.
	RouterErrors []RouterError `json:"routerErrors,omitempty"`
	// DynamicConfigError is why the dynamic_config of Generation is not in effect. The last valid one then is.
	DynamicConfigError string `json:"dynamicConfigError,omitempty"`
	// Certificates are the variables that Traefik has loaded, other than issuers' records. CertificatesError is why they may be outdated.
	Certificates      []CertificateStatus `json:"certificates,omitempty"`
	CertificatesError string              `json:"certificatesError,omitempty"`
	// Hosts are those that the pool terminates TLS for. RequestsError is why it cannot request their certificates.
	Hosts         []acme.HostStatus `json:"hosts,omitempty"`
	RequestsError string            `json:"requestsError,omitempty"`
	// Backends is indexed by [Backend.Service].
	Backends map[string]BackendStatus `json:"backends,omitempty"`
}

// A RoutesError is why the plugin does not use the pool's variable. The previous routes stay in effect.
type RoutesError struct {
	// Code is one of the constants below.
	Code string `json:"code"`
	// Message is a lower-case clause with the details.
	Message string `json:"message"`
}

// The values of [RoutesError.Code].
const (
	RoutesUnavailable = "unavailable" // Nomad does not respond. The plugin retries, as it does for every code.
	RoutesNoSocket    = "no_socket"   // The task has no socket for Nomad's API.
	RoutesForbidden   = "forbidden"   // The task may not read the variable, or a chunk that has routes.
	RoutesMissing     = "missing"     // The variable does not exist.
	RoutesInvalid     = "invalid"     // The text cannot be decoded, or Traefik does not load it.
	RoutesOutdated    = "outdated"    // Its generation and its ModifyTime are both lower than those in effect.
	RoutesOtherSpec   = "other_spec"  // Its SpecID is not the allocation's.
	RoutesUnwritable  = "unwritable"  // A file of [Routes.UsersFiles] cannot be written.
)

// A RouterError is Traefik's error for one router of [Routes.Traefik], with the values of the dynamic_config redacted.
type RouterError struct {
	// Router has no @provider suffix.
	Router  string `json:"router"`
	Message string `json:"message"`
}

// A CertificateStatus identifies one version of a certificate variable.
type CertificateStatus struct {
	Path       string `json:"path"`
	Index      uint64 `json:"index"`
	InstanceID string `json:"instanceID,omitempty"`
	// Error is set if the variable has no valid key pair, so that nothing is presented for it.
	Error string `json:"error,omitempty"`
}

// A BackendStatus has the instances of all shares of a [Backend].
type BackendStatus struct {
	Instances []InstanceStatus `json:"instances,omitempty"`
	// Error is set if the backend cannot serve because the plugin has never read a destination or the pool's mesh
	// certificates, or because the sidecar does not listen on its upstream port. A later failed read does not set it.
	Error string `json:"error,omitempty"`
}

// An InstanceStatus is one instance of a backend.
type InstanceStatus struct {
	Address string `json:"address"`
	// Error is why the instance gets no requests: a failing check in its registry, a failing health_check_path, or a weight of 0.
	Error string `json:"error,omitempty"`
}
