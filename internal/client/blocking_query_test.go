package client

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
)

func TestQueryUntil_WaitIndexes(t *testing.T) {
	const finalIndex = 9
	type response struct {
		index uint64
		err   error
	}
	errPermanent := errors.New("permanent")
	for name, c := range map[string]struct {
		initialIndex        uint64
		retry               bool
		responses           []response
		expectedWaitIndexes []uint64
		expectedErr         error
	}{
		"first result matches": {responses: []response{{index: finalIndex}}, expectedWaitIndexes: []uint64{0}},
		"index advances": {
			initialIndex: 3, responses: []response{{index: 3}, {index: 5}, {index: finalIndex}}, expectedWaitIndexes: []uint64{3, 3, 5},
		},
		"index 0 still blocks": {responses: []response{{index: 0}, {index: finalIndex}}, expectedWaitIndexes: []uint64{0, 1}},
		"transient error without retry": {
			responses: []response{{index: 5}, {err: io.EOF}}, expectedWaitIndexes: []uint64{0, 5}, expectedErr: io.EOF,
		},
		"transient error with retry": {
			retry: true, responses: []response{{index: 5}, {err: io.EOF}, {index: finalIndex}}, expectedWaitIndexes: []uint64{0, 5, 5},
		},
		"permanent error with retry": {
			retry: true, responses: []response{{err: errPermanent}}, expectedWaitIndexes: []uint64{0}, expectedErr: errPermanent,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var waitIndexes []uint64
			query := func(_ context.Context, waitIndex uint64) (result, index uint64, err error) {
				next := c.responses[len(waitIndexes)]
				waitIndexes = append(waitIndexes, waitIndex)
				return next.index, next.index, next.err
			}
			if c.retry {
				query = WithRetry(query)
			}
			got, err := QueryUntil(t.Context(), c.initialIndex, query, func(result uint64) bool { return result == finalIndex })
			if !errors.Is(err, c.expectedErr) || err == nil && got != finalIndex {
				t.Errorf("%s: got %d and error %v, expected %d or error %v", name, got, err, finalIndex, c.expectedErr)
			}
			if !slices.Equal(waitIndexes, c.expectedWaitIndexes) {
				t.Errorf("%s: got wait indexes %v, expected %v", name, waitIndexes, c.expectedWaitIndexes)
			}
		})
	}
}
