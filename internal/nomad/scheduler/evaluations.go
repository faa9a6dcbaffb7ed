package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// deploymentGracePeriod is how long a running deployment may exceed the step timeout before an evaluation is forced.
const deploymentGracePeriod = 15 * time.Second

// ForceEvaluation requests an evaluation for a rollout that has made no progress since stalledSince. After a failed
// deployment, each evaluation updates only one node. stepTimeout is the maximum duration of one rollout step.
func (s *Scheduler) ForceEvaluation(ctx context.Context, stalledSince time.Time, stepTimeout time.Duration) {
	s.evaluationMu.Lock()
	defer s.evaluationMu.Unlock()
	if s.lastEvaluationAt.After(stalledSince) && time.Since(s.lastEvaluationAt) < deploymentGracePeriod {
		return // Concurrent callers share one evaluation.
	}
	ctx, cancel := context.WithTimeout(ctx, jobclient.BestEffortTimeout)
	defer cancel()
	deployment, _, err := s.API.Jobs().LatestDeployment(s.Name, s.QueryOptions(ctx))
	status := jobspec.Deref(deployment).Status
	isDeploymentOverdue := time.Since(stalledSince) >= stepTimeout+deploymentGracePeriod
	if err != nil || status == api.DeploymentStatusPaused || status == api.DeploymentStatusRunning && !isDeploymentOverdue {
		return
	}
	if deployment == nil {
		// Before 1.11, Nomad updates the next node on a timer, which could fire while the node that the forced
		// evaluation updates is still down.
		evaluations, _, err := s.API.Jobs().Evaluations(s.Name, s.QueryOptions(ctx))
		if err != nil || hasRollingStepBefore(evaluations, time.Now().Add(stepTimeout)) {
			return
		}
	}
	s.lastEvaluationAt = time.Now()
	_, _, err = s.API.Jobs().ForceEvaluate(s.Name, s.WriteOptions(ctx))
	tflog.Info(ctx, "Forced an evaluation", map[string]any{"job": s.Name, "error": err})
}

// IsEvaluationInProgress reports whether e is pending and not delayed. Nomad records a delay in either WaitUntil or
// Wait.
func IsEvaluationInProgress(e *api.Evaluation) bool {
	return e.Status == api.EvalStatusPending && e.WaitUntil.IsZero() && e.Wait == 0
}

// hasRollingStepBefore reports whether the next step of a timer-based rolling update is due before deadline. Clock skew
// on the server only slows the update, or makes this check ineffective.
func hasRollingStepBefore(evaluations []*api.Evaluation, deadline time.Time) bool {
	return slices.ContainsFunc(evaluations, func(e *api.Evaluation) bool {
		return e.Status == api.EvalStatusPending && e.TriggeredBy == "rolling-update" &&
			time.Unix(0, e.CreateTime).Add(e.Wait).Before(deadline)
	})
}
