package provider

import (
	"fmt"
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

var headerNamePattern = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

func nomadAttribute() schema.Attribute {
	const terraformCloudNote = " The variable is ignored when `TFC_RUN_ID` is set, since it then describes Terraform Cloud's runner."

	attributes := connectionAttributes("NOMAD", connectionDefaults{
		address:    "`NOMAD_ADDR`, then `http://127.0.0.1:4646`",
		token:      "`NOMAD_TOKEN`",
		skipVerify: "`NOMAD_SKIP_VERIFY`",
	})
	attributes["namespace"] = optionalString("Namespace of resources that do not set one. " +
		"Defaults to `NOMAD_NAMESPACE`, then `default`." + terraformCloudNote)
	attributes["region"] = optionalString("Region of the jobs. Defaults to `NOMAD_REGION`, then the agent's region." +
		terraformCloudNote)
	return schema.SingleNestedAttribute{
		MarkdownDescription: "Connection settings for Nomad. Defaults to the `NOMAD_*` variables.",
		Optional:            true,
		Attributes:          attributes,
		Validators:          validators.WarnIfEmpty,
	}
}

func consulAttribute() schema.Attribute {
	attributes := connectionAttributes("CONSUL", connectionDefaults{ //nolint:gosec // These are variable names, not secrets.
		address:    "`CONSUL_HTTP_ADDR`, then `localhost:8500`. Without a scheme, `CONSUL_HTTP_SSL` chooses one",
		token:      "the file named by `CONSUL_HTTP_TOKEN_FILE`, then `CONSUL_HTTP_TOKEN`",
		skipVerify: "the opposite of `CONSUL_HTTP_SSL_VERIFY`",
	})
	attributes["datacenter"] = optionalString("Datacenter to query for health and intentions. Defaults to the agent's datacenter.")
	attributes["namespace"] = optionalString("Consul Enterprise namespace. Defaults to `CONSUL_NAMESPACE`, then the token's.")
	attributes["partition"] = optionalString("Consul Enterprise admin partition. Defaults to `CONSUL_PARTITION`, then the token's.")
	return schema.SingleNestedAttribute{
		MarkdownDescription: "Connection settings for Consul. Defaults to the `CONSUL_*` variables.",
		Optional:            true,
		Attributes:          attributes,
		Validators:          validators.WarnIfEmpty,
	}
}

// connectionDefaults describes the defaults whose environment variable names differ between Nomad and Consul.
type connectionDefaults struct {
	address, token, skipVerify string
}

func connectionAttributes(envPrefix string, defaults connectionDefaults) map[string]schema.Attribute {
	describeEnvDefault := func(name string) string { return fmt.Sprintf(" Defaults to `%s_%s`.", envPrefix, name) }

	address := optionalString("Address of the HTTP API. Defaults to " + defaults.address + ".")
	address.Validators = []validator.String{validators.HTTPAddress}

	return map[string]schema.Attribute{
		"address": address,
		"token":   sensitiveString("ACL token. Defaults to "+defaults.token+".", "auth_jwt"),
		"http_auth": sensitiveString("Basic authentication for a proxy in front of the API, as `user:password`." +
			describeEnvDefault("HTTP_AUTH")),
		"headers": schema.MapAttribute{
			MarkdownDescription: "Headers to send with every request. Defaults to none.",
			ElementType:         types.StringType,
			Optional:            true,
			Sensitive:           true,
			Validators: []validator.Map{
				mapvalidator.KeysAre(stringvalidator.RegexMatches(headerNamePattern, "must be the name of an HTTP header")),
			},
		},
		"ca_file": optionalString("Path of the CA certificates to trust, instead of the system's."+describeEnvDefault("CACERT"),
			"ca_path", "ca_pem"),
		"ca_path":   optionalString("Path of a directory of CA certificates to trust."+describeEnvDefault("CAPATH"), "ca_pem"),
		"ca_pem":    optionalString("CA certificates to trust, as PEM text. Defaults to the files."),
		"cert_file": optionalString("Path of the client certificate."+describeEnvDefault("CLIENT_CERT"), "cert_pem"),
		"cert_pem":  optionalString("Client certificate, as PEM text. Defaults to the file."),
		"key_file":  optionalString("Path of the client certificate's key."+describeEnvDefault("CLIENT_KEY"), "key_pem"),
		"key_pem":   sensitiveString("Key of the client certificate, as PEM text. Defaults to the file."),
		"tls_server_name": optionalString("Name to expect in the server's certificate, instead of the address's host." +
			describeEnvDefault("TLS_SERVER_NAME")),
		"skip_verify": schema.BoolAttribute{
			MarkdownDescription: "Accept any server certificate. Defaults to " + defaults.skipVerify + ", then `false`.",
			Optional:            true,
		},
		"auth_jwt": schema.SingleNestedAttribute{
			MarkdownDescription: "Log in with a JSON Web Token, such as a run's workload identity, instead of `token`. " +
				"The provider logs in again when the ACL token expires. Defaults to none.",
			Optional: true,
			Attributes: map[string]schema.Attribute{
				"auth_method": schema.StringAttribute{
					MarkdownDescription: "Name of the ACL auth method.",
					Required:            true,
					Validators:          []validator.String{stringvalidator.LengthAtLeast(1)},
				},
				"token":     sensitiveString("The JWT. Defaults to the variable named by `token_env`.", "token_env"),
				"token_env": optionalString("Environment variable that holds the JWT. Defaults to `" + client.DefaultJWTEnv + "`."),
			},
		},
	}
}

// optionalString returns an optional string attribute that conflicts with the sibling attributes named in conflicts.
func optionalString(description string, conflicts ...string) schema.StringAttribute {
	attribute := schema.StringAttribute{MarkdownDescription: description, Optional: true}
	for _, name := range conflicts {
		sibling := path.MatchRelative().AtParent().AtName(name)
		attribute.Validators = append(attribute.Validators, stringvalidator.ConflictsWith(sibling))
	}
	return attribute
}

func sensitiveString(description string, conflicts ...string) schema.StringAttribute {
	attribute := optionalString(description, conflicts...)
	attribute.Sensitive = true
	return attribute
}
