package hedge

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

var (
	notBefore = pipeline.NewKey[time.Time]("hedge.notBefore")
	// postponeMu makes one step of reading and raising notBefore.
	postponeMu sync.Mutex
)

// Postpone lets no hedge of this execution start for d. Call it inside an
// operation whose dependency has asked for a pause. One hedge starts when the pause
// is over, if one is due, and the rest follow at their usual delays.
//
// The pause that ends last counts, and attempts that have started go on. Outside an
// execution Postpone does nothing.
func Postpone(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	end := pipeline.From(ctx).Clock().Now().Add(d)
	postponeMu.Lock()
	defer postponeMu.Unlock()
	if old, ok := notBefore.Get(ctx); !ok || end.After(old) {
		notBefore.Set(ctx, end)
	}
}

// pause returns what is left of the pause that [Postpone] asked for.
func (r *race[T]) pause() time.Duration {
	end, ok := notBefore.Get(r.ctx.AsContext())
	if !ok {
		return 0
	}
	return max(end.Sub(r.ctx.Clock().Now()), 0)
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
