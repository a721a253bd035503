package limiter

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
)

// adaptiveState is the state of one key: the calls in flight, those that wait, and the
// control that sets the limit.
type adaptiveState struct {
	fairQueue
	owner   *Adaptive
	watch   clock.Stopwatch
	control control
	backlog backlog
	notice  notice
	reason  *worded // nil until somebody asks for one

	// Only the calls of the last two generations count toward the limit. Newer calls have overtaken
	// an older one, so it must be a stream or have hung, and is not queued at the dependency.
	generation      uint32
	generationBegan time.Duration
	young, old      int
	// A call that fails at once counts until refusedUntil, as if it had taken the usual time.
	// Otherwise one free permit would let a whole flood through.
	refused      int
	refusedUntil time.Duration

	lastAdmitted, lastEnded time.Duration
}

// While a dependency does not answer, one call beyond the limit is let through at an interval between
// these. Otherwise calls that hang would keep every permit, and nothing would notice a recovery.
const minProbeInterval, maxProbeInterval = 250 * time.Millisecond, 2 * time.Second

// forgetAfter is how long a limit outlasts the last call.
const forgetAfter = time.Minute

func (s *adaptiveState) limit(opts *AdaptiveOptions) int {
	if s.control.limit == 0 || s.control.limit >= float64(opts.MaxLimit) {
		return opts.MaxLimit
	}
	return max(int(s.control.limit+0.5), opts.MinLimit)
}

func (s *adaptiveState) hasRoom(now time.Duration, opts *AdaptiveOptions) bool {
	if now >= s.refusedUntil {
		s.refused = 0
	}
	switch c := &s.control; {
	case s.InFlight() >= opts.MaxLimit:
		return false
	case c.limit == 0 || s.young+s.old+s.refused < s.limit(opts):
		return true
	case c.phase == stalled || c.silent(now):
		// The probes stay below a quarter of what the dependency is known to manage.
		return now-s.lastAdmitted >= min(max(seconds(4/c.idle.goodput), minProbeInterval), maxProbeInterval)
	}
	return false
}

// admit gives a permit to a call that asked for it at a.began.
func (s *adaptiveState) admit(now time.Duration, a *admission) {
	s.Take(a.tenant)
	s.young, s.lastAdmitted = s.young+1, now
	a.began, a.waited, a.generation = now, now-a.began, s.generation
}

// enter fills in the zero permit, or else returns a place in the queue or a refusal.
func (s *adaptiveState) enter(ctx pipeline.Context, owner *Adaptive, opts *AdaptiveOptions, tenant string, permit *Permit) (*waiter, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == nil {
		s.owner, s.watch, s.FrontKeepsTime = owner, clock.Start(ctx.Clock()), true
	}
	now, repeat := s.watch.Elapsed(), ctx.Attempt() > 0
	switch idle := now - s.lastEnded; {
	case s.InFlight() > 0 || s.control.limit == 0:
	case idle > forgetAfter:
		s.control.endEpisode(now)
	case idle > maxProbeInterval && s.control.phase == stalled:
		s.control.lift(now) // No probe has been made, so the stall may be long over.
	}
	s.control.arrive(now, repeat, s.young+s.old)
	s.admitQueued(now, opts)
	call := &permit.token
	call.tenant, call.began, call.repeat = s.Join(tenant, opts.MaxTenants), now, repeat
	if s.Len() == 0 && s.hasRoom(now, opts) {
		s.backlog.shrink(&s.control)
		s.admit(now, call)
		permit.issuer = s
		return nil, nil
	}
	s.control.window.heldBack, s.backlog.unhindered = true, 0
	w, reason := s.queueUp(ctx, *call, opts)
	if w == nil {
		s.backlog.lost++
		call.tenant.Done()
		*permit = Permit{refusal: refusal{reason: reason, limit: s.limit(opts)}}
		return nil, ErrAtCapacity
	}
	return w, nil
}

// queueUp returns a place in the queue for a call that has just arrived, or why it gets none.
func (s *adaptiveState) queueUp(ctx pipeline.Context, call admission, opts *AdaptiveOptions) (*waiter, string) {
	now, left := call.began, forever
	if deadline, ok := ctx.Deadline(); ok {
		left = deadline.Sub(ctx.Clock().Now())
	}
	own := s.LaneOf(call.tenant, priority.Of(ctx.AsContext()))
	brief := s.briefWait(left, opts)
	s.dropStale(now, brief, opts)
	wait := s.longestWait(left, brief, own, opts)
	if wait <= 0 {
		return nil, reasonWaitExpired
	}
	if s.hasEnoughWaiting(own, brief, opts) {
		return nil, reasonQueueFull
	}
	if s.Len() >= opts.MaxQueue {
		switch below := s.LaneBelow(own); {
		case below != nil && s.newestFirst(now, below, opts):
			s.turnAway(s.Oldest(below), reasonDisplaced, now, opts)
		case below != nil:
			s.turnAway(s.Newest(below), reasonDisplaced, now, opts)
		case own.Len() > 0 && s.newestFirst(now, own, opts):
			s.turnAway(s.Oldest(own), reasonDisplaced, now, opts)
		default:
			return nil, reasonQueueFull
		}
	}
	return s.Enqueue(own, waiting{admission: call, giveUp: now + wait, timeLeft: left}), ""
}

