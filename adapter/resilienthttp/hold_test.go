//nolint:bodyclose // It takes type arguments for responses, and some bodies are left open on purpose.
package resilienthttp_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
)

type (
	next   = pipeline.Next[*http.Response]
	result = outcome.Outcome[*http.Response]
)

func limitOf(n int) *limiter.Concurrency {
	return limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: n})
}

func limited(l limiter.Limiter) strategy {
	return limiter.New(limiter.Options[*http.Response]{Limiter: l})
}

func inUse(l *limiter.Concurrency) int { return int(mwGauge(l, telemetry.GaugeInFlight)) }

func holdingOptions(base http.RoundTripper, strategies ...strategy) options {
	return options{Base: base, Pipeline: pipelineOf(strategies...), HoldPermits: true}
}

func holding(t *testing.T, base http.RoundTripper, strategies ...strategy) *resilienthttp.Transport {
	return newTransport(t, holdingOptions(base, strategies...))
}

// rewriting returns a strategy whose result is what f makes of the response.
func rewriting(f func(*http.Response) *http.Response) strategy {
	return pipeline.StrategyFunc[*http.Response](func(ctx pipeline.Context, next next) result {
		out := next.Call(ctx)
		if out.Err == nil {
			out.Value = f(out.Value)
		}
		return out
	})
}

// hideBody leaves the transport's body out of reach of Close.
func hideBody(resp *http.Response) *http.Response {
	resp.Body = io.NopCloser(io.LimitReader(resp.Body, 1))
	return resp
}

// assertHeldUntilClosed checks that a response has l's only permit in use, and then gives it back.
func assertHeldUntilClosed(t *testing.T, l *limiter.Concurrency, rt http.RoundTripper, req *http.Request) {
	t.Helper()
	body := openBody(t, rt, req)
	assert.Equal(t, 1, inUse(l))
	require.NoError(t, body.Close())
	assert.Zero(t, inUse(l))
}

func TestALimitBoundsOpenStreams(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		s, stack := loopback(t, http2, stallAfter("a")), standard.Defaults[*http.Response]()
		stack.Limiter = limitOf(2)
		unheld := newTransport(t, options{Base: s.base, Standard: &stack})
		for range 3 {
			openBody(t, unheld, get(t, s.url))
		}

		transport := newTransport(t, options{Base: s.base, Standard: &stack, HoldPermits: true})
		openBody(t, transport, get(t, s.url))
		for range 20 {
			body := openBody(t, transport, post(t, s.url))
			_, err := transport.RoundTrip(get(t, s.url))
			require.ErrorIs(t, err, outcome.ErrRejected)
			require.NoError(t, body.Close())
		}
	})
}

func TestEveryEndOfABodyGivesItsPermitBack(t *testing.T) {
	readAll := func(body io.Reader, _ context.CancelFunc) { _, _ = io.ReadAll(body) }
	for name, c := range map[string]struct {
		body func() io.ReadCloser
		end  func(io.Reader, context.CancelFunc)
	}{
		"EOF":     {func() io.ReadCloser { return tracked("a") }, readAll},
		"error":   {func() io.ReadCloser { return io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)) }, readAll},
		"stall":   {func() io.ReadCloser { return newDeafBody() }, readAll},
		"context": {func() io.ReadCloser { return newDeafBody() }, func(_ io.Reader, cancel context.CancelFunc) { cancel(); synctest.Wait() }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, stack := limitOf(1), standard.Defaults[*http.Response]()
				stack.Limiter = l
				transport := newTransport(t, options{Base: baseWith(http.StatusOK, c.body()), Standard: &stack, IdleTimeout: time.Second, HoldPermits: true})
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				body := openBody(t, transport, post(t, "http://a.test").WithContext(ctx))
				time.Sleep(time.Hour)
				assert.Equal(t, 1, inUse(l))
				c.end(body, cancel)
				assert.Zero(t, inUse(l))
				require.NoError(t, body.Close())
				assert.Zero(t, inUse(l))
			})
		})
	}
}

func TestABodilessResponseHoldsNothing(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		s, l := loopback(t, http2, func(_ int, w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/none" {
				w.WriteHeader(http.StatusNoContent)
			} else if r.Method == http.MethodHead {
				_, _ = io.WriteString(w, "text")
			}
		}), limitOf(1)
		for _, req := range []*http.Request{get(t, s.url), post(t, s.url), get(t, s.url+"/none"), request(t, http.MethodHead, s.url, nil)} {
			openBody(t, holding(t, s.base, limited(l)), req)
			assert.Zero(t, inUse(l), "%s %s", req.Method, req.URL)
		}
	})
}

