package cache

import (
	"runtime"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// follow waits until the flight ends, v becomes its leader, or v runs out of time.
func (v *lookup[T]) follow(w *follower) (outcome.Outcome[T], bool) {
	v.wait(w)
	if w.promoted() && v.hasTime() && v.mayCall() {
		return v.carryOut(v.takeOver())
	}
	ended := v.store.leave(v.flight, w)
	switch {
	case ended: // Prefer a ready answer to a timeout.
		return v.receive()
	case !v.hasTime():
		return v.stopWaiting()
	}
	return outcome.Outcome[T]{}, false
}

// wait blocks for as long as w has reason to. It has none if the flight is waiting for v.
func (v *lookup[T]) wait(w *follower) {
	v.flight.countWaits(v.ctx.Context, 1)
	defer v.flight.countWaits(v.ctx.Context, -1)
	if v.flight.waitsForItself() {
		v.alone = true
		return
	}
	tooSlow, stop := v.staleTimer()
	defer stop()
	for reconsider, stays := w.draining, true; stays; {
		select {
		case <-reconsider:
			reconsider, stays = v.store.drainsWith(v.flight, w)
			continue
		case <-v.flight.done:
		case <-w.lead:
		case <-v.flight.overtaken:
		case <-v.ctx.Done():
		case <-tooSlow:
		}
		return
	}
}

// receive turns the flight's result into v's outcome.
func (v *lookup[T]) receive() (outcome.Outcome[T], bool) {
	r := &v.flight.result
	if stale := v.standIn(r.failure); stale != nil {
		return v.serveStale(stale, r.failure), true
	}
	value, ok := as[T](r.value)
	if r.private || !ok {
		v.alone = true
		return outcome.Outcome[T]{}, false
	}
	if r.renewAfter > 0 {
		dependOn(v.ctx.Context, r.renewAfter)
	}
	v.store.counters.announce(v.ctx, Info{Source: SourceShared})
	return outcome.Of(value, r.err), true
}

// awaitRefresh starts v's call in the background, and waits for it.
func (v *lookup[T]) awaitRefresh(r *refresh) (outcome.Outcome[T], bool) {
	c := v.runInBackground(r)
	if c == nil {
		return v.stopWaiting()
	}
	defer c.held.Discard(v.next)
	switch {
	case c.panicked != nil:
		c.panicked.Raise(v.ctx)
	case c.exited:
		runtime.Goexit()
	case c.canceled && v.ctx.Err() == nil && v.mayCall(): // The store has shut down.
		return outcome.Outcome[T]{}, false
	}
	return v.conclude(c, v.standIn(c.failed.err)), true
}

// awaitRoom waits until a call in the background has ended.
func (v *lookup[T]) awaitRoom(room <-chan struct{}) (outcome.Outcome[T], bool) {
	tooSlow, stop := v.staleTimer()
	defer stop()
	select {
	case <-room:
		return outcome.Outcome[T]{}, false
	case <-tooSlow:
	case <-v.ctx.Done():
	}
	return v.stopWaiting()
}

// stopWaiting is for a caller whose time for waiting is over.
func (v *lookup[T]) stopWaiting() (outcome.Outcome[T], bool) {
	late := v.tooSlow(nil)
	if stale := v.standIn(late.err); stale != nil {
		v.noteFailure(late)
		return v.serveStale(stale, late.err), true
	}
	if v.ctx.Err() == nil { // The stale value has been invalidated.
		return outcome.Outcome[T]{}, false
	}
	source := SourceShared
	if v.called {
		source = SourceMiss
	}
	v.store.counters.announce(v.ctx, Info{Source: source})
	return outcome.Outcome[T]{Err: outcome.Canceled(v.ctx.Context, nil)}, true
}

// staleTimer returns a channel that fires when it is time for the stale value, if that time comes.
func (v *lookup[T]) staleTimer() (_ <-chan time.Time, stop func() bool) {
	if v.staleAt.IsZero() {
		return nil, func() bool { return false }
	}
	timer := v.ctx.Clock().NewTimer(v.staleAt.Sub(v.ctx.Clock().Now()))
	return timer.Chan(), timer.Stop
}

func (v *lookup[T]) hasTime() bool {
	return v.ctx.Err() == nil && (v.staleAt.IsZero() || v.ctx.Clock().Now().Before(v.staleAt))
}
