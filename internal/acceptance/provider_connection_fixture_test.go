package acceptance

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// formatProviderAlias returns a provider block with the given alias, and an ingress_job and a consul_join that use it
// and have alias as their label. The placeholders <address>, <token> and <name> in settings are replaced with Nomad's
// values in the nomad attribute and with Consul's in the consul attribute.
func formatProviderAlias(c *fixture.Cluster, alias string, settings ...string) string {
	text := strings.Join(settings, "\n")
	return formatProviderAliasWithSettings(c, alias,
		strings.NewReplacer("<address>", c.Servers[0].URL(), "<token>", c.Security.NomadToken, "<name>", "server.global.nomad").
			Replace(text),
		strings.NewReplacer("<address>", c.ConsulServer.URL(), "<token>", c.Security.ConsulToken, "<name>", "server.dc1.consul").
			Replace(text))
}

// formatProviderAliasWithSettings is formatProviderAlias with separate Nomad and Consul settings. The single Consul
// server joins itself, which requires all permissions of a join and changes nothing.
func formatProviderAliasWithSettings(c *fixture.Cluster, alias, nomad, consul string) string {
	return fmt.Sprintf(`
		provider "ingress" {
			alias = %[1]q
			nomad = {
				%[2]s
			}
			consul = {
				%[3]s
			}
		}
		resource "ingress_job" %[1]q {
			provider = ingress.%[1]s
			name     = %[4]q
			wait     = false
		}
		resource "consul_join" %[1]q {
			provider  = ingress.%[1]s
			addresses = [%[5]q]
		}
		`, alias, nomad, consul, c.NewJobName(), c.ConsulServer.LAN())
}

// startGateways starts one plain HTTP proxy for Nomad and one for Consul.
func startGateways(t *testing.T, c *fixture.Cluster) (nomad, consul *testenv.Proxy) {
	t.Helper()
	consul, err := c.NewProxy(c.ConsulServer.URL())
	fixture.NoError(t, err)
	t.Cleanup(consul.Close)
	return c.StartNomadProxy(), consul
}

// findErrorDetail returns the detail of the first error for the resource address, or "" if there is none.
func findErrorDetail(result tf.Result, address string) string {
	for _, d := range result.Errors {
		if d.Address == address {
			return d.Detail
		}
	}
	return ""
}

// extractKeyFragment returns a substring of keyPEM that contains no line break, so that quoting does not alter it.
func extractKeyFragment(keyPEM string) string { return strings.Split(keyPEM, "\n")[1][20:60] }

// jwtIssuer signs workload identity tokens with the claims that Terraform Cloud uses.
type jwtIssuer struct {
	key       *rsa.PrivateKey
	publicPEM string
}

func newJWTIssuer(t *testing.T) jwtIssuer {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	fixture.NoError(t, err)
	publicKeyDER, err := x509.MarshalPKIXPublicKey(key.Public())
	fixture.NoError(t, err)
	return jwtIssuer{key, encodePEM("PUBLIC KEY", publicKeyDER)}
}

func (i jwtIssuer) signToken(t *testing.T, audience, organization, workspace string) string {
	t.Helper()
	current := time.Now()
	token, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"jti": rand.Text(), "aud": audience, "iat": current.Unix(), "nbf": current.Unix(), "exp": current.Add(time.Hour).Unix(),
		"terraform_organization_name": organization, "terraform_workspace_name": workspace,
	}).SignedString(i.key)
	fixture.NoError(t, err)
	return token
}

// extractJWTSignature returns the first 40 characters of the signature of token, which is the secret part of a JWT.
func extractJWTSignature(token string) string { return token[strings.LastIndex(token, ".")+1:][:40] }
