package middleware

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// RateLimit gives each client a token bucket that survives reloads.
type RateLimit struct {
	// Bucket names the limit. Routers with the same Bucket share each client's tokens.
	Bucket string `json:"bucket,omitempty"`
	// Average is both the requests per second and the burst. Zero disables the limit.
	Average int `json:"average,omitempty"`
	// TrustedCIDRs has the ranges or addresses of proxies whose X-Forwarded-For identifies the client.
	TrustedCIDRs []string `json:"trustedCIDRs,omitempty"`
}

type rateLimiter struct {
	// bucketID is the hash of Bucket, so that the size of a key in bucketStore is bounded.
	bucketID string
	// tokenInterval is the time in which a bucket gains one token.
	tokenInterval time.Duration
	trustedRanges []netip.Prefix
}

// newRateLimiter returns nil if config sets no limit.
func newRateLimiter(config *RateLimit) (*rateLimiter, error) {
	if config == nil || config.Average == 0 {
		return nil, nil
	}
	if config.Average < 0 {
		return nil, fmt.Errorf("average is %d, and must not be negative", config.Average)
	}
	if config.Bucket == "" {
		return nil, errors.New("bucket is required")
	}
	limiter := &rateLimiter{
		bucketID:      fmt.Sprintf("%.16x", sha256.Sum256([]byte(config.Bucket))),
		tokenInterval: refillPeriod / time.Duration(config.Average),
	}
	for index, text := range config.TrustedCIDRs {
		prefix, err := parseRange(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("trustedCIDRs[%d]: %w", index, err)
		}
		limiter.trustedRanges = append(limiter.trustedRanges, prefix)
	}
	return limiter, nil
}

// parseRange parses a CIDR range, or an address as the range of only that address.
func parseRange(text string) (netip.Prefix, error) {
	if address := parseAddress(text); address.IsValid() {
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	// Unlike netip.ParsePrefix, this converts an IPv4-mapped range to IPv4, as parseAddress does for an address.
	_, network, err := net.ParseCIDR(text)
	if err != nil {
		return netip.Prefix{}, err
	}
	prefix, err := netip.ParsePrefix(network.String())
	return prefix, err
}

// parseAddress accepts an optional port, which some load balancers add. It returns the zero Addr for invalid text.
func parseAddress(text string) netip.Addr {
	address, err := netip.ParseAddr(text)
	if err != nil {
		addressAndPort, err := netip.ParseAddrPort(text)
		if err != nil {
			return netip.Addr{}
		}
		address = addressAndPort.Addr()
	}
	return address.Unmap().WithZone("")
}

// allowRequest takes a token from the bucket of the request's client, and reports whether there was one.
func (l *rateLimiter) allowRequest(request *http.Request) bool {
	client := l.getClientAddress(request)
	bucketsMutex.Lock()
	defer bucketsMutex.Unlock()
	return buckets.takeToken(l.bucketID, client, l.tokenInterval, time.Since(clockOrigin))
}

// getClientAddress returns the connection's address or, if that is trusted, the last untrusted one in X-Forwarded-For.
// If there is none, or an entry is not an address, it returns the connection's: the client may have forged earlier entries.
func (l *rateLimiter) getClientAddress(request *http.Request) string {
	peer, _, err := net.SplitHostPort(request.RemoteAddr)
	if err != nil {
		peer = request.RemoteAddr
	}
	if len(l.trustedRanges) == 0 || !l.isTrusted(parseAddress(peer)) {
		return peer
	}
	entries := strings.Split(strings.Join(request.Header["X-Forwarded-For"], ","), ",")
	for index := len(entries) - 1; index >= 0; index-- {
		entry := strings.TrimSpace(entries[index])
		if entry == "" {
			continue
		}
		address := parseAddress(entry)
		if !address.IsValid() {
			return peer
		}
		if !l.isTrusted(address) {
			return address.String()
		}
	}
	return peer
}

func (l *rateLimiter) isTrusted(address netip.Addr) bool {
	for _, prefix := range l.trustedRanges {
		if prefix.Contains(address) {
			return true
		}
	}
	return false
}
