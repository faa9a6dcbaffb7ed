package plugin

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// How long pending routes wait for each of their dependencies.
const (
	failedReadTimeout     = 2 * time.Second
	unansweredReadTimeout = 10 * time.Second
	upstreamTimeout       = 5 * time.Second
)

// state is what [reconcile] carries from one call to the next. Its maps are replaced, and never modified.
type state struct {
	// desired is the last accepted version. It is pending, since pendingSince, until it becomes active, which is when it is
	// sent to Traefik. loaded is the last version that Traefik has confirmed.
	desired, active, loaded *routesVersion
	pendingSince            time.Time
	// watches and usersFiles are the union of what routeSets need: the routes of desired, active and loaded.
	routeSets           []*routeSet
	usersFiles          map[string]string
	areUsersFilesSynced bool

	activeBackends, pendingBackends *backendSet
	validation                      *validationRequest
	parse                           externalRequest

	// content is what revision identifies, since revisedAt. overridesSnapshot is the source of content.overrides.
	content           revisionContent
	overridesSnapshot *externalSnapshot
	revision          int
	revisedAt         time.Time

	selection *certificateSelection
	// requests are those of the selection that were last submitted for writing, at requestedAt.
	requests    []acme.Request
	requestedAt time.Time

	inspection *inspectionRequest
	// reported are the routes of status.Generation.
	reported *routeSet
	status   protocol.Status
}

// output is what the event loop must do. A field is nil if it has not changed.
type output struct {
	configuration json.RawMessage
	watches       *watchSet
	probes        map[string]probe
	validation    *validationRequest
	parse         *externalRequest
	serviceLists  map[string]serviceList
	inspection    *inspectionRequest
	requests      *acme.Requests
	savedVariable *protocol.SavedVariable
	status        *protocol.Status
	// deadline is when to reconcile again if no input changes. The zero value means never.
	deadline time.Time
}

// A watchSet has the destinations, by key, and the upstream ports that routes use.
type watchSet struct {
	shares        map[string]protocol.Share
	upstreamPorts map[int]bool
}

// A reconciler has the arguments and results of one call of [reconcile].
type reconciler struct {
	state *state
	in    *inputs
	out   *output
}

// reconcile decides which routes are in effect, and derives everything else from them. It does no I/O, reads no clock, and
// modifies neither argument. Unless routes or backends have changed, its time does not depend on their number.
func reconcile(previous state, in *inputs) (state, *output) {
	next := previous
	r := &reconciler{state: &next, in: in, out: &output{}}
	routesError := r.acceptVariable()
	r.requestExternalRouters()
	r.activatePendingRoutes()
	hasNewServers := r.updateBackends(previous.activeBackends, previous.pendingBackends)
	r.updateSelection()
	if r.updateRevision() || hasNewServers {
		r.out.configuration = renderConfiguration(next.content, next.revision, next.activeBackends, in.settings)
	}
	r.requestInspection()
	r.updateStatus(routesError)
	r.updateWatches()
	return next, r.out
}

// hasPassed reports whether deadline has passed, and otherwise schedules a call of reconcile for it.
func (r *reconciler) hasPassed(deadline time.Time) bool {
	if !r.in.now.Before(deadline) {
		return true
	}
	if r.out.deadline.IsZero() || deadline.Before(r.out.deadline) {
		r.out.deadline = deadline
	}
	return false
}

// acceptVariable makes the variable's routes the desired ones, or returns why they are not. Routes for another static spec
// are accepted with an error if the allocation has none for its own.
func (r *reconciler) acceptVariable() *protocol.RoutesError {
	s := r.state
	version := r.in.variable
	if version == nil {
		return r.in.variableError
	}
	specID := r.in.settings.config.SpecID
	spec := version.routes.spec
	var routesError *protocol.RoutesError
	isAccepted := version != s.desired
	if spec.SpecID != specID {
		routesError = newRoutesError(protocol.RoutesOtherSpec,
			fmt.Sprintf("generation %d is for the static spec %q, and the allocation runs %q", spec.Generation, spec.SpecID, specID))
		isAccepted = isAccepted && (s.desired == nil || s.desired.routes.spec.SpecID != specID)
	}
	if s.desired != nil && spec.Generation < s.desired.routes.spec.Generation && version.saved.ModifyTime < s.desired.saved.ModifyTime {
		routesError = newRoutesError(protocol.RoutesOutdated,
			fmt.Sprintf("the variable has generation %d, which is older than %d", spec.Generation, s.desired.routes.spec.Generation))
		isAccepted = false
	}
	if isAccepted {
		// Do not reset pendingSince when newer routes replace pending ones, or frequent updates would postpone the timeout forever.
		if s.desired == s.active {
			s.pendingSince = r.in.now
		}
		s.desired = version
	}
	if r.in.variableError != nil {
		return r.in.variableError
	}
	return routesError
}

// requestExternalRouters starts the validation of the desired dynamic_config, and the parsing of external routers.
func (r *reconciler) requestExternalRouters() {
	s := r.state
	file := r.in.dynamic.file
	parse := externalRequest{routes: getRoutes(s.desired), file: file, serviceListsVersion: r.in.serviceListsVersion}
	if parse.routes != s.parse.routes || parse.file != s.parse.file || parse.serviceListsVersion != s.parse.serviceListsVersion {
		s.parse = parse
		r.out.parse = &parse
		r.out.serviceLists = r.in.serviceLists
	}
	if s.desired == nil {
		return
	}
	spec := s.desired.routes.spec
	if s.validation == nil || s.validation.variable != spec.DynamicConfig ||
		s.validation.hasDefaultTLSOptions != spec.HasDefaultTLSOptions {
		s.validation = &validationRequest{variable: spec.DynamicConfig, hasDefaultTLSOptions: spec.HasDefaultTLSOptions,
			createdAt: r.in.now}
		r.out.validation = s.validation
	}
}