func (s *adaptiveState) turnAway(w *waiter, reason string, now time.Duration, opts *AdaptiveOptions) {
	s.backlog.lost++
	s.refuse(w, refusal{reason: reason, limit: s.limit(opts), waited: now - w.Call.began})
}

// admitQueued admits the waiters that there is room for. Call it when the limit or the calls in flight change.
func (s *adaptiveState) admitQueued(now time.Duration, opts *AdaptiveOptions) {
	if s.control.limit > 0 {
		s.notice.limit.Store(int64(s.limit(opts)))
	} else if s.notice.limit.Load() != 0 {
		s.notice.limit.Store(0)
	}
	for s.Len() > 0 && s.hasRoom(now, opts) {
		l := s.NextLane()
		w := s.Oldest(l)
		if s.newestFirst(now, l, opts) {
			w = s.Newest(l)
		}
		s.Dismiss(w, nil)
		s.admit(now, &w.Call.admission)
	}
	if s.Len() > 0 {
		s.control.window.heldBack = true
		s.backlog.noteWaiting(now - s.Front().Call.began)
	}
}

func (s *adaptiveState) Serve(w *waiter) time.Duration {
	opts, _ := s.owner.settings.Load()
	now := s.watch.Elapsed()
	if w.Err() != nil && !errors.Is(w.Err(), ErrAtCapacity) {
		s.backlog.lost++
		s.backlog.noteLeft(now - w.Call.began)
	}
	s.admitQueued(now, opts)
	if w.Queued() && now >= w.Call.giveUp {
		s.turnAway(w, reasonWaitExpired, now, opts)
	}
	wake := w.Call.giveUp
	if w == s.Front() { // Room can appear with no call ending, so the oldest waiter polls for it.
		wake = min(wake, now+minProbeInterval)
		if s.refused > 0 {
			wake = min(wake, s.refusedUntil)
		}
	}
	return max(wake-now, 1)
}

func (s *adaptiveState) TakeBack(w *waiter) { s.end(&w.Call.admission, outcome.KindRejected) }

func (s *adaptiveState) release(a admission, kind outcome.Kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(&a, kind)
}

func (s *adaptiveState) end(a *admission, kind outcome.Kind) {
	opts, _ := s.owner.settings.Load()
	now, e := s.watch.Elapsed(), ending{began: a.began, waited: a.waited, generation: a.generation, repeat: a.repeat, kind: kind, counted: true}
	s.GiveBack(a.tenant)
	s.lastEnded = now
	switch s.generation - a.generation {
	case 0:
		s.young--
	case 1:
		s.old--
	default:
		e.counted = false
	}
	if kind != outcome.KindRejected {
		e.overBound = opts.MaxLatency > 0 && now-a.began > opts.MaxLatency
		if e.overBound {
			e.kind = outcome.KindTimedOut
		}
		s.learn(&e, now)
	}
	s.admitQueued(now, opts)
}

func (s *adaptiveState) learn(e *ending, now time.Duration) {
	c, took := &s.control, now-e.began
	usual := seconds(c.usualLatency())
	switch {
	case e.kind == outcome.KindCanceled:
		s.backlog.noteLeft(e.waited + took)
	case e.late():
	case !e.answered():
		if c.limit > 0 && took < usual/2 {
			s.countRefused(now, usual)
		}
	case (c.phase == stalled || c.silent(now)) && e.began > c.lateness.answeredAt+usual:
		// A newer call was answered, so the calls that hang stop counting toward the limit.
		// Unless the dependency was overloaded, the calls lost behind them were no backlog.
		s.generation, s.generationBegan, s.young, s.old = s.generation+2, now, 0, 0
		if !c.episode.overloaded {
			s.backlog.lost = 0
		}
	case e.generation == s.generation && now-s.generationBegan > 4*max(took, usual):
		c.window.ended += s.old
		c.window.busy += float64(s.old) * 6 * max(took, usual).Seconds()
		s.generation, s.generationBegan, s.young, s.old = s.generation+1, now, 0, s.young
	}
	c.record(e, now, s.young+s.old+1)
}

// countRefused keeps counting a call that has just failed at once.
func (s *adaptiveState) countRefused(now, usual time.Duration) {
	if s.refused == 0 || now >= s.refusedUntil {
		s.refused, s.refusedUntil = 0, now+usual
		s.WakeFront()
	}
	s.refused++
}

func (s *adaptiveState) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.InFlight() == 0 && s.Len() == 0
}
