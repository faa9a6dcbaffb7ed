package fake

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// raftDelay is the delay between the index check of a job registration and its commit. Before 2.0.1, Nomad allows
// another write in that interval.
const raftDelay = 20 * time.Millisecond

func (s *Server) handleRegister(w http.ResponseWriter, r *http.Request) {
	var request nomad.JobRegisterRequest
	body, err := io.ReadAll(r.Body)
	if err != nil || json.Unmarshal(body, &request) != nil {
		http.Error(w, "invalid job registration request", http.StatusBadRequest)
		return
	}
	switch current := s.State(); {
	case current.UnavailableCount > 0:
		s.UpdateState(func(state *State) { state.UnavailableCount-- })
		http.Error(w, "service unavailable", http.StatusServiceUnavailable)
		return
	case current.RejectedText != "" && strings.Contains(string(body), current.RejectedText):
		http.Error(w, "the job contains "+current.RejectedText, http.StatusBadRequest)
		return
	case request.JobModifyIndex != *current.Job.JobModifyIndex:
		http.Error(w, nomad.RegisterEnforceIndexErrPrefix, http.StatusInternalServerError)
		return
	}
	time.Sleep(raftDelay)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.notifyChange()
	job := request.Job
	job.Version = new(*s.state.Job.Version + 1)
	job.JobModifyIndex, job.ModifyIndex = new(s.index), new(s.index)
	s.state.Job = job
	s.state.WriteCount++
	s.state.WriteLog = append(s.state.WriteLog, "job")
	writeResponse(w, s.index, nomad.JobRegisterResponse{JobModifyIndex: s.index, EvalCreateIndex: s.index})
}
