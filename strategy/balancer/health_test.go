package balancer_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

func TestABadEndpointIsEjectedProbedAndBroughtBackGradually(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, changes := tiersOf("a", "b"), make(chan balancer.StateChange, 2)
		layer := balancer.New(balancer.Options[string]{Pool: pool, OnStateChange: func(c balancer.StateChange) {
			assert.Equal(t, c.To, stateOf(pool, c.Endpoint), "a hook may call the pool")
			changes <- c
		}})
		r := newRig(t, layer)
		r.set(failWith(errDown), "a")
		assert.Equal(t, 5+4, r.traffic(30 * time.Second)["a"], "the failures, and probes after 1, 3, 7 and 15 seconds")
		isOfAnEndpoint := func(g telemetry.Gauge) bool { return g.Endpoint != "" }
		assert.Equal(t, []telemetry.Gauge{
			{Name: telemetry.GaugeEndpoints, State: "serving", Value: 1, Owner: pool},
			{Name: telemetry.GaugeEndpoints, State: "ejected", Value: 1, Owner: pool},
			{Name: telemetry.GaugeEndpoints, State: "resting", Owner: pool},
			{Name: telemetry.GaugeEndpoints, State: "drained", Owner: pool},
		}, slices.DeleteFunc(pipeline.Inspect(layer).Measure(), isOfAnEndpoint))

		r.set(nil, "a")
		r.traffic(1100 * time.Millisecond)
		assert.InDelta(t, 125, r.traffic(5 * time.Second)["a"], 40)
		assert.InDelta(t, 375, r.traffic(5 * time.Second)["a"], 40)
		assert.Zero(t, r.traffic(time.Second)["b"])

		left, returned := <-changes, <-changes
		assert.Equal(t, []any{balancer.Serving, balancer.Ejected, errDown, time.Second}, []any{left.From, left.To, left.Err, left.Delay})
		assert.Equal(t, []any{balancer.Ejected, balancer.Serving, "answered"}, []any{returned.From, returned.To, returned.Reason})
		events := r.events.Named(balancer.OnEndpointEjected)
		require.Len(t, events, 1)
		assert.Equal(t, []slog.Attr{slog.String("balancer.endpoint", "a"), slog.String("balancer.reason", "failures")}, events[0].Attrs)
		assert.Len(t, r.events.Named(balancer.OnEndpointReturned), 1)
	})
}

func TestWhatIsNotAnEndpointsFaultDoesNotEjectIt(t *testing.T) {
	for name, c := range map[string]struct {
		err      error
		deadline time.Duration
	}{
		"a permanent error": {retry.Permanent(errDown), time.Hour},
		"an answer":         {outcome.Mark(errDown, outcome.KindAnswered), time.Hour},
		"a rejection":       {outcome.WithRetryAfter(outcome.ErrRejected, time.Hour), time.Hour},
		"a cancellation":    {context.Canceled, time.Hour},
		"a short deadline":  {nil, 50 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			pool := tiersOf("a", "b")
			r := newRig(t, over(pool))
			if r.set(failWith(c.err), "a"); c.err == nil {
				r.set(taking(100*time.Millisecond), "a")
			}
			for range 50 {
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				_, _ = r.pipeline.Execute(ctx, r.operation)
				cancel()
			}
			assert.Equal(t, balancer.Serving, stateOf(pool, "a"), name)
		})
	}
}

func TestAnEndpointThatHangsPastItsCallersDeadlinesIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := tiersOf("a", "b")
		r := newRig(t, over(pool))
		r.set(taking(20*time.Millisecond), "a")
		r.traffic(time.Second)
		r.set(taking(time.Hour), "a")
		for range 5 {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			_, _ = r.pipeline.Execute(ctx, r.operation)
			cancel()
		}
		assert.Equal(t, balancer.Ejected, stateOf(pool, "a"))
	})
}

