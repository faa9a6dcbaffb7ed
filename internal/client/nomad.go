package client

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"

	nomadapi "github.com/hashicorp/nomad/api"
)

// NomadConfig holds the settings for connecting to Nomad.
type NomadConfig struct {
	Connection

	Region    string
	Namespace string
	// NamespaceUnknown is true if the value of Namespace is unknown until apply.
	NamespaceUnknown bool
}

// Nomad is a lazily initialized connection to Nomad.
type Nomad struct {
	config    NomadConfig
	getClient func() (*nomadapi.Client, error)
	// hasExplicitTLS is true if a TLS setting comes from the configuration rather than the environment.
	hasExplicitTLS bool
}

// NewNomad fills the unset fields of config from the NOMAD_* environment variables. It performs no I/O.
func NewNomad(config NomadConfig) *Nomad {
	env := nomadapi.DefaultConfig()
	explicitTLS := config.TLS
	explicitTLS.SkipVerify = nil
	config.Connection = config.withDefaults(Connection{
		Address:  env.Address,
		Token:    env.SecretID,
		HTTPAuth: os.Getenv("NOMAD_HTTP_AUTH"),
		TLS: TLS{
			CAFile:     env.TLSConfig.CACert,
			CAPath:     env.TLSConfig.CAPath,
			CertFile:   env.TLSConfig.ClientCert,
			KeyFile:    env.TLSConfig.ClientKey,
			ServerName: env.TLSConfig.TLSServerName,
			SkipVerify: &env.TLSConfig.Insecure,
		},
	})
	// Terraform Cloud's runners are Nomad tasks, so their NOMAD_REGION and NOMAD_NAMESPACE refer to the runner's
	// cluster and must be ignored.
	if os.Getenv("TFC_RUN_ID") == "" {
		config.Region = cmp.Or(config.Region, env.Region)
		config.Namespace = cmp.Or(config.Namespace, env.Namespace)
	}
	config.Namespace = cmp.Or(config.Namespace, nomadapi.DefaultNamespace)

	return &Nomad{config: config, getClient: sync.OnceValues(config.newClient), hasExplicitTLS: explicitTLS != TLS{}}
}

// DescribeIgnoredSettings returns a warning, with the next step, for each configured setting that has no effect.
func (n *Nomad) DescribeIgnoredSettings() (warnings []string) {
	address, err := parseAddress(n.config.Address, "http", "4646")
	if n.config.Unknown || err != nil {
		return nil // Client returns the error.
	}
	if n.hasExplicitTLS && address.Scheme != "https" {
		warnings = append(warnings, "Nomad's address does not start with https://, so its certificates and server name are not used, "+
			"and nothing is encrypted. Start the address with https://, or remove them.")
	}
	if address.Path != "" && address.Scheme != "unix" {
		warnings = append(warnings, "Nomad's address has a path. Like Nomad's CLI, the provider ignores it and requests /v1 at the "+
			"root. Remove the path, or give Nomad a dedicated host name.")
	}
	return warnings
}

// Client returns the shared API client, or [ErrUnknownConfig].
func (n *Nomad) Client() (*nomadapi.Client, error) {
	return n.getClient()
}

// Namespace returns the default namespace of resources, or "" if it is unknown.
func (n *Nomad) Namespace() string {
	if n.config.NamespaceUnknown {
		return ""
	}
	return n.config.Namespace
}

func (c NomadConfig) newClient() (*nomadapi.Client, error) {
	if c.Unknown {
		return nil, ErrUnknownConfig
	}
	address, err := parseAddress(c.Address, "http", "4646")
	if err != nil {
		return nil, fmt.Errorf("invalid Nomad address: %w", err)
	}
	if address.Scheme != "unix" {
		address.Path = "" // DescribeIgnoredSettings warns about the dropped path.
	}
	transport, err := c.newTransport(address)
	if err != nil {
		return nil, fmt.Errorf("invalid Nomad %w", err)
	}
	config := nomadapi.Config{
		Address:    formatBaseURL(address),
		Region:     c.Region,
		Namespace:  c.Namespace,
		HttpClient: newHTTPClient(transport),
	}
	if c.JWT == nil {
		config.SecretID = c.Token
		return nomadapi.NewClient(&config)
	}

	anonymousClient, err := nomadapi.NewClient(new(config))
	if err != nil {
		return nil, err
	}
	login := func(ctx context.Context, jwt string) (loginResponse, error) {
		request := &nomadapi.ACLLoginRequest{AuthMethodName: c.JWT.AuthMethod, LoginToken: jwt}
		token, _, err := anonymousClient.ACLAuth().Login(request, new(nomadapi.WriteOptions).WithContext(ctx))
		if err != nil {
			return loginResponse{}, err
		}
		return loginResponse{token.SecretID, token.CreateTime, token.ExpirationTime}, nil
	}
	config.HttpClient = newHTTPClient(newSession(transport, "X-Nomad-Token", *c.JWT, login))
	return nomadapi.NewClient(&config)
}
