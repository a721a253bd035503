package cache

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// call is one call of the operation. Its caller is the flight's leader, and the followers share its result.
type call[T any] struct {
	*lookup[T]
	leader pipeline.Context // the context of the call, before any timeout
	held   loop.Held[T]
	ended  bool // The flight has ended, or has another leader.

	result   result
	failed   failure
	entry    *entry // for a value to store
	replaces bool   // The answer replaces the stored value, or with no entry removes it.
	personal bool   // The outcome says nothing of another caller's call, so a follower must make that.
	refused  bool   // It is personal, since the call never reached the dependency.

	// These tell the caller who started a call in the background how it was aborted.
	panicked         *pipeline.Panic
	exited, canceled bool
}

func (v *lookup[T]) newCall(parent context.Context) *call[T] {
	return &call[T]{lookup: v, leader: v.ctx.WithContext(withNote(parent, &note{store: v.store, id: v.id, flight: v.flight}))}
}

// cleanUp must be deferred, so that after a panic a follower takes over and the result is discarded.
func (c *call[T]) cleanUp() {
	if !c.ended {
		c.store.resign(c.flight)
	}
	c.held.Discard(c.next)
}

// lead makes the call for the flight, and reports false if v must look for its value again.
func (v *lookup[T]) lead() (outcome.Outcome[T], bool) {
	c := v.newCall(v.ctx.Context)
	defer c.cleanUp()
	ctx := c.leader
	if v.SoftTimeout > 0 { // That must not cancel a call, which gets as long as it would in the background.
		v.waitAtMost(min(v.untilDeadline(), v.refreshTimeout()))
	}
	if !v.staleAt.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = ctx.WithTimeout(v.staleAt.Sub(ctx.Clock().Now()), nil)
		defer cancel()
	}
	v.called = true
	c.held.Call(ctx, v.next)
	c.judge(ctx)
	stale := v.standIn(c.failed.err)
	if stale != nil {
		c.withholdFailedValue()
	} else if c.failed.gaveUpAfter > 0 && ctx.Err() != nil && v.ctx.Err() == nil && v.ctx.Repeatable() {
		v.earlier = c.held.Outcome.Err
		return outcome.Outcome[T]{}, false // The stale value was invalidated meanwhile, so call again.
	}
	c.finish()
	return v.conclude(c, stale), true
}

// conclude returns the outcome of v's own call, or else the stale value, unless that is nil.
func (v *lookup[T]) conclude(c *call[T], stale *entry) outcome.Outcome[T] {
	if stale != nil {
		return v.serveStale(stale, c.failed.err)
	}
	if c.held.Outcome.Err == nil && c.result.err != nil {
		c.held.Discard(v.next)
		c.held.Outcome = outcome.Outcome[T]{Err: c.result.err}
	}
	v.store.counters.announce(v.ctx, Info{Source: SourceMiss})
	return c.held.Take()
}

// judge decides whether the call's outcome is shared, stored or counted as a failure.
func (c *call[T]) judge(ctx pipeline.Context) {
	out := c.held.Outcome
	c.result = result{value: out.Value, err: out.Err, renewAfter: time.Duration(c.flight.renewAfter.Load())}
	if out.Err != nil {
		c.result.value = nil // A value returned with an error may be incomplete, so never share it.
		c.result.private = !ctx.Repeatable()
		c.judgeRefusal(out.Err)
	}
	switch done := ctx.Err(); {
	case out.Err == nil:
		c.judgeValue(ctx)
	case done != nil && !errors.Is(done, context.DeadlineExceeded), done == nil && ctx.IsCancellation(out.Err):
		c.personal = true
	case done != nil, c.timedOutAtDeadline(ctx):
		c.failed = c.tooSlow(out.Err)
	case c.handles(ctx):
		c.failed.err = out.Err
		if ranOutOfTime(ctx, out.Err) {
			c.failed.gaveUpAfter = max(c.untilDeadline(), 1)
		}
	default:
		// An answer such as "not found" says that the old value is wrong.
		c.replaces = pipeline.KindOf(ctx, out) == outcome.KindAnswered
	}
	c.result.failure = c.failed.err
}

