package service

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// backendModel is the Terraform representation of a [traefik.Backend].
type backendModel struct {
	Discovery       types.String `tfsdk:"discovery"`
	Tag             types.String `tfsdk:"destination_tag"`
	DestinationPort types.Int64  `tfsdk:"destination_port"`
	ProxyProtocol   types.Int64  `tfsdk:"send_proxy_protocol"`
	Addresses       types.Set    `tfsdk:"destination_addresses"`
	BackendTLS      types.Object `tfsdk:"destination_tls"`
	HealthCheckPath types.String `tfsdk:"health_check_path"`
	StickyCookie    types.String `tfsdk:"sticky_cookie"`
	Split           types.List   `tfsdk:"split"`
}

var (
	backendTLSTypes = map[string]attr.Type{"ca_pem": types.StringType, "server_name": types.StringType, "insecure": types.BoolType}
	shareTypes      = map[string]attr.Type{"destination": types.StringType, "tag": types.StringType, "weight": types.Int64Type}
)

// toBackend converts m to a normalized [traefik.Backend]. Null and unknown values become zero values.
func (m backendModel) toBackend() traefik.Backend {
	b := traefik.Backend{
		Discovery:       strings.ToLower(m.Discovery.ValueString()),
		Tag:             m.Tag.ValueString(),
		Port:            tfvalue.Int(m.DestinationPort),
		ProxyProtocol:   tfvalue.Int(m.ProxyProtocol),
		Addresses:       tfvalue.Strings(m.Addresses.Elements()),
		HealthCheckPath: m.HealthCheckPath.ValueString(),
		StickyCookie:    m.StickyCookie.ValueString(),
	}
	if tfvalue.IsSet(m.BackendTLS) {
		// The validator of ca_pem reports the parse error.
		authorities, _ := certificate.ParseCABundle(tfvalue.Field[types.String](m.BackendTLS, "ca_pem").ValueString())
		b.TLS = &traefik.BackendTLS{
			CA:         authorities,
			ServerName: traefik.NormalizeHost(tfvalue.Field[types.String](m.BackendTLS, "server_name").ValueString()),
			Insecure:   tfvalue.Field[types.Bool](m.BackendTLS, "insecure").ValueBool(),
		}
	}
	for _, element := range m.Split.Elements() {
		share, _ := element.(types.Object)
		b.Split = append(b.Split, traefik.Share{
			Destination: tfvalue.Field[types.String](share, "destination").ValueString(),
			Tag:         tfvalue.Field[types.String](share, "tag").ValueString(),
			Weight:      tfvalue.Int(tfvalue.Field[types.Int64](share, "weight")),
		})
	}
	return b.Normalize()
}

// refreshBackend returns m updated from current. An attribute whose normalized value is unchanged keeps its value in m.
func (m backendModel) refreshBackend(current traefik.Backend) backendModel {
	previous := m.toBackend()
	current = current.Normalize()
	if previous.Discovery != current.Discovery {
		m.Discovery = tfvalue.StringOrNull(current.Discovery)
	}
	m.Tag = tfvalue.StringOrNull(current.Tag)
	m.DestinationPort, m.ProxyProtocol = tfvalue.IntOrNull(current.Port), tfvalue.IntOrNull(current.ProxyProtocol)
	m.Addresses = tfvalue.RefreshSet(m.Addresses, previous.Addresses, current.Addresses)
	m.HealthCheckPath = tfvalue.StringOrNull(current.HealthCheckPath)
	m.StickyCookie = tfvalue.StringOrNull(current.StickyCookie)
	if current.TLS == nil || !reflect.DeepEqual(previous.TLS, current.TLS) {
		m.BackendTLS = toBackendTLSObject(current.TLS)
	}
	if current.Split == nil || !slices.Equal(previous.Split, current.Split) {
		m.Split = toSplitList(current.Split)
	}
	return m
}

func toBackendTLSObject(tls *traefik.BackendTLS) types.Object {
	if tls == nil {
		return types.ObjectNull(backendTLSTypes)
	}
	return types.ObjectValueMust(backendTLSTypes, map[string]attr.Value{
		"ca_pem":      tfvalue.StringOrNull(tls.CA),
		"server_name": tfvalue.StringOrNull(tls.ServerName),
		"insecure":    toBoolOrNull(tls.Insecure),
	})
}

func toSplitList(split []traefik.Share) types.List {
	shareType := types.ObjectType{AttrTypes: shareTypes}
	if len(split) == 0 {
		return types.ListNull(shareType)
	}
	var shares []attr.Value
	for _, share := range split {
		shares = append(shares, types.ObjectValueMust(shareTypes, map[string]attr.Value{
			"destination": types.StringValue(share.Destination),
			"tag":         tfvalue.StringOrNull(share.Tag),
			"weight":      types.Int64Value(int64(share.Weight)),
		}))
	}
	return types.ListValueMust(shareType, shares)
}

// isBackendKnown reports whether discovery, destination_tag, destination_addresses and split are fully known.
func (m backendModel) isBackendKnown() bool {
	return tfvalue.AllKnown(m.Discovery, m.Tag) && isFullyKnown(m.Addresses) && isFullyKnown(m.Split)
}

func isFullyKnown(value attr.Value) bool {
	return value.IsNull() || tfvalue.IsFullyKnown(context.Background(), value)
}
