package plugin

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// maxConnections is the limit for one agent. Consul accepts 200 from one address, including Nomad's.
	maxConnections = 64

	blockingWait = time.Minute
	readTimeout  = 15 * time.Second
	stopTimeout  = time.Second

	// The minimum time between the starts of two blocking queries, if the index has risen and if it has not.
	changedInterval   = 100 * time.Millisecond
	unchangedInterval = time.Second

	initialBackoff = 125 * time.Millisecond
	maxBackoff     = 2 * time.Second
)

// errReadAgain makes [agent.poll] repeat a read at once, without blocking.
var errReadAgain = errors.New("the response is outdated")

// An agent is a client of the node's Consul or Nomad, which have the same blocking queries.
type agent struct {
	// name is "Consul" or "Nomad", as in the names of its headers.
	name             string
	address, baseURL string
	parameters       string
	getToken         func() string
	client           *http.Client
	log              *limitedLog
}

type response struct {
	status int
	header http.Header
	index  uint64
	body   []byte
}

// A query is a blocking query. If they are 0, wait is blockingWait and minInterval is changedInterval.
type query struct {
	subject, path     string
	wait, minInterval time.Duration
}

// newClient returns a client that sends every request to address, regardless of its URL.
func newClient(network, address string, tlsConfig *tls.Config) *http.Client {
	dialer := &net.Dialer{Timeout: 5 * time.Second}
	return &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, address)
		},
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: readTimeout, DisableCompression: true,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: 10 * time.Second,
	}}
}

// sendRequest returns an error for any status but 200. The response then still has the status.
func sendRequest(client *http.Client, request *http.Request) (response, error) {
	raw, err := client.Do(request)
	if err != nil {
		return response{}, err
	}
	defer raw.Body.Close()
	body, err := io.ReadAll(raw.Body)
	if err == nil && raw.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %.200s", raw.Status, strings.TrimSpace(string(body)))
	}
	return response{status: raw.StatusCode, header: raw.Header, body: body}, err
}

// get reads path. Unless index is 0, the agent blocks until its index is higher, for at most wait.
func (a *agent) get(parent context.Context, path string, index uint64, wait time.Duration) (response, error) {
	target := a.baseURL + path + "?" + a.parameters
	if strings.Contains(path, "?") {
		target = a.baseURL + path + "&" + a.parameters
	}
	timeout := readTimeout
	if index > 0 {
		target += "&wait=" + wait.String() + "&index=" + strconv.FormatUint(index, 10)
		timeout += wait
	}
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return response{}, err
	}
	if token := a.getToken(); token != "" {
		request.Header.Set("X-"+a.name+"-Token", token)
	}
	result, err := sendRequest(a.client, request)
	if err != nil {
		return result, err
	}
	newIndex, err := strconv.ParseUint(result.header.Get("X-"+a.name+"-Index"), 10, 64)
	if err != nil {
		return result, errors.New("the response has no index")
	}
	result.index = newIndex
	return result, nil
}

// decodeList rejects null, which would otherwise decode as an empty list.
func decodeList(body []byte, target any) error {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		return errors.New("the response is not a list")
	}
	return json.Unmarshal(body, target)
}

// watch is [agent.poll] for a handler of successful responses only.
func (a *agent) watch(ctx context.Context, store *inputStore, q *query, handle func(result response) error) {
	a.poll(ctx, store, q, func(result response, err error) error {
		if err != nil {
			return err
		}
		return handle(result)
	})
}

// poll passes each result of q to handle until ctx ends, and stores the error that it returns. It retries forever, and limits
// its rate whatever the agent responds.
func (a *agent) poll(ctx context.Context, store *inputStore, q *query, handle func(result response, err error) error) {
	if q.wait == 0 {
		q.wait = blockingWait
	}
	if q.minInterval == 0 {
		q.minInterval = changedInterval
	}
	var index uint64
	backoff := initialBackoff
	for ctx.Err() == nil {
		startedAt := time.Now()
		result, readErr := a.get(ctx, q.path, index, q.wait)
		if ctx.Err() != nil {
			return
		}
		err := callWithRecover(func() error { return handle(result, readErr) })
		interval := q.minInterval
		if err == nil && result.index <= index {
			interval = unchangedInterval
		}
		index = 0
		if err == nil {
			index = result.index
			if backoff != initialBackoff {
				store.setReadError(ctx, q.subject, "")
			}
			backoff = initialBackoff
		} else if !errors.Is(err, errReadAgain) {
			a.reportError(ctx, store, q.subject, err)
			time.Sleep(addJitter(backoff))
			backoff = increaseBackoff(backoff)
			continue
		}
		time.Sleep(interval - time.Since(startedAt))
	}
}

func increaseBackoff(backoff time.Duration) time.Duration {
	if backoff < maxBackoff {
		return 2 * backoff
	}
	return backoff
}

// addJitter returns 0.5 to 1.5 times delay, so that queries which failed together are not retried together.
func addJitter(delay time.Duration) time.Duration {
	return delay/2 + delay*time.Duration(time.Now().UnixMicro()%100)/100
}

// reportError stores and logs the error of a read. In an outage every read fails, so the log is rate-limited.
func (a *agent) reportError(ctx context.Context, store *inputStore, subject string, err error) {
	if ctx.Err() == nil {
		store.setReadError(ctx, subject, a.name+": "+err.Error())
		a.log.logError(fmt.Errorf("cannot read %s from %s, so the last known value stays in effect: %w", subject, a.name, err))
	}
}

// isAvailable reports whether the agent and its servers respond. They deny the token of an allocation that has ended.
func (a *agent) isAvailable(path string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	result, err := a.get(ctx, path, 0, 0)
	return err == nil || result.status == http.StatusForbidden
}
