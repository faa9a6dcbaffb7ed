package service

import (
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// webModel is the Terraform representation of a [traefik.Web]. Any value may be null or unknown.
//
// The conversions are explicit because a plan runs them many times per service, and the framework's reflection is slow.
type webModel struct {
	Hosts                types.Set    `tfsdk:"hosts"`
	TLS                  types.String `tfsdk:"tls"`
	TLSOptions           types.String `tfsdk:"tls_options"`
	ExcludedPathPrefixes types.Set    `tfsdk:"excluded_path_prefixes"`

	PathPrefix        types.String `tfsdk:"path_prefix"`
	StripPathPrefix   types.Bool   `tfsdk:"strip_path_prefix"`
	AllowEncodedSlash types.Bool   `tfsdk:"allow_encoded_slash"`
	BasicAuthUsers    types.Set    `tfsdk:"basic_auth_users"`
	RateLimit         types.Int64  `tfsdk:"rate_limit"`
	Middlewares       types.List   `tfsdk:"middlewares"`
	RequestHeaders    types.Map    `tfsdk:"request_headers"`
	ResponseHeaders   types.Map    `tfsdk:"response_headers"`
	Redirect          types.Object `tfsdk:"redirect"`
}

var redirectTypes = map[string]attr.Type{"to": types.StringType, "permanent": types.BoolType}

// requestSettingValues returns the value of each attribute in [requestSettings], by name.
func (m webModel) requestSettingValues() map[string]attr.Value {
	return map[string]attr.Value{
		"path_prefix":         m.PathPrefix,
		"strip_path_prefix":   m.StripPathPrefix,
		"allow_encoded_slash": m.AllowEncodedSlash,
		"basic_auth_users":    m.BasicAuthUsers,
		"rate_limit":          m.RateLimit,
		"middlewares":         m.Middlewares,
		"request_headers":     m.RequestHeaders,
		"response_headers":    m.ResponseHeaders,
		"redirect":            m.Redirect,
	}
}

// toWeb converts m to a normalized [traefik.Web]. Null and unknown values become zero values.
func (m webModel) toWeb() traefik.Web {
	return traefik.Web{
		Hosts:                tfvalue.Strings(m.Hosts.Elements()),
		TLS:                  m.tlsMode(),
		TLSOptions:           m.TLSOptions.ValueString(),
		ExcludedPathPrefixes: tfvalue.Strings(m.ExcludedPathPrefixes.Elements()),
		PathPrefix:           m.PathPrefix.ValueString(),
		StripPathPrefix:      m.StripPathPrefix.ValueBool(),
		AllowEncodedSlash:    m.AllowEncodedSlash.ValueBool(),
		BasicAuthUsers:       tfvalue.Strings(m.BasicAuthUsers.Elements()),
		RateLimit:            tfvalue.Int(m.RateLimit),
		Middlewares:          tfvalue.Strings(m.Middlewares.Elements()),
		RequestHeaders:       tfvalue.StringMap(m.RequestHeaders),
		ResponseHeaders:      tfvalue.StringMap(m.ResponseHeaders),
		Redirect: traefik.Redirect{
			To:        tfvalue.Field[types.String](m.Redirect, "to").ValueString(),
			Permanent: tfvalue.Field[types.Bool](m.Redirect, "permanent").ValueBool(),
		},
	}.Normalize()
}

func (m webModel) tlsMode() traefik.TLSMode {
	return traefik.TLSMode(strings.ToLower(m.TLS.ValueString()))
}

// refreshWeb returns m updated from current. An attribute whose normalized value is unchanged keeps its value in m,
// such as "/a/" for "/a", false or []. Any other takes the value in current, or null if that is the zero value.
// [model.refreshExclusions] handles ExcludedPathPrefixes.
func (m webModel) refreshWeb(current traefik.Web) webModel {
	previous := m.toWeb()
	current = current.Normalize()

	m.Hosts = tfvalue.RefreshSet(m.Hosts, previous.Hosts, current.Hosts)
	m.TLS = tfvalue.PreserveCase(m.TLS, string(current.TLS))
	m.BasicAuthUsers = tfvalue.RefreshSet(m.BasicAuthUsers, previous.BasicAuthUsers, current.BasicAuthUsers)
	m.RequestHeaders = tfvalue.RefreshMap(m.RequestHeaders, previous.RequestHeaders, current.RequestHeaders)
	m.ResponseHeaders = tfvalue.RefreshMap(m.ResponseHeaders, previous.ResponseHeaders, current.ResponseHeaders)
	if previous.TLSOptions != current.TLSOptions {
		m.TLSOptions = tfvalue.StringOrNull(current.TLSOptions)
	}
	if previous.PathPrefix != current.PathPrefix {
		m.PathPrefix = tfvalue.StringOrNull(current.PathPrefix)
	}
	if previous.StripPathPrefix != current.StripPathPrefix {
		m.StripPathPrefix = toBoolOrNull(current.StripPathPrefix)
	}
	if previous.AllowEncodedSlash != current.AllowEncodedSlash {
		m.AllowEncodedSlash = toBoolOrNull(current.AllowEncodedSlash)
	}
	if previous.RateLimit != current.RateLimit {
		m.RateLimit = tfvalue.IntOrNull(current.RateLimit)
	}
	// Null values are rebuilt too: those of a zero model lack the type information that the framework requires.
	if m.Middlewares.IsNull() || !slices.Equal(previous.Middlewares, current.Middlewares) {
		m.Middlewares = toStringListOrNull(current.Middlewares)
	}
	if m.Redirect.IsNull() || previous.Redirect != current.Redirect {
		m.Redirect = toRedirectObject(current.Redirect)
	}
	return m
}

// toBoolOrNull returns null for false.
func toBoolOrNull(value bool) types.Bool {
	if !value {
		return types.BoolNull()
	}
	return types.BoolValue(true)
}

func toStringListOrNull(values []string) types.List {
	if len(values) == 0 {
		return types.ListNull(types.StringType)
	}
	return types.ListValueMust(types.StringType, tfvalue.StringValues(values))
}

func toRedirectObject(redirect traefik.Redirect) types.Object {
	if redirect == (traefik.Redirect{}) {
		return types.ObjectNull(redirectTypes)
	}
	return types.ObjectValueMust(redirectTypes, map[string]attr.Value{
		"to":        types.StringValue(redirect.To),
		"permanent": types.BoolValue(redirect.Permanent),
	})
}
