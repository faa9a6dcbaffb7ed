package plugin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sort"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

// deniedWait is how long the list of certificates blocks while the task may not read it. A new policy does not end a query.
const deniedWait = 10 * time.Second

// A certificate is one of the job's certificate variables.
type certificate struct {
	Path, InstanceID string
	Index            uint64
	// Pair is zero if Error is set.
	Pair  keyPair
	Error string
	// Default is true if it is presented when no other certificate matches.
	Default bool
	// Names are those that Traefik selects it by. NotAfter is in Unix seconds, and 0 if Pair is zero.
	Names    []string `json:",omitempty"`
	NotAfter int64
	// Pools are the pools that present it. Empty means all.
	Pools []string `json:",omitempty"`

	// IsRecord is true for an [acme.Record], which may have no key pair yet. The next three fields are from the record.
	IsRecord      bool
	RenewAt       int64
	OrderError    string `json:",omitempty"`
	SettingsIndex uint64
	// Descriptor is set if the variable describes an issuer. It then has no key pair.
	Descriptor acme.Issuer
}

// parseKeyPair returns the leaf certificate of a pair whose key matches it.
func parseKeyPair(pair keyPair) (*x509.Certificate, error) {
	parsed, err := tls.X509KeyPair([]byte(pair.Chain), []byte(pair.Key))
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(parsed.Certificate[0])
}

func newCertificate(v variable) certificate {
	if strings.Contains(v.Path, "/"+acme.Directory) {
		return newIssuedCertificate(v)
	}
	c := certificate{Path: v.Path, Index: v.ModifyIndex, InstanceID: v.Items["mark"], Pools: strings.Fields(v.Items["pools"])}
	pair := keyPair{Chain: v.Items[acme.ChainItem], Key: v.Items[acme.KeyItem]}
	leaf, err := parseKeyPair(pair)
	if err != nil {
		logError(fmt.Errorf("the certificate in %s is skipped: %w", v.Path, err))
		// The errors of crypto/tls can quote the variable's text.
		c.Error = "it has no certificate chain with a matching private key"
		return c
	}
	c.Pair = pair
	c.Default = v.Items["default"] == "true"
	c.NotAfter = leaf.NotAfter.Unix()
	for _, name := range append([]string{leaf.Subject.CommonName}, leaf.DNSNames...) {
		if name != "" {
			c.Names = append(c.Names, strings.ToLower(name))
		}
	}
	return c
}

// newIssuedCertificate decodes the descriptor or a record of an issuer. It ignores the content of one that is invalid.
func newIssuedCertificate(v variable) certificate {
	c := certificate{Path: v.Path, Index: v.ModifyIndex, IsRecord: v.Items[acme.IssuerItem] == ""}
	descriptor := acme.Issuer{}
	if json.Unmarshal([]byte(v.Items[acme.IssuerItem]), &descriptor) == nil {
		c.Descriptor = descriptor
	}
	if r := decodeRecord(v); r.Name != "" {
		c.Names = []string{r.Name}
		c.NotAfter = r.NotAfter
		c.RenewAt = r.RenewAt
		c.OrderError = r.Error
		c.SettingsIndex = r.SettingsIndex
	}
	if c.NotAfter != 0 {
		c.Pair = keyPair{Chain: v.Items[acme.ChainItem], Key: v.Items[acme.KeyItem]}
	}
	return c
}

func variableListPath(prefix string) string { return "/v1/vars?prefix=" + url.QueryEscape(prefix) }

// watchCertificates needs only one blocking query, since the list has the index of each variable.
func watchCertificates(ctx context.Context, nomad *agent, store *inputStore, prefix string) {
	q := &query{subject: certificatesSubject, path: variableListPath(prefix)}
	nomad.watch(ctx, store, q, func(result response) error {
		listed := []variable{}
		if err := decodeList(result.body, &listed); err != nil {
			return err
		}
		var previous []certificate
		store.read(func(in *inputs) { previous = in.keys.Certificates })
		current, err := readCertificates(ctx, nomad, listed, previous, result.index)
		denied := ""
		// Nomad responds to a forbidden list with an empty one, but to a forbidden read with 403.
		if err == nil && len(listed) == 0 {
			if _, status, readErr := readVariable(ctx, nomad, prefix+"~"); status == http.StatusForbidden {
				denied = "the task may not read the variables below " + prefix + ": " + readErr.Error()
			}
		}
		wasDenied := q.wait == deniedWait
		q.wait = blockingWait
		if denied != "" {
			q.wait = deniedWait
		} else if wasDenied && err == nil {
			return errReadAgain // The list was filtered with the permissions that the task had when the query started.
		}
		store.update(func(in *inputs) { in.certificatesDenied = denied })
		if err == nil || previous != nil || len(current) > 0 {
			store.updateKeys(func(k *keys) { k.Certificates = current })
		}
		return err
	})
}

// readCertificates returns the complete set even with an error: a certificate that cannot be read keeps its previous value.
// Nomad omits from a list what the token may not read, so a certificate is removed only when its read returns 404.
func readCertificates(ctx context.Context, nomad *agent, listed []variable, previous []certificate, index uint64) ([]certificate, error) {
	previousByPath := map[string]certificate{}
	indexes := map[string]uint64{}
	paths := []string{}
	for _, v := range listed {
		if v.Path == "" {
			return previous, errors.New("the response has a variable without a path")
		}
		indexes[v.Path] = v.ModifyIndex
		paths = append(paths, v.Path)
	}
	for _, c := range previous {
		previousByPath[c.Path] = c
		if _, isListed := indexes[c.Path]; !isListed {
			paths = append(paths, c.Path)
		}
	}
	sort.Strings(paths)

	current := []certificate{}
	var failure error
	for _, path := range paths {
		old, exists := previousByPath[path]
		if exists && old.Index == indexes[path] {
			current = append(current, old)
			continue
		}
		v, status, err := readVariable(ctx, nomad, path)
		if err == nil {
			current = append(current, newCertificate(v))
		} else if status != http.StatusNotFound || index < old.Index {
			failure = fmt.Errorf("%s: %w", path, err)
			if exists {
				current = append(current, old)
			}
		}
	}
	return current, failure
}
