package registry_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

func TestACallInFlightFinishesOnTheOldSettings(t *testing.T) {
	r := newRegistry(t, pipeline.Options{})
	load(t, r, "retry: {delay: 0s, max_retry_attempts: 4}")
	p := get[string](t, r)
	assert.Equal(t, 5, calls(t, p, func(ctx context.Context) (string, error) {
		load(t, r, "retry: {delay: 0s, max_retry_attempts: 1}")
		return fail(ctx)
	}))
	assert.Equal(t, 2, calls(t, p, fail))
}

func TestAnOpenCircuitStaysOpenForTheTimeItHadLeft(t *testing.T) {
	const opens = "consecutive_failures: 1, consecutive_duration: 0s, grace_period: 0s, max_break_duration: 0s, break_duration: %s"
	for _, form := range []string{
		"breaker: {" + opens + "}",
		"breaker: {circuits: {key: tenant}, " + opens + "}",
		"standard: {retry: false, breaker: {" + opens + "}}",
		"standard: {retry: false, key: tenant, breaker: {" + opens + "}}",
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRegistry(t, pipeline.Options{})
			load(t, r, fmt.Sprintf(form, "10s"))
			p := get[string](t, r)
			calls(t, p, fail)
			time.Sleep(6 * time.Second)
			load(t, r, "timeout: {}, "+fmt.Sprintf(form, "1s"))
			time.Sleep(3 * time.Second)
			assert.Zero(t, calls(t, p, succeed), form)
			time.Sleep(time.Second)
			assert.Equal(t, 1, calls(t, p, succeed), form)
		})
	}
}

func TestANewNameStartsAfresh(t *testing.T) {
	r := newRegistry(t, pipeline.Options{})
	load(t, r, "breaker: {name: a, consecutive_failures: 1, break_duration: 1h}")
	p := get[string](t, r)
	calls(t, p, fail)
	require.Zero(t, calls(t, p, succeed))
	load(t, r, "breaker: {name: b}")
	assert.Equal(t, 1, calls(t, p, succeed))
}

func TestPermitsInUseStayCounted(t *testing.T) {
	for _, form := range []string{
		"concurrency_limiter: {limit: %d}", "adaptive_limiter: {max_limit: %d, max_queue: 0}", "standard: {adaptive: {max_limit: %d, max_queue: 0}}",
		"rate_limiter: {limit: %d, period: 24h}",
	} {
		r := newRegistry(t, pipeline.Options{})
		load(t, r, fmt.Sprintf(form, 2))
		p := get[string](t, r)
		_, err := p.Execute(t.Context(), func(ctx context.Context) (string, error) {
			return p.Execute(ctx, func(ctx context.Context) (string, error) {
				load(t, r, fmt.Sprintf(form, 1))
				return p.Execute(ctx, succeed)
			})
		})
		assert.ErrorIs(t, err, outcome.ErrRejected, form)
	}
}

func TestAnAdaptiveLimitsWaitsMeanWhatTheFileSays(t *testing.T) {
	for keys, want := range map[string][]string{
		"overload_wait: 10s":              {"first", "older", "newer"},
		"overload_wait: 1h, max_wait: 3s": {"first", "newer"},
	} {
		for _, form := range []string{"adaptive_limiter: %s", "standard: {adaptive: %s}"} {
			synctest.Test(t, func(t *testing.T) {
				r := newRegistry(t, pipeline.Options{})
				load(t, r, fmt.Sprintf(form, "{max_limit: 1, max_latency: 2s, "+keys+"}"))
				p := get[string](t, r)
				var served []string
				var callers sync.WaitGroup
				call := func(name string, takes time.Duration) {
					callers.Go(func() {
						_, _ = p.Execute(t.Context(), func(context.Context) (string, error) {
							time.Sleep(takes)
							served = append(served, name)
							return "", nil
						})
					})
					synctest.Wait()
				}
				call("first", 5*time.Second)
				call("older", 0)
				time.Sleep(4900 * time.Millisecond)
				call("newer", 0)
				callers.Wait()
				assert.Equal(t, want, served, "%s with %s", form, keys)
			})
		}
	}
}

func TestAKeptLimiterTakesTheNewLimit(t *testing.T) {
	r := newRegistry(t, pipeline.Options{})
	load(t, r, "concurrency_limiter: {limit: 1}")
	p := get[string](t, r)
	_, err := p.Execute(t.Context(), func(ctx context.Context) (string, error) {
		load(t, r, "concurrency_limiter: {limit: 2}")
		return p.Execute(ctx, succeed)
	})
	assert.NoError(t, err)
}

