package cache_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/telemetry"
)

func withStore(store cache.StoreOptions) cache.Options[int] {
	opts := options()
	opts.Store = cache.NewStore(store)
	return opts
}

func TestACallThatBeganBeforeAnInvalidationStoresNothing(t *testing.T) {
	for _, invalidate := range []func(*cache.Store){func(s *cache.Store) { s.Invalidate("k") }, (*cache.Store).InvalidateAll} {
		bubble(t, func(t *testing.T, dep *dependency) {
			opts := withStore(cache.StoreDefaults())
			p := cached(opts)
			leader, follower := start(t.Context(), p, dep.after(2*time.Second, 1, nil)), start(t.Context(), p, dep.gives(2))
			invalidate(opts.Store)
			assert.Equal(t, errDown, ask(t.Context(), p, dep.fails(errDown)).err, "a later caller does not join it")
			(<-leader).is(t, 1, cache.SourceMiss)
			(<-follower).is(t, 1, cache.SourceShared)
			ask(t.Context(), p, dep.gives(3)).is(t, 3, cache.SourceMiss)
			invalidate(opts.Store)
			ask(t.Context(), p, dep.gives(4)).is(t, 4, cache.SourceMiss)
		})
	}
}

func TestAValueThatIsInvalidatedDuringACallIsNotServedStale(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts := withStore(cache.StoreDefaults())
		opts.SoftTimeout = time.Second
		p, op := cached(opts), dep.after(2*time.Second, 2, nil)
		expire(t, p)
		callers := []<-chan answer{start(t.Context(), p, op), start(t.Context(), p, op)}
		opts.Store.Invalidate("k")
		for _, c := range callers {
			a := <-c
			assert.Equal(t, []any{2, nil}, []any{a.value, a.err})
		}
	})
}

func TestACancelledSecondCallKeepsTheCauseAndTheFirstFailure(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts := withStore(cache.StoreDefaults())
		p, errLeft := cached(opts), errors.New("the user left")
		expire(t, p)
		ctx, cancel := context.WithCancelCause(within(t, time.Second))
		defer cancel(nil)
		caller := start(ctx, p, func(ctx context.Context) (int, error) {
			if dep.calls.Add(1) == 1 {
				<-ctx.Done()
				return 0, errDown
			}
			cancel(errLeft)
			return 0, ctx.Err()
		})
		opts.Store.Invalidate("k")
		err := (<-caller).err
		for _, want := range []error{context.Canceled, errLeft, errDown} {
			assert.ErrorIs(t, err, want)
		}
	})
}

func TestTheStoreKeepsWithinItsSize(t *testing.T) {
	opts, dep := withStore(cache.StoreOptions{MaxSize: 1000}), new(dependency)
	opts.Weight = func(n int) int { return n }
	p := cached(opts)
	size := func() int64 { return readings(opts.Store)[telemetry.GaugeCacheSize] }
	for i := range 1000 {
		ask(keyName.With(t.Context(), strconv.Itoa(i)), p, dep.gives(10))
	}
	assert.EqualValues(t, 1000, size())
	for range 2 {
		ask(t.Context(), p, dep.gives(math.MaxInt)).is(t, math.MaxInt, cache.SourceMiss)
	}
	assert.Greater(t, size(), int64(900), "a value that is too heavy pushes no others out")

	require.NoError(t, opts.Store.Configure(cache.StoreOptions{MaxSize: 100}))
	require.Error(t, opts.Store.Configure(cache.StoreOptions{}))
	for i := range 1000 {
		ask(keyName.With(t.Context(), strconv.Itoa(-i)), p, dep.gives(-1))
	}
	assert.InDelta(t, 95, size(), 5)
}

func TestAHitLateInItsTTLStartsOneRefresh(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p, op := cached(withStore(cache.StoreOptions{MaxSize: 10, MaxRefreshes: 5})), dep.after(time.Second, 2, nil)
		ask(t.Context(), p, new(dependency).gives(1))
		time.Sleep(47 * time.Second)
		ask(t.Context(), p, op).is(t, 1, cache.SourceHit)
		time.Sleep(time.Second)
		for range 3 {
			ctx, cancel := context.WithCancel(t.Context())
			assert.Zero(t, ask(ctx, p, op).is(t, 1, cache.SourceHit).took)
			cancel()
		}
		time.Sleep(2 * time.Second)
		ask(t.Context(), p, op).is(t, 2, cache.SourceHit)
		assert.EqualValues(t, 1, dep.calls.Load())
	})
}

func TestARefreshGoesOnAfterItsCallerGotTheStaleValue(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts := withStore(cache.StoreOptions{MaxSize: 10, MaxRefreshes: 1})
		opts.SoftTimeout = time.Second
		p := cached(opts)
		expire(t, p)
		assert.Equal(t, time.Second, ask(t.Context(), p, dep.after(5*time.Second, 2, nil)).is(t, 1, cache.SourceStale).took)
		assert.Zero(t, ask(t.Context(), p, dep.gives(3)).is(t, 1, cache.SourceStale).took)
		time.Sleep(5 * time.Second)
		ask(t.Context(), p, dep.gives(4)).is(t, 2, cache.SourceHit)
		time.Sleep(time.Minute)
		ask(t.Context(), p, dep.gives(5)).is(t, 5, cache.SourceMiss)
	})
}

