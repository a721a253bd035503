package resilienthttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
)

func TestLastResponseIsReturnedReadable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, failing(100))
		assert.Equal(t, "busy", mustFetch(t, over(t, s.base), get(t, s.url)))
		assert.EqualValues(t, 4, s.requests.Load())
	})
}

func TestStalledAttemptIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(n int, w http.ResponseWriter, r *http.Request) {
			if n == 1 {
				<-r.Context().Done()
			}
			failing(0)(n, w, r)
		})
		assert.Equal(t, "ok", mustFetch(t, over(t, s.base), get(t, s.url)))
		assert.EqualValues(t, 2, s.requests.Load())
	})
}

func TestHeadersThatArriveAsTheAttemptEndsAreRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late := tracked("late")
		base := baseFunc(func(r *http.Request) (*http.Response, error) {
			if pipeline.Attempt(r.Context()) > 0 {
				return &http.Response{StatusCode: http.StatusOK, Body: tracked("ok")}, nil
			}
			<-r.Context().Done()
			return &http.Response{StatusCode: http.StatusOK, Body: late}, nil
		})
		assert.Equal(t, "ok", mustFetch(t, over(t, base), get(t, "http://service.test")))
		assert.EqualValues(t, 1, late.closes.Load())
	})
}

func TestHostThatIsDownLeavesAnotherUnaffected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(_ int, w http.ResponseWriter, r *http.Request) {
			if r.Host == "down.test" {
				w.WriteHeader(http.StatusBadGateway)
			}
		})
		stack := standard.Defaults[*http.Response]() //nolint:bodyclose // only a type argument
		stack.Breaker.GracePeriod = 0
		transport := newTransport(t, options{Base: s.base, Standard: &stack})
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			_, err = fetch(transport, get(t, "http://down.test"))
		}
		require.ErrorIs(t, err, outcome.ErrRejected)
		mustFetch(t, transport, get(t, "http://up.test"))

		body := tracked("order")
		_, err = fetch(transport, request(t, http.MethodGet, "http://DOWN.test:80", body))
		require.ErrorIs(t, err, outcome.ErrRejected)
		assert.EqualValues(t, 1, body.closes.Load())
	})
}

func TestHostKeyIsNormalised(t *testing.T) {
	var key string
	transport := over(t, baseFunc(func(r *http.Request) (*http.Response, error) {
		key = resilienthttp.HostKey(r.Context())
		return &http.Response{StatusCode: http.StatusOK}, nil
	}))
	for url, want := range map[string]string{
		"https://u:p@A.test/x?q": "https://a.test:443", "https://a.test:443": "https://a.test:443",
		"HTTP://a.test:/": "http://a.test:80", "http://[::1]": "http://[::1]:80", "http://[::1]:81": "http://[::1]:81",
	} {
		mustFetch(t, transport, get(t, url))
		assert.Equal(t, want, key)
	}
	assert.Empty(t, resilienthttp.HostKey(t.Context()))
}

func TestRequestIsUnchangedAndTrailersAndRedirectsWork(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		s := loopback(t, http2, func(n int, w http.ResponseWriter, r *http.Request) {
			text, _ := io.ReadAll(r.Body)
			switch n {
			case 1, 3:
				w.WriteHeader(http.StatusBadGateway)
			case 2:
				http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
			default:
				w.Header().Set("Trailer", "Sum")
				_, _ = w.Write(text)
				w.Header().Set("Sum", "42")
			}
		})
		req := request(t, http.MethodPut, s.url, strings.NewReader("file"))
		before := req.Clone(req.Context())
		resp, err := (&http.Client{Transport: over(t, s.base, eagerRetry())}).Do(req)
		require.NoError(t, err)
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())

		assert.Equal(t, "file", string(text))
		assert.Equal(t, http2, resp.ProtoMajor == 2)
		assert.Equal(t, "42", resp.Trailer.Get("Sum"))
		assert.Equal(t, "/moved", resp.Request.URL.Path)
		require.NoError(t, resp.Request.Context().Err())
		before.GetBody, req.GetBody = nil, nil // functions never compare equal
		assert.Equal(t, before, req)
	})
}

func TestClientTimeoutEndsTheRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(_ int, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		client, start := &http.Client{Transport: over(t, s.base), Timeout: time.Second}, time.Now()
		_, err := fetch(baseFunc(client.Do), get(t, s.url))
		assert.True(t, os.IsTimeout(err), err)
		assert.Equal(t, time.Second, time.Since(start))
		assert.EqualValues(t, 1, s.requests.Load())
	})
}

func TestRequestBodyIsClosedWhenNothingIsSent(t *testing.T) {
	transport := over(t, baseFunc(func(*http.Request) (*http.Response, error) { panic("base") }))
	done, cancel := context.WithCancel(t.Context())
	cancel()
	bodies := []*trackedBody{tracked(""), tracked(""), tracked("")}

	_, err := fetch(transport, request(t, http.MethodPut, "http://service.test", bodies[0]).WithContext(done))
	require.ErrorIs(t, err, context.Canceled)
	_, err = fetch(transport, &http.Request{Body: bodies[1]})
	require.ErrorContains(t, err, "URL is nil")
	assert.PanicsWithValue(t, "base", func() { _, _ = fetch(transport, request(t, http.MethodPut, "http://service.test", bodies[2])) })
	for _, b := range bodies {
		assert.EqualValues(t, 1, b.closes.Load())
	}
}

