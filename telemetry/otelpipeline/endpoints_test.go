package otelpipeline_test

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/telemetry"
)

const maxNamed = 32

func endpoints(names ...string) (opts balancer.PoolOptions) {
	for _, name := range names {
		opts.Endpoints = append(opts.Endpoints, balancer.Endpoint{Name: name})
	}
	return opts
}

// hosts returns n names, from the given number on.
func hosts(from, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("host", from+i))
	}
	return names
}

func balanced(pool *balancer.Pool) pipeline.Strategy[int] {
	return balancer.New(balancer.Options[int]{Pool: pool})
}

// byEndpoint gives the value of each series under its endpoint, and its state if it has one.
func (s *sdk) byEndpoint(name string) map[string]int64 {
	short := strings.NewReplacer("balancer.endpoint=", "", ",pipeline.name=users,strategy.name=balancer", "", ",strategy.state=", " ")
	values := map[string]int64{}
	for attrs, value := range s.gauge(name) {
		values[short.Replace(attrs)] = value
	}
	return values
}

func sum(values map[string]int64) (total int64) {
	for _, v := range values {
		total += v
	}
	return total
}

func TestEachEndpointHasItsStateCallsAndFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t).withoutLogs()
		p := s.pipeline(balanced(balancer.NewPool(endpoints("good", "bad"))))
		calls := map[string]int64{}
		for range 300 {
			_, _ = p.Execute(t.Context(), func(ctx context.Context) (int, error) {
				calls[balancer.Chosen(ctx)]++
				if balancer.Chosen(ctx) == "bad" {
					return 0, assert.AnError
				}
				return 1, nil
			})
			time.Sleep(100 * time.Millisecond)
		}
		assert.Equal(t, calls, s.byEndpoint(telemetry.GaugeEndpointCalls))
		assert.Equal(t, map[string]int64{"good": 0, "bad": calls["bad"]}, s.byEndpoint(telemetry.GaugeEndpointFailures))
		assert.Equal(t, map[string]int64{
			"good serving": 1, "good ejected": 0, "good resting": 0, "good drained": 0,
			"bad serving": 0, "bad ejected": 1, "bad resting": 0, "bad drained": 0,
		}, s.byEndpoint(telemetry.GaugeEndpointStatus))
		assert.True(t, s.isCounter(telemetry.GaugeEndpointCalls))
		assert.True(t, s.isCounter(telemetry.GaugeEndpointFailures))
		runtime.KeepAlive(p)
	})
}

func TestRejectionIsNoCallOfAnEndpointAndACancellationNoFailure(t *testing.T) {
	s, pool := newSDK(t).withoutLogs(), balancer.NewPool(endpoints("a"))
	l := s.listener()
	reject := pipeline.StrategyFunc[int](func(pipeline.Context, pipeline.Next[int]) outcome.Outcome[int] {
		return outcome.Outcome[int]{Err: outcome.ErrRejected}
	})
	_, err := watched(l, balanced(pool), reject).Execute(t.Context(), succeed)
	require.ErrorIs(t, err, outcome.ErrRejected)
	ctx, cancel := context.WithCancel(t.Context())
	p := watched(l, balanced(pool))
	_, err = p.Execute(ctx, func(ctx context.Context) (int, error) {
		cancel()
		return 0, ctx.Err()
	})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, map[string]int64{"a": 1}, s.byEndpoint(telemetry.GaugeEndpointCalls))
	assert.Equal(t, map[string]int64{"a": 0}, s.byEndpoint(telemetry.GaugeEndpointFailures))
	runtime.KeepAlive(p)
}

