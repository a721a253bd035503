package realtime

import (
	"cmp"
	"context"
	"flag"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/strategy/standard"
)

var enabled = flag.Bool("realtime", false, "run the tests, which take five minutes and need a quiet machine")

const (
	ms     = time.Millisecond
	second = time.Second
)

func TestSlowerAfterAHang(t *testing.T) {
	get, began := start(t, 500*ms, func(r *http.Request, at time.Duration) {
		switch {
		case at < 10*second:
			time.Sleep(60 * ms)
		case at < 12*second:
			<-r.Context().Done()
		default:
			time.Sleep(300 * ms)
		}
	})
	requests, served := arrive(began, 22*second, 42*second, func(time.Duration) float64 { return 100 }, func() bool { return get(t.Context()) })
	t.Logf("served %d of %d requests", len(served), requests)
	assert.GreaterOrEqual(t, float64(len(served)), 0.99*float64(requests))
}

func TestBatch(t *testing.T) {
	const workers, items = 32, 20_000
	get, _ := start(t, 500*ms, func(_ *http.Request, at time.Duration) {
		if at > 2*second {
			time.Sleep(2600*ms - at)
		}
		time.Sleep(20 * ms)
	})
	var (
		taken, failed atomic.Int64
		wg            sync.WaitGroup
	)
	for range workers {
		wg.Go(func() {
			for taken.Add(1) <= items {
				if !get(t.Context()) {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	t.Logf("%d of %d items failed", failed.Load(), items)
	assert.LessOrEqual(t, failed.Load(), int64(workers))
}

func TestSurgeWithCallersWhoCancel(t *testing.T) {
	const workers, latency, capacity = 20, 80 * ms, 250
	busy := make(chan struct{}, workers)
	get, began := start(t, 0, func(*http.Request, time.Duration) {
		busy <- struct{}{}
		time.Sleep(latency)
		<-busy
	})
	rate := func(at time.Duration) float64 {
		if at < 10*second {
			return capacity / 2
		}
		return capacity * 2
	}
	_, served := arrive(began, 25*second, 50*second, rate, func() bool {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		defer time.AfterFunc(second, cancel).Stop()
		return get(ctx)
	})
	require.NotEmpty(t, served)
	kept, median := float64(len(served))/25/capacity, served[len(served)/2]
	t.Logf("%.1f%% of capacity, with a median of %v", 100*kept, median.Round(ms))
	assert.GreaterOrEqual(t, kept, 0.9)
	assert.LessOrEqual(t, median, 4*latency)
}

// start runs a server whose handler is work, which is told the time since began. Get
// makes one request through the standard stack, and reports whether it was served.
func start(t *testing.T, attemptTimeout time.Duration, work func(*http.Request, time.Duration)) (get func(context.Context) bool, began time.Time) {
	t.Helper()
	skipUnlessEnabled(t)
	began = time.Now()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { work(r, time.Since(began)) }))
	t.Cleanup(server.Close)

	stack := standard.Defaults[*http.Response]() //nolint:bodyclose // only a type argument
	stack.AttemptTimeout = cmp.Or(attemptTimeout, stack.AttemptTimeout)
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Base: &http.Transport{MaxIdleConnsPerHost: 100}, Standard: &stack})
	require.NoError(t, err)
	client := &http.Client{Transport: transport}
	t.Cleanup(client.CloseIdleConnections)
	return func(ctx context.Context) bool {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		if err != nil {
			t.Error(err)
			return false
		}
		return isServed(client, req)
	}, began
}

func skipUnlessEnabled(t *testing.T) {
	t.Helper()
	if !*enabled {
		t.Skip("needs a quiet machine: run make realtime")
	}
}

func isServed(client *http.Client, req *http.Request) bool {
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.Body.Close() == nil && err == nil && resp.StatusCode == http.StatusOK
}

// arrive makes requests at random times until to. Of those that begin at from or later,
// it returns the number, and the sorted latencies of the ones that were served.
func arrive(began time.Time, from, to time.Duration, rate func(time.Duration) float64, request func() bool) (requests int, served []time.Duration) {
	var (
		mu   sync.Mutex
		wg   sync.WaitGroup
		dice = rand.New(rand.NewPCG(1, 1))
	)
	for at := time.Duration(0); at < to; at += time.Duration(dice.ExpFloat64() / rate(at) * float64(second)) {
		time.Sleep(at - time.Since(began))
		measured, due := at >= from, began.Add(at)
		if measured {
			requests++
		}
		wg.Go(func() {
			if request() && measured {
				mu.Lock()
				defer mu.Unlock()
				served = append(served, time.Since(due))
			}
		})
	}
	wg.Wait()
	slices.Sort(served)
	return requests, served
}
