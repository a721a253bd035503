package cache_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/cache"
)

// seconds gives each value that many seconds to live, but leaves 99 to the TTL.
func seconds(n int) (time.Duration, bool) { return time.Duration(n) * time.Second, n != 99 }

func TestNoTokenIsServedExpired(t *testing.T) {
	for _, maxRefreshes := range []int{0, 1} {
		bubble(t, func(t *testing.T, dep *dependency) {
			opts, began := soft(t, 0, maxRefreshes), time.Now()
			now := func() int { return int(time.Since(began)) }
			opts.Lifetime = func(expiry int) (time.Duration, bool) { return time.Duration(expiry - now()), true }
			p, misses := cached(opts), 0
			for range 6000 {
				a := ask(t.Context(), p, func(ctx context.Context) (int, error) { return dep.gives(now() + int(15*time.Second))(ctx) })
				require.Greater(t, a.value, now())
				if a.info.Source == cache.SourceMiss {
					misses++
				}
				time.Sleep(100 * time.Millisecond)
			}
			assert.InDelta(t, 45, dep.calls.Load(), 5)
			assert.Equal(t, maxRefreshes > 0, misses == 1, "a refresh comes before each expiry")
		})
	}
}

func TestALifetimeReplacesTheTTLUnlessItDeclines(t *testing.T) {
	for _, tc := range []struct {
		ttl, after time.Duration
		value      int
		want       cache.Source
	}{
		{time.Minute, 50 * time.Minute, 3600, cache.SourceHit},
		{0, 50 * time.Minute, 3600, cache.SourceHit},
		{time.Minute, 50 * time.Second, 99, cache.SourceHit},
		{time.Minute, time.Minute, 99, cache.SourceMiss},
		{0, 0, 99, cache.SourceMiss},
		{time.Minute, 0, 0, cache.SourceMiss},
		{time.Minute, 0, -1, cache.SourceMiss},
	} {
		bubble(t, func(t *testing.T, dep *dependency) {
			p := cached(cache.Options[int]{Key: keyOf, TTL: tc.ttl, Lifetime: seconds})
			ask(t.Context(), p, dep.gives(tc.value))
			time.Sleep(tc.after)
			ask(t.Context(), p, dep.gives(tc.value)).is(t, tc.value, tc.want)
		})
	}
}

func TestAValueIsStaleAfterItsLifetimeOnlyIfAsked(t *testing.T) {
	for _, asked := range []bool{false, true} {
		bubble(t, func(t *testing.T, dep *dependency) {
			opts := options()
			opts.Lifetime, opts.StaleAfterLifetime = seconds, asked
			p := cached(opts)
			ask(t.Context(), p, dep.gives(15))
			time.Sleep(15*time.Second - 1)
			assert.Equal(t, asked, ask(t.Context(), p, dep.after(1, 0, errDown)).err == nil, "it expired during the call")

			time.Sleep(time.Minute)
			ask(t.Context(), p, dep.gives(0)).is(t, 0, cache.SourceMiss)
			assert.Equal(t, errDown, ask(t.Context(), p, dep.fails(errDown)).err, "a value with no lifetime removes the old one")
		})
	}
}

func TestALifetimeBindsEveryStrategyOfAStore(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		plain := withStore(cache.StoreDefaults())
		expiring := plain
		expiring.Lifetime = seconds
		ask(t.Context(), cached(expiring), dep.gives(15))
		ask(t.Context(), cached(plain), dep.gives(1)).is(t, 15, cache.SourceHit)
		time.Sleep(15 * time.Second)
		assert.Equal(t, errDown, ask(t.Context(), cached(plain), dep.fails(errDown)).err)
	})
}
