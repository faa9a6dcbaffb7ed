package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	consulapi "github.com/hashicorp/consul/api"
)

// maxErrorBytes limits how much of an error response's body is read.
const maxErrorBytes = 16 << 10

// Agent is an HTTP client for one Consul agent. Consul's API client accepts no context on the agent endpoints, and
// discards the header that reports results filtered by ACLs.
type Agent struct {
	// URL is the agent's normalized address, without credentials.
	URL string

	baseURL    string
	httpClient *http.Client
}

// Get sends a GET request for path and decodes the JSON response into out. It reports whether ACLs filtered the
// results.
func (a *Agent) Get(ctx context.Context, path string, out any) (filtered bool, err error) {
	resp, err := a.sendRequest(ctx, http.MethodGet, path)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(out); err != nil {
		return false, fmt.Errorf("decoding the response to GET %s: %w", path, err)
	}
	return resp.Header.Get("X-Consul-Results-Filtered-By-ACLs") == "true", nil
}

// Stream sends a GET request for path and returns the unbuffered response body. The caller must close it.
func (a *Agent) Stream(ctx context.Context, path string) (io.ReadCloser, error) {
	resp, err := a.sendRequest(ctx, http.MethodGet, path)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// Put sends a PUT request for path with no body.
func (a *Agent) Put(ctx context.Context, path string) error {
	resp, err := a.sendRequest(ctx, http.MethodPut, path)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (a *Agent) sendRequest(ctx context.Context, method, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, a.baseURL+path, nil)
	if err != nil {
		return nil, err
	}
	resp, err := a.httpClient.Do(req)
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
	return nil, consulapi.StatusError{Code: resp.StatusCode, Body: strings.TrimSpace(string(body))}
}
