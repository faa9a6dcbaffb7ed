package plugin

import (
	"fmt"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// A simulation calls reconcile with a simulated clock, and completes the jobs of the workers at once.
type simulation struct {
	state state
	in    *inputs
	// isTraefikBlocked withholds the results of inspections.
	isTraefikBlocked       bool
	renderCount, saveCount int
	deadline               time.Time
}

func (s *simulation) run() {
	for range 10 {
		var out *output
		s.state, out = reconcile(s.state, s.in)
		s.deadline = out.deadline
		if out.configuration != nil {
			s.renderCount++
		}
		if out.savedVariable != nil {
			s.saveCount++
		}
		if out.validation != nil {
			s.in.dynamic.started, s.in.dynamic.finished = out.validation, out.validation
		}
		if out.parse != nil {
			s.in.external = &externalSnapshot{routes: out.parse.routes, writtenFile: out.parse.file, hostsKnown: true}
		}
		if !s.isTraefikBlocked {
			s.in.inspection = inspectionResult{request: s.state.inspection, loadedRevision: s.state.revision}
		}
		if s.in.usersFileError == "" {
			s.in.usersFiles = s.state.usersFiles
		}
	}
}

// describe returns the active and reported generations, the errors, and the time until the deadline.
func (s *simulation) describe() string {
	status := s.state.status
	text := fmt.Sprintf("active %d, reported %d", getRoutes(s.state.active).spec.Generation, status.Generation)
	if status.RoutesError != nil {
		text += ", " + status.RoutesError.Code
	}
	if message := status.Backends["app"].Error; message != "" {
		text += ", " + message
	}
	if s.state.content.isIncomplete {
		text += ", no ping"
	}
	if !s.deadline.IsZero() {
		text += fmt.Sprint(", deadline in ", s.deadline.Sub(s.in.now))
	}
	return text
}

type event func(*simulation)

// writeRoutes stores a version with one backend, whose destination is name. The generation is also its ModifyTime.
func writeRoutes(generation uint64, name string, edits ...func(*protocol.Routes)) event {
	return func(s *simulation) {
		backend := protocol.Backend{Service: "app", Scheme: "http", Shares: []protocol.Share{{Discovery: protocol.Consul, Name: name}}}
		spec := protocol.Routes{Generation: generation, Backends: []protocol.Backend{backend}}
		for _, edit := range edits {
			edit(&spec)
		}
		s.in.variable = &routesVersion{routes: mustParseRoutes(spec), saved: protocol.SavedVariable{ModifyTime: int64(generation)}}
	}
}

func advanceClock(duration time.Duration) event {
	return func(s *simulation) { s.in.now = s.in.now.Add(duration) }
}

func editInputs(edit func(*inputs)) event {
	return func(s *simulation) {
		edit(s.in)
		s.in.backendsVersion++
	}
}

func setInstances(name string, addresses ...string) event {
	return editInputs(func(in *inputs) { in.destinations["consul/"+name+"/"] = newInstances(addresses...) })
}

// simulate starts with generation 5 in effect, unless isFresh is true. It counts only what events cause.
func simulate(isFresh bool, events []event) *simulation {
	s := &simulation{in: newTestInputs()}
	s.in.now = time.Unix(1e9, 0)
	if !isFresh {
		writeRoutes(5, "wiki")(s)
		s.run()
		s.renderCount, s.saveCount = 0, 0
	}
	for _, apply := range events {
		apply(s)
		s.run()
	}
	return s
}

func TestReconcile_SelectsRoutes(t *testing.T) {
	otherSpec := func(r *protocol.Routes) { r.SpecID = "other" }
	upstream := func(r *protocol.Routes) { r.Backends[0].Shares, r.Backends[0].UpstreamPort = nil, 20000 }
	usersFile := func(r *protocol.Routes) { r.UsersFiles = map[string]string{"0a.htpasswd": "text"} }
	healthCheck := func(r *protocol.Routes) { r.Backends[0].LoadBalancer = []byte(`{"healthCheck": {"path": "/"}}`) }
	failRead := editInputs(func(in *inputs) { in.readErrors["consul/new/"] = "403" })
	listen := editInputs(func(in *inputs) { in.listeningPorts[20000], in.hasUpstreamListened = true, true })
	deleteVariable := editInputs(func(in *inputs) { in.variableError = newRoutesError(protocol.RoutesMissing, "") })
	blockTraefik := func(s *simulation) { s.isTraefikBlocked = true }
	writeLowerGeneration := func(s *simulation) {
		writeRoutes(4, "wiki")(s)
		s.in.variable.saved.ModifyTime = 9
	}
	for name, c := range map[string]struct {
		isFresh  bool
		events   []event
		expected string
	}{
		"known destination":  {events: []event{writeRoutes(6, "wiki")}, expected: "active 6, reported 6"},
		"unread destination": {events: []event{writeRoutes(6, "new")}, expected: "active 5, reported 5, deadline in 10s"},
		"destination read":   {events: []event{writeRoutes(6, "new"), setInstances("new")}, expected: "active 6, reported 6"},
		"failed read":        {events: []event{writeRoutes(6, "new"), failRead}, expected: "active 5, reported 5, deadline in 2s"},
		"newer routes keep the timeout": {
			events:   []event{writeRoutes(6, "new"), advanceClock(time.Second), writeRoutes(7, "new")},
			expected: "active 5, reported 5, deadline in 9s",
		},
		"no second wait after a timeout": {
			events:   []event{writeRoutes(6, "new"), failRead, advanceClock(failedReadTimeout), writeRoutes(7, "new")},
			expected: "active 7, reported 7, cannot read the instances of new: 403",
		},
		"first probe":      {events: []event{writeRoutes(6, "wiki", healthCheck)}, expected: "active 5, reported 5, deadline in 12s"},
		"missing variable": {events: []event{deleteVariable}, expected: "active 5, reported 5, missing"},
		"outdated":         {events: []event{writeRoutes(4, "wiki")}, expected: "active 5, reported 5, outdated"},
		"lower generation with a newer ModifyTime": {events: []event{writeLowerGeneration}, expected: "active 4, reported 4"},
		"other spec": {events: []event{writeRoutes(6, "wiki", otherSpec)}, expected: "active 5, reported 5, other_spec"},
		"other spec in a fresh allocation": {
			isFresh: true, events: []event{writeRoutes(6, "wiki", otherSpec)}, expected: "active 6, reported 6, other_spec",
		},
		"users file": {events: []event{writeRoutes(6, "wiki", usersFile)}, expected: "active 6, reported 6"},
		"unwritable users file": {
			events:   []event{editInputs(func(in *inputs) { in.usersFileError = "disk full" }), writeRoutes(6, "wiki", usersFile)},
			expected: "active 5, reported 5, unwritable",
		},
		"new upstream":       {events: []event{writeRoutes(6, "", upstream)}, expected: "active 5, reported 5, deadline in 5s"},
		"listening upstream": {events: []event{writeRoutes(6, "", upstream), listen}, expected: "active 6, reported 6"},
		"upstream timeout": {
			events:   []event{writeRoutes(6, "", upstream), advanceClock(upstreamTimeout)},
			expected: "active 6, reported 6, the sidecar does not listen on its upstream port 20000, no ping",
		},
		"unconfirmed": {events: []event{blockTraefik, writeRoutes(6, "wiki")}, expected: "active 6, reported 5, deadline in 20s"},
		"never loaded": {
			events: []event{blockTraefik, writeRoutes(6, "wiki"), advanceClock(loadTimeout)}, expected: "active 6, reported 5, invalid",
		},
	} {
		if got := simulate(c.isFresh, c.events).describe(); got != c.expected {
			t.Errorf("%s: got %q, expected %q", name, got, c.expected)
		}
	}
}

func TestReconcile_RendersAndSavesOnlyChanges(t *testing.T) {
	for name, c := range map[string]struct {
		apply                  event
		renderCount, saveCount int
	}{
		"time":                 {apply: advanceClock(time.Hour)},
		"equal instances":      {apply: setInstances("wiki", "[fd00::1]:80")},
		"inactive destination": {apply: setInstances("new", "10.0.0.9:80")},
		"pending routes":       {apply: writeRoutes(6, "new")},
		"read error":           {apply: editInputs(func(in *inputs) { in.readErrors["consul/wiki/"] = "403" })},
		"changed instances":    {apply: setInstances("wiki", "10.0.0.9:80"), renderCount: 1},
		"certificate":          {apply: editInputs(func(in *inputs) { in.keys.Certificates = []certificate{{}} }), renderCount: 1},
		"routes":               {apply: writeRoutes(6, "wiki"), renderCount: 1, saveCount: 1},
		"provider's state only": {apply: editInputs(func(in *inputs) { in.variable = &routesVersion{routes: in.variable.routes} }),
			saveCount: 1},
	} {
		if s := simulate(false, []event{c.apply}); s.renderCount != c.renderCount || s.saveCount != c.saveCount {
			t.Errorf("%s: got %d renderings and %d saves, expected %d and %d", name, s.renderCount, s.saveCount, c.renderCount, c.saveCount)
		}
	}
}
