package standard_test

import (
	"context"
	"errors"
	"io"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/strategy/waiter"
)

// These tests hold the strategies to one account of how a call ended.

func stack(layers ...pipeline.Strategy[int]) *pipeline.Pipeline[int] {
	return pipeline.Must(pipeline.New(pipeline.Options{}, layers...))
}

func limit(l limiter.Limiter) pipeline.Strategy[int] {
	return limiter.New(limiter.Options[int]{Limiter: l})
}

func within(d time.Duration) pipeline.Strategy[int] {
	return timeout.New(timeout.Options[int]{Timeout: d})
}

// taken returns a limiter whose one permit is in use.
func taken(t *testing.T, queue int) limiter.Limiter {
	l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: queue})
	_, err := l.Acquire(pipeline.Context{})
	require.NoError(t, err)
	return l
}

// thenRejected lists the strategies that end on a rejection after a call has failed.
func thenRejected() map[string]pipeline.Strategy[int] {
	custom := func(ending func(failure error) error) pipeline.Strategy[int] {
		return pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
			return outcome.Outcome[int]{Err: ending(next.Call(ctx).Err)}
		})
	}
	spare := fallback.Options[any]{Action: func(predicate.Arguments[any]) (any, error) { return 0, limiter.ErrAtCapacity }}
	return map[string]pipeline.Strategy[int]{
		"fallback":          fallback.New(fallback.Options[int]{Action: func(predicate.Arguments[int]) (int, error) { return 0, limiter.ErrAtCapacity }}),
		"untyped fallback":  pipeline.Adapt[int](fallback.New(spare)),
		"keeps the failure": custom(func(err error) error { return errors.Join(outcome.ErrRejected, err) }),
		"drops the failure": custom(func(error) error { return outcome.ErrRejected }),
	}
}

func TestBudgetPaysForACallThatARejectionFollowed(t *testing.T) {
	for name, inner := range thenRejected() {
		for _, nested := range []bool{false, true} {
			budgeted := retry.New(retry.Options[int]{MaxRetryAttempts: 3, Budget: budget.New(budget.Options{Capacity: 5, Ratio: 0.1})})
			calls := 0
			op := func(context.Context) (int, error) { calls++; return 0, errDown }
			for range 100 {
				if nested {
					_, _ = stack(budgeted).Execute(t.Context(), func(ctx context.Context) (int, error) { return stack(inner).Execute(ctx, op) })
				} else {
					_, _ = stack(budgeted, inner).Execute(t.Context(), op)
				}
			}
			assert.Equal(t, 105, calls, "%s, nested: %v", name, nested)
		}
	}
}

type limiterFunc func(pipeline.Context) (limiter.Permit, error)

func (f limiterFunc) Acquire(ctx pipeline.Context) (limiter.Permit, error) { return f(ctx) }

func TestOuterLimiterSeesATimeoutThatARejectionFollowed(t *testing.T) {
	for name, inner := range thenRejected() {
		synctest.Test(t, func(t *testing.T) {
			var got limiter.Result
			outer := limiterFunc(func(pipeline.Context) (limiter.Permit, error) {
				return limiter.NewPermit(func(r limiter.Result) { got = r }), nil
			})
			_, err := stack(limit(outer), inner, within(time.Second)).Execute(t.Context(), hang)
			require.ErrorIs(t, err, outcome.ErrRejected)
			assert.Equal(t, outcome.KindTimedOut, got, name)
		})
	}
}

func TestCircuitOpensOnlyOnTheDependencysFaults(t *testing.T) {
	for name, c := range map[string]struct {
		inner func(*testing.T) []pipeline.Strategy[int]
		err   error
	}{
		"a full limiter":        {inner: func(t *testing.T) []pipeline.Strategy[int] { return []pipeline.Strategy[int]{limit(taken(t, 0))} }},
		"a deadline in a queue": {inner: func(t *testing.T) []pipeline.Strategy[int] { return []pipeline.Strategy[int]{limit(taken(t, 1))} }},
		"a timeout in a queue": {inner: func(t *testing.T) []pipeline.Strategy[int] {
			return []pipeline.Strategy[int]{within(time.Millisecond), limit(taken(t, 1))}
		}},
		"a permanent error": {err: retry.Permanent(errDown)},
		"a permanent error that a retry has seen": {
			err: retry.Permanent(errDown), inner: func(*testing.T) []pipeline.Strategy[int] {
				return []pipeline.Strategy[int]{retry.New(retry.Defaults[int]())}
			},
		},
		"an answer":                     {err: outcome.Mark(errDown, outcome.KindAnswered)},
		"another caller's cancellation": {err: context.Canceled},
	} {
		for _, handles := range []predicate.Predicate[int]{nil, predicate.Faults[int]()} {
			synctest.Test(t, func(t *testing.T) {
				opts := breaker.Defaults[int]()
				opts.Circuit, opts.ShouldHandle = new(breaker.Circuit), handles
				layers := []pipeline.Strategy[int]{breaker.New(opts)}
				if c.inner != nil {
					layers = append(layers, c.inner(t)...)
				}
				for range 200 {
					ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
					_, err := run(ctx, stack(layers...), c.err)
					cancel()
					require.Error(t, err)
					require.Equal(t, breaker.Closed, opts.Circuit.State(), name)
				}
			})
		}
	}
}

