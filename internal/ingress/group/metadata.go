package group

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
)

// The provider stores its metadata in the meta of Consul services, which Nomad updates in place. A change to group meta
// would restart the group, and a change to job meta every group.
const (
	MetaInstanceID = "ingress_mark" // the instance ID of a service or job
	metaRole       = "ingress_role" // on pool.AdminService: one of the roles below

	// These keys identify the job of a Consul service. Prometheus uses them as labels.
	MetaJob       = "ingress_job"
	MetaNamespace = "ingress_namespace"

	RoleBase     = "base"
	RoleServices = "services"
	RolePool     = "pool"

	// TagTraefikDisabled is set on every managed Consul service. Without it, a Traefik that reads the Consul catalog
	// would by default expose the metrics endpoint and allow bypassing a service's allowed_cidrs.
	TagTraefikDisabled = "traefik.enable=false"
)

// NewInstanceID returns a unique ID for a resource created at now. The timestamp prefix makes IDs sortable.
func NewInstanceID(now time.Time) string {
	return fmt.Sprintf("%s-%s", strconv.FormatInt(now.UnixMilli(), 36), strings.ToLower(rand.Text()[:12]))
}

// IsOlder reports whether instanceID was created before otherID. It returns false if either has no timestamp.
func IsOlder(instanceID, otherID string) bool {
	return strings.Contains(instanceID, "-") && strings.Contains(otherID, "-") && instanceID < otherID
}

// FindAdminService returns the Consul service that identifies g as managed, or nil if g is unmanaged.
func FindAdminService(g *api.TaskGroup) *api.Service {
	return jobspec.FindFirst(jobspec.ListServices(g), func(s *api.Service) bool { return s.Meta[metaRole] != "" })
}

// IsManaged reports whether the provider created g.
func IsManaged(g *api.TaskGroup) bool { return FindAdminService(g) != nil }

// IsBase reports whether g is the base group, which stores the job's settings.
func IsBase(g *api.TaskGroup) bool {
	return IsManaged(g) && FindAdminService(g).Meta[metaRole] == RoleBase
}

// FindTraefikTask returns the task of g that runs Traefik, or nil. For an unmanaged group it uses a heuristic.
func FindTraefikTask(g *api.TaskGroup) *api.Task {
	if !IsManaged(g) {
		return detect.FindTraefikTask(g)
	}
	return jobspec.FindFirst(g.Tasks, func(task *api.Task) bool { return task.Name == pool.TraefikTask })
}

// GetJobInstanceID returns the instance ID of job, or "" if the provider did not create it.
func GetJobInstanceID(job *jobspec.Job) string {
	if base := jobspec.FindFirst(job.TaskGroups, IsBase); base != nil {
		return FindAdminService(base).Meta[MetaInstanceID]
	}
	return ""
}

// ConsulPrefix is the prefix of the Consul service name of each managed service.
const ConsulPrefix = "traefik-"

// ConsulName returns the Consul service name of a managed service.
func ConsulName(service string) string { return ConsulPrefix + service }
