package inspect_test

import (
	"context"
	"flag"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/strategy/waiter"
)

func TestBoundsArithmetic(t *testing.T) {
	const s, longest = time.Second, time.Duration(math.MaxInt64)
	of := func(calls int, d time.Duration) inspect.Bounds { return inspect.Bounds{Calls: calls, Time: d} }
	for name, c := range map[string][2]inspect.Bounds{
		"repeat":                            {of(2, s).Repeat(3), of(6, 3*s)},
		"repeat for ever":                   {of(2, s).Repeat(0), of(0, 0)},
		"repeat a negative number of times": {of(2, s).Repeat(math.MinInt), of(0, 0)},
		"repeat with no limit":              {of(0, 0).Repeat(3), of(0, 0)},
		"calls overflow":                    {of(math.MaxInt/2+1, s).Repeat(2), of(0, 2*s)},
		"time overflows":                    {of(1, longest/2+1).Repeat(2), of(2, 0)},
		"the most repeats":                  {of(2, s).Repeat(math.MaxInt), of(0, 0)},
		"wait":                              {of(1, s).Wait(s), of(1, 2*s)},
		"wait with no limit":                {of(1, 0).Wait(s), of(1, 0)},
		"a negative wait":                   {of(1, s).Wait(math.MinInt64), of(1, s)},
		"a wait overflows":                  {of(1, s).Wait(longest), of(1, 0)},
		"within a shorter time":             {of(1, 2*s).Within(s), of(1, s)},
		"within a longer time":              {of(1, s).Within(longest), of(1, s)},
		"within the first limit":            {of(0, 0).Within(s), of(0, s)},
		"within no limit":                   {of(1, s).Within(0).Within(-s), of(1, s)},
	} {
		assert.Equal(t, c[1], c[0], name)
	}
}

func TestCaveatsAreNotRepeatedOrShared(t *testing.T) {
	base := inspect.Bounds{Caveats: make([]string, 0, 4)}.WithCaveat("a").WithCaveat("a")
	left, right := base.WithCaveat("b"), base.WithCaveat("c")
	assert.Equal(t, []string{"a", "b"}, left.Caveats)
	assert.Equal(t, []string{"a", "c"}, right.Caveats)
}

// forever is how long an operation hangs, and how long an execution with no limit is left to run.
const forever = 1000 * time.Hour

// cost makes one execution in a synctest bubble. Its calls take the given times in turn, and then fail.
func cost(ctx context.Context, p *pipeline.Pipeline[int], times []time.Duration) inspect.Bounds {
	const mostCalls = 2000
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(forever, cancel).Stop()
	var calls atomic.Int64
	began := time.Now()
	_, _ = p.Execute(ctx, func(ctx context.Context) (int, error) {
		n := int(calls.Add(1))
		if n >= mostCalls {
			cancel()
		}
		if err := pipeline.From(ctx).Sleep(times[(n-1)%len(times)]); err != nil {
			return 0, ctx.Err()
		}
		return 0, errDown
	})
	return inspect.Bounds{Calls: int(calls.Load()), Time: time.Since(began)}
}

func TestBoundsAreExactInSimpleCases(t *testing.T) {
	const s = time.Second
	doubling := retry.New(retry.Options[int]{MaxRetryAttempts: 4, Backoff: retry.Exponential, Delay: s, MaxDelay: 5 * s})
	for name, c := range map[string]struct {
		layers []layer
		takes  time.Duration
		calls  int
		time   time.Duration
	}{
		"timeout":          {[]layer{within(s)}, forever, 1, s},
		"retry":            {[]layer{retries(2, s), within(2 * s)}, forever, 3, 8 * s},
		"backoff":          {[]layer{doubling, within(s)}, forever, 5, 17 * s},
		"two retries":      {[]layer{retries(1, s), retries(2, 0), within(s)}, forever, 6, 7 * s},
		"hedge":            {[]layer{hedges(2, s), within(5 * s)}, forever, 3, 7 * s},
		"waiter":           {[]layer{polls(waiter.Options[int]{MaxAttempts: 3, MinDelay: s, MaxDelay: 9 * s}), within(s)}, forever, 3, 6 * s},
		"retries that fit": {[]layer{within(5 * s), retries(retry.Unlimited, 2*s)}, 0, 3, 5 * s},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, want := stackOf(c.layers...), inspect.Bounds{Calls: c.calls, Time: c.time}
			assert.Equal(t, want, p.Snapshot().Pipelines[0].Bounds, name)
			assert.Equal(t, want, cost(t.Context(), p, []time.Duration{c.takes}), name)
		})
	}
}

