package client

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	consulapi "github.com/hashicorp/consul/api"
)

const consulTokenHeader = "X-Consul-Token" //nolint:gosec // A header name, not a credential.

// ConsulConfig holds the settings for connecting to Consul.
type ConsulConfig struct {
	Connection

	Datacenter string
	Namespace  string
	Partition  string
}

// Consul is a lazily initialized connection to Consul.
type Consul struct {
	config        ConsulConfig
	tokenFile     string
	defaultScheme string // used for addresses without a scheme
	getClient     func() (*consulapi.Client, error)

	mu     sync.Mutex
	agents map[string]*Agent
}

// NewConsul fills the unset fields of config from the CONSUL_* environment variables. It performs no I/O.
func NewConsul(config ConsulConfig) *Consul {
	env := consulapi.DefaultConfig()
	c := &Consul{defaultScheme: env.Scheme, agents: map[string]*Agent{}}
	if config.Token == "" {
		c.tokenFile = env.TokenFile
	}
	config.Connection = config.withDefaults(Connection{
		Address:  env.Address,
		Token:    env.Token,
		HTTPAuth: os.Getenv(consulapi.HTTPAuthEnvName),
		TLS: TLS{
			CAFile:     env.TLSConfig.CAFile,
			CAPath:     env.TLSConfig.CAPath,
			CertFile:   env.TLSConfig.CertFile,
			KeyFile:    env.TLSConfig.KeyFile,
			ServerName: env.TLSConfig.Address,
			SkipVerify: &env.TLSConfig.InsecureSkipVerify,
		},
	})
	c.config = config
	// If the provider's address uses HTTPS, agent addresses default to HTTPS too, so that the token is never sent in
	// plaintext by default.
	if address, err := c.resolveAddress(""); err == nil && address.Scheme == "https" {
		c.defaultScheme = "https"
	}

	c.getClient = sync.OnceValues(func() (*consulapi.Client, error) {
		agent, err := c.Agent("")
		if err != nil {
			return nil, err
		}
		return c.newClient(agent.baseURL, agent.httpClient.Transport, config.Datacenter)
	})
	return c
}

// Client returns the shared API client, or [ErrUnknownConfig].
func (c *Consul) Client() (*consulapi.Client, error) {
	return c.getClient()
}

// IsAnonymous reports whether requests are sent without a token. For those, Consul does not report that ACLs filtered
// the results.
func (c *Consul) IsAnonymous() bool {
	return c.config.Token == "" && c.tokenFile == "" && c.config.JWT == nil
}

// Agent returns a client with the provider's credentials for the agent at address, or [ErrUnknownConfig]. An empty
// address selects the provider's configured address.
func (c *Consul) Agent(address string) (*Agent, error) {
	u, err := c.resolveAddress(address)
	if err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if agent, ok := c.agents[u.String()]; ok {
		return agent, nil
	}
	transport, err := c.newTransport(u)
	if err != nil {
		return nil, err
	}
	agent := &Agent{URL: formatWithoutCredentials(u), baseURL: formatBaseURL(u), httpClient: newHTTPClient(transport)}
	c.agents[u.String()] = agent
	return agent, nil
}

func (c *Consul) resolveAddress(address string) (*url.URL, error) {
	if c.config.Unknown {
		return nil, ErrUnknownConfig
	}
	port := "8500"
	if c.defaultScheme == "https" {
		port = "8501"
	}
	u, err := parseAddress(cmp.Or(address, c.config.Address), c.defaultScheme, port)
	if err != nil {
		return nil, fmt.Errorf("invalid Consul address: %w", err)
	}
	return u, nil
}

// newTransport returns a transport that overwrites the token header, because the API client adds any token that it
// finds in the environment.
func (c *Consul) newTransport(address *url.URL) (http.RoundTripper, error) {
	transport, err := c.config.newTransport(address)
	if err != nil {
		return nil, fmt.Errorf("invalid Consul %w", err)
	}
	withToken := func(token string) http.RoundTripper {
		return roundTripperFunc(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			req.Header.Del(consulTokenHeader)
			if token != "" {
				req.Header.Set(consulTokenHeader, token)
			}
			return transport.RoundTrip(req)
		})
	}

	if c.config.JWT == nil {
		var fileToken []byte
		if c.tokenFile != "" {
			if fileToken, err = os.ReadFile(c.tokenFile); err != nil {
				return nil, fmt.Errorf("reading %s: %w", consulapi.HTTPTokenFileEnvName, err)
			}
		}
		return withToken(cmp.Or(strings.TrimSpace(string(fileToken)), c.config.Token)), nil
	}

	// A token issued by a login is valid only in the issuing datacenter, so each agent has a separate session.
	anonymousClient, err := c.newClient(formatBaseURL(address), withToken(""), "")
	if err != nil {
		return nil, err
	}
	login := func(ctx context.Context, jwt string) (loginResponse, error) {
		request := &consulapi.ACLLoginParams{AuthMethod: c.config.JWT.AuthMethod, BearerToken: jwt}
		token, _, err := anonymousClient.ACL().Login(request, new(consulapi.WriteOptions).WithContext(ctx))
		if err != nil {
			return loginResponse{}, err
		}
		return loginResponse{token.SecretID, token.CreateTime, token.ExpirationTime}, nil
	}
	return newSession(transport, consulTokenHeader, *c.config.JWT, login), nil
}

func (c *Consul) newClient(address string, transport http.RoundTripper, datacenter string) (*consulapi.Client, error) {
	scheme, _, _ := strings.Cut(address, ":")
	return consulapi.NewClient(&consulapi.Config{
		Address:    address,
		Scheme:     scheme,
		Datacenter: datacenter,
		Namespace:  c.config.Namespace,
		Partition:  c.config.Partition,
		Token:      "set by the transport", // If Token is empty, NewClient fails when CONSUL_HTTP_TOKEN_FILE is unreadable.
		HttpClient: newHTTPClient(transport),
	})
}
