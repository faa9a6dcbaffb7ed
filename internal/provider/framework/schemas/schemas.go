// Package schemas builds the schema attributes that several resources share.
package schemas

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

// ReplaceIfDiffers returns a plan modifier for an identity attribute, which requires replacement only if the planned
// value is known and changed. If an unknown value resolves to a different one, Terraform detects a replacement where it
// planned an update, and fails before any write.
func ReplaceIfDiffers() planmodifier.String {
	const description = "A change replaces the resource."
	requiresReplace := func(_ context.Context, req planmodifier.StringRequest, resp *stringplanmodifier.RequiresReplaceIfFuncResponse) {
		resp.RequiresReplace = tfvalue.Differs(req.PlanValue, req.StateValue)
	}
	return stringplanmodifier.RequiresReplaceIf(requiresReplace, description, description)
}

// JobName returns the attribute that holds the name of a resource's job.
func JobName(description string) schema.Attribute {
	return schema.StringAttribute{
		MarkdownDescription: fmt.Sprintf("%s A change replaces the resource, but a value that is unknown at plan is assumed "+
			"to be unchanged. Defaults to `%s`.", description, address.DefaultJob),
		Optional: true, Computed: true, Default: stringdefault.StaticString(address.DefaultJob),
		Validators:    []validator.String{validators.Word},
		PlanModifiers: []planmodifier.String{validators.ValidateIfChanged(ingress.CheckJobName), ReplaceIfDiffers()},
	}
}

// Namespace returns the attribute that holds the Nomad namespace of a resource's job.
func Namespace() schema.Attribute {
	return schema.StringAttribute{
		MarkdownDescription: "Nomad namespace of the job. A change replaces the resource, as for the job's name. " +
			"Defaults to the provider's, at creation.",
		Optional: true, Computed: true,
		Validators:    []validator.String{validators.Namespace},
		PlanModifiers: []planmodifier.String{ReplaceIfDiffers()},
	}
}

// CIDRs returns an optional set attribute of IP addresses and CIDR ranges. Its model type is [tfvalue.CIDRs].
func CIDRs(description string) schema.Attribute {
	return schema.SetAttribute{
		MarkdownDescription: description,
		CustomType:          tfvalue.CIDRsType{SetType: types.SetType{ElemType: types.StringType}},
		Optional:            true,
		Validators:          []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueStringsAre(validators.CIDR)},
	}
}

// Default values of the timeouts attribute.
const (
	ChangeTimeout = 10 * time.Minute
	ReadTimeout   = time.Minute
)

// Wait returns the wait attribute.
func Wait() schema.Attribute {
	return schema.BoolAttribute{
		MarkdownDescription: "Return only once every eligible node serves the change, and roll back a change that never " +
			"becomes ready. Defaults to `true`.",
		Optional: true, Computed: true, Default: booldefault.StaticBool(true),
	}
}

// Timeouts returns the timeouts attribute for all four operations.
func Timeouts(ctx context.Context) schema.Attribute {
	describeTimeout := func(operation string, d time.Duration) string {
		return fmt.Sprintf("How long %s may take, retries included. Defaults to `%s`.", operation, tfvalue.FormatDuration(d))
	}
	return TimeoutsWithOptions(ctx, timeouts.Opts{
		Create: true, CreateDescription: describeTimeout("creation", ChangeTimeout),
		Read: true, ReadDescription: describeTimeout("a refresh", ReadTimeout),
		Update: true, UpdateDescription: describeTimeout("an update", ChangeTimeout),
		Delete: true, DeleteDescription: describeTimeout("removal", ChangeTimeout),
	})
}

// TimeoutsWithOptions returns the timeouts attribute for options, with the description that the timeouts library omits.
func TimeoutsWithOptions(ctx context.Context, options timeouts.Opts) schema.Attribute {
	attribute, _ := timeouts.Attributes(ctx, options).(schema.SingleNestedAttribute)
	attribute.MarkdownDescription = "Timeouts for each operation, as durations such as `30s` or `2h45m`."
	attribute.Validators = validators.WarnIfEmpty
	return attribute
}

// Minimum task resources that Nomad accepts, in MHz and MB.
const (
	MinCPU    = 1
	MinMemory = 10
)

// ComputedString returns an optional, computed string attribute whose default the resource's Plan sets. defaultValue is
// only appended to the description.
func ComputedString(description, defaultValue string, v ...validator.String) schema.StringAttribute {
	if defaultValue != "" {
		description += " Defaults to `" + defaultValue + "`."
	}
	return schema.StringAttribute{MarkdownDescription: description, Optional: true, Computed: true, Validators: v}
}

// Descriptions of the optional job and namespace attributes of an identity, a list query or a data source.
const (
	JobDescription       = "Name of the job. Defaults to `" + address.DefaultJob + "`."
	NamespaceDescription = "Nomad namespace of the job. Defaults to the provider's."
)

// Port returns an optional port attribute.
func Port(description string) schema.Attribute {
	return schema.Int64Attribute{
		MarkdownDescription: description + " Defaults to none.", Optional: true, Validators: []validator.Int64{validators.Port},
	}
}

// Flag returns a boolean attribute that defaults to false. When a flag is added to a released resource, refresh must
// also set it to false, or every existing state would plan an update.
func Flag(description string) schema.Attribute {
	return schema.BoolAttribute{
		MarkdownDescription: description + " Defaults to `false`.", Optional: true, Computed: true, Default: booldefault.StaticBool(false),
	}
}

// ValidatedString returns an optional string attribute that check validates. summary and rule are passed to
// [validators.String].
func ValidatedString(description, summary, rule string, check func(string) error) schema.StringAttribute {
	return schema.StringAttribute{
		MarkdownDescription: description, Optional: true, Validators: []validator.String{validators.String(summary, rule, check)},
	}
}
