package plugin

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	probeInterval = 3 * time.Second
	probeTimeout  = 2 * time.Second
)

// A probe is the health check of one instance. The plugin runs it, because Traefik treats every instance as healthy after
// each reload, and any change to any route causes one.
type probe struct {
	// key is constant while a result stays valid, so it survives a renewal of the pool's leaf certificate.
	key          string
	address, url string
	// transport is the JSON of the route's [transport]. It is empty without TLS.
	transport string
}

// getProbePath returns the path that the plugin requests from the instances of a share, or "". Yaegi's standard library has
// no HTTP/2 without TLS, so Traefik runs that health check.
func getProbePath(b protocol.Backend, s protocol.Share) string {
	if !bytes.Contains(b.LoadBalancer, []byte(`"healthCheck"`)) || isTCP(b) || (b.Scheme == "h2c" && s.Discovery != protocol.Mesh) {
		return ""
	}
	return decodeString(decodeFields(decodeFields(b.LoadBalancer)["healthCheck"])["path"])
}

// A prober runs each probe at an interval, and stores the results.
type prober struct {
	ctx   context.Context
	store *inputStore
	// running is protected by the store's mutex.
	running map[string]*runningProbe
}

type runningProbe struct {
	probe probe
	stop  context.CancelFunc
}

func newProber(ctx context.Context, store *inputStore) *prober {
	return &prober{ctx: ctx, store: store, running: map[string]*runningProbe{}}
}

// setProbes runs exactly these probes.
func (p *prober) setProbes(probes map[string]probe) {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	for key, running := range p.running {
		if _, isUsed := probes[key]; !isUsed {
			running.stop()
			delete(p.running, key)
			delete(p.store.inputs.probeErrors, key)
		}
	}
	for key, desired := range probes {
		if p.running[key] == nil {
			ctx, stop := context.WithCancel(p.ctx)
			running := &runningProbe{stop: stop}
			p.running[key] = running
			go p.run(ctx, running)
		}
		p.running[key].probe = desired
	}
}

// run reuses its connection to the instance until the transport changes.
func (p *prober) run(ctx context.Context, running *runningProbe) {
	var client *http.Transport
	clientSettings := ""
	for ctx.Err() == nil {
		p.store.mu.Lock()
		current := running.probe
		p.store.mu.Unlock()
		err := callWithRecover(func() error {
			if client == nil || current.transport != clientSettings {
				created, err := newProbeTransport(current.transport)
				if err != nil {
					return err
				}
				client = created
				clientSettings = current.transport
			}
			return checkHealth(ctx, client, current.url)
		})
		if p.storeResult(ctx, current.key, err) && err != nil {
			logError(fmt.Errorf("the instance at %s fails its health check, and gets no requests: %w", current.address, err))
		}
		time.Sleep(probeInterval)
	}
}

// storeResult reports whether the health has changed. It keeps the first of consecutive errors.
func (p *prober) storeResult(ctx context.Context, key string, err error) bool {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	in := p.store.inputs
	message := ""
	if err != nil {
		message = truncateError("its health check fails: " + err.Error())
	}
	previous, isComplete := in.probeErrors[key]
	if ctx.Err() != nil || (isComplete && (previous == "") == (message == "")) {
		return false
	}
	in.probeErrors[key] = message
	in.backendsVersion++
	p.store.changed.signal()
	return true
}

// checkHealth does not follow a redirect, which may point to another site. A redirect status counts as healthy.
func checkHealth(parent context.Context, client *http.Transport, target string) error {
	ctx, cancel := context.WithTimeout(parent, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return err
	}
	result, err := client.RoundTrip(request)
	if err != nil {
		return err
	}
	defer result.Body.Close()
	_, _ = io.CopyN(io.Discard, result.Body, 1<<16) // Allows reuse of the connection.
	if result.StatusCode < http.StatusOK || result.StatusCode >= http.StatusBadRequest {
		return errors.New("the status is " + result.Status)
	}
	return nil
}

// newProbeTransport connects to an instance as Traefik does with the same serversTransport. Its idle connections time out.
func newProbeTransport(transportText string) (*http.Transport, error) {
	t := transport{}
	if transportText != "" {
		if err := json.Unmarshal([]byte(transportText), &t); err != nil {
			return nil, err
		}
	}
	tlsConfig := &tls.Config{ServerName: t.ServerName, InsecureSkipVerify: t.SkipHostName}
	if len(t.Roots) > 0 {
		tlsConfig.RootCAs = x509.NewCertPool()
		tlsConfig.RootCAs.AppendCertsFromPEM([]byte(strings.Join(t.Roots, "\n")))
	}
	for _, stored := range t.Certificates {
		pair, err := tls.X509KeyPair([]byte(stored.Chain), []byte(stored.Key))
		if err != nil {
			return nil, err
		}
		tlsConfig.Certificates = append(tlsConfig.Certificates, pair)
	}
	if t.Peer != "" {
		tlsConfig.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyPeer(state.PeerCertificates, tlsConfig.RootCAs, t.Peer)
		}
	}
	return &http.Transport{
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: probeTimeout, ForceAttemptHTTP2: !t.DisableHTTP2,
		IdleConnTimeout: 2 * probeInterval,
	}, nil
}

func verifyPeer(chain []*x509.Certificate, roots *x509.CertPool, id string) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return err
	}
	for _, uri := range chain[0].URIs {
		if strings.EqualFold(uri.String(), id) {
			return nil
		}
	}
	return errors.New("its certificate is not that of " + id)
}
