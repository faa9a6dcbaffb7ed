package issuer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

var nonEmpty = []validator.String{stringvalidator.LengthAtLeast(1)}

var eabAttribute = schema.SingleNestedAttribute{
	MarkdownDescription: "An external account binding, for a CA that requires one.", Optional: true,
	Attributes: map[string]schema.Attribute{
		"key_id":   schema.StringAttribute{MarkdownDescription: "The key's identifier.", Required: true, Validators: nonEmpty},
		"hmac_key": schema.StringAttribute{MarkdownDescription: "The key, in base64url.", Required: true, Sensitive: true},
	},
}

var dnsAttribute = schema.SingleNestedAttribute{
	MarkdownDescription: "Use the DNS-01 challenge. Without it the issuer uses HTTP-01, which needs a pool's `http_port`.", Optional: true,
	Attributes: map[string]schema.Attribute{
		"provider": schema.StringAttribute{
			MarkdownDescription: "One of [Traefik's DNS providers](https://go-acme.github.io/lego/dns/), such as `cloudflare`.",
			Required:            true, Validators: nonEmpty,
		},
		"resolvers": schema.ListAttribute{
			MarkdownDescription: "The DNS servers, as `host:port`, with which to find the zone. Defaults to the node's.",
			ElementType:         types.StringType, Optional: true,
			Validators: []validator.List{
				listvalidator.SizeAtLeast(1), listvalidator.NoNullValues(), listvalidator.ValueStringsAre(nonEmpty...),
			},
		},
		"propagation_delay": schema.StringAttribute{
			MarkdownDescription: "How long to wait after writing the record, instead of polling the zone's name servers for it.",
			CustomType:          timetypes.GoDurationType{}, Optional: true,
			Validators: []validator.String{validators.DurationBetween(time.Second, time.Hour)},
		},
	},
}

var certificateObject = schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
	"name": schema.StringAttribute{MarkdownDescription: "A host or a wildcard.", Computed: true},
	"not_after": schema.StringAttribute{
		MarkdownDescription: "The expiry time, in RFC 3339 form. Null until the first certificate is issued.", Computed: true,
	},
	"error": schema.StringAttribute{MarkdownDescription: "Why the last order failed or was postponed, or null.", Computed: true},
}}

func newNameValidators(summary, rule string, check func(string) error) []validator.Set {
	return []validator.Set{
		setvalidator.SizeBetween(1, issuer.MaxDomains), setvalidator.NoNullValues(),
		setvalidator.ValueStringsAre(validators.String(summary, rule, check)),
	}
}

func (handler) Schema(ctx context.Context) schema.Schema {
	return schema.Schema{
		MarkdownDescription: "Gets a certificate by ACME for every host in `domains` that a pool of the job terminates TLS for, unless " +
			"an `ingress_certificate` covers it. Each is ordered once, served on every node, and renewed with no Terraform run. " +
			"Creating it accepts the CA's terms of service. See [Automatic certificates](../guides/certificates.md).",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{
				MarkdownDescription: "Letters, digits, hyphens and underscores. A change replaces the resource.",
				Required:            true, PlanModifiers: []planmodifier.String{schemas.ReplaceIfDiffers()},
			},
			"job":       schemas.JobName("The job whose pools get the certificates."),
			"namespace": schemas.Namespace(),
			"email": schema.StringAttribute{
				MarkdownDescription: "The contact address with which the account is registered.", Required: true,
				Validators: []validator.String{validators.String("Invalid email", "must be an email address", issuer.CheckEmail)},
			},
			"domains": schema.SetAttribute{
				MarkdownDescription: "Only hosts at or below these domains get a certificate.",
				ElementType:         types.StringType, Required: true,
				Validators: newNameValidators("Invalid domain", "must be a domain", issuer.CheckDomain),
			},
			"wildcards": schema.SetAttribute{
				MarkdownDescription: "Names such as `*.example.com`, each ordered in place of the hosts that it covers. Needs `dns`.",
				ElementType:         types.StringType, Optional: true,
				Validators: newNameValidators("Invalid wildcard", "must be a wildcard", issuer.CheckWildcard),
			},
			"directory_url": schema.StringAttribute{
				MarkdownDescription: "The ACME server. A change orders every certificate again. Defaults to Let's Encrypt's, `" +
					issuer.DefaultDirectoryURL + "`.",
				Optional: true, Computed: true, Default: stringdefault.StaticString(issuer.DefaultDirectoryURL),
				Validators: []validator.String{validators.String("Invalid directory_url", "must be a URL", issuer.CheckDirectoryURL)},
			},
			"ca_pem": schemas.ValidatedString("The CAs that sign the ACME server's own certificate, in PEM. "+
				"Defaults to the system's roots.",
				"Invalid ca_pem", "must be PEM certificates", func(text string) error {
					_, err := certificate.ParseCABundle(text)
					return err
				}),
			"eab": eabAttribute,
			"key_type": schema.StringAttribute{
				MarkdownDescription: fmt.Sprintf("The type of the certificates' keys: `%s`. A change orders every certificate again. "+
					"Defaults to `%s`.", strings.Join(issuer.KeyTypes, "`, `"), issuer.DefaultKeyType),
				Optional: true, Computed: true, Default: stringdefault.StaticString(issuer.DefaultKeyType),
				Validators: []validator.String{stringvalidator.OneOf(issuer.KeyTypes...)},
			},
			"dns": dnsAttribute,
			"env": schema.MapAttribute{
				MarkdownDescription: "Environment variables for the DNS provider. Only the issuer's task gets them. " +
					"Terraform stores them in the state.",
				ElementType: types.StringType, Optional: true, Sensitive: true,
			},
			"env_wo": schema.MapAttribute{
				MarkdownDescription: "More environment variables, never stored in a state or plan. Needs `env_wo_version`, and Terraform " +
					"or OpenTofu 1.11.",
				ElementType: types.StringType, Optional: true, Sensitive: true, WriteOnly: true,
			},
			"env_wo_version": schema.Int64Attribute{
				MarkdownDescription: "Change this number to send `env_wo` again.", Optional: true,
				Validators: []validator.Int64{int64validator.AtLeast(1)},
			},
			"force_destroy": schemas.Flag("Destroy it, with its certificates, even if pools present them. Apply this before the destroy."),
			"wait":          schemas.Wait(),
			"timeouts":      schemas.Timeouts(ctx),

			"id": schema.StringAttribute{MarkdownDescription: "`<job>/<name>@<namespace>`.", Computed: true},
			"nomad_job": schema.StringAttribute{
				MarkdownDescription: "The issuer's own Nomad job, `<job>-acme-<name>`. A refresh sets it to null if that job is missing, " +
					"stopped or outdated, so that the plan shows an update.",
				Computed: true,
			},
			"certificates": schema.ListNestedAttribute{
				MarkdownDescription: "The issuer's names, sorted. With `wait = false` it is not read.", NestedObject: certificateObject,
				Computed: true,
			},
		},
	}
}
