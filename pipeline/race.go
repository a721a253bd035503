package pipeline

import (
	"context"
	"errors"
	"sync"
)

// Race is the calls that a strategy makes at the same time. The first of them to reach a step that
// must not happen twice claims the race, and the others are cancelled with the cause
// [ErrNotRepeatable]. See [Claim].
//
// The zero Race is ready to use. It is safe for concurrent use, and must not be copied.
type Race struct {
	mu       sync.Mutex
	calls    []*turn
	claimant *turn
	// These spare a race of one call two allocations.
	first turn
	room  [2]*turn
}

// Enter returns the context for one call. While the race is claimed, that context is done from the start.
func (r *Race) Enter(ctx Context) Context {
	call, cancel := context.WithCancelCause(ctx.inner())
	r.mu.Lock()
	defer r.mu.Unlock()
	t := &r.first
	if r.calls == nil {
		r.calls = r.room[:0]
	} else {
		t = new(turn)
	}
	*t = turn{Context: call, cancel: cancel, race: r}
	r.calls = append(r.calls, t)
	if r.claimant != nil {
		t.beat()
	}
	return ctx.WithContext(t)
}

// Leave says that the call which got ctx from Enter has ended, and ends its claim if it has one. It
// reports whether another call's claim cancelled it, in which case its failure must not count.
func (r *Race) Leave(ctx Context) (lost bool) {
	t, ok := ctx.Context.(*turn)
	if !ok || t.race != r {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t.left = true
	if r.claimant == t {
		r.claimant = nil
	}
	return errors.Is(context.Cause(t.Context), ErrNotRepeatable)
}

// Claimed reports whether a call has claimed the race and has yet to leave. No other should start.
func (r *Race) Claimed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.claimant != nil
}

// Cancel cancels every call. Always call it before the strategy returns.
func (r *Race) Cancel() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.calls {
		t.cancel(nil)
	}
}

// claim reports whether the call t may go on.
func (r *Race) claim(t *turn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case t.left: // The work goes on in the background, and races with nothing.
		return true
	case t.beaten.Load():
		return false
	}
	r.claimant = t
	for _, other := range r.calls {
		if other != t && !other.left {
			other.beat()
		}
	}
	return true
}

// beat puts t out of its race. The cause of its context would not tell, if a timeout had come first.
func (t *turn) beat() {
	t.cancel(ErrNotRepeatable) // This comes first, so that a call which finds itself beaten also finds its context done.
	t.beaten.Store(true)
}

// Claim claims each [Race] that the attempt ctx is in, at any depth. It returns false if another
// attempt has claimed one, and then ctx is done. [SetRepeatable] calls it.
func Claim(ctx context.Context) bool {
	for t := turnOf(From(ctx)); t != nil; t = turnOf(t.Context) {
		if t.race != nil && !t.race.claim(t) {
			return false
		}
	}
	return true
}

// lostRace reports whether the claim of another call has put ctx out of a race.
func lostRace(ctx context.Context) bool {
	for t := turnOf(ctx); t != nil; t = turnOf(t.Context) {
		if t.beaten.Load() {
			return true
		}
	}
	return false
}
