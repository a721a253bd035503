package resilienthttp_test

import (
	"context"
	"io"
	"maps"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/strategy/balancer"
)

func replicas(hosts ...string) (opts balancer.PoolOptions) {
	for _, host := range hosts {
		opts.Endpoints = append(opts.Endpoints, balancer.Endpoint{Name: "http://" + host})
	}
	return opts
}

// fleet is a transport to a pool whose servers all run one handler. It counts their requests by method and host.
type fleet struct {
	*resilienthttp.Transport
	gap  time.Duration // between the sends of during
	mu   sync.Mutex
	seen map[string]int
}

func newFleet(t *testing.T, pool *balancer.Pool, idle time.Duration, handle http.HandlerFunc) *fleet {
	f := &fleet{seen: map[string]int{}, gap: 50 * time.Millisecond}
	base := inMemory(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.seen[r.Method+" "+r.Host]++
		f.mu.Unlock()
		handle(w, r)
	}).base
	f.Transport = newTransport(t, options{Base: base, IdleTimeout: idle, Services: map[string]service{"users.test": {Pool: pool}}})
	return f
}

// during calls send every 50 milliseconds for d, and returns what the servers saw.
func (f *fleet) during(d time.Duration, send func()) map[string]int {
	var wg sync.WaitGroup
	for range d / f.gap {
		wg.Go(send)
		time.Sleep(f.gap)
	}
	wg.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	defer clear(f.seen)
	return maps.Clone(f.seen)
}

func beginStream(w http.ResponseWriter) {
	_, _ = io.WriteString(w, "first")
	_ = http.NewResponseController(w).Flush()
}

func TestAnEndpointThatStartsStreamsAndDoesNotFinishThemIsEjected(t *testing.T) {
	stall := func(r *http.Request) { <-r.Context().Done() }
	abort := func(*http.Request) {
		time.Sleep(100 * time.Millisecond)
		panic(http.ErrAbortHandler)
	}
	three := func() *balancer.Pool { return balancer.NewPool(replicas("bad", "b", "c")) }
	two := func() *balancer.Pool { return inOrder("http://bad", "http://b") }
	for name, c := range map[string]struct {
		pool         func() *balancer.Pool
		trouble      func(*http.Request)
		idle, cancel time.Duration
		deadline     time.Duration
	}{
		"a replica breaks them":                  {pool: three, trouble: abort},
		"a provider breaks them":                 {pool: two, trouble: abort},
		"a replica stalls past the idle timeout": {pool: three, trouble: stall, idle: 2 * time.Second},
		"a replica stalls until callers cancel":  {pool: three, trouble: stall, cancel: 3 * time.Second},
		"a provider stalls past their deadlines": {pool: two, trouble: stall, deadline: 3 * time.Second},
	} {
		if testing.Short() && c.idle == 0 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool, mended := c.pool(), time.Now().Add(90*time.Second)
				f := newFleet(t, pool, c.idle, func(w http.ResponseWriter, r *http.Request) {
					if r.Host != "bad" {
						time.Sleep(50 * time.Millisecond)
					}
					beginStream(w)
					if r.Host == "bad" && time.Now().Before(mended) {
						c.trouble(r)
					}
					time.Sleep(500 * time.Millisecond)
				})
				stream := func() {
					ctx, cancel := context.WithTimeout(t.Context(), max(c.deadline, 3*time.Second+c.cancel+c.idle))
					defer cancel()
					if c.cancel > 0 {
						defer time.AfterFunc(c.cancel, cancel).Stop()
					}
					_, _ = fetch(f, get(t, "http://users.test/events").WithContext(ctx))
				}
				f.during(20*time.Second, stream)
				assert.Less(t, f.during(time.Minute, stream)["GET bad"], 6, "only probes")
				assert.Equal(t, balancer.Ejected, pool.Endpoints()[0].State)

				f.during(time.Minute, stream)
				assert.Greater(t, f.during(10*time.Second, stream)["GET bad"], 40, "it is back")
			})
		})
	}
}

func TestANewReplicaGetsMostNewStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := balancer.NewPool(replicas("a", "b"))
		f := newFleet(t, pool, 0, func(w http.ResponseWriter, r *http.Request) {
			beginStream(w)
			<-r.Context().Done()
		})
		open := func() {
			resp, err := f.RoundTrip(get(t, "http://users.test/watch"))
			if assert.NoError(t, err) {
				t.Cleanup(func() { _ = resp.Body.Close() })
			}
		}
		f.during(20*time.Second, open)
		assert.InDelta(t, 200, pool.Endpoints()[0].InFlight, 20)
		require.NoError(t, pool.Configure(replicas("a", "b", "c")))
		assert.Greater(t, f.during(10*time.Second, open)["GET c"], 110)
	})
}

func TestAnAddedReplicaStartsSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := balancer.NewPool(replicas("a"))
		f := newFleet(t, pool, 0, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(200 * time.Millisecond)
			_, _ = io.WriteString(w, "ann")
		})
		read := func() { _, _ = fetch(f, get(t, "http://users.test/users/1")) }
		f.during(time.Second, read)
		require.NoError(t, pool.Configure(replicas("a", "b")))
		assert.Less(t, f.during(3*time.Second, read)["GET b"], 22, "of 60")
		f.during(7*time.Second, read)
		assert.InDelta(t, 200, f.during(20*time.Second, read)["GET b"], 50)
	})
}

func TestAWriteIsAProbeOnlyWhereThereAreNoReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, mended := balancer.NewPool(replicas("bad", "good")), time.Now().Add(4*time.Minute)
		f := newFleet(t, pool, 0, func(w http.ResponseWriter, r *http.Request) {
			if r.Host == "bad" && time.Now().Before(mended) {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		if testing.Short() {
			f.gap = 250 * time.Millisecond
		}
		write := func() { _, _ = fetch(f, post(t, "http://users.test/orders")) }
		mix := func() {
			keyed := post(t, "http://users.test/payments")
			keyed.Header.Set("Idempotency-Key", "1")
			_, _ = fetch(f, keyed)
			write()
			_, _ = fetch(f, get(t, "http://users.test/orders"))
		}
		f.during(5*time.Second, mix)
		require.Equal(t, balancer.Ejected, pool.Endpoints()[0].State)
		seen := f.during(3*time.Minute, mix)
		assert.Zero(t, seen["POST bad"])
		assert.GreaterOrEqual(t, seen["GET bad"], 5)

		f.during(2*time.Minute, write)
		assert.Equal(t, balancer.Serving, pool.Endpoints()[0].State)
	})
}
