package cache_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/standard"
)

// soft returns options with a SoftTimeout, and a store that the test shuts down.
func soft(t *testing.T, timeout time.Duration, maxRefreshes int) cache.Options[int] {
	opts := withStore(cache.StoreOptions{MaxSize: 10_000, MaxRefreshes: maxRefreshes})
	opts.SoftTimeout = timeout
	t.Cleanup(func() { assert.NoError(t, opts.Store.Shutdown(context.Background())) })
	return opts
}

func TestASourceSlowerThanTheSoftTimeoutStillRenewsItsValue(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts := options()
		opts.SoftTimeout = 200 * time.Millisecond
		p, op := cached(opts), dep.after(300*time.Millisecond, 1, nil)
		expire(t, p)
		var oldest time.Duration
		for range 3000 {
			a := ask(t.Context(), p, op)
			require.NoError(t, a.err)
			require.LessOrEqual(t, a.took, opts.SoftTimeout)
			oldest = max(oldest, a.info.Age)
			time.Sleep(time.Second)
		}
		assert.Less(t, oldest, opts.TTL+2*time.Second)
	})
}

func TestTheSoftTimeoutDoesNotChokeASourceThatSlowsDown(t *testing.T) {
	for _, maxRefreshes := range []int{0, 2} {
		bubble(t, func(t *testing.T, dep *dependency) {
			opts := soft(t, 100*time.Millisecond, maxRefreshes)
			opts.TTL = time.Second
			p := cached(opts, standard.New(standard.Defaults[int]()))
			var (
				wg        sync.WaitGroup
				lost, cut atomic.Int64
			)
			for i := range 6000 {
				latency, key := 20*time.Millisecond, strconv.Itoa(i%200)
				if i >= 2000 {
					latency = 150 * time.Millisecond
				}
				if i%10 == 0 {
					key = "cold " + strconv.Itoa(i)
				}
				wg.Go(func() {
					a := ask(keyName.With(t.Context(), key), p, func(ctx context.Context) (int, error) {
						value, err := dep.after(latency, 1, nil)(ctx)
						if err != nil {
							cut.Add(1)
						}
						return value, err
					})
					if a.err != nil {
						lost.Add(1)
					}
				})
				time.Sleep(10 * time.Millisecond)
			}
			wg.Wait()
			assert.Equal(t, []int64{0, 0}, []int64{lost.Load(), cut.Load()}, "callers that failed, and calls that were cut short")
		})
	}
}

func TestACallerWaitsForRoomInTheBackgroundUntilTheSoftTimeout(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p, other := cached(soft(t, time.Second, 1)), keyName.With(t.Context(), "other")
		ask(other, p, dep.gives(1))
		expire(t, p)
		start(other, p, dep.after(1500*time.Millisecond, 2, nil))
		assert.Equal(t, time.Second, ask(t.Context(), p, dep.gives(3)).is(t, 1, cache.SourceStale).took)
		assert.Equal(t, 500*time.Millisecond, ask(t.Context(), p, dep.gives(4)).is(t, 4, cache.SourceMiss).took)
	})
}

func TestTheCallsThatASoftTimeoutLeavesRunningAreBounded(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts := options()
		opts.SoftTimeout = time.Millisecond
		p := cached(opts)
		for _, op := range []operation{dep.gives(1), dep.hangs()} {
			time.Sleep(time.Minute)
			for i := range 1100 {
				require.NoError(t, ask(keyName.With(t.Context(), strconv.Itoa(i)), p, op).err)
			}
		}
		assert.EqualValues(t, 1000, dep.running.Load())
		time.Sleep(30 * time.Second)
		assert.Zero(t, dep.running.Load())
	})
}

func TestAfterShutdownTheCallerWhoMakesACallWaitsForIt(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		opts := soft(t, time.Second, 0)
		p, op := cached(opts), dep.after(5*time.Second, 2, nil)
		expire(t, p)
		leader := start(t.Context(), p, op)
		require.NoError(t, opts.Store.Shutdown(t.Context()))
		synctest.Wait()
		assert.Equal(t, time.Second, ask(t.Context(), p, op).is(t, 1, cache.SourceStale).took)
		(<-leader).is(t, 2, cache.SourceMiss)
	})
}

