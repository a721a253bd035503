package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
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
	alone   bool      // It must make a call of its own.
	earlier error     // the error of its own call, if it had to look again
	staleAt time.Time // when to stop waiting and serve old; zero for never
}

// plan says how a lookup gets its value. The zero plan makes the call itself, as the leader.
type plan struct {
	fresh    bool            // A value has just been stored.
	backoff  *backoff        // The old value is served with no call.
	follower *follower       // It waits for another caller's call.
	refresh  *refresh        // It makes the call in the background.
	room     <-chan struct{} // It waits for room to do so.
}

func (v *lookup[T]) miss() outcome.Outcome[T] {
	if err := v.store.shareable.check(v.id.resultType); err != nil {
		return outcome.Outcome[T]{Err: err}
	}
	if nesting := v.store.nesting(v.ctx.Context, v.id); nesting > 0 {
		return v.reenter(nesting)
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
	draining := v.ctx.Draining()
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	v.old, v.flight = v.store.get(v.id), v.store.joinable(v.id)
	if _, _, fresh := v.fresh(v.old); fresh {
		return plan{fresh: true}
	}
	canWait, hasStale := v.longestWait(), v.staleFor(v.old) > 0
	v.waitAtMost(canWait)
	if hasStale {
		// Serve stale during the backoff, and afterwards while another caller tests the dependency.
		if b := v.old.backoff.Load(); b != nil && b.appliesTo(canWait) && (v.old.age.Elapsed() < b.until || v.flight != nil) {
			return plan{backoff: b}
		}
	}
	// Join a background refresh only with a stale value to fall back on, since the refresh may be hanging.
	if v.flight != nil && !v.alone && (hasStale || !v.flight.inBackground) && !v.flight.outlasts(draining) {
		return plan{follower: v.flight.follow(v.until(), draining)}
	}
	v.flight = v.store.begin(v.ctx, v.id)
	return v.planCall()
}

// takeOver picks the plan of a follower who has been made the leader.
func (v *lookup[T]) takeOver() plan {
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	return v.planCall()
}

// planCall decides where the leader's call runs. Only in the background can it be left at the
// SoftTimeout without being cancelled. The caller holds the store's lock.
func (v *lookup[T]) planCall() plan {
	if v.staleFor(v.old) <= 0 || v.store.shutDown {
		return plan{}
	}
	limit := v.store.maxRefreshes()
	if limit == 0 && v.SoftTimeout > 0 {
		limit = softTimeoutRefreshes
	}
	switch {
	case len(v.store.refreshes) < limit:
		return plan{refresh: v.newRefresh()}
	case v.SoftTimeout == 0 || v.staleAt.IsZero(), v.store.takesRoom(v.ctx.Context):
		return plan{}
	}
	v.store.resignLocked(v.flight)
	v.flight = nil
	if v.store.room == nil {
		v.store.room = make(chan struct{})
	}
	return plan{room: v.store.room}
}

// untilDeadline returns how long the caller's deadline lets v wait, from its start, and still return a stale value in time.
func (v *lookup[T]) untilDeadline() time.Duration {
	deadline, ok := v.ctx.Deadline()
	if !ok {
		return forever
	}
	left := deadline.Sub(v.began)
	return left - min(left/10, longestMargin)
}

// longestWait returns how long v waits, from its start, for a call on another goroutine before it takes a stale value.
func (v *lookup[T]) longestWait() time.Duration {
	soft := cmp.Or(v.SoftTimeout, forever)
	if v.old != nil {
		soft = max(soft, time.Duration(v.old.patience.Load()))
	}
	return min(v.untilDeadline(), soft)
}

// waitAtMost has v take the old value d after its start, if that value lasts so long.
func (v *lookup[T]) waitAtMost(d time.Duration) {
	v.staleAt = time.Time{}
	if left := v.staleFor(v.old); left > 0 && d < left {
		v.staleAt = v.began.Add(d)
	}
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
		v.announceHit(v.ctx, v.old, age)
		return outcome.Outcome[T]{Value: value}, true
	case r.backoff != nil:
		return v.serveStale(v.old, r.backoff.err), true
	case r.follower != nil:
		return v.follow(r.follower)
	case r.refresh != nil:
		return v.awaitRefresh(r.refresh)
	case r.room != nil:
		return v.awaitRoom(r.room)
	}
	return v.lead()
}

// standIn returns the stale value that may take the place of failure, or nil. A caller that cancelled gets its error instead.
func (v *lookup[T]) standIn(failure error) *entry {
	if err := v.ctx.Err(); failure == nil || err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	e := v.old
	if v.flight == nil || v.flight.outdated.Load() { // The value may have been invalidated or replaced.
		e = v.store.get(v.id)
	}
	if v.staleFor(e) <= 0 {
		return nil
	}
	return e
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
	if v.old != nil && v.flight != nil { // With no flight, v only found no room for its call.
		v.old.noteFailure(f, v.ttlOf(v.old), v.MaxBackoff, v.ctx.Randomizer().Float64())
	}
}

func (v *lookup[T]) serveStale(e *entry, hidden error) outcome.Outcome[T] {
	value, _ := as[T](e.value)
	age := e.age.Elapsed()
	dependOn(v.ctx.Context, e.untilNextCall(age))
	v.store.counters.announce(v.ctx, Info{Source: SourceStale, Age: age, Err: hidden})
	if v.OnStale != nil {
		v.OnStale(Stale{Context: v.ctx, Age: age, Err: hidden})
	}
	return outcome.Outcome[T]{Value: value}
}