func TestSeriesStayBoundedAndCountsRiseWhileEndpointsComeAndGo(t *testing.T) {
	const size, calls = 50, 200
	s, pool := newSDK(t).withoutLogs(), balancer.NewPool(balancer.PoolOptions{})
	p := s.pipeline(balanced(pool))
	var before map[string]int64
	for round := range 40 {
		listed := hosts(7*round, size)
		slices.Reverse(listed) // The oldest leave, so names are freed, but the newest ask first.
		require.NoError(t, pool.Configure(endpoints(listed...)))
		run(t, p, calls)

		now, rise := s.byEndpoint(telemetry.GaugeEndpointCalls), int64(0)
		require.Len(t, now, maxNamed+1)
		require.Subset(t, append(listed, "_OTHER"), slices.Collect(maps.Keys(now)))
		for name, value := range now {
			require.GreaterOrEqual(t, value, before[name], name)
			rise += value - before[name]
		}
		require.EqualValues(t, calls, rise)
		for name := range before {
			if slices.Contains(listed, name) {
				require.Contains(t, now, name, "an endpoint keeps its name")
			}
		}
		status := s.byEndpoint(telemetry.GaugeEndpointStatus)
		require.Len(t, status, 4*(maxNamed+1))
		require.EqualValues(t, size-maxNamed, status["_OTHER serving"])
		require.EqualValues(t, size, sum(status))
		require.EqualValues(t, size, sum(s.gauge(telemetry.GaugeEndpoints)))
		before = now
	}
	runtime.KeepAlive(p)
}

func TestEndpointsCallsDoNotFallWhenAPoolIsReplaced(t *testing.T) {
	s := newSDK(t).withoutLogs()
	l := s.listener()
	old, next := watched(l, balanced(balancer.NewPool(endpoints("a")))), watched(l, balanced(balancer.NewPool(endpoints("a"))))
	run(t, old, 10)
	assert.Equal(t, map[string]int64{"a": 10}, s.byEndpoint(telemetry.GaugeEndpointCalls))
	runtime.KeepAlive(old)
	runtime.GC()
	run(t, next, 1)
	assert.Equal(t, map[string]int64{"a": 11}, s.byEndpoint(telemetry.GaugeEndpointCalls))
	assert.EqualValues(t, 1, sum(s.gauge(telemetry.GaugeEndpoints)), "the old pool is gone")
	runtime.KeepAlive(next)
}

func TestSharedPoolCountsOnceThoughReadersCollectAtOnce(t *testing.T) {
	first, second := newSDK(t).withoutLogs(), newSDK(t)
	first.reader, second.reader = sdkmetric.NewManualReader(), sdkmetric.NewManualReader()
	first.opts.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(first.reader), sdkmetric.WithReader(second.reader))
	l, pool := first.listener(), balancer.NewPool(endpoints("a", "b"))
	var group sync.WaitGroup
	pipelines := map[*sdk]*pipeline.Pipeline[int]{first: watched(l, balanced(pool)), second: watched(l, balanced(pool))}
	for s, p := range pipelines {
		group.Go(func() {
			for range 100 {
				_, _ = p.Execute(t.Context(), succeed)
				s.metric(telemetry.GaugeEndpointCalls)
			}
		})
	}
	group.Wait()
	for s := range pipelines {
		assert.EqualValues(t, 200, sum(s.gauge(telemetry.GaugeEndpointCalls)))
		assert.EqualValues(t, 2, sum(s.gauge(telemetry.GaugeEndpointStatus)))
	}
	runtime.KeepAlive(pipelines)
}

func TestEndpointsNameLosesItsCredentials(t *testing.T) {
	s := newSDK(t).withoutLogs()
	p := s.pipeline(balanced(balancer.NewPool(endpoints("https://u:one@db.test/v1", "https://u:two@db.test/v1"))))
	run(t, p, 20)
	assert.Equal(t, map[string]int64{"https://db.test/v1": 20}, s.byEndpoint(telemetry.GaugeEndpointCalls))
	assert.EqualValues(t, 2, s.byEndpoint(telemetry.GaugeEndpointStatus)["https://db.test/v1 serving"])
	runtime.KeepAlive(p)
}

func BenchmarkCollectEndpoints(b *testing.B) {
	for _, size := range []int{maxNamed, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := newSDK(b)
			p := s.pipeline(balanced(balancer.NewPool(endpoints(hosts(0, size)...))))
			for b.Loop() {
				s.metric(telemetry.GaugeEndpointCalls)
			}
			runtime.KeepAlive(p)
		})
	}
}