// activatePendingRoutes puts the desired routes into effect once their dependencies are ready or have timed out, so that a
// route which changes its destination fails no request. They never wait for what the active routes also lack.
func (r *reconciler) activatePendingRoutes() {
	s := r.state
	if s.desired == s.active {
		return
	}
	if s.desired.routes != getRoutes(s.active) {
		if !r.areReadsComplete() || !r.areUpstreamsReady() {
			return
		}
		s.pendingBackends = resolveBackends(s.desired.routes, r.in, s.pendingBackends, s.activeBackends)
		if !r.areProbesComplete() || !r.areFilesReady() {
			return
		}
		s.activeBackends = s.pendingBackends
	}
	s.active = s.desired
	s.pendingBackends = nil
}

// areReadsComplete returns at the first subject that blocks, because it is called again after each of many first reads.
func (r *reconciler) areReadsComplete() bool {
	desired := r.state.desired
	active := getRoutes(r.state.active)
	for key := range desired.routes.shares {
		if r.in.destinations[key] != nil || desired.isRestored {
			continue
		}
		if _, isActive := active.shares[key]; !isActive && !r.hasReadTimedOut(key) {
			return false
		}
	}
	if desired.routes.usesMesh && !active.usesMesh {
		for _, subject := range listUnreadMeshSubjects(r.in.keys) {
			if !r.hasReadTimedOut(subject) {
				return false
			}
		}
	}
	needsCertificates := r.state.active == nil && r.in.settings.config.Certificates != "" && r.in.keys.Certificates == nil
	return !needsCertificates || r.hasReadTimedOut(certificatesSubject)
}

func (r *reconciler) hasReadTimedOut(subject string) bool {
	if r.in.readErrors[subject] != "" {
		return r.hasPassed(r.state.pendingSince.Add(failedReadTimeout))
	}
	return r.hasPassed(r.state.pendingSince.Add(unansweredReadTimeout))
}

func (r *reconciler) areUpstreamsReady() bool {
	for port := range r.state.desired.routes.upstreamPorts {
		if !r.in.listeningPorts[port] && !getRoutes(r.state.active).upstreamPorts[port] {
			return r.hasPassed(r.state.pendingSince.Add(upstreamTimeout))
		}
	}
	return true
}

func (r *reconciler) areProbesComplete() bool {
	for key := range r.state.pendingBackends.probes {
		if _, isComplete := r.in.probeErrors[key]; !isComplete {
			return r.hasPassed(r.state.pendingSince.Add(unansweredReadTimeout + probeTimeout))
		}
	}
	return true
}

// areFilesReady requires the htpasswd files. The first routes also wait for the dynamic_config, which has their middlewares.
func (r *reconciler) areFilesReady() bool {
	s := r.state
	for name, text := range s.desired.routes.spec.UsersFiles {
		if written, exists := r.in.usersFiles[name]; !exists || written != text {
			return false
		}
	}
	isWritten := r.in.dynamic.started == s.validation && r.in.external.routes == s.desired.routes &&
		r.in.external.writtenFile == r.in.dynamic.file
	return s.active != nil || isWritten || r.hasPassed(s.pendingSince.Add(unansweredReadTimeout))
}

// updateBackends resolves the active backends again if their inputs have changed, and reports whether their servers have.
func (r *reconciler) updateBackends(previousActive, previousPending *backendSet) bool {
	s := r.state
	s.activeBackends = resolveBackends(getRoutes(s.active), r.in, s.activeBackends, nil)
	if s.activeBackends == previousActive && s.pendingBackends == previousPending {
		return false
	}
	r.out.probes = map[string]probe{}
	for _, set := range []*backendSet{s.activeBackends, s.pendingBackends} {
		if set != nil {
			for key, p := range set.probes {
				r.out.probes[key] = p
			}
		}
	}
	return previousActive == nil || s.activeBackends.fingerprint != previousActive.fingerprint
}

// updateWatches watches what the desired and active routes use. It keeps the htpasswd files of the loaded routes too, which
// Traefik reads again at each reload.
func (r *reconciler) updateWatches() {
	s := r.state
	sets := []*routeSet{getRoutes(s.loaded), getRoutes(s.active), getRoutes(s.desired)}
	if s.desired != nil && (s.routeSets == nil || sets[0] != s.routeSets[0] || sets[1] != s.routeSets[1] || sets[2] != s.routeSets[2]) {
		s.routeSets = sets
		s.usersFiles = map[string]string{}
		for _, routes := range sets {
			for name, text := range routes.spec.UsersFiles {
				s.usersFiles[name] = text
			}
		}
		r.out.watches = mergeWatches(sets[1:])
	}
	s.areUsersFilesSynced = r.in.usersFileError == "" && reflect.DeepEqual(s.usersFiles, r.in.usersFiles)
}

func mergeWatches(sets []*routeSet) *watchSet {
	watches := &watchSet{shares: map[string]protocol.Share{}, upstreamPorts: map[int]bool{}}
	for _, routes := range sets {
		for key, share := range routes.shares {
			watches.shares[key] = share
		}
		for port := range routes.upstreamPorts {
			watches.upstreamPorts[port] = true
		}
	}
	return watches
}
