package standard_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/telemetry"
)

var errDown = errors.New("down")

func build(t *testing.T, opts standard.Options[int], listeners ...telemetry.Listener) *pipeline.Pipeline[int] {
	t.Helper()
	p, err := pipeline.New(pipeline.Options{Name: "p", Listeners: listeners}, standard.New(opts))
	require.NoError(t, err)
	return p
}

// run executes an operation that always gives err, and counts its calls.
func run(ctx context.Context, p *pipeline.Pipeline[int], err error) (calls int, _ error) {
	_, err = p.Execute(ctx, func(context.Context) (int, error) { calls++; return 0, err })
	return calls, err
}

func hang(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }

func TestConformance(t *testing.T) {
	perKey := standard.Defaults[int]()
	perKey.Key = func(context.Context) string { return "host" }
	for name, opts := range map[string]standard.Options[int]{"defaults": standard.Defaults[int](), "worker": standard.WorkerDefaults[int](), "per key": perKey, "no parts": {}} {
		if testing.Short() && name != "defaults" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			pipelinetest.Check(t, func() pipeline.Strategy[int] { return standard.New(opts) })
		})
	}
}

func TestEachPartCanBeLeftOut(t *testing.T) {
	for want, remove := range map[string]func(*standard.Options[int]){
		"retry > breaker > limiter > attempt_timeout":         func(o *standard.Options[int]) { o.TotalTimeout = 0 },
		"total_timeout > breaker > limiter > attempt_timeout": func(o *standard.Options[int]) { o.Retry = nil },
		"total_timeout > retry > limiter > attempt_timeout":   func(o *standard.Options[int]) { o.Breaker = nil },
		"total_timeout > retry > breaker > attempt_timeout":   func(o *standard.Options[int]) { o.Adaptive = nil },
		"total_timeout > retry > breaker > limiter":           func(o *standard.Options[int]) { o.AttemptTimeout = 0 },
	} {
		opts := standard.Defaults[int]()
		remove(&opts)
		assert.Equal(t, want, build(t, opts).Describe()[0].Summary)
	}
}

func TestWithoutABudgetEveryCallIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := standard.Defaults[int]()
		opts.Budget, opts.Breaker = nil, nil
		opts.Retry.Delay = 0
		p := build(t, opts)
		for range budget.Defaults().Capacity {
			calls, _ := run(t.Context(), p, errDown)
			require.Equal(t, 4, calls)
		}
	})
}

func TestAPartsOwnPredicateWinsExceptOverRejections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := standard.Defaults[int]()
		opts.ShouldHandle = func(predicate.Arguments[int]) bool { return false }
		opts.Retry.ShouldHandle = func(predicate.Arguments[int]) bool { return true }
		p := build(t, opts)
		calls, _ := run(t.Context(), p, errDown)
		assert.Equal(t, 4, calls)
		calls, _ = run(t.Context(), p, limiter.ErrAtCapacity)
		assert.Equal(t, 1, calls)
	})
}

func TestRejectionsDoNotOpenTheCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := build(t, standard.Defaults[int]())
		for range 100 {
			calls, _ := run(t.Context(), p, limiter.ErrAtCapacity)
			require.Equal(t, 1, calls)
			time.Sleep(20 * time.Millisecond)
		}
	})
}

func TestAStalledKeyLowersOnlyItsOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := pipeline.NewKey[string]("host")
		opts := standard.Defaults[int]()
		opts.Retry, opts.Breaker, opts.Adaptive.MaxQueue = nil, nil, 0
		opts.Key = func(ctx context.Context) string { name, _ := host.Get(ctx); return name }
		p := build(t, opts)
		twoAtOnce := func(name string) error {
			_, err := p.Execute(host.With(t.Context(), name), func(ctx context.Context) (int, error) { return run(ctx, p, nil) })
			return err
		}
		for range 50 {
			_, err := p.Execute(host.With(t.Context(), "a"), func(context.Context) (int, error) { time.Sleep(time.Millisecond); return 0, nil })
			require.NoError(t, err)
		}
		var hangs sync.WaitGroup
		for range 100 {
			hangs.Go(func() { _, _ = p.Execute(host.With(t.Context(), "a"), hang) })
			time.Sleep(100 * time.Millisecond)
		}
		hangs.Wait()
		require.ErrorIs(t, twoAtOnce("a"), limiter.ErrAtCapacity)
		assert.NoError(t, twoAtOnce("b"))
	})
}

func TestLoweringOnlyTheTotalTimeoutWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := standard.Defaults[int]()
		opts.TotalTimeout = 2 * time.Second
		p := build(t, opts)

		began := time.Now()
		_, err := p.Execute(t.Context(), hang)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, opts.TotalTimeout, time.Since(began))
		calls, _ := run(t.Context(), p, errDown)
		assert.Equal(t, 4, calls)
	})
}

func TestIsOneLayerOfItsOwnKind(t *testing.T) {
	assert.Equal(t, []pipeline.Description{
		{Name: "standard", Kind: "standard", Summary: "total_timeout > retry > breaker > limiter > attempt_timeout"},
	}, build(t, standard.Defaults[int]()).Describe())
	assert.Empty(t, build(t, standard.Options[int]{}).Describe()[0].Summary)
}

func TestRetriesFailuresButNotRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for err, want := range map[error]int{
			errDown:               4,
			&breaker.OpenError{}:  1,
			limiter.ErrAtCapacity: 1,
			budget.ErrExhausted:   1,
			outcome.WithRetryAfter(errDown, time.Hour): 1,
		} {
			calls, got := run(t.Context(), build(t, standard.Defaults[int]()), err)
			require.ErrorIs(t, got, err)
			assert.Equal(t, want, calls, "%v", err)
		}
	})
}

func TestHonoursAHint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := run(t.Context(), build(t, standard.Defaults[int]()), outcome.WithRetryAfter(errDown, 7*time.Second))
		require.ErrorIs(t, err, errDown)
		assert.InDelta(t, 21*1.1, time.Since(began).Seconds(), 21*0.1, "three hints, and up to a fifth more")
	})
}

func TestBothTimeoutsApplyAndAreNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events pipelinetest.Recorder
		opts := standard.Defaults[int]()
		opts.Name, opts.TotalTimeout = "users", 15*time.Second
		began := time.Now()
		_, err := build(t, opts, &events).Execute(t.Context(), hang)

		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, opts.TotalTimeout, time.Since(began))
		var sources []string
		for _, e := range events.Named(timeout.OnTimeout) {
			sources = append(sources, e.Source.Pipeline+" "+e.Source.Strategy)
		}
		assert.Equal(t, []string{"p users.attempt_timeout", "p users.total_timeout"}, sources)
	})
}

func TestOnePredicateServesRetryAndBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := standard.Defaults[int]()
		opts.ShouldHandle = predicate.Results(func(v int) bool { return v == 0 })
		p := build(t, opts)
		for range 100 {
			calls, _ := run(t.Context(), p, errDown)
			require.Equal(t, 1, calls)
			time.Sleep(time.Second)
		}
		calls, err := run(t.Context(), p, nil)
		require.NoError(t, err)
		assert.Equal(t, 4, calls)
		open(t.Context(), t, p, nil)
	})
}

// open fails calls until one is rejected outright.
func open(ctx context.Context, t *testing.T, p *pipeline.Pipeline[int], failure error) {
	t.Helper()
	for range 1000 {
		if calls, err := run(ctx, p, failure); calls == 0 {
			require.ErrorIs(t, err, outcome.ErrRejected)
			return
		}
	}
	t.Fatal("the circuit never opened")
}

func TestStacksFromOneOptionsValueShareNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := standard.Defaults[int]()
		first, second := build(t, opts), build(t, opts)
		open(t.Context(), t, first, errDown)
		calls, _ := run(t.Context(), second, errDown)
		assert.Equal(t, 4, calls)
	})
}

func TestEachKeyHasItsOwnState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := pipeline.NewKey[string]("host")
		opts := standard.Defaults[int]()
		opts.Budget.Capacity = 10
		opts.Key = func(ctx context.Context) string { name, _ := host.Get(ctx); return name }
		p := build(t, opts)
		open(host.With(t.Context(), "a"), t, p, errDown)
		calls, _ := run(host.With(t.Context(), "b"), p, errDown)
		assert.Equal(t, 4, calls)
	})
}

func TestUsesTheStateThatItIsGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := standard.Defaults[int]()
		opts.Retry.Budget = budget.New(budget.Options{Capacity: 1, Ratio: 1})
		opts.Breaker.Circuit = new(breaker.Circuit)
		opts.Limiter = limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1})
		p := build(t, opts)

		calls, err := run(t.Context(), p, errDown)
		require.ErrorIs(t, err, budget.ErrExhausted)
		assert.Equal(t, 2, calls)

		_, err = p.Execute(t.Context(), func(ctx context.Context) (int, error) { return run(ctx, p, nil) })
		require.ErrorIs(t, err, limiter.ErrAtCapacity)

		opts.Breaker.Circuit.Isolate()
		_, err = run(t.Context(), p, nil)
		assert.ErrorAs(t, err, new(*breaker.OpenError))
	})
}

func TestARejectedRetryKeepsTheFailureBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := standard.Defaults[int]()
		opts.Breaker.Circuit = new(breaker.Circuit)
		_, err := build(t, opts).Execute(t.Context(), func(context.Context) (int, error) {
			opts.Breaker.Circuit.Isolate()
			return 0, errDown
		})
		require.ErrorIs(t, err, outcome.ErrRejected)
		assert.ErrorIs(t, err, errDown)
	})
}

func TestReportsEveryProblemWithItsPath(t *testing.T) {
	opts := standard.Defaults[int]()
	opts.AttemptTimeout = -1
	opts.Retry.MaxRetryAttempts, opts.Budget.Ratio, opts.Breaker.BreakDuration, opts.Adaptive.MinLimit = -1, 0, 0, 0
	opts.Limiter, opts.MaxKeys = (*limiter.Adaptive)(nil), -1

	_, err := pipeline.New(pipeline.Options{}, standard.New(opts))
	for _, field := range []string{
		"AttemptTimeout", "Retry.MaxRetryAttempts", "Budget.Ratio", "Breaker.BreakDuration", "Adaptive.MinLimit", "Limiter", "MaxKeys",
	} {
		require.ErrorContains(t, err, `strategy 1 "standard": `+field+" is")
	}
}

func TestWithoutTimeoutsASuccessAllocatesOnce(t *testing.T) {
	opts := standard.Defaults[int]()
	opts.TotalTimeout, opts.AttemptTimeout = 0, 0
	p := build(t, opts)
	assert.InDelta(t, 1, testing.AllocsPerRun(100, func() {
		_, _ = p.Execute(t.Context(), func(context.Context) (int, error) { return 1, nil })
	}), 0)
}
