package limiter

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/bucket"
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
	return key, r.whatBecameOf(err) + ": " + cmp.Or(state.whyLimited(opts), "the adaptive limit was reached")
}

func (r *Rate) explain(ctx pipeline.Context, _ refusal, err error) (key, reason string) {
	opts, _ := r.settings.Load()
	key, reason = keyed.Of(ctx, opts.Key), err.Error()
	if l, ok := r.buckets.Find(key); ok && !errors.Is(err, ErrCostAboveBurst) && !errors.Is(err, errNegativeCost) {
		reason += ": " + explainStock(l, opts)
	}
	return key, reason
}

func explainStock(l bucket.Stock, opts *RateOptions) string {
	if l.Paused > 0 {
		return fmt.Sprintf("it is paused for %v more, as the dependency or the program asked (MaxPause is %v)", rounded(l.Paused), opts.MaxPause)
	}
	return fmt.Sprintf("%.4g tokens are left and %d calls wait (Limit is %d per %v, Burst is %d, MaxQueue is %d)",
		l.Tokens, l.Queued, opts.Limit, opts.Period, opts.burst(), opts.MaxQueue)
}

// evidence is the figures from which the reason for an adaptive limit is written.
type evidence struct {
	opts  *AdaptiveOptions
	limit int
	full  bool // The calls in flight have reached MaxLimit.
	phase phase
	// These are of the latest window, and of the dependency with no queue.
	strained, mean, idleMean float64
}

// worded caches the latest reason, since in an overload thousands of refusals share one.
type worded struct {
	evidence
	text string
}

// whyLimited returns the reason why s limits calls, or "" if it does not.
func (s *adaptiveState) whyLimited(opts *AdaptiveOptions) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, full := &s.control, s.InFlight() >= opts.MaxLimit
	if !full && (c.limit == 0 || s.InFlight() == 0 && s.watch.Elapsed()-s.lastEnded > forgetAfter) {
		return ""
	}
	e := evidence{opts, s.limit(opts), full, c.phase, c.latest.overloaded + c.latest.late, c.latest.mean, c.idle.mean}
	if s.reason == nil || s.reason.evidence != e {
		s.reason = &worded{e, e.String()}
	}
	return s.reason.text
}

func (e evidence) String() string {
	why := "calls piled up faster than they were answered"
	switch {
	case e.full:
		return fmt.Sprintf("every permit is in use (MaxLimit is %d)", e.opts.MaxLimit)
	case e.phase == stalled:
		why = "no call is answered in time"
	case e.strained > 0:
		why = fmt.Sprintf("%.0f%% of recent calls were refused or timed out", 100*min(e.strained, 1))
	case e.mean > 0 && e.idleMean > 0:
		why = fmt.Sprintf("calls slow down under load: they take %v now, and %v with no queue", rounded(seconds(e.mean)), rounded(seconds(e.idleMean)))
	}
	return fmt.Sprintf("the limit is %d because %s (MinLimit is %d, MaxLimit is %d)", e.limit, why, e.opts.MinLimit, e.opts.MaxLimit)
}
