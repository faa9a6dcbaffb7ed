package certificate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// The items of a certificate's variable.
const (
	itemChain      = "certificate_pem"
	itemKey        = "private_key_pem"
	itemInstanceID = "mark"
	// itemPools has names, one per line. It is absent if every pool presents the certificate.
	itemPools = "pools"
)

// Prefix returns the path prefix of a job's certificate variables. The certificate name completes the path.
func Prefix(job string) string { return jobspec.CertificateRoot + jobspec.EncodePathSegment(job) + "/" }

// RequestPrefix returns the path prefix of the variables in which a job's pools request certificates from its issuers.
func RequestPrefix(job string) string {
	return "ingress/acme-requests/" + jobspec.EncodePathSegment(job) + "/"
}

// RequestPath returns the path of a pool's variable below [RequestPrefix]. A pool's name can be too long for a path.
func RequestPath(job, pool string) string { return RequestPrefix(job) + acme.Digest(pool) }

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// CheckName rejects a name that would make the variable path below the job's [Prefix] invalid or too long.
func CheckName(job, name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("a name must contain only letters, digits, hyphens and underscores, since it is part of a Nomad variable path")
	}
	if maxLength := jobspec.MaxVariablePath - len(Prefix(job)); len(name) > maxLength {
		return fmt.Errorf("a variable's path has at most %d characters, which in this job leaves %d for a name",
			jobspec.MaxVariablePath, maxLength)
	}
	return nil
}

// A Stored certificate is a variable below a job's [Prefix], written by the provider or manually.
type Stored struct {
	Name string
	// Items is nil if the token may only list the variable. In the result of an [Edit], nil deletes the variable.
	Items api.VariableItems
	// Index is the variable's ModifyIndex, or 0 for a version that is not written yet.
	Index uint64
	// metadata substitutes for nil Items. It is nil if the metadata variable is missing or stale.
	metadata *metadata
}

// InstanceID returns the ID that distinguishes creations of one name. A manually written variable has none.
func (s Stored) InstanceID() string {
	if s.metadata != nil {
		return s.metadata.InstanceID
	}
	return s.Items[itemInstanceID]
}

// names returns [Chain.Names], or nil if they are unknown.
func (s Stored) names() []string {
	if s.metadata != nil {
		return s.metadata.Names
	}
	return s.Chain().Names
}

// Chain returns the stored chain, or the zero value if it is missing or invalid.
func (s Stored) Chain() Chain {
	c, _ := ParseChain(s.Items[itemChain])
	return c
}

// IsComplete reports whether the variable contains a chain and its matching key.
func (s Stored) IsComplete() bool {
	if s.metadata != nil {
		return s.metadata.IsComplete
	}
	c := s.Chain()
	k, err := ParseKey(s.Items[itemKey])
	if err != nil || c.PEM == "" {
		return false
	}
	_, err = NewPair(c, k)
	return err == nil
}

// IsOtherInstance reports whether s has an instance ID other than instanceID, which means that it was recreated.
func (s Stored) IsOtherInstance(instanceID string) bool {
	return s.InstanceID() != "" && s.InstanceID() != instanceID
}

// size returns the length of the chain and the key. An unknown length counts as an equal share of [MaxBytes].
func (s Stored) size() int {
	switch {
	case s.metadata != nil:
		return s.metadata.Size
	case s.Items == nil && s.Name != "":
		return MaxBytes / MaxCount
	}
	return len(s.Items[itemChain]) + len(s.Items[itemKey])
}

func (p Pair) toStored(name, instanceID string) Stored {
	s := Stored{Name: name, Items: api.VariableItems{itemChain: p.PEM, itemKey: p.key.pem, itemInstanceID: instanceID}}
	if p.Default {
		s.Items[itemDefault] = itemValueTrue
	}
	if len(p.Pools) > 0 {
		s.Items[itemPools] = strings.Join(p.Pools, "\n")
	}
	return s
}

// Pools returns [Pair.Pools].
func (s Stored) Pools() []string {
	if s.metadata != nil {
		return s.metadata.Pools
	}
	return sets.Sorted(strings.Fields(s.Items[itemPools]))
}

// isPresentedBy reports whether the pool with the given name presents s.
func (s Stored) isPresentedBy(pool string) bool {
	pools := s.Pools()
	return len(pools) == 0 || slices.Contains(pools, pool)
}

// sharesPool reports whether some pool presents both s and other.
func (s Stored) sharesPool(other Stored) bool {
	return len(s.Pools()) == 0 || slices.ContainsFunc(s.Pools(), other.isPresentedBy)
}

// A Set holds all certificates of a job, in Nomad's list order.
type Set []Stored

// NewSet builds the set from the variables below a job's [Prefix]. A variable without items is described by its
// counterpart below [MetadataPrefix], if variables includes a current one.
func NewSet(job string, variables []*api.Variable) (s Set) {
	prefix, metadataPrefix := Prefix(job), MetadataPrefix(job)
	itemsByPath := map[string]api.VariableItems{}
	for _, v := range variables {
		itemsByPath[v.Path] = v.Items
	}
	for _, v := range variables {
		name, isCertificate := strings.CutPrefix(v.Path, prefix)
		if !isCertificate {
			continue
		}
		c := Stored{Name: name, Items: v.Items, Index: v.ModifyIndex}
		if c.Items == nil {
			c.metadata = parseMetadata(itemsByPath[metadataPrefix+name], c.Index)
		}
		s = append(s, c)
	}
	return s
}

// Find returns the certificate with the given name, and whether it exists.
func (s Set) Find(name string) (Stored, bool) {
	if i := slices.IndexFunc(s, func(c Stored) bool { return c.Name == name }); i >= 0 {
		return s[i], true
	}
	return Stored{}, false
}

// Without returns a copy of s without the certificates for which match returns true.
func (s Set) Without(match func(Stored) bool) Set { return slices.DeleteFunc(slices.Clone(s), match) }

// The key and the only value of the item that identifies the default certificate.
const (
	itemDefault   = "default"
	itemValueTrue = "true"
)

// IsDefault reports whether s is the default certificate, which Traefik presents if no other matches.
func (s Stored) IsDefault() bool {
	if s.metadata != nil {
		return s.metadata.IsDefault
	}
	return s.Items[itemDefault] == itemValueTrue
}

// HasDefault reports whether s contains a default certificate.
func (s Set) HasDefault() bool { return slices.ContainsFunc(s, Stored.IsDefault) }

// checkDefault rejects making desired the default certificate if s already has another default.
func (s Set) checkDefault(current, desired Stored) error {
	i := slices.IndexFunc(s, func(other Stored) bool { return other.IsDefault() && other.Name != desired.Name })
	if i >= 0 && desired.IsDefault() && !current.IsDefault() {
		return newConflictError(claim.Claim{Kind: claim.Role, Name: itemDefault}, s[i].Name)
	}
	return nil
}
