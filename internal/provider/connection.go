package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

type connectionModel struct {
	Address       string            `tfsdk:"address"`
	Token         string            `tfsdk:"token"`
	HTTPAuth      string            `tfsdk:"http_auth"`
	Headers       map[string]string `tfsdk:"headers"`
	CAFile        string            `tfsdk:"ca_file"`
	CAPath        string            `tfsdk:"ca_path"`
	CAPEM         string            `tfsdk:"ca_pem"`
	CertFile      string            `tfsdk:"cert_file"`
	CertPEM       string            `tfsdk:"cert_pem"`
	KeyFile       string            `tfsdk:"key_file"`
	KeyPEM        string            `tfsdk:"key_pem"`
	TLSServerName string            `tfsdk:"tls_server_name"`
	SkipVerify    types.Bool        `tfsdk:"skip_verify"`
	Namespace     types.String      `tfsdk:"namespace"`
	AuthJWT       *jwtModel         `tfsdk:"auth_jwt"`
}

type jwtModel struct {
	AuthMethod string `tfsdk:"auth_method"`
	Token      string `tfsdk:"token"`
	TokenEnv   string `tfsdk:"token_env"`
}

func decodeNomadConfig(ctx context.Context, object types.Object, diags *diag.Diagnostics) client.NomadConfig {
	var model struct {
		connectionModel
		Region string `tfsdk:"region"`
	}
	diags.Append(object.As(ctx, &model, tfvalue.UnsetAsEmpty)...)
	return client.NomadConfig{
		Connection:       model.toConnection(tfvalue.IsFullyKnown(ctx, object), diags),
		Region:           model.Region,
		Namespace:        model.Namespace.ValueString(),
		NamespaceUnknown: object.IsUnknown() || model.Namespace.IsUnknown(),
	}
}

func decodeConsulConfig(ctx context.Context, object types.Object, diags *diag.Diagnostics) client.ConsulConfig {
	var model struct {
		connectionModel
		Datacenter string `tfsdk:"datacenter"`
		Partition  string `tfsdk:"partition"`
	}
	diags.Append(object.As(ctx, &model, tfvalue.UnsetAsEmpty)...)
	return client.ConsulConfig{
		Connection: model.toConnection(tfvalue.IsFullyKnown(ctx, object), diags),
		Datacenter: model.Datacenter,
		Namespace:  model.Namespace.ValueString(),
		Partition:  model.Partition,
	}
}

func (m connectionModel) toConnection(known bool, diags *diag.Diagnostics) client.Connection {
	c := client.Connection{
		Unknown:  !known,
		Address:  m.Address,
		Token:    m.Token,
		JWT:      (*client.JWT)(m.AuthJWT),
		HTTPAuth: m.HTTPAuth,
		Headers:  m.Headers,
		TLS: client.TLS{
			CAFile:     m.CAFile,
			CAPath:     m.CAPath,
			CAPEM:      m.CAPEM,
			CertFile:   m.CertFile,
			CertPEM:    m.CertPEM,
			KeyFile:    m.KeyFile,
			KeyPEM:     m.KeyPEM,
			ServerName: m.TLSServerName,
			SkipVerify: m.SkipVerify.ValueBoolPointer(),
		},
	}
	if c.IgnoresHTTPAuth() {
		diags.AddWarning(diagnostics.NoEffectSummary, "An address contains a user name and password, so the http_auth of the same "+
			"connection is not used. Remove one of them.")
	}
	return c
}
