package limiter

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/adaptive"
	"github.com/holdfast/holdfast/strategy/limiter/internal/queue"
)

const forever = queue.Forever

// fairQueue is the queue of one key of a [Concurrency] or an [Adaptive]. Its lock guards all of that key's state.
type fairQueue struct {
	mu sync.Mutex
	queue.Fair[waiting]
}

type (
	waiter = queue.Waiter[waiting]
	lane   = queue.Lane
)

// waiting is what a fairQueue knows of a call.
type waiting struct {
	admission
	watch   clock.Stopwatch // An Adaptive reads its key's stopwatch instead.
	giveUp  time.Duration   // the last reading at which the call may be admitted
	refusal refusal

	// The rest are an Adaptive's.
	route   *adaptive.Route
	arrived time.Duration
	allowed time.Duration // by its deadline and MaxWait, from its arrival
}

// permitPolicy is the policy of a limiter whose permits come back.
type permitPolicy interface {
	queue.Policy[waiting]
	issuer
}

// checkTenants adds the problems of the options Tenant and MaxTenants.
func checkTenants(p *check.Problems, name func(context.Context) string, maxTenants, maxQueue int) {
	p.AtLeast("MaxTenants", maxTenants, 0)
	if name != nil && maxQueue == 0 {
		p.Addf("Tenant", "has no effect without a queue: tenants take turns there")
	}
}

// refuse ends the wait of w with [ErrAtCapacity].
func (q *fairQueue) refuse(w *waiter, why refusal) {
	w.Call.refusal = why
	q.Dismiss(w, ErrAtCapacity)
}

// await sets permit once w has left the queue. Call it without the lock.
func (q *fairQueue) await(ctx pipeline.Context, w *waiter, p permitPolicy, permit *Permit) error {
	if err := q.Wait(ctx, &q.mu, w, p, noWait(ctx)); err != nil {
		if w.Err() != nil { // Otherwise it was admitted, and TakeBack has done this.
			w.Call.tenant.Done()
		}
		*permit = Permit{refusal: w.Call.refusal}
		return err
	}
	*permit = Permit{issuer: p, token: w.Call.admission}
	return nil
}

// noWait returns the error of a call that may not wait, or nil if it may.
func noWait(ctx pipeline.Context) error {
	if IsDryRun(ctx.Context) {
		return ErrWouldWait
	}
	return nil
}