func TestRefreshesAreBoundedAndCanBeStopped(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts, events := withStore(cache.StoreOptions{MaxSize: 100, MaxRefreshes: 3, RefreshTimeout: 20 * time.Second}), new(pipelinetest.Recorder)
		opts.SoftTimeout = time.Millisecond
		p := pipeline.Must(pipeline.New(pipeline.Options{Listeners: []telemetry.Listener{events}}, cache.New(opts)))
		askAll := func(op operation) {
			for i := range 10 {
				require.NoError(t, ask(keyName.With(t.Context(), strconv.Itoa(i)), p, op).err)
			}
			synctest.Wait()
		}
		askAll(dep.gives(1))
		time.Sleep(time.Minute)
		askAll(dep.hangs())
		assert.Equal(t, []int64{3, 3}, []int64{dep.running.Load(), readings(opts.Store)[telemetry.GaugeCacheRefreshes]})
		time.Sleep(time.Minute)
		assert.Zero(t, dep.running.Load())
		require.Len(t, events.Named(cache.OnCacheRefreshed), 3)
		require.ErrorIs(t, events.Named(cache.OnCacheRefreshed)[0].Err, context.DeadlineExceeded)
		timeout, _ := errors.AsType[*outcome.TimeoutError](events.Named(cache.OnCacheRefreshed)[0].Err)
		assert.Equal(t, 20*time.Second, timeout.Limit, "that is the refresh's limit, and not the soft timeout")

		askAll(dep.hangs())
		require.NoError(t, opts.Store.Shutdown(t.Context()))
		assert.Zero(t, dep.running.Load())
		time.Sleep(time.Minute)
		askAll(dep.hangs())
		assert.Zero(t, dep.running.Load())
	})
}

func TestShutdownGivesUpOnAnOperationThatIgnoresIt(t *testing.T) {
	bubble(t, func(t *testing.T, _ *dependency) {
		opts := withStore(cache.StoreOptions{MaxSize: 1, MaxRefreshes: 1})
		p := cached(opts)
		expire(t, p)
		ask(within(t, time.Second), p, func(context.Context) (int, error) { time.Sleep(time.Minute); return 2, nil }).is(t, 1, cache.SourceStale)
		require.ErrorIs(t, opts.Store.Shutdown(within(t, time.Second)), context.DeadlineExceeded)
		assert.NoError(t, opts.Store.Shutdown(t.Context()))
	})
}

func TestAPanicInTheBackgroundReachesItsCallerOrIsReported(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		events := new(pipelinetest.Recorder)
		p := pipeline.Must(pipeline.New(pipeline.Options{Listeners: []telemetry.Listener{events}}, cache.New(withStore(cache.StoreOptions{MaxSize: 10, MaxRefreshes: 1}))))
		panics := func(context.Context) (int, error) { time.Sleep(time.Second); panic("boom") }
		expire(t, p)
		starter := start(t.Context(), p, panics)
		ask(t.Context(), p, dep.gives(2)).is(t, 1, cache.SourceStale)
		assert.Equal(t, "boom", (<-starter).panicked)

		time.Sleep(time.Minute)
		before := len(events.Named(telemetry.OnPanic))
		ask(within(t, time.Millisecond), p, panics).is(t, 1, cache.SourceStale)
		time.Sleep(time.Minute)
		assert.Len(t, events.Named(telemetry.OnPanic), before+1)

		_, returned := <-start(t.Context(), p, func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
		assert.False(t, returned)
		time.Sleep(time.Minute)
		ask(t.Context(), p, dep.gives(3)).is(t, 3, cache.SourceMiss)
	})
}

func TestARefreshThatNobodyTakesIsDiscarded(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts, discarded := withStore(cache.StoreOptions{MaxSize: 10, MaxRefreshes: 1}), make(chan int, 1)
		p := cached(opts).WithDiscard(func(n int) { discarded <- n })
		expire(t, p)
		ask(within(t, time.Millisecond), p, dep.after(time.Second, 2, nil)).is(t, 1, cache.SourceStale)
		opts.Store.Invalidate("k")
		assert.Equal(t, 2, <-discarded)
	})
}

func TestACallerWithNoStaleValueDoesNotWaitForARefreshThatHangs(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts := withStore(cache.StoreOptions{MaxSize: 10, MaxRefreshes: 1})
		opts.MaxStale = 0
		p := cached(opts)
		ask(t.Context(), p, dep.gives(1))
		time.Sleep(50 * time.Second)
		ask(t.Context(), p, dep.hangs()).is(t, 1, cache.SourceHit)
		time.Sleep(10 * time.Second)
		ask(within(t, time.Second), p, dep.gives(2)).is(t, 2, cache.SourceMiss)
		assert.NoError(t, opts.Store.Shutdown(t.Context()))
	})
}

func TestNamespacesShareNoValueOrCall(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		orgs := withStore(cache.StoreDefaults())
		users := orgs
		users.Namespace = "users"
		for range 2 {
			org := start(t.Context(), cached(orgs), dep.after(time.Second, 1, nil))
			ask(t.Context(), cached(users), dep.gives(2)).is(t, 2, cache.SourceMiss)
			(<-org).is(t, 1, cache.SourceMiss)
			ask(t.Context(), cached(orgs), dep.gives(3)).is(t, 1, cache.SourceHit)
			ask(t.Context(), cached(users), dep.gives(3)).is(t, 2, cache.SourceHit)
			orgs.Store.Invalidate("k")
		}
	})
}
