// Package ingress reads and edits a Nomad job that runs Traefik. It performs no I/O: an [Edit] maps a job to a
// [Change].
//
// No function modifies its arguments. An edited job shares every unmodified group with the original, and a no-op edit
// returns the original job pointer.
package ingress

// MaxServices is the maximum number of services in one job. On each write, Nomad's scheduler copies the entire job once
// per allocation, so its cost is quadratic in the service count.
const MaxServices = 500
