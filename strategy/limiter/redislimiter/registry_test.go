package redislimiter_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/limiter/redislimiter"
	"github.com/holdfast/holdfast/telemetry"
)

func newRegistry(t *testing.T, client redis.UniversalClient) *registry.Registry {
	t.Helper()
	r, err := registry.New(pipeline.Options{}, registry.Strategy(redislimiter.Kind(client)))
	require.NoError(t, err)
	return r
}

func file(options string) []byte {
	return []byte("version: 1\npipelines:\n  maps:\n    - redis_limiter: {" + options + "}\n")
}

func TestAFileSetsTheNameAndTheFallback(t *testing.T) {
	s := startServer(t)
	client := s.client()
	r := newRegistry(t, client)
	const quota = "name: geocoder, limit: 1, period: 1h, "
	require.NoError(t, r.Load(t.Context(), file(quota+"timeout: 1m, fallback: reject")))
	p, err := registry.Get(r, "maps", registry.Handling[any]{})
	require.NoError(t, err)
	call := func() error { return pipeline.Run(t.Context(), p, func(context.Context) error { return nil }) }

	require.NoError(t, call())
	assert.Equal(t, []string{"holdfast:rate:v1:geocoder:"}, client.Keys(t.Context(), buckets).Val())
	require.NoError(t, r.Load(t.Context(), file(quota+"timeout: 1m, fallback: allow")))
	require.ErrorIs(t, call(), limiter.ErrRateLimited)

	s.kill()
	require.NoError(t, call())
	require.NoError(t, r.Load(t.Context(), file(quota+"timeout: 1m, fallback: reject")))
	assert.ErrorIs(t, call(), redislimiter.ErrUnavailable)
}

func TestAFileSetsEveryKeyAndNamesHooks(t *testing.T) {
	client := startServer(t).client()
	var rejected []limiter.Rejected
	var sources []string
	listener := telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) {
		if errors.Is(e.Err, limiter.ErrRateLimited) {
			sources = append(sources, e.Source.Strategy)
		}
	})
	r, err := registry.New(pipeline.Options{Listeners: []telemetry.Listener{listener}},
		registry.Strategy(redislimiter.Kind(client)),
		registry.Func[any]("tenant", tenantOf),
		registry.Func[any]("note", func(e limiter.Rejected) { rejected = append(rejected, e) }))
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context(), file(`name: geocoder, limit: 2, period: 1h, burst: 1, max_queue: 1, max_wait: 1s,
       key: tenant, max_keys: 10, on_rejected: note, timeout: 1m, probe_interval: 2s, fallback: local_share, processes: 2`)))
	p, err := registry.Get(r, "maps", registry.Handling[any]{})
	require.NoError(t, err)
	call := func(name string) error {
		return pipeline.Run(tenant.With(t.Context(), name), p, func(context.Context) error { return nil })
	}

	require.NoError(t, call("a"))
	require.NoError(t, call("b"))
	require.ErrorIs(t, call("a"), limiter.ErrRateLimited)
	require.Len(t, rejected, 1)
	assert.InDelta(t, 30*time.Minute, rejected[0].Delay, float64(patient))
	assert.Contains(t, sources, "geocoder")
}

func TestAFileSetsCostAndMaxPause(t *testing.T) {
	client := startServer(t).client()
	r, err := registry.New(pipeline.Options{}, registry.Strategy(redislimiter.Kind(client)), registry.Func[any]("tokens", costOf), registry.Func[any]("tenant", tenantOf))
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context(), file("name: api, key: tenant, limit: 100, period: 24h, cost: tokens, max_pause: 1h, timeout: 1m, fallback: reject")))
	p, err := registry.Get(r, "maps", registry.Handling[any]{})
	require.NoError(t, err)
	call := func(cost int, result error) error {
		return pipeline.Run(costing(t.Context(), cost), p, func(context.Context) error { return result })
	}

	require.NoError(t, call(60, nil))
	assert.InDelta(t, 40, tokensIn(t, client), 0.1)
	require.ErrorIs(t, call(1, outcome.WithRetryAfter(errBroken, 5*time.Hour)), errBroken)
	assert.InDelta(t, time.Hour, refusal(t, call(1, nil)), float64(patient))
}

func TestAFilesMistakesHaveTheirKeys(t *testing.T) {
	r := newRegistry(t, closing(t, unreachable()))
	assert.EqualError(t, r.Load(t.Context(), file("fallback: 2,\n       processes: -1")), `registry: invalid file:
line 4: pipelines.maps[0].redis_limiter.fallback is "2": must be one of local_share, allow, reject
line 4: pipelines.maps[0].redis_limiter.name is empty: write the name under which processes share the limit
line 5: pipelines.maps[0].redis_limiter.processes is -1: write the number of processes that share the limit`)
}

func TestAFallbackReadsItsOwnText(t *testing.T) {
	for _, want := range []redislimiter.Fallback{redislimiter.LocalShare, redislimiter.Allow, redislimiter.Reject} {
		text, err := want.MarshalText()
		require.NoError(t, err)
		got := redislimiter.Fallback(-1)
		require.NoError(t, got.UnmarshalText(text))
		assert.Equal(t, want, got)
	}
}
