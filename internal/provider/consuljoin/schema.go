package consuljoin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/join"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

const (
	defaultTimeout       = 5 * time.Minute
	defaultRetryInterval = "1s"

	onFailureError = "error"
	onFailureWarn  = "warn"
)

func buildSchema(ctx context.Context) schema.Schema {
	describeTimeout := func(operation string) string {
		return fmt.Sprintf("How long %s may take. Defaults to `%.0fm`.", operation, defaultTimeout.Minutes())
	}
	keepUnlessAgentChanges := []planmodifier.String{useStateUnlessChanged{"agent", "wan"}}

	return schema.Schema{
		MarkdownDescription: "Joins a running Consul agent to a cluster, or a server to the WAN, and plans a rejoin " +
			"when the agent is no longer a member.",
		Attributes: map[string]schema.Attribute{
			"agent": schema.StringAttribute{
				MarkdownDescription: "HTTP address of the agent that joins. It is called with the provider's Consul " +
					"credentials. Defaults to the provider's Consul address.",
				Optional:   true,
				Validators: []validator.String{validators.HTTPAddress},
			},
			"addresses": schema.ListAttribute{
				MarkdownDescription: "What to join, as in Consul's `retry_join`: hosts, with or without a gossip port, and " +
					"`provider=...` strings for `" + strings.Join(join.ListProviders(), "`, `") + "`. A host without " +
					"a port gets the agent's own, usually 8301, or 8302 for the WAN. Required unless `discover` is set.",
				ElementType: types.StringType,
				Optional:    true,
				Validators: []validator.List{
					listvalidator.NoNullValues(), listvalidator.ValueStringsAre(addressValidator{"must be a host or a discovery string"}),
				},
			},
			"discover": buildDiscoverAttribute(),
			"wan":      schemas.Flag("Join the WAN pool, which federates datacenters, instead of the LAN pool."),
			"max_attempts": schema.Int64Attribute{
				MarkdownDescription: "How many rounds to try. Each round repeats discovery and tries each address. " +
					"Defaults to `0`: until the timeout.",
				Optional: true, Computed: true, Default: int64default.StaticInt64(0),
				Validators: []validator.Int64{int64validator.AtLeast(0)},
			},
			"retry_interval": schema.StringAttribute{
				MarkdownDescription: "Delay between rounds. Defaults to `" + defaultRetryInterval + "`.",
				Optional:            true, Computed: true, Default: stringdefault.StaticString(defaultRetryInterval),
				Validators: []validator.String{validators.String("Invalid interval", "must be a duration", func(text string) error {
					_, err := parseInterval(text)
					return err
				})},
			},
			"on_failure": schema.StringAttribute{
				MarkdownDescription: fmt.Sprintf("What a failed join does: `%s` fails the apply, and `%s` lets it continue and "+
					"defers the join to the next plan. Wrong credentials are always an error. Defaults to `%[1]s`.",
					onFailureError, onFailureWarn),
				Optional: true, Computed: true, Default: stringdefault.StaticString(onFailureError),
				Validators: []validator.String{stringvalidator.OneOf(onFailureError, onFailureWarn)},
			},
			"leave_on_destroy": schemas.Flag("Make the node that joined leave on destroy, which shuts it down and removes it from " +
				"the cluster permanently. `agent` can then change only to another address of that node. Not for the WAN."),
			"allow_merge": schemas.Flag("Join even if the agent's cluster has a leader and other members, and no target is one of " +
				"them. Two clusters that merge are difficult to separate. Only for the LAN."),
			// No default, because it would plan an update for every state that was written without this attribute.
			"wait_for_leader": schema.BoolAttribute{
				MarkdownDescription: "Return only once the cluster has a leader, however many rounds that takes. Only for " +
					"the LAN. Defaults to `false`, with which a cluster that has no leader is a warning.",
				Optional: true,
			},
			"timeouts": schemas.TimeoutsWithOptions(ctx, timeouts.Opts{
				Create: true, CreateDescription: describeTimeout("the first join"),
				Update: true, UpdateDescription: describeTimeout("a later join"),
				Delete: true, DeleteDescription: describeTimeout("leaving"),
			}),
			"id": schema.StringAttribute{
				MarkdownDescription: "The agent's address without credentials, followed by `/wan` for the WAN.",
				Computed:            true, PlanModifiers: keepUnlessAgentChanges,
			},
			"node_name": schema.StringAttribute{
				MarkdownDescription: "The agent's node name.", Computed: true, PlanModifiers: keepUnlessAgentChanges,
			},
			"datacenter": schema.StringAttribute{
				MarkdownDescription: "The agent's datacenter.", Computed: true, PlanModifiers: keepUnlessAgentChanges,
			},
			"joined": schema.BoolAttribute{
				MarkdownDescription: "Whether the cluster counted the agent as a member at the last refresh or apply.",
				Computed:            true,
				PlanModifiers:       []planmodifier.Bool{useStateUnlessChanged{"agent", "wan", "addresses", "discover", "wait_for_leader"}},
			},
		},
	}
}

