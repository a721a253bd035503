package batch_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/timeout"
)

func TestAHundredAdjacentBadItemsTakeUnder30Seconds(t *testing.T) {
	counts, places := []int{1, 2, 0, 1000}, []int{0, 5000, 9850, 9900}
	if testing.Short() {
		counts, places = []int{0}, []int{5000, 9900}
	}
	for _, workers := range counts {
		for _, at := range places {
			if workers == 1 && at == 9900 {
				continue // A lone worker keeps the order, so it has no item left to tell them from an outage.
			}
			bubble(t, fmt.Sprintf("%d workers, at %d", workers, at), func(t *testing.T) {
				w := &world{bad: between(at, at+100)}
				failures, err := w.run(t.Context(), t, 10_000, batch.Options{Workers: workers})
				require.NoError(t, err)
				w.requireOnlyBad(t, failures)
				require.ErrorIs(t, failures[0].Err, errBad)
				assert.Less(t, w.took, 30*time.Second)
			})
		}
	}
}

func TestOnlyBadItemsFail(t *testing.T) {
	for name, c := range map[string]struct {
		world  *world
		items  int
		within time.Duration
	}{
		"scattered":                 {&world{bad: func(i int) bool { return i%100 == 99 }}, 5000, 10 * time.Second},
		"flaky":                     {&world{flaky: 0.3, uneven: true}, 5000, time.Minute},
		"flaky and a bad run":       {&world{flaky: 0.3, uneven: true, bad: between(700, 800)}, 3000, 2 * time.Minute},
		"a long run at the start":   {&world{bad: between(0, 2000)}, 5000, 2 * time.Minute},
		"a long run in the middle":  {&world{bad: between(1000, 3000)}, 5000, 2 * time.Minute},
		"a long run at the end":     {&world{bad: between(4600, 5000)}, 5000, 30 * time.Second},
		"the last of a few":         {&world{bad: between(4, 5)}, 5, 6 * time.Minute},
		"the first of a few dozens": {&world{bad: between(0, 1)}, 30, 10 * time.Second},
	} {
		if testing.Short() && c.items > 3000 {
			continue
		}
		bubble(t, name, func(t *testing.T) {
			failures, err := c.world.run(t.Context(), t, c.items, batch.Options{})
			require.NoError(t, err)
			c.world.requireOnlyBad(t, failures)
			assert.Less(t, c.world.took, c.within)
		})
	}
}

func TestAShortBatchSoonGivesUpABadItemWhereverItIs(t *testing.T) {
	for _, items := range []int{2, 5, 8, 20} {
		for bad := range items {
			for _, opts := range []batch.Options{{}, {Workers: 1}} {
				synctest.Test(t, func(t *testing.T) {
					began := time.Now()
					failures, err := batch.Run(t.Context(), count(items), func(_ context.Context, i int) error {
						if i == bad {
							time.Sleep(200 * ms)
							return errBad
						}
						time.Sleep(10 * ms)
						return nil
					}, opts)
					require.NoError(t, err)
					assert.Equal(t, []int{bad}, itemsOf(failures))
					assert.Less(t, time.Since(began), 10*time.Second)
				})
			}
		}
	}
}

func TestAnItemThatComesLongAfterTheSuccessesOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovery := time.Now().Add(3 * time.Minute)
		slow := func(yield func(int) bool) {
			yield(0)
			time.Sleep(time.Minute)
			yield(1)
		}
		failures, err := batch.Run(t.Context(), slow, func(_ context.Context, i int) error {
			if i == 1 && time.Now().Before(recovery) {
				return errBad
			}
			return nil
		}, batch.Options{})
		require.NoError(t, err)
		assert.Empty(t, failures)
	})
}

func TestAnItemInDoubtIsNotProbedBehindThousandsOfBadOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const items = 6000
		var (
			seen    [items]atomic.Bool
			bad     [items]atomic.Bool
			started atomic.Int64
		)
		began := time.Now()
		_, err := batch.Run(t.Context(), count(items), func(_ context.Context, i int) error {
			if !seen[i].Swap(true) { // The last to start is bad, so no success follows it.
				bad[i].Store(started.Add(1) == items || i%3 == 1)
			}
			time.Sleep(ms)
			if bad[i].Load() {
				return errBad
			}
			return nil
		}, batch.Options{MaxOutage: time.Minute})
		require.NoError(t, err)
		assert.Less(t, time.Since(began), 90*time.Second)
	})
}

func TestABatchGetsPastARunThatItsProbesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{bad: between(0, 3000)}
		failures, err := w.run(t.Context(), t, 6000, batch.Options{MaxOutage: 20 * time.Second})
		require.NoError(t, err)
		w.requireOnlyBad(t, failures)
	})
}