func TestASilentEndpointIsLeftBeforeItsCallsTimeOutAndReturnsWithAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := tiersOf("a", "b")
		r := newRig(t, over(pool))
		r.set(taking(20*time.Millisecond), "a")
		r.traffic(time.Second)
		r.set(taking(time.Minute), "a")
		assert.Less(t, r.traffic(900 * time.Millisecond)["a"], 40)
		assert.Equal(t, balancer.Serving, stateOf(pool, "a"))
	})
}

func TestRequestsThatFailEverywhereEjectAlmostNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, dice := newRig(t, over(poolOf("a", "b", "c"))), rand.New(rand.NewPCG(1, 1))
		r.set(func(context.Context) error { return map[int]error{0: errDown}[dice.IntN(2)] }, "a", "b", "c")
		counts := r.traffic(time.Minute)
		assert.LessOrEqual(t, len(r.events.Named(balancer.OnEndpointEjected)), 2)
		for _, n := range counts {
			assert.InDelta(t, 2000, n, 500)
		}
	})
}

func TestAnEndpointThatOftenFailsOrIsSlowGetsFewCallsUntilItRecovers(t *testing.T) {
	calls := 0
	for name, trouble := range map[string]func(context.Context) error{
		"slow":  taking(200 * time.Millisecond),
		"flaky": func(context.Context) error { calls++; return map[int]error{0: errDown}[calls%2] },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, over(poolOf("a", "b")))
			r.set(taking(20*time.Millisecond), "b")
			if r.set(trouble, "a"); name == "flaky" {
				r.set(nil, "b")
			}
			r.traffic(20 * time.Second)
			assert.Less(t, r.traffic(10 * time.Second)["a"], 100, name)
			r.set(r.answers["b"], "a")
			r.traffic(time.Minute)
			assert.InDelta(t, 500, r.traffic(10 * time.Second)["a"], 125, name)
		})
	}
}

func TestQuickErrorsAttractNoCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("wrong", "right")))
		r.set(failWith(outcome.Mark(errDown, outcome.KindAnswered)), "wrong")
		r.set(taking(15*time.Millisecond), "right")
		assert.InDelta(t, 500, r.traffic(10 * time.Second)["wrong"], 60)
	})
}

func TestAnEndpointThatIsBusyButWorkingStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, slots := newRig(t, over(tiersOf("a", "b"))), make(chan struct{}, 3)
		r.set(taking(time.Second), "a")
		_, _ = r.request()
		r.set(func(ctx context.Context) error {
			select {
			case slots <- struct{}{}:
				defer func() { <-slots }()
				return taking(time.Second)(ctx)
			default:
				return outcome.Mark(errDown, outcome.KindOverloaded)
			}
		}, "a")
		r.traffic(10 * time.Second)
		assert.Empty(t, r.events.Named(balancer.OnEndpointEjected))
	})
}

func TestAPoolThatIsDownIsProbedAsOneAndReturnsTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("a", "b", "c")))
		r.set(failWith(errDown), "a", "b", "c")
		counts := r.traffic(30 * time.Second)
		assert.Less(t, counts["a"]+counts["b"]+counts["c"], 150)
		assert.Equal(t, "balancer.breaker", r.events.Named(breaker.OnCircuitOpened)[0].Source.Strategy)

		r.set(nil, "a", "b", "c")
		r.traffic(time.Second)
		for _, n := range r.traffic(3 * time.Second) {
			assert.InDelta(t, 100, n, 35)
		}
	})
}

func TestWithNoBreakerEveryCallIsMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, balancer.New(balancer.Options[string]{Pool: poolOf("a"), NoBreaker: true}))
		r.set(failWith(errDown), "a")
		assert.Equal(t, 1000, r.traffic(10 * time.Second)["a"])
	})
}

