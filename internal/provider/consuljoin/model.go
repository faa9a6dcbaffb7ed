package consuljoin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/join"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

type model struct {
	Agent          types.String   `tfsdk:"agent"`
	Addresses      types.List     `tfsdk:"addresses"`
	Discover       types.Object   `tfsdk:"discover"`
	WAN            types.Bool     `tfsdk:"wan"`
	MaxAttempts    types.Int64    `tfsdk:"max_attempts"`
	RetryInterval  types.String   `tfsdk:"retry_interval"`
	OnFailure      types.String   `tfsdk:"on_failure"`
	LeaveOnDestroy types.Bool     `tfsdk:"leave_on_destroy"`
	AllowMerge     types.Bool     `tfsdk:"allow_merge"`
	WaitForLeader  types.Bool     `tfsdk:"wait_for_leader"`
	Timeouts       timeouts.Value `tfsdk:"timeouts"`
	ID             types.String   `tfsdk:"id"`
	NodeName       types.String   `tfsdk:"node_name"`
	Datacenter     types.String   `tfsdk:"datacenter"`
	Joined         types.Bool     `tfsdk:"joined"`
}

// buildRequest converts m to a join request. All settings of m must be known.
func (m model) buildRequest(ctx context.Context, diags *diag.Diagnostics) join.Request {
	interval, err := parseInterval(m.RetryInterval.ValueString())
	if err != nil {
		diags.AddAttributeError(path.Root("retry_interval"), "Invalid interval", err.Error())
	}
	request := join.Request{
		Queries:       m.buildCloudQueries(),
		WAN:           m.WAN.ValueBool(),
		AllowMerge:    m.AllowMerge.ValueBool(),
		WaitForLeader: m.WaitForLeader.ValueBool(),
		MaxAttempts:   m.MaxAttempts.ValueInt64(),
		RetryInterval: interval,
	}
	var entries []string
	diags.Append(m.Addresses.ElementsAs(ctx, &entries, true)...)
	for i, entry := range entries {
		addAddressEntry(&request, entry, path.Root("addresses").AtListIndex(i), diags)
	}
	return request
}

// buildCloudQueries returns a query for each cloud in discover. An unknown cloud yields a query without arguments.
func (m model) buildCloudQueries() (queries []join.Query) {
	clouds := m.Discover.Attributes()
	for _, name := range slices.Sorted(maps.Keys(clouds)) {
		cloud, ok := clouds[name].(types.Object)
		if !ok || cloud.IsNull() {
			continue
		}
		query := join.Query{"provider": name}
		for key, value := range cloud.Attributes() {
			// Omit an empty argument, which would override the value from the environment.
			if text, ok := value.(types.String); ok && text.ValueString() != "" {
				query[key] = text.ValueString()
			}
		}
		queries = append(queries, query)
	}
	return queries
}

// addAddressEntry parses entry, one element of addresses, and adds it to request.
func addAddressEntry(request *join.Request, entry string, entryPath path.Path, diags *diag.Diagnostics) {
	if !join.IsQuery(entry) {
		address, err := join.ParseAddress(entry)
		if err != nil {
			diags.AddAttributeError(entryPath, "Invalid address", fmt.Sprintf("Cannot use %s: %s.", entryPath, err))
		}
		request.Addresses = append(request.Addresses, address)
		return
	}
	query, err := join.ParseQuery(entry)
	if err != nil {
		diags.AddAttributeError(entryPath, "Invalid discovery string", fmt.Sprintf("Cannot use %s: %s.", entryPath, err))
	}
	request.Queries = append(request.Queries, query)
}

// addressValidator validates one element of addresses.
type addressValidator struct{ validators.StaticDescription }

func (addressValidator) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if !tfvalue.IsSet(req.ConfigValue) {
		return
	}
	var request join.Request
	addAddressEntry(&request, req.ConfigValue.ValueString(), req.Path, &resp.Diagnostics)
	if slices.ContainsFunc(request.Queries, join.Query.HasSecret) {
		// Not an attribute diagnostic, because Terraform would print the source line that contains the secret.
		resp.Diagnostics.AddWarning("Secret in addresses", fmt.Sprintf("%s contains a credential, and Terraform prints "+
			"addresses in every plan that changes it. Move the query to discover, which marks its secrets sensitive, or set the "+
			"credential in the environment.", req.Path))
	}
}

func (*joinResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var m model
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if !m.Addresses.IsUnknown() && !m.Discover.IsUnknown() && len(m.Addresses.Elements())+len(m.buildCloudQueries()) == 0 {
		resp.Diagnostics.AddAttributeError(path.Root("addresses"), "No join targets",
			"There is no address and no discovery. Add at least one host to addresses, or a cloud to discover.")
	}
	if m.WAN.ValueBool() && m.LeaveOnDestroy.ValueBool() {
		resp.Diagnostics.AddAttributeError(path.Root("leave_on_destroy"), "Cannot leave only the WAN",
			"Consul's leave would shut the server down and remove it from its own datacenter too. Remove leave_on_destroy.")
	}
	if m.WAN.ValueBool() && m.AllowMerge.ValueBool() {
		resp.Diagnostics.AddAttributeError(path.Root("allow_merge"), "allow_merge does not apply to the WAN",
			"A WAN join federates datacenters and merges no clusters. Remove allow_merge.")
	}
	if m.WAN.ValueBool() && m.WaitForLeader.ValueBool() {
		resp.Diagnostics.AddAttributeError(path.Root("wait_for_leader"), "No leader on the WAN",
			"Each datacenter elects its own leader. Move wait_for_leader to the server's LAN join.")
	}
}
