package cache

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
)

// A stale value is served when a tenth of the caller's time is left, but at most longestMargin before its
// deadline.
const longestMargin = 100 * time.Millisecond

var errRepeated = fmt.Errorf("cache: the call's answer was lost, and %w", pipeline.ErrNotRepeatable)

// lookup is one call of Execute that found no fresh value.
type lookup[T any] struct {
	*strategy[T]
	ctx  pipeline.Context
	next pipeline.Next[T]
	id   valueID

	old     *entry // what the store had when the flight was joined, or nil
	flight  *flight
	began   time.Time
	called  bool      // Its operation has been called already.
	earlier error     // the error of its own call, if it had to look again
	staleAt time.Time // when to stop waiting and serve old; zero for never
}

// plan says how a lookup gets its value. The zero plan makes the call itself, as the leader.
type plan struct {
	fresh    bool      // A value has just been stored.
	backoff  *backoff  // The old value is served with no call.
	follower *follower // It waits for another caller's call.
	refresh  *refresh  // It also starts the flight's call, in the background.
}

func (v *lookup[T]) miss() outcome.Outcome[T] {
	if err := v.store.shareable.check(v.id.resultType); err != nil {
		return outcome.Outcome[T]{Err: err}
	}
	if v.store.isLeading(v.ctx.Context, v.id) {
		return v.next.Call(v.ctx)
	}
	out := v.search()
	switch {
	case out.Err == nil || v.earlier == nil:
	case v.ctx.Err() != nil:
		out.Err = loop.Interrupted(v.ctx, out.Err, v.earlier)
	default:
		out.Err = cause.WithLast(out.Err, v.earlier)
	}
	return out
}

// search gets the value. It starts over if the awaited answer was invalidated or cannot be shared with v.
func (v *lookup[T]) search() outcome.Outcome[T] {
	v.began = v.ctx.Clock().Now()
	for {
		if err := loop.NotStarted(v.ctx, nil); err != nil {
			return outcome.Outcome[T]{Err: err}
		}
		if !v.mayCall() {
			return outcome.Outcome[T]{Err: errRepeated}
		}
		if out, ok := v.carryOut(v.join()); ok {
			return out
		}
	}
}

func (v *lookup[T]) mayCall() bool { return !v.called || v.ctx.Repeatable() }

// join picks the plan, and adds v to a flight if it needs one.
func (v *lookup[T]) join() plan {
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	v.old, v.flight = v.store.get(v.id), v.store.joinable(v.id)
	if _, _, fresh := v.fresh(v.old); fresh {
		return plan{fresh: true}
	}
	canWait, staleFor := v.longestWait(), v.staleFor(v.old)
	v.staleAt = (time.Time{})
	if staleFor > 0 {
		// Serve stale during the backoff, and afterwards while another caller tests the dependency.
		if b := v.old.backoff.Load(); b != nil && b.appliesTo(canWait, priority.Of(v.ctx.AsContext())) && (v.old.age.Elapsed() < b.until || v.flight != nil) {
			return plan{backoff: b}
		}
		if canWait < staleFor {
			v.staleAt = v.began.Add(canWait)
		}
	}
	// Join a background refresh only with a stale value to fall back on, since the refresh may be hanging.
	if v.flight != nil && (staleFor > 0 || !v.flight.inBackground) {
		return plan{follower: v.flight.follow(v.until())}
	}
	v.flight = v.store.begin(v.ctx, v.id)
	if staleFor > 0 {
		if r := v.store.newRefresh(v.ctx); r != nil {
			v.flight.inBackground = true
			return plan{follower: v.flight.follow(v.until()), refresh: r}
		}
	}
	return plan{}
}

// longestWait returns how long v waits, from its start, before it takes a stale value.
func (v *lookup[T]) longestWait() time.Duration {
	wait := forever
	if deadline, ok := v.ctx.Deadline(); ok {
		left := deadline.Sub(v.began)
		wait = left - min(left/10, longestMargin)
	}
	if v.SoftTimeout > 0 {
		return min(wait, v.SoftTimeout)
	}
	return wait
}

// until returns when v will stop waiting, or the zero time for never.
func (v *lookup[T]) until() time.Time {
	if deadline, ok := v.ctx.Deadline(); ok && v.staleAt.IsZero() {
		return deadline
	}
	return v.staleAt
}

// carryOut follows the plan, and reports false if v must start over.
func (v *lookup[T]) carryOut(r plan) (outcome.Outcome[T], bool) {
	switch {
	case r.fresh:
		value, age, _ := v.fresh(v.old)
		v.store.counters.announce(v.ctx, Info{Source: SourceHit, Age: age})
		return outcome.Outcome[T]{Value: value}, true
	case r.backoff != nil:
		return v.serveStale(r.backoff.err), true
	case r.follower == nil:
		return v.lead()
	case r.refresh != nil:
		v.called = true
		go new(*v).refresh(r.refresh)
	}
	return v.follow(r.follower, r.refresh != nil)
}

