package cache_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/limiter"
)

var userName = pipeline.NewKey[string]("user")

func userOf(ctx context.Context) string { name, _ := userName.Get(ctx); return name }

// failuresThenRefusals are the errors of calls that reached the dependency, and were then not let try again.
var failuresThenRefusals = map[string]error{
	"a refused retry": outcome.Mark(fmt.Errorf("%w after %w", limiter.ErrRateLimited, errDown), outcome.KindFailed),
	"an empty budget": fmt.Errorf("%w after %w", budget.ErrExhausted, errDown),
}

func crowd(t *testing.T, p *pipeline.Pipeline[int], op operation) (callers []<-chan answer) {
	for range 1000 {
		callers = append(callers, start(t.Context(), p, op))
	}
	return callers
}

func TestOneUsersLimitTouchesNoOtherUser(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		each := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 10, MaxWait: time.Second, Key: userOf, MaxKeys: 10})
		p, hog := cached(options(), limiter.New(limiter.Options[int]{Limiter: each})), userName.With(t.Context(), "hog")
		start(keyName.With(hog, "other"), p, dep.hangs())

		refused := start(hog, p, dep.gives(0))
		ask(t.Context(), p, dep.gives(1)).is(t, 1, cache.SourceMiss)
		require.ErrorIs(t, (<-refused).err, limiter.ErrAtCapacity)

		time.Sleep(time.Minute)
		for range 10 {
			ask(hog, p, dep.gives(0)).is(t, 1, cache.SourceStale)
		}
		ask(t.Context(), p, dep.gives(2)).is(t, 2, cache.SourceMiss)
	})
}

func TestARefusalIsNotSharedAndStartsNoBackoff(t *testing.T) {
	refusals := map[string]error{
		"a limit":         limiter.ErrRateLimited,
		"a circuit":       fmt.Errorf("fetching: %w", &breaker.OpenError{State: breaker.Open, Delay: time.Hour}),
		"no time to wait": &outcome.NoTimeError{Delay: time.Hour, Err: limiter.ErrRateLimited},
		"time in a queue": &outcome.CanceledError{Err: context.DeadlineExceeded, Last: limiter.ErrAtCapacity},
	}
	for _, group := range []map[string]error{refusals, failuresThenRefusals} {
		for name, refusal := range group {
			for _, softTimeout := range []time.Duration{0, time.Minute} {
				t.Run(name+" "+softTimeout.String(), func(t *testing.T) {
					bubble(t, func(t *testing.T, dep *dependency) {
						p, refused := cached(soft(t, softTimeout, 0)), new(dependency).after(time.Second, 0, refusal)
						for value := range 2 { // The second round has a stale value.
							leader := start(t.Context(), p, refused)
							for _, c := range crowd(t, p, dep.after(time.Second, value, nil)) {
								a := <-c
								require.Equal(t, []any{value, nil, nil}, []any{a.value, a.err, a.info.Err})
							}
							a := <-leader
							assert.Contains(t, []error{a.err, a.info.Err}, refusal)
							time.Sleep(time.Minute)
						}
						assert.EqualValues(t, 2, dep.calls.Load())
						ask(t.Context(), p, refused).is(t, 1, cache.SourceStale)
						ask(t.Context(), p, dep.gives(2)).is(t, 2, cache.SourceMiss)
					})
				})
			}
		}
	}
}

func TestAWaitThatEndsInARefusalLeavesNoBackoff(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(soft(t, 100*time.Millisecond, 0))
		expire(t, p)
		ask(t.Context(), p, dep.after(200*time.Millisecond, 0, limiter.ErrAtCapacity)).is(t, 1, cache.SourceStale)
		time.Sleep(200 * time.Millisecond)
		ask(t.Context(), p, dep.gives(2)).is(t, 2, cache.SourceMiss)
	})
}

func TestManyRefusalsOfOneUserStillLeaveOneCallForTheOthers(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		start(t.Context(), p, new(dependency).after(time.Second, 0, outcome.ErrRejected))
		crowd(t, p, new(dependency).fails(outcome.ErrRejected))
		for _, c := range crowd(t, p, dep.after(time.Second, 1, nil)) {
			require.NoError(t, (<-c).err)
		}
		assert.EqualValues(t, 1, dep.calls.Load())
	})
}

func TestFollowersDoNotQueueUpForSlowRefusals(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		for _, c := range crowd(t, cached(options()), dep.after(time.Second, 0, outcome.ErrRejected)) {
			a := <-c
			require.ErrorIs(t, a.err, outcome.ErrRejected)
			require.LessOrEqual(t, a.took, 4*time.Second)
		}
	})
}

func TestFollowersOfACircuitThatOpensMakeNoCall(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		source := pipeline.Must(pipeline.New(pipeline.Options{}, breaker.New(breaker.Options[int]{ConsecutiveFailures: 1, BreakDuration: time.Hour})))
		twice := func(ctx context.Context) (int, error) {
			_, _ = source.Execute(ctx, dep.after(time.Second, 0, errDown))
			return source.Execute(ctx, dep.gives(1))
		}
		for _, c := range crowd(t, cached(options()), twice) {
			require.ErrorIs(t, (<-c).err, outcome.ErrRejected)
		}
		assert.EqualValues(t, 1, dep.calls.Load())
	})
}

func TestAnOutageThatEndsInRefusalsIsStillShared(t *testing.T) {
	for _, failure := range failuresThenRefusals {
		bubble(t, func(t *testing.T, dep *dependency) {
			p := cached(options())
			for _, c := range crowd(t, p, dep.after(time.Second, 0, failure)) {
				require.ErrorIs(t, (<-c).err, errDown)
			}
			assert.EqualValues(t, 3, dep.calls.Load())
			expire(t, p)
			for range 1000 {
				ask(t.Context(), p, dep.fails(failure)).is(t, 1, cache.SourceStale)
			}
			assert.EqualValues(t, 6, dep.calls.Load())
		})
	}
}