func TestBoundsCountThePollsThatFollowAQuickLastOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		p := stackOf(polls(waiter.Options[int]{MaxWait: 8250 * ms, MinDelay: 750 * ms, MaxDelay: 3000 * ms}), within(time.Second))
		assert.Equal(t, 6, cost(t.Context(), p, []time.Duration{0, 900 * ms}).Calls)
		assert.GreaterOrEqual(t, p.Snapshot().Pipelines[0].Bounds.Calls, 6)
	})
}

// inTurn is a randomizer that gives its numbers round and round.
type inTurn struct {
	draws []float64
	next  int
}

func (r *inTurn) Float64() float64 {
	r.next++
	return r.draws[(r.next-1)%len(r.draws)]
}

func TestBoundsAllowForJitterAtMaxDelay(t *testing.T) {
	const s = time.Second
	// A delay above MaxDelay takes a second draw.
	for backoff, draws := range map[retry.Backoff][]float64{retry.Constant: {1, 0}, retry.Exponential: {1, 0, 0}} {
		synctest.Test(t, func(t *testing.T) {
			p := pipeline.Must(pipeline.New(pipeline.Options{Randomizer: &inTurn{draws: draws}}, within(20*s),
				retry.New(retry.Options[int]{MaxRetryAttempts: 99, Backoff: backoff, Delay: 4 * s, MaxDelay: 3 * s, UseJitter: true})))
			assert.InDelta(t, p.Snapshot().Pipelines[0].Bounds.Calls-1, cost(t.Context(), p, []time.Duration{0}).Calls, 1, backoff)
		})
	}
}

func TestBoundsSayWhatTheyLeaveOut(t *testing.T) {
	computed := timeout.New(timeout.Options[int]{TimeoutGenerator: func(pipeline.Context) (time.Duration, bool) { return 0, false }})
	for want, l := range map[string]layer{
		"fallback's Action":             replaced(),
		"cache's caller":                cached(),
		"TimeoutGenerator":              computed,
		"with no MaxRetryAfter":         retry.New(retry.Options[int]{MaxRetryAttempts: 1, DelayGenerator: retry.HintedDelay[int]}),
		"mine is taken to add no calls": pipeline.Named[int]("mine", new(counter[int])),
	} {
		caveats := stackOf(l, within(time.Second)).Snapshot().Pipelines[0].Bounds.Caveats
		if assert.Len(t, caveats, 1, want) {
			assert.Contains(t, caveats[0], want)
		}
	}
}

// offBeat keeps a time limit from ending at the same instant as a delay, when either timer may fire first.
const offBeat = time.Microsecond

