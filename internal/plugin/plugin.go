// Package plugin is the provider plugin of a pool's Traefik. It watches the pool's Nomad variable, Consul and Nomad, and
// sends Traefik one configuration with routes, instances and certificates. [eventLoop] describes its structure. In an issuer's
// task it runs an [issuer] instead.
//
// Stock Traefik interprets this package with Yaegi, except for files.go. So it imports only the standard library of Go
// 1.21, and has no generics, min or max. It has no select, since Yaegi shares the cases of one among all the goroutines
// that run it. Yaegi also mishandles unnamed parameters and assignments of several values, and a struct with methods
// that is passed as any encodes as {}. Only the tests inside Traefik show that a change works.
package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"reflect"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// startTimeout bounds how long Traefik's start waits for the first routes.
const startTimeout = 5 * time.Second

// Config is the plugin's block in the static configuration. Traefik looks for the type in this package.
type Config = protocol.Config

// Provider implements Traefik's interface for provider plugins.
type Provider struct {
	ctx    context.Context
	cancel context.CancelFunc
	config Config

	store *inputStore
	// consul is nil in a pool with a sidecar.
	consul, nomad *agent
	loop          *eventLoop
	listener      net.Listener
	relays        []*relay
	relaySockets  []*relaySocket

	// issuer is set only in an issuer's task, which has none of the fields of a pool above.
	issuer *issuer
}

// CreateConfig returns the value into which Traefik decodes the static configuration.
func CreateConfig() *Config { return &Config{} }

// New creates the plugin from config and the task's environment, and restores what an earlier run has saved.
func New(_ context.Context, config *Config, name string) (*Provider, error) {
	ignoreBrokenPipe()
	local := os.Getenv("NOMAD_TASK_DIR")
	secrets := os.Getenv("NOMAD_SECRETS_DIR")
	if local == "" || secrets == "" {
		return nil, errors.New("NOMAD_TASK_DIR and NOMAD_SECRETS_DIR must be set, as they are in a Nomad task")
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Provider{ctx: ctx, cancel: cancel, config: *config}
	var err error
	if config.Issuer.Settings != "" {
		p.issuer, err = newIssuer(ctx, config, newStorage(local, secrets))
	} else {
		err = p.open(name, newStorage(local, secrets))
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return p, nil
}

// ignoreBrokenPipe keeps Traefik running when Nomad closes its log pipes, as it does on a full disk. Yaegi has no package
// syscall, so SIGPIPE is converted from its number.
func ignoreBrokenPipe() {
	if brokenPipe, ok := reflect.ValueOf(13).Convert(reflect.TypeOf(os.Interrupt)).Interface().(os.Signal); ok {
		signal.Ignore(brokenPipe)
	}
}

func (p *Provider) open(name string, files *storage) error {
	nomad, err := newNomad(files.secrets, p.config.Namespace)
	if err != nil {
		return fmt.Errorf("cannot resolve the path of Nomad's socket: %w", err)
	}
	p.nomad = nomad
	if p.config.Service != "" {
		consul, err := newConsul(files.secrets)
		if err != nil {
			return fmt.Errorf("cannot create the Consul client: %w", err)
		}
		p.consul = consul
	}
	api, err := newTraefikAPI(p.config.AdminAddress, name)
	if err != nil {
		return err
	}
	fallback, err := generateSelfSigned()
	if err != nil {
		return err
	}
	listener, err := listen(p.ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	p.listener = listener
	in := newInputs(&settings{
		config: p.config, localDirectory: files.local, listenerURL: "http://" + listener.Addr().String(),
		apiUser: api.formatUser(), fallbackCertificate: fallback,
	})
	files.restore(in)
	p.store = &inputStore{inputs: in, changed: newWakeup()}
	if err := p.openRelays(files.secrets); err != nil {
		return fmt.Errorf("cannot open the sockets for Traefik's catalog providers: %w", err)
	}
	p.loop = newEventLoop(p, files, api)
	// The file must exist before Traefik's file provider starts.
	if err := p.loop.parser.parse(externalRequest{routes: noRoutes, file: in.dynamic.file}, map[string]serviceList{}); err != nil {
		return fmt.Errorf("cannot write the file of the dynamic_config: %w", err)
	}
	return nil
}

// Init starts the event loop and the watches, and waits for the first routes, which shortens the time in which Traefik
// responds with 404.
func (p *Provider) Init() error {
	if p.issuer != nil {
		go p.issuer.run()
		return nil
	}
	logError(callWithRecover(p.loop.step)) // Accepts the saved routes before the variable can replace them.
	go watchVariable(p.ctx, p.nomad, p.store, p.config.Variable)
	if p.consul != nil {
		go watchLeaf(p.ctx, p.consul, p.store, p.config.Service)
		go watchRoots(p.ctx, p.consul, p.store)
	}
	if p.config.Certificates != "" {
		go watchCertificates(p.ctx, p.nomad, p.store, p.config.Certificates)
	}
	for _, r := range p.relays {
		go watchServiceList(p.ctx, r)
	}
	go p.loop.run()
	time.AfterFunc(startTimeout, func() { p.loop.started.signal() })
	p.loop.started.wait()
	return nil
}

// Provide starts to send configurations to Traefik.
func (p *Provider) Provide(configurations chan<- json.Marshaler) error {
	if p.issuer != nil {
		return nil
	}
	go serveHTTP(p.listener, serveListener)
	for _, socket := range p.relaySockets {
		go serveRelays(socket)
	}
	go p.loop.sendConfigurations(configurations)
	return nil
}

// Stop ends the watches. Nomad keeps the secrets directory of a stopped allocation, so Stop also deletes the keys. This
// may be a restart, so it keeps those whose agent is unavailable.
func (p *Provider) Stop() error {
	p.cancel()
	if p.issuer != nil {
		return p.issuer.stop()
	}
	logError(p.listener.Close())
	for _, socket := range p.relaySockets {
		logError(socket.listener.Close())
	}
	return callWithRecover(func() error {
		p.loop.stop()
		remaining := keys{}
		p.store.read(func(in *inputs) { remaining = in.keys })
		if p.consul != nil && p.consul.isAvailable(leafPath(p.config.Service)) {
			remaining.Leaf = leaf{}
		}
		if p.nomad.isAvailable(variableListPath(p.config.Certificates)) {
			remaining.Certificates = nil
		}
		return p.loop.files.write(p.loop.files.keysPath, encode(remaining))
	})
}