func TestAnOutageLosesNothingAndGetsFewCalls(t *testing.T) {
	const items, outage = 2000, 2 * time.Minute
	counts, places := []int{1, 8, 500}, []int{0, items / 2, items - 30, items - 1}
	if testing.Short() {
		counts, places = []int{8}, []int{items / 2}
	}
	for _, workers := range counts {
		for _, at := range places {
			for name, w := range map[string]*world{
				"even":      {},
				"uneven":    {uneven: true},
				"hanging":   {hangs: true},
				"flaky":     {flaky: 0.3},
				"bad items": {bad: func(i int) bool { return i%200 == 7 || between(300, 310)(i) }},
			} {
				bubble(t, fmt.Sprintf("%d workers, at %d, %s", workers, at, name), func(t *testing.T) {
					w.outageAt, w.outage = at, outage
					failures, err := w.run(t.Context(), t, items, batch.Options{
						Workers: workers, Pipeline: through(timeout.New(timeout.Options[any]{Timeout: 10 * time.Second})),
					})
					require.NoError(t, err)
					w.requireOnlyBad(t, failures)
					assert.Less(t, float64(w.callsWhileDown)/outage.Seconds(), 10.0)
					assert.LessOrEqual(t, w.mostRunning, workers)
				})
			}
		}
	}
}

func TestThousandsOfWorkersDoNotAllCallADeadDependency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{outage: 2 * time.Minute}
		failures, err := w.run(t.Context(), t, 5000, batch.Options{Workers: 5000})
		require.NoError(t, err)
		assert.Empty(t, failures)
		assert.Less(t, w.callsWhileDown, 1200)
	})
}

func TestAnOutageAmongTheLastRetriesLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{flaky: 0.3, outageAt: 2400, outage: 2 * time.Minute}
		failures, err := w.run(t.Context(), t, 3000, batch.Options{Workers: 100})
		require.NoError(t, err)
		assert.Empty(t, failures)
		assert.Less(t, w.callsWhileDown, 1200)
	})
}

func TestOneItemOutlastsAnOutageJustUnderTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{outage: 5*time.Minute - ms}
		failures, err := w.run(t.Context(), t, 1, batch.Options{})
		require.NoError(t, err)
		assert.Empty(t, failures)
	})
}

func TestABatchInWhichEverythingFailsEnds(t *testing.T) {
	for _, items := range []int{1, 10, 3000, -1} {
		bubble(t, fmt.Sprint(items), func(t *testing.T) {
			w := &world{bad: func(int) bool { return true }}
			failures, err := w.run(t.Context(), t, items, batch.Options{MaxHeld: 5000})
			require.ErrorIs(t, err, batch.ErrAllFailed)
			require.ErrorIs(t, err, batch.ErrOutage)
			require.ErrorIs(t, err, errBad)
			require.ErrorIs(t, failures[0].Err, errBad)
			assert.InDelta(t, 300, w.took.Seconds(), 5)
			assert.LessOrEqual(t, len(failures), 2*5000+1)
		})
	}
}

func TestAnEndlessOutageStopsTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{outageAt: 100, outage: 24 * time.Hour}
		_, err := w.run(t.Context(), t, 3000, batch.Options{MaxOutage: time.Minute})
		require.EqualError(t, err, "batch: no call has succeeded for 1m0s (last failure: down)")
		assert.InDelta(t, 60, w.took.Seconds(), 1)
	})
}

func TestACallThatHangsWithNoDeadlineIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{outageAt: 20, outage: 2 * time.Minute, hangs: true}
		failures, err := w.run(t.Context(), t, 100, batch.Options{})
		require.NoError(t, err)
		assert.Empty(t, failures)
		assert.Less(t, w.took, 6*time.Minute)
	})
}

func TestADependencyThatServesOnlyATrickleLosesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		every time.Duration
		err   error
	}{
		"plain errors": {50 * ms, errDown},
		"an overload":  {time.Second, outcome.Mark(errDown, outcome.KindOverloaded)},
	} {
		bubble(t, name, func(t *testing.T) {
			turns := time.NewTicker(c.every)
			defer turns.Stop()
			failures, err := batch.Run(t.Context(), count(100), func(context.Context, int) error {
				select {
				case <-turns.C:
					return nil
				default:
					return c.err
				}
			}, batch.Options{})
			require.NoError(t, err)
			assert.Empty(t, itemsOf(failures))
		})
	}
}

func TestHintsAreObeyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var at []time.Duration
		failures, err := batch.Run(t.Context(), count(3), func(_ context.Context, i int) error {
			switch i {
			case 1:
				return outcome.WithRetryAfter(errBad, time.Hour)
			case 2:
				return nil
			}
			at = append(at, time.Since(began))
			if len(at) == 1 {
				return outcome.WithRetryAfter(errDown, time.Minute)
			}
			return nil
		}, batch.Options{Workers: 1})
		require.NoError(t, err)
		require.Len(t, at, 2)
		assert.InDelta(t, 66, at[1].Seconds(), 6)
		require.Equal(t, []int{1}, itemsOf(failures), "a hint above MaxOutage is not waited for")
		assert.Equal(t, 1, failures[0].Attempts)
	})
}

func TestAnOverloadedDependencysHintDelaysTheProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		open, refused := time.Now().Add(time.Minute), 0
		failures, err := batch.Run(t.Context(), count(1000), func(context.Context, int) error {
			if wait := time.Until(open); wait > 0 {
				refused++
				return outcome.Mark(outcome.WithRetryAfter(errDown, wait), outcome.KindOverloaded)
			}
			return nil
		}, batch.Options{Workers: 1})
		require.NoError(t, err)
		assert.Empty(t, failures)
		assert.Less(t, refused, 20)
	})
}
