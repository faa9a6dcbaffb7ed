package issuer

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/url"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/net/publicsuffix"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

// The defaults of an issuer.
const (
	DefaultDirectoryURL = "https://" + letsEncryptHost + "/directory"
	DefaultKeyType      = "EC256"
)

const (
	letsEncryptHost = "acme-v02.api.letsencrypt.org"
	// Traefik accepts only an RSA key for an account.
	accountKeyBits = 3072
)

// KeyTypes are Traefik's names for the types of a certificate's key.
var KeyTypes = []string{"EC256", "EC384", "RSA2048", "RSA4096", "RSA8192"}

// Sentinel errors about an issuer.
var (
	ErrNotFound = errors.New("the job has no such issuer")
	ErrExists   = errors.New("the job has an issuer of this name that was created by someone else")
)

// Complete returns desired with the account key of stored, or with a new one if stored has none, and with the derived values.
func Complete(desired, stored acme.Settings) (acme.Settings, error) {
	der, _ := base64.StdEncoding.DecodeString(stored.AccountKey) // Invalid text fails as an invalid key.
	key, err := x509.ParsePKCS1PrivateKey(der)
	if err != nil {
		if key, err = rsa.GenerateKey(rand.Reader, accountKeyBits); err != nil {
			return acme.Settings{}, fmt.Errorf("cannot generate an account key: %w", err)
		}
	}
	desired.AccountKey = base64.StdEncoding.EncodeToString(x509.MarshalPKCS1PrivateKey(key))
	desired.Issuer.Thumbprint, desired.RateLimitedDomains = "", nil
	if desired.DNS.Provider == "" {
		desired.Issuer.Thumbprint = computeThumbprint(key.PublicKey)
	}
	if directory, err := url.Parse(desired.DirectoryURL); err == nil && directory.Hostname() == letsEncryptHost {
		desired.RateLimitedDomains = map[string]string{}
		for _, domain := range desired.Issuer.Domains {
			registered, _ := publicsuffix.EffectiveTLDPlusOne(domain) // It fails for a public suffix.
			desired.RateLimitedDomains[domain] = cmp.Or(registered, domain)
		}
	}
	return desired, nil
}

// computeThumbprint implements RFC 7638 for an RSA key.
func computeThumbprint(key rsa.PublicKey) string {
	encode := base64.RawURLEncoding.EncodeToString
	exponent, modulus := encode(big.NewInt(int64(key.E)).Bytes()), encode(key.N.Bytes())
	digest := sha256.Sum256(fmt.Appendf(nil, `{"e":%q,"kty":"RSA","n":%q}`, exponent, modulus))
	return encode(digest[:])
}

// ParseSettings decodes the settings variable. It returns the zero value if v is nil or invalid.
func ParseSettings(v *api.Variable) (s acme.Settings) {
	if json.Unmarshal([]byte(jobspec.Deref(v).Items[acme.SettingsItem]), &s) != nil {
		return acme.Settings{}
	}
	return s
}

// FormatSettingsItems returns the items of the settings variable.
func FormatSettingsItems(s acme.Settings) api.VariableItems {
	return api.VariableItems{acme.SettingsItem: string(jobspec.Encode(s))}
}

// FormatDescriptorItems returns the items of the variable at [Location.DescriptorPath].
func FormatDescriptorItems(s acme.Settings) api.VariableItems {
	return api.VariableItems{acme.IssuerItem: string(jobspec.Encode(s.Issuer))}
}
