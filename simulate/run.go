package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/randomizer"
)

// Run puts the client and a bare call through the world. It stops the test if the
// world is invalid or the client cannot be made. If the test fails for any reason,
// it logs the world's settings. Do not call it inside [synctest.Test].
func Run(t *testing.T, w World, client Client) Report {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("simulated world: %v", w)
		}
	})
	return Report{Result: Measure(t, w, "pipeline", client), Bare: Measure(t, w, "bare call", Bare)}
}

// Measure is [Run] for the client alone, under the given name. Pass the results for
// several clients to [Chart].
func Measure(t *testing.T, w World, name string, client Client) Result {
	t.Helper()
	result, err := measure(t, w, name, client)
	if err != nil {
		t.Fatalf("simulate: %v", err)
	}
	return result
}

func measure(t *testing.T, w World, name string, client Client) (Result, error) {
	if err := w.Validate(); err != nil {
		return Result{}, fmt.Errorf("invalid world %q:\n%w", w.Name, err)
	}
	if client == nil {
		return Result{}, errors.New("the client is nil")
	}
	w = w.clone()
	r := &run{world: &w}
	var err error
	synctest.Test(t, func(*testing.T) { err = r.play(client) })
	if err != nil {
		return Result{}, err
	}
	result := newResult(name, w, r.requests, r.calls)
	result.QuotaUsed = r.servers.quotaUsed()
	if result.Requests == 0 {
		return Result{}, fmt.Errorf("world %q has no request to measure in its Duration of %v", w.Name, w.Duration)
	}
	return result, nil
}

// After overtime times its Duration, a world cancels every request, so that a client with no timeout ends.
const overtime = 10

var errTooManyCalls = errors.New("the client made too many calls: does it retry without a limit or a delay?")

// run is the state of one simulation.
type run struct {
	world   *World
	began   time.Time
	servers servers
	clients []ExecuteFunc
	over    context.Context // done when the run must end
	end     context.CancelCauseFunc

	requests []request
	mu       sync.Mutex
	calls    []call
}

// request records the outcome of one request. Times are from the start of the run.
type request struct {
	began, ended time.Duration
	group        int
	served       bool
	rejected     bool // it ended on a local rejection
	onBadRoute   bool
}

// call records one call that reached the server.
type call struct {
	at        time.Duration
	request   int
	endpoint  string
	overQuota bool
}

func (r *run) now() time.Duration { return time.Since(r.began) }

func (r *run) play(client Client) (err error) {
	w := r.world
	r.began = time.Now()
	r.clients, err = w.newClients(client)
	if err != nil {
		return err
	}
	r.servers = newServers(w, r.now)
	r.over, r.end = context.WithCancelCause(context.Background())
	limit := time.AfterFunc(overtime*w.Duration+10*time.Minute, func() { r.end(nil) })

	groups := make([][2]int, len(w.Callers)) // the range of each group's requests
	for g, c := range w.Callers {
		groups[g][0] = len(r.requests)
		for at := range w.arrivals(g) {
			r.requests = append(r.requests, request{began: at, group: g})
		}
		r.requests = append(r.requests, slices.Repeat([]request{{began: w.Duration, ended: w.Duration, group: g}}, c.Items)...)
		groups[g][1] = len(r.requests)
	}
	var wg sync.WaitGroup
	for g, c := range w.Callers {
		if c.Workers > 0 {
			r.work(&wg, c, groups[g][0])
		} else {
			wg.Go(func() { r.arrive(&wg, c, groups[g][0], groups[g][1]) })
		}
	}
	wg.Wait()

	err = context.Cause(r.over)
	limit.Stop()
	r.end(nil)
	r.servers.stop()
	time.Sleep(check.MaxDuration) // Some libraries return before their goroutines do.
	if errors.Is(err, errTooManyCalls) || errors.Is(err, errUnknownEndpoint) {
		return err
	}
	return nil
}

// newClients returns each copy of the client, with its layers one inside the other.
func (w *World) newClients(client Client) ([]ExecuteFunc, error) {
	clients := make([]ExecuteFunc, max(w.Clients, 1))
	for i := range clients {
		listeners := new(answerListeners)
		for layer := range max(w.Layers, 1) {
			random := randomizer.Seeded(w.rand(drawJitter, i, layer).Uint64())
			outer, err := client(Setup{AttemptTimeout: w.AttemptTimeout, Randomizer: random, Pool: w.newPool(), listeners: listeners})
			if err == nil && outer == nil {
				err = errors.New("it returned a nil ExecuteFunc")
			}
			if err != nil {
				return nil, fmt.Errorf("making the client: %w", err)
			}
			inner := clients[i]
			clients[i] = outer
			if inner != nil {
				clients[i] = func(ctx context.Context, op func(context.Context) error) error {
					return outer(ctx, func(ctx context.Context) error { return inner(ctx, op) })
				}
			}
		}
		clients[i] = listeners.attach(clients[i])
	}
	return clients, nil
}

