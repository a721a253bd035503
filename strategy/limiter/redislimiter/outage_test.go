package redislimiter_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/limiter/redislimiter"
	"github.com/holdfast/holdfast/telemetry"
)

const timeout = 100 * time.Millisecond

var errBroken = errors.New("broken")

// stub is a client for tests in virtual time.
type stub struct {
	redis.UniversalClient
	process func(context.Context, redis.Cmder) error
}

func (s stub) Process(ctx context.Context, cmd redis.Cmder) error { return s.process(ctx, cmd) }

// granting returns options whose Redis grants each key for which fault returns nil.
// Like go-redis by default, it ignores the context.
func granting(fault func(key string) error) redislimiter.Options {
	o := hourly(stub{process: func(_ context.Context, cmd redis.Cmder) error {
		cmd.(interface{ SetVal(any) }).SetVal([]any{int64(1), int64(0)})
		return fault(cmd.Args()[3].(string))
	}}, 100)
	o.Timeout = timeout
	return o
}

func broken(string) error { return errBroken }

func elapsed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func TestFallbacks(t *testing.T) {
	for fallback, want := range map[redislimiter.Fallback]int{redislimiter.LocalShare: 25, redislimiter.Allow: 200, redislimiter.Reject: 0} {
		synctest.Test(t, func(t *testing.T) {
			o := granting(broken)
			o.Fallback, o.Processes = fallback, 4
			r := newRig(o)
			assert.Equal(t, want, r.admitted(t.Context(), 200), fallback)
			assert.Equal(t, want, r.admitted(tenant.With(t.Context(), "other"), 200), fallback)
			assert.Equal(t, down, r.names())
		})
	}
}

func TestLocalShareIsExactWhenTheLimitDoesNotDivide(t *testing.T) {
	for limit, spacing := range map[int]time.Duration{1: 4 * time.Hour, 10: 24 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			o := granting(broken)
			o.Fallback, o.Processes, o.Limit, o.Burst, o.MaxQueue = redislimiter.LocalShare, 4, limit, 1, 1
			r := newRig(o)
			require.NoError(t, r.call(t.Context()))
			assert.InDelta(t, spacing, elapsed(func() { assert.NoError(t, r.call(t.Context())) }), 1000)
		})
	}
}

func TestRejectHintsAtTheNextProbeAndHidesTheClientsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(granting(broken))
		require.NotErrorIs(t, r.call(t.Context()), errBroken)
		time.Sleep(300 * time.Millisecond)
		err := r.call(t.Context())
		require.ErrorIs(t, err, limiter.ErrRateLimited)
		require.ErrorIs(t, err, outcome.ErrRejected)
		hint, _ := outcome.RetryAfter(err)
		assert.Equal(t, 700*time.Millisecond, hint)
	})
}

func TestOnlyAProbePaysTheTimeoutAndEachChangeIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := make(chan struct{})
		r := newRig(granting(func(string) error { <-back; return nil }))
		slowCalls := func() int64 {
			var n atomic.Int64
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() {
					if d := elapsed(func() { _ = r.call(t.Context()) }); d > 0 {
						assert.Equal(t, timeout, d)
						n.Add(1)
					}
				})
			}
			wg.Wait()
			return n.Load()
		}
		assert.EqualValues(t, 20, slowCalls())
		assert.Zero(t, slowCalls())
		time.Sleep(time.Second)
		assert.EqualValues(t, 1, slowCalls())
		assert.Zero(t, slowCalls())

		close(back)
		synctest.Wait()
		assert.True(t, r.isDown(), "late answers prove nothing")
		time.Sleep(time.Second)
		assert.Equal(t, 5, r.admitted(t.Context(), 5))
		assert.False(t, r.isDown())
		require.Equal(t, downAndUp, r.names())
		require.ErrorIs(t, r.events[0].Err, context.DeadlineExceeded)
		assert.Equal(t, 2*time.Second+timeout, r.events[1].Duration)
	})
}

func TestGoroutinesAreBoundedWhenTheClientNeverReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := make(chan struct{})
		var stuck atomic.Int64
		r := newRig(granting(func(string) error { stuck.Add(1); <-back; return nil }))
		var wg sync.WaitGroup
		assert.Equal(t, timeout, elapsed(func() {
			for range 1000 {
				wg.Go(func() { assert.ErrorIs(t, r.call(t.Context()), redislimiter.ErrUnavailable) })
			}
			wg.Wait()
		}))
		time.Sleep(time.Second)
		short, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		require.ErrorIs(t, r.call(short), context.DeadlineExceeded)
		assert.EqualValues(t, 256, stuck.Load())
		close(back)
		assert.NoError(t, r.call(t.Context()), "a probe that was given up leaves room for the next")
	})
}

func TestCallersShortDeadlineNeitherMakesNorHidesAnOutage(t *testing.T) {
	for latency, want := range map[time.Duration][]string{timeout / 2: nil, 2 * timeout: down} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(granting(func(string) error { time.Sleep(latency); return nil }))
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			assert.Equal(t, time.Millisecond, elapsed(func() {
				var canceled *outcome.CanceledError
				assert.ErrorAs(t, r.call(ctx), &canceled)
			}))
			time.Sleep(3 * timeout)
			assert.Equal(t, want != nil, r.isDown())
			assert.Zero(t, elapsed(func() { _ = r.call(ctx) }))
			assert.Equal(t, want == nil, r.call(t.Context()) == nil)
			assert.Equal(t, want, r.names())
		})
	}
}

func TestDoneContextSendsNothing(t *testing.T) {
	l := redislimiter.New(granting(func(string) error { t.Error("sent"); return nil }))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := l.Acquire(pipeline.From(ctx))
	assert.ErrorIs(t, err, context.Canceled)
}

func TestOneDeadShardBehindAProxyIsOneOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(granting(func(key string) error {
			if strings.HasSuffix(key, "dead") {
				return errBroken
			}
			return nil
		}))
		for range 5 {
			require.Error(t, r.call(tenant.With(t.Context(), "dead")))
			time.Sleep(time.Second)
			require.Error(t, r.call(t.Context()))
		}
		assert.Equal(t, down, r.names())
	})
}

func TestListenerMayCallBackAndPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fault := errBroken
		var r *rig
		r = newRig(granting(func(string) error { return fault }), pipeline.Options{Listeners: []telemetry.Listener{
			telemetry.ListenerFunc(func(ctx context.Context, e telemetry.Event) {
				if e.Name == redislimiter.OnRedisUnavailable {
					panic(r.call(ctx))
				}
			}),
		}})
		assert.PanicsWithError(t, redislimiter.ErrUnavailable.Error(), func() { _ = r.call(t.Context()) })
		fault = nil
		time.Sleep(time.Second)
		require.NoError(t, r.call(t.Context()))
		assert.Equal(t, []string{redislimiter.OnRedisRecovered}, r.names())
	})
}

func TestPanicInTheClientReachesTheCallerAndGoexitIsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(granting(func(string) error { panic("hook") }))
		assert.PanicsWithValue(t, "hook", func() { _ = r.call(t.Context()) })

		r = newRig(granting(func(string) error { runtime.Goexit(); return nil }))
		assert.ErrorIs(t, r.call(t.Context()), redislimiter.ErrUnavailable)
	})
}
