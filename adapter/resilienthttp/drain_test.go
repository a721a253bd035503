package resilienthttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

func handlerBase(h http.HandlerFunc) baseFunc {
	return func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		h(w, r)
		resp := w.Result()
		resp.Request = r
		return resp, nil
	}
}

func TestDrainEndsTheWaitForRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sends atomic.Int32
		rt := newTransport(t, options{Base: counted(handlerBase(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "20")
			w.WriteHeader(http.StatusServiceUnavailable)
		}), &sends)})
		ctx, drain := pipeline.WithDrain(t.Context())
		time.AfterFunc(time.Second, drain)
		began := time.Now()
		_, err := fetch(rt, get(t, "http://api/").WithContext(ctx))
		require.ErrorIs(t, err, outcome.ErrDrained)
		require.ErrorAs(t, err, new(*resilienthttp.StatusError))
		assert.Equal(t, time.Second, time.Since(began))

		body := tracked("order")
		_, err = fetch(rt, request(t, http.MethodPost, "http://api/", body).WithContext(ctx))
		require.ErrorIs(t, err, outcome.ErrDrained)
		require.NotErrorIs(t, err, outcome.ErrUnknown)
		assert.EqualValues(t, 1, sends.Load())
	})
}

func TestARequestInFlightAtADrainGetsItsAnswerAndItsRedirect(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		ctx, drain := pipeline.WithDrain(t.Context())
		var sends atomic.Int32
		client := &http.Client{Transport: newTransport(t, options{Base: counted(handlerBase(func(w http.ResponseWriter, r *http.Request) {
			drain()
			if r.Method == http.MethodPost {
				http.Redirect(w, r, "/receipt", http.StatusSeeOther)
				return
			}
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "receipt")
		}), &sends)})}
		resp, err := client.Do(request(t, http.MethodPost, "http://api/orders", strings.NewReader("order")).WithContext(ctx))
		require.NoError(t, err)
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, "receipt", string(body))
		assert.Equal(t, status, resp.StatusCode)
		assert.EqualValues(t, 2, sends.Load())
	}
}

func TestADrainingServerFinishesItsHandlersAndSendsTheRestElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 9})})
		require.NoError(t, err)
		backend := newTransport(t, options{Base: handlerBase(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "stock") })})
		handler := shed(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Minute)
			_, _ = io.WriteString(w, mustFetch(t, backend, get(t, "http://stock/").WithContext(r.Context())))
		}))
		serve := func(ctx context.Context) *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil))
			return w
		}
		ctx, drain := pipeline.WithDrain(t.Context())
		time.AfterFunc(time.Second, drain)
		began, inFlight := time.Now(), make(chan *httptest.ResponseRecorder)
		go func() { inFlight <- serve(ctx) }()
		synctest.Wait()
		for _, refused := range []*httptest.ResponseRecorder{serve(ctx), serve(ctx)} { // The first has queued.
			assert.Equal(t, http.StatusServiceUnavailable, refused.Code)
			assert.Equal(t, "true", refused.Header().Get("X-Should-Retry"))
			assert.Equal(t, "1", refused.Header().Get("Retry-After"))
		}
		assert.Equal(t, time.Second, time.Since(began))
		assert.Equal(t, "stock", (<-inFlight).Body.String())
	})
}
