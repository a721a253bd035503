package cache_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
)

func TestAStaleValueHidesAFailureUpToMaxStale(t *testing.T) {
	for _, hidden := range []error{errDown, outcome.ErrRejected, &outcome.TimeoutError{Limit: time.Second}} {
		bubble(t, func(t *testing.T, dep *dependency) {
			p := cached(options())
			expire(t, p)
			time.Sleep(time.Hour - 1)
			assert.Equal(t, cache.Info{Source: cache.SourceStale, Age: 61*time.Minute - 1, Err: hidden}, ask(t.Context(), p, dep.fails(hidden)).is(t, 1, cache.SourceStale).info)
			time.Sleep(time.Nanosecond)
			assert.Equal(t, hidden, ask(t.Context(), p, dep.fails(hidden)).err)
		})
	}
}

func TestWithNoMaxStaleNoValueIsStale(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(cache.Options[int]{Key: keyOf, TTL: time.Minute})
		ask(t.Context(), p, dep.gives(1))
		time.Sleep(time.Minute - 1)
		assert.Equal(t, errDown, ask(t.Context(), p, dep.fails(errDown)).err)
	})
}

func TestAnAnswerThatIsAnErrorIsNotHidden(t *testing.T) {
	for answer, stillStale := range map[error]bool{retry.Permanent(errDown): true, outcome.Mark(errDown, outcome.KindAnswered): false} {
		bubble(t, func(t *testing.T, dep *dependency) {
			p := cached(options())
			expire(t, p)
			assert.Equal(t, answer, ask(t.Context(), p, dep.fails(answer)).err)
			assert.Equal(t, stillStale, ask(t.Context(), p, dep.fails(errDown)).err == nil)
		})
	}
}

func TestAResultThatIsAFailureIsDiscardedForTheStaleValue(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		var discarded []int
		opts := options()
		opts.ShouldHandle = predicate.Results(func(n int) bool { return n >= 500 })
		p := cached(opts).WithDiscard(func(n int) { discarded = append(discarded, n) })
		ask(t.Context(), p, dep.gives(500)).is(t, 500, cache.SourceMiss)
		expire(t, p)

		leader := start(t.Context(), p, dep.after(time.Second, 503, nil))
		require.Error(t, ask(t.Context(), p, dep.gives(2)).is(t, 1, cache.SourceStale).info.Err)
		(<-leader).is(t, 1, cache.SourceStale)
		assert.Equal(t, []int{503}, discarded)
	})
}

func TestAStaleValueArrivesBeforeTheDeadlineOrAtTheSoftTimeout(t *testing.T) {
	for _, tc := range []struct{ deadline, soft, want time.Duration }{
		{100 * time.Millisecond, 0, 90 * time.Millisecond},
		{10 * time.Second, time.Minute, 9900 * time.Millisecond},
		{10 * time.Second, time.Second, time.Second},
	} {
		bubble(t, func(t *testing.T, dep *dependency) {
			opts := soft(t, tc.soft, 0)
			p := cached(opts)
			expire(t, p)
			ctx := within(t, tc.deadline)
			for _, c := range []<-chan answer{start(ctx, p, dep.hangs()), start(ctx, p, dep.hangs())} {
				a := (<-c).is(t, 1, cache.SourceStale)
				assert.Equal(t, tc.want, a.took)
				require.ErrorIs(t, a.info.Err, context.DeadlineExceeded)
				require.NotErrorIs(t, a.info.Err, context.Canceled)
			}
			assert.EqualValues(t, 1, dep.calls.Load())
			assert.Equal(t, tc.soft > 0, dep.running.Load() > 0, "only a SoftTimeout leaves a call running")
		})
	}
}

