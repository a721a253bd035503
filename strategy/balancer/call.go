package balancer

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer/internal/health"
)

// call sends the attempt to one endpoint, and tells the pool how it went.
func (s *strategy[T]) call(ctx pipeline.Context, next pipeline.Next[T], c *choice, began time.Duration) (_ outcome.Outcome[T], refused bool) {
	var held loop.Held[T]
	p, e := s.Pool, c.endpoint
	c.Endpoint, c.HasLeft, c.Chooser, c.status = e.name, e.hasLeft, c, e.status.Load()
	e.waiting.Add(1)
	e.answers.Begin()
	defer func() {
		e.waiting.Add(-1)
		c.ended.Store(true)
		if t := c.status.tier; t != nil && t.unheard.Load() > 0 {
			t.unheard.Store(0)
		}
		held.Discard(next)
	}()
	if c.isProbe && c.status.tier != nil {
		// A probe that always lost to its hedge could never show that its endpoint is back.
		defer ctx.Postpone(p.answers.Patience(c.route, c.status.tier.number))()
	}
	p.announce(ctx, p.listen(c, began), s.OnStateChange)
	inner := ctx.WithChoice(&c.Choice)
	refused = held.Try(inner, next)

	var r report
	r.Now = p.now()
	r.Took = r.Now - began
	if !refused {
		e.tally.addCall(r.Now)
	}
	s.judge(inner, held.Outcome, &r)
	if r.Result == health.Succeeded && c.untimed.Load() {
		r.Result = health.Declined
	}
	if wrote := !ctx.Repeatable(); !refused && wrote != p.writes[c.route].Load() {
		p.writes[c.route].Store(wrote)
	}
	lease := pipeline.LeaseOf(ctx, held.Outcome)
	r.lives = lease != nil && r.Result == health.Succeeded
	changes := p.record(c, &r)
	if r.hint > 0 && ctx.TiedEndpoint() == "" {
		t := p.table.Load()
		paused := p.executions.Shared(ctx).pause(e, r.Now+min(r.hint, t.opts.MaxRest))
		if wait := t.waitBesides(e, paused, r.Now); wait < r.hint {
			ctx.ReplaceHint(wait)
		}
	}
	p.announce(ctx, changes, s.OnStateChange)
	if r.lives {
		s.follow(ctx, lease, c, r.Now)
	}
	return held.Take(), refused
}

// judge fills in what an outcome says of its endpoint.
func (s *strategy[T]) judge(ctx pipeline.Context, out outcome.Outcome[T], r *report) {
	kind := pipeline.KindOf(ctx, out)
	r.Busy = kind == outcome.KindOverloaded || kind == outcome.KindTimedOut || kind == outcome.KindCanceled
	switch {
	case kind == outcome.KindRejected:
		return
	case kind == outcome.KindCanceled:
		r.Result = health.Canceled
		return
	case out.Err != nil && ctx.Err() != nil:
		r.Result, r.err = health.OutOfTime, out.Err
		return
	}
	failed := kind.IsFault()
	if s.ShouldHandle != nil && !errors.Is(out.Err, outcome.ErrUnknown) { // As in a breaker, its kind decides.
		failed = s.ShouldHandle(predicate.Arguments[T]{Context: ctx, Outcome: out, Attempt: ctx.Attempt()})
	}
	r.err = pipeline.ErrorOf(ctx, out)
	switch {
	case failed:
		r.Result = health.Failed
	case r.err == nil:
		r.Result = health.Succeeded
		return
	case errors.Is(r.err, outcome.ErrRejected):
		return // Its hint is not the endpoint's.
	case kind != outcome.KindCallerFault:
		r.Result = health.Declined
	}
	r.hint, _ = outcome.RetryAfter(r.err)
}

// follow counts a result that lives on as its endpoint's load, and tells the pool how it ends.
func (s *strategy[T]) follow(ctx pipeline.Context, lease *pipeline.Lease, c *choice, began time.Duration) {
	c.endpoint.open.Add(1)
	c.endpoint.streams.Begin()
	lease.OnEnd(func(end pipeline.Ending) {
		c.endpoint.open.Add(-1)
		now := s.Pool.now()
		r := report{Call: health.Call{Result: resultOf(end.Err), Took: now - began, Now: now}, isStream: true, err: end.Err}
		if changes := s.Pool.record(c, &r); len(changes) > 0 {
			defer containPanic(ctx)
			s.Pool.announce(ctx, changes, s.OnStateChange)
		}
	})
}

// containPanic reports the panic of a hook or a listener. A stream may end with no caller there to take it.
func containPanic(ctx pipeline.Context) {
	if p := pipeline.CatchPanic(ctx, recover()); p != nil {
		defer func() { _ = recover() }()
		p.Raise(ctx)
	}
}

// resultOf says what the end of a stream means. ShouldHandle is not asked, since it has judged the result already.
func resultOf(err error) health.Result {
	var idle *outcome.TimeoutError
	switch kind := outcome.KindOf(err); {
	case err == nil:
		return health.Succeeded
	case kind == outcome.KindCanceled:
		return health.Canceled
	case errors.Is(err, context.DeadlineExceeded) && !errors.As(err, &idle):
		return health.OutOfTime
	case kind.IsFault():
		return health.Failed
	}
	return health.Declined
}
