package certificate

import (
	"errors"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

type model struct {
	framework.Identity
	framework.Operation

	CertificatePEM types.String `tfsdk:"certificate_pem"`
	Key            types.String `tfsdk:"private_key_pem"`
	// WriteOnlyKey is set only in the configuration. It is null in every plan and state.
	WriteOnlyKey types.String `tfsdk:"private_key_pem_wo"`
	Default      types.Bool   `tfsdk:"default"`
	Pools        types.Set    `tfsdk:"pools"`
	ForceDestroy types.Bool   `tfsdk:"force_destroy"`

	ID          types.String      `tfsdk:"id"`
	DNSNames    types.Set         `tfsdk:"dns_names"`
	NotAfter    timetypes.RFC3339 `tfsdk:"not_after"`
	Fingerprint types.String      `tfsdk:"fingerprint"`
}

func (m model) Subject() diagnostics.Subject {
	return diagnostics.Subject{Kind: diagnostics.Certificate, Address: m.Address()}
}

// parseChain returns the parsed certificate_pem, or the zero value if it is unknown or invalid.
func (m model) parseChain() certificate.Chain {
	c, _ := certificate.ParseChain(m.CertificatePEM.ValueString())
	return c
}

// parseKeyPair parses the certificate and the private key of a configuration. It returns false if either is invalid or
// unknown. Errors about a key have no attribute path, because Terraform prints the attribute's source lines, which may
// contain the key.
func (m model) parseKeyPair(diags *diag.Diagnostics) (certificate.Pair, bool) {
	chain, chainErr := certificate.ParseChain(m.CertificatePEM.ValueString())
	if chainErr != nil && !m.CertificatePEM.IsUnknown() {
		attribute := "certificate_pem"
		if errors.Is(chainErr, certificate.ErrContainsPrivateKey) {
			attribute = ""
		}
		diags.Append(diagnostics.New("Invalid certificate", attribute, "Cannot use certificate_pem: %s.", chainErr).AsError())
	}

	text, attribute := m.Key, "private_key_pem"
	if text.IsNull() {
		text, attribute = m.WriteOnlyKey, "private_key_pem_wo"
	}
	key, keyErr := certificate.ParseKey(text.ValueString())
	switch {
	case m.Key.IsUnknown() || m.WriteOnlyKey.IsUnknown():
	case m.Key.IsNull() == m.WriteOnlyKey.IsNull():
		diags.Append(diagnostics.New("Invalid private key", "",
			"A certificate has one key. Set either private_key_pem or private_key_pem_wo.").AsError())
	case keyErr != nil:
		diags.Append(diagnostics.New("Invalid private key", "", "Cannot use %s: %s.", attribute, keyErr).AsError())
	case chainErr == nil:
		pair, err := certificate.NewPair(chain, key)
		if err != nil {
			diags.Append(diagnostics.New("Key does not match the certificate", "certificate_pem", "The key in %s is not the key "+
				"of the certificate for %s. Use the key with which that certificate was requested.",
				attribute, diagnostics.JoinNames(chain.Names)).AsError())
		}
		pair.Default, pair.Pools = m.Default.ValueBool(), m.listPools()
		return pair, err == nil
	}
	return certificate.Pair{}, false
}

func (m model) listPools() []string { return sets.Sorted(tfvalue.Strings(m.Pools.Elements())) }

// withComputed returns m with its computed attributes set from c.
func (m model) withComputed(c certificate.Chain) model {
	m.ID = m.FormatID()
	m.Fingerprint = tfvalue.StringOrNull(c.Fingerprint)
	m.DNSNames = types.SetValueMust(types.StringType, tfvalue.StringValues(c.DNSNames))
	m.NotAfter = timetypes.NewRFC3339Null()
	if c.PEM != "" {
		m.NotAfter = timetypes.NewRFC3339TimeValue(c.NotAfter.UTC())
	}
	return m
}

// refresh returns m updated from current, without copying the private key. If the stored key is missing or does not
// match, the fingerprint is null, which forces an update in the next plan.
func (m model) refresh(current certificate.Stored) model {
	chain := current.Chain()
	if chain.PEM != m.parseChain().PEM {
		m.CertificatePEM = tfvalue.StringOrNull(chain.PEM)
	}
	if current.IsDefault() != m.Default.ValueBool() {
		m.Default = types.BoolValue(current.IsDefault())
	}
	m.Pools = tfvalue.RefreshSet(m.Pools, m.listPools(), current.Pools())
	if m = m.withComputed(chain); !current.IsComplete() {
		m.Fingerprint = types.StringNull()
	}
	return m
}

// hasSameCertificate reports whether the plan m is equivalent to state, so that the variable needs no write. Keys are
// not compared, because a certificate matches exactly one key.
func (m model) hasSameCertificate(state model) bool {
	return !state.Fingerprint.IsNull() && m.parseChain().PEM == state.parseChain().PEM &&
		m.Default.ValueBool() == state.Default.ValueBool() && m.Pools.Equal(state.Pools)
}
