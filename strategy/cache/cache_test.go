package cache_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

func TestAFreshValueIsReturnedWithNoCall(t *testing.T) {
	c, dep := clockwork.NewFakeClock(), new(dependency)
	p := pipeline.Must(pipeline.New(pipeline.Options{Clock: c}, cache.New(options())))

	ask(t.Context(), p, dep.gives(1)).is(t, 1, cache.SourceMiss)
	c.Advance(53 * time.Second)
	assert.Equal(t, 53*time.Second, ask(t.Context(), p, dep.gives(2)).is(t, 1, cache.SourceHit).info.Age)
	ask(keyName.With(t.Context(), "other"), p, dep.gives(3)).is(t, 3, cache.SourceMiss)
	c.Advance(7 * time.Second)
	ask(t.Context(), p, dep.gives(4)).is(t, 4, cache.SourceMiss)
	assert.EqualValues(t, 3, dep.calls.Load())
}

func TestKeysDoNotExpireTogether(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		var calls []int64
		for _, pause := range []time.Duration{0, 53 * time.Second, 4 * time.Second, 3 * time.Second} {
			time.Sleep(pause)
			for i := range 1000 {
				ask(keyName.With(t.Context(), strconv.Itoa(i)), p, dep.gives(1))
			}
			calls = append(calls, dep.calls.Load())
		}
		assert.InDeltaSlice(t, []int64{1000, 1000, 1500, 2000}, calls, 100)
		assert.Equal(t, []int64{1000, 2000}, []int64{calls[1], calls[3]})
	})
}

func TestTheEmptyKeyAndATTLOfZeroStoreNothing(t *testing.T) {
	dep, opts := new(dependency), options()
	for range 2 {
		ask(keyName.With(t.Context(), ""), cached(opts), dep.gives(1)).is(t, 1, "")
	}
	opts.TTL, opts.Store = 0, cache.NewStore(cache.StoreDefaults())
	ask(t.Context(), cached(opts), dep.gives(1)).is(t, 1, cache.SourceMiss)
	require.ErrorIs(t, ask(t.Context(), cached(opts), dep.fails(errDown)).err, errDown)
	assert.Zero(t, readings(opts.Store)[telemetry.GaugeCacheSize])
}

func TestLongKeysAndTimesWork(t *testing.T) {
	dep, opts := new(dependency), options()
	opts.TTL, opts.MaxStale = math.MaxInt64, math.MaxInt64
	p, long := cached(opts), strings.Repeat("k", 1<<16)
	for _, source := range []cache.Source{cache.SourceMiss, cache.SourceHit} {
		for i, key := range []string{long + "a", long + "b", long[:256], long[:257]} {
			ask(keyName.With(t.Context(), key), p, dep.gives(i)).is(t, i, source)
		}
	}
}

func TestValuesOfDifferentTypesNeverMix(t *testing.T) {
	store := cache.NewStore(cache.StoreDefaults())
	untyped := cache.New(cache.Options[any]{Key: keyOf, TTL: time.Hour, Store: store})
	p := pipeline.Must(pipeline.New(pipeline.Options{}, untyped))
	adapted := pipeline.Must(pipeline.New(pipeline.Options{}, pipeline.Adapt[int](p.AsStrategy())))
	calls := 0
	round := func() {
		text, err := pipeline.Do(t.Context(), p, func(context.Context) (string, error) { calls++; return "one", nil })
		require.NoError(t, err)
		require.NoError(t, pipeline.Run(t.Context(), p, func(context.Context) error { calls++; return nil }))
		number, err := pipeline.Do(t.Context(), p, func(context.Context) (int, error) { calls++; return 1, nil })
		require.NoError(t, err)
		assert.Equal(t, []any{"one", 1}, []any{text, number})
	}
	round()
	round()
	assert.Equal(t, 3, calls)
	opts := options()
	opts.Store = store
	ask(t.Context(), adapted, new(dependency).gives(2)).is(t, 1, cache.SourceHit)
	ask(t.Context(), cached(opts), new(dependency).gives(2)).is(t, 1, cache.SourceHit)

	store.Invalidate("k")
	round()
	assert.Equal(t, 6, calls)
}

type download struct{ Body io.ReadCloser }

func refusedAtOnce[T any](t *testing.T) {
	t.Helper()
	_, err := pipeline.New(pipeline.Options{}, cache.New(cache.Options[T]{Key: keyOf}))
	require.ErrorIs(t, err, cache.ErrNotShareable)
	require.ErrorContains(t, err, "cache the decoded value")
	_, err = pipeline.Do(t.Context(), pipeline.Must(pipeline.New(pipeline.Options{}, cache.New(cache.Options[any]{Key: keyOf}))),
		func(context.Context) (T, error) { panic("called") })
	require.ErrorIs(t, err, cache.ErrNotShareable)
}

func TestATypeThatIsReadOnceIsRefused(t *testing.T) {
	refusedAtOnce[*http.Response](t)
	refusedAtOnce[io.Closer](t)
	refusedAtOnce[*bytes.Buffer](t)
	refusedAtOnce[download](t)
	refusedAtOnce[struct{ *http.Response }](t)
	refusedAtOnce[*struct{ Text *bytes.Buffer }](t)
	refusedAtOnce[<-chan int](t)
}

