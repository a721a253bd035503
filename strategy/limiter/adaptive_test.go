package limiter_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// adaptiveRig drives an Adaptive by hand, a batch of calls at a time.
type adaptiveRig struct {
	*limiter.Adaptive
	clock *clockwork.FakeClock
	ctx   pipeline.Context
}

func newAdaptiveRig(t *testing.T, change func(*limiter.AdaptiveOptions)) *adaptiveRig {
	opts := limiter.AdaptiveDefaults()
	opts.MaxQueue = 0 // The rig has one goroutine, so a call must not wait.
	if change != nil {
		change(&opts)
	}
	r := &adaptiveRig{Adaptive: limiter.NewAdaptive(opts), clock: clockwork.NewFakeClock()}
	require.NoError(t, pipeline.Run(t.Context(), pipeline.Must(pipeline.New[any](pipeline.Options{Clock: r.clock})),
		func(ctx context.Context) error { r.ctx = pipeline.From(ctx); return nil }))
	return r
}

// offer starts n calls, and returns the permits of those admitted.
func (r *adaptiveRig) offer(n int) (permits []limiter.Permit) {
	for range n {
		if p, err := r.Acquire(r.ctx); err == nil {
			permits = append(permits, p)
		}
	}
	return permits
}

func (r *adaptiveRig) finish(permits []limiter.Permit, after time.Duration, result limiter.Result) {
	r.clock.Advance(after)
	for _, p := range permits {
		p.Release(result)
	}
}

func (r *adaptiveRig) gauge(name string) int {
	for _, g := range r.Gauges() {
		if g.Name == name {
			return int(g.Value)
		}
	}
	return -1
}

func (r *adaptiveRig) limit() int { return r.gauge(telemetry.GaugeLimit) }

// rounds offers 20 calls n times. Those that are admitted end after the given time.
func (r *adaptiveRig) rounds(n int, after time.Duration, result limiter.Result) {
	for range n {
		r.finish(r.offer(20), after, result)
	}
}

// learn shows the limiter that calls take 10 ms.
func (r *adaptiveRig) learn() { r.rounds(20, 10*time.Millisecond, outcome.KindAnswered) }

// stall shows the limiter calls of 10 ms, then timeouts of 1 s.
func (r *adaptiveRig) stall() {
	r.learn()
	r.rounds(10, time.Second, outcome.KindTimedOut)
}

func (r *adaptiveRig) limited() bool { return r.limit() < limiter.AdaptiveDefaults().MaxLimit }

func overloadedRig(t *testing.T) *adaptiveRig {
	r := newAdaptiveRig(t, nil)
	r.stall()
	require.Less(t, r.limit(), 25)
	return r
}

func TestAdaptiveHoldsNothingBackForSlownessAlone(t *testing.T) {
	r := newAdaptiveRig(t, nil)
	for _, latency := range []time.Duration{time.Millisecond, time.Second, time.Hour} {
		r.finish(r.offer(1000), latency, outcome.KindAnswered)
		r.finish(r.offer(1000), latency, outcome.KindRejected)
	}
	assert.Equal(t, limiter.AdaptiveDefaults().MaxLimit, r.limit())
	assert.Zero(t, r.gauge(telemetry.GaugeInFlight))
}

func TestAdaptiveIsNotCutByASlowTailOrAStrayTimeout(t *testing.T) {
	r := newAdaptiveRig(t, nil)
	r.finish(r.offer(2), time.Second, outcome.KindTimedOut)
	permits := r.offer(1000)
	r.finish(permits[:400], 10*time.Millisecond, outcome.KindAnswered)
	r.finish(permits[400:], time.Second, outcome.KindTimedOut)
	assert.Equal(t, limiter.AdaptiveDefaults().MaxLimit, r.limit())
}

func TestAdaptiveIsNotCutByDeadlinesTooShortForAHealthyCall(t *testing.T) {
	r := newAdaptiveRig(t, nil)
	r.learn()
	r.rounds(100, time.Millisecond, outcome.KindTimedOut)
	assert.False(t, r.limited())
}

func TestAdaptiveNeedsMoreTimeoutsWhereTheyAreUsual(t *testing.T) {
	needed := func(usual limiter.Result) (n int) {
		r := newAdaptiveRig(t, nil)
		for range 200 {
			r.finish(r.offer(2), 15*time.Millisecond, usual)
			r.finish(r.offer(1), 10*time.Millisecond, outcome.KindAnswered)
		}
		require.False(t, r.limited())
		for ; n < 1000 && !r.limited(); n++ {
			r.finish(r.offer(1), time.Second, outcome.KindTimedOut)
		}
		require.True(t, r.limited())
		return n
	}
	assert.Greater(t, needed(outcome.KindTimedOut), needed(outcome.KindAnswered))
}

func TestAdaptiveRefusesAboveItsLimit(t *testing.T) {
	r := overloadedRig(t)
	assert.Len(t, r.offer(100), r.limit())
	_, err := r.Acquire(r.ctx)
	require.ErrorIs(t, err, limiter.ErrAtCapacity)
	assert.ErrorIs(t, err, outcome.ErrRejected)
}

func TestAdaptiveStaysWithinItsBounds(t *testing.T) {
	r := newAdaptiveRig(t, func(o *limiter.AdaptiveOptions) { o.MinLimit, o.MaxLimit = 5, 50 })
	r.stall()
	assert.Equal(t, 5, r.limit())
	for range 200 {
		r.finish(r.offer(100), 10*time.Millisecond, outcome.KindAnswered)
	}
	assert.Equal(t, 50, r.limit())
}

