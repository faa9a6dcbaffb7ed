package traefik

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// The values of the attribute discovery, which selects the registry in which a direct pool looks up a destination.
const (
	Mesh          = protocol.Mesh
	ConsulCatalog = protocol.Consul
	NomadRegistry = protocol.Nomad
)

// A Backend configures how a direct pool discovers a route's instances and connects to them. The zero value is a
// destination in the mesh, which a sidecar pool also supports. The pool state stores it as JSON, with the attribute
// names of ingress_service as keys.
type Backend struct {
	// Discovery is empty for [Mesh].
	Discovery string `json:"discovery,omitempty"`
	// Tag, if set, selects only the instances with this tag.
	Tag string `json:"destination_tag,omitempty"`
	// Port, if set, replaces the registered port of instances outside the mesh.
	Port int `json:"destination_port,omitempty"`
	// ProxyProtocol is the version of the PROXY protocol that a TCP route sends to its instances, or 0.
	ProxyProtocol int `json:"send_proxy_protocol,omitempty"`
	// Addresses are host:port pairs. Addresses and Split are alternatives to a destination.
	Addresses []string `json:"destination_addresses,omitempty"`
	Split     []Share  `json:"split,omitempty"`
	// TLS is set for instances outside the mesh that terminate TLS themselves.
	TLS             *BackendTLS `json:"destination_tls,omitempty"`
	HealthCheckPath string      `json:"health_check_path,omitempty"`
	StickyCookie    string      `json:"sticky_cookie,omitempty"`
}

// A Share is one destination of a split.
type Share struct {
	Destination string `json:"destination"`
	Tag         string `json:"tag,omitempty"`
	Weight      int    `json:"weight"`
}

// BackendTLS configures the verification of an instance's certificate. An empty CA selects the system's root
// certificates.
type BackendTLS struct {
	CA         string `json:"ca_pem,omitempty"`
	ServerName string `json:"server_name,omitempty"`
	Insecure   bool   `json:"insecure,omitempty"`
}

// Normalize returns b in normal form, so that equivalent settings compare equal.
func (b Backend) Normalize() Backend {
	if b.Discovery == Mesh {
		b.Discovery = ""
	}
	if len(b.Split) == 0 {
		b.Split = nil
	}
	b.Addresses = sets.Sorted(mapStrings(b.Addresses, strings.ToLower))
	return b
}

// ListSetAttributes returns the sorted names of the attributes that b sets. Each of them requires a direct pool.
func (b Backend) ListSetAttributes() (names []string) {
	b = b.Normalize()
	for name, set := range map[string]bool{
		"discovery": b.Discovery != "", "destination_tag": b.Tag != "", "destination_addresses": b.Addresses != nil,
		"split": b.Split != nil, "destination_tls": b.TLS != nil, "destination_port": b.Port != 0, "send_proxy_protocol": b.ProxyProtocol != 0,
		"health_check_path": b.HealthCheckPath != "", "sticky_cookie": b.StickyCookie != "",
	} {
		if set {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ReplacesDestination reports whether b has fixed addresses or a split, which replace the route's destination.
func (b Backend) ReplacesDestination() bool { return len(b.Addresses) > 0 || len(b.Split) > 0 }

// ListShares returns the services that the plugin must look up for a route to destination. It returns nil for fixed
// addresses.
func (b Backend) ListShares(destination string) (shares []protocol.Share) {
	discovery := cmp.Or(b.Discovery, Mesh)
	for _, s := range b.Split {
		shares = append(shares, protocol.Share{Discovery: discovery, Name: s.Destination, Tag: s.Tag, Weight: s.Weight})
	}
	if destination != "" && !b.ReplacesDestination() {
		shares = append(shares, protocol.Share{Discovery: discovery, Name: destination, Tag: b.Tag})
	}
	return shares
}

// ListShares is [Backend.ListShares] with the Nomad namespace and the port of each share.
func (r Route) ListShares() []protocol.Share {
	shares := r.Backend.ListShares(r.Destination.Name)
	for i := range shares {
		shares[i].Namespace, shares[i].Port = r.Destination.Namespace, r.Backend.Port
	}
	return shares
}

// ListLocalAddresses returns the loopback, link-local and unspecified addresses in b.Addresses, whose target differs on
// each node.
func (b Backend) ListLocalAddresses() (local []string) {
	for _, address := range b.Addresses {
		host, _, _ := net.SplitHostPort(address) // host is empty for an invalid address.
		ip, _ := netip.ParseAddr(host)
		ip = ip.Unmap()
		host = NormalizeHost(host)
		if ip.IsLoopback() || ip.IsLinkLocalUnicast() || ip.IsUnspecified() ||
			host == "localhost" || strings.HasSuffix(host, ".localhost") {
			local = append(local, address)
		}
	}
	return local
}