func TestAValueThatIsReadOnceIsDiscardedAndNotRetried(t *testing.T) {
	type stream struct{ hold pipeline.Lease }
	for _, value := range []any{io.NopCloser(strings.NewReader("secret")), new(stream)} {
		var calls, discards int
		p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Defaults[any]()), cache.New(cache.Options[any]{Key: keyOf, TTL: time.Hour}))).
			WithDiscard(func(any) { discards++ }).
			WithLease(func(v any) *pipeline.Lease {
				if s, ok := v.(*stream); ok {
					return &s.hold
				}
				return nil
			})
		got, err := p.Execute(t.Context(), func(context.Context) (any, error) { calls++; return value, nil })
		require.ErrorIs(t, err, cache.ErrNotShareable)
		assert.NotContains(t, err.Error(), "secret")
		assert.Equal(t, []any{nil, 1, 1}, []any{got, calls, discards})
	}
}

func TestEachCallIsCountedAndReportedOnce(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		var names []string
		opts := options()
		opts.Store = cache.NewStore(cache.StoreDefaults())
		opts.OnStale = func(s cache.Stale) {
			assert.Equal(t, time.Minute, s.Age)
			assert.Equal(t, errDown, s.Err)
			opts.Store.Invalidate("k")
		}
		events := new(pipelinetest.Recorder)
		p := pipeline.Must(pipeline.New(pipeline.Options{Listeners: []telemetry.Listener{events}}, cache.New(opts)))
		first, second := start(t.Context(), p, dep.after(time.Second, 1, nil)), start(t.Context(), p, dep.gives(2))
		(<-first).is(t, 1, cache.SourceMiss)
		(<-second).is(t, 1, cache.SourceShared)
		ask(t.Context(), p, dep.gives(3))
		ask(t.Context(), p, dep.gives(3))
		time.Sleep(time.Minute)
		ask(t.Context(), p, dep.fails(errDown)).is(t, 1, cache.SourceStale)

		for _, e := range events.Events() {
			if e.Source.Strategy == "cache" {
				names = append(names, e.Name+" "+e.Severity.String())
			}
		}
		require.Len(t, names, 5)
		// The two callers of the shared call each report on their own goroutine, in either order.
		assert.ElementsMatch(t, []string{"OnCacheMiss Debug", "OnCacheShared Debug"}, names[:2])
		assert.Equal(t, []string{"OnCacheHit Debug", "OnCacheHit Debug", "OnCacheStale Warning"}, names[2:])
		const calls = telemetry.GaugeCacheCalls
		assert.Equal(t, map[string]int64{
			calls + "hit": 2, calls + "miss": 1, calls + "shared": 1, calls + "stale": 1, telemetry.GaugeCacheSize: 0, telemetry.GaugeCacheRefreshes: 0,
		}, readings(opts.Store))
	})
}

func TestInvalidOptionsAreNamed(t *testing.T) {
	_, err := pipeline.New(pipeline.Options{},
		cache.New(cache.Options[int]{TTL: -1, MaxStale: -1, SoftTimeout: -1, MaxBackoff: -1, Weight: func(int) int { return 1 }}),
		cache.New(cache.Options[int]{Name: "a", Key: keyOf, Store: cache.NewStore(cache.StoreOptions{MaxRefreshes: -1, RefreshTimeout: -1})}),
		cache.New(cache.Options[int]{Name: "b", Key: keyOf, Store: new(cache.Store)}))
	for _, want := range []string{
		"Key is nil", "TTL is -1ns", "MaxStale is", "SoftTimeout is", "MaxBackoff is", "Weight is set with no Store",
		"Store.MaxSize is 0", "Store.MaxRefreshes is -1", "Store.RefreshTimeout is", "was not made by NewStore",
	} {
		require.ErrorContains(t, err, want)
	}
	var none *cache.Store
	none.Invalidate("k")
	none.InvalidateAll()
	assert.Error(t, errors.Join(none.Shutdown(t.Context()), none.Configure(cache.StoreDefaults())))
}

func TestConformance(t *testing.T) {
	for name, ttl := range map[string]time.Duration{"sharing": 0, "storing": time.Minute} {
		t.Run(name, func(t *testing.T) {
			pipelinetest.Check(t, func() pipeline.Strategy[int] {
				var n atomic.Int64 // The suite expects each execution to have results of its own.
				return cache.New(cache.Options[int]{Key: func(context.Context) string { return strconv.FormatInt(n.Add(1), 10) }, TTL: ttl, MaxStale: time.Hour})
			})
		})
	}
}

func TestAHitAddsNoAllocation(t *testing.T) {
	opts := options()
	opts.Key = func(context.Context) string { return "k" }
	ctx, p, op := t.Context(), cached(opts), new(dependency).gives(1000)
	ask(ctx, p, op)
	assert.LessOrEqual(t, testing.AllocsPerRun(1000, func() { _, _ = p.Execute(ctx, op) }), 1.0)
}
