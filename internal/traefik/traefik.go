// Package traefik renders the configuration of Traefik 3 from typed values. It does no I/O. Its subpackage
// validation checks user input, and overlap analyzes conflicts with external routers.
package traefik

// Protocol is the application protocol of a route.
type Protocol string

// The supported protocols.
const (
	TCP  Protocol = "tcp"
	HTTP Protocol = "http"
	// GRPC is HTTP with HTTP/2 to the backend, and no limit on the duration of a stream.
	GRPC Protocol = "grpc"
	// UDP needs a direct pool, and a destination outside the mesh.
	UDP Protocol = "udp"
)

// TLSMode selects how a route with hosts handles TLS.
type TLSMode string

// The values of the attribute tls.
const (
	// Terminate terminates TLS on the HTTPS port. For an HTTP route, the HTTP port redirects to HTTPS.
	Terminate TLSMode = "terminate"
	// Passthrough routes by SNI on the HTTPS port, and leaves TLS to the backend.
	Passthrough TLSMode = "passthrough"
	// NoTLS serves on the HTTP port, for example behind a load balancer that terminates TLS.
	NoTLS TLSMode = "none"
)
