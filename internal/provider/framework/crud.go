// Package framework implements the lifecycle shared by the resources stored in a Nomad job. It decodes Terraform's
// requests, applies the timeouts, and saves the state, the identity and the private state. A [Handler] implements the
// resource-specific logic.
package framework

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
)

// A Model is a struct with a field for each attribute of a resource. It embeds [Operation].
type Model interface {
	Subject() diagnostics.Subject
	GetTimeouts() timeouts.Value
}

// A Call holds the decoded values of one Terraform request for one resource. A model absent from the request is zero.
type Call[M Model] struct {
	Config, Plan, State M
	// PrivateData is saved with the state. In Create it holds a new instance ID.
	PrivateData PrivateData
	// IsCreate is true for a plan without prior state. Terraform plans a replacement twice: as an update, and then as a
	// creation that still has the predecessor's private data. It displays only the errors of the second plan.
	IsCreate bool
	// IsConfigKnown is true if the configuration of a plan contains no unknown value.
	IsConfigKnown bool
	Diags         *diag.Diagnostics
}

// A Handler implements the logic specific to one resource type.
type Handler[M Model] interface {
	Schema(context.Context) schema.Schema
	// Validate checks the known values of config. Terraform calls it again at plan and at apply, when more values are
	// known. The clients are not available.
	Validate(config M) diag.Diagnostics
	// Plan sets the computed attributes of [Call.Plan], and warns about the change's effects. PlanDestroy only warns.
	Plan(context.Context, *Call[M])
	PlanDestroy(context.Context, *Call[M])
	// Create and Update resolve the unknown values of [Call.Plan], and report whether to save it as the new state.
	Create(context.Context, *Call[M]) (save bool)
	Update(context.Context, *Call[M]) (save bool)
	// Read refreshes [Call.State] from the job, which is nil if it does not exist, or returns [ErrNotFound].
	Read(context.Context, *Call[M], *jobspec.Job) error
	Delete(context.Context, *Call[M])
	// Import returns the initial state and private data of the resource at the address, without a configuration.
	Import(context.Context, address.Address, *diag.Diagnostics) (M, PrivateData, error)
}

// ErrNotFound removes the resource from the state when [Handler.Read] returns it.
var ErrNotFound = errors.New("the resource no longer exists")

// New returns a resource implemented by h. c is nil until the provider is configured.
func New[M Model](kind diagnostics.Kind, c *Clients, h Handler[M]) resource.Resource {
	return genericResource[M]{kind, c, h}
}

type genericResource[M Model] struct {
	kind    diagnostics.Kind
	clients *Clients
	handler Handler[M]
}

var _ interface {
	resource.ResourceWithValidateConfig
	resource.ResourceWithModifyPlan
	resource.ResourceWithImportState
	resource.ResourceWithIdentity
} = genericResource[Model]{}

func (r genericResource[M]) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + string(r.kind)
	resp.ResourceBehavior.MutableIdentity = r.kind == diagnostics.Service // Only a service is renamed in place.
}

func (r genericResource[M]) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = r.handler.Schema(ctx)
}

func (r genericResource[M]) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var config M
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(r.handler.Validate(config)...)
	}
}

func (r genericResource[M]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	c := &Call[M]{IsCreate: req.State.Raw.IsNull(), IsConfigKnown: req.Config.Raw.IsFullyKnown(), Diags: &resp.Diagnostics}
	c.PrivateData = LoadPrivate[PrivateData](ctx, req.Private, c.Diags)
	if !c.IsCreate {
		c.Diags.Append(req.State.Get(ctx, &c.State)...)
	}
	isDestroy := req.Plan.Raw.IsNull()
	if !isDestroy {
		c.Diags.Append(req.Config.Get(ctx, &c.Config)...)
		c.Diags.Append(req.Plan.Get(ctx, &c.Plan)...)
	}
	switch {
	case c.Diags.HasError():
	case isDestroy:
		r.handler.PlanDestroy(ctx, c)
	default:
		r.handler.Plan(ctx, c)
		c.Diags.Append(resp.Plan.Set(ctx, c.Plan)...)
		if c.PrivateData.Imported && !c.IsCreate {
			c.Diags.Append(checkSensitiveValuesKept(ctx, r.handler.Schema(ctx), req.State, resp.Plan)...)
		}
	}
}

