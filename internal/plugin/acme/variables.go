package acme

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// Directory is the path segment below a job's certificate prefix that has its issuers and their records. No
// ingress_certificate can have this name.
const Directory = "~acme/"

// The items of the variables.
const (
	// IssuerItem has the JSON of [Issuer].
	IssuerItem = "issuer"
	// RecordItem has the JSON of [Record]. Once the name has a certificate, the variable also has ChainItem and KeyItem.
	RecordItem = "record"
	ChainItem  = "certificate_pem"
	KeyItem    = "private_key_pem"
	// SettingsItem has the JSON of [Settings].
	SettingsItem = "settings"
	// RequestsItem has the JSON of [Requests], compressed by protocol.Compress.
	RequestsItem = "requests"
)

// Config has the paths of an issuer's variables.
type Config struct {
	// Settings is written by the provider, and Registration by the issuer.
	Settings     string `json:"settings" yaml:"settings"`
	Registration string `json:"registration" yaml:"registration"`
	// Records and Requests are prefixes.
	Records  string `json:"records" yaml:"records"`
	Requests string `json:"requests" yaml:"requests"`
}

// FormatRecordPath returns the path of the record of name below prefix. A path is too short for a DNS name, and cannot
// contain a dot.
func FormatRecordPath(prefix, name string) string { return prefix + Digest(name) }

// DigestLength is the length of the result of [Digest].
const DigestLength = 24

// Digest returns the start of the SHA-256 of text, in hex.
func Digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:DigestLength] }

// ParsePath returns the name of the issuer that a variable below a job's certificate prefix belongs to, and whether the
// variable is a record. The name is empty for an ingress_certificate.
func ParsePath(prefix, path string) (string, bool) {
	if !strings.HasPrefix(path, prefix+Directory) {
		return "", false
	}
	segments := strings.Split(strings.TrimPrefix(path, prefix+Directory), "/")
	return segments[0], len(segments) > 1
}
