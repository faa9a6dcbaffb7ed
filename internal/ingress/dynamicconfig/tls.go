package dynamicconfig

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
)

var tlsVersions = []string{"VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"}

// checkTLS rejects errors that Traefik at most logs before falling back to its defaults. It also rejects an unknown
// cipher suite, which in the default options would fail every handshake until the node rolled back.
func checkTLS(section table) error {
	for _, name := range section.getTable("options").sortedKeys() {
		options, _ := section.getTable("options")[name].(table)
		for _, key := range []string{"minVersion", "maxVersion"} {
			if version := options.getString(key); version != "" && !slices.Contains(tlsVersions, version) {
				return fmt.Errorf("tls.options.%s.%s must be one of %s", name, key, strings.Join(tlsVersions, ", "))
			}
		}
		for i, cipher := range options.getStrings("cipherSuites") {
			if !isCipherSuite(cipher) {
				return fmt.Errorf("tls.options.%s.cipherSuites[%d] is not a cipher suite's name, "+
					"such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", name, i)
			}
		}
	}
	certificates, _ := section.get("certificates").([]any)
	for i, element := range certificates {
		pair, _ := element.(table)
		if err := checkKeyPair(pair, fmt.Sprintf("tls.certificates[%d]", i)); err != nil {
			return err
		}
	}
	return checkKeyPair(section.getTable("stores", "default", "defaultCertificate"), "tls.stores.default.defaultCertificate")
}

// isCipherSuite reports whether name is a known cipher suite. It accepts Go's legacy names of the two ChaCha20 suites,
// which omit the hash.
func isCipherSuite(name string) bool {
	return slices.ContainsFunc(slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()), func(s *tls.CipherSuite) bool {
		return s.Name == name || strings.HasSuffix(name, "_POLY1305") && s.Name == name+"_SHA256"
	})
}

// checkKeyPair validates an inline PEM certificate and key. It skips file paths, which only a node can read.
func checkKeyPair(pair table, path string) error {
	const pemPrefix = "-----BEGIN"
	chain, key := pair.getString("certFile"), pair.getString("keyFile")
	if !strings.Contains(chain, pemPrefix) || !strings.Contains(key, pemPrefix) {
		return nil
	}
	if _, err := tls.X509KeyPair([]byte(chain), []byte(key)); err != nil {
		return fmt.Errorf("%s is not a certificate with its key: %w", path, err)
	}
	return nil
}
