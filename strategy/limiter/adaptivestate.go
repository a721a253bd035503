package limiter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter/internal/adaptive"
)

// adaptiveState is the state of one key: its queue, and the law that the queue asks.
type adaptiveState struct {
	fairQueue
	owner  *Adaptive
	entry  *keyed.Entry[adaptiveState] // Each call uses it until it is refused or releases its permit.
	watch  clock.Stopwatch
	law    adaptive.Law
	routes routes
	spare  []*flight
	notice notice
	// mixed says that calls of a route with no limit may be in the queue, because MaxLimit was reached.
	mixed bool
}

// read returns the options and the time. Call it with the lock.
func (s *adaptiveState) read() (*AdaptiveOptions, time.Duration) {
	opts, _ := s.owner.settings.Load()
	s.law.Least, s.law.Most = opts.MinLimit, opts.MaxLimit
	return opts, s.watch.Elapsed()
}

// review is read for a reader of the state. With no calls, nothing else would end a limit.
func (s *adaptiveState) review() (*AdaptiveOptions, time.Duration) {
	opts, now := s.read()
	s.law.Review(now)
	s.admitQueued(now, opts)
	return opts, now
}

func (s *adaptiveState) limit(opts *AdaptiveOptions) int {
	return cmp.Or(s.law.Limit(), opts.MaxLimit)
}

// enter fills in the zero permit, or else returns a place in the queue or a refusal.
func (s *adaptiveState) enter(ctx pipeline.Context, owner *Adaptive, e *keyed.Entry[adaptiveState], tenant, routeName string, permit *Permit) (*waiter, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == nil {
		s.owner, s.entry, s.watch, s.FrontKeepsTime = owner, e, clock.Start(ctx.Clock()), true
	}
	opts, now := s.read()
	r := s.routes.use(routeName, now)
	s.law.Arrive(&r.Route, now)
	s.admitQueued(now, opts)
	permit.token.tenant = &r.share
	if tenant != "" {
		permit.token.tenant = s.Join(tenant, opts.MaxTenants)
	}
	if s.InFlight() < opts.MaxLimit && s.law.Admits(&r.Route, now) {
		s.admit(&r.Route, now, now, opts, &permit.token)
		permit.issuer = s
		return nil, nil
	}

	s.law.Wait(&r.Route, now)
	lane := s.LaneOf(permit.token.tenant, priority.Of(ctx.AsContext()))
	if room := s.makeRoom(lane, now, opts); !room {
		s.law.EndWait(&r.Route, now, now, adaptive.TurnedAway)
		permit.token.tenant.Done()
		*permit = Permit{refusal: refusal{reason: reasonQueueFull, limit: s.limit(opts)}}
		return nil, ErrAtCapacity
	}
	call := waiting{admission: permit.token, route: &r.Route, arrived: now, allowed: opts.maxWait(), giveUp: now + opts.maxWait()}
	if deadline, ok := ctx.Deadline(); ok {
		// With less than half its usual time an answer is unlikely, and the caller can still act on a refusal.
		left := min(deadline.Sub(ctx.Clock().Now()), forever)
		call.allowed, call.giveUp = min(call.allowed, left), min(call.giveUp, now+left-min(r.Baseline(), left)/2)
	}
	s.mixed = s.mixed || r.Cause() == adaptive.NotLimited
	return s.Enqueue(lane, call), nil
}

// makeRoom refuses the least favoured calls as need be, and reports whether one more may wait in own.
func (s *adaptiveState) makeRoom(own *lane, now time.Duration, opts *AdaptiveOptions) bool {
	for {
		below := s.LaneBelow(own)
		oldest, full := s.Oldest(cmp.Or(below, own)), s.Len() >= opts.MaxQueue
		switch {
		case oldest != nil && s.passesOver(oldest, now, opts) && (full || s.law.Sheds(oldest.Call.route, oldest.Call.allowed, s.Len())):
			s.turnAway(oldest, reasonDisplaced, now, opts)
		case full && below != nil:
			s.turnAway(s.Newest(below), reasonDisplaced, now, opts)
		default:
			return !full
		}
	}
}

// passesOver counts the limiter's patience as a deadline.
func (s *adaptiveState) passesOver(w *waiter, now time.Duration, opts *AdaptiveOptions) bool {
	waited, allowed := now-w.Call.arrived, min(w.Call.allowed, opts.patience())
	return waited >= opts.OverloadWait && s.law.PassesOver(w.Call.route, waited, allowed, s.Len())
}

func (s *adaptiveState) turnAway(w *waiter, reason string, now time.Duration, opts *AdaptiveOptions) {
	s.law.EndWait(w.Call.route, w.Call.arrived, now, adaptive.TurnedAway)
	s.refuse(w, refusal{reason: reason, limit: s.limit(opts), waited: now - w.Call.arrived})
}

// admitQueued admits the waiters that there is room for. Call it when the limit or the calls in flight change.
func (s *adaptiveState) admitQueued(now time.Duration, opts *AdaptiveOptions) {
	if limit := int64(s.law.Limit()); limit != s.notice.limit.Load() {
		s.notice.limit.Store(limit)
		s.WakeFront()
	}
	for s.Len() > 0 && s.InFlight() < opts.MaxLimit {
		w := s.next(now, opts)
		if w == nil {
			return
		}
		s.Dismiss(w, nil)
		s.law.EndWait(w.Call.route, w.Call.arrived, now, adaptive.Admitted)
		s.admit(w.Call.route, w.Call.arrived, now, opts, &w.Call.admission)
	}
}

// next returns the waiter that may start, or nil. One that the law keeps back delays no call of a route with no limit.
func (s *adaptiveState) next(now time.Duration, opts *AdaptiveOptions) *waiter {
	w := s.Choose(s.NextLane(), func(w *waiter) bool { return s.passesOver(w, now, opts) })
	if s.law.Admits(w.Call.route, now) {
		return w
	}
	if !s.mixed {
		return nil
	}
	w = s.Find(func(w *waiter) bool { return w.Call.route.Cause() == adaptive.NotLimited })
	s.mixed = w != nil
	return w
}

func (s *adaptiveState) Serve(w *waiter) time.Duration {
	opts, now := s.read()
	switch err := w.Err(); {
	case errors.Is(err, context.Canceled):
		s.law.EndWait(w.Call.route, w.Call.arrived, now, adaptive.WalkedAway)
	case err != nil && w.Call.refusal.reason == "":
		s.law.EndWait(w.Call.route, w.Call.arrived, now, adaptive.TurnedAway)
	}
	s.admitQueued(now, opts)
	if w.Queued() && now >= w.Call.giveUp {
		s.turnAway(w, reasonWaitExpired, now, opts)
	}
	wake := w.Call.giveUp
	if w == s.Front() && s.law.Limit() > 0 {
		wake = min(wake, s.law.NextChance(now))
	}
	if wake >= forever {
		return 0
	}
	return max(wake-now, 1)
}

func (s *adaptiveState) TakeBack(w *waiter) { s.retire(w.Call.admission, outcome.KindRejected) }
