package main

import (
	"context"
	"net/http/httptest"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/limiter/redislimiter"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

// troubledCalls is how often a round calls each pipeline. It is enough to eject an endpoint.
const troubledCalls = 20

// troubled is a second target for Prometheus, with the troubles that the example is too small to have.
type troubled struct {
	addr       string
	listeners  []telemetry.Listener
	executions atomic.Int64
	pipelines  []*pipeline.Pipeline[any]
}

func startTroubled(t *testing.T) *troubled {
	t.Helper()
	setEnv(t, nil)
	b, err := newBackends(t.Context())
	require.NoError(t, err)
	server := httptest.NewServer(b.scrape)
	t.Cleanup(server.Close)
	listener, err := otelpipeline.NewListener(b.options())
	require.NoError(t, err)
	s := &troubled{addr: server.Listener.Addr().String()}
	s.listeners = []telemetry.Listener{listener, telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) {
		if e.Name == telemetry.PipelineExecuted {
			s.executions.Add(1)
		}
	})}
	t.Cleanup(func() { runtime.KeepAlive(s) }) // Only live pipelines have gauges.
	return s
}

func (s *troubled) pipeline(name string, strategy pipeline.Strategy[any]) *pipeline.Pipeline[any] {
	return pipeline.Must(pipeline.New(pipeline.Options{Name: name, Listeners: s.listeners}, strategy))
}

// suffer has one round of every trouble.
func (s *troubled) suffer(t *testing.T) {
	t.Helper()
	if s.pipelines == nil {
		s.build(t)
	}
	for _, p := range s.pipelines {
		for range troubledCalls {
			_, _ = p.Execute(t.Context(), func(ctx context.Context) (any, error) {
				if balancer.Chosen(ctx) == "up" {
					return "ok", nil
				}
				return nil, errUnavailable
			})
		}
	}
	s.drain(t)
	s.refuseFile(t)
	synctest.Test(t, s.failRefresh)
	synctest.Test(t, s.pauseBatch)
}

// build makes the pipelines whose state lasts from round to round.
func (s *troubled) build(t *testing.T) {
	t.Helper()
	pool := func(endpoints ...balancer.Endpoint) pipeline.Strategy[any] {
		return balancer.New(balancer.Options[any]{NoBreaker: true, Pool: balancer.NewPool(balancer.PoolOptions{Endpoints: endpoints})})
	}
	down := balancer.Endpoint{Name: "down"}
	stale := s.pipeline("stale", cache.New(cache.Options[any]{Key: oneKey, TTL: time.Nanosecond, MaxStale: time.Hour}))
	_, err := stale.Execute(t.Context(), answer)
	require.NoError(t, err)
	quota := redislimiter.Defaults()
	quota.Client, quota.Name, quota.Fallback = deadRedis(t), "quota", redislimiter.Allow
	s.pipelines = []*pipeline.Pipeline[any]{
		stale,
		s.pipeline("replicas", pool(down, balancer.Endpoint{Name: "up", Tier: 1})),
		s.pipeline("lone", pool(down, balancer.Endpoint{Name: "spare", Weight: balancer.ZeroWeight})),
		s.pipeline("quota", limiter.New(limiter.Options[any]{Limiter: redislimiter.New(quota)})),
		s.pipeline("fallback", fallback.New(fallback.Options[any]{Action: func(predicate.Arguments[any]) (any, error) { return "usual", nil }})),
	}
}

func oneKey(context.Context) string       { return "key" }
func answer(context.Context) (any, error) { return "ok", nil }
func fail(context.Context) (any, error)   { return nil, errUnavailable }

// deadRedis returns a client of a socket that never answers.
func deadRedis(t *testing.T) *redis.Client {
	t.Helper()
	socket := listen(t)
	client := redis.NewClient(&redis.Options{Addr: socket.Addr().String()})
	t.Cleanup(func() {
		assert.NoError(t, client.Close())
		assert.NoError(t, socket.Close())
	})
	return client
}

// drain stops the standard stack while a call is failing, and then has it refuse another.
func (s *troubled) drain(t *testing.T) {
	t.Helper()
	p := s.pipeline("stopping", standard.New(standard.Defaults[any]()))
	ctx, drain := pipeline.WithDrain(t.Context())
	for range 2 {
		_, err := p.Execute(ctx, func(ctx context.Context) (any, error) {
			drain()
			return fail(ctx)
		})
		require.ErrorIs(t, err, outcome.ErrDrained)
	}
}

func (s *troubled) refuseFile(t *testing.T) {
	t.Helper()
	r, err := registry.New(pipeline.Options{Name: "file", Listeners: s.listeners})
	require.NoError(t, err)
	require.Error(t, r.Load(t.Context(), []byte("version: 0")))
}

func (s *troubled) failRefresh(t *testing.T) { //nolint:thelper // It is the test of a bubble.
	store := cache.NewStore(cache.StoreOptions{MaxSize: 1, MaxRefreshes: 1})
	p := s.pipeline("refresh", cache.New(cache.Options[any]{Key: oneKey, TTL: time.Minute, MaxStale: time.Hour, Store: store}))
	for _, op := range []func(context.Context) (any, error){answer, fail, fail} {
		_, err := p.Execute(t.Context(), op)
		require.NoError(t, err)
		time.Sleep(55 * time.Second) // The second call starts a refresh, and the third is past the TTL.
	}
}

// pauseBatch runs a batch through an outage that ends, and into one that does not.
func (s *troubled) pauseBatch(t *testing.T) { //nolint:thelper // It is the test of a bubble.
	const outage = 20 * time.Second
	began, done := time.Now(), 0
	opts := batch.Options{Workers: 1, MaxOutage: 2 * outage, Pipeline: pipeline.Must(pipeline.New[any](pipeline.Options{Name: "mail", Listeners: s.listeners}))}
	_, err := batch.Run(t.Context(), slices.Values(make([]int, 1000)), func(context.Context, int) error {
		if time.Since(began) < outage || done == 100 {
			return errUnavailable
		}
		done++
		return nil
	}, opts)
	require.ErrorIs(t, err, batch.ErrOutage)
}
