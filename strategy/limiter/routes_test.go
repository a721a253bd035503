package limiter_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// A backend serves 80 calls a second, in turn, and does the work of callers who have left.
type backend chan struct{}

func newBackend() backend { return make(backend, 4) }

func (b backend) serve(ctx context.Context) (int, error) {
	done := make(chan struct{})
	go func() {
		b <- struct{}{}
		time.Sleep(50 * time.Millisecond)
		<-b
		close(done)
	}()
	select {
	case <-done:
		return 1, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// traffic is calls that arrive at a steady rate inside a synctest bubble, each with a deadline of 1 s.
type traffic struct {
	p   *pipeline.Pipeline[int]
	ctx func() context.Context
	op  func(context.Context) (int, error)
}

func always(ctx context.Context) func() context.Context { return func() context.Context { return ctx } }

// run returns the share of the calls that were served.
func (tr traffic) run(perSecond, seconds int) float64 {
	var served atomic.Int64
	var calls sync.WaitGroup
	for range perSecond * seconds {
		ctx, cancel := context.WithTimeout(tr.ctx(), time.Second)
		calls.Go(func() {
			defer cancel()
			if _, err := tr.p.Execute(ctx, tr.op); err == nil {
				served.Add(1)
			}
		})
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	calls.Wait()
	return float64(served.Load()) / float64(perSecond*seconds)
}

// overload sends half of what a backend can serve, and then twice as much as it can. It calls during once
// the limit has had time to settle, and returns the share served in that time. With no limit that is 0.
func (tr traffic) overload(during func()) (served float64) {
	tr.run(40, 10)
	var phases sync.WaitGroup
	phases.Go(func() { tr.run(160, 20) })
	time.Sleep(20 * time.Second)
	phases.Go(func() { served = tr.run(160, 10) })
	during()
	phases.Wait()
	time.Sleep(time.Minute) // The backend finishes its work.
	return served
}

func TestHealthyRoutesPassAnOverloadedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, events := recorded(limiter.NewAdaptive(limiter.AdaptiveDefaults()))
		cheap := traffic{p, always(pipeline.WithRoute(t.Context(), "GET /cheap")), takes(5*time.Millisecond, nil)}
		cheap.run(50, 2)
		served := traffic{p, always(pipeline.WithRoute(t.Context(), "GET /report")), newBackend().serve}.overload(func() {
			assert.InDelta(t, 1, cheap.run(50, 4), 0)
			checks := holdMany(pipeline.WithRoute(t.Context(), "GET /health"), p, 20)
			for _, c := range checks {
				assert.True(t, c.running())
				c.cancel()
			}
			state := statesIn(p)[0]
			assert.Equal(t, "limiting", state.Status)
			assert.Regexp(t, `^the limit is \d+ because calls of "GET /report", which usually take \d+ms, slowed down and [^;]+$`, state.Reason)
		})
		assert.Greater(t, served, 0.3)

		for _, name := range []string{limiter.OnLimitImposed, limiter.OnRateLimiterRejected} {
			require.NotEmpty(t, events.Named(name))
			for _, e := range events.Named(name) {
				require.Contains(t, e.Reason, `calls of "GET /report"`)
				require.NotContains(t, e.Reason, "/cheap")
			}
		}
	})
}

func TestAHealthyRouteThatWaitsForMaxLimitIsNotKeptBehindALimitedOne(t *testing.T) {
	for _, tenant := range []string{"", "one lane for both"} {
		synctest.Test(t, func(t *testing.T) {
			_, p, _ := stalledAdaptive(t, func(o *limiter.AdaptiveOptions) { o.MaxLimit, o.Tenant = 5, tenantOf })
			ctx := tenantKey.With(t.Context(), tenant)
			limited := hold(ctx, p)
			healthy := holdMany(pipeline.WithRoute(ctx, "healthy"), p, 5)
			require.True(t, healthy[4].queued())
			assert.Regexp(t, `^every permit is in use \(MaxLimit is 5\), and the limit is 1 because`, statesIn(p)[0].Reason)

			finishOne(t, healthy)
			assert.True(t, healthy[4].running())
			assert.True(t, limited.queued())
		})
	}
}

func TestInventedRoutesDoNotEscapeTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, n := limitedBy(limiter.NewAdaptive(limiter.AdaptiveDefaults())), new(atomic.Int64)
		invent := func() context.Context { return pipeline.WithRoute(t.Context(), strconv.FormatInt(n.Add(1), 10)) }
		served := traffic{p, invent, newBackend().serve}.overload(func() {
			assert.Contains(t, statesIn(p)[0].Reason, "calls with no route of their own")
		})
		assert.Greater(t, served, 0.3)
	})
}

