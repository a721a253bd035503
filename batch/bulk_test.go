package batch_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/retry"
)

// store is a bulk API that notes what it has written.
type store struct {
	whole func([]int) error
	each  func(place, item int) error

	mu      sync.Mutex
	calls   [][]int
	written []int
}

func (s *store) put(_ context.Context, items []int) ([]error, error) {
	time.Sleep(ms)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(items) // The batch must not rely on the slice afterwards.
	s.calls = append(s.calls, slices.Clone(items))
	if s.whole != nil {
		if err := s.whole(items); err != nil {
			return nil, err
		}
	}
	errs := make([]error, len(items))
	for place, item := range items {
		if s.each != nil {
			errs[place] = s.each(place, item)
		}
		if errs[place] == nil {
			s.written = append(s.written, item)
		}
	}
	return errs, nil
}

func (s *store) run(t *testing.T, items, size int, opts batch.Options) []batch.Failure[int] {
	t.Helper()
	failures, err := batch.RunBulk(t.Context(), count(items), size, s.put, opts)
	require.NoError(t, err)
	require.Equal(t, slices.Collect(count(items)), slices.Sorted(slices.Values(append(itemsOf(failures), s.written...))))
	return failures
}

func TestOnlyTheFailedItemsOfACallAreSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(store)
		s.each = func(_, item int) error {
			switch {
			case item == 0:
				return retry.Permanent(errBad)
			case item == 1:
				return errBad
			case item == 2 && len(s.calls) == 1:
				return errFlaky
			}
			return nil
		}
		began := time.Now()
		failures := s.run(t, 5, 10, batch.Options{Pipeline: through(retry.New(retry.Defaults[any]()))})
		assert.Equal(t, [][]int{{0, 1, 2, 3, 4}, {1, 2}, {1}}, s.calls[:3])
		assert.Equal(t, []int{0, 1}, itemsOf(failures))
		assert.Less(t, time.Since(began), 20*time.Second)
	})
}

func TestAnAPIThatTakesAFewItemsEachTimeGetsThemAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{each: func(place, _ int) error {
			if place >= 2 {
				return errFlaky
			}
			return nil
		}}
		assert.Empty(t, s.run(t, 300, 100, batch.Options{}))
	})
}

func TestAnItemThatFailsAWholeCallIsFound(t *testing.T) {
	for _, items := range []int{100, 5000} {
		synctest.Test(t, func(t *testing.T) {
			s := &store{whole: func(items []int) error {
				if slices.Contains(items, 13) || slices.Contains(items, 77) {
					return errBad
				}
				return nil
			}}
			began := time.Now()
			assert.Equal(t, []int{13, 77}, itemsOf(s.run(t, items, 100, batch.Options{})))
			assert.Less(t, time.Since(began), 30*time.Second)
		})
	}
}

func TestAnOutageLosesNoBulkItemAndKeepsTheCallsLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovery := time.Now().Add(2 * time.Minute)
		s := &store{whole: func([]int) error {
			if time.Now().Before(recovery) {
				return errDown
			}
			return nil
		}}
		assert.Empty(t, s.run(t, 5000, 100, batch.Options{}))
		assert.Less(t, len(s.calls), 600)
	})
}

func TestABulkCallDoesNotWaitLongToFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(store)
		_, err := batch.RunBulk(t.Context(), func(yield func(int) bool) {
			count(2)(yield)
			time.Sleep(time.Second)
			yield(2)
		}, 10, s.put, batch.Options{})
		require.NoError(t, err)
		assert.Equal(t, [][]int{{0, 1}, {2}}, s.calls)
	})
}

func TestTheWrongNumberOfErrorsIsAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures, err := batch.RunBulk(t.Context(), count(3), 3, func(context.Context, []int) ([]error, error) {
			return make([]error, 2), nil
		}, batch.Options{})
		require.ErrorIs(t, err, outcome.ErrUnknown)
		require.Len(t, failures, 3)
		require.ErrorContains(t, failures[0].Err, "2 errors for 3 items")
		assert.Equal(t, 1, failures[0].Attempts)
	})
}