func (r genericResource[M]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	c := &Call[M]{PrivateData: PrivateData{InstanceID: group.NewInstanceID(time.Now())}, Diags: &resp.Diagnostics}
	c.Diags.Append(req.Config.Get(ctx, &c.Config)...)
	c.Diags.Append(req.Plan.Get(ctx, &c.Plan)...)
	timeoutCtx, cancel := WithTimeout(ctx, c.Plan.GetTimeouts().Create, schemas.ChangeTimeout, c.Diags)
	defer cancel()
	if !c.Diags.HasError() && r.handler.Create(timeoutCtx, c) {
		c.Diags.Append(saveState(ctx, c.Plan, c.PrivateData, &resp.State, resp.Identity, resp.Private)...)
	}
}

func (r genericResource[M]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	c := &Call[M]{PrivateData: LoadPrivate[PrivateData](ctx, req.Private, &resp.Diagnostics), Diags: &resp.Diagnostics}
	c.Diags.Append(req.State.Get(ctx, &c.State)...)
	c.Diags.Append(setIdentity(ctx, resp.Identity, c.State.Subject())...)
	timeoutCtx, cancel := WithTimeout(ctx, c.State.GetTimeouts().Read, schemas.ReadTimeout, c.Diags)
	defer cancel()
	if c.Diags.HasError() {
		return
	}
	job, err := r.clients.ReadJob(timeoutCtx, c.State.Subject().Job)
	if err == nil {
		err = r.handler.Read(timeoutCtx, c, job)
	}
	switch {
	case errors.Is(err, client.ErrUnknownConfig): // Nomad's address is unknown until apply, so keep the prior state.
	case errors.Is(err, ErrNotFound):
		removeFromState(ctx, resp)
	case err != nil:
		c.Diags.Append(c.State.Subject().ExplainError(err).AsError())
	default:
		c.Diags.Append(saveState(ctx, c.State, c.PrivateData, &resp.State, resp.Identity, resp.Private)...)
	}
}

func (r genericResource[M]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	c := &Call[M]{PrivateData: LoadPrivate[PrivateData](ctx, req.Private, &resp.Diagnostics), Diags: &resp.Diagnostics}
	c.Diags.Append(req.Config.Get(ctx, &c.Config)...)
	c.Diags.Append(req.Plan.Get(ctx, &c.Plan)...)
	c.Diags.Append(req.State.Get(ctx, &c.State)...)
	c.Diags.Append(setIdentity(ctx, resp.Identity, c.State.Subject())...)
	timeoutCtx, cancel := WithTimeout(ctx, c.Plan.GetTimeouts().Update, schemas.ChangeTimeout, c.Diags)
	defer cancel()
	if !c.Diags.HasError() && r.handler.Update(timeoutCtx, c) {
		c.PrivateData.Imported = false
		c.Diags.Append(saveState(ctx, c.Plan, c.PrivateData, &resp.State, resp.Identity, resp.Private)...)
	}
}

func (r genericResource[M]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	c := &Call[M]{PrivateData: LoadPrivate[PrivateData](ctx, req.Private, &resp.Diagnostics), Diags: &resp.Diagnostics}
	c.Diags.Append(req.State.Get(ctx, &c.State)...)
	timeoutCtx, cancel := WithTimeout(ctx, c.State.GetTimeouts().Delete, schemas.ChangeTimeout, c.Diags)
	defer cancel()
	if !c.Diags.HasError() {
		r.handler.Delete(timeoutCtx, c)
	}
}

func saveState[M Model](
	ctx context.Context, m M, privateData PrivateData, state *tfsdk.State, identity *tfsdk.ResourceIdentity, private PrivateState,
) diag.Diagnostics {
	return slices.Concat(state.Set(ctx, m), setIdentity(ctx, identity, m.Subject()), SavePrivate(ctx, private, privateData))
}
