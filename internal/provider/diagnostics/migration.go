package diagnostics

import (
	"errors"
	"fmt"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/migrate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// DescribeMigration warns that a change first migrates job, which causes restarts. nodeCounts has the number of nodes
// that run each group, and is nil if that is unknown.
func (s Subject) DescribeMigration(restarts []ingress.Restart, job *jobspec.Job, nodeCounts map[string]int) *Problem {
	var groups, services []string
	for _, r := range restarts {
		groups = append(groups, fmt.Sprintf("%q", r.Group))
		services = append(services, r.Services...)
	}
	interrupted := "their open connections"
	if len(services) > 0 {
		interrupted += ", including those of: " + JoinNames(services)
	}
	return New("Migration restarts Traefik", "", "An earlier release of the provider wrote %s, so this change first migrates it. That "+
		"restarts these groups, node by node: %s. It ends %s.\n\n%s\n\nEarlier releases then reject the job, so upgrade every "+
		"workspace that uses it.", s.FormatJob(), JoinNames(groups), interrupted,
		describeDowntime(ingress.ListRollingRestarts(job, restarts), nodeCounts))
}

// DescribeFailedMigration returns the error for a resource whose change was skipped because the migration failed.
func (s Subject) DescribeFailedMigration() *Problem {
	return New("Job was not migrated", "", "The change to %s %q was not made, because %s must be migrated from an earlier release "+
		"first, and that has failed. Another error of this run has the cause. Fix it, and apply again. If the migration was rolled back, "+
		"the earlier release can still change the job.", s.Kind, s.Name, s.FormatJob())
}

func (s Subject) explainMigration(err error) *Problem {
	if e, ok := errors.AsType[*migrate.Error](err); ok {
		return New("Cannot migrate the job", "", "Group %q of %s cannot be migrated: %s. Fix the cause, and apply again.",
			e.Group, s.FormatJob(), e.Cause)
	}
	if errors.Is(err, ingress.ErrUnmigrated) {
		return New("Job was not migrated", "", "During this apply, %s returned to the format of an earlier release, as after a failed "+
			"migration in another workspace or nomad job revert. Plan again.", s.FormatJob())
	}
	return nil
}