func TestFallbacksResponseIsCompleted(t *testing.T) {
	silent := baseFunc(func(*http.Request) (*http.Response, error) { return nil, nil })
	fallingBackTo := func(resp *http.Response) http.RoundTripper {
		return over(t, silent, fallback.New(fallback.Options[*http.Response]{ //nolint:bodyclose // only a type argument
			Action: func(arguments) (*http.Response, error) { return resp, nil },
		}))
	}
	req, shared := get(t, "http://service.test"), &http.Response{StatusCode: http.StatusNoContent}

	_, err := fetch(over(t, silent), req)
	require.ErrorContains(t, err, "base transport returned neither")
	_, err = fetch(fallingBackTo(nil), req)
	require.ErrorContains(t, err, "pipeline returned neither")
	resp, err := fallingBackTo(shared).RoundTrip(req)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Same(t, req, resp.Request)
	assert.Equal(t, "204 No Content", resp.Status)
	assert.Equal(t, "HTTP/1.1", resp.Proto)
	assert.True(t, resp.ProtoAtLeast(1, 1))
	assert.Equal(t, &http.Response{StatusCode: http.StatusNoContent}, shared)
}

//nolint:bodyclose // the transport closes what its fallbacks return
func TestDiscardedResponseOfAnotherTransportIsClosed(t *testing.T) {
	answering := func(status int, b io.ReadCloser) baseFunc {
		return func(*http.Request) (*http.Response, error) { return &http.Response{StatusCode: status, Body: b}, nil }
	}
	fallingBackTo := func(base baseFunc) strategy {
		return fallback.New(fallback.Options[*http.Response]{
			ShouldHandle: resilienthttp.Transient,
			Action:       func(arguments) (*http.Response, error) { return over(t, base).RoundTrip(post(t, "http://other.test")) },
		})
	}
	first, second := tracked("busy"), tracked("busy")
	transport := over(t, answering(http.StatusBadGateway, first),
		fallingBackTo(answering(http.StatusOK, tracked("ok"))), fallingBackTo(answering(http.StatusBadGateway, second)))
	assert.Equal(t, "ok", mustFetch(t, transport, post(t, "http://service.test")))
	assert.EqualValues(t, 1, first.closes.Load())
	assert.EqualValues(t, 1, second.closes.Load())
}

func TestSpentBudgetReturnsTheLastResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 200
		s := inMemory(t, failing(4*calls))
		stack := standard.Defaults[*http.Response]() //nolint:bodyclose // only a type argument
		stack.Breaker, stack.Retry.Delay = nil, 0
		transport := newTransport(t, options{Base: s.base, Standard: &stack})
		for range calls {
			require.Equal(t, "busy", mustFetch(t, transport, get(t, s.url)))
		}
		assert.Less(t, int(s.requests.Load()), 4*calls)
	})
}

func TestCloseIdleConnectionsReachesTheBase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, failing(0))
		client := &http.Client{Transport: over(t, s.base)}
		for range 2 {
			mustFetch(t, client.Transport, get(t, s.url))
			client.CloseIdleConnections()
		}
		assert.EqualValues(t, 2, s.conns.Load())
	})
}

func TestInvalidOptionsAreNamed(t *testing.T) {
	own := pipeline.Must(pipeline.New(pipeline.Options{}, eagerRetry())) //nolint:bodyclose // only a type argument
	for want, opts := range map[string]options{
		"Base is a nil":           {Base: (*http.Transport)(nil)},
		"MaxRetryAfter is -1s":    {MaxRetryAfter: -time.Second},
		"MaxDrainBytes is -1":     {MaxDrainBytes: -1},
		"DrainTimeout is -1s":     {DrainTimeout: -time.Second},
		"Standard.TotalTimeout":   {Standard: &standard.Options[*http.Response]{TotalTimeout: -1}},
		"Listeners[0] is nil":     {Listeners: []telemetry.Listener{nil}},
		"Pipeline was not made":   {Pipeline: new(pipeline.Pipeline[*http.Response])},
		"Name is set beside":      {Pipeline: own, Name: "users"},
		"Listeners is set beside": {Pipeline: own, Listeners: []telemetry.Listener{nil}},
		"Standard is set beside":  {Pipeline: own, Standard: new(standard.Options[*http.Response])},
	} {
		_, err := resilienthttp.NewTransport(opts)
		assert.ErrorContains(t, err, want)
	}
}

// BenchmarkTransport measures the transport alone, over a base that does nothing.
func BenchmarkTransport(b *testing.B) {
	resp, body := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}}, tracked("")
	transport := over(b, baseFunc(func(*http.Request) (*http.Response, error) {
		resp.Body = body
		return resp, nil
	}))
	req := get(b, "http://service.test").WithContext(context.Background())
	b.ReportAllocs()
	for b.Loop() {
		resp, err := transport.RoundTrip(req)
		if err != nil {
			b.Fatal(err)
		}
		_ = resp.Body.Close()
	}
}

func TestZeroTransportSaysHowToMakeOne(t *testing.T) {
	req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1/", nil)
	_, err := new(resilienthttp.Transport).RoundTrip(req) //nolint:bodyclose // there is no response
	require.ErrorContains(t, err, "not made by NewTransport")
}

func TestValidateFindsANilListener(t *testing.T) {
	require.EqualError(t, resilienthttp.Options{Listeners: []telemetry.Listener{nil}}.Validate(), "Listeners[0] is nil")
}
