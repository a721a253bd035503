package speed

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	gcl "github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func holdfastAdaptive(opts limiter.AdaptiveOptions) pipeline.Strategy[int] {
	return limiter.New(limiter.Options[int]{Limiter: limiter.NewAdaptive(opts)})
}

// failsafePermits uses the limiter alone, which is quicker than through an executor.
func failsafePermits() library {
	l := adaptivelimiter.NewWithDefaults[int]()
	return library{"failsafe", func(ctx context.Context, op operation) (int, error) {
		permit, ok := l.TryAcquirePermit()
		if !ok {
			return 0, adaptivelimiter.ErrExceeded
		}
		defer permit.Record()
		return op(ctx)
	}}
}

func concurrencyLimits(b *testing.B) library {
	l, err := gcl.NewDefaultLimiterWithDefaults("", strategy.NewSimpleStrategy(1), limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance)
	require.NoError(b, err)
	return library{"concurrency-limits", func(ctx context.Context, op operation) (int, error) {
		listener, ok := l.Acquire(ctx)
		if !ok {
			return 0, limiter.ErrAtCapacity
		}
		defer listener.OnSuccess()
		return op(ctx)
	}}
}

func named(name string, l library) library { return library{name, l.run} }

// BenchmarkAdmission is a call through an adaptive limit that has room.
func BenchmarkAdmission(b *testing.B) {
	tenants := limiter.AdaptiveDefaults()
	tenants.Tenant = func(context.Context) string { return "a" }
	compare(b, succeeds, holdfast(holdfastAdaptive(limiter.AdaptiveDefaults())), named("holdfast-tenants", holdfast(holdfastAdaptive(tenants))),
		failsafePermits(), concurrencyLimits(b))
}

// full fills l with calls that last as long as the benchmark, and returns a library that
// succeeds when l refuses.
func full(b *testing.B, l library) library {
	admitted := make(chan bool)
	for more := true; more; more = <-admitted {
		go func() {
			if _, err := l.run(b.Context(), func(ctx context.Context) (int, error) {
				admitted <- true
				<-ctx.Done()
				return answer, nil
			}); err != nil {
				admitted <- false
			}
		}()
	}
	return library{l.name, func(ctx context.Context, op operation) (int, error) {
		if _, err := l.run(ctx, op); err == nil {
			return 0, nil
		}
		return answer, nil
	}}
}

// BenchmarkRefusal is a call to an adaptive limit that has no room, even in its queue.
func BenchmarkRefusal(b *testing.B) {
	opts := limiter.AdaptiveDefaults()
	opts.MaxLimit, opts.MaxQueue = 20, 0
	logs := []telemetry.Listener{telemetry.NewSlogListener(slog.New(slog.NewJSONHandler(io.Discard, nil)))}
	logged := library{"holdfast-logs", pipeline.Must(pipeline.New(pipeline.Options{Listeners: logs}, holdfastAdaptive(opts))).Execute}
	compare(b, succeeds, full(b, holdfast(holdfastAdaptive(opts))), full(b, logged), full(b, failsafePermits()), full(b, concurrencyLimits(b)))
}

// BenchmarkRefusalAfterAWait is a call that joins the queue and is refused when its timer
// fires. So many wait at once that the processors are never idle, so the time is all work.
func BenchmarkRefusalAfterAWait(b *testing.B) {
	opts := limiter.AdaptiveDefaults()
	opts.MaxLimit, opts.MaxWait = 20, 100*time.Microsecond
	l := full(b, holdfast(holdfastAdaptive(opts)))
	b.Run("mode=parallel/lib="+l.name, func(b *testing.B) {
		b.SetParallelism(500)
		l.parallel(b, succeeds)
	})
}

// BenchmarkMiddleware is a request to a handler that does nothing, with no network.
func BenchmarkMiddleware(b *testing.B) {
	through := func(name string, opts resilienthttp.ServerOptions) library {
		shed, err := resilienthttp.NewMiddleware(opts)
		require.NoError(b, err)
		h := shed(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/", nil)
		return library{name, func(ctx context.Context, op operation) (int, error) {
			h.ServeHTTP(w, r)
			return op(ctx)
		}}
	}
	fixed := resilienthttp.ServerOptions{Limiter: limiter.NewConcurrency(limiter.ConcurrencyDefaults())}
	compare(b, succeeds, through("holdfast", resilienthttp.ServerDefaults()), through("holdfast-fixed", fixed))
}
