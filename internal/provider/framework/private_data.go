package framework

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// PrivateData is the data that a resource stores in Terraform's private state.
type PrivateData struct {
	// InstanceID distinguishes the object that this resource created or imported from a later one with the same name.
	InstanceID string `json:"mark,omitempty"`
	// Port and UpstreamPort restore a service's manually removed ports when the configuration does not set them.
	Port         int `json:"port,omitempty"`
	UpstreamPort int `json:"upstream_port,omitempty"`
	// Fingerprint identifies the last applied or imported certificate, regardless of later changes to its variable.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Imported is true from an import until the first successful update, and enables [checkSensitiveValuesKept]. An
	// apply without changes cannot clear it, because Terraform then neither calls the provider nor saves the plan's
	// private state.
	Imported bool `json:"imported,omitempty"`
}

const privateDataKey = "ingress"

// PrivateState is the interface of terraform-plugin-framework's private state, whose type is not exported.
type PrivateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// LoadPrivate returns the value stored by [SavePrivate], or the zero value.
func LoadPrivate[M any](ctx context.Context, private PrivateState, diags *diag.Diagnostics) (m M) {
	encoded, getDiags := private.GetKey(ctx, privateDataKey)
	diags.Append(getDiags...)
	if len(encoded) == 0 { // Private state is empty before creation.
		return m
	}
	if err := json.Unmarshal(encoded, &m); err != nil {
		diags.Append(diagnostics.New("Private state cannot be read", "", "Cannot decode the private state, whose instance ID "+
			"distinguishes this resource from another with the same name: %s. Remove the resource with terraform state rm, and import "+
			"it again.", err).AsError())
	}
	return m
}

// SavePrivate stores a struct in private state, as JSON.
func SavePrivate[M any](ctx context.Context, private PrivateState, m M) diag.Diagnostics {
	encoded, _ := json.Marshal(m)
	return private.SetKey(ctx, privateDataKey, encoded)
}

// removeFromState removes a resource that no longer exists from the state, and clears its private state. Otherwise
// Terraform would pass the private state to the plan that recreates it, which would be indistinguishable from the
// second plan of a replacement.
func removeFromState(ctx context.Context, resp *resource.ReadResponse) {
	resp.State.RemoveResource(ctx)
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, privateDataKey, nil)...)
}
