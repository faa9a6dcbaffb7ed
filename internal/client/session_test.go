package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	consulapi "github.com/hashicorp/consul/api"
)

// fakeAuthServer issues the tokens "1", "2" and so on, and rejects requests that use one of rejectedTokens.
type fakeAuthServer struct {
	lifetime       time.Duration
	loginErr       error
	rejectedTokens []string
	errorBody      string    // the body of a 403 response
	rejectUntil    time.Time // zero to reject indefinitely
	responseDelay  time.Duration

	mu       sync.Mutex
	jwts     []string
	requests []string // "token:body"
}

func (server *fakeAuthServer) newSession(jwt JWT) *session {
	transport := roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		time.Sleep(server.responseDelay)
		server.mu.Lock()
		defer server.mu.Unlock()
		body, err := io.ReadAll(req.Body)
		server.requests = append(server.requests, req.Header.Get("Token")+":"+string(body))
		response := httptest.NewRecorder()
		isRejecting := server.rejectUntil.IsZero() || time.Now().Before(server.rejectUntil)
		if isRejecting && slices.Contains(server.rejectedTokens, req.Header.Get("Token")) {
			http.Error(response, server.errorBody, http.StatusForbidden)
		}
		return response.Result(), err
	})
	return newSession(transport, "Token", jwt, func(_ context.Context, jwt string) (loginResponse, error) {
		server.jwts = append(server.jwts, jwt)
		// The server's clock is 24 hours behind the local clock.
		issued := loginResponse{secret: fmt.Sprint(len(server.jwts)), createdAt: time.Now().Add(-24 * time.Hour)}
		if server.lifetime > 0 {
			issued.expiresAt = new(issued.createdAt.Add(server.lifetime))
		}
		return issued, server.loginErr
	})
}

func sendPut(ctx context.Context, s *session, body string) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, "/", strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	resp, err := s.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func assertPutStatus(t *testing.T, s *session, body string, expected int) {
	t.Helper()
	if status, err := sendPut(t.Context(), s, body); status != expected || err != nil {
		t.Errorf("%s: got %d, %v, expected %d", body, status, err, expected)
	}
}

func TestSession_RenewsTokenBeforeExpiry(t *testing.T) {
	for lifetime, expected := range map[time.Duration][]string{
		0:         {"1:a", "1:b", "1:c"},
		time.Hour: {"1:a", "1:b", "2:c"},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &fakeAuthServer{lifetime: lifetime}
			s := server.newSession(JWT{Token: "jwt"})
			for _, body := range []string{"a", "b", "c"} {
				assertPutStatus(t, s, body, http.StatusOK)
				time.Sleep(25 * time.Minute)
			}
			if !slices.Equal(server.requests, expected) {
				t.Errorf("lifetime %s: got requests %q, expected %q", lifetime, server.requests, expected)
			}
		})
	}
}

func TestSession_ResendsRejectedRequestOnce(t *testing.T) {
	server := &fakeAuthServer{}
	s := server.newSession(JWT{Token: "jwt"})
	assertPutStatus(t, s, "first", http.StatusOK)
	server.rejectedTokens = []string{"1"}
	assertPutStatus(t, s, "revoked", http.StatusOK)
	server.rejectedTokens = []string{"2", "3", "4"}
	assertPutStatus(t, s, "denied", http.StatusForbidden)
	assertPutStatus(t, server.newSession(JWT{Token: "jwt"}), "fresh", http.StatusForbidden)

	expected := []string{"1:first", "1:revoked", "2:revoked", "2:denied", "3:denied", "4:fresh"}
	if !slices.Equal(server.requests, expected) {
		t.Errorf("got requests %q, expected %q", server.requests, expected)
	}
}

func TestSession_TokenExpiresDuringQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &fakeAuthServer{
			lifetime: time.Minute, responseDelay: 5 * time.Minute,
			rejectedTokens: []string{"1", "3", "4", "5"}, errorBody: "ACL not found",
		}
		s := server.newSession(JWT{Token: "jwt"})
		assertPutStatus(t, s, "a", http.StatusOK)
		assertPutStatus(t, s, "b", http.StatusForbidden)
		if expected := []string{"1:a", "2:a", "3:b", "4:b"}; !slices.Equal(server.requests, expected) {
			t.Errorf("got requests %q, expected %q", server.requests, expected)
		}
	})
}

