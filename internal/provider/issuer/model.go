package issuer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

type model struct {
	framework.Identity
	framework.Operation

	Email        types.String `tfsdk:"email"`
	Domains      types.Set    `tfsdk:"domains"`
	Wildcards    types.Set    `tfsdk:"wildcards"`
	DirectoryURL types.String `tfsdk:"directory_url"`
	CAPEM        types.String `tfsdk:"ca_pem"`
	EAB          types.Object `tfsdk:"eab"`
	KeyType      types.String `tfsdk:"key_type"`
	DNS          types.Object `tfsdk:"dns"`
	Env          types.Map    `tfsdk:"env"`
	// WriteOnlyEnv is set only in the configuration. It is null in every plan and state.
	WriteOnlyEnv        types.Map   `tfsdk:"env_wo"`
	WriteOnlyEnvVersion types.Int64 `tfsdk:"env_wo_version"`
	ForceDestroy        types.Bool  `tfsdk:"force_destroy"`

	ID           types.String `tfsdk:"id"`
	NomadJob     types.String `tfsdk:"nomad_job"`
	Certificates types.List   `tfsdk:"certificates"`
}

type eabModel struct {
	KeyID   types.String `tfsdk:"key_id"`
	HMACKey types.String `tfsdk:"hmac_key"`
}

type dnsModel struct {
	Provider         types.String         `tfsdk:"provider"`
	Resolvers        types.List           `tfsdk:"resolvers"`
	PropagationDelay timetypes.GoDuration `tfsdk:"propagation_delay"`
}

type certificateModel struct {
	Name     types.String `tfsdk:"name"`
	NotAfter types.String `tfsdk:"not_after"`
	Error    types.String `tfsdk:"error"`
}

func (m model) Subject() diagnostics.Subject {
	return diagnostics.Subject{Kind: diagnostics.Issuer, Address: m.Address()}
}

// newImportedModel returns a model whose collections are null and have their types.
func newImportedModel(identity framework.Identity) model {
	return model{
		Identity: identity, Operation: framework.DefaultOperation(), ForceDestroy: types.BoolValue(false),
		Domains: types.SetNull(types.StringType), Wildcards: types.SetNull(types.StringType),
		Env: types.MapNull(types.StringType), WriteOnlyEnv: types.MapNull(types.StringType),
		EAB: newNullObject(eabAttribute.GetType()), DNS: newNullObject(dnsAttribute.GetType()),
		Certificates: types.ListValueMust(certificateObject.Type(), nil),
	}
}

func newNullObject(objectType attr.Type) types.Object {
	withAttributes, _ := objectType.(attr.TypeWithAttributeTypes)
	return types.ObjectNull(withAttributes.AttributeTypes())
}

// toSettings returns the configured settings, without the write-only environment.
func (m model) toSettings(ctx context.Context, diags *diag.Diagnostics) acme.Settings {
	eab, dns := tfvalue.Unpack[eabModel](ctx, m.EAB, diags), tfvalue.Unpack[dnsModel](ctx, m.DNS, diags)
	delay, _ := time.ParseDuration(dns.PropagationDelay.ValueString()) // A null value is 0.
	return acme.Settings{
		Issuer: acme.Issuer{
			Name: m.Name.ValueString(), Domains: sets.Sorted(tfvalue.Strings(m.Domains.Elements())),
			Wildcards: sets.Sorted(tfvalue.Strings(m.Wildcards.Elements())),
		},
		Email: m.Email.ValueString(), DirectoryURL: m.DirectoryURL.ValueString(), CAPEM: m.CAPEM.ValueString(),
		KeyType: m.KeyType.ValueString(), EAB: acme.EAB{KeyID: eab.KeyID.ValueString(), HMACKey: eab.HMACKey.ValueString()},
		DNS: acme.DNS{
			Provider: dns.Provider.ValueString(), Resolvers: tfvalue.Strings(dns.Resolvers.Elements()),
			PropagationDelay: int64(delay / time.Second),
		},
		Env: tfvalue.StringMap(m.Env), WriteOnlyEnvVersion: m.WriteOnlyEnvVersion.ValueInt64(),
	}
}

// refresh returns m updated from current. It keeps the form of each value that is equivalent.
func (m model) refresh(ctx context.Context, current acme.Settings, diags *diag.Diagnostics) model {
	prior := m.toSettings(ctx, diags)
	m.ID, m.NomadJob = m.FormatID(), types.StringValue(m.Subject().IssuerLocation().JobName())
	m.Email, m.DirectoryURL = types.StringValue(current.Email), types.StringValue(current.DirectoryURL)
	m.CAPEM, m.KeyType = tfvalue.StringOrNull(current.CAPEM), types.StringValue(current.KeyType)
	m.Domains = tfvalue.RefreshSet(m.Domains, prior.Issuer.Domains, current.Issuer.Domains)
	m.Wildcards = tfvalue.RefreshSet(m.Wildcards, prior.Issuer.Wildcards, current.Issuer.Wildcards)
	m.WriteOnlyEnvVersion = tfvalue.IntOrNull(int(current.WriteOnlyEnvVersion))
	if !maps.Equal(prior.Env, current.Env) {
		m.Env = tfvalue.RefreshMap(m.Env, prior.Env, current.Env)
	}
	if m.EAB = newNullObject(eabAttribute.GetType()); current.EAB.KeyID != "" {
		eab := eabModel{types.StringValue(current.EAB.KeyID), types.StringValue(current.EAB.HMACKey)}
		m.EAB = tfvalue.Pack(ctx, eabAttribute, eab, diags)
	}
	if prior.DNS.Provider != current.DNS.Provider || prior.DNS.PropagationDelay != current.DNS.PropagationDelay ||
		!slices.Equal(prior.DNS.Resolvers, current.DNS.Resolvers) {
		m.DNS = toDNSValue(ctx, current.DNS, diags)
	}
	return m
}

func toDNSValue(ctx context.Context, dns acme.DNS, diags *diag.Diagnostics) types.Object {
	if dns.Provider == "" {
		return newNullObject(dnsAttribute.GetType())
	}
	fields := dnsModel{types.StringValue(dns.Provider), types.ListNull(types.StringType), timetypes.NewGoDurationNull()}
	if len(dns.Resolvers) > 0 {
		fields.Resolvers = types.ListValueMust(types.StringType, tfvalue.StringValues(dns.Resolvers))
	}
	if dns.PropagationDelay > 0 {
		fields.PropagationDelay = tfvalue.Duration(time.Duration(dns.PropagationDelay) * time.Second)
	}
	return tfvalue.Pack(ctx, dnsAttribute, fields, diags)
}

func toCertificatesValue(ctx context.Context, names []acme.NameStatus, diags *diag.Diagnostics) types.List {
	elements := []certificateModel{}
	for _, n := range names {
		element := certificateModel{Name: types.StringValue(n.Name), Error: tfvalue.StringOrNull(n.Error)}
		if n.NotAfter != 0 {
			element.NotAfter = types.StringValue(time.Unix(n.NotAfter, 0).UTC().Format(time.RFC3339))
		}
		elements = append(elements, element)
	}
	list, listDiags := types.ListValueFrom(ctx, certificateObject.Type(), elements)
	diags.Append(listDiags...)
	return list
}
