package resilienthttp_test

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

func mwWrap(t *testing.T, l limiter.Limiter, h http.HandlerFunc, listeners ...telemetry.Listener) http.Handler {
	t.Helper()
	shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Name: "api", Limiter: l, Listeners: listeners})
	require.NoError(t, err)
	return shed(h)
}

func mwGet(ctx context.Context, h http.Handler) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	return w
}

func mwGauge(g telemetry.Gauger, name string) int64 {
	for _, gauge := range g.Gauges() {
		if gauge.Name == name {
			return gauge.Value
		}
	}
	return -1
}

func mwNothing(http.ResponseWriter, *http.Request) {}

func mwHold(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

type mwLimiterFunc func() (limiter.Permit, error)

func (f mwLimiterFunc) Acquire(pipeline.Context) (limiter.Permit, error) { return f() }

func TestMiddlewareWithAFixedLimitServesThatManyAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Limiter: limiter.NewConcurrency(limiter.ConcurrencyDefaults())})
		require.NoError(t, err)
		for range 1000 {
			go func() { assert.Equal(t, http.StatusOK, mwGet(t.Context(), shed(http.HandlerFunc(mwHold))).Code) }()
		}
		synctest.Wait()
		w := mwGet(t.Context(), shed(http.HandlerFunc(mwNothing)))
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
		assert.Equal(t, "1", w.Header().Get("Retry-After"))
	})
}

func TestMiddlewareNamesInvalidFields(t *testing.T) {
	for field, opts := range map[string]resilienthttp.ServerOptions{
		"Limiter is nil": {Limiter: (*limiter.Rate)(nil)},
		"Limiter.Limit":  {Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{})},
		"Listeners":      {Listeners: []telemetry.Listener{nil}},
	} {
		_, err := resilienthttp.NewMiddleware(opts)
		require.ErrorContains(t, err, field)
		assert.ErrorContains(t, opts.Validate(), field)
	}
}

func TestMiddlewareRoundsRetryAfterUp(t *testing.T) {
	for period, want := range map[time.Duration]string{
		time.Millisecond: "1", time.Second: "1", 1001 * time.Millisecond: "2", time.Minute: "60",
	} {
		synctest.Test(t, func(t *testing.T) {
			h := mwWrap(t, limiter.NewRate(limiter.RateOptions{Limit: 1, Period: period}), mwNothing)
			assert.Equal(t, http.StatusOK, mwGet(t.Context(), h).Code)
			w := mwGet(t.Context(), h)
			assert.Equal(t, http.StatusTooManyRequests, w.Code)
			assert.Equal(t, want, w.Header().Get("Retry-After"), period)
		})
	}
}

func TestMiddlewareKeepsALimitersErrorFromTheClient(t *testing.T) {
	failure := errors.New("store unreachable")
	for want, err := range map[string]error{"1": failure, "9223372037": outcome.WithRetryAfter(failure, math.MaxInt64)} {
		broken := mwLimiterFunc(func() (limiter.Permit, error) { return limiter.Permit{}, err })
		w := mwGet(t.Context(), mwWrap(t, broken, mwNothing))
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
		assert.Equal(t, want, w.Header().Get("Retry-After"))
		assert.Equal(t, "Service Unavailable\n", w.Body.String())
	}
}

func TestMiddlewareReportsRefusalsAndGauges(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	listener, err := otelpipeline.NewListener(otelpipeline.Options{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	require.NoError(t, err)
	var refusals []telemetry.Source
	record := telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) {
		if e.Name == limiter.OnRateLimiterRejected {
			refusals = append(refusals, e.Source)
		}
	})
	var (
		h    http.Handler
		data metricdata.ResourceMetrics
	)
	h = mwWrap(t, limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1}), func(_ http.ResponseWriter, r *http.Request) {
		mwGet(r.Context(), h)
		runtime.GC() // listeners hold gauges weakly
		assert.NoError(t, reader.Collect(r.Context(), &data))
	}, listener, record)
	mwGet(t.Context(), h)

	assert.Equal(t, []telemetry.Source{{Pipeline: "api", Strategy: "limiter"}}, refusals)
	got := map[string]int64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		switch d := m.Data.(type) {
		case metricdata.Sum[int64]:
			got[m.Name] = d.DataPoints[0].Value
		case metricdata.Gauge[int64]:
			got[m.Name] = d.DataPoints[0].Value
		}
	}
	assert.Subset(t, got, map[string]int64{"resilience.strategy.events": 1, telemetry.GaugeLimit: 1, telemetry.GaugeInFlight: 1})
}

func TestMiddlewareReturnsThePermitOnPanic(t *testing.T) {
	for _, value := range []any{"boom", http.ErrAbortHandler} {
		l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1})
		h := mwWrap(t, l, func(http.ResponseWriter, *http.Request) { panic(value) })
		assert.PanicsWithValue(t, value, func() { mwGet(t.Context(), h) })
		assert.Zero(t, mwGauge(l, telemetry.GaugeInFlight))
	}
}