func TestSession_WaitsForTokenReplication(t *testing.T) {
	for lag, expected := range map[time.Duration]int{time.Second: http.StatusOK, time.Minute: http.StatusForbidden} {
		synctest.Test(t, func(t *testing.T) {
			server := &fakeAuthServer{rejectedTokens: []string{"1"}, errorBody: "ACL not found", rejectUntil: time.Now().Add(lag)}
			assertPutStatus(t, server.newSession(JWT{Token: "jwt"}), "body", expected)
			if !slices.Equal(slices.Compact(server.requests), []string{"1:body"}) {
				t.Errorf("replication lag %s: got requests %q, expected only \"1:body\"", lag, server.requests)
			}
		})
	}
}

func TestSession_KeepsTokenOnMissingPermission(t *testing.T) {
	server := &fakeAuthServer{
		rejectedTokens: []string{"1"},
		errorBody:      "Permission denied: token with AccessorID 'a' lacks permission 'service:read'",
	}
	s := server.newSession(JWT{Token: "jwt"})
	assertPutStatus(t, s, "a", http.StatusForbidden)
	assertPutStatus(t, s, "b", http.StatusForbidden)
	if expected := []string{"1:a", "1:b"}; !slices.Equal(server.requests, expected) {
		t.Errorf("got requests %q, expected %q", server.requests, expected)
	}
}

func TestSession_ConcurrentRequestsShareLogin(t *testing.T) {
	server := &fakeAuthServer{}
	s := server.newSession(JWT{Token: "jwt"})
	for loginCount := 1; loginCount <= 2; loginCount++ {
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { assertPutStatus(t, s, "", http.StatusOK) })
		}
		if wg.Wait(); len(server.jwts) != loginCount {
			t.Errorf("got %d logins, expected %d", len(server.jwts), loginCount)
		}
		server.rejectedTokens = []string{"1"}
	}
}

func TestSession_JWTSources(t *testing.T) {
	t.Setenv(DefaultJWTEnv, "default\n")
	t.Setenv("TAGGED", "tagged")
	t.Setenv("EMPTY", "")
	for expected, jwt := range map[string]JWT{"default": {}, "tagged": {TokenEnv: "TAGGED"}, "given": {Token: " given\r\n"}} {
		server := &fakeAuthServer{}
		if assertPutStatus(t, server.newSession(jwt), "", http.StatusOK); !slices.Equal(server.jwts, []string{expected}) {
			t.Errorf("got JWTs %q, expected %q", server.jwts, expected)
		}
	}
	_, err := sendPut(t.Context(), new(fakeAuthServer).newSession(JWT{TokenEnv: "EMPTY"}), "")
	if !errors.Is(err, ErrLogin) || !strings.Contains(err.Error(), "EMPTY") {
		t.Errorf("empty environment variable: got %v, expected ErrLogin with the variable's name", err)
	}
}

func TestSession_LoginErrors(t *testing.T) {
	server := &fakeAuthServer{loginErr: consulapi.StatusError{Code: http.StatusNotFound, Body: "no method accepts head.claims.signature"}}
	s := server.newSession(JWT{AuthMethod: "cloud", Token: "head.claims.signature"})
	_, err := sendPut(t.Context(), s, "")
	if !errors.Is(err, ErrLogin) || StatusCode(err) != 0 || IsTransient(err) {
		t.Fatalf("got %v with status %d and IsTransient %t, expected ErrLogin with 0 and false", err, StatusCode(err), IsTransient(err))
	}
	if text := err.Error(); !strings.Contains(text, `"cloud"`) || !strings.Contains(text, "no method accepts <JWT>") {
		t.Errorf("got %q, expected the auth method and a redacted JWT", text)
	}

	server.loginErr = consulapi.StatusError{Code: http.StatusInternalServerError, Body: "No cluster leader"}
	if _, err := sendPut(t.Context(), s, ""); !IsTransient(err) || errors.Is(err, ErrLogin) {
		t.Errorf("login during a leader election: got %v, expected a transient error", err)
	}
	if len(server.requests) > 0 {
		t.Errorf("got requests %q, expected none without a token", server.requests)
	}
}
