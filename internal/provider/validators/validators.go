// Package validators provides attribute validators. Unlike the framework's validators, they never include the value in
// a diagnostic, because it may be a secret.
package validators

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// StaticDescription implements [validator.Describer] for a validator or plan modifier that embeds it.
type StaticDescription string

// Description implements [validator.Describer].
func (d StaticDescription) Description(context.Context) string { return string(d) }

// MarkdownDescription implements [validator.Describer].
func (d StaticDescription) MarkdownDescription(context.Context) string { return string(d) }

// String returns a validator that calls check on a string and reports its error under summary.
func String(summary, description string, check func(string) error) validator.String {
	return stringValidator{baseValidator{StaticDescription(description), summary}, check}
}

// Set returns a validator that calls check on the known elements of a string set. It reports the error at the
// attribute's path, because the path of a set element contains the element's value.
func Set(summary, description string, check func([]string) error) validator.Set {
	return elementsValidator{baseValidator{StaticDescription(description), summary}, check}
}

// List returns a validator that calls check on the known elements of a string list.
func List(summary, description string, check func([]string) error) validator.List {
	return elementsValidator{baseValidator{StaticDescription(description), summary}, check}
}

// Map returns a validator that calls check on a string map. Unknown values are passed as empty.
func Map(summary, description string, check func(map[string]string) error) validator.Map {
	return mapValidator{baseValidator{StaticDescription(description), summary}, check}
}

type baseValidator struct {
	StaticDescription
	summary string
}

func (r baseValidator) reportError(attributePath path.Path, err error, diags *diag.Diagnostics) {
	if err != nil {
		diags.AddAttributeError(attributePath, r.summary, fmt.Sprintf("Cannot use %s: %s.", attributePath, err))
	}
}

type stringValidator struct {
	baseValidator
	check func(string) error
}

func (r stringValidator) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if tfvalue.IsSet(req.ConfigValue) {
		r.reportError(req.Path, r.check(req.ConfigValue.ValueString()), &resp.Diagnostics)
	}
}

type elementsValidator struct {
	baseValidator
	check func([]string) error
}

func (r elementsValidator) ValidateSet(_ context.Context, req validator.SetRequest, resp *validator.SetResponse) {
	all := req.ConfigValue.Elements()
	known := slices.DeleteFunc(slices.Clone(all), func(element attr.Value) bool { return !tfvalue.IsSet(element) })
	if tfvalue.IsSet(req.ConfigValue) && (len(known) > 0 || len(all) == 0) {
		r.reportError(req.Path, r.check(tfvalue.Strings(known)), &resp.Diagnostics)
	}
}

func (r elementsValidator) ValidateList(_ context.Context, req validator.ListRequest, resp *validator.ListResponse) {
	known := slices.DeleteFunc(req.ConfigValue.Elements(), func(element attr.Value) bool { return !tfvalue.IsSet(element) })
	if len(known) > 0 {
		r.reportError(req.Path, r.check(tfvalue.Strings(known)), &resp.Diagnostics)
	}
}

type mapValidator struct {
	baseValidator
	check func(map[string]string) error
}

func (r mapValidator) ValidateMap(_ context.Context, req validator.MapRequest, resp *validator.MapResponse) {
	r.reportError(req.Path, r.check(tfvalue.StringMap(req.ConfigValue)), &resp.Diagnostics)
}

// WarnIfEmpty warns about an object whose attributes are all null. Terraform drops unknown keys of a nested attribute
// before the provider receives it, so an empty object is the only detectable symptom of a misspelled key.
var WarnIfEmpty = []validator.Object{emptyObjectValidator{"should set one of its keys"}}

type emptyObjectValidator struct{ StaticDescription }

func (emptyObjectValidator) ValidateObject(_ context.Context, req validator.ObjectRequest, resp *validator.ObjectResponse) {
	if !tfvalue.IsSet(req.ConfigValue) {
		return
	}
	fields := req.ConfigValue.Attributes()
	for _, value := range fields {
		if !value.IsNull() {
			return
		}
	}
	resp.Diagnostics.AddAttributeWarning(req.Path, "No known key is set", fmt.Sprintf("Nothing is set in %s, so its defaults apply. "+
		"Terraform silently drops a misspelled key. Check the spelling, or omit the object. Its keys are %s.",
		req.Path, strings.Join(slices.Sorted(maps.Keys(fields)), ", ")))
}

// ValidateIfChanged returns a plan modifier that calls check only on a new or changed name, so that a name accepted by
// an earlier release can still be planned and destroyed.
func ValidateIfChanged(check func(string) error) planmodifier.String {
	return changedValueValidator{"A new value must be a valid name.", check}
}

type changedValueValidator struct {
	StaticDescription
	check func(string) error
}

func (r changedValueValidator) PlanModifyString(_ context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse) {
	if req.ConfigValue.ValueString() == "" || req.ConfigValue.Equal(req.StateValue) {
		return
	}
	if err := r.check(req.ConfigValue.ValueString()); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid name", fmt.Sprintf("Cannot use %s: %s. Choose another.", req.Path, err))
	}
}
