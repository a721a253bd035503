package main

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

// answering starts a server that gives these statuses in turn.
func answering(t *testing.T, statuses ...int) *httptest.Server {
	t.Helper()
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "0")
		w.Header().Set("Location", "/next")
		w.WriteHeader(statuses[requests.Add(1)-1])
	}))
	t.Cleanup(server.Close)
	return server
}

// resendCounts makes one request under a parent span. It gives the count of each span in
// the order of their starts, or nil for a span that has none.
func resendCounts(t *testing.T, server *httptest.Server, tracing ...otelhttp.Option) (counts []any) {
	t.Helper()
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	base := server.Client().Transport
	tracing = append(tracing, otelhttp.WithTracerProvider(tracers))
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{
		Base: otelhttp.NewTransport(otelpipeline.CountResends(base), tracing...),
	})
	require.NoError(t, err)

	ctx, parent := tracers.Tracer("test").Start(t.Context(), "parent")
	require.NoError(t, get(ctx, &http.Client{Transport: transport}, server.URL))
	parent.End()

	for _, span := range spans.Started() {
		var count any
		attrs := attribute.NewSet(span.Attributes()...)
		if v, ok := attrs.Value("http.request.resend_count"); ok {
			count = int(v.AsInt64())
		}
		counts = append(counts, count)
	}
	return counts
}

func TestEachSendAfterTheFirstHasItsResendCount(t *testing.T) {
	for name, statuses := range map[string][]int{
		"no resend":                {200},
		"retries":                  {503, 503, 200},
		"redirects":                {302, 307, 200},
		"retries around redirects": {503, 302, 503, 503, 307, 200},
	} {
		want := []any{nil, nil} // for the parent and the first send
		for n := 1; n < len(statuses); n++ {
			want = append(want, n)
		}
		assert.Equal(t, want, resendCounts(t, answering(t, statuses...)), name)
	}
}

func TestRequestWithoutASpanLeavesItsCallersUnmarked(t *testing.T) {
	none := otelhttp.WithFilter(func(*http.Request) bool { return false })
	assert.Equal(t, []any{nil}, resendCounts(t, answering(t, 503, 302, 200), none))
}

func TestResendsGoThroughTheDefaultTransportIfThereIsNoBase(t *testing.T) {
	client := &http.Client{Transport: otelpipeline.CountResends(nil)}
	assert.NoError(t, get(t.Context(), client, answering(t, 302, 200).URL))
}
