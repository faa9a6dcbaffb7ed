package fake

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
)

// maxVariableBytes is Nomad's limit on the keys and values of one variable.
const maxVariableBytes = 65536

func (s *Server) handleVariableList(w http.ResponseWriter, r *http.Request) {
	newQueryHandler(s, func(state State) (listed []nomad.VariableMetadata) {
		for _, path := range slices.Sorted(maps.Keys(state.Variables)) {
			if strings.HasPrefix(path, r.FormValue("prefix")) {
				listed = append(listed, nomad.VariableMetadata{Path: path, ModifyIndex: state.Variables[path].ModifyIndex})
			}
		}
		return listed
	})(w, r)
}

func (s *Server) handleVariableRead(w http.ResponseWriter, r *http.Request) {
	path := r.PathValue("path")
	if _, exists := s.State().Variables[path]; !exists {
		http.Error(w, "variable not found", http.StatusNotFound)
		return
	}
	newQueryHandler(s, func(state State) nomad.Variable { return state.Variables[path] })(w, r)
}

// handleVariableWrite updates or deletes a variable with a check-and-set.
func (s *Server) handleVariableWrite(w http.ResponseWriter, r *http.Request) {
	var variable nomad.Variable
	body, err := io.ReadAll(r.Body)
	if err == nil && r.Method == http.MethodPut {
		err = json.Unmarshal(body, &variable)
	}
	size := 0
	for key, value := range variable.Items {
		size += len(key) + len(value)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	path := r.PathValue("path")
	switch current := s.state.Variables[path]; {
	case err != nil || size > maxVariableBytes || s.state.RejectedText != "" && strings.Contains(string(body), s.state.RejectedText):
		http.Error(w, "invalid variable", http.StatusBadRequest)
	case r.URL.Query().Get("cas") != fmt.Sprint(current.ModifyIndex):
		w.WriteHeader(http.StatusConflict)
		writeResponse(w, s.index, current)
	case r.Method == http.MethodDelete:
		s.notifyChange()
		delete(s.state.Variables, path)
		s.state.WriteLog = append(s.state.WriteLog, "delete "+path)
		w.Header().Set("X-Nomad-Index", fmt.Sprint(s.index))
		w.WriteHeader(http.StatusNoContent)
	default:
		s.notifyChange()
		variable.ModifyIndex = s.index
		s.state.Variables[path] = variable
		s.state.WriteLog = append(s.state.WriteLog, "put "+path)
		writeResponse(w, s.index, variable)
	}
}

// handleFileRead responds with status 200 even for a missing file, as Nomad does.
func (s *Server) handleFileRead(w http.ResponseWriter, r *http.Request) {
	text, exists := s.State().Files[r.PathValue("allocation")+"/"+r.FormValue("path")]
	if !exists {
		text = "no such file or directory"
	}
	_, _ = io.WriteString(w, text) // The client may have disconnected.
}
