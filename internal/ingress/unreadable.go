package ingress

import (
	"fmt"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/route"
)

// DescribeUnreadableParts returns a sentence for each unreadable managed part of the job that the change from before to
// after ignores. Failing instead would let one broken part block every team. The sentences quote no content, since it
// may contain secrets. Either job may be nil.
func DescribeUnreadableParts(before, after *jobspec.Job) (lines []string) {
	for _, r := range listReservations(before) {
		if r.unreadable {
			lines = append(lines, fmt.Sprintf(
				"A reservation in group %q: it counts as expired, and the claims that it reserved count as free.", r.group))
		}
	}
	for _, g := range jobspec.Deref(after).TaskGroups {
		if group.IsBase(g) {
			for _, setting := range group.ReadModel(after).Unreadable {
				lines = append(lines, fmt.Sprintf("%s in group %q: the default of ingress_job is used instead.", setting, *g.Name))
			}
		}
		if isPool(g) {
			if p := readPool(after, g); p.Unreadable != nil {
				lines = append(lines, fmt.Sprintf("The state of pool %q: the names of its services count as free.", p.Name))
			}
		} else if group.IsManaged(g) {
			if _, err := route.Read(g); err != nil {
				lines = append(lines, fmt.Sprintf(
					"Traefik's configuration in group %q: the names of services added there manually count as free.", *g.Name))
			}
		}
	}
	return lines
}
