package client

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemo_CachesResultsAndErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var memo Memo[int]
		var queryCount int
		start := time.Now()
		errUnavailable := errors.New("unavailable")
		for i, step := range []struct {
			delay          time.Duration
			requireCurrent bool
			queryErr       error
			expected       int
		}{
			{0, false, nil, 1},
			{time.Hour, false, nil, 1},
			{time.Second, true, errUnavailable, 2},
			{errorTTL / 2, true, nil, 2},
			{errorTTL, true, nil, 3},
		} {
			time.Sleep(step.delay)
			notBefore := start
			if step.requireCurrent {
				notBefore = time.Now()
			}
			got, err := memo.GetSince(notBefore, func() (int, error) {
				queryCount++
				return queryCount, step.queryErr
			})
			if got != step.expected || (err != nil) != (got == 2) {
				t.Errorf("step %d: got the result of query %d and error %v, expected the result of query %d", i, got, err, step.expected)
			}
		}
	})
}
