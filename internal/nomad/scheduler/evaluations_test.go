package scheduler

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

func TestEvaluation_ClassifiedByDueTime(t *testing.T) {
	now := time.Now()
	newRollingStep := func(status string, age time.Duration) api.Evaluation {
		return api.Evaluation{Status: status, TriggeredBy: "rolling-update", CreateTime: now.Add(-age).UnixNano(), Wait: 30 * time.Second}
	}
	for name, c := range map[string]struct {
		evaluation                api.Evaluation
		isInProgress, hasStepSoon bool
	}{
		"pending":                      {evaluation: api.Evaluation{Status: api.EvalStatusPending}, isInProgress: true},
		"blocked":                      {evaluation: api.Evaluation{Status: api.EvalStatusBlocked}},
		"delayed":                      {evaluation: api.Evaluation{Status: api.EvalStatusPending, WaitUntil: now.Add(time.Minute)}},
		"step due after the deadline":  {evaluation: newRollingStep(api.EvalStatusPending, 14*time.Second)},
		"step due before the deadline": {evaluation: newRollingStep(api.EvalStatusPending, 28*time.Second), hasStepSoon: true},
		"step completed":               {evaluation: newRollingStep(api.EvalStatusComplete, 31*time.Second)},
	} {
		if got := IsEvaluationInProgress(&c.evaluation); got != c.isInProgress {
			t.Errorf("%s: isEvaluationInProgress: got %t, expected %t", name, got, c.isInProgress)
		}
		if got := hasRollingStepBefore([]*api.Evaluation{&c.evaluation}, now.Add(12*time.Second)); got != c.hasStepSoon {
			t.Errorf("%s: hasRollingStepBefore: got %t, expected %t", name, got, c.hasStepSoon)
		}
	}
}