func TestALargeTierThatIsDownIsLeftAsAWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := manyEndpoints(1000)
		opts := named("spare")
		opts.Endpoints[0].Tier = 1
		r := newRig(t, over(pool))
		for _, e := range pool.Endpoints() {
			opts.Endpoints = append(opts.Endpoints, e.Endpoint)
			r.set(failWith(errDown), e.Name)
		}
		require.NoError(t, pool.Configure(opts))
		assert.GreaterOrEqual(t, r.traffic(time.Minute)["spare"], 5700)
	})
}

func TestConcurrentUse(t *testing.T) {
	pool := poolOf("a", "b")
	r := newRig(t, retries(3), over(pool))
	r.set(failWith(errDown), "a")
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			for range 200 {
				if i == 0 {
					assert.NoError(t, pool.Configure(named("a", "b", "c")))
					assert.NoError(t, pool.Configure(named("b", "a")))
				}
				_, err := r.request()
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
}

func quantileHedge() strategy {
	opts := hedge.Defaults[string]()
	opts.Quantile = 0.95
	return hedge.New(opts)
}

func TestUnderAHedgeAnEndpointThatHangsIsLeft(t *testing.T) {
	for _, warmUp := range []time.Duration{0, 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			pool := poolOf("a", "b")
			r := newRig(t, quantileHedge(), over(pool))
			r.set(taking(20*time.Millisecond), "a", "b")
			r.traffic(warmUp)
			r.set(taking(time.Hour), "a")
			start := time.Now()
			assert.Less(t, r.traffic(time.Minute)["a"], 60, warmUp)
			assert.Less(t, time.Since(start), 62*time.Second, "no request was left to hang")
			assert.Equal(t, balancer.Ejected, stateOf(pool, "a"), warmUp)
		})
	}
}

func TestUnderAHedgeASlowerEndpointStillReturns(t *testing.T) {
	for _, warmUp := range []time.Duration{0, 5 * time.Second} {
		if testing.Short() && warmUp == 0 {
			continue
		}
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, quantileHedge(), over(tiersOf("a", "b")))
			r.set(taking(100*time.Millisecond), "a")
			r.set(taking(20*time.Millisecond), "b")
			r.traffic(warmUp)
			r.set(failWith(errDown), "a")
			r.traffic(time.Minute)
			for _, e := range r.events.Named(telemetry.PipelineExecuted) {
				require.Less(t, e.Duration, 150*time.Millisecond, "a probe that fails holds no hedge back")
			}
			r.set(taking(100*time.Millisecond), "a")
			r.traffic(time.Minute)
			assert.Equal(t, 100, r.traffic(time.Second)["a"], warmUp)
		})
	}
}

func TestASlowStartEndsOnTimeInALargeAndQuietPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := named("first")
		for _, e := range manyEndpoints(999).Endpoints() {
			opts.Endpoints = append(opts.Endpoints, balancer.Endpoint{Name: e.Name, Tier: 1})
		}
		r := newRig(t, over(balancer.NewPool(opts)))
		for _, answer := range []func(context.Context) error{failWith(errDown), nil, nil} {
			r.set(answer, "first")
			r.takeCalls()
			for range 30 {
				_, _ = r.request()
				time.Sleep(time.Second)
			}
		}
		assert.Equal(t, slices.Repeat([]string{"first"}, 30), r.takeCalls())
	})
}

// workers answers after d with n calls at a time, and loses those that have waited for patience.
func workers(n int, d, patience time.Duration) func(context.Context) error {
	slots := make(chan struct{}, n)
	return func(context.Context) error {
		select {
		case slots <- struct{}{}:
			time.Sleep(d)
			<-slots
			return nil
		case <-time.After(patience + time.Nanosecond): // A slot that is free, or is freed at this instant, must win.
			return outcome.Mark(errDown, outcome.KindOverloaded)
		}
	}
}

func TestCallsAreNotMovedToEndpointsThatHaveNoRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("full", "also full")))
		r.set(workers(1, time.Second, 0), "full")
		r.set(workers(1, 40*time.Millisecond, 0), "also full")
		r.traffic(10 * time.Second)
		before := len(r.events.Named(balancer.OnEndpointEjected))
		assert.InDelta(t, 1000, r.traffic(20 * time.Second)["full"], 200)
		assert.Len(t, r.events.Named(balancer.OnEndpointEjected), before)
	})
}

