package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
)

// Tenant returns the Tenant of the [Callers] who made the request that ctx belongs to.
// Use it as a limiter's Tenant or Key.
func Tenant(ctx context.Context) string {
	if v := visitOf(ctx); v != nil {
		return v.callers.Tenant
	}
	return ""
}

// firstID makes the ids in paths look like those of a real service.
const firstID = 1000

// Path returns the URL path of the request that ctx belongs to, for a [Client] that speaks HTTP. It
// is the Path of its [Route] and then an id, as in /orders/1234. For a request with no route it is "/".
// To let an adapter derive the route from it, first drop the context's with pipeline.WithRoute(ctx, "").
func Path(ctx context.Context) string {
	v := visitOf(ctx)
	if v == nil || v.route.Name == "" {
		return "/"
	}
	return strings.TrimSuffix(v.route.Path, "/") + "/" + strconv.Itoa(firstID+v.id)
}

// Stream returns nil unless the [Route] of the request that ctx belongs to has a Stream. A call on such a
// route returns when its response begins. A [Client] that stays with the response, as a handler or a reader
// of a body does, then calls follow. That returns when the stream ends, or with the error of a
// context that ends first.
//
// The request's latency ends when follow is first called. It is served even if its caller leaves after that, but
// not if the client cuts the stream.
func Stream(ctx context.Context) (follow func(context.Context) error) {
	if v := visitOf(ctx); v != nil && v.route.Stream.Mean > 0 {
		return v.follow
	}
	return nil
}

// visit is a request in progress, and its context.
type visit struct {
	context.Context
	run      *run
	id       int
	callers  *Callers
	route    *Route
	calls    atomic.Int64
	answered atomic.Pointer[time.Duration] // when its stream began, if it has
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit {
	v, _ := ctx.Value(visitKey{}).(*visit)
	return v
}

func (v *visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

// String keeps fmt from printing the fields, which change.
func (v *visit) String() string { return "simulated request " + strconv.Itoa(v.id) }

// serve puts one request through the client, and records how it ended.
func (r *run) serve(id int, client ExecuteFunc) {
	req := &r.requests[id]
	v := &visit{run: r, id: id, callers: &r.world.Callers[req.group], route: r.routes[req.route]}
	ctx, cancel := v.callers.newContext(r.over, v.route.Path)
	defer cancel()
	if v.callers.CancelAfter > 0 {
		defer time.AfterFunc(v.callers.CancelAfter, cancel).Stop()
	}
	v.Context, req.began = ctx, r.now()
	for i, f := range r.world.Faults {
		req.stuck = req.stuck || f.Sticky && f.span().has(req.began) && f.onRoute(v.route.Name) && r.world.sticksTo(i, id)
	}

	err := v.execute(client)
	req.ended = r.now()
	if answered := v.answered.Load(); answered != nil {
		req.ended = *answered
		if ctx.Err() != nil {
			err = nil
		}
	}
	patience := min(cmp.Or(v.callers.Deadline, never), cmp.Or(v.callers.CancelAfter, never))
	req.served, req.rejected = err == nil && req.ended-req.began <= patience, errors.Is(err, outcome.ErrRejected)
}

// newContext returns a context with the route, the priority and the deadline of a request of c.
func (c *Callers) newContext(ctx context.Context, path string) (context.Context, context.CancelFunc) {
	if path != "" {
		ctx = pipeline.WithRoute(ctx, path)
	}
	if c.Priority != priority.Normal {
		ctx = priority.With(ctx, c.Priority)
	}
	if c.Deadline > 0 {
		return context.WithTimeout(ctx, c.Deadline)
	}
	return context.WithCancel(ctx)
}

func (v *visit) execute(client ExecuteFunc) error {
	if v.callers.FanOut <= 1 {
		return client(v, v.call)
	}
	errs := make([]error, v.callers.FanOut)
	var parts sync.WaitGroup
	for i := range errs {
		parts.Go(func() { errs[i] = client(v, v.call) })
	}
	parts.Wait()
	return errors.Join(errs...)
}

// call makes the next call of the request.
func (v *visit) call(ctx context.Context) error {
	r, n := v.run, int(v.calls.Add(1))
	c := call{at: r.now(), request: v.id, endpoint: r.world.endpointOf(ctx, v.id, n)}
	server := r.servers[place{c.endpoint, v.route.pool()}]
	if server == nil {
		r.end(fmt.Errorf("%w: %q", errUnknownEndpoint, c.endpoint))
		return ErrFailed
	}
	if tenant := r.world.Server.Quota.Tenant; server.quota == nil || tenant != "" && tenant != v.callers.Tenant {
		r.record(c)
		return v.answer(ctx, server, c, n)
	}
	answer := server.quota.admit(c.at, v.id)
	c.overQuota = answer.RetryAfter > 0
	r.record(c)
	var err error
	switch {
	case !c.overQuota:
		err = v.answer(ctx, server, c, n)
		server.quota.settle(r.now(), c, err == nil)
	case r.world.Server.Quota.NoRetryAfter:
		answer.RetryAfter, err = 0, v.fail(ctx, ErrOverQuota)
	default:
		err = v.fail(ctx, outcome.WithRetryAfter(ErrOverQuota, answer.RetryAfter))
	}
	if ctx.Err() == nil {
		tellListeners(ctx, answer)
	}
	return err
}

// answer runs c, which is call number n of its request. The result depends only on the request, n
// and the time, so every client meets the same faults.
func (v *visit) answer(ctx context.Context, server *server, c call, n int) error {
	w := v.run.world
	dice := w.rand(drawCall, v.id, n)
	work := cmp.Or(float64(v.run.requests[v.id].work), v.route.Latency.draw(dice))
	var result error
	for i := range w.Faults {
		f := &w.Faults[i]
		hit := dice.Float64() < cmp.Or(f.Share, 1)
		if f.Sticky {
			hit = w.sticksTo(i, v.id)
		}
		if !hit || !f.span().has(c.at) || !f.concerns(c.endpoint, v.route.Name) {
			continue
		}
		switch f.Kind {
		case Fail:
			result = ErrFailed
		case FailAtOnce:
			return v.fail(ctx, ErrFailed)
		case Refuse:
			return v.fail(ctx, ErrOverloaded)
		case Hang:
			return await[struct{}](ctx, v.run, nil, nil)
		case Slow:
			work *= f.Factor
		}
	}
	done := server.submit(work)
	if done == nil {
		return v.fail(ctx, ErrOverloaded)
	}
	if w.Server.IgnoresContext {
		return cmp.Or(await(context.Background(), v.run, done, nil), ctx.Err(), result)
	}
	return await(ctx, v.run, done, result)
}

// fail ends a call that does no work.
func (v *visit) fail(ctx context.Context, err error) error {
	return await(ctx, v.run, time.After(v.route.failureTime()), err)
}

func (v *visit) follow(ctx context.Context) error {
	now := v.run.now()
	v.answered.CompareAndSwap(nil, &now)
	length := time.Duration(min(v.route.Stream.draw(v.run.world.rand(drawStream, v.id, 0)), float64(check.MaxDuration)))
	return await(ctx, v.run, time.After(*v.answered.Load()+length-now), nil)
}

// await returns result once done is ready, unless ctx or the run ends first.
func await[T any](ctx context.Context, r *run, done <-chan T, result error) error {
	select {
	case <-done:
		return result
	case <-ctx.Done():
		return ctx.Err()
	case <-r.over.Done():
		return r.over.Err()
	}
}
