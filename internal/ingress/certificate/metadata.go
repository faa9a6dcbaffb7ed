package certificate

import (
	"encoding/json"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// itemMetadata is the only item of a metadata variable. Its value is the JSON of [metadata].
const itemMetadata = "metadata"

// MetadataPrefix is the path prefix of the metadata variables of a job's certificates.
func MetadataPrefix(job string) string {
	return jobspec.CertificateMetadataRoot + jobspec.EncodePathSegment(job) + "/"
}

// metadata is the non-secret description of one version of a certificate's variable. Nomad grants read access to entire
// variables, so it is stored separately, for tokens that must not read the private key.
type metadata struct {
	// Index is the ModifyIndex of the described version. Metadata with any other index is stale, and is ignored.
	Index      uint64   `json:"index"`
	InstanceID string   `json:"mark,omitempty"`
	Names      []string `json:"names,omitempty"`
	IsDefault  bool     `json:"default,omitempty"`
	Pools      []string `json:"pools,omitempty"`
	// IsComplete is true if the variable holds a chain and its matching key.
	IsComplete bool `json:"complete,omitempty"`
	// Size is the length in bytes of the chain and the key.
	Size int `json:"size"`
}

// MetadataItems returns the items of the certificate's metadata variable, or nil if s has no items.
func (s Stored) MetadataItems() api.VariableItems {
	if s.Items == nil {
		return nil
	}
	encoded, _ := json.Marshal(metadata{
		Index: s.Index, InstanceID: s.InstanceID(), Names: s.names(), IsDefault: s.IsDefault(), IsComplete: s.IsComplete(), Size: s.size(),
		Pools: s.Pools(),
	})
	return api.VariableItems{itemMetadata: string(encoded)}
}

// parseMetadata returns nil unless items hold valid metadata of the version with the given index.
func parseMetadata(items api.VariableItems, index uint64) *metadata {
	var m metadata
	if json.Unmarshal([]byte(items[itemMetadata]), &m) != nil || m.Index != index {
		return nil
	}
	return &m
}

// MissingMetadataError reports that no new default can be set, because one of Names may already be the default.
type MissingMetadataError struct {
	// Names are the certificates that the token cannot read and that have no current metadata.
	Names []string
}

func (e *MissingMetadataError) Error() string {
	return fmt.Sprintf("the token cannot read the certificates %q, and their metadata is missing or stale", e.Names)
}

// CheckMetadata returns a [MissingMetadataError] if the set has a certificate with neither items nor current metadata.
func (s Set) CheckMetadata() error {
	var names []string
	for _, c := range s {
		if c.Items == nil && c.metadata == nil {
			names = append(names, c.Name)
		}
	}
	if names == nil {
		return nil
	}
	return &MissingMetadataError{Names: names}
}
