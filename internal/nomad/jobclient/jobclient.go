// Package jobclient binds a Nomad client to one job, and names the permission that a forbidden request lacks.
package jobclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
)

const (
	// RequestTimeout cancels an unresponsive request, so that it can be retried.
	RequestTimeout = 30 * time.Second
	// BestEffortTimeout limits a request whose failure does not fail the operation.
	BestEffortTimeout = 3 * time.Second
)

// Ref identifies a job.
type Ref struct{ Name, Namespace string }

// A Client is a Nomad client bound to one job's name and namespace.
type Client struct {
	Ref
	API *api.Client
}

// JobPath returns the path of the job in the HTTP API.
func (c Client) JobPath() string { return "/v1/job/" + url.PathEscape(c.Name) }

// QueryOptions returns options for a non-blocking query in the job's namespace.
func (c Client) QueryOptions(ctx context.Context) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: c.Namespace}).WithContext(ctx)
}

// BlockingOptions returns options for a query that blocks until its index exceeds index, for at most wait. Index 0 does
// not block.
func (c Client) BlockingOptions(ctx context.Context, index uint64, wait time.Duration) *api.QueryOptions {
	options := c.QueryOptions(ctx)
	if index > 0 {
		options.WaitIndex, options.WaitTime = index, wait
	}
	return options
}

// WriteOptions returns options for a write in the job's namespace.
func (c Client) WriteOptions(ctx context.Context) *api.WriteOptions {
	return (&api.WriteOptions{Namespace: c.Namespace}).WithContext(ctx)
}

// PermissionError identifies the permission that a token lacks.
type PermissionError struct {
	Permission string // a noun phrase, such as `the capability read-job in namespace "default"`
	Cause      error
}

func (e *PermissionError) Error() string {
	return fmt.Sprintf("the token needs %s: %s", e.Permission, e.Cause)
}

func (e *PermissionError) Unwrap() error { return e.Cause }

// WrapForbidden converts an error with status 403 to a [PermissionError], because Nomad's response does not name the
// missing permission. It returns any other err unchanged.
func WrapForbidden(permission string, err error) error {
	if client.StatusCode(err) == http.StatusForbidden {
		return &PermissionError{Permission: permission, Cause: err}
	}
	return err
}

// WrapCapabilityForbidden is [WrapForbidden] for a capability in the job's namespace.
func (c Client) WrapCapabilityForbidden(capability string, err error) error {
	return WrapForbidden(fmt.Sprintf("the capability %s in namespace %q", capability, c.Namespace), err)
}

// WrapNodeForbidden is [WrapForbidden] for a request that reads nodes.
func WrapNodeForbidden(err error) error {
	return WrapForbidden(`node:read (node { policy = "read" })`, err)
}

// IsPermissionError reports whether err wraps a [PermissionError].
func IsPermissionError(err error) bool {
	_, denied := errors.AsType[*PermissionError](err)
	return denied
}

// InNamespace returns r with namespace, for a query of Nomad's registry. An empty namespace keeps that of r.
func (r Ref) InNamespace(namespace string) Ref {
	if namespace != "" {
		r.Namespace = namespace
	}
	return r
}