func TestMiddlewareHandsOnTheRequestOutsideAnyExecution(t *testing.T) {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
	mwWrap(t, nil, func(gotW http.ResponseWriter, gotR *http.Request) {
		assert.Same(t, w, gotW.(interface{ Unwrap() http.ResponseWriter }).Unwrap())
		assert.Same(t, r, gotR)
		assert.False(t, pipeline.From(gotR.Context()).Listening())
		assert.False(t, pipeline.SetRepeatable(gotR.Context(), false))
		assert.Empty(t, resilienthttp.ServerKey(func(*http.Request) string { return "tenant" })(gotR.Context()))
		gotW.WriteHeader(http.StatusTeapot)
	}, telemetry.ListenerFunc(func(context.Context, telemetry.Event) {})).ServeHTTP(w, r)
	assert.Equal(t, http.StatusTeapot, w.Code)
}

func TestMiddlewareLetsAHandlerFlushAndHijack(t *testing.T) {
	server := httptest.NewServer(mwWrap(t, nil, func(w http.ResponseWriter, _ *http.Request) {
		control := http.NewResponseController(w)
		w.Header().Set("Content-Length", "3")
		assert.NoError(t, control.Flush())
		if conn, _, err := control.Hijack(); assert.NoError(t, err) {
			_, err = io.WriteString(conn, "raw")
			assert.NoError(t, errors.Join(err, conn.Close()))
		}
	}))
	defer server.Close()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	require.NoError(t, err)
	resp, err := server.Client().Do(req)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, "raw", string(body))
}

func TestMiddlewareDropsAClientThatLeavesWhileQueued(t *testing.T) {
	l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1})
	permit, err := l.Acquire(pipeline.From(t.Context()))
	require.NoError(t, err)
	server := httptest.NewServer(mwWrap(t, l, func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") },
		telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) { assert.NotEqual(t, limiter.OnRateLimiterRejected, e.Name) })))
	defer server.Close()
	defer permit.Release(outcome.KindRejected)
	queued := func(n int64) func() bool { return func() bool { return mwGauge(l, telemetry.GaugeQueued) == n } }

	ctx, leave := context.WithCancel(t.Context())
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	require.NoError(t, err)
	go func() {
		defer leave()
		assert.Eventually(t, queued(1), time.Minute, time.Millisecond)
	}()
	_, err = server.Client().Do(req) //nolint:bodyclose // There is no response.
	require.ErrorIs(t, err, context.Canceled)
	assert.Eventually(t, queued(0), time.Minute, time.Millisecond)
}

func TestMiddlewareAnswersWhenADeadlineEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := mwWrap(t, limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1}), mwHold)
		go mwGet(t.Context(), h)
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, http.StatusServiceUnavailable, mwGet(ctx, h).Code)
	})
}

func TestMiddlewareCountsAPassedDeadlineAsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var results []limiter.Result
		h := mwWrap(t, mwLimiterFunc(func() (limiter.Permit, error) {
			return limiter.NewPermit(func(r limiter.Result) { results = append(results, r) }), nil
		}), mwHold)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, http.StatusOK, mwGet(ctx, h).Code, "the handler's answer stands")
		assert.Equal(t, http.StatusServiceUnavailable, mwGet(ctx, h).Code, "a done context takes no permit")
		assert.Equal(t, []limiter.Result{outcome.KindTimedOut}, results)
	})
}

func TestMiddlewareAdaptsToRequestsSlowerThanMaxLatency(t *testing.T) {
	for name, c := range map[string]struct {
		takes        time.Duration
		leaves, cuts bool
	}{
		"prompt":                {takes: time.Millisecond},
		"prompt, clients leave": {takes: time.Millisecond, leaves: true},
		"slow":                  {takes: 2 * time.Second, cuts: true},
		"slow, clients leave":   {takes: 2 * time.Second, leaves: true, cuts: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			opts := limiter.AdaptiveDefaults()
			opts.MaxLatency = time.Second
			l := limiter.NewAdaptive(opts)
			prompt := mwWrap(t, l, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Millisecond) })
			later := mwWrap(t, l, func(http.ResponseWriter, *http.Request) { time.Sleep(c.takes) })
			var wg sync.WaitGroup
			defer wg.Wait()
			for _, h := range []http.Handler{prompt, later} {
				for range 500 {
					ctx, leave := context.WithCancel(t.Context())
					wg.Go(func() {
						defer leave()
						if c.leaves {
							defer time.AfterFunc(1500*time.Millisecond, leave).Stop()
						}
						mwGet(ctx, h)
					})
					time.Sleep(10 * time.Millisecond)
				}
			}
			assert.Equal(t, c.cuts, mwGauge(l, telemetry.GaugeLimit) < int64(opts.MaxLimit), name)
		})
	}
}
