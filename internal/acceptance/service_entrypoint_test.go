package acceptance

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// sendHTTPRequest sends one request on a new connection, and returns the response body if the status is 200.
func sendHTTPRequest(ctx context.Context, dialer *net.Dialer, method, addr string, body io.Reader) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+addr, body)
	if err != nil {
		return "", err
	}
	client := &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("status %d", response.StatusCode)
	}
	return string(text), err
}

// uploadSlowly sends a request body over five seconds, and returns an error unless the backend echoes all of it.
func uploadSlowly(ctx context.Context, addr string) error {
	const chunkCount = 10
	body, sender := io.Pipe()
	go func() {
		for range chunkCount {
			time.Sleep(5 * time.Second / chunkCount)
			if _, err := sender.Write([]byte("x")); err != nil {
				return
			}
		}
		_ = sender.Close()
	}()
	got, err := sendHTTPRequest(ctx, new(net.Dialer), http.MethodPost, addr, body)
	if err == nil && got != strings.Repeat("x", chunkCount) {
		return fmt.Errorf("the backend received %q", got)
	}
	return err
}

func TestAccService_ReadTimeoutPerEntrypoint(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	uploads := s.AddHTTPBackend(fixture.UniqueName("uploads"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	node := s.Nodes()[0]
	limitedPort, otherPort := fixture.AllocatePort(), fixture.AllocatePort()
	const shared = "protocol = \"http\"\ngroup = \"shared\""
	formatConfig := func(timeout string) string {
		return s.formatService(uploads, limitedPort, shared, "read_timeout = "+strconv.Quote(timeout)) +
			s.formatService(uploads+"-neighbour", otherPort, shared, "destination = "+strconv.Quote(uploads))
	}

	w := s.NewWorkspace().Write(formatConfig("2s"))
	w.Apply()
	var other errgroup.Group
	other.Go(func() error { return uploadSlowly(t.Context(), node.Address(otherPort)) })
	if uploadSlowly(t.Context(), node.Address(limitedPort)) == nil {
		t.Error("a five-second upload passed a read_timeout of 2s")
	}
	fixture.NoError(t, other.Wait())

	w.Write(formatConfig("10s")).Apply()
	fixture.NoError(t, uploadSlowly(t.Context(), node.Address(limitedPort)))
	w.RequireEmptyPlan()
}

func TestAccService_PortBoundToHostNetwork(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	node := s.Nodes()[0]
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	public, private := node.Address(port), net.JoinHostPort(node.PrivateHost, strconv.Itoa(port))
	expectOpenOnlyOn := func(open, closed string) {
		t.Helper()
		if got, err := testenv.ReadGreeting(t.Context(), open); got != db {
			t.Errorf("%s: got backend %q (%v), expected %q", open, got, err, db)
		}
		if _, err := testenv.ReadGreeting(t.Context(), closed); err == nil {
			t.Errorf("%s accepts connections, expected it to be closed", closed)
		}
	}

	w := s.NewWorkspace().Write(s.formatService(db, port, `host_network = "no-such-network"`))
	s.requireDiagnostic(w.TryRun("apply").Errors, "No node can run the change", "no-such-network")
	s.requireServices(nil)

	w.Write(s.formatService(db, port, "host_network = "+strconv.Quote(testenv.PrivateNetwork), `destination_datacenter = "dc1"`)).Apply()
	expectOpenOnlyOn(private, public)
	w.RequireEmptyPlan()

	w.Write(s.formatService(db, port)).Apply()
	expectOpenOnlyOn(public, private)
}