func TestInventedRoutesTakeNoMemoryAndPushNoLiveRouteOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, live := limitedBy(limiter.NewAdaptive(limiter.AdaptiveDefaults())), pipeline.WithRoute(t.Context(), "live")
		padding, before := strings.Repeat("x", 1000), heapInUse()
		for i := range 20_000 {
			if i%100 == 0 {
				_, err := p.Execute(live, takes(10*time.Millisecond, nil))
				require.NoError(t, err)
				time.Sleep(5 * time.Second)
			}
			require.NoError(t, tryCall(pipeline.WithRoute(t.Context(), padding+strconv.Itoa(i)), p))
		}
		assert.Less(t, heapInUse()-before, int64(1<<20))

		// Only a route that still has its history can be limited by timeouts alone.
		for i := 0; i < 200 && statesIn(p)[0].Reason == ""; i++ {
			_, _ = p.Execute(live, takes(10*time.Second, context.DeadlineExceeded))
			require.NoError(t, tryCall(pipeline.WithRoute(t.Context(), strconv.Itoa(i)), p))
		}
		assert.Contains(t, statesIn(p)[0].Reason, `calls of "live"`)
	})
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestANewRouteGetsThePlaceOfOneThatIsNoLongerUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := limitedBy(limiter.NewAdaptive(limiter.AdaptiveDefaults()))
		for i := range 1000 {
			require.NoError(t, tryCall(pipeline.WithRoute(t.Context(), strconv.Itoa(i)), p))
		}
		time.Sleep(time.Hour)
		stall(pipeline.WithRoute(t.Context(), "new"), t, p)
		assert.Contains(t, statesIn(p)[0].Reason, `calls of "new"`)
	})
}

func TestADeadKeyBeyondMaxKeysLimitsNoOther(t *testing.T) {
	var host string
	r := newAdaptiveRig(t, func(o *limiter.AdaptiveOptions) { o.Key = func(context.Context) string { return host } })
	for i := range limiter.AdaptiveDefaults().MaxKeys {
		host = strconv.Itoa(i)
		require.Len(t, r.offer(1), 1)
	}
	host = "dead"
	require.Len(t, r.offer(1), 1) // A key beyond MaxKeys is kept only while it has a call.
	r.stall()
	require.Less(t, len(r.offer(100)), 25)
	host = "healthy"
	assert.Len(t, r.offer(100), 100)
}

func TestADryRunReportsAnOverloadedRouteAndDelaysNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := limiter.NewAdaptive(limiter.AdaptiveDefaults())
		p, events := watchedBy(t, a, true)
		ctx := pipeline.WithRoute(t.Context(), "report")
		stall(ctx, t, p)
		calls := holdMany(ctx, p, 20)
		assert.Equal(t, 20, count(calls, (*heldCall).running))
		assert.Zero(t, readings(a)[telemetry.GaugeQueued])
		reported := events.Named(limiter.OnLimiterWouldReject)
		require.Greater(t, len(reported), 10)
		assert.Contains(t, reported[0].Reason, `calls of "report"`)

		time.Sleep(time.Hour)
		assert.Equal(t, "watching", statesIn(p)[0].Status, "no call is still counted as waiting")
	})
}

func TestAHigherPriorityAndAQuietTenantAreServedInAnOverload(t *testing.T) {
	for name, as := range map[string]func(context.Context) context.Context{
		"priority": func(ctx context.Context) context.Context { return caller(ctx, "noisy", priority.Critical) },
		"tenant":   func(ctx context.Context) context.Context { return caller(ctx, "quiet", priority.Normal) },
	} {
		synctest.Test(t, func(t *testing.T) {
			opts := limiter.AdaptiveDefaults()
			opts.Tenant = tenantOf
			p, b := limitedBy(limiter.NewAdaptive(opts)), newBackend()
			noisy := traffic{p, always(caller(t.Context(), "noisy", priority.Normal)), b.serve}.overload(func() {
				assert.Greater(t, traffic{p, always(as(t.Context())), b.serve}.run(10, 8), 0.9, name)
			})
			assert.Greater(t, noisy, 0.2, name)
		})
	}
}

func TestALimitThatWasFoundStaysWithinNewBounds(t *testing.T) {
	r := overloadedRig(t)
	require.NoError(t, r.Configure(limiter.AdaptiveOptions{MinLimit: 30, MaxLimit: 500}))
	permits := r.offer(100)
	assert.Len(t, permits, 30)
	r.finish(permits, 0, outcome.KindRejected)
	require.NoError(t, r.Configure(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 500}))
	assert.Less(t, r.limit(), 25)
}

// Under a limit the outer calls can take every permit, and then wait for inner ones that get none.
func TestCallsThatWaitForOthersOfTheirRouteRecoverFromAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := limitedBy(limiter.NewAdaptive(limiter.AdaptiveDefaults()))
		nested := func(inner func(context.Context) (int, error)) traffic {
			return traffic{p, t.Context, func(ctx context.Context) (int, error) { return p.Execute(ctx, inner) }}
		}
		healthy := nested(takes(10*time.Millisecond, nil))
		healthy.run(100, 10)
		nested(func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }).run(100, 5)
		require.Equal(t, "limiting", statesIn(p)[0].Status)
		healthy.run(100, 35)
		assert.InDelta(t, 1, healthy.run(100, 5), 0.01)
	})
}
