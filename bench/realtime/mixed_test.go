package realtime

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
)

// An overload begins after a calm, and is measured from 15 seconds later.
const (
	calm, measuredFrom, end = 10 * second, 25 * second, 45 * second
	patience                = 2 * second
)

func TestSlowAfterQuick(t *testing.T) {
	const slowUntil = 35 * second
	handler := func(_ http.ResponseWriter, r *http.Request) {
		takes, _ := time.ParseDuration(r.URL.RawQuery)
		time.Sleep(takes)
	}
	compare(t, false, func() http.HandlerFunc { return handler }, func(s *service) {
		var quick, slow float64
		together(
			func() {
				quick = s.share(calm, slowUntil, rates(5, 5), func() bool { return s.call("/orders", "5ms", nil, time.Minute) })
			},
			func() {
				time.Sleep(calm)
				slow = s.later(calm).share(0, slowUntil-calm, rates(50, 50), func() bool { return s.call("/orders", "8s", nil, time.Minute) })
			},
		)
		t.Logf("%-10s served %.1f%% of the quick and %.1f%% of the slow", s.with, 100*quick, 100*slow)
		assert.GreaterOrEqual(t, min(quick, slow), 0.99, s.with)
	})
}

func TestCheapBesideOverloaded(t *testing.T) {
	const capacity, surge = 50, 150
	compare(t, false, func() http.HandlerFunc {
		work := pool(10, 200*ms)
		return func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "costly" {
				work(r.Context())
			} else {
				time.Sleep(2 * ms)
			}
		}
	}, func(s *service) {
		var cheap, costly float64
		together(
			func() {
				cheap = s.share(calm, end, rates(10, 10), func() bool { return s.call("/orders", "", nil, patience) })
			},
			func() {
				costly = s.share(measuredFrom, end, rates(capacity/2, surge), func() bool { return s.call("/reports", "costly", nil, patience) })
			},
		)
		kept := costly * surge / capacity
		t.Logf("%-10s served %.1f%% of the cheap, and the costly at %.1f%% of capacity", s.with, 100*cheap, 100*kept)
		assert.GreaterOrEqual(t, cheap, 0.99, s.with)
		if s.with != noLibrary {
			assert.GreaterOrEqual(t, kept, 0.8, s.with)
		}
	})
}

func TestHTTP2UploadsInAnOverload(t *testing.T) {
	const capacity, surge = 40, 120
	upload := make([]byte, 128<<10)
	compare(t, true, func() http.HandlerFunc {
		work := pool(8, 200*ms)
		return func(w http.ResponseWriter, r *http.Request) {
			if n, _ := io.Copy(io.Discard, r.Body); n < int64(len(upload)) {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			work(r.Context())
		}
	}, func(s *service) {
		kept := s.share(measuredFrom, end, rates(capacity/2, surge), func() bool { return s.call("/files", "", upload, patience) }) * surge / capacity
		t.Logf("%-10s served uploads at %.1f%% of capacity", s.with, 100*kept)
		if s.with != noLibrary {
			assert.GreaterOrEqual(t, kept, 0.8, s.with)
		}
	})
}

// pool returns work that waits for a worker for as long as its caller stays.
func pool(workers int, takes time.Duration) func(context.Context) {
	busy := make(chan struct{}, workers)
	return func(ctx context.Context) {
		select {
		case busy <- struct{}{}:
			time.Sleep(takes)
			<-busy
		case <-ctx.Done():
		}
	}
}

// rates returns the requests a second during the calm, and after it.
func rates(before, after float64) func(time.Duration) float64 {
	return func(at time.Duration) float64 {
		if at < calm {
			return before
		}
		return after
	}
}

func together(all ...func()) {
	var wg sync.WaitGroup
	for _, f := range all {
		wg.Go(f)
	}
	wg.Wait()
}

const noLibrary, withTransport, withMiddleware = "no library", "transport", "middleware"

// service is a server on loopback and its client.
type service struct {
	with   string
	ctx    context.Context
	url    string
	client *http.Client
	began  time.Time
	ids    *atomic.Int64
}

// compare runs load on three services at once: with no library, the default transport and the default middleware.
func compare(t *testing.T, http2 bool, newHandler func() http.HandlerFunc, load func(*service)) {
	t.Helper()
	skipUnlessEnabled(t)
	var runs []func()
	for _, with := range []string{noLibrary, withTransport, withMiddleware} {
		server := httptest.NewUnstartedServer(newHandler())
		if with == withMiddleware {
			shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{})
			require.NoError(t, err)
			server.Config.Handler = shed(server.Config.Handler)
		}
		server.EnableHTTP2 = http2
		if http2 {
			server.StartTLS()
		} else {
			server.Start()
		}
		t.Cleanup(server.Close)
		client := &http.Client{Transport: server.Client().Transport}
		if with == withTransport {
			transport, err := resilienthttp.NewTransport(resilienthttp.Options{Base: client.Transport})
			require.NoError(t, err)
			client.Transport = transport
		}
		s := &service{with: with, ctx: t.Context(), url: server.URL, client: client, began: time.Now(), ids: new(atomic.Int64)}
		runs = append(runs, func() { load(s) })
	}
	together(runs...)
}

// later returns s with a clock that starts after d.
func (s service) later(d time.Duration) *service {
	s.began = s.began.Add(d)
	return &s
}

// share returns the part of the requests between from and to that are served.
func (s *service) share(from, to time.Duration, rate func(time.Duration) float64, request func() bool) float64 {
	requests, served := arrive(s.began, from, to, rate, request)
	return float64(len(served)) / float64(requests)
}

// call makes a request with a new id in its path, a POST if it has a body, and reports whether it was served.
func (s *service) call(path, query string, body []byte, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, s.url+path+"/"+strconv.FormatInt(s.ids.Add(1), 10)+"?"+query, bytes.NewReader(body))
	return err == nil && isServed(s.client, req)
}