// arrive starts the requests from first up to last, each at its time.
func (r *run) arrive(wg *sync.WaitGroup, c Callers, first, last int) {
	for id := first; id < last && r.over.Err() == nil; id++ {
		time.Sleep(r.requests[id].began - r.now())
		client := id
		if !c.Even {
			client = r.world.rand(drawClient, id, 0).IntN(len(r.clients))
		}
		wg.Go(func() { r.serve(c, id, r.clients[client%len(r.clients)]) })
	}
}

// work starts the workers of a group whose items begin at first.
func (r *run) work(wg *sync.WaitGroup, c Callers, first int) {
	var taken atomic.Int64
	for worker := range c.Workers {
		wg.Go(func() {
			for r.now() < overtime*r.world.Duration && r.over.Err() == nil {
				item := int(taken.Add(1)) - 1
				if item >= c.Items {
					return
				}
				r.serve(c, first+item, r.clients[worker%len(r.clients)])
			}
		})
	}
}

func (r *run) serve(c Callers, id int, client ExecuteFunc) {
	ctx, cancel := context.WithCancel(r.over)
	defer cancel()
	ctx = r.world.withEstimate(c.label(ctx), id)
	if c.CancelAfter > 0 {
		defer time.AfterFunc(c.CancelAfter, cancel).Stop()
	}
	if c.Deadline > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, c.Deadline)
		defer stop()
	}
	req := &r.requests[id]
	req.began = r.now()
	for i, f := range r.world.Faults {
		req.onBadRoute = req.onBadRoute || f.Route && f.lasts(req.began) && r.world.onRoute(i, id)
	}
	var calls atomic.Int64
	err := client(ctx, func(ctx context.Context) error { return r.call(ctx, id, int(calls.Add(1))) })
	req.ended = r.now()
	left := min(cmp.Or(c.Deadline, never), cmp.Or(c.CancelAfter, never))
	req.served, req.rejected = err == nil && req.ended-req.began <= left, errors.Is(err, outcome.ErrRejected)
}

// call makes call number n of a request.
func (r *run) call(ctx context.Context, id, n int) error {
	now, endpoint := r.now(), r.world.endpointOf(ctx, id, n)
	server := r.servers[endpoint]
	if server == nil {
		r.end(fmt.Errorf("%w: %q", errUnknownEndpoint, endpoint))
		return ErrFailed
	}
	c := call{at: now, request: id, endpoint: endpoint}
	if server.quota == nil {
		r.record(c)
		return r.answer(ctx, c, n)
	}
	answer := server.quota.admit(now, id)
	c.overQuota = answer.RetryAfter > 0
	r.record(c)
	err := outcome.WithRetryAfter(ErrOverloaded, answer.RetryAfter)
	if !c.overQuota {
		err = r.answer(ctx, c, n)
		server.quota.settle(r.now(), c, err == nil)
	}
	if ctx.Err() == nil {
		tellListeners(ctx, answer)
	}
	return err
}

func (r *run) record(c call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, c)
	if len(r.calls) > min(1000*len(r.requests), maxCalls) {
		r.end(errTooManyCalls)
	}
}

// answer runs c, which is call number n of its request, on the server. The result depends only on the request, n
// and the time, so every client meets the same faults.
func (r *run) answer(ctx context.Context, c call, n int) error {
	dice := r.world.rand(drawCall, c.request, n)
	work := r.world.Server.Latency.draw(dice)
	var result error
	for i, f := range r.world.Faults {
		hit := dice.Float64() < cmp.Or(f.Share, 1)
		if f.Route {
			hit = r.world.onRoute(i, c.request)
		}
		if !hit || !f.lasts(c.at) || !f.concerns(c.endpoint) {
			continue
		}
		switch f.Kind {
		case Fail:
			result = ErrFailed
		case FailAtOnce:
			return ErrFailed
		case Refuse:
			return ErrOverloaded
		case Hang:
			return r.await(ctx, nil, nil)
		case Slow:
			work *= f.Factor
		}
	}
	done := r.servers[c.endpoint].submit(work)
	if done == nil {
		return ErrOverloaded
	}
	if r.world.Server.IgnoresContext {
		return cmp.Or(r.await(r.over, done, nil), ctx.Err(), result)
	}
	return r.await(ctx, done, result)
}

// await returns result once done is closed, unless ctx or the run ends first.
func (r *run) await(ctx context.Context, done <-chan struct{}, result error) error {
	select {
	case <-done:
		return result
	case <-ctx.Done():
		return ctx.Err()
	case <-r.over.Done():
		return r.over.Err()
	}
}
