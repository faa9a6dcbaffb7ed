package testenv

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

// TLS holds the file paths that a client requires for mutual TLS with Nomad and Consul. The server certificate is valid
// for the server addresses, localhost, server.global.nomad and server.dc1.consul.
type TLS struct {
	CAFile, CertFile, KeyFile string
}

// Security holds the credentials of a secure cluster. The Consul agents on the nodes enforce ACLs, but serve plain HTTP
// for compatibility with the built-in proxy.
type Security struct {
	TLS
	NomadToken, ConsulToken string // Management tokens.
}

func newSecurity(ctx context.Context, nomadPath, dir string, servers []address) (s Security, err error) {
	var addressFlags strings.Builder
	for _, addr := range servers {
		addressFlags.WriteString(" -additional-ipaddress " + addr.host)
	}
	err = runScript(ctx, `
		cd "$2"
		"$1" tls ca create
		"$1" tls cert create -server -additional-dnsname server.dc1.consul $3
		"$1" tls cert create -client
		"$1" tls cert create -cli`, nomadPath, dir, addressFlags.String())
	if err != nil {
		return s, err
	}
	s.CAFile = filepath.Join(dir, "nomad-agent-ca.pem")
	s.CertFile, s.KeyFile = s.keyPairPaths("cli")
	s.NomadToken, s.ConsulToken = uuid.NewString(), uuid.NewString()
	return s, nil
}

func (t TLS) isEnabled() bool { return t.CAFile != "" }

func (t TLS) scheme() string {
	if t.isEnabled() {
		return "https"
	}
	return "http"
}

func (t TLS) consulTLSConfig() *consul.TLSConfig {
	return &consul.TLSConfig{CAFile: t.CAFile, CertFile: t.CertFile, KeyFile: t.KeyFile}
}

// keyPairPaths returns the certificate and key paths for role, which is "server", "client" or "cli".
func (t TLS) keyPairPaths(role string) (cert, key string) {
	base := filepath.Join(filepath.Dir(t.CAFile), "global-"+role+"-nomad")
	return base + ".pem", base + "-key.pem"
}

// certificateConfig returns the ca_file, cert_file and key_file attributes for role, in HCL valid for Nomad and Consul.
func (t TLS) certificateConfig(role string) string {
	cert, key := t.keyPairPaths(role)
	return fmt.Sprintf("ca_file = %q, cert_file = %q, key_file = %q", t.CAFile, cert, key)
}

// consulConfig returns the HCL that serves a Consul agent's API with mutual TLS on port, or "" if TLS is disabled.
func (t TLS) consulConfig(port int) string {
	if !t.isEnabled() {
		return ""
	}
	return fmt.Sprintf("ports { http = -1, https = %d }\ntls { https { verify_incoming = true, %s } }\n",
		port, t.certificateConfig("server"))
}

func (s Security) consulACLConfig() string {
	if !s.isEnabled() {
		return ""
	}
	return fmt.Sprintf(`
		primary_datacenter = "dc1"
		acl { enabled = true, default_policy = "deny", tokens { initial_management = %q, agent = %[1]q } }
		`, s.ConsulToken)
}

func (s Security) nomadConfig(role string) string {
	if !s.isEnabled() {
		return ""
	}
	return fmt.Sprintf(`
		acl { enabled = true }
		tls { http = true, rpc = true, verify_server_hostname = true, verify_https_client = true, %s }
		`, s.certificateConfig(role))
}

// nomadConsulConfig returns the consul block that connects a Nomad agent to agent, which may be nil.
func (s Security) nomadConsulConfig(agent *Consul) string {
	if agent == nil { // Nothing listens on port 1, whereas the default address could be that of another agent on the host.
		return `consul { address = "127.0.0.1:1", auto_advertise = false, server_auto_join = false, client_auto_join = false }` + "\n"
	}
	block := fmt.Sprintf(`
		address = %q, grpc_address = %q
		auto_advertise = false, server_auto_join = false, client_auto_join = false
		`, joinHostPort(agent.Host, agent.Ports.HTTP), joinHostPort(agent.Host, agent.Ports.GRPC))
	if s.isEnabled() {
		block += fmt.Sprintf("token = %q\nservice_identity { aud = [%q], ttl = \"1h\" }\n", s.ConsulToken, consulAudience)
	}
	if agent.Options.tls.isEnabled() {
		block += "ssl = true, " + s.certificateConfig("cli")
	}
	return "consul {" + block + "}\n"
}

const consulAudience = "consul.io"

// enableWorkloadIdentity configures Consul to authenticate each service of a job by its Nomad workload identity.
func (c *Cluster) enableWorkloadIdentity(ctx context.Context) error {
	// Proxy Nomad's JWKS endpoint, because Consul cannot present a client certificate when it fetches the keys.
	jwksAddr, stop, err := c.serveHandler(ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := c.Nomad.Raw().Response("/.well-known/jwks.json", new(nomad.QueryOptions).WithContext(r.Context()))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer body.Close()
		_, _ = io.Copy(w, body)
	}))
	if err != nil {
		return err
	}
	c.onClose(stop)

	const authMethodName = "nomad-workloads" // Nomad's default auth method name.
	writeOptions := new(consul.WriteOptions).WithContext(ctx)
	_, _, err = c.Consul.ACL().AuthMethodCreate(&consul.ACLAuthMethod{Name: authMethodName, Type: "jwt", Config: map[string]any{
		"JWKSURL":          "http://" + jwksAddr,
		"JWTSupportedAlgs": []string{"RS256", "ES256"},
		"BoundAudiences":   []string{consulAudience},
		"ClaimMappings":    map[string]string{"nomad_service": "nomad_service"},
	}}, writeOptions)
	if err != nil {
		return err
	}
	_, _, err = c.Consul.ACL().BindingRuleCreate(&consul.ACLBindingRule{
		AuthMethod: authMethodName, BindType: consul.BindingRuleBindTypeService, BindName: "${value.nomad_service}",
	}, writeOptions)
	return err
}
