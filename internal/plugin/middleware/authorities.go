package middleware

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
)

const (
	// maxCAFileBytes is ten times the size of a system's bundle of public roots.
	maxCAFileBytes = 2 << 20
	// maxCachedPEMBytes limits the total length of the keys of authorityCache.
	maxCachedPEMBytes = 4 << 20
)

// authorityCache maps PEM text to its DER certificates. The key is the content and not the path, so a changed file misses.
var (
	authorityCacheMutex sync.Mutex
	authorityCache      = map[string]map[string]bool{}
	cachedPEMBytes      int
)

// loadAuthorities returns the set of DER certificates in source, which the caller must not modify.
func loadAuthorities(source string) (map[string]bool, error) {
	text, err := readPEM(source)
	if err != nil {
		return nil, err
	}
	authorityCacheMutex.Lock()
	defer authorityCacheMutex.Unlock()
	if cached := authorityCache[text]; cached != nil {
		return cached, nil
	}
	authorities := parseAuthorities(text)
	if len(authorities) == 0 {
		return nil, errors.New("no valid PEM certificate found")
	}
	if cachedPEMBytes+len(text) > maxCachedPEMBytes {
		authorityCache = map[string]map[string]bool{}
		cachedPEMBytes = 0
	}
	authorityCache[text] = authorities
	cachedPEMBytes += len(text)
	return authorities, nil
}

// readPEM returns source if it is inline PEM, and otherwise the content of the file at that path. Its errors quote
// source only if that file exists, since malformed inline text may be a private key.
func readPEM(source string) (string, error) {
	if strings.Contains(source, "-----BEGIN ") {
		return source, nil
	}
	path := strings.TrimSpace(source)
	info, err := os.Stat(path)
	if err != nil {
		return "", fmt.Errorf("neither inline PEM nor the path of a readable file: %w", errors.Unwrap(err))
	}
	// A read of a device or a FIFO might never return, and would block every later reload.
	if !info.Mode().IsRegular() || info.Size() > maxCAFileBytes {
		return "", fmt.Errorf("%s must be a regular file of at most %d bytes", path, maxCAFileBytes)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content := make([]byte, info.Size())
	if _, err = io.ReadFull(file, content); err != nil {
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	return string(content), nil
}

// parseAuthorities skips the same blocks as [x509.CertPool.AppendCertsFromPEM], which Traefik uses for the handshake.
func parseAuthorities(text string) map[string]bool {
	authorities := map[string]bool{}
	remaining := []byte(text)
	for {
		block, tail := pem.Decode(remaining)
		if block == nil {
			return authorities
		}
		remaining = tail
		if block.Type != "CERTIFICATE" || len(block.Headers) > 0 {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			authorities[string(block.Bytes)] = true
		}
	}
}