func TestCircuitCountsRejectionsIfItsPredicateAsksForThem(t *testing.T) {
	opts := breaker.Options[int]{ConsecutiveFailures: 1, BreakDuration: time.Hour, Circuit: new(breaker.Circuit)}
	opts.ShouldHandle = predicate.AnyOf(predicate.Faults[int](), predicate.Rejections[int]())
	_, _ = run(t.Context(), stack(breaker.New(opts), limit(taken(t, 0))), nil)
	assert.Equal(t, breaker.Open, opts.Circuit.State())
}

func TestCircuitJudgesTheDependencyAndNotItsFallback(t *testing.T) {
	for want, action := range map[breaker.State]error{breaker.Open: retry.Permanent(io.EOF), breaker.Closed: outcome.ErrRejected} {
		opts := breaker.Options[int]{ConsecutiveFailures: 1, BreakDuration: time.Hour, Circuit: new(breaker.Circuit)}
		p := stack(breaker.New(opts), fallback.New(fallback.Options[int]{Action: func(predicate.Arguments[int]) (int, error) { return 0, action }}))
		p = p.WithClassifier(func(outcome.Outcome[int]) (outcome.Kind, bool) { return outcome.KindAnswered, want == breaker.Closed })
		_, _ = run(t.Context(), p, errDown)
		assert.Equal(t, want, opts.Circuit.State())
	}
}

func TestStackStaysClosedOnPermanentErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := build(t, standard.Defaults[int]())
		for range 200 {
			time.Sleep(10 * time.Millisecond)
			calls, err := run(t.Context(), p, retry.Permanent(errDown))
			require.Equal(t, 1, calls)
			require.NotErrorIs(t, err, outcome.ErrRejected)
		}
	})
}

func TestKeyFunctionsSeeTheAttempt(t *testing.T) {
	var seen []int
	key := func(ctx context.Context) string { seen = append(seen, pipeline.Attempt(ctx)); return "k" }
	circuits := breaker.Defaults[int]()
	circuits.Circuits = breaker.NewCircuits(breaker.CircuitsOptions{Key: key, MaxKeys: 1})
	for name, inner := range map[string]pipeline.Strategy[int]{
		"breaker":     breaker.New(circuits),
		"concurrency": limit(limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 9, Key: key, MaxKeys: 1})),
		"rate":        limit(limiter.NewRate(limiter.RateOptions{Limit: 9, Period: time.Hour, Key: key, MaxKeys: 1})),
		"adaptive":    limit(limiter.NewAdaptive(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 9, Key: key, MaxKeys: 1})),
	} {
		seen = nil
		_, _ = run(t.Context(), stack(retry.New(retry.Options[int]{MaxRetryAttempts: 2}), inner), errDown)
		assert.Equal(t, []int{0, 1, 2}, seen, name)
	}
}

