package certificate

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

func (handler) Schema(ctx context.Context) schema.Schema {
	return schema.Schema{
		MarkdownDescription: "A TLS certificate that the pools of a job with an `https_port` present, by SNI. " +
			"A renewal restarts nothing.",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{
				MarkdownDescription: "Letters, digits, hyphens and underscores. It is the last path segment of the Nomad variable, " +
					"`ingress/certificates/<job>/<name>`. A change replaces the resource.",
				Required: true, PlanModifiers: []planmodifier.String{schemas.ReplaceIfDiffers()},
			},
			"job":       schemas.JobName("The job whose pools present the certificate."),
			"namespace": schemas.Namespace(),
			"certificate_pem": schema.StringAttribute{
				MarkdownDescription: fmt.Sprintf("The server's certificate and then its issuers, in PEM. At most %d kB.",
					certificate.MaxChainBytes/1000),
				Required: true,
			},
			"private_key_pem": schema.StringAttribute{
				MarkdownDescription: "The certificate's key, in PKCS#1, PKCS#8 or EC form, and not encrypted. Terraform stores it in " +
					"the state. Set either this or `private_key_pem_wo`.",
				Optional: true, Sensitive: true,
			},
			"private_key_pem_wo": schema.StringAttribute{
				MarkdownDescription: "The key, never stored in a state or plan. It is sent whenever the certificate changes, so " +
					"it needs no version. Needs Terraform or OpenTofu 1.11.",
				Optional: true, Sensitive: true, WriteOnly: true,
			},
			"default": schema.BoolAttribute{
				MarkdownDescription: "Also present it when no other certificate matches, or the client sends no server name. " +
					"A job has at most one default certificate. Defaults to `false`.",
				Optional: true,
			},
			"pools": schema.SetAttribute{
				MarkdownDescription: "The names of the pools that present it. Every pool's task can still read its key. Defaults to all.",
				ElementType:         types.StringType, Optional: true,
				Validators: []validator.Set{
					setvalidator.SizeAtLeast(1), setvalidator.NoNullValues(), setvalidator.ValueStringsAre(validators.Word),
				},
			},
			// force_destroy has no schema default, because a default would cause a diff against the state of an earlier
			// release.
			"force_destroy": schema.BoolAttribute{
				MarkdownDescription: "Destroy it even if that leaves a host of some service, of any workspace, or of a tagged app, " +
					"with no certificate. Apply this before the destroy. Defaults to `false`.",
				Optional: true,
			},

			"wait":     schemas.Wait(),
			"timeouts": schemas.Timeouts(ctx),

			"id": schema.StringAttribute{MarkdownDescription: "`<job>/<name>@<namespace>`.", Computed: true},
			"dns_names": schema.SetAttribute{
				MarkdownDescription: "The certificate's DNS names, in lower case.", ElementType: types.StringType, Computed: true,
			},
			"not_after": schema.StringAttribute{
				MarkdownDescription: "The expiry time, in RFC 3339 form.", CustomType: timetypes.RFC3339Type{}, Computed: true,
			},
			"fingerprint": schema.StringAttribute{
				MarkdownDescription: "The SHA-256 of the server's certificate, in lower-case hex.", Computed: true,
			},
		},
	}
}

func (handler) Validate(m model) (diags diag.Diagnostics) {
	if !m.Name.IsUnknown() {
		job := tfvalue.Coalesce(m.Job, types.StringValue(address.DefaultJob)).ValueString()
		if err := certificate.CheckName(job, m.Name.ValueString()); err != nil {
			diags.Append(diagnostics.New("Invalid name", "name", "Cannot name a certificate %s: %s. Choose another name.",
				m.Name, err).AsError())
		}
	}
	m.parseKeyPair(&diags)
	return diags
}
