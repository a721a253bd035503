// Package balancer spreads calls over the endpoints of one dependency, and leaves the bad ones.
//
// A [Pool] has the endpoints and what has been learned of them. Each attempt gets one, which
// the operation reads with [Chosen]. Tiers are used in order. Within a tier, calls follow the
// weights, and avoid an endpoint that is slow, failing or crowded, by the standard of each call's route.
// A retry or a hedge goes to an endpoint that its execution has not tried.
//
// Most programs set the Pool of the standard stack. [New] is the layer for a pipeline of your
// own: put it inside the retry or hedge, and outside what is for one endpoint.
//
// # Judging a call
//
// Each call is compared with the others of its route in its tier. A pool tells 256 routes apart, by a hash, and
// judges those that share one as one route of mixed calls.
//
//   - A failure counts for less on a route that often fails. It counts for nothing if the route fails at several
//     endpoints and succeeds at none, while another route works.
//   - A call whose caller left has failed if it had taken 1.5 times the usual time, or a second if there is none yet.
//   - A success after three times the usual time is late, which counts for less on a route that is often late.
//   - A call that an inner layer refused counts for nothing.
//
// A stream is judged again when it ends, among the streams of its route and without ShouldHandle. One that its reader
// leaves has failed only if it had lasted over a second, and longer than any that lately came to their end.
//
// # Shares
//
// An endpoint that fails or is late far more often than its routes explain keeps as little as a 64th of its share, and
// one in a slow start begins with a tenth. A call moves from the endpoint that it drew to one that has clearly fewer calls
// and streams in flight for its share. It does not move to one that is strained, which an endpoint is for 10 seconds
// after it answers while it loses 15% of its calls to timeouts or overloads.
//
// # Probes
//
// An ejected endpoint is not probed while its tier gets no calls. One that broke its streams returns
// only when it has ended one well, or kept one up for twice as long.
package balancer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
)

const kind = "balancer"

// ErrNoEndpoints is the rejection of a pool that is empty, or of a write whose endpoint is out of use. It
// matches [outcome.ErrRejected].
var ErrNoEndpoints = fmt.Errorf("the pool has no endpoints: %w", outcome.ErrRejected)

// New returns a balancer strategy. [pipeline.New] reports invalid options.
//
// An attempt that an inner layer rejects before the operation starts moves on to another endpoint, up
// to 16 times. A waiter's poll counts as a first attempt. In events, the pool's breaker has the layer's name and ".breaker".
func New[T any](opts Options[T]) pipeline.Strategy[T] {
	s := &strategy[T]{Options: opts}
	if opts.NoBreaker || opts.Validate() != nil {
		return s
	}
	s.ShouldHandle = predicate.Once(s.ShouldHandle) // The pool's breaker shares it.
	name, b := cmp.Or(opts.Name, kind), s.breaker()
	b.Name, b.Circuit = name+".breaker", &opts.Pool.circuit
	inner := pipeline.Described[T](pipeline.Description{Name: name, Kind: kind}, pipeline.StrategyFunc[T](s.balance))
	outer := breaker.New(b)
	s.inOutage = pipeline.Must(pipeline.New(pipeline.Options{}, outer, inner)).AsStrategy()
	s.outageBreaker, _ = outer.(inspect.Inspector)
	return s
}

type strategy[T any] struct {
	Options[T]
	inOutage      pipeline.Strategy[T] // balance behind the pool's breaker, or nil
	outageBreaker inspect.Inspector
}

func (s *strategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	// A pool with every endpoint ejected is one dependency that is down, and a breaker knows
	// how to treat that. At any other time it could only keep calls from a good endpoint.
	if t := s.Pool.table.Load(); t != nil && t.allEjected() && s.inOutage != nil {
		return s.inOutage.Execute(ctx, next)
	}
	return s.balance(ctx, next)
}

// maxMoves bounds the endpoints that one attempt is offered to, since a limit that all of them
// share refuses each time.
const maxMoves = 16

// balance makes one attempt, at the first endpoint whose inner layers admit it.
func (s *strategy[T]) balance(ctx pipeline.Context, next pipeline.Next[T]) (out outcome.Outcome[T]) {
	var (
		x       = s.Pool.executions.Shared(ctx)
		refused []*endpoint
		queue   *choice // the first whose layers would have let the call wait
	)
	for len(refused) < maxMoves {
		if err := loop.NotStarted(ctx, out.Err); err != nil {
			return outcome.Outcome[T]{Err: err}
		}
		before := s.Pool.table.Load()
		now, err := s.Pool.prepare(ctx, s.OnStateChange)
		if err != nil {
			return outcome.Outcome[T]{Err: err}
		}
		c := x.choose(ctx, s.Pool, now, refused)
		if c == nil && s.Pool.table.Load() != before { // A change that has left only drained endpoints is for prepare to mend.
			continue
		}
		if c == nil {
			break
		}
		latest, turnedAway := s.call(ctx, next, c, now)
		out = keepRefusal(ctx, latest, out.Err)
		if !turnedAway || c.isLast || !errors.Is(out.Err, outcome.ErrRejected) || ctx.IsCancellation(out.Err) || ctx.Err() != nil {
			return out
		}
		refused = append(refused, c.endpoint)
		if queue == nil && c.wouldWait.Load() {
			queue = c
		}
	}
	switch {
	case len(refused) == 0:
		out.Err = ErrNoEndpoints
	case queue != nil:
		latest, _ := s.call(ctx, next, &choice{endpoint: queue.endpoint, route: queue.route, isLast: true}, s.Pool.now())
		out = keepRefusal(ctx, latest, out.Err)
	}
	return out
}

// keepRefusal adds to the error of a call that was cut short the refusal before it, which may be nil.
func keepRefusal[T any](ctx pipeline.Context, out outcome.Outcome[T], refusal error) outcome.Outcome[T] {
	if refusal != nil && out.Err != nil && ctx.Err() != nil {
		out.Err = loop.Interrupted(ctx, out.Err, refusal)
	}
	return out
}
