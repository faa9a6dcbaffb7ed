package scheduler

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
)

// ErrFilesForbidden is the cause of the [jobclient.PermissionError] of a token without read-fs.
var ErrFilesForbidden = errors.New("it may not read the allocation's files")

// ReadJSONFile returns a file of an allocation that has a JSON object. The error for a missing file wraps [fs.ErrNotExist]. It
// makes one attempt, limited by [jobclient.BestEffortTimeout].
func (s *Scheduler) ReadJSONFile(ctx context.Context, allocation, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.BestEffortTimeout)
	defer cancel()
	options := s.QueryOptions(ctx)
	options.Params = map[string]string{"path": path}
	var text []byte
	body, err := s.API.Raw().Response("/v1/client/fs/cat/"+url.PathEscape(allocation), options)
	if err == nil {
		defer body.Close()
		text, err = io.ReadAll(body)
	}
	if err == nil && bytes.HasPrefix(text, []byte("{")) {
		return text, nil
	}
	if err == nil { // Nomad sends status 200 before it opens the file, and then an error as the body.
		err = fmt.Errorf("%.200s", bytes.TrimSpace(text))
	}
	switch message := []byte(err.Error()); {
	case bytes.Contains(message, []byte("Permission denied")):
		permission := fmt.Sprintf("the capability read-fs in namespace %q", s.Namespace)
		return nil, &jobclient.PermissionError{Permission: permission, Cause: ErrFilesForbidden}
	case bytes.Contains(message, []byte("no such file or directory")):
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return nil, err
}
