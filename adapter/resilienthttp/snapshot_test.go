package resilienthttp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestTheDefaultTransportCanBeHeldOpenByItsRealKey(t *testing.T) {
	s, other := loopback(t, false, failing(0)), loopback(t, false, failing(0))
	transport := over(t, s.base)
	mustFetch(t, transport, get(t, s.url))
	shown := transport.Snapshot().Pipelines[0]
	assert.Empty(t, shown.Warnings)

	var unknown *inspect.UnknownKeyError
	require.ErrorAs(t, shown.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: strings.TrimPrefix(s.url, "http://")}), &unknown)
	assert.Equal(t, []string{s.url}, unknown.Near)

	require.NoError(t, shown.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: s.url}))
	_, err := fetch(transport, get(t, s.url))
	require.ErrorIs(t, err, outcome.ErrRejected)
	assert.EqualValues(t, 1, s.requests.Load())
	mustFetch(t, transport, get(t, other.url))

	require.NoError(t, transport.Snapshot().Pipelines[0].Apply(t.Context(), inspect.Command{Action: inspect.Release, Key: s.url}))
	mustFetch(t, transport, get(t, s.url))
}

func TestRetriesOffReachesTheTransportThroughItsOwnersPipeline(t *testing.T) {
	s := loopback(t, false, failing(9))
	own := pipelineOf(eagerRetry()) //nolint:bodyclose // only a type argument
	transport := newTransport(t, options{Base: s.base, Pipeline: own, HoldPermits: true})
	require.NoError(t, own.Snapshot().Pipelines[0].Apply(t.Context(), inspect.Command{Action: inspect.RetriesOff}))
	assert.Equal(t, "busy", mustFetch(t, transport, get(t, s.url)))
	assert.EqualValues(t, 1, s.requests.Load())

	require.NoError(t, transport.Snapshot().Pipelines[0].Apply(t.Context(), inspect.Command{Action: inspect.RetriesOn}))
	mustFetch(t, transport, get(t, s.url))
	assert.EqualValues(t, 4, s.requests.Load())
}

func TestAServiceHasItsOwnPipelineAndShowsNoSecret(t *testing.T) {
	a, b := loopback(t, false, failing(0)), loopback(t, false, failing(0))
	host := strings.TrimPrefix(a.url, "http://")
	transport := newTransport(t, options{Base: a.base, Services: map[string]resilienthttp.Service{host: {
		URLs: []string{a.url, b.url}, Headers: map[string]http.Header{b.url: {"X-Api-Key": {"secret"}}},
	}}})
	shown := transport.Snapshot().Pipelines
	require.Len(t, shown, 2)
	assert.Equal(t, host, shown[1].Instance)
	assert.Empty(t, shown[1].Warnings)

	require.NoError(t, shown[1].Apply(t.Context(), inspect.Command{Action: inspect.Drain, Key: a.url}))
	for range 10 {
		req := get(t, "http://user:secret@"+host+"/secret?token=secret")
		req.Header.Set("Authorization", "secret")
		mustFetch(t, transport, req)
	}
	assert.Equal(t, []int32{0, 10}, []int32{a.requests.Load(), b.requests.Load()})
	mustFetch(t, transport, get(t, strings.Replace(b.url, "//", "//user:secret@", 1)+"/secret"))

	text, err := json.Marshal(transport.Snapshot())
	require.NoError(t, err)
	assert.Contains(t, string(text), b.url)
	assert.NotContains(t, string(text), "secret")
}

func TestSDKStackHasNoWarnings(t *testing.T) {
	for _, retries := range []int{0, 2} {
		transport := newTransport(t, options{Standard: resilienthttp.SDKStack(retries, time.Minute)}) //nolint:bodyclose // only a type argument
		assert.Empty(t, transport.Snapshot().Pipelines[0].Warnings, "%d retries", retries)
	}
}

func TestServerDefaultsHaveNoWarnings(t *testing.T) {
	for _, opts := range []resilienthttp.ServerOptions{{}, resilienthttp.ServerDefaults()} {
		m, err := resilienthttp.NewMiddleware(opts)
		require.NoError(t, err)
		shown := m.Snapshot().Pipelines[0]
		assert.Empty(t, shown.Warnings)
		assert.NotEmpty(t, shown.Layers[0].Settings)
	}
}

func TestAServerShowsItsLoadAndShedsNothingInADryRun(t *testing.T) {
	for _, c := range []struct {
		dryRun      bool
		queue       int
		body, event string
	}{
		{false, 0, "Service Unavailable\n", limiter.OnRateLimiterRejected},
		{true, 0, "ok", limiter.OnLimiterWouldReject},
		{true, 1, "ok", limiter.OnLimiterWouldReject},
	} {
		events := new(pipelinetest.Recorder)
		m, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{
			DryRun: c.dryRun, Listeners: []telemetry.Listener{events},
			Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{
				Limit: 1, MaxQueue: c.queue, MaxKeys: 9, Key: resilienthttp.ServerKey(func(r *http.Request) string { return r.Method }),
			}),
		})
		require.NoError(t, err)
		entered, leave := make(chan struct{}), make(chan struct{})
		handler := m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				close(entered)
				<-leave
			}
			fmt.Fprint(w, "ok")
		}))
		s := loopback(t, false, func(_ int, w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(w, r) })
		var wg sync.WaitGroup
		slow := get(t, s.url+"/slow")
		wg.Go(func() { _, _ = fetch(s.base, slow) })
		<-entered
		body, err := fetch(s.base, get(t, s.url))
		layer := m.Snapshot().Pipelines[0].Layers[0]
		close(leave)
		wg.Wait()

		require.NoError(t, err)
		assert.Equal(t, c.body, body)
		assert.Equal(t, []any{c.dryRun, redact.Fingerprint(http.MethodGet), "full"}, []any{layer.DryRun, layer.States[0].Key, layer.States[0].Status})
		require.Len(t, events.Named(c.event), 1)
		assert.Equal(t, redact.Fingerprint(http.MethodGet), events.Named(c.event)[0].Key)
	}
}
