package certificate

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The range of RSA key sizes that TLS clients accept.
const minRSABits, maxRSABits = 2048, 8192

// ErrMismatch reports that a private key does not match the leaf certificate.
var ErrMismatch = errors.New("the key does not belong to the certificate")

// A Key is a private key of a type that Traefik supports.
type Key struct {
	pem    string // PKCS#8, regardless of the input format
	public interface{ Equal(crypto.PublicKey) bool }
}

// ParseKey parses PEM with one key in PKCS#1, PKCS#8 or SEC 1 format. It skips other blocks, such as EC PARAMETERS. Its
// errors state the cause and the next step.
func ParseKey(text string) (Key, error) {
	blocks, err := parsePEMBlocks(text)
	if err != nil {
		return Key{}, err
	}
	firstLabel := blocks[0].label
	switch blocks = slices.DeleteFunc(blocks, func(b pemBlock) bool { return !b.isPrivateKey() }); {
	case len(blocks) == 0:
		return Key{}, fmt.Errorf("it contains a block labelled %s, and no private key. "+
			"Provide the key with which the certificate was requested", firstLabel)
	case len(blocks) > 1:
		return Key{}, fmt.Errorf("it contains %d private keys. Provide only the certificate's key", len(blocks))
	case blocks[0].label == "ENCRYPTED PRIVATE KEY", strings.Contains(blocks[0].body, ",ENCRYPTED"):
		return Key{}, errors.New("the key is encrypted, and Traefik cannot ask for a passphrase. Decrypt it with openssl pkey")
	case blocks[0].label == "OPENSSH PRIVATE KEY":
		return Key{}, errors.New("the key is in OpenSSH format. Convert it to PKCS#1, PKCS#8 or EC format")
	}
	der, err := blocks[0].decode()
	if err != nil {
		return Key{}, err
	}
	return parseKeyDER(der)
}

// parseKeyDER tries each key format and ignores the PEM label, as Traefik does, because tools often mislabel keys.
func parseKeyDER(der []byte) (k Key, err error) {
	var private crypto.PrivateKey
	if private, err = x509.ParsePKCS8PrivateKey(der); err != nil {
		private, err = x509.ParsePKCS1PrivateKey(der)
	}
	if err != nil {
		private, err = x509.ParseECPrivateKey(der)
	}
	errUnsupported := errors.New("the key is damaged, or of a type that TLS does not use. " +
		"Provide an RSA, ECDSA (P-256, P-384, P-521) or Ed25519 key")
	if err != nil {
		return Key{}, errUnsupported
	}

	switch private := private.(type) {
	case *rsa.PrivateKey:
		if bits := private.N.BitLen(); bits < minRSABits || bits > maxRSABits {
			return Key{}, fmt.Errorf("the RSA key has %d bits, which clients reject. Provide a key of %d to %d bits",
				bits, minRSABits, maxRSABits)
		}
		k.public = &private.PublicKey
	case *ecdsa.PrivateKey:
		if private.Curve == elliptic.P224() {
			return Key{}, errUnsupported
		}
		k.public = &private.PublicKey
	case ed25519.PrivateKey:
		k.public, _ = private.Public().(ed25519.PublicKey)
	default:
		return Key{}, errUnsupported
	}
	der, err = x509.MarshalPKCS8PrivateKey(private)
	k.pem = encodePEM("PRIVATE KEY", der)
	return k, err
}

// A Pair is a chain with the private key of its leaf certificate.
type Pair struct {
	Chain
	// Default makes Traefik present the certificate if no other matches, or if the client sends no SNI.
	Default bool
	// Pools are the sorted names of the pools that present it. Empty means all.
	Pools []string

	key Key
}

// NewPair combines c and k. It returns [ErrMismatch] if k does not match the leaf certificate.
func NewPair(c Chain, k Key) (Pair, error) {
	if !k.public.Equal(c.certificates[0].PublicKey) {
		return Pair{}, ErrMismatch
	}
	return Pair{Chain: c, key: k}, nil
}
