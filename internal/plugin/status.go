package plugin

import (
	"fmt"
	"reflect"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	// loadTimeout is how long Traefik may take to load a configuration. It drops one that it cannot decode, and only logs that.
	loadTimeout = 20 * time.Second
	// settleTimeout bounds the wait for Traefik to load the external routers as a new revision requires them.
	settleTimeout = 10 * time.Second
	// reloadDelay is about how long Traefik takes to apply a change that a provider has read. slowReloadDelay allows for a
	// large configuration.
	reloadDelay     = 100 * time.Millisecond
	slowReloadDelay = 2 * time.Second
)

// A revisionContent is the part of a configuration whose loading Traefik must confirm: all but the servers of backends.
type revisionContent struct {
	routes *routeSet
	// overrides has the routers and middlewares that depend on the external routers.
	overrides    section
	certificates []certificate
	// challenges has the routers that answer the HTTP-01 challenges of issuers.
	challenges section
	// isIncomplete withholds /ping, so that a load balancer avoids a node that lacks an app or would present a self-signed
	// certificate.
	isIncomplete bool
	// hasExternalDefaultStore is true if the dynamic_config has a default TLS store.
	hasExternalDefaultStore bool
}

// updateRevision starts a new revision if its content has changed, and reports whether it did.
func (r *reconciler) updateRevision() bool {
	s := r.state
	in := r.in
	routes := getRoutes(s.active)
	content := revisionContent{
		routes: routes, overrides: s.content.overrides, certificates: s.selection.certificates, challenges: s.selection.challenges,
		isIncomplete: r.isIncomplete(), hasExternalDefaultStore: in.external.writtenFile.hasDefaultStore,
	}
	if routes != s.content.routes || in.external != s.overridesSnapshot {
		content.overrides = renderOverrides(routes, in.external)
		s.overridesSnapshot = in.external
	}
	if routes == s.content.routes && reflect.DeepEqual(content, s.content) {
		return false
	}
	s.content = content
	s.revision++
	s.revisedAt = in.now
	return true
}

func (r *reconciler) isIncomplete() bool {
	for _, progress := range r.in.relays {
		if !progress.isLoaded {
			return true
		}
	}
	return r.in.external.writtenFile.text == failClosedConfig ||
		(r.in.settings.config.Certificates != "" && r.in.keys.Certificates == nil) ||
		(len(getRoutes(r.state.active).upstreamPorts) > 0 && !r.in.hasUpstreamListened)
}

// requestInspection has Traefik's API queried for each revision, and again after each change to the external routers, since
// a router fails when it loses a middleware of another provider.
func (r *reconciler) requestInspection() {
	s := r.state
	request := &inspectionRequest{revision: s.revision, file: r.in.external.writtenFile}
	// During the validation of a dynamic_config, Traefik may reject routers that it accepts again afterwards.
	if s.active != nil && r.in.dynamic.finished == s.validation && s.validation.variable == s.active.routes.spec.DynamicConfig {
		changedAt, isCurrent := r.getExternalChangeTime()
		if isCurrent && r.hasPassed(changedAt.Add(reloadDelay)) {
			request.isFinal = true
			request.settledAt = changedAt
			if r.hasPassed(changedAt.Add(slowReloadDelay)) {
				request.settledAt = changedAt.Add(slowReloadDelay)
			}
		} else {
			request.isFinal = r.hasPassed(s.revisedAt.Add(settleTimeout))
		}
		request.validation = s.validation
	}
	last := s.inspection
	if last == nil || last.revision != request.revision || last.isFinal != request.isFinal ||
		!last.settledAt.Equal(request.settledAt) || last.validation != request.validation {
		s.inspection = request
		r.out.inspection = request
	}
}

// getExternalChangeTime returns when a provider of external routers last got new data, and whether all have the current data.
func (r *reconciler) getExternalChangeTime() (time.Time, bool) {
	snapshot := r.in.external
	parse := r.state.parse
	changedAt := snapshot.writtenAt
	isCurrent := snapshot.routes == parse.routes && snapshot.writtenFile == parse.file &&
		snapshot.serviceListsVersion == parse.serviceListsVersion
	for _, progress := range r.in.relays {
		isCurrent = isCurrent && progress.isLoaded && progress.settingsVersion == snapshot.settingsVersion && progress.activeReads == 0
		if progress.readAt.After(changedAt) {
			changedAt = progress.readAt
		}
	}
	return changedAt, isCurrent
}

// updateStatus reports what Traefik has confirmed. It saves only confirmed routes, so a restart never starts from routes that
// Traefik cannot decode.
func (r *reconciler) updateStatus(routesError *protocol.RoutesError) {
	s := r.state
	result := r.in.inspection
	status := s.status
	isLoaded := result.loadedRevision == s.revision
	if isLoaded {
		if s.loaded != s.active {
			saved := s.active.saved
			s.loaded = s.active
			r.out.savedVariable = &saved
		}
		status.Certificates = listCertificateStatuses(s.content.certificates)
		status.Hosts = s.selection.hosts
	}
	if result.request == s.inspection && s.inspection.isFinal {
		s.reported = s.active.routes
		status.Generation = s.reported.spec.Generation
		status.RouterErrors = result.routerErrors
		status.DynamicConfigError = truncateError(r.in.dynamic.message)
	}
	if s.reported == s.activeBackends.routes {
		status.Backends = s.activeBackends.statuses
	}
	status.CertificatesError = truncateError(r.in.readErrors[certificatesSubject])
	if status.CertificatesError == "" {
		status.CertificatesError = truncateError(r.in.certificatesDenied)
	}

	status.RequestsError = truncateError(r.in.requestsError)

	status.RoutesError = routesError
	if routesError == nil && r.in.usersFileError != "" {
		status.RoutesError = newRoutesError(protocol.RoutesUnwritable, r.in.usersFileError)
	} else if routesError == nil && !isLoaded && s.active != nil && r.hasPassed(s.revisedAt.Add(loadTimeout)) {
		status.RoutesError = newRoutesError(protocol.RoutesInvalid,
			fmt.Sprintf("generation %d was not loaded, and Traefik's log may have the cause: %s", s.active.routes.spec.Generation,
				result.message))
	}
	if !reflect.DeepEqual(status, s.status) {
		s.status = status
		r.out.status = &status
	}
}

func listCertificateStatuses(certificates []certificate) []protocol.CertificateStatus {
	var statuses []protocol.CertificateStatus
	for _, c := range certificates {
		if !c.IsRecord {
			statuses = append(statuses, protocol.CertificateStatus{Path: c.Path, Index: c.Index, InstanceID: c.InstanceID, Error: c.Error})
		}
	}
	return statuses
}

func newRoutesError(code, message string) *protocol.RoutesError {
	return &protocol.RoutesError{Code: code, Message: truncateError(message)}
}

func truncateError(message string) string { return fmt.Sprintf("%.1000s", message) }
