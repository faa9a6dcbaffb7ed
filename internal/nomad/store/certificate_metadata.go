package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A certificate and its metadata are two writes, and a plan takes no lock, so it can read between them. A reader polls
// for the metadata of a certificate that is newer than metadataGracePeriod.
const (
	metadataGracePeriod  = 1500 * time.Millisecond
	metadataPollInterval = 50 * time.Millisecond
)

var errMetadataPending = errors.New("a certificate was just written, and its metadata was not")

// listWithMetadata is the fallback for a token that may list prefix but not read it. It returns the variables below
// prefix without their items, followed by the complete variables below metadataPrefix.
func (j *Job) listWithMetadata(ctx context.Context, prefix, metadataPrefix string) ([]*api.Variable, error) {
	metadata, err := j.fetchByPrefix(ctx, metadataPrefix)
	if err != nil {
		return nil, err
	}
	certificates, err := j.listByPrefix(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return append(certificates, metadata...), nil
}

// fetchWithoutLock is fetchVariables, repeated while another writer is between a certificate and its metadata. The holder
// of the lock must not call it, because it would wait for its own next write.
func (j *Job) fetchWithoutLock(ctx context.Context, scope string) ([]*api.Variable, error) {
	variables, err := backoff.Retry(ctx, func() ([]*api.Variable, error) {
		variables, err := j.fetchVariables(ctx, scope)
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		if slices.ContainsFunc(variables, func(v *api.Variable) bool { return isMetadataPending(v, variables) }) {
			err = errMetadataPending
		}
		return variables, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(metadataPollInterval)), backoff.WithMaxElapsedTime(metadataGracePeriod))
	if errors.Is(err, errMetadataPending) {
		return variables, nil // A manually written certificate never gets metadata.
	}
	return variables, err
}

// isMetadataPending reports whether v is a certificate that was listed without its items, and was written within
// metadataGracePeriod and after its metadata in variables.
func isMetadataPending(v *api.Variable, variables []*api.Variable) bool {
	path, isCertificate := jobspec.ToCertificateMetadataPath(v.Path)
	return isCertificate && v.Items == nil && time.Since(time.Unix(0, v.ModifyTime)) < metadataGracePeriod &&
		!slices.ContainsFunc(variables, func(m *api.Variable) bool { return m.Path == path && m.ModifyIndex > v.ModifyIndex })
}
