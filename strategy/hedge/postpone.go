package hedge

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// Postpone lets no hedge of this execution start for d. Call it inside an
// operation whose dependency has asked for a pause. One hedge starts when the pause
// is over, if one is due, and the rest follow at their usual delays.
//
// The pause that ends last counts, and attempts that have started go on. Outside an
// execution Postpone does nothing.
//
// If every attempt has failed and the pause would outlast the deadline, the hedge returns at once,
// and an error also matches [context.DeadlineExceeded].
// Nothing else limits the pause, so bound a d that comes from a server.
func Postpone(ctx context.Context, d time.Duration) {
	if d > 0 {
		pipeline.From(ctx).Postpone(d)
	}
}

func (r *race[T]) pause() time.Duration { return r.ctx.Account().Pause }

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
	if !r.mayHedge() {
		return
	}
	pause := r.pause()
	if deadline, ok := r.ctx.Deadline(); ok && pause >= deadline.Sub(r.ctx.Clock().Now()) {
		r.noTime = &outcome.NoTimeError{Delay: pause, Deadline: deadline}
	} else if r.ctx.Sleep(pause) == nil {
		r.hedge(r.delay, r.cause)
	}
}
