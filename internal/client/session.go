package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/terraform-plugin-log/tflog"
	"golang.org/x/sync/semaphore"
)

// DefaultJWTEnv is the environment variable in which Terraform Cloud provides a run's workload identity token.
const DefaultJWTEnv = "TFC_WORKLOAD_IDENTITY_TOKEN"

// replicationTimeout is how long a server may fail to recognize a new token. A Consul agent resolves a token at any
// server, and a follower may not have replicated the login yet.
const replicationTimeout = 2 * time.Second

// ErrLogin is wrapped by every non-transient error of a JWT login.
var ErrLogin = errors.New("JWT login failed")

var errTokenNotReplicated = errors.New("the new ACL token has not been replicated to the server")

// JWT configures the exchange of a JSON Web Token for an ACL token.
type JWT struct {
	AuthMethod string
	Token      string
	TokenEnv   string // the environment variable to read if Token is empty
}

// loginResponse is the result of a login. Its timestamps use the server's clock.
type loginResponse struct {
	secret    string
	createdAt time.Time
	expiresAt *time.Time
}

// aclToken is an issued token. Its timestamps use the local clock.
type aclToken struct {
	secret     string
	receivedAt time.Time
	renewAt    time.Time // zero for a token that never expires
}

func (t aclToken) needsRenewal() bool { return !t.renewAt.IsZero() && !time.Now().Before(t.renewAt) }

// session is a transport that logs in on the first request, and again when the token is about to expire.
type session struct {
	next        http.RoundTripper
	tokenHeader string
	jwt         JWT
	login       func(ctx context.Context, jwt string) (loginResponse, error)

	lock         *semaphore.Weighted // Unlike a mutex, it lets a request be canceled while another request logs in.
	currentToken aclToken
}

func newSession(next http.RoundTripper, tokenHeader string, jwt JWT, login func(context.Context, string) (loginResponse, error)) *session {
	return &session{next: next, tokenHeader: tokenHeader, jwt: jwt, login: login, lock: semaphore.NewWeighted(1)}
}

// RoundTrip sends req with the current token. After status 403 it may log in again and resend req once.
func (s *session) RoundTrip(req *http.Request) (*http.Response, error) {
	token, isNewToken, err := s.getToken(req.Context(), "")
	if err != nil {
		return nil, err
	}
	if req.Body != nil {
		if req.GetBody == nil { // The body can be read only once.
			return s.send(req, req.Body, token)
		}
		defer req.Body.Close() // Each attempt sends a copy.
	}

	resp, err := s.sendUntilReplicated(req, token)
	if err != nil || resp.StatusCode != http.StatusForbidden {
		return resp, err
	}
	// Even a new token can expire during a blocking query.
	if isNewToken && !token.needsRenewal() || strings.Contains(peekErrorBody(resp), "lacks permission") {
		return resp, nil
	}
	// Nomad returns the same response for a revoked token and a missing capability. Only a new token distinguishes
	// them.
	if token, _, err = s.getToken(req.Context(), token.secret); err != nil {
		return nil, err
	}
	return s.sendUntilReplicated(req, token)
}

// sendUntilReplicated sends req, and resends it while the server does not recognize a token that is newer than
// replicationTimeout. If req has a body, req.GetBody must be set.
func (s *session) sendUntilReplicated(req *http.Request, token aclToken) (*http.Response, error) {
	attempt := func() (resp *http.Response, err error) {
		var body io.ReadCloser
		if req.Body != nil {
			if body, err = req.GetBody(); err != nil {
				return nil, backoff.Permanent(err)
			}
		}
		if resp, err = s.send(req, body, token); err != nil {
			return nil, backoff.Permanent(err)
		}
		isUnrecognized := resp.StatusCode == http.StatusForbidden && strings.Contains(peekErrorBody(resp), "ACL not found")
		if isUnrecognized && time.Since(token.receivedAt) < replicationTimeout {
			return nil, errTokenNotReplicated
		}
		return resp, nil
	}
	return backoff.Retry(req.Context(), attempt, backoff.WithBackOff(backoff.NewConstantBackOff(replicationTimeout/20)))
}

func (s *session) send(req *http.Request, body io.ReadCloser, token aclToken) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Body = body
	req.Header.Set(s.tokenHeader, token.secret)
	return s.next.RoundTrip(req)
}

// peekErrorBody returns the body of an error response and releases its connection. resp.Body remains readable.
func peekErrorBody(resp *http.Response) string {
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(text))
	return string(text)
}

// getToken returns a token whose secret differs from rejectedSecret, and reports whether that required a login.
func (s *session) getToken(ctx context.Context, rejectedSecret string) (_ aclToken, isNew bool, err error) {
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return aclToken{}, false, err
	}
	defer s.lock.Release(1)

	if t := s.currentToken; t.secret != "" && t.secret != rejectedSecret && !t.needsRenewal() {
		return t, false, nil
	}

	envName := cmp.Or(s.jwt.TokenEnv, DefaultJWTEnv)
	jwt := strings.TrimSpace(cmp.Or(s.jwt.Token, os.Getenv(envName)))
	if jwt == "" {
		return aclToken{}, false, fmt.Errorf("%w: auth_jwt has no token, and the environment variable %s is empty", ErrLogin, envName)
	}
	tflog.Debug(ctx, "Logging in", map[string]any{"auth_method": s.jwt.AuthMethod})
	requestedAt := time.Now()
	response, err := s.login(ctx, jwt)
	if IsTransient(err) || err != nil && ctx.Err() != nil {
		return aclToken{}, false, fmt.Errorf("logging in: %w", err)
	}
	if err != nil {
		// Do not wrap err: callers would interpret the login's status 403 or 404 as the response to their request.
		return aclToken{}, false, fmt.Errorf("%w with auth method %q: %s", ErrLogin, s.jwt.AuthMethod,
			strings.ReplaceAll(err.Error(), jwt, "<JWT>"))
	}

	s.currentToken = aclToken{secret: response.secret, receivedAt: time.Now()}
	if response.expiresAt != nil {
		// Using the token's lifetime instead of its expiration time makes renewal independent of clock skew.
		s.currentToken.renewAt = requestedAt.Add(response.expiresAt.Sub(response.createdAt) / 4 * 3)
	}
	return s.currentToken, true, nil
}
