package batch_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/timeout"
)

func succeed(context.Context, int) error { return nil }

// stops are the two ways to stop a batch, by the error that each gives.
var stops = map[error]func(context.Context) (context.Context, func()){
	outcome.ErrDrained: pipeline.WithDrain,
	context.Canceled:   func(ctx context.Context) (context.Context, func()) { return context.WithCancel(ctx) },
}

func TestEachItemIsDoneOrReportedOnce(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.IntRange(0, 200).Draw(t, "items")
		from := rapid.IntRange(0, items).Draw(t, "first bad")
		w := &world{
			bad:      between(from, from+rapid.IntRange(0, 60).Draw(t, "bad")),
			flaky:    rapid.Float64Range(0, 0.5).Draw(t, "flaky"),
			uneven:   rapid.Bool().Draw(t, "uneven"),
			hangs:    rapid.Bool().Draw(t, "hangs"),
			outageAt: rapid.IntRange(0, items).Draw(t, "outage at"),
			outage:   time.Duration(rapid.IntRange(0, 30).Draw(t, "outage")) * time.Second,
		}
		opts := batch.Options{
			Workers: rapid.IntRange(1, 40).Draw(t, "workers"), MaxHeld: rapid.IntRange(0, 300).Draw(t, "held"),
			MaxOutage: 15 * time.Second, Pipeline: through(timeout.New(timeout.Options[any]{Timeout: 2 * time.Second})),
		}
		with := stops[rapid.SampledFrom([]error{outcome.ErrDrained, context.Canceled}).Draw(t, "stop")]
		after := ms << rapid.IntRange(0, 22).Draw(t, "doublings before the stop")
		rapid.SyncTest(t, func(t *rapid.T) {
			ctx, stop := with(t.Context())
			defer stop()
			defer time.AfterFunc(after, stop).Stop()
			failures, err := w.run(ctx, t, items, opts)
			assert.LessOrEqual(t, w.mostRunning, opts.Workers)
			if slices.ContainsFunc(failures, func(f batch.Failure[int]) bool { return f.Attempts == 0 }) {
				require.Error(t, err)
			}
		})
	})
}

func TestAHealthyBatchTakesNoLongerThanItsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := new(world)
		failures, err := w.run(t.Context(), t, 160, batch.Options{})
		require.NoError(t, err)
		assert.Empty(t, failures)
		assert.Equal(t, 8, w.mostRunning)
		assert.Equal(t, 20*ms, w.took)
	})
}

func TestOneWorkerKeepsTheOrderAndReadsLittleAhead(t *testing.T) {
	var got []int
	failures, err := batch.Run(t.Context(), count(500), func(_ context.Context, i int) error {
		got = append(got, i)
		return nil
	}, batch.Options{Workers: 1, OnProgress: func(_ context.Context, p batch.Progress) { assert.LessOrEqual(t, p.Waiting, 3) }})
	require.NoError(t, err)
	assert.Empty(t, failures)
	assert.Equal(t, slices.Collect(count(500)), got)
}

func TestAnEmptyBatchSucceeds(t *testing.T) {
	failures, err := batch.Run(t.Context(), count(0), succeed, batch.Options{})
	require.NoError(t, err)
	assert.Empty(t, failures)
}

func TestAStopReportsEveryItemWithItsLastError(t *testing.T) {
	for reason, with := range stops {
		bubble(t, reason.Error(), func(t *testing.T) {
			ctx, stop := with(t.Context())
			time.AfterFunc(50*ms+ms/2, stop)
			w := &world{bad: between(0, 1)}
			failures, err := w.run(ctx, t, 5000, batch.Options{})
			require.ErrorIs(t, err, reason)
			require.ErrorIs(t, failures[0].Err, errBad)
			for _, f := range failures {
				require.ErrorIs(t, f.Err, reason)
			}
			require.ErrorIs(t, failures[len(failures)-1].Err, batch.ErrNotStarted)
			assert.LessOrEqual(t, w.took, 51*ms)
			if errors.Is(reason, outcome.ErrDrained) {
				assert.Len(t, w.done, len(w.calls)-1, "the calls in flight finish")
			}
		})
		bubble(t, reason.Error()+" beforehand", func(t *testing.T) {
			ctx, stop := with(t.Context())
			stop()
			w := new(world)
			_, err := w.run(ctx, t, 10, batch.Options{})
			require.ErrorIs(t, err, reason)
			assert.Empty(t, w.calls)
		})
	}
}

func TestAStopThatCostsNoItemIsNoError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, drain := pipeline.WithDrain(t.Context())
		time.AfterFunc(ms/2, drain)
		failures, err := new(world).run(ctx, t, 3, batch.Options{})
		require.NoError(t, err)
		assert.Empty(t, failures)
	})
}

func TestAnEndlessSequenceIsListedOnlyUpToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*ms)
		defer cancel()
		w := new(world)
		failures, err := w.run(ctx, t, -1, batch.Options{MaxHeld: 100})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, batch.ErrUnread)
		assert.LessOrEqual(t, len(failures), 201)
		assert.Equal(t, w.read-1, failures[len(failures)-1].Index)
	})
}

func TestASlowEndlessSequenceDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := batch.Run(ctx, func(yield func(int) bool) {
			count(-1)(func(i int) bool { time.Sleep(100 * ms); return yield(i) })
		}, succeed, batch.Options{})
		require.ErrorIs(t, err, batch.ErrUnread)
		assert.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestTooManyFailuresStopAnEndlessBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{bad: func(i int) bool { return i%3 == 0 }}
		failures, err := w.run(t.Context(), t, -1, batch.Options{MaxHeld: 200})
		require.ErrorIs(t, err, batch.ErrTooManyFailures)
		assert.LessOrEqual(t, len(failures), 601)
	})
}

func TestRetriesAndSparesRunWhileTheSequenceBlocks(t *testing.T) {
	for reason, with := range stops {
		bubble(t, reason.Error(), func(t *testing.T) {
			ctx, stop := with(t.Context())
			c := make(chan int, 100)
			for i := range cap(c) {
				c <- i
			}
			var calls, done atomic.Int64
			time.AfterFunc(2*time.Second, stop)
			failures, err := batch.Run(ctx, batch.FromChannel(ctx, c), func(ctx context.Context, i int) error {
				if i == 99 && calls.Add(1) < 3 {
					return errFlaky
				}
				done.Add(1)
				return sleep(ctx, ms)
			}, batch.Options{})
			require.ErrorIs(t, err, reason)
			assert.Empty(t, failures)
			assert.EqualValues(t, 100, done.Load())
		})
	}
}

func TestABadItemInAQuietStreamStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovery := time.Now().Add(time.Hour + 2*time.Minute)
		failures, err := batch.Run(t.Context(), func(yield func(int) bool) {
			yield(-1)
			time.Sleep(time.Hour)
			count(100)(yield)
		}, func(_ context.Context, i int) error {
			if i < 0 || time.Now().Before(recovery) {
				return errDown
			}
			return nil
		}, batch.Options{})
		require.NoError(t, err)
		assert.Equal(t, []int{-1}, itemsOf(failures))
	})
}

func TestErrorsThatNoRetryCanHelpAreTriedOnceAndPauseNothing(t *testing.T) {
	for name, err := range map[string]error{
		"permanent":       fmt.Errorf("wrapped: %w", retry.Permanent(errBad)),
		"marked again":    outcome.Mark(retry.Permanent(errBad), outcome.KindFailed),
		"an answer":       outcome.Mark(errBad, outcome.KindAnswered),
		"the classifier":  errBad,
		"its own context": context.Canceled,
	} {
		bubble(t, name, func(t *testing.T) {
			p := through().WithClassifier(func(o outcome.Outcome[any]) (outcome.Kind, bool) {
				return outcome.KindCallerFault, o.Err == errBad //nolint:errorlint // Only the bare error is meant.
			})
			began := time.Now()
			failures, got := batch.Run(t.Context(), count(500), func(context.Context, int) error { return err }, batch.Options{Pipeline: p})
			require.ErrorIs(t, got, batch.ErrAllFailed)
			require.Len(t, failures, 500)
			for _, f := range failures {
				require.Equal(t, batch.Failure[int]{Item: f.Item, Index: f.Item, Err: err, Attempts: 1}, f)
			}
			assert.Zero(t, time.Since(began))
		})
	}
}

func TestACrashReachesTheCallerAfterTheWorkersHaveEnded(t *testing.T) {
	for how, crash := range map[string]func(){"panic": func() { panic(errBad) }, "Goexit": runtime.Goexit} {
		for _, where := range []string{"op", "hook", "sequence"} {
			bubble(t, how+" in the "+where, func(t *testing.T) {
				crashIf := func(place string, now bool) {
					if place == where && now {
						crash()
					}
				}
				var running atomic.Int64
				ended := make(chan any)
				go func() {
					defer func() {
						assert.Zero(t, running.Load())
						ended <- recover()
					}()
					_, _ = batch.Run(t.Context(), func(yield func(int) bool) {
						count(-1)(func(i int) bool { crashIf("sequence", i == 50); return yield(i) })
					}, func(ctx context.Context, i int) error {
						running.Add(1)
						defer running.Add(-1)
						crashIf("op", i == 50)
						if i == 0 {
							<-ctx.Done()
						}
						time.Sleep(ms)
						return nil
					}, batch.Options{OnProgress: func(_ context.Context, p batch.Progress) { crashIf("hook", p.Done == 50) }})
					assert.Fail(t, "Run returned")
				}()
				assert.Equal(t, map[string]any{"panic": errBad}[how], <-ended)
			})
		}
	}
}

func TestEveryInvalidArgumentIsNamed(t *testing.T) {
	opts := batch.Options{Workers: -1, Pipeline: new(pipeline.Pipeline[any]), MaxOutage: -1, MaxHeld: -1}
	_, err := batch.RunBulk[int](nil, nil, 0, nil, opts) //nolint:staticcheck // The nil context is the test.
	for _, text := range []string{"ctx is nil", "items is nil", "op is nil", "size is 0", "Workers is -1", "Pipeline was not", "MaxOutage is", "MaxHeld is"} {
		require.ErrorContains(t, err, text)
	}
	_, err = batch.Run(t.Context(), count(1), nil, batch.Options{})
	require.EqualError(t, err, "batch: op is nil")
}
