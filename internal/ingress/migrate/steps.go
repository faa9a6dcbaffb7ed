package migrate

import (
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
)

// steps[i] converts a group from format i+1 to format i+2.
var steps = [group.CurrentFormat - 1]func(*groupMigration) error{migrate1To2, migrate2To3, migrate3To4}

// migrate1To2 changes nothing: format 2 only added pools and optional settings.
func migrate1To2(*groupMigration) error { return nil }

// migrate2To3 fixes two defects of managed groups that releases 0.1.0 and 0.2.0 created. Release 0.3.0 left such groups in
// format 1 or 2, so all of them pass through this step. A pool needs neither fix, since it is rendered again.
func migrate2To3(m *groupMigration) error {
	if m.pool != nil || !group.IsManaged(m.group) || group.FindTraefikTask(m.group) == nil {
		return nil
	}
	if !hasCheckRestart(m.group) {
		group.EnableCheckRestart(m.group) // Nomad updates a check in place.
	}
	if leaksCredentials(m.model, m.group) {
		detect.RemoveRegistryAuth(group.FindTraefikTask(m.group))
		m.needsRestart = true
	}
	return nil
}

// migrate3To4 adds to a pool's state the data that host ownership needs.
func migrate3To4(m *groupMigration) (err error) {
	if m.pool != nil {
		m.pool.Pool, err = m.upgradePool(m.pool.Pool)
	}
	return err
}

func hasCheckRestart(g *api.TaskGroup) bool {
	for _, check := range group.FindAdminService(g).Checks {
		if check.CheckRestart != nil {
			return true
		}
	}
	return false
}

// leaksCredentials reports whether managed group g sends the unmanaged Traefik's registry credentials to another registry,
// although driver_config does not set auth. Release 0.2.0 copied them for any image.
func leaksCredentials(model group.Model, g *api.TaskGroup) bool {
	task := group.FindTraefikTask(g)
	return model.UnmanagedTraefik != nil && task != nil && !model.Traefik.DriverConfig.AffectsPath("auth") &&
		model.UnmanagedTraefik.LeaksCredentials(task)
}

// FindLeakedCredentials lists the unmigrated groups of job, which may be nil, that send registry credentials to another
// registry. The migration removes the credentials.
func FindLeakedCredentials(job *jobspec.Job) (groups []string) {
	if !ingress.NeedsMigration(job) {
		return nil
	}
	model := group.ReadModel(job)
	for _, g := range job.TaskGroups {
		if group.IsManaged(g) && ingress.GroupNeedsMigration(job, g) && leaksCredentials(model, g) {
			groups = append(groups, jobspec.Deref(g.Name))
		}
	}
	return groups
}
