package plancheck

import (
	"context"
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// A ConsulName is the Consul service name that a resource registers.
type ConsulName struct {
	Name, Attribute string
	IsNew           bool
}

var allocationIDPattern = regexp.MustCompile(`^_nomad-task-([0-9a-f-]{36})-`)

// CheckConsulName rejects a new name that an unrelated Consul service already uses, because the resource would become
// an instance of that service. Instances registered by any allocation of the job of s are allowed. Two jobs may also
// publish the same service, such as an inner and an outer ingress.
func (c *Checker) CheckConsulName(ctx context.Context, s diagnostics.Subject, n ConsulName) diag.Diagnostics {
	instances, err := c.mesh.ListInstances(ctx, n.Name, s.Kind == diagnostics.Pool)
	diags := c.WarnConsulUnchecked(ctx, err, n.IsNew)
	for _, instance := range instances {
		isManaged := s.Kind == diagnostics.Pool && ingress.IsInstanceOf(instance.Meta, s.Job.Namespace, s.Job.Name, s.Name)
		if id := allocationIDPattern.FindStringSubmatch(instance.ID); id != nil && !isManaged {
			handle, err := c.store.Job(s.Job)
			if err == nil {
				isManaged, err = handle.HasAllocation(ctx, id[1])
			}
			if err != nil {
				return append(diags, c.WarnNomadUnchecked(ctx, err, n.IsNew)...)
			}
		}
		if !isManaged {
			return append(diags, diagnostics.New("Consul service name is taken", n.Attribute, "Consul has a service %q that does not "+
				"belong to %s: instance %q on node %s. This resource would register as an instance of it, receive a share of its "+
				"traffic, and inherit its intentions. Choose another %s.",
				n.Name, s.FormatJob(), instance.ID, instance.Node, n.Attribute).AsErrorIf(n.IsNew))
		}
	}
	return diags
}
