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
	routes  map[int32]*Route // by the index in a request, with the defaults filled in
	servers servers
	clients []ExecuteFunc
	over    context.Context // done when the run must end
	end     context.CancelCauseFunc
	crew    crew

	requests []request
	mu       sync.Mutex
	calls    []call
}

// request records the outcome of one request. Times are from the start of the run.
type request struct {
	began, ended time.Duration // a stream ends here when its response begins
	work         time.Duration // that of each call if a trace gives it, or else 0
	group, route int32         // indexes in the world; the route is -1 if it has none
	served       bool
	rejected     bool // it ended on a local rejection
	stuck        bool // a Sticky fault hit it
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
	r.routes = make(map[int32]*Route)
	for i := -1; i < len(w.Routes); i++ {
		r.routes[int32(i)] = new(w.routeAt(i))
	}
	r.servers = newServers(w, r.now)
	r.over, r.end = context.WithCancelCause(context.Background())
	limit := time.AfterFunc(overtime*w.Duration+10*time.Minute, func() { r.end(nil) })

	starts := make([]int, len(w.Callers)+1) // where each group's requests begin
	for g := range w.Callers {
		r.requests = w.appendRequests(r.requests, g)
		starts[g+1] = len(r.requests)
	}
	r.calls = make([]call, 0, len(r.requests))
	r.crew.start()
	for g, c := range w.Callers {
		if c.Workers > 0 {
			r.work(c, starts[g])
		} else {
			r.crew.run(func() { r.arrive(c, starts[g], starts[g+1]) })
		}
	}
	r.crew.wait()

	err = context.Cause(r.over)
	limit.Stop()
	r.end(nil)
	for _, s := range r.servers {
		s.stop()
	}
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

// appendRequests adds the requests of a group, in the order in which they begin.
func (w *World) appendRequests(requests []request, group int) []request {
	c := w.Callers[group]
	q := request{group: int32(group), route: int32(w.routeIndex(c.Route))}
	times := w.arrivals(group)
	requests = slices.Grow(requests, len(times)+len(c.Trace))
	for _, a := range c.Trace {
		requests = append(requests, request{began: a.At, work: a.Duration, group: q.group, route: int32(w.routeIndex(cmp.Or(a.Route, c.Route)))})
	}
	for _, q.began = range times {
		requests = append(requests, q)
	}
	q.began, q.ended = w.Duration, w.Duration
	return append(requests, slices.Repeat([]request{q}, c.Items)...)
}

// arrive starts the requests from first up to last, each at its time.
func (r *run) arrive(c Callers, first, last int) {
	for id := first; id < last && r.over.Err() == nil; id++ {
		time.Sleep(r.requests[id].began - r.now())
		client := id
		if !c.Even && len(r.clients) > 1 {
			client = r.world.rand(drawClient, id, 0).IntN(len(r.clients))
		}
		r.crew.run(func() { r.serve(id, r.clients[client%len(r.clients)]) })
	}
}

// work starts the workers of a group whose items begin at first.
func (r *run) work(c Callers, first int) {
	var taken atomic.Int64
	least := r.world.route(c.Route).failureTime()
	for worker := range c.Workers {
		r.crew.run(func() {
			for r.now() < overtime*r.world.Duration && r.over.Err() == nil {
				item := int(taken.Add(1)) - 1
				if item >= c.Items {
					return
				}
				r.serve(first+item, r.clients[worker%len(r.clients)])
				if q := &r.requests[first+item]; !q.served {
					time.Sleep(q.began + least - r.now())
				}
			}
		})
	}
}

func (r *run) record(c call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, c)
	if len(r.calls) > min(maxCallsPerRequest*len(r.requests), maxCalls) {
		r.end(errTooManyCalls)
	}
}

// crew runs each task on a goroutine of its own. It uses idle ones again, which spares growing their stacks.
type crew struct {
	idle  chan func()
	tasks sync.WaitGroup
}

func (c *crew) start() { c.idle = make(chan func()) }

func (c *crew) run(task func()) {
	c.tasks.Add(1)
	select {
	case c.idle <- task:
	default:
		go c.loop(task)
	}
}

func (c *crew) loop(task func()) {
	for ; task != nil; task = <-c.idle {
		func() {
			defer c.tasks.Done() // A test's FailNow ends the goroutine.
			task()
		}()
	}
}

// wait returns when every task has, and ends the goroutines.
func (c *crew) wait() {
	c.tasks.Wait()
	close(c.idle)
}
