// Package fake is an in-memory implementation of the Nomad and Consul endpoints used to write and watch a job. It is
// intended for concurrency tests, which must be fast enough for the race detector and must control the timing of each
// event. The behavior of Nomad and Consul themselves is tested against the real executables.
package fake

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

// State is the complete state of a [Server]. It contains one job.
type State struct {
	Job         *nomad.Job
	Allocations []*nomad.AllocationListStub
	Nodes       []*nomad.NodeListStub
	Checks      consul.HealthChecks
	// Variables is indexed by path, and excludes the job lock.
	Variables map[string]nomad.Variable
	// Files maps an allocation ID and a path, joined by a slash, to the body of Nomad's response. That may be an error message.
	Files map[string]string
	// LockID is the ID of the current holder of the job lock, or "" if the lock is not held.
	LockID string
	// RejectedText, if not empty, makes the server reject a registration or a variable write whose body contains it.
	RejectedText string
	// UnavailableCount is the number of further job registrations that get status 503.
	UnavailableCount int

	// WriteCount is the number of job registrations. BlockedQueries is the number of blocking queries currently
	// waiting.
	WriteCount, BlockedQueries int
	// WriteLog has "job", "put <path>" or "delete <path>" for each accepted write, excluding those of the job lock.
	WriteLog []string
}

// Server serves the fake Nomad and Consul APIs on one loopback address.
type Server struct {
	URL string

	mu      sync.Mutex
	state   State
	index   uint64
	changed chan struct{}
}

// Start starts a server with the given initial state, without variables or files, and closes it during test cleanup.
func Start(t testing.TB, state State) *Server {
	state.Variables, state.Files = map[string]nomad.Variable{}, map[string]string{}
	s := &Server{state: state, index: 100, changed: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/job/{job}", newQueryHandler(s, func(s State) *nomad.Job { return s.Job }))
	for _, path := range []string{"/v1/allocations", "/v1/job/{job}/allocations"} {
		mux.HandleFunc("GET "+path, newQueryHandler(s, func(s State) []*nomad.AllocationListStub { return s.Allocations }))
	}
	mux.HandleFunc("GET /v1/nodes", newQueryHandler(s, func(s State) []*nomad.NodeListStub { return s.Nodes }))
	mux.HandleFunc("GET /v1/job/{job}/deployments", newQueryHandler(s, func(State) []*nomad.Deployment { return nil }))
	mux.HandleFunc("GET /v1/var/ingress/locks/", newQueryHandler(s, func(State) nomad.Variable { return nomad.Variable{} }))
	mux.HandleFunc("PUT /v1/var/ingress/locks/", s.handleLock)
	mux.Handle("DELETE /v1/var/ingress/locks/", http.NotFoundHandler())
	mux.HandleFunc("GET /v1/vars", s.handleVariableList)
	mux.HandleFunc("GET /v1/var/{path...}", s.handleVariableRead)
	mux.HandleFunc("PUT /v1/var/{path...}", s.handleVariableWrite)
	mux.HandleFunc("DELETE /v1/var/{path...}", s.handleVariableWrite)
	mux.HandleFunc("GET /v1/client/fs/cat/{allocation}", s.handleFileRead)
	mux.HandleFunc("PUT /v1/jobs", s.handleRegister)
	mux.HandleFunc("GET /v1/health/checks/{service}", newQueryHandler(s, func(s State) consul.HealthChecks { return s.Checks }))
	mux.HandleFunc("GET /v1/health/state/critical", newQueryHandler(s, func(s State) (failedAgents consul.HealthChecks) {
		for _, c := range s.Checks {
			if c.CheckID == "serfHealth" && c.Status == consul.HealthCritical {
				failedAgents = append(failedAgents, c)
			}
		}
		return failedAgents
	}))
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// UpdateState applies edit to the state and unblocks all blocking queries.
func (s *Server) UpdateState(edit func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.state)
	s.notifyChange()
}

func (s *Server) notifyChange() {
	s.index++
	close(s.changed)
	s.changed = make(chan struct{})
}

// State returns a shallow copy of the current state.
func (s *Server) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.state
	state.Variables, state.Files = maps.Clone(state.Variables), maps.Clone(state.Files)
	return state
}

// newQueryHandler returns a blocking query handler. It responds with selectValue(state) once the server's index exceeds
// the request's index parameter or the request's wait duration has elapsed.
func newQueryHandler[T any](s *Server, selectValue func(State) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		index, _ := strconv.ParseUint(r.FormValue("index"), 10, 64)
		wait, _ := time.ParseDuration(r.FormValue("wait"))
		s.mu.Lock()
		defer s.mu.Unlock()
		if changed := s.changed; index >= s.index {
			s.state.BlockedQueries++
			s.mu.Unlock()
			select {
			case <-changed:
			case <-time.After(wait):
			case <-r.Context().Done():
			}
			s.mu.Lock()
			s.state.BlockedQueries--
		}
		writeResponse(w, s.index, selectValue(s.state))
	}
}

func writeResponse[T any](w http.ResponseWriter, index uint64, value T) {
	for _, product := range []string{"Nomad", "Consul"} {
		w.Header().Set("X-"+product+"-Index", strconv.FormatUint(index, 10))
		w.Header().Set("X-"+product+"-LastContact", "0")
	}
	_ = json.NewEncoder(w).Encode(value) // The client may have disconnected.
}

func (s *Server) handleLock(w http.ResponseWriter, r *http.Request) {
	var variable nomad.Variable
	if err := json.NewDecoder(r.Body).Decode(&variable); err != nil || variable.Lock == nil {
		http.Error(w, "invalid lock request", http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch params := r.URL.Query(); {
	case params.Has("lock-acquire") && s.state.LockID == "":
		s.state.LockID = variable.Lock.ID
		s.notifyChange()
	case s.state.LockID != variable.Lock.ID:
		http.Error(w, "the lock is not held by this ID", http.StatusConflict)
		return
	case params.Has("lock-release"):
		s.state.LockID = ""
		s.notifyChange()
	}
	writeResponse(w, s.index, variable)
}