func TestAnEndpointThatHangsGetsFewCallsBeforeAnyTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("a", "b", "c")))
		r.set(taking(20*time.Millisecond), "b", "c")
		r.set(taking(time.Minute), "a")
		assert.Less(t, r.traffic(10 * time.Second)["a"], 30)
	})
}

func TestAProbeWhoseCallerLeavesEarlyIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := tiersOf("a", "b")
		r := newRig(t, over(pool))
		r.set(failWith(errDown), "a")
		r.traffic(20 * time.Second)
		time.Sleep(time.Minute)
		r.set(taking(100*time.Millisecond), "a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, _ = r.pipeline.Execute(ctx, r.operation)
		_, _ = r.request()
		assert.Equal(t, []string{"a", "a"}, r.takeCalls())
		assert.Equal(t, balancer.Serving, stateOf(pool, "a"))
	})
}

func TestAQuietPoolGivesASuspectAnotherChance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("a", "b")))
		r.set(taking(10*time.Millisecond), "a", "b")
		r.traffic(time.Second)
		r.set(taking(100*time.Millisecond), "a")
		r.traffic(5 * time.Second)
		r.set(r.answers["b"], "a")
		calls := 0
		for range 60 {
			time.Sleep(10 * time.Second)
			calls += r.traffic(10 * time.Millisecond)["a"]
		}
		assert.Greater(t, calls, 15)
	})
}

func TestATierIsNotEjectedForFailuresThatAreQuickerThanItsAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("good", "1", "2", "3", "4", "5", "6", "7")))
		r.set(taking(2*time.Second), "good")
		r.set(failWith(errDown), "1", "2", "3", "4", "5", "6", "7")
		r.traffic(5 * time.Second)
		for _, e := range r.events.Named(balancer.OnEndpointEjected) {
			assert.NotEqual(t, "good", e.Key)
		}
	})
}

func TestAfterALongOutageEveryEndpointIsProbedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := poolOf("a", "b", "c")
		r := newRig(t, over(pool))
		r.set(failWith(errDown), "a")
		r.traffic(40 * time.Second)
		r.set(failWith(errDown), "b", "c")
		r.traffic(5 * time.Second)
		r.set(nil, "a", "b", "c")
		r.traffic(time.Second)
		for _, e := range pool.Endpoints() {
			assert.Equal(t, balancer.Serving, e.State, e.Name)
		}
	})
}

func TestATierThatGetsNoCallsIsNotProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(tiersOf("a", "b")))
		r.set(failWith(errDown), "a", "b")
		r.traffic(5 * time.Second)
		r.set(nil, "a")
		r.traffic(time.Minute)
		assert.Zero(t, r.traffic(time.Minute)["b"])
	})
}

func TestOnlyAReadIsRetriedAtAnEjectedEndpoint(t *testing.T) {
	for want, ctx := range map[string]context.Context{"a": context.Background(), "b": pipeline.WithWrite(context.Background())} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, retries(2), over(tiersOf("a", "b")))
			r.set(failWith(errDown), "a")
			r.traffic(100 * time.Millisecond)
			r.set(failWith(errDown), "b")
			_, _ = r.pipeline.Execute(ctx, r.operation)
			assert.Equal(t, []string{"b", "b", want}, r.takeCalls())
		})
	}
}

func TestARetryAvoidsAnEndpointWhoseLatestCallFailed(t *testing.T) {
	r := newRig(t, retries(1), over(tiersOf("a", "b", "c")))
	r.set(failWith(errDown), "a", "b")
	for range 2 {
		_, _ = r.request()
	}
	assert.Equal(t, []string{"a", "b", "a", "c"}, r.takeCalls())
}
