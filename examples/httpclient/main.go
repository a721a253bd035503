// Httpclient composes Holdfast's transport with otelhttp in both orders, calls a
// loopback server that fails twice, and prints the spans and the retries.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

// composition builds a transport that is both resilient and traced.
type composition func(opts resilienthttp.Options, tracing ...otelhttp.Option) (http.RoundTripper, error)

// spanPerAttempt puts otelhttp inside, where it sees every attempt.
func spanPerAttempt(opts resilienthttp.Options, tracing ...otelhttp.Option) (http.RoundTripper, error) {
	opts.Base = otelhttp.NewTransport(otelpipeline.CountResends(opts.Base), tracing...)
	return resilienthttp.NewTransport(opts)
}

// spanPerRequest puts otelhttp outside, where one span covers the attempts and the waits.
func spanPerRequest(opts resilienthttp.Options, tracing ...otelhttp.Option) (http.RoundTripper, error) {
	transport, err := resilienthttp.NewTransport(opts)
	if err != nil {
		return nil, err
	}
	return otelhttp.NewTransport(transport, tracing...), nil
}

func main() {
	for _, c := range []struct {
		name    string
		compose composition
	}{{"span per attempt", spanPerAttempt}, {"span per request", spanPerRequest}} {
		seen, err := observe(context.Background(), c.compose)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %d retries\n", c.name, seen.retries())
		for _, span := range seen.spans {
			attrs := attribute.NewSet(span.Attributes()...)
			if status, ok := attrs.Value("http.response.status_code"); ok {
				fmt.Println(" ", span.Name(), status.AsInt64())
			}
		}
	}
}

// observation is what one request left behind.
type observation struct {
	spans        []sdktrace.ReadOnlySpan // in the order in which they ended
	metrics      metricdata.ResourceMetrics
	traceparents []string // as the server got them
}

// observe makes one request under a parent span. It keeps the telemetry in
// memory, where a service would give the providers exporters.
func observe(ctx context.Context, compose composition) (seen observation, err error) {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen.traceparents = append(seen.traceparents, r.Header.Get("Traceparent"))
		if len(seen.traceparents) <= 2 {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "hello")
	}))
	defer server.Close()

	spans, metrics := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))
	defer func() { err = errors.Join(err, tracers.Shutdown(ctx), meters.Shutdown(ctx)) }()

	listener, err := otelpipeline.NewListener(otelpipeline.Options{MeterProvider: meters})
	if err != nil {
		return observation{}, err
	}
	transport, err := compose(
		resilienthttp.Options{Name: "greeter", Base: server.Client().Transport, Listeners: []telemetry.Listener{listener}},
		otelhttp.WithTracerProvider(tracers), otelhttp.WithMeterProvider(meters), otelhttp.WithPropagators(propagation.TraceContext{}))
	if err != nil {
		return observation{}, err
	}

	traced, parent := tracers.Tracer("httpclient").Start(ctx, "greet")
	err = get(traced, &http.Client{Transport: transport}, server.URL)
	parent.End()

	mu.Lock()
	defer mu.Unlock()
	seen.spans = spans.Ended()
	err = errors.Join(err, metrics.Collect(ctx, &seen.metrics))
	return seen, err
}

func get(ctx context.Context, client *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func (o observation) retries() uint64 { return o.count("resilience.strategy.retry.delay") }

// count gives the number of measurements in the named histogram.
func (o observation) count(name string) (n uint64) {
	for _, scope := range o.metrics.ScopeMetrics {
		for _, m := range scope.Metrics {
			if h, ok := m.Data.(metricdata.Histogram[float64]); ok && m.Name == name {
				for _, point := range h.DataPoints {
					n += point.Count
				}
			}
		}
	}
	return n
}
