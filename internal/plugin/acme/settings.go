package acme

// An Issuer is the part of the [Settings] that pools need. It has no secret.
type Issuer struct {
	Name      string   `json:"name"`
	Domains   []string `json:"domains"`
	Wildcards []string `json:"wildcards,omitempty"`
	// Thumbprint is that of the account key, with which pools answer HTTP-01 challenges. It is empty with DNS-01.
	Thumbprint string `json:"thumbprint,omitempty"`
}

// Settings are an issuer's complete configuration, including its secrets.
type Settings struct {
	InstanceID string `json:"instanceID"`
	Issuer     Issuer `json:"issuer"`

	Email        string `json:"email"`
	DirectoryURL string `json:"directoryURL"`
	CAPEM        string `json:"caPEM,omitempty"`
	KeyType      string `json:"keyType"`
	EAB          EAB    `json:"eab"`
	DNS          DNS    `json:"dns"`
	// AccountKey is an RSA key in PKCS#1 DER and base64, as in Traefik's acme.json.
	AccountKey string `json:"accountKey"`

	Env                 map[string]string `json:"env,omitempty"`
	WriteOnlyEnv        map[string]string `json:"writeOnlyEnv,omitempty"`
	WriteOnlyEnvVersion int64             `json:"writeOnlyEnvVersion,omitempty"`

	// RateLimitedDomains is empty unless the server has Let's Encrypt's limits. It then maps each of Issuer.Domains to the
	// registered domain that its certificates count against.
	RateLimitedDomains map[string]string `json:"rateLimitedDomains,omitempty"`
}

// EAB is an external account binding. The zero value means none.
type EAB struct {
	KeyID   string `json:"keyID,omitempty"`
	HMACKey string `json:"hmacKey,omitempty"`
}

// DNS configures the DNS-01 challenge. The zero value selects HTTP-01.
type DNS struct {
	Provider  string   `json:"provider,omitempty"`
	Resolvers []string `json:"resolvers,omitempty"`
	// PropagationDelay is in seconds.
	PropagationDelay int64 `json:"propagationDelay,omitempty"`
}

// ComputeProfile identifies the settings that a certificate depends on. A certificate with another profile is replaced.
func ComputeProfile(s Settings) string { return Digest(s.DirectoryURL + " " + s.KeyType) }

// GetOrderTimeout returns how many seconds one order may take.
func GetOrderTimeout(s Settings) int64 {
	if s.DNS.Provider == "" {
		return 90
	}
	return 20*minute + s.DNS.PropagationDelay
}
