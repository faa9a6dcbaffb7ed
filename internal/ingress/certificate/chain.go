// Package certificate parses certificates and keys, and edits the certificate set that a job stores in Nomad variables.
// It does no I/O, and its errors never include key material.
//
// The variables are the source of truth. Each has a non-secret metadata variable, for tokens that may not read its key.
// A pool's Traefik loads them through [Template], which also serves the [Set.Digest] of the rendered versions, so one
// check shows whether a node has loaded them all.
package certificate

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// MaxChainBytes limits the length of a PEM chain, so that it fits a 64 KiB Nomad variable together with any supported
// key.
const MaxChainBytes = 48_000

// ErrContainsPrivateKey reports that a non-sensitive value contains a private key.
var ErrContainsPrivateKey = errors.New(
	"it contains a private key, which every plan would show. Provide only the certificates here, and the key separately")

// A Chain is a leaf certificate followed by its issuers. The zero value is an empty chain.
type Chain struct {
	// PEM is the canonical encoding, independent of the input's formatting.
	PEM string
	// Fingerprint is the SHA-256 of the leaf certificate, in lowercase hex.
	Fingerprint string
	// DNSNames are the leaf's subject alternative names. Names also includes the common name if it is a valid host
	// name, because Traefik matches it too. Both are sorted and lowercase.
	DNSNames, Names     []string
	NotBefore, NotAfter time.Time

	certificates []*x509.Certificate
}

var hostPattern = regexp.MustCompile(`^(\*\.)?[a-z0-9_.-]+$`)

// ParseChain parses a PEM certificate chain. Its errors state the cause and the next step.
func ParseChain(text string) (Chain, error) {
	if strings.Contains(text, "PRIVATE KEY-----") {
		return Chain{}, ErrContainsPrivateKey
	}
	blocks, err := parsePEMBlocks(text)
	if err != nil {
		return Chain{}, err
	}
	var c Chain
	for i, b := range blocks {
		if b.label != "CERTIFICATE" {
			return Chain{}, fmt.Errorf("block %d is labelled %s. Provide only blocks labelled CERTIFICATE", i+1, b.label)
		}
		der, err := b.decode()
		if err != nil {
			return Chain{}, err
		}
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return Chain{}, fmt.Errorf("certificate %d cannot be read (%w). Copy the complete file again, or reissue it", i+1, err)
		}
		c.certificates = append(c.certificates, cert)
		c.PEM += encodePEM(b.label, der)
	}
	if len(c.PEM) > MaxChainBytes {
		return Chain{}, fmt.Errorf("the chain has more than %d kB. Provide only the leaf certificate and its issuers", MaxChainBytes/1000)
	}

	leaf := c.certificates[0]
	c.Fingerprint = fmt.Sprintf("%x", sha256.Sum256(leaf.Raw))
	c.NotBefore, c.NotAfter = leaf.NotBefore, leaf.NotAfter
	c.DNSNames = normalizeNames(leaf.DNSNames)
	c.Names = c.DNSNames
	if hostPattern.MatchString(strings.ToLower(leaf.Subject.CommonName)) {
		c.Names = normalizeNames(append(slices.Clone(c.DNSNames), leaf.Subject.CommonName))
	}
	switch {
	case slices.ContainsFunc(c.certificates[1:], func(cert *x509.Certificate) bool { return isIssuerOf(leaf, cert) }):
		return Chain{}, errors.New("it starts with an issuer. Put the leaf certificate first, " +
			"and each issuer after the certificate that it signed")
	case len(c.Names) == 0:
		return Chain{}, errors.New("its first certificate names no host, and Traefik selects certificates by name. " +
			"Reissue it with a DNS name")
	}
	return c, nil
}

// CheckTrust returns an error if clients would reject c although Traefik loads it. The error states the cause and the
// next step.
func (c Chain) CheckTrust() error {
	leaf := c.certificates[0]
	isLeafIssuer := func(cert *x509.Certificate) bool {
		return cert.CheckSignature(leaf.SignatureAlgorithm, leaf.RawTBSCertificate, leaf.Signature) == nil
	}
	if len(c.certificates) > 1 && !slices.ContainsFunc(c.certificates, isLeafIssuer) {
		return fmt.Errorf("none of the issuers after the leaf certificate has signed it, so clients cannot verify it. Put the "+
			"certificate of its own issuer, %q, after it", leaf.Issuer)
	}
	names := c.DNSNames
	if len(names) == 0 {
		names = c.Names
	}
	for _, name := range names {
		if trimmed, hasTrailingDot := strings.CutSuffix(name, "."); hasTrailingDot && !slices.Contains(names, trimmed) {
			return fmt.Errorf("its name %q ends with a dot, which no client sends, so it is neither presented nor trusted for that "+
				"host. Reissue it for %q", name, trimmed)
		}
	}
	return nil
}

// FindMissingIssuer returns the name of the leaf's issuer if c has only the leaf and that is not self-signed, and otherwise "".
func (c Chain) FindMissingIssuer() string {
	if len(c.certificates) != 1 {
		return ""
	}
	if leaf := c.certificates[0]; !bytes.Equal(leaf.RawIssuer, leaf.RawSubject) {
		return leaf.Issuer.String()
	}
	return ""
}

func isIssuerOf(issuer, cert *x509.Certificate) bool {
	return !issuer.Equal(cert) && cert.CheckSignatureFrom(issuer) == nil
}

func normalizeNames(names []string) (normalized []string) {
	for _, name := range names {
		normalized = append(normalized, strings.ToLower(name))
	}
	return sets.Sorted(normalized)
}

// ParseCABundle parses the PEM certificates of the CAs that may sign a backend's certificate, and returns their
// canonical encoding. Its errors state the cause and the next step.
func ParseCABundle(text string) (string, error) {
	if strings.Contains(text, "PRIVATE KEY-----") {
		return "", errors.New("it contains a private key, which the job would show. Provide only the CA certificate")
	}
	blocks, err := parsePEMBlocks(text)
	if err != nil {
		return "", err
	}
	var normalized strings.Builder
	for i, b := range blocks {
		der, err := b.decode()
		if err != nil {
			return "", err
		}
		if _, err := x509.ParseCertificate(der); err != nil {
			return "", fmt.Errorf("block %d is not a valid certificate. Provide only the CA certificate", i+1)
		}
		normalized.WriteString(encodePEM("CERTIFICATE", der))
	}
	if normalized.Len() > MaxChainBytes {
		return "", fmt.Errorf("it has more than %d kB. Provide only the CAs that sign the backend's certificates", MaxChainBytes/1000)
	}
	return normalized.String(), nil
}