func TestTheSoftTimeoutRunsOnThePipelinesClock(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		c, opts := clockwork.NewFakeClock(), soft(t, time.Second, 0)
		p := pipeline.Must(pipeline.New(pipeline.Options{Clock: c}, cache.New(opts)))
		ask(t.Context(), p, dep.gives(1))
		c.Advance(time.Minute)
		leader, follower := start(t.Context(), p, dep.hangs()), start(t.Context(), p, dep.hangs())
		c.Advance(time.Second)
		assert.Zero(t, (<-leader).is(t, 1, cache.SourceStale).took+(<-follower).is(t, 1, cache.SourceStale).took)
	})
}

func TestACancellationStaysACancellation(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		expire(t, p)
		ctx, cancel := context.WithCancel(within(t, time.Minute))
		callers := []<-chan answer{start(ctx, p, dep.hangs()), start(ctx, p, dep.hangs())}
		cancel()
		for _, c := range callers {
			require.ErrorIs(t, (<-c).err, context.Canceled)
		}
		ask(t.Context(), p, dep.gives(2)).is(t, 2, cache.SourceMiss)
	})
}

func TestOneCallersHasteKeepsNoPatientCallerFromAFreshValue(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p, op := cached(options()), dep.after(time.Second, 2, nil)
		expire(t, p)
		ask(within(t, 10*time.Millisecond), p, op).is(t, 1, cache.SourceStale)
		assert.Zero(t, ask(within(t, 10*time.Millisecond), p, op).is(t, 1, cache.SourceStale).took)
		ask(within(t, 5*time.Second), p, op).is(t, 2, cache.SourceMiss)
	})
}

func TestAMinuteOfOutageMakesFewCallsAndEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		op       func(*dependency) operation
		deadline time.Duration
	}{
		"failures":              {func(d *dependency) operation { return d.fails(errDown) }, time.Hour},
		"slow failures":         {func(d *dependency) operation { return d.after(300*time.Millisecond, 0, errDown) }, time.Hour},
		"hangs":                 {(*dependency).hangs, time.Second},
		"hangs, callers hasten": {(*dependency).hangs, 20 * time.Millisecond},
	} {
		if testing.Short() && name != "hangs" {
			continue
		}
		for _, ttl := range []time.Duration{time.Millisecond, time.Minute} {
			t.Run(name+" "+ttl.String(), func(t *testing.T) {
				bubble(t, func(t *testing.T, dep *dependency) {
					opts := options()
					opts.TTL = ttl
					p := cached(opts, standard.New(standard.Defaults[int]()))
					expire(t, p)
					var wg sync.WaitGroup
					for range 6000 {
						wg.Go(func() {
							ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
							defer cancel()
							a := ask(ctx, p, tc.op(dep))
							assert.Equal(t, []any{1, nil, nil}, []any{a.value, a.err, ctx.Err()})
						})
						time.Sleep(10 * time.Millisecond)
					}
					wg.Wait()
					t.Logf("%d calls", dep.calls.Load())
					assert.Less(t, dep.calls.Load(), int64(50))

					time.Sleep(30 * time.Second)
					ask(within(t, tc.deadline), p, dep.gives(2)).is(t, 2, cache.SourceMiss)
				})
			})
		}
	}
}

func TestTheBackoffFollowsAHintUpToItsBound(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts := options()
		opts.MaxBackoff = 10 * time.Second
		p := cached(opts)
		expire(t, p)
		hinted := outcome.WithRetryAfter(errDown, time.Hour)
		ask(t.Context(), p, dep.fails(hinted))
		time.Sleep(10*time.Second - 1)
		assert.Equal(t, hinted, ask(t.Context(), p, dep.gives(2)).is(t, 1, cache.SourceStale).info.Err)
		time.Sleep(time.Nanosecond)

		probe := start(t.Context(), p, dep.after(time.Second, 3, nil))
		assert.Zero(t, ask(t.Context(), p, dep.gives(4)).is(t, 1, cache.SourceStale).took, "nobody waits for the probe")
		(<-probe).is(t, 3, cache.SourceMiss)
	})
}
