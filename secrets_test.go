package holdfast_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/admin"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

// onlooker has all that a reader of the logs and the page can see.
type onlooker struct {
	log     bytes.Buffer
	history admin.History
}

func (o *onlooker) options() pipeline.Options {
	logger := slog.New(slog.NewTextHandler(&o.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return pipeline.Options{Name: "api", Listeners: []telemetry.Listener{&o.history, telemetry.NewSlogListener(logger)}}
}

func (o *onlooker) page(t *testing.T, source admin.Source) string {
	t.Helper()
	h, err := admin.NewHandler(admin.Options{History: &o.history}, source)
	require.NoError(t, err)
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
	r.Header.Set("Accept", "application/json")
	h.ServeHTTP(w, r)
	return w.Body.String()
}

func keysOf(s inspect.Snapshot) (keys []string) {
	for _, l := range s.Pipelines[0].Layers {
		for _, state := range l.States {
			keys = append(keys, state.Key)
		}
	}
	return keys
}

type failingBase struct{}

func (failingBase) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, outcome.Mark(errors.New("unwell"), outcome.KindFailed)
}

func TestAURLInAnErrorIsCutToItsOriginOnThePageAndInLogsAndSpans(t *testing.T) {
	var o onlooker
	spans := tracetest.NewSpanRecorder()
	p := pipeline.Must(pipeline.New(o.options(),
		breaker.New(breaker.Options[any]{ConsecutiveFailures: 1, BreakDuration: time.Minute}),
		otelpipeline.NewSpan[any]("call", otelpipeline.Options{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}),
	))
	err := pipeline.Run(t.Context(), p, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://chat.test/hooks/hunter2/send?sig=hunter2", nil)
		require.NoError(t, err)
		_, err = (&http.Client{Transport: failingBase{}}).Do(req) //nolint:bodyclose // It fails.
		return err
	})
	require.ErrorContains(t, err, "/hooks/hunter2", "the caller's own error is whole")
	for _, seen := range []string{o.log.String(), o.page(t, p), spans.Ended()[0].Status().Description} {
		assert.Contains(t, seen, "https://chat.test/…")
		assert.NotContains(t, seen, "hunter2")
	}
}

func TestAKeyFromARequestShowsAsItsFingerprint(t *testing.T) {
	ofRequest := resilienthttp.ServerKey(func(r *http.Request) string { return r.Header.Get("X-Customer") })
	key := func(ctx context.Context) string { return "customer " + ofRequest(ctx) }
	for name, build := range map[string]func() pipeline.Strategy[any]{
		"rate": func() pipeline.Strategy[any] {
			return limiter.New(limiter.Options[any]{Limiter: limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Hour, Key: key, MaxKeys: 9})})
		},
		"concurrency": func() pipeline.Strategy[any] {
			return limiter.New(limiter.Options[any]{Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, Key: key, MaxKeys: 9})})
		},
		"breaker": func() pipeline.Strategy[any] {
			circuits := breaker.NewCircuits(breaker.CircuitsOptions{Key: key, MaxKeys: 9})
			return breaker.New(breaker.Options[any]{ConsecutiveFailures: 1, BreakDuration: time.Minute, Circuits: circuits})
		},
		"standard": func() pipeline.Strategy[any] {
			stack := standard.Defaults[any]()
			stack.Key, stack.Adaptive.MaxLimit, stack.Adaptive.MinLimit, stack.Retry.MaxRetryAttempts = key, 9, 1, 0
			return standard.New(stack)
		},
	} {
		for _, secret := range []string{"hunter2", strings.Repeat("hunter2", 99)} {
			var o onlooker
			p := pipeline.Must(pipeline.New(o.options(), build()))
			shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Pipeline: p})
			require.NoError(t, err)
			var handler http.Handler
			serve := func(path string) {
				r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
				r.Header.Set("X-Customer", secret)
				handler.ServeHTTP(httptest.NewRecorder(), r)
			}
			handler = shed(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/outer" {
					serve("/inner")
				}
				w.WriteHeader(http.StatusInternalServerError)
			}))
			serve("/outer")
			serve("/again")

			assert.Contains(t, keysOf(p.Snapshot()), redact.Fingerprint("customer "+secret), name)
			assert.NotContains(t, o.page(t, p)+o.log.String(), "hunter2", name)
		}
	}
}

func TestOnlyTheKeysFromARequestAreHidden(t *testing.T) {
	var o onlooker
	stack := resilienthttp.StandardDefaults() //nolint:bodyclose // only a type argument
	stack.Retry, stack.Limiter = nil, limiter.NewRate(limiter.RateOptions{Limit: 9, Period: time.Hour, MaxKeys: 9, Key: func(ctx context.Context) string {
		return resilienthttp.RequestOf(ctx).Header.Get("Authorization")
	}})
	p := pipeline.Must(pipeline.New(o.options(), standard.New(stack))) //nolint:bodyclose // only a type argument
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Base: failingBase{}, Pipeline: p})
	require.NoError(t, err)
	for range 2 {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://chat.test/", nil)
		require.NoError(t, err)
		req.Header.Set("Authorization", "hunter2")
		_, err = transport.RoundTrip(req) //nolint:bodyclose // It fails.
		require.Error(t, err)
	}
	assert.Equal(t, []string{"https://chat.test:443", redact.Fingerprint("hunter2")}, keysOf(p.Snapshot()))
}

func TestAFilesHoldOnAKeyFromARequestOutlastsALoad(t *testing.T) {
	var events []string
	r, err := registry.New(pipeline.Options{Listeners: []telemetry.Listener{telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) {
		if e.Name == telemetry.OnHoldStarted || e.Name == telemetry.OnHoldEnded {
			events = append(events, e.Name+" "+e.Key)
		}
	})}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "holdfast.yaml")
	load := func(more string) {
		require.NoError(t, os.WriteFile(path, []byte("version: 1\npipelines:\n  api:\n    - breaker: {circuits: {key: {header: X-Tenant}}}\n"+more), 0o600))
		require.NoError(t, r.LoadFile(t.Context(), path))
	}
	load("")
	p, err := registry.Get(r, "api", registry.Handling[any]{Header: func(context.Context, string) string { return "acme" }})
	require.NoError(t, err)
	call := func() error { return pipeline.Run(t.Context(), p, func(context.Context) error { return nil }) }
	require.NoError(t, call())

	hold := "holds:\n  - {action: hold_open, pipeline: api, key: acme, note: ana, until: " + time.Now().Add(time.Hour).UTC().Format(time.RFC3339) + "}\n"
	load(hold)
	load(hold + "# edited\n")
	require.ErrorIs(t, call(), outcome.ErrRejected)
	load("")
	require.NoError(t, call())
	shown := redact.Fingerprint("acme")
	assert.Equal(t, []string{"OnHoldStarted " + shown, "OnHoldEnded " + shown}, events)
}