func (c *call[T]) judgeValue(ctx pipeline.Context) {
	out, t := c.held.Outcome, reflect.TypeOf(c.result.value)
	switch refusal := c.store.shareable.check(t); {
	case refusal != nil:
		c.result.value, c.result.err = nil, refusal
	case !ctx.Repeatable():
		c.result.private = true // This was a write, so each caller must make its own.
	case pipeline.LeaseOf(ctx, out) != nil:
		c.result.value, c.result.err = nil, notShareable(t)
	case c.handles(ctx):
		c.failed.err = cmp.Or(pipeline.ErrorOf(ctx, out), errFailedResult)
	case (c.TTL > 0 || c.Lifetime != nil) && pipeline.ErrorOf(ctx, out) == nil:
		c.replaces, c.entry = true, c.newEntry(ctx, out.Value)
	}
}

// newEntry returns nil for a value that has no time to live.
func (c *call[T]) newEntry(ctx pipeline.Context, value T) *entry {
	e := &entry{
		value: c.result.value, variant: c.id.variant, weight: 1, renewAfter: c.result.renewAfter,
		age: clock.Start(ctx.Clock()), jitter: maxJitter * ctx.Randomizer().Float64(),
	}
	if c.Lifetime != nil {
		e.lifetime, e.expires = c.Lifetime(value)
	}
	if c.ttlOf(e) <= 0 {
		return nil
	}
	if c.Weight != nil {
		e.weight = max(c.Weight(value), 1)
	}
	return e
}

// timedOutAtDeadline reports whether the call timed out in the last tenth of its caller's time. A socket or server
// that was given the deadline can fail just before the context does.
func (c *call[T]) timedOutAtDeadline(ctx pipeline.Context) bool {
	deadline, limited := ctx.Deadline()
	return limited && deadline.Sub(ctx.Clock().Now()) <= deadline.Sub(c.began)/10 &&
		(cause.IsTimeout(c.held.Outcome.Err) || pipeline.KindOf(ctx, c.held.Outcome) == outcome.KindTimedOut)
}

// ranOutOfTime reports whether an inner layer gave up early because of ctx's deadline.
func ranOutOfTime(ctx pipeline.Context, err error) bool {
	deadline, limited := ctx.Deadline()
	early, ok := errors.AsType[*outcome.NoTimeError](err)
	return limited && ok && !early.Deadline.Before(deadline)
}

// handles runs ShouldHandle on a context that is not done, or a caller's leaving could hide a real failure.
func (c *call[T]) handles(ctx pipeline.Context) bool {
	if ctx.Err() != nil {
		ctx = ctx.WithContext(context.WithoutCancel(ctx.Context))
	}
	return c.ShouldHandle(predicate.Arguments[T]{Context: ctx, Outcome: c.held.Outcome, Attempt: ctx.Attempt()})
}

// withholdFailedValue keeps a failed result from the followers, because it is about to be discarded.
func (c *call[T]) withholdFailedValue() {
	if c.held.Outcome.Err == nil && c.failed.err != nil {
		c.result.private = true
	}
}

// finish ends the flight, or passes it on. It reports whether the store or a follower has the value.
func (c *call[T]) finish() (shared bool) {
	if c.failed.err != nil && !c.personal {
		c.noteFailure(c.failed)
	}
	c.ended = true
	switch {
	case c.refused:
		c.old.forgetSlowness()
		c.store.passOnRefused(c.flight)
	case c.personal:
		c.store.resign(c.flight)
	case c.failed.gaveUpAfter > 0:
		c.store.giveUp(c.flight, c.result, c.until())
	case c.replaces:
		shared = c.store.endWith(c.flight, c.result, c.entry)
	default:
		shared = c.store.end(c.flight, c.result) && !c.result.private
	}
	return shared && c.result.err == nil
}
