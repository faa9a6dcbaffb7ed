package pool

import (
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	watchdogName     = "Traefik answers"
	watchdogInterval = 5 * time.Second
	// hangTimeout is how long Traefik may be unresponsive before Nomad restarts it.
	hangTimeout = 20 * time.Second
	// startupGrace is the time allowed for Traefik to start after the previous process is killed.
	startupGrace = 15 * time.Second
)

// IsHealthCheck reports whether a failure of the named check indicates an unhealthy allocation. The watchdog is
// excluded: it detects Traefik's startup late, and the ping check also fails while Traefik hangs.
func IsHealthCheck(check string) bool { return check != watchdogName }

// setWatchdog sets the check that makes Nomad restart a Traefik that hangs, or that has disabled its plugins. /ping is
// unsuitable: it fails until routes are loaded, and missing routes must never cause a restart.
func (found components) setWatchdog() {
	check := api.ServiceCheck{
		Name: watchdogName, Type: "http", Method: http.MethodHead, Path: protocol.AlivePath,
		Interval: watchdogInterval, Timeout: watchdogInterval,
		// Checks with a shorter interval determine readiness, and this check must not delay it.
		InitialStatus: "passing",
		CheckRestart:  NewCheckRestart(watchdogInterval, jobspec.Deref(found.task.KillTimeout)),
	}
	others := slices.DeleteFunc(found.admin.Checks, func(c api.ServiceCheck) bool { return c.Name == watchdogName })
	found.admin.Checks = slices.Concat(others, []api.ServiceCheck{check})
}

func (found components) hasWatchdog() bool {
	return slices.ContainsFunc(jobspec.Deref(found.admin).Checks, func(c api.ServiceCheck) bool {
		return c.Name == watchdogName && c.Path == protocol.AlivePath && c.CheckRestart != nil
	})
}

// NewCheckRestart returns the check_restart block for a check that polls Traefik at the given interval.
func NewCheckRestart(interval, killTimeout time.Duration) *api.CheckRestart {
	// The grace period starts before the kill, and a hung process uses its full kill_timeout.
	return &api.CheckRestart{Limit: int(hangTimeout / max(interval, time.Second)), Grace: new(killTimeout + startupGrace)}
}