func TestPermitsAreHeldInEveryArrangement(t *testing.T) {
	copying := rewriting(func(resp *http.Response) *http.Response { return hideBody(new(*resp)) })
	rebuilding := rewriting(func(resp *http.Response) *http.Response {
		return hideBody(&http.Response{StatusCode: resp.StatusCode, Body: resp.Body})
	})
	hedging := hedge.New(hedge.Options[*http.Response]{MaxHedgedAttempts: 1, Delay: time.Hour, Unbudgeted: true, ShouldHandle: resilienthttp.Transient})
	for name, arrange := range map[string]func(l strategy) []strategy{
		"inside a retry":         func(l strategy) []strategy { return []strategy{eagerRetry(), l} },
		"outside a retry":        func(l strategy) []strategy { return []strategy{l, eagerRetry()} },
		"inside a hedge":         func(l strategy) []strategy { return []strategy{hedging, l} },
		"outside a hedge":        func(l strategy) []strategy { return []strategy{l, hedging} },
		"nested":                 func(l strategy) []strategy { return []strategy{eagerRetry(), pipelineOf(l).AsStrategy()} },
		"inside a hidden body":   func(l strategy) []strategy { return []strategy{eagerRetry(), rewriting(hideBody), l} },
		"outside a hidden body":  func(l strategy) []strategy { return []strategy{eagerRetry(), l, rewriting(hideBody)} },
		"outside a copy":         func(l strategy) []strategy { return []strategy{eagerRetry(), l, copying} },
		"inside a new response":  func(l strategy) []strategy { return []strategy{rebuilding, eagerRetry(), l} },
		"around a dropped value": func(l strategy) []strategy { return []strategy{l, dropsFirst()} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, l := inMemory(t, failing(1)), limitOf(1)
				transport := holding(t, s.base, arrange(limited(l))...)
				assertHeldUntilClosed(t, l, transport, get(t, s.url))
				assert.EqualValues(t, 2, s.requests.Load())

				_, err := io.ReadAll(openBody(t, transport, get(t, s.url)))
				require.NoError(t, err)
				assert.Zero(t, inUse(l))
			})
		})
	}
}

// dropsFirst calls twice, and forgets to discard the first response.
func dropsFirst() strategy {
	return pipeline.StrategyFunc[*http.Response](func(ctx pipeline.Context, next next) result {
		next.Call(ctx)
		return next.Call(ctx)
	})
}

func TestNoPermitIsLostWithAResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, l := inMemory(t, stallAfter("a")), limitOf(2)
		assertHeldUntilClosed(t, l, holding(t, s.base, dropsFirst(), limited(l)), get(t, s.url))

		panics := rewriting(func(*http.Response) *http.Response { panic("boom") })
		assert.PanicsWithValue(t, "boom", func() { _, _ = fetch(holding(t, s.base, panics, limited(l)), get(t, s.url)) })
		assert.Zero(t, inUse(l))

		empties := rewriting(func(resp *http.Response) *http.Response { resp.Body = nil; return resp })
		openBody(t, holding(t, s.base, empties, limited(l)), get(t, s.url))
		assert.Zero(t, inUse(l))
	})
}

func TestAHedgesLoserGivesItsPermitBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, l := inMemory(t, stallAfter("a")), limitOf(3)
		hedging := hedge.New(hedge.Options[*http.Response]{MaxHedgedAttempts: 2, Unbudgeted: true})
		for range 20 {
			assertHeldUntilClosed(t, l, holding(t, s.base, hedging, limited(l)), get(t, s.url))
		}
	})
}

func TestAFallbacksResponseHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, l, shared := inMemory(t, failing(2)), limitOf(1), &http.Response{StatusCode: http.StatusOK, Body: tracked("stale")}
		replaces := fallback.New(fallback.Options[*http.Response]{
			ShouldHandle: resilienthttp.Transient, Action: func(arguments) (*http.Response, error) { return shared, nil },
		})
		for _, transport := range []http.RoundTripper{holding(t, s.base, replaces, limited(l)), holding(t, s.base, limited(l), replaces)} {
			assert.Same(t, shared.Body, openBody(t, transport, get(t, s.url)))
			assert.Zero(t, inUse(l))
		}
		assertHeldUntilClosed(t, l, holding(t, s.base, replaces, limited(l)), get(t, s.url))
	})
}

func TestTheOnlyAnswerToAPostBlocksNoLaterAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, l := inMemory(t, failing(1)), limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1})
		insists := pipeline.StrategyFunc[*http.Response](func(ctx pipeline.Context, next next) result {
			next.Discard(next.Call(ctx))
			return next.Call(ctx)
		})
		assert.Equal(t, "busy", mustFetch(t, holding(t, s.base, insists, limited(l)), post(t, s.url)))
		assert.Zero(t, inUse(l))
	})
}