// drawLayer returns a function that makes a random layer, so that its state can begin inside a bubble.
func drawLayer(t *rapid.T) func() layer {
	number := func(name string, least, most int) int { return rapid.IntRange(least, most).Draw(t, name) }
	span := func(name string, least int) time.Duration {
		return time.Duration(number(name, least, 40)) * 250 * time.Millisecond
	}
	maybe := func(name string) time.Duration { return time.Duration(number("has "+name, 0, 1)) * span(name, 1) }
	switch rapid.SampledFrom([]string{"timeout", "retry", "hedge", "waiter", "breaker", "concurrency", "rate"}).Draw(t, "kind") {
	case "retry":
		o := retry.Options[int]{
			MaxRetryAttempts: rapid.SampledFrom([]int{1, 2, 3, 6, retry.Unlimited}).Draw(t, "retries"),
			Backoff:          retry.Backoff(number("backoff", 0, 2)), UseJitter: rapid.Bool().Draw(t, "jitter"),
			Delay: span("delay", 0), MaxDelay: maybe("max delay"), MaxElapsed: maybe("max elapsed"), ResetAfter: maybe("reset after"),
			ShouldHandle: func(predicate.Arguments[int]) bool { return true },
		}
		return func() layer { return retry.New(o) }
	case "hedge":
		n, delay := number("hedges", 1, 3), span("delay", 0)
		return func() layer { return hedges(n, delay) }
	case "waiter":
		o := waiter.Options[int]{MaxAttempts: number("polls", 0, 5), MaxWait: 3 * maybe("max wait"), MinDelay: span("min delay", 1), UseJitter: rapid.Bool().Draw(t, "jitter")}
		if o.MaxDelay = o.MinDelay + span("more delay", 0); o.MaxWait == 0 {
			o.MaxAttempts++
		} else {
			o.MaxWait -= offBeat
		}
		return func() layer { return polls(o) }
	case "breaker":
		o := breaker.Options[int]{
			ConsecutiveFailures: number("failures", 1, 3), BreakDuration: span("break", 1),
			MaxWait: maybe("max wait"), GracePeriod: maybe("grace"), RejectionDelay: maybe("rejection delay"),
		}
		return func() layer { return breaker.New(o) }
	case "concurrency":
		o := limiter.ConcurrencyOptions{Limit: 1, MaxQueue: number("queue", 0, 2), MaxWait: maybe("max wait")}
		return func() layer { return limited(limiter.NewConcurrency(o)) }
	case "rate":
		o := limiter.RateOptions{Limit: 1, Period: span("period", 1), MaxQueue: number("queue", 0, 2), MaxWait: maybe("max wait")}
		return func() layer { return limited(limiter.NewRate(o)) }
	}
	d := span("timeout", 1) - offBeat
	return func() layer { return within(d) }
}

func TestNoExecutionExceedsItsBounds(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	rapid.Check(t, func(rt *rapid.T) {
		makers := rapid.SliceOfN(rapid.Custom(drawLayer), 1, 4).Draw(rt, "layers")
		attempt := rapid.SampledFrom([]time.Duration{time.Second, 4 * time.Second, 0}).Draw(rt, "attempt timeout")
		times := rapid.SliceOfN(rapid.SampledFrom([]time.Duration{0, forever, 900 * time.Millisecond}), 1, 3).Draw(rt, "times")
		seed := rapid.Uint64Range(1, 1000).Draw(rt, "seed")
		var (
			p     *pipeline.Pipeline[int]
			most  inspect.Bounds
			costs []inspect.Bounds
		)
		synctest.Test(t, func(t *testing.T) {
			var layers []layer
			for _, newLayer := range makers {
				layers = append(layers, newLayer())
			}
			if attempt > 0 {
				layers = append(layers, within(attempt))
			}
			p = pipeline.Must(pipeline.New(pipeline.Options{Randomizer: randomizer.Seeded(seed)}, layers...))
			// With no limit on its calls, a loop with no delay could spin on refusals and stop the bubble's time.
			if most = p.Snapshot().Pipelines[0].Bounds; most.Calls > 0 {
				costs = []inspect.Bounds{cost(t.Context(), p, times), cost(t.Context(), p, times)}
			}
		})
		require.Empty(rt, most.Caveats)
		for _, got := range costs {
			require.LessOrEqual(rt, got.Calls, most.Calls, "%+v", p.Snapshot().Pipelines[0].Layers)
			if most.Time > 0 {
				require.LessOrEqual(rt, got.Time, most.Time, "%+v", p.Snapshot().Pipelines[0].Layers)
			}
		}
	})
}