func TestACallInTheBackgroundGivesItsCallerWhatNobodyElseMayHave(t *testing.T) {
	for _, want := range []error{nil, context.Canceled} {
		bubble(t, func(t *testing.T, dep *dependency) {
			p := cached(soft(t, time.Second, 1)).WithDiscard(func(int) { t.Error("discarded") })
			expire(t, p)
			a := ask(t.Context(), p, func(ctx context.Context) (int, error) {
				pipeline.SetRepeatable(ctx, want != nil)
				return dep.after(0, 2, want)(ctx)
			})
			assert.Equal(t, []any{2, want, int64(1)}, []any{a.value, a.err, dep.calls.Load()})
		})
	}
}

func TestACallerWhoCancelsBeforeTheSoftTimeoutCancelsItsCall(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p, errLeft := cached(soft(t, time.Second, 0), standard.New(standard.Defaults[int]())), errors.New("the user left")
		expire(t, p)
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Millisecond, func() { cancel(errLeft) })
		a := ask(ctx, p, func(ctx context.Context) (int, error) {
			_, err := dep.hangs()(ctx)
			return 0, errors.Join(err, context.Cause(ctx))
		})
		require.ErrorIs(t, a.err, context.Canceled)
		require.ErrorIs(t, a.err, errLeft)
		assert.Equal(t, []any{time.Millisecond, int64(0)}, []any{a.took, dep.running.Load()})

		ctx, cancel = context.WithCancelCause(t.Context())
		ask(ctx, p, dep.after(2*time.Second, 2, nil)).is(t, 1, cache.SourceStale)
		cancel(errLeft)
		time.Sleep(2 * time.Second)
		ask(t.Context(), p, dep.gives(3)).is(t, 2, cache.SourceHit)
	})
}

func TestAFollowerWhoTakesOverKeepsItsSoftTimeout(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(soft(t, time.Second, 0))
		expire(t, p)
		start(t.Context(), p, dep.after(time.Millisecond, 0, context.Canceled))
		assert.Equal(t, time.Second, ask(t.Context(), p, dep.after(2*time.Second, 2, nil)).is(t, 1, cache.SourceStale).took)
		time.Sleep(2 * time.Second)
		ask(t.Context(), p, dep.gives(3)).is(t, 2, cache.SourceHit)
	})
}

func TestACallInTheBackgroundDoesNotWaitForItsOwnRoom(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(soft(t, 100*time.Millisecond, 1))
		needs := func(value int) operation {
			return func(ctx context.Context) (int, error) {
				return p.Execute(keyName.With(ctx, "inner"), dep.after(time.Millisecond, value, nil))
			}
		}
		ask(t.Context(), p, needs(1)).is(t, 1, cache.SourceMiss)
		time.Sleep(time.Minute)
		ask(t.Context(), p, needs(2)).is(t, 2, cache.SourceMiss)
	})
}

func TestSoftTimeoutDoesNotGoOnHidingASlowPermanentError(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(soft(t, 100*time.Millisecond, 0))
		expire(t, p)
		revoked := dep.after(200*time.Millisecond, 0, outcome.Mark(errDown, outcome.KindCallerFault))
		ask(t.Context(), p, revoked).is(t, 1, cache.SourceStale)
		time.Sleep(200 * time.Millisecond)
		for range 3 {
			require.ErrorIs(t, ask(t.Context(), p, revoked).err, errDown)
		}
		assert.Equal(t, 400*time.Millisecond, ask(t.Context(), p, dep.hangs()).is(t, 1, cache.SourceStale).took)
		time.Sleep(time.Minute)
		assert.Equal(t, 100*time.Millisecond, ask(t.Context(), p, dep.hangs()).is(t, 1, cache.SourceStale).took)
		time.Sleep(time.Minute)
	})
}