// Before the first answer, a timeout may come of a deadline that no healthy call could meet.
func TestAdaptiveIsNotCutBeforeItHasSeenAnAnswer(t *testing.T) {
	r := newAdaptiveRig(t, nil)
	r.rounds(10, time.Second, outcome.KindTimedOut)
	assert.False(t, r.limited())
}

func TestAdaptiveLetsProbesPastCallsThatHang(t *testing.T) {
	r := overloadedRig(t)
	require.Len(t, r.offer(100), 1)
	r.clock.Advance(10 * time.Second)
	probes := r.offer(100)
	require.Len(t, probes, 1)
	r.finish(probes, 10*time.Millisecond, outcome.KindAnswered)
	assert.Greater(t, len(r.offer(100)), 1, "the call that still hangs holds no place")
}

func TestAdaptiveForgetsAnOverload(t *testing.T) {
	r := overloadedRig(t)
	r.clock.Advance(10 * time.Minute)
	assert.Len(t, r.offer(1000), 1000)
}

func TestAdaptiveMakesRoomForBurstsAfterAStall(t *testing.T) {
	r := overloadedRig(t)
	for range 200 {
		r.finish(r.offer(1000), 10*time.Millisecond, outcome.KindAnswered)
		r.clock.Advance(time.Second)
	}
	assert.Len(t, r.offer(1000), 1000)
}

func TestAdaptiveLearnsThatADependencyHasBecomeSlower(t *testing.T) {
	r := overloadedRig(t)
	for range 100 {
		r.finish(r.offer(100), 800*time.Millisecond, outcome.KindAnswered)
	}
	assert.GreaterOrEqual(t, r.limit(), 100)
}

func TestAdaptiveCountsCallsOverMaxLatencyAsTimedOut(t *testing.T) {
	for latency, wantCut := range map[time.Duration]bool{time.Second: false, 3 * time.Second: true} {
		r := newAdaptiveRig(t, func(o *limiter.AdaptiveOptions) { o.MaxLatency = time.Second })
		r.learn()
		r.rounds(10, latency, outcome.KindAnswered)
		assert.Equal(t, wantCut, r.limited(), latency)
	}
}

func TestAdaptiveKeepsItsStateWhenConfigured(t *testing.T) {
	r := overloadedRig(t)
	limit := r.limit()
	r.offer(1)
	require.NoError(t, r.Configure(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 500}))
	require.ErrorContains(t, r.Configure(limiter.AdaptiveOptions{MinLimit: 9, MaxLimit: 8}), "MaxLimit is 8")
	assert.Equal(t, limit, r.limit())
	assert.Equal(t, 1, r.gauge(telemetry.GaugeInFlight))
	assert.Equal(t, "adaptive concurrency 1 to 500", r.String())
}

func TestAdaptiveLimitsEachKeyApart(t *testing.T) {
	key := "slow"
	r := newAdaptiveRig(t, func(o *limiter.AdaptiveOptions) { o.Key = func(context.Context) string { return key } })
	r.stall()
	assert.Less(t, len(r.offer(100)), 25)
	key = "healthy"
	assert.Len(t, r.offer(100), 100)
}

func TestAdaptiveDropsAKeyOnlyWhenItHasNoCalls(t *testing.T) {
	var key string
	r := newAdaptiveRig(t, func(o *limiter.AdaptiveOptions) {
		o.MaxLimit, o.MaxKeys = 2, 1
		o.Key = func(context.Context) string { return key }
	})
	keys := []string{"first", "second", "third"}
	var permits []limiter.Permit
	for _, key = range keys {
		permits = append(permits, r.offer(3)...)
	}
	require.Len(t, permits, 6, "each key has a limit of its own")
	for _, key = range keys {
		assert.Empty(t, r.offer(1), "a busy key is never dropped")
	}

	r.finish(permits, time.Millisecond, outcome.KindAnswered)
	assert.Equal(t, 2, r.limit(), "the table is back within MaxKeys")
}

func TestAdaptiveCountsCallersWhoLeaveOnlyIfTheyOutwaitedAHealthyCall(t *testing.T) {
	for stayed, wantCut := range map[time.Duration]bool{time.Millisecond: false, time.Second: true} {
		r := newAdaptiveRig(t, nil)
		r.learn()
		p := limitedOn(pipeline.Options{Clock: r.clock}, r.Adaptive)
		for i := 0; i < 200 && !r.limited(); i++ {
			ctx, leave := context.WithCancel(t.Context())
			_, err := p.Execute(ctx, func(context.Context) (int, error) {
				r.clock.Advance(stayed)
				leave()
				return 0, errors.New("opaque")
			})
			require.Error(t, err)
		}
		assert.Equal(t, wantCut, r.limited(), "callers stayed for %v", stayed)
	}
}

func TestAdaptiveWithInvalidOptionsSaysWhy(t *testing.T) {
	_, err := pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[int]{
		Limiter: limiter.NewAdaptive(limiter.AdaptiveOptions{MaxLatency: -1, MaxQueue: -1, MaxWait: -1, OverloadWait: -1}),
	}))
	for _, field := range []string{"MinLimit", "MaxLimit", "MaxLatency", "MaxQueue", "MaxWait", "OverloadWait"} {
		require.ErrorContains(t, err, "Limiter."+field+" is")
	}
	_, err = new(limiter.Adaptive).Acquire(pipeline.Context{})
	require.ErrorContains(t, err, "MinLimit is 0")
}

func TestAdaptiveConformance(t *testing.T) {
	pipelinetest.Check(t, func() pipeline.Strategy[int] {
		return limiter.New(limiter.Options[int]{Limiter: limiter.NewAdaptive(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 64})})
	})
	pipelinetest.Check(t, func() pipeline.Strategy[int] {
		return limiter.New(limiter.Options[int]{Limiter: limiter.NewAdaptive(limiter.AdaptiveDefaults())})
	})
}
