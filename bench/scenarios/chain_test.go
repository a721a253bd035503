package scenarios

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/priority"
)

// wire takes a request to a handler as a network would. Only its headers and its
// cancellation arrive, and the client does not wait for a handler that it has left.
type wire struct {
	handler  http.Handler
	handlers *sync.WaitGroup
}

func (w wire) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	answer, done, sent := httptest.NewRecorder(), make(chan struct{}), req.Clone(ctx)
	w.handlers.Go(func() {
		defer close(done)
		w.handler.ServeHTTP(answer, sent)
	})
	select {
	case <-done:
		return answer.Result(), nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

func statusOf(ctx context.Context, client http.RoundTripper) int {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://service.test/", nil)
	resp, err := client.RoundTrip(req)
	if err != nil {
		return http.StatusServiceUnavailable
	}
	_ = resp.Body.Close()
	return resp.StatusCode
}

// runChain sends three times its capacity to the last of three services, after ten seconds
// at half. It counts the requests that begin from five seconds into that.
func runChain(t *testing.T, caller func(context.Context) (context.Context, context.CancelFunc)) (critical, calls, goodput float64) {
	const workers, work, capacity = 20, 40 * ms, 500.0
	const surgeAt, measureFrom, end = 10 * second, 15 * second, 35 * second
	var running sync.WaitGroup
	var entered, reached, served, criticalEntered, criticalServed atomic.Int64
	began, ours := time.Now(), func(*http.Request) bool { return true }

	service := func(h http.HandlerFunc) http.Handler {
		opts := resilienthttp.ServerDefaults()
		opts.Trusted, opts.SendNoRetry = ours, true
		shed, err := resilienthttp.NewMiddleware(opts)
		require.NoError(t, err)
		return shed(h)
	}
	relay := func(next http.Handler) http.Handler {
		client, err := resilienthttp.NewTransport(resilienthttp.Options{Base: wire{next, &running}, Propagate: ours})
		require.NoError(t, err)
		return service(func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(statusOf(r.Context(), client)) })
	}
	pool := make(chan struct{}, workers)
	last := service(func(http.ResponseWriter, *http.Request) {
		pool <- struct{}{}
		time.Sleep(time.Duration(float64(work) * (0.5 + rand.Float64())))
		<-pool
	})
	first := relay(relay(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if time.Since(began) >= measureFrom {
			reached.Add(1)
		}
		last.ServeHTTP(w, r)
	})))

	arrivals := rand.New(rand.NewPCG(1, 1))
	for now := time.Duration(0); now < end; now = time.Since(began) {
		level, rate := priority.Normal, 3*capacity
		if arrivals.IntN(10) == 0 {
			level = priority.Critical
		}
		if now < surgeAt {
			rate = capacity / 2
		}
		running.Go(func() {
			ctx, cancel := caller(priority.With(t.Context(), level))
			defer cancel()
			answer := httptest.NewRecorder()
			first.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
			count := func(all, good *atomic.Int64) {
				if all.Add(1); answer.Code == http.StatusOK && ctx.Err() == nil {
					good.Add(1)
				}
			}
			if now >= measureFrom {
				if count(&entered, &served); level == priority.Critical {
					count(&criticalEntered, &criticalServed)
				}
			}
		})
		time.Sleep(time.Duration(arrivals.ExpFloat64() / rate * float64(second)))
	}
	running.Wait()
	return float64(criticalServed.Load()) / float64(criticalEntered.Load()), float64(reached.Load()) / float64(entered.Load()),
		float64(served.Load()) / (end - measureFrom).Seconds() / capacity
}

func TestCriticalRequestsGetThroughAChainWhoseLastServiceIsOverloaded(t *testing.T) {
	each(t, map[string]func(context.Context) (context.Context, context.CancelFunc){
		"deadline": func(ctx context.Context) (context.Context, context.CancelFunc) {
			return context.WithTimeout(ctx, second)
		},
		"hang up": func(ctx context.Context) (context.Context, context.CancelFunc) {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(second, cancel)
			return ctx, cancel
		},
		"patient": context.WithCancel,
	}, func(t *testing.T, caller func(context.Context) (context.Context, context.CancelFunc)) {
		synctest.Test(t, func(t *testing.T) {
			critical, calls, goodput := runChain(t, caller)
			t.Logf("critical %s, %.2f calls per request, %s of capacity", formatShare(critical), calls, formatShare(goodput))
			assert.GreaterOrEqual(t, critical, 0.999)
			assert.LessOrEqual(t, calls, 1.1)
			assert.GreaterOrEqual(t, goodput, leastGoodput)
		})
	})
}