func parseInterval(text string) (time.Duration, error) {
	interval, err := time.ParseDuration(text)
	if err != nil || interval < 0 {
		return 0, errors.New(`expected a duration that is not negative, such as "500ms" or "10s"`)
	}
	return interval, nil
}

// buildDiscoverAttribute returns the schema of discover. Cloud and attribute names match go-discover's.
func buildDiscoverAttribute() schema.Attribute {
	newRequired := func(description string) schema.Attribute {
		return schema.StringAttribute{
			MarkdownDescription: description, Required: true,
			Validators: []validator.String{stringvalidator.LengthAtLeast(1)},
		}
	}
	newOptional := func(description string, validators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: validators}
	}
	newSensitive := func(description string, validators ...validator.String) schema.Attribute {
		attribute := newOptional(description, validators...)
		attribute.Sensitive = true
		return attribute
	}
	requiresSibling := func(sibling string) validator.String {
		return stringvalidator.AlsoRequires(path.MatchRelative().AtParent().AtName(sibling))
	}
	newNested := func(description string, attributes map[string]schema.Attribute) schema.Attribute {
		return schema.SingleNestedAttribute{MarkdownDescription: description, Optional: true, Attributes: attributes}
	}

	return newNested("Cloud auto-join. It runs where Terraform runs, with the credentials found there, and adds to "+
		"`addresses`. Defaults to none.", map[string]schema.Attribute{
		"aws": newNested("Running EC2 instances with a tag.", map[string]schema.Attribute{
			"tag_key":   newRequired("Key of the tag."),
			"tag_value": newRequired("Value of the tag."),
			"region":    newOptional("Region to search. Defaults to that of the instance that runs Terraform."),
			"access_key_id": newSensitive("Access key. Defaults to the AWS SDK's chain of credentials.",
				requiresSibling("secret_access_key")),
			"secret_access_key": newSensitive("Secret of the access key. Defaults to the same chain.", requiresSibling("access_key_id")),
			"addr_type": newOptional("Which address to join: `private_v4`, `public_v4` or `public_v6`. Defaults to `private_v4`.",
				stringvalidator.OneOf("private_v4", "public_v4", "public_v6")),
			"endpoint": newOptional("URL of the EC2 API. Defaults to the region's."),
		}),
		"gce": newNested("Compute Engine instances with a network tag.", map[string]schema.Attribute{
			"tag_value":        newRequired("The network tag."),
			"project_name":     newOptional("Project to search. Defaults to that of the instance that runs Terraform."),
			"zone_pattern":     newOptional("Regular expression for the zones to search. Defaults to all, which is slow."),
			"credentials_file": newOptional("Path of a service account's key. Defaults to the application default credentials."),
		}),
		"azure": newNested("Network interfaces with a tag.", map[string]schema.Attribute{
			"tag_name":        newRequired("Name of the tag."),
			"tag_value":       newRequired("Value of the tag."),
			"subscription_id": newOptional("Subscription to search. Defaults to `ARM_SUBSCRIPTION_ID`."),
			"tenant_id":       newOptional("Tenant of the client. Defaults to `ARM_TENANT_ID`."),
			"client_id":       newOptional("Client to log in as. Defaults to `ARM_CLIENT_ID`."),
			"secret_access_key": newSensitive("The client's secret. Defaults to `ARM_CLIENT_SECRET`, " +
				"then the Azure SDK's chain of credentials."),
		}),
	})
}
