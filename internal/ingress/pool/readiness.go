package pool

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// A ReadinessTarget is the condition that a change waits for on each node.
type ReadinessTarget struct {
	// Variable is the path of the pool's variable.
	Variable   string
	Generation uint64
	// Service is the name of the changed service, if any. Its routers and its backend must have no error.
	Service string
	// DynamicConfig also requires that Traefik has accepted the pool's dynamic_config.
	DynamicConfig bool
	// Certificate, if set, replaces the other requirements.
	Certificate *CertificateTarget
}

// A CertificateTarget requires that a node has loaded the variable at Path with Index or a later one. If Index is 0, it
// requires that the node has unloaded the certificate with InstanceID.
type CertificateTarget struct {
	Path, InstanceID string
	Index            uint64
}

// A Cause classifies an unmet [ReadinessTarget]. It is a [protocol.RoutesError] code, or one of the constants below.
type Cause string

// The causes that the plugin does not report as a [protocol.RoutesError].
const (
	CauseNoStatus      Cause = "no_status"      // The plugin has written no status.
	CausePending       Cause = "pending"        // The generation is not loaded yet.
	CauseRouter        Cause = "router"         // Traefik rejects a router.
	CauseDynamicConfig Cause = "dynamic_config" // Traefik rejects the dynamic_config.
	CauseBackend       Cause = "backend"        // The plugin cannot find the service's instances.
	CauseCertificate   Cause = "certificate"    // The change to a certificate is not loaded yet.
)

// A ReadinessResult is the result of evaluating an allocation against a [ReadinessTarget]. It is zero if the target is met.
type ReadinessResult struct {
	Cause Cause
	// Reason is the predicate of a sentence whose subject is the allocation.
	Reason string
	// IsStale is true if the allocation serves routes that were already outdated before the change.
	IsStale bool
}

// IsPermanent reports whether waiting cannot meet the target. An error about the variable may predate the change.
func (r ReadinessResult) IsPermanent() bool {
	return r.Cause == CauseRouter || r.Cause == CauseDynamicConfig || r.Cause == protocol.RoutesNoSocket
}

// MayBePropagating reports whether a healthy allocation could have this result just after a write.
func (r ReadinessResult) MayBePropagating() bool {
	return r.Cause == CausePending && !r.IsStale || r.Cause == CauseCertificate || r.Cause == CauseNoStatus
}

// Evaluate compares the status of one allocation with the target. status is nil if the allocation has no status file.
func (t ReadinessTarget) Evaluate(status *protocol.Status) ReadinessResult {
	if status == nil {
		return ReadinessResult{Cause: CauseNoStatus, Reason: "has no status file, so its plugin is not running"}
	}
	if t.Certificate != nil {
		return t.Certificate.evaluate(*status)
	}
	isLoaded := status.Generation >= t.Generation
	isStale := status.Generation > 0 && status.Generation+1 < t.Generation
	if e := status.RoutesError; e != nil && (!isLoaded || e.Code != protocol.RoutesUnavailable) {
		reason := fmt.Sprintf("does not use the Nomad variable %s: %s", t.Variable, e.Message)
		return ReadinessResult{Cause: Cause(e.Code), Reason: reason, IsStale: isStale}
	}
	switch routerErrors, backendError := t.filterRouterErrors(status.RouterErrors), status.Backends[t.Service].Error; {
	case !isLoaded:
		return ReadinessResult{Cause: CausePending, Reason: "has not loaded the new routes", IsStale: isStale}
	case t.DynamicConfig && status.DynamicConfigError != "":
		reason := "has the new routes, and Traefik rejects the dynamic_config: " + status.DynamicConfigError
		return ReadinessResult{Cause: CauseDynamicConfig, Reason: reason}
	case routerErrors != nil:
		return ReadinessResult{Cause: CauseRouter, Reason: "has the new routes, and Traefik rejects " + strings.Join(routerErrors, "; ")}
	case backendError != "":
		return ReadinessResult{Cause: CauseBackend, Reason: fmt.Sprintf("cannot serve service %q: %s", t.Service, backendError)}
	}
	return ReadinessResult{}
}

func (t CertificateTarget) evaluate(status protocol.Status) ReadinessResult {
	var loaded protocol.CertificateStatus
	if i := slices.IndexFunc(status.Certificates, func(c protocol.CertificateStatus) bool { return c.Path == t.Path }); i >= 0 {
		loaded = status.Certificates[i]
	}
	isOtherInstance := loaded.InstanceID != "" && loaded.InstanceID != t.InstanceID
	if t.Index > 0 && loaded.Index >= t.Index || t.Index == 0 && (loaded.Path == "" || isOtherInstance) {
		return ReadinessResult{}
	}
	reason := "has not loaded the certificates"
	if status.CertificatesError != "" {
		reason += ": " + status.CertificatesError
	}
	return ReadinessResult{Cause: CauseCertificate, Reason: reason}
}

// A router's name is its service's, with an optional suffix that starts with an underscore. The pool's own routers start with
// "ingress_", and serviceSuffixPattern distinguishes the routers of a service named "ingress" from those.
var serviceSuffixPattern = regexp.MustCompile(`^(any|wildcard|clean|forwarded|balanced|variant)`)

// IsRouterOf reports whether router is one of those that are rendered for service.
func IsRouterOf(service, router string) bool {
	name, suffix, _ := strings.Cut(router, "_")
	return name == service && (name != "ingress" || suffix == "" || serviceSuffixPattern.MatchString(suffix))
}

var missingTagMiddlewarePattern = regexp.MustCompile(`middleware "[^"]+@(consulcatalog|nomad)" does not exist`)

// filterRouterErrors formats the errors of the pool's own routers and of those of t.Service.
func (t ReadinessTarget) filterRouterErrors(all []protocol.RouterError) (relevant []string) {
	for _, e := range all {
		service, suffix, _ := strings.Cut(e.Router, "_")
		isInternal := service == "ingress" && suffix != "" && !serviceSuffixPattern.MatchString(suffix)
		// A path variant also has other services' middlewares. An error in one of its own is reported for its other routers too.
		mayBeOtherService := strings.HasPrefix(suffix, "variant") && !strings.Contains(e.Message, " rule ")
		// The pool's own routers name no middleware from tags, but their entrypoint may. Its app must not block every change.
		isInternal = isInternal && !missingTagMiddlewarePattern.MatchString(e.Message)
		if isInternal || service == t.Service && !mayBeOtherService {
			relevant = append(relevant, e.Router+": "+e.Message)
		}
	}
	return relevant
}
