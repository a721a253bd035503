package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/adaptive"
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
	return c.states.Keys.Show(keyed.Of(ctx, opts.Key)), fmt.Sprintf("every permit was in use, and %s (Limit is %d, MaxQueue is %d, MaxWait is %v)",
		r.whatBecameOf(err), opts.Limit, opts.MaxQueue, opts.MaxWait)
}

func (a *Adaptive) explain(ctx pipeline.Context, r refusal, err error) (key, reason string) {
	opts, _ := a.settings.Load()
	key = keyed.Of(ctx, opts.Key)
	return a.states.Keys.Show(key), r.whatBecameOf(err) + ": " + cmp.Or(a.states.Find(key).whyLimited(), "the adaptive limit was reached")
}

func (r *Rate) explain(ctx pipeline.Context, why refusal, err error) (key, reason string) {
	opts, _ := r.settings.Load()
	key, reason = keyed.Of(ctx, opts.Key), err.Error()
	set, name := &r.buckets, key
	if why.scope != "" {
		set, name, reason = &r.scopes, why.scope, reason+" at "+why.scope
	}
	if l, ok := set.Find(name); ok && !errors.Is(err, ErrCostAboveBurst) && !errors.Is(err, errNegativeCost) {
		reason += ": " + explainStock(l, opts)
	}
	return r.buckets.Keys().Show(key), reason
}

func explainStock(l bucket.Stock, opts *RateOptions) string {
	if l.Paused > 0 {
		return fmt.Sprintf("it is paused for %v more, as the dependency or the program asked (MaxPause is %v)", rounded(l.Paused), opts.MaxPause)
	}
	return fmt.Sprintf("%.4g tokens are left and %s (Limit is %d per %v, Burst is %d, MaxQueue is %d)",
		l.Tokens, options.Plural(l.Queued, "call waits", "calls wait"), opts.Limit, opts.Period, opts.burst(), opts.MaxQueue)
}

const (
	// A reason names at most maxNamedRoutes routes.
	maxNamedRoutes = 8
	// In an overload thousands of refusals share a reason, so it is worded once in reasonLife for each limit.
	reasonLife = 100 * time.Millisecond
)

// worded is the latest reason for an adaptive limit.
type worded struct {
	text  string
	limit int
	until time.Duration
}

// whyLimited returns the reason why s limits calls, or "" if it does not or is nil.
func (s *adaptiveState) whyLimited() string {
	if s == nil {
		return ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == nil {
		return ""
	}
	opts, now := s.review()
	reason := s.limitReason(opts, now)
	if s.InFlight() < opts.MaxLimit {
		return reason
	}
	full := fmt.Sprintf("every permit is in use (MaxLimit is %d)", opts.MaxLimit)
	if reason == "" {
		return full
	}
	return full + ", and " + reason
}

// limitReason says which routes are limited and why, or returns "" if none is. Call it with the lock.
func (s *adaptiveState) limitReason(opts *AdaptiveOptions, now time.Duration) string {
	if s.law.Limit() == 0 {
		return ""
	}
	cached := &s.notice.reason
	if cached.limit != s.limit(opts) || now >= cached.until {
		*cached = worded{s.wordLimit(opts), s.limit(opts), now + reasonLife}
	}
	return cached.text
}

func (s *adaptiveState) wordLimit(opts *AdaptiveOptions) string {
	var limited []string
	add := func(name string, r *route) {
		trouble := "piled up"
		switch r.Cause() {
		case adaptive.NotLimited:
			return
		case adaptive.Losses:
			trouble = "were refused, timed out or were given up"
		}
		limited = append(limited, fmt.Sprintf("%s, which usually take %v, slowed down and %s", name, rounded(r.Baseline()), trouble))
	}
	for _, name := range slices.Sorted(maps.Keys(s.routes.named)) {
		add("calls of "+strconv.Quote(name), s.routes.named[name])
	}
	if len(s.routes.named) == 0 {
		add("calls", &s.routes.unnamed)
	} else {
		add("calls with no route of their own", &s.routes.unnamed)
	}
	if more := len(limited) - maxNamedRoutes; more > 0 {
		limited = append(limited[:maxNamedRoutes], options.Plural(more, "more route", "more routes")+" did too")
	}
	if s.law.Stalled() {
		limited = append(limited, "none of them is answered in time")
	}
	return fmt.Sprintf("the limit is %d because %s (MinLimit is %d, MaxLimit is %d)", s.limit(opts), strings.Join(limited, "; "), opts.MinLimit, opts.MaxLimit)
}
