package plugin

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// A relaySocket is the address of one kind of catalog provider. Traefik's providers for Nomad's namespaces share one.
type relaySocket struct {
	listener net.Listener
	relays   []*relay
}

// openRelays opens one for each catalog whose tags the pool serves.
func (p *Provider) openRelays(secrets string) error {
	if p.config.ConsulTags != "" && p.consul != nil {
		placeholder, err := generateSelfSigned()
		if err != nil {
			return err
		}
		path := filepath.Join(secrets, protocol.PlaceholderKeyPairFile)
		if err := replaceFile(path, []byte(placeholder.Chain+placeholder.Key)); err != nil {
			return err
		}
		r := &relay{provider: rules.ConsulProvider, prefix: p.config.ConsulTags, agent: p.consul, store: p.store}
		if err := p.openRelaySocket(secrets, rules.ConsulProvider, []*relay{r}); err != nil {
			return err
		}
	}
	if p.config.NomadTags == "" {
		return nil
	}
	relays := []*relay{}
	for _, namespace := range strings.Split(p.config.NomadNamespaces, ",") {
		r := &relay{
			provider: rules.FormatNomadProvider(namespace), namespace: namespace, prefix: p.config.NomadTags, agent: p.nomad, store: p.store,
		}
		if namespace != "" {
			r.agent = newNamespaceAgent(p.nomad, namespace)
		}
		relays = append(relays, r)
	}
	return p.openRelaySocket(secrets, rules.NomadProvider, relays)
}

func (p *Provider) openRelaySocket(secrets, name string, relays []*relay) error {
	directory, err := makeRelative(secrets)
	if err != nil {
		return err
	}
	path := filepath.Join(directory, protocol.SocketName(name))
	if err := removeFile(path); err != nil { // An earlier run of the task may have left it.
		return err
	}
	listener, err := listen(p.ctx, "unix", path)
	if err != nil {
		return err
	}
	p.relaySockets = append(p.relaySockets, &relaySocket{listener: listener, relays: relays})
	for _, r := range relays {
		p.relays = append(p.relays, r)
		p.store.inputs.relays[r.provider] = &relayProgress{}
	}
	return os.Chmod(path, 0o600)
}

// serveRelays is a function, because Yaegi binds a method value to the variable of a loop, and not to its current value.
func serveRelays(s *relaySocket) { serveHTTP(s.listener, s.serve) }

func (s *relaySocket) serve(w http.ResponseWriter, request *http.Request) {
	namespace := request.URL.Query().Get("namespace")
	for _, r := range s.relays {
		if r.namespace == "" || r.namespace == namespace {
			r.serve(w, request)
			return
		}
	}
	http.Error(w, "the namespace is not one of nomad_tags.namespaces", http.StatusForbidden)
}
