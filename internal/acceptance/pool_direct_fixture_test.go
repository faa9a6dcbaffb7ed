package acceptance

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// loadClientCount is the maximum number of concurrent requests in runUnderLoad.
const loadClientCount = 4

// A loadResult summarizes the requests of one runUnderLoad call.
type loadResult struct {
	requestCount int
	failures     []string
	// maxLatency is the highest latency of a successful request.
	maxLatency time.Duration
}

// runUnderLoad sends requests for host to the first node from 500 ms before step until 1 s after it. It fails the test
// if more than maxFailures requests fail.
func (s webJob) runUnderLoad(description, host string, maxFailures int, step func()) {
	s.t.Helper()
	var result loadResult
	ctx, stop := context.WithTimeout(s.t.Context(), 5*time.Minute)
	var mu sync.Mutex
	var clients sync.WaitGroup
	for range loadClientCount {
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				startTime := time.Now()
				reply := s.getOverHTTP(s.Nodes()[0], host, nil)
				mu.Lock()
				if result.requestCount++; reply.status == http.StatusOK && reply.err == nil {
					result.maxLatency = max(result.maxLatency, time.Since(startTime))
				} else {
					result.failures = append(result.failures, reply.String())
				}
				mu.Unlock()
			}
		})
	}
	func() {
		defer clients.Wait()
		defer stop()
		time.Sleep(500 * time.Millisecond)
		step()
		time.Sleep(time.Second)
	}()
	s.t.Logf("While %s, %d of %d requests failed, and the maximum latency of the others was %s.", description, len(result.failures),
		result.requestCount, result.maxLatency)
	if len(result.failures) > maxFailures {
		s.t.Errorf("while %s, more than %d requests failed: %.1000q", description, maxFailures, strings.Join(result.failures, "; "))
	}
}

// getOverHTTP sends a GET request for host to the pool's HTTP port on node.
func (s webJob) getOverHTTP(node *testenv.Node, host string, header http.Header) webResponse {
	ctx, cancel := context.WithTimeout(s.t.Context(), 15*time.Second)
	defer cancel()
	return webClient{addr: node.Address(s.http), header: header}.get(ctx, "http://"+host+"/")
}

// formatHTTPService returns the block of a service with tls = "none" and the host <name>.test.
func (s webJob) formatHTTPService(name string, attributes ...string) string {
	return s.formatWebService(name, name+".test", append(attributes, `tls = "none"`)...)
}

// runWithTraefikPID runs script on the first node with $1 set to the PID of the allocation's Traefik. It works without
// a Nomad server.
func (s *testJob) runWithTraefikPID(allocation, script string) string {
	s.t.Helper()
	const find = `for p in /proc/[0-9]*; do
		case $(readlink "$p/cwd" || true):$(readlink "$p/exe" || true) in */$1:*/traefik) set -- "${p#/proc/}"; break ;; esac
	done
	[ -d "/proc/$1" ]
	`
	out, err := s.Nodes()[0].RunShell(s.t.Context(), find+script, allocation+"/"+pool.TraefikTask)
	fixture.NoError(s.t, err)
	return strings.TrimSpace(out)
}

// countConsulConnections returns the number of established connections from the allocation's Traefik to Consul.
func (s *testJob) countConsulConnections(allocation string) int {
	s.t.Helper()
	count, err := strconv.Atoi(s.runWithTraefikPID(allocation, `ss -Htnp state established dport = :8500 | grep "pid=$1," | wc -l`))
	fixture.NoError(s.t, err)
	return count
}

// readMetric reads the named gauge from the allocation's admin port.
func (s *testJob) readMetric(a *nomad.Allocation, name string) int {
	s.t.Helper()
	port := a.AllocatedResources.Shared.Networks[0].DynamicPorts[0].Value
	found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(s.fetchPage(port, "/metrics"))
	if found == nil {
		s.t.Fatalf("Traefik has no metric %s", name)
	}
	value, err := strconv.ParseFloat(found[1], 64)
	fixture.NoError(s.t, err)
	return int(value)
}

// fetchPage returns the response body for path at port on the first node, and stops the test unless the status is 200.
func (s *testJob) fetchPage(port int, path string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, fmt.Sprint("http://", s.Nodes()[0].Address(port), path), nil)
	fixture.NoError(s.t, err)
	response, err := http.DefaultClient.Do(request)
	fixture.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if fixture.NoError(s.t, err); response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: got status %s, expected 200", path, response.Status)
	}
	return string(body)
}
