package framework

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// Operation holds the attributes that control how a change is applied. They are not stored in the cluster.
type Operation struct {
	Wait     types.Bool     `tfsdk:"wait"`
	Timeouts timeouts.Value `tfsdk:"timeouts"`
}

// DefaultOperation returns the values for a resource without a configuration, such as an imported one.
func DefaultOperation() Operation {
	s := types.StringType
	return Operation{
		Wait:     types.BoolValue(true),
		Timeouts: timeouts.Value{Object: types.ObjectNull(map[string]attr.Type{"create": s, "read": s, "update": s, "delete": s})},
	}
}

// A TimeoutGetter is one of the methods of [timeouts.Value].
type TimeoutGetter func(context.Context, time.Duration) (time.Duration, diag.Diagnostics)

// WithTimeout returns a context that expires after the configured timeout, or after fallback if none is configured. Its
// cause includes the duration.
func WithTimeout(
	ctx context.Context, getTimeout TimeoutGetter, fallback time.Duration, diags *diag.Diagnostics,
) (context.Context, context.CancelFunc) {
	timeout, timeoutDiags := getTimeout(ctx, fallback)
	diags.Append(timeoutDiags...)
	return context.WithTimeoutCause(ctx, timeout, timeoutError(timeout))
}

// WithReadTimeout applies the default read timeout, for operations without a timeouts attribute: imports, lists and
// data sources.
func WithReadTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, schemas.ReadTimeout, timeoutError(schemas.ReadTimeout))
}

type timeoutError time.Duration

func (t timeoutError) Error() string {
	return fmt.Sprintf("the timeout of %s expired", tfvalue.FormatDuration(time.Duration(t)))
}
func (timeoutError) Unwrap() error { return context.DeadlineExceeded }

// GetTimeouts returns the timeouts of the model that embeds o.
func (o Operation) GetTimeouts() timeouts.Value { return o.Timeouts }
