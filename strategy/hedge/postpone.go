package hedge

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/failover"
	"github.com/holdfast/holdfast/pipeline"
)

// notBefore holds the end of an execution's pause, or nil.
var notBefore = pipeline.NewKey[atomic.Pointer[time.Time]]("hedge.notBefore")

// Postpone lets no hedge of this execution start for d. Call it inside an
// operation whose dependency has asked for a pause. One hedge starts when the pause
// is over, if one is due, and the rest follow at their usual delays.
//
// The pause that ends last counts, and attempts that have started go on. Outside an
// execution Postpone does nothing.
//
// Only the context limits the pause, so bound a d that comes from a server.
func Postpone(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	c := pipeline.From(ctx)
	end, held := c.Clock().Now().Add(d), notBefore.Shared(c)
	for old := held.Load(); (old == nil || end.After(*old)) && !held.CompareAndSwap(old, &end); {
		old = held.Load()
	}
}

// pause returns what is left of the pause that [Postpone] or a balancer's probe asked for.
func (r *race[T]) pause() time.Duration {
	left := failover.HedgesHeld(r.ctx)
	if end := notBefore.Shared(r.ctx).Load(); end != nil {
		left = max(left, end.Sub(r.ctx.Clock().Now()))
	}
	return left
}

// postpone makes the next hedge, which err may have set off, due after pause.
func (r *race[T]) postpone(pause time.Duration, err error) {
	r.postponed, r.delay, r.cause = true, pause, err
	if r.running > 0 { // Otherwise nothing reads the timer's signal, and awaitPause sleeps instead.
		r.setTimer(pause)
	}
}

// awaitPause starts a postponed hedge when no attempt is left to wait for.
func (r *race[T]) awaitPause() {
	r.postponed = false
	r.stopTimer()
	if r.mayHedge() && r.ctx.Sleep(r.pause()) == nil {
		r.hedge(r.delay, r.cause)
	}
}
