package store

import (
	"errors"
	"fmt"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// Sentinel errors of [Job.Write].
var (
	ErrLocked    = errors.New("another writer holds the job's lock")
	ErrNotPurged = errors.New("a job of this name has been destroyed but not yet purged")

	// errReapply is wrapped by every error after which the job must be read again and the edits reapplied.
	errReapply    = errors.New("the edit must be reapplied")
	errJobStale   = fmt.Errorf("%w: another writer has changed the job", errReapply)
	errLockLost   = fmt.Errorf("%w: the lock has expired", errReapply)
	errOutOfOrder = fmt.Errorf("%w: it claims a port that an earlier edit in the same batch releases", errReapply)
)

// wrapRegisterForbidden is WrapForbidden for a job registration. Nomad also returns status 403 if the token may not
// mount job's volumes, or if the scheduler configuration disables registration.
func (j *Job) wrapRegisterForbidden(job *jobspec.Job, err error) error {
	if strings.Contains(err.Error(), "disabled by the scheduler configuration") {
		return err
	}
	var mounts []string
	for _, g := range job.TaskGroups {
		for _, v := range g.Volumes {
			switch {
			case v.Type == "csi":
				mounts = append(mounts, "csi-mount-volume and plugin:read")
			case v.ReadOnly:
				mounts = append(mounts, fmt.Sprintf("mount-readonly on the host volume %q", v.Source))
			default:
				mounts = append(mounts, fmt.Sprintf("mount-readwrite on the host volume %q", v.Source))
			}
		}
	}
	if mounts == nil {
		return j.WrapCapabilityForbidden("submit-job", err)
	}
	return jobclient.WrapForbidden(fmt.Sprintf("the capability submit-job in namespace %q and, for the job's volumes, %s",
		j.Namespace, strings.Join(sets.Sorted(mounts), ", ")), err)
}

// transientConflictError is a port conflict with an allocation that is stopping or about to be replaced.
type transientConflictError struct {
	*claim.ConflictError
	holder *scheduler.Allocation
}

func (e *transientConflictError) Unwrap() error { return e.ConflictError }