func TestSpentBudgetsStaySpent(t *testing.T) {
	for _, strategy := range []string{
		"retry: {delay: 0s, budget: {capacity: 1}}", "standard: {retry: {delay: 0s}, budget: {capacity: 1}}",
		"hedge: {delay: 1h, budget: {capacity: 1}}",
	} {
		var events pipelinetest.Recorder
		r := newRegistry(t, pipeline.Options{Listeners: []telemetry.Listener{&events}})
		load(t, r, strategy)
		p := get[string](t, r)
		assert.Equal(t, 2, calls(t, p, fail), strategy)
		load(t, r, strategy)
		assert.Equal(t, 1, calls(t, p, fail), strategy)
		assert.NotEmpty(t, events.Named(budget.OnBudgetExhausted), strategy)
	}
}

func TestABadFileChangesNothing(t *testing.T) {
	r := newRegistry(t, pipeline.Options{})
	load(t, r, "concurrency_limiter: {limit: 1}")
	p := get[string](t, r)
	require.Error(t, r.Load(t.Context(), append(file("concurrency_limiter: {limit: 9}"), "  q: [timeout: {timeout: 0s}]"...)))
	assert.Equal(t, []string{"line 2: pipelines lacks p, which the program is using: to turn it off, give it the list []"},
		problems(t, r, "version: 1\npipelines: {q: []}"))

	assert.Equal(t, []string{"p"}, r.Names())
	_, err := p.Execute(t.Context(), func(ctx context.Context) (string, error) { return p.Execute(ctx, succeed) })
	assert.ErrorIs(t, err, limiter.ErrAtCapacity)
}

func TestLoadsAreEventsReportedOutsideLocks(t *testing.T) {
	var (
		events pipelinetest.Recorder
		r      *registry.Registry
	)
	repair := telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) {
		if e.Name == registry.OnReloadFailed {
			load(t, r, "")
			get[int](t, r)
		}
	})
	r = newRegistry(t, pipeline.Options{Name: "main", Listeners: []telemetry.Listener{&events, repair}})
	err := r.Load(t.Context(), nil)
	source := telemetry.Source{Pipeline: "main", Strategy: "registry"}
	assert.Equal(t, []telemetry.Event{
		{Name: registry.OnReloadFailed, Class: telemetry.ClassReload, Severity: telemetry.Error, Source: source, Err: err},
		{Name: registry.OnReload, Class: telemetry.ClassReload, Source: source},
	}, events.Events())
}

func TestLoadsAndCallsRunConcurrently(t *testing.T) {
	r := newRegistry(t, pipeline.Options{})
	load(t, r, "retry: {delay: 0s, max_retry_attempts: 1}")
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			for range 50 {
				err := r.Load(t.Context(), file(fmt.Sprintf("retry: {delay: 0s, max_retry_attempts: %d}, concurrency_limiter: {}", 1+i%2*2)))
				if err != nil {
					t.Error(err)
					return
				}
				assert.Contains(t, []int{2, 4}, calls(t, get[string](t, r), fail))
			}
		})
	}
	wg.Wait()
}

func TestGaugesFollowReloadsAndAreNotDoubled(t *testing.T) {
	reader := sdk.NewManualReader()
	listener, err := otelpipeline.NewListener(otelpipeline.Options{MeterProvider: sdk.NewMeterProvider(sdk.WithReader(reader))})
	require.NoError(t, err)
	limits := func() (values []int64) {
		var data metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(t.Context(), &data))
		for _, scope := range data.ScopeMetrics {
			for _, m := range scope.Metrics {
				if m.Name == telemetry.GaugeLimit {
					for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
						name, _ := point.Attributes.Value("pipeline.name")
						assert.Equal(t, "p", name.AsString())
						values = append(values, point.Value)
					}
				}
			}
		}
		return values
	}
	r := newRegistry(t, pipeline.Options{Listeners: []telemetry.Listener{listener}})
	for n := range int64(3) {
		load(t, r, fmt.Sprintf("standard: {adaptive: {max_limit: %d}}", 10+n))
		calls(t, get[string](t, r), succeed)
		assert.Equal(t, []int64{10 + n}, limits())
		runtime.GC()
		assert.Equal(t, []int64{10 + n}, limits())
	}
	load(t, r, "")
	assert.Empty(t, limits())
	runtime.KeepAlive(r)
}

type watcher struct {
	telemetry.Listener
	watches int
}

func (w *watcher) Watch(telemetry.Source, func() ([]telemetry.Gauge, bool)) { w.watches++ }

func TestReloadsLeaveNothingBehind(t *testing.T) {
	w := &watcher{Listener: telemetry.ListenerFunc(func(context.Context, telemetry.Event) {})}
	r := newRegistry(t, pipeline.Options{Listeners: []telemetry.Listener{w}})
	objectsAfter := func(loads int) int {
		for i := range loads {
			load(t, r, fmt.Sprintf("standard: {}, retry: {name: r%d, budget: true}", i))
			calls(t, get[string](t, r), succeed)
		}
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapObjects)
	}
	loads := 500
	if testing.Short() {
		loads = 100
	}
	before := objectsAfter(10)
	assert.Less(t, objectsAfter(loads)-before, 250)
	assert.Equal(t, 2, w.watches, "once for the breaker and once for the limiter")
	runtime.KeepAlive(r)
}