// follow waits until the flight ends, v becomes its leader, or v runs out of time. Own is true if v started it as
// a refresh.
func (v *lookup[T]) follow(w *follower, own bool) (outcome.Outcome[T], bool) {
	var tooSlow <-chan time.Time
	stopTimer := func() bool { return false }
	if !v.staleAt.IsZero() {
		timer := v.ctx.Clock().NewTimer(v.staleAt.Sub(v.ctx.Clock().Now()))
		tooSlow, stopTimer = timer.Chan(), timer.Stop
	}
	select {
	case <-v.flight.done:
	case <-w.lead:
		inTime := v.ctx.Err() == nil && (v.staleAt.IsZero() || v.ctx.Clock().Now().Before(v.staleAt))
		if inTime && v.mayCall() {
			stopTimer()
			return v.lead()
		}
	case <-v.flight.overtaken:
	case <-tooSlow:
	case <-v.ctx.Done():
	}
	stopTimer()
	select {
	case <-v.flight.done: // Prefer a ready answer to a timeout.
		return v.receive(own)
	default:
	}

	v.store.leave(v.flight, w)
	if v.hasStale() {
		late := v.tooSlow(nil)
		v.noteFailure(late)
		return v.serveStale(late.err), true
	}
	if v.ctx.Err() == nil { // The stale value has been invalidated or replaced.
		return outcome.Outcome[T]{}, false
	}
	v.store.counters.announce(v.ctx, Info{Source: SourceShared})
	return outcome.Outcome[T]{Err: outcome.Canceled(v.ctx.Context, nil)}, true
}

// receive turns the flight's result into v's outcome.
func (v *lookup[T]) receive(own bool) (outcome.Outcome[T], bool) {
	r := &v.flight.result
	value, ok := as[T](r.value)
	switch {
	case own && r.panicked != nil:
		r.panicked.Raise(v.ctx)
	case own && r.exited:
		runtime.Goexit()
	case errors.Is(r.err, outcome.ErrRejected) && priority.Of(v.ctx.AsContext()) > r.level:
		return outcome.Outcome[T]{}, false // A limiter that shed the leader may admit this call.
	case r.failure != nil && v.hasStale():
		return v.serveStale(r.failure), true
	case r.private || !ok:
		return v.callAlone(), true
	case own:
		v.store.counters.announce(v.ctx, Info{Source: SourceMiss})
	default:
		v.store.counters.announce(v.ctx, Info{Source: SourceShared})
	}
	return outcome.Of(value, r.err), true
}

// callAlone makes a call whose result is neither stored nor shared.
func (v *lookup[T]) callAlone() outcome.Outcome[T] {
	if !v.mayCall() {
		return outcome.Outcome[T]{Err: errRepeated}
	}
	var held loop.Held[T]
	defer held.Discard(v.next)
	held.Call(v.ctx, v.next)
	v.store.counters.announce(v.ctx, Info{Source: SourceMiss})
	return held.Take()
}

// hasStale reports whether the old value may be served. A caller that cancelled gets its error instead.
func (v *lookup[T]) hasStale() bool {
	err := v.ctx.Err()
	return v.staleFor(v.old) > 0 && !v.flight.outdated.Load() && (err == nil || errors.Is(err, context.DeadlineExceeded))
}

// tooSlow returns the failure of a call that v has stopped waiting for. Err may be nil.
func (v *lookup[T]) tooSlow(err error) failure {
	waited := forever
	if until := v.until(); !until.IsZero() {
		waited = max(until.Sub(v.began), 1)
	}
	return failure{err: &outcome.TimeoutError{Limit: waited, Err: err}, gaveUpAfter: waited}
}

func (v *lookup[T]) noteFailure(f failure) {
	if v.old != nil {
		f.level = priority.Of(v.ctx.AsContext())
		v.old.noteFailure(f, v.TTL, v.MaxBackoff, v.ctx.Randomizer().Float64())
	}
}

func (v *lookup[T]) serveStale(hidden error) outcome.Outcome[T] {
	value, _ := as[T](v.old.value)
	age := v.old.age.Elapsed()
	v.store.counters.announce(v.ctx, Info{Source: SourceStale, Age: age, Err: hidden})
	if v.OnStale != nil {
		v.OnStale(Stale{Context: v.ctx, Age: age, Err: hidden})
	}
	return outcome.Outcome[T]{Value: value}
}
