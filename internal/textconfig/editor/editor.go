// Package editor reads and edits the configuration text of a managed or unmanaged Traefik 2.11 or 3 in a Nomad task. It
// locates the configuration with Traefik's rules, resolves references from entrypoint to router to server, and makes
// minimal text edits. It does no I/O.
package editor

import (
	"fmt"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// Process contains the inputs of a task that determine its Traefik configuration. No function modifies a Process
// argument.
type Process struct {
	// Args are the arguments after the program name. They may contain ${NOMAD_...} references.
	Args []string
	// Env is the task's env block.
	Env map[string]string
	// Vars are the variables that Nomad sets, such as NOMAD_PORT_http. NOMAD_TASK_DIR is always "/local". For an edit,
	// pass the post-edit values: a reference that still evaluates to the desired value is preserved, and any other is
	// replaced.
	Vars map[string]string
	// Files are the task's templates. An edit preserves their order, and may append or remove the managed file.
	Files []File
	// ExternalPaths are the absolute paths of artifacts and host volumes, whose content is not in the job.
	ExternalPaths []string
	// LegacyVersion is true for Traefik before 2.11, which discards all routes of a file that contains an unknown
	// setting.
	LegacyVersion bool
}

// A File is a template of the task.
type File struct {
	// Paths are all absolute paths at which Traefik can read the file. The working directory is "/". The managed file
	// has one path, under /local.
	Paths []string
	Text  string
	// LeftDelim and RightDelim default to "{{" and "}}".
	LeftDelim, RightDelim string
}

// Protocol is the protocol of a router.
type Protocol = traefik.Protocol

// Protocols that the mesh supports.
const (
	TCP  = traefik.TCP
	HTTP = traefik.HTTP
)

// A Route is an entrypoint with its router, service and allow list. The fields of a missing element are zero.
type Route struct {
	EntryPoint string
	// Port is 0 if the entrypoint is referenced by a router but not declared, or if its port cannot be parsed.
	Port int
	// Protocol is empty if no router references the entrypoint.
	Protocol Protocol
	// UpstreamPort is the port of the service's only server if that server is on loopback, and otherwise 0.
	UpstreamPort int
	// ReadTimeout 0 means Traefik's default for HTTP and no timeout for TCP.
	ReadTimeout time.Duration
	// NoReadTimeout disables the default read timeout of an HTTP route, so that a request can stream indefinitely.
	NoReadTimeout bool
	// H2C is true if an HTTP route uses cleartext HTTP/2 to its server. gRPC requires H2C and NoReadTimeout.
	H2C bool
	// DrainTimeout is the grace period for open connections when Traefik stops. 0 means Traefik's default.
	DrainTimeout time.Duration
	// TrustedCIDRs are the sources from which PROXY protocol headers are trusted.
	TrustedCIDRs []string
	// ForwardedCIDRs are the sources from which X-Forwarded-* headers are trusted.
	ForwardedCIDRs []string
	// AllowedCIDRs is the client allow list. An empty list allows all clients.
	AllowedCIDRs []string
	// IncompleteReason is set by [ListRoutes] if Port, Protocol or UpstreamPort is zero. It is a clause about the
	// entrypoint, such as "several routers share it".
	IncompleteReason string
}

// UneditableError reports that a configuration cannot be read or cannot be edited safely.
type UneditableError struct {
	// Cause is a clause that describes the problem. It never quotes file content, because templates contain secrets.
	Cause string
}

func (e *UneditableError) Error() string { return e.Cause }

func newUneditableError(format string, args ...any) error {
	return &UneditableError{Cause: fmt.Sprintf(format, args...)}
}
