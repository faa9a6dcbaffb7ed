package middleware

import (
	"crypto/tls"
	"fmt"
)

// ClientCertificate repeats the clientAuth block of a router's TLS options. Traefik applies its default options when
// the routers of a host disagree, so the handshake alone does not enforce that block.
type ClientCertificate struct {
	// ClientAuthType defaults to RequireAndVerifyClientCert if CAFiles is not empty.
	ClientAuthType string `json:"clientAuthType,omitempty"`
	// CAFiles has paths or inline PEM.
	CAFiles []string `json:"caFiles,omitempty"`
	// AllowPlaintext admits requests without TLS, even if a certificate is required.
	AllowPlaintext bool `json:"allowPlaintext,omitempty"`
}

type certificateVerifier struct {
	requireCertificate bool
	verifyChain        bool
	allowPlaintext     bool
	// authorities has a set of DER certificates for each element of CAFiles. The sets are shared, and read-only.
	authorities []map[string]bool
}

// newCertificateVerifier returns nil if config admits every request.
func newCertificateVerifier(config *ClientCertificate) (*certificateVerifier, error) {
	if config == nil {
		return nil, nil
	}
	verifier := &certificateVerifier{allowPlaintext: config.AllowPlaintext}
	for index, source := range config.CAFiles {
		authorities, err := loadAuthorities(source)
		if err != nil {
			return nil, fmt.Errorf("caFiles[%d]: %w", index, err)
		}
		verifier.authorities = append(verifier.authorities, authorities)
	}

	authType := config.ClientAuthType
	if authType == "" && len(config.CAFiles) > 0 {
		authType = "RequireAndVerifyClientCert"
	}
	switch authType {
	case "", "NoClientCert", "RequestClientCert":
		return nil, nil
	case "RequireAnyClientCert":
		verifier.requireCertificate = true
	case "VerifyClientCertIfGiven":
		verifier.verifyChain = true
	case "RequireAndVerifyClientCert":
		verifier.requireCertificate = true
		verifier.verifyChain = true
	default:
		return nil, fmt.Errorf("unknown clientAuthType %q: use a value that Traefik's TLS options accept", authType)
	}
	if verifier.verifyChain && len(config.CAFiles) == 0 {
		return nil, fmt.Errorf("clientAuthType %s requires caFiles", authType)
	}
	return verifier, nil
}

// allowConnection reports whether a request may pass. state is nil for a request without TLS.
func (v *certificateVerifier) allowConnection(state *tls.ConnectionState) bool {
	if state == nil {
		return v.allowPlaintext || !v.requireCertificate
	}
	if len(state.PeerCertificates) == 0 {
		return !v.requireCertificate
	}
	if !v.verifyChain {
		return true
	}
	// The handshake may have used other TLS options, so a verified chain counts only if it ends in one of v.authorities.
	for _, chain := range state.VerifiedChains {
		root := string(chain[len(chain)-1].Raw)
		for _, authorities := range v.authorities {
			if authorities[root] {
				return true
			}
		}
	}
	return false
}
