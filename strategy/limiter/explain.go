package limiter

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
)

// explainer is a built-in limiter, which can give the Key and the Reason for the event of a refusal.
// It is asked only if there are listeners.
type explainer interface {
	explain(ctx pipeline.Context, r refusal, err error) (key, reason string)
}

// whatBecameOf says what the queue did with a call that found the limit reached.
func (r refusal) whatBecameOf(err error) string {
	switch {
	case errors.Is(err, ErrWouldWait):
		return "the call would have waited"
	case r.reason == reasonDisplaced:
		return "the call lost its place in the queue to another"
	case r.reason == reasonWaitExpired && r.waited > 0:
		return fmt.Sprintf("the call's turn did not come in %v", rounded(r.waited))
	case r.reason == reasonWaitExpired:
		return "the call's turn would have come too late"
	}
	return "the queue had no room"
}

func (c *Concurrency) explain(ctx pipeline.Context, r refusal, err error) (key, reason string) {
	opts, _ := c.settings.Load()
	return keyed.Of(ctx, opts.Key), fmt.Sprintf("every permit was in use, and %s (Limit is %d, MaxQueue is %d, MaxWait is %v)",
		r.whatBecameOf(err), opts.Limit, opts.MaxQueue, opts.MaxWait)
}

func (a *Adaptive) explain(ctx pipeline.Context, r refusal, err error) (key, reason string) {
	opts, _ := a.settings.Load()
	key = keyed.Of(ctx, opts.Key)
	state := cmp.Or(a.states.Find(key), a.states.Find(""))
	return key, fmt.Sprintf("%s: %s", r.whatBecameOf(err), cmp.Or(state.whyLimited(opts), "the adaptive limit was reached"))
}

func (r *Rate) explain(ctx pipeline.Context, _ refusal, err error) (key, reason string) {
	opts, _ := r.settings.Load()
	key, reason = keyed.Of(ctx, opts.Key), err.Error()
	if b := r.buckets.Find(key); b != nil && !errors.Is(err, ErrCostAboveBurst) && !errors.Is(err, errNegativeCost) {
		reason += ": " + b.stock(opts).explain(opts)
	}
	return key, reason
}
