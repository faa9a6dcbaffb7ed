package diagnostics

import (
	"context"
	"errors"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

// ExplainError converts any error of the packages below the provider to a [Problem].
func (s Subject) ExplainError(err error) *Problem {
	for _, explain := range []func(error) *Problem{
		s.explainPoolVariable, s.explainCertificate, s.explainPool, s.explainPoolConstraint, s.explainJob, s.explainService,
		s.explainUnreachableDestination, s.explainConflict, s.explainRollout, s.explainMigration, s.explainStaticConfig, s.explainIssuer,
	} {
		if p := explain(err); p != nil {
			return p
		}
	}
	return s.explainNomad(err)
}

func (s Subject) explainJob(err error) *Problem {
	if e, ok := errors.AsType[*ingress.InUseError](err); ok {
		return New("Job still has services", "", "Destroying %s would remove these services: %s. Destroy them first, "+
			"or apply force_destroy = true and then destroy.", s.FormatJob(), strings.Join(e.Services, ", "))
	}
	if e, ok := errors.AsType[*ingress.NeedsConsulError](err); ok {
		return New("Setting needs Consul", e.Attribute, `The %s has service_provider = "nomad", and %s. %s`, s.FormatJob(), e, e.NextStep)
	}
	if e, ok := errors.AsType[*ingress.UnsupportedError](err); ok {
		return New("Job not supported", s.jobAttribute(), "Cannot do this to %s: %s. %s", s.FormatJob(), e.Cause, e.NextStep)
	}
	switch nameErr := ingress.CheckJobName(s.Job.Name); {
	case errors.Is(err, ingress.ErrNoJob) && nameErr != nil:
		return New("Invalid name", s.jobAttribute(), "Cannot use %s: %s. Choose another.", s.FormatJob(), nameErr)
	case errors.Is(err, ingress.ErrNoJob):
		return New("Job not found", s.jobAttribute(), "There is no %s. Check the name and the namespace, or create "+
			"it:\n\n  resource \"ingress_job\" \"this\" {\n    name = %q\n  }", s.FormatJob(), s.Job.Name)
	case errors.Is(err, ingress.ErrStopped):
		return New("Job is stopped", s.jobAttribute(), "The %s was stopped outside Terraform, so it serves no traffic, and the provider "+
			"will not start it. Start it again in Nomad, then apply.", s.FormatJob())
	case errors.Is(err, ingress.ErrServiceLimit):
		return New("Job is full", s.jobAttribute(), "The limit of %d services is reached in %s. Create another "+
			"ingress_job with a port_range of its own, and set job to its name.", ingress.MaxServices, s.FormatJob())
	case errors.Is(err, ingress.ErrJobExists):
		return New("Job already exists", s.jobAttribute(), "There is already a %s. Choose another name, or import it:\n\n%s",
			s.FormatJob(), s.FormatImportBlock())
	case errors.Is(err, store.ErrNotPurged):
		return New("Job is not purged yet", s.jobAttribute(), "A run has destroyed %s, but Nomad still lists it, and that "+
			"run's request to purge it may still be in flight, and would also purge a new job with that name. Wait a minute, and if the "+
			"job is still listed, run:\n\n  nomad job stop -purge -namespace %s %s", s.FormatJob(), s.Job.Namespace, s.Job.Name)
	case errors.Is(err, ingress.ErrJobReplaced):
		return New("Job was replaced", s.jobAttribute(), "The %s is not the instance in this workspace's state, so it was not changed. "+
			"Plan again with refresh enabled.", s.FormatJob())
	}
	return nil
}

func (s Subject) explainNomad(err error) *Problem {
	if e, ok := errors.AsType[*jobclient.PermissionError](err); ok {
		return New("Permission denied", "", "The Nomad token needs %s. Add that to its policy, or check that the "+
			"token is set and has not expired. Nomad responded: %s", e.Permission, e.Cause)
	}
	switch {
	case errors.Is(err, client.ErrLogin):
		return New("Permission denied", "", "While working on %s: %s. %s", s.FormatJob(), err, LoginAdvice)
	case errors.Is(err, store.ErrLocked):
		return New("Job is locked", "", "Other writers held the lock of %s, the variable %s, until the timeout expired. Apply again. A "+
			"lock expires soon after its holder exits.", s.FormatJob(), store.LockPath(s.Job.Name))
	case errors.Is(err, context.Canceled):
		return New("Interrupted", "", "The operation on %s was interrupted: %s. The next plan shows the current state.", s.FormatJob(), err)
	case client.StatusCode(err) != 0 && !client.IsTransient(err):
		return New("Nomad rejected the change", "", "For %s, Nomad responded: %s\n\nFix the reported error, and apply again.",
			s.FormatJob(), err)
	case client.IsUnreachable(err):
		return New("Cannot reach Nomad", "", "While working on %s: %s. Check that Nomad is up, the provider's nomad "+
			"settings, and the NOMAD_* variables.", s.FormatJob(), err)
	case errors.Is(err, context.DeadlineExceeded):
		return New("Timed out", "", "While working on %s: %s. Apply again, or increase timeouts.", s.FormatJob(), err)
	}
	return New("Unexpected error", "", "While working on %s: %s. If that names none of the provider's nomad settings or "+
		"NOMAD_* variables, please report it.", s.FormatJob(), err)
}
