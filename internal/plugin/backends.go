package plugin

import (
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const httpTimeouts = `{"dialTimeout":"` + protocol.HTTPDialTimeout + `","idleConnTimeout":"` + protocol.HTTPIdleTimeout + `"}`

type server struct {
	URL     string `json:"url,omitempty"`
	Address string `json:"address,omitempty"`
	TLS     bool   `json:"tls,omitempty"`
}

type weighted struct {
	Services    []weight        `json:"services"`
	Sticky      json.RawMessage `json:"sticky,omitempty"`
	HealthCheck json.RawMessage `json:"healthCheck,omitempty"`
}

type weight struct {
	Name   string `json:"name"`
	Weight int    `json:"weight"`
}

// A transport is a serversTransport. HTTP has the TLS settings at the top level, and TCP in the field TLS.
type transport struct {
	IdleConnections int             `json:"maxIdleConnsPerHost,omitempty"`
	Timeouts        json.RawMessage `json:"forwardingTimeouts,omitempty"`
	DisableHTTP2    bool            `json:"disableHTTP2,omitempty"`

	DialTimeout      string          `json:"dialTimeout,omitempty"`
	TerminationDelay string          `json:"terminationDelay,omitempty"`
	TLS              json.RawMessage `json:"tls,omitempty"`

	ServerName string `json:"serverName,omitempty"`
	// SkipHostName leaves all verification to Peer, which checks the chain against Roots and then the SPIFFE ID.
	SkipHostName bool      `json:"insecureSkipVerify,omitempty"`
	Peer         string    `json:"peerCertURI,omitempty"`
	Roots        []string  `json:"rootCAs,omitempty"`
	Certificates []keyPair `json:"certificates,omitempty"`
}

// renderTCPTransport returns a TCP serversTransport with the default timeouts. tlsSettings has its TLS settings, and may be nil.
func renderTCPTransport(tlsSettings json.RawMessage) json.RawMessage {
	return encode(transport{DialTimeout: protocol.TCPDialTimeout, TerminationDelay: protocol.TCPTerminationDelay, TLS: tlsSettings})
}

func isTCP(b protocol.Backend) bool { return b.Scheme == protocol.TCP || b.Scheme == protocol.TLS }

// A backendRenderer accumulates the result for one backend.
type backendRenderer struct {
	backend protocol.Backend
	routes  *routeSet
	in      *inputs
	result  *resolvedBackend
}

func renderBackend(backend protocol.Backend, routes *routeSet, in *inputs) *resolvedBackend {
	result := &resolvedBackend{isTCP: isTCP(backend), services: map[string]json.RawMessage{}, transports: map[string]json.RawMessage{}}
	result.isUDP = backend.Scheme == protocol.UDP
	b := &backendRenderer{backend: backend, routes: routes, in: in, result: result}
	if len(backend.Shares) > 1 {
		b.addSplit()
	} else {
		share := protocol.Share{}
		if len(backend.Shares) == 1 {
			share = backend.Shares[0]
		}
		service, _ := b.renderShare(share)
		result.services[backend.Service] = service
	}
	result.fingerprint = digest(string(encode(result.services)) + string(encode(result.transports)))[:16]
	return result
}

// addSplit omits a share without servers, since Traefik would still send it requests.
func (b *backendRenderer) addSplit() {
	backend := b.backend
	split := weighted{}
	for _, share := range backend.Shares {
		if service, serverCount := b.renderShare(share); share.Weight > 0 && serverCount > 0 {
			// A sticky cookie has this name as its value, so it depends on neither the node nor the other shares.
			name := backend.Service + "_" + digest(formatShareKey(share))[:8]
			b.result.services[name] = service
			split.Services = append(split.Services, weight{Name: name, Weight: share.Weight})
		}
	}
	if len(split.Services) == 0 {
		b.result.services[backend.Service] = json.RawMessage(`{"loadBalancer":{"servers":[]}}`)
		return
	}
	fields := decodeFields(backend.LoadBalancer)
	if sticky, ok := fields["sticky"]; ok {
		split.Sticky = renderShareCookie(sticky)
	}
	if _, ok := fields["healthCheck"]; ok && getProbePath(backend, backend.Shares[0]) == "" {
		split.HealthCheck = json.RawMessage("{}")
	}
	b.result.services[backend.Service] = encodeObject("weighted", encode(split))
}

// renderShareCookie returns the cookie that selects the share, with the options of the one that selects the instance.
func renderShareCookie(sticky json.RawMessage) json.RawMessage {
	cookie := decodeFields(decodeFields(sticky)["cookie"])
	name := ""
	if json.Unmarshal(cookie["name"], &name) == nil {
		cookie["name"] = encode(name + "_share")
	}
	return encodeObject("cookie", encode(cookie))
}

// listInstances returns a copy of the instances of share, and sets the backend's error if they are unknown.
func (b *backendRenderer) listInstances(share protocol.Share) []protocol.InstanceStatus {
	instances := []protocol.InstanceStatus{}
	if port := b.backend.UpstreamPort; port != 0 {
		if !b.in.listeningPorts[port] {
			b.result.status.Error = fmt.Sprintf("the sidecar does not listen on its upstream port %d", port)
		}
		return appendInstance(instances, "127.0.0.1", port, "")
	}
	for _, address := range b.backend.Addresses {
		instances = append(instances, protocol.InstanceStatus{Address: address})
	}
	if share.Discovery == "" {
		return instances
	}
	key := formatShareKey(share)
	if d := b.in.destinations[key]; d != nil {
		return append(instances, d.Instances...)
	}
	b.result.status.Error = formatUnreadError("the instances of "+share.Name, key, b.in)
	return instances
}

// renderShare returns the service of share and its number of servers. It adds the share's status, probes and transport.
func (b *backendRenderer) renderShare(share protocol.Share) (json.RawMessage, int) {
	fields := decodeFields(b.backend.LoadBalancer)
	instances := b.listInstances(share)
	scheme := b.backend.Scheme
	transportName := decodeString(fields["serversTransport"])
	transportText := string(b.routes.traefik.HTTP.Transports[transportName])
	peer := digest(transportText)
	isMesh := share.Discovery == protocol.Mesh
	if unread := listUnreadMeshSubjects(b.in.keys); isMesh && len(unread) > 0 {
		b.result.status.Error = formatUnreadError(unread[0], unread[0], b.in)
		instances = nil
	} else if isMesh {
		scheme = "https"
		transportName = b.addMeshTransport(share.Name)
		transportText = string(b.result.transports[transportName])
		peer = transportName
	}
	if path := getProbePath(b.backend, share); path != "" {
		delete(fields, "healthCheck")
		for index, instance := range instances {
			if instance.Error == "" {
				target := scheme + "://" + instance.Address + path
				p := probe{key: target + " " + peer, address: instance.Address, url: target, transport: transportText}
				b.result.probes = append(b.result.probes, p)
				instances[index] = protocol.InstanceStatus{Address: instance.Address, Error: getProbeError(p, b.in)}
			}
		}
	}
	for _, instance := range instances {
		message := instance.Error
		if message == "" && share.Weight == 0 && len(b.backend.Shares) > 1 {
			message = "its share of the split has the weight 0"
		}
		b.result.status.Instances = append(b.result.status.Instances, protocol.InstanceStatus{Address: instance.Address, Error: message})
	}

	servers := []server{}
	for _, address := range listHealthyAddresses(instances) {
		if b.result.isTCP || b.result.isUDP {
			servers = append(servers, server{Address: address, TLS: isMesh || scheme == protocol.TLS})
		} else {
			servers = append(servers, server{URL: scheme + "://" + address})
		}
	}
	if transportName == "" {
		transportName = plainTransport
	}
	fields["servers"] = encode(servers)
	if !b.result.isUDP {
		fields["serversTransport"] = encode(transportName)
	}
	serverCount := len(servers) // Yaegi would store the result of len in the first return value.
	return encodeObject("loadBalancer", encode(fields)), serverCount
}

// addMeshTransport adds a transport that accepts only the certificate of service, and returns its name.
func (b *backendRenderer) addMeshTransport(service string) string {
	name := "ingress_mesh_" + b.backend.Scheme + "_" + url.QueryEscape(service)
	k := b.in.keys
	id := spiffeIDPattern.FindStringSubmatch(k.Leaf.ServiceURI)
	t := transport{
		// A terminating gateway selects its service by the server name.
		ServerName:   service + "." + id[3] + "." + id[4] + ".internal." + id[2],
		SkipHostName: true, Peer: id[1] + url.PathEscape(service), Roots: k.Roots,
		Certificates: []keyPair{{Chain: k.Leaf.CertPEM, Key: k.Leaf.PrivateKeyPEM}},
	}
	if b.result.isTCP {
		b.result.transports[name] = renderTCPTransport(encode(t))
		return name
	}
	t.IdleConnections = protocol.MaxIdleConnections
	t.Timeouts = json.RawMessage(httpTimeouts)
	// A proxy may offer HTTP/2 and forward the bytes to a backend that does not support it.
	t.DisableHTTP2 = b.backend.Scheme != "h2c"
	b.result.transports[name] = encode(t)
	return name
}