func TestEveryEndingAfterTimeoutsSaysThatItIsOne(t *testing.T) {
	failing := func(predicate.Arguments[int]) (int, error) { return 0, errDown }
	polls := func(maxAttempts int, maxWait time.Duration, last waiter.State) pipeline.Strategy[int] {
		return waiter.New(waiter.Options[int]{MaxAttempts: maxAttempts, MaxWait: maxWait, MinDelay: time.Second, MaxDelay: time.Second,
			Acceptors: []waiter.Acceptor[int]{{State: waiter.Success, Matcher: predicate.Is[int](io.EOF)}, {State: last, Matcher: predicate.Failures[int]()}}})
	}
	hinted := func(predicate.Arguments[int]) (time.Duration, bool) { return time.Hour, true }
	again := retry.New(retry.Options[int]{MaxRetryAttempts: 3})
	for name, layers := range map[string][]pipeline.Strategy[int]{
		"retries spent":  {again},
		"no time":        {within(time.Minute), retry.New(retry.Options[int]{MaxRetryAttempts: 3, Delay: time.Hour, GiveUpEarly: true})},
		"max elapsed":    {retry.New(retry.Options[int]{MaxRetryAttempts: 3, MaxElapsed: time.Millisecond})},
		"long hint":      {retry.New(retry.Options[int]{MaxRetryAttempts: 3, DelayGenerator: hinted, MaxRetryAfter: time.Second})},
		"budget":         {retry.New(retry.Options[int]{MaxRetryAttempts: 3, Budget: budget.New(budget.Options{Capacity: 1, Ratio: 1})})},
		"open circuit":   {again, breaker.New(breaker.Options[int]{ConsecutiveFailures: 1, BreakDuration: time.Hour})},
		"hedge":          {hedge.New(hedge.Defaults[int]())},
		"fallback":       {fallback.New(fallback.Options[int]{Action: failing})},
		"failed wait":    {polls(2, 0, waiter.Failure)},
		"polls spent":    {polls(2, 0, waiter.Retry)},
		"max wait spent": {polls(0, time.Minute, waiter.Retry)},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := stack(append(layers, within(time.Second))...).Execute(t.Context(), hang)
			assert.True(t, (&url.Error{Err: err}).Timeout(), "%s: %v", name, err)
		})
	}
}

func TestRefusalForLackOfTimeIsADeadline(t *testing.T) {
	const period = 7 * time.Second
	circuit := breaker.New(breaker.Options[int]{ConsecutiveFailures: 1, BreakDuration: time.Minute, GracePeriod: time.Hour,
		ShouldHandle: predicate.Results(func(int) bool { return true })})
	for name, inner := range map[string]func() pipeline.Strategy[int]{
		"rate limit": func() pipeline.Strategy[int] {
			return limit(limiter.NewRate(limiter.RateOptions{Limit: 1, Period: period, MaxQueue: 1}))
		},
		"grace period": func() pipeline.Strategy[int] { return circuit },
	} {
		synctest.Test(t, func(t *testing.T) {
			opts := waiter.Defaults[int]()
			opts.MaxWait, opts.MinDelay, opts.MaxDelay = 30*time.Second, 8*time.Second, 8*time.Second
			opts.Acceptors = []waiter.Acceptor[int]{
				{State: waiter.Success, Matcher: predicate.Is[int](io.EOF)}, {State: waiter.Failure, Matcher: predicate.Failures[int]()},
			}
			_, err := run(t.Context(), stack(waiter.New(opts), inner()), nil)
			exceeded, ok := errors.AsType[*waiter.MaxWaitExceededError](err)
			require.True(t, ok, "%s: %v", name, err)
			require.ErrorIs(t, exceeded.Err, outcome.ErrRejected)
			require.ErrorIs(t, exceeded.Err, context.DeadlineExceeded)
			assert.Equal(t, outcome.KindRejected, outcome.KindOf(exceeded.Err))
		})
	}
}

func TestPredicateThatAsksForAnothersCancellationGetsIt(t *testing.T) {
	shared := &outcome.CanceledError{Err: context.Canceled, Last: errDown}
	for name, c := range map[string]struct {
		handles predicate.Predicate[int]
		calls   int
	}{
		"Is":                    {predicate.Is[int](context.Canceled), 4},
		"As":                    {predicate.As[int, *outcome.CanceledError](), 4},
		"Errors":                {predicate.Errors[int](func(err error) bool { return errors.Is(err, context.Canceled) }), 4},
		"the default":           {nil, 1},
		"all but one error":     {predicate.Errors[int](func(err error) bool { return !errors.Is(err, io.EOF) }), 1},
		"the failure before it": {predicate.Is[int](errDown), 1},
	} {
		p := stack(retry.New(retry.Options[int]{MaxRetryAttempts: 3, ShouldHandle: c.handles}))
		calls, _ := run(t.Context(), p, shared)
		assert.Equal(t, c.calls, calls, name)

		ctx, cancel := context.WithCancel(t.Context())
		calls = 0
		_, _ = p.Execute(ctx, func(context.Context) (int, error) { calls++; cancel(); return 0, shared })
		assert.Equal(t, 1, calls, "%s, when the cancellation is the caller's own", name)
	}
}