func TestAnotherRequestWithAResponsesContextLeavesItsPermitAlone(t *testing.T) {
	l := limitOf(1)
	first, err := holding(t, baseWith(http.StatusOK, tracked("a")), limited(l)).RoundTrip(get(t, "http://a.test"))
	require.NoError(t, err)
	req := get(t, "http://a.test").WithContext(first.Request.Context())
	mustFetch(t, holding(t, baseWith(http.StatusServiceUnavailable, nil), eagerRetry()), req)
	assert.Equal(t, 1, inUse(l))
	require.NoError(t, first.Body.Close())
	assert.Zero(t, inUse(l))
}

func TestAPipelineFromAFileHoldsPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := registry.New(pipeline.Options{})
		require.NoError(t, err)
		require.NoError(t, r.Load(t.Context(), []byte("version: 1\npipelines: {chat: [retry: {}, concurrency_limiter: {limit: 1, max_queue: 0}]}")))
		p, err := registry.Get(r, "chat", resilienthttp.Handling())
		require.NoError(t, err)
		s := inMemory(t, failing(1))
		transport := newTransport(t, options{Base: s.base, Pipeline: p, HoldPermits: true})
		body := openBody(t, transport, get(t, s.url))
		_, err = transport.RoundTrip(get(t, s.url))
		require.ErrorIs(t, err, outcome.ErrRejected)
		require.NoError(t, body.Close())
		assert.Equal(t, "ok", mustFetch(t, transport, get(t, s.url)))
	})
}

func TestAServiceHoldsPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, l, stack := inMemory(t, failing(1)), limitOf(1), standard.Defaults[*http.Response]()
		stack.Limiter = l
		assertHeldUntilClosed(t, l, newTransport(t, options{
			Base: s.base, Standard: &stack, HoldPermits: true, Services: map[string]service{"chat.test": {URLs: []string{"http://a.test", "http://b.test"}}},
		}), get(t, "http://chat.test"))
	})
}

func TestAClientsRedirectsAndTimeoutGivePermitsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, l := inMemory(t, func(n int, w http.ResponseWriter, r *http.Request) {
			if n < 3 {
				http.Redirect(w, r, "/next", http.StatusFound)
			} else {
				stallAfter("a")(n, w, r)
			}
		}), limitOf(1)
		_, err := (&http.Client{Transport: holding(t, s.base, limited(l)), Timeout: time.Minute}).Do(get(t, s.url))
		require.NoError(t, err)
		assert.Equal(t, 1, inUse(l))
		time.Sleep(time.Minute)
		synctest.Wait()
		assert.Zero(t, inUse(l))
	})
}

func TestAWrappedBodyKeepsItsTrailersAndItsWriter(t *testing.T) {
	s, l := loopback(t, false, func(_ int, w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		w.Header().Set(http.TrailerPrefix+"Status", "done")
	}), limitOf(1)
	var written strings.Builder
	wraps := rewriting(func(resp *http.Response) *http.Response {
		resp.Body = struct {
			io.ReadCloser
			io.Writer
		}{resp.Body, &written}
		return resp
	})
	resp, err := holding(t, s.base, limited(l), wraps).RoundTrip(get(t, s.url))
	require.NoError(t, err)
	_, err = io.WriteString(resp.Body.(io.Writer), "hello")
	require.NoError(t, err)
	require.ErrorIs(t, resp.Body.(interface{ CloseWrite() error }).CloseWrite(), http.ErrNotSupported)
	_, err = io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, "hello", written.String())
	assert.Equal(t, "done", resp.Trailer.Get("Status"))
	assert.Zero(t, inUse(l))
}

func TestCloseReturnsWithThePermitBackWhateverRacesIt(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		s, l := loopback(t, http2, stallAfter("a")), limitOf(1)
		opts := holdingOptions(s.base, limited(l))
		opts.IdleTimeout, opts.AwaitFirstByte = time.Minute, true
		transport := newTransport(t, opts)
		for range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			body := openBody(t, transport, get(t, s.url).WithContext(ctx))
			var others sync.WaitGroup
			others.Go(func() { _, _ = io.ReadAll(body) })
			others.Go(cancel)
			_ = body.Close()
			require.Zero(t, inUse(l))
			others.Wait()
		}
	})
}

// panickingFollower panics when a response feeds it.
type panickingFollower struct{ limiter.QuotaFollower }

func (panickingFollower) Pause(context.Context, time.Duration) { panic("boom") }

func TestABodyIsClosedIfAQuotasLimiterPanics(t *testing.T) {
	body := tracked("slow down")
	base := baseFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}}, Body: body}, nil
	})
	transport := newTransport(t, options{Base: base, Quotas: &resilienthttp.Quotas{Requests: panickingFollower{}}})
	assert.PanicsWithValue(t, "boom", func() { _, _ = fetch(transport, get(t, "http://a.test")) })
	assert.EqualValues(t, 1, body.closes.Load())
}
