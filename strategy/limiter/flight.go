package limiter

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/adaptive"
)

// maxSpareFlights bounds the flights that a key keeps, so that a call need not allocate one.
const maxSpareFlights = 256

// flight is a call that has the permit of an [Adaptive]. It serves another once that permit is back.
type flight struct {
	adaptive.Call
	state  *adaptiveState // never changes, and its lock guards the rest
	serial uint64         // counts the calls that it has served
	stop   func() bool    // stops following the call's context, if that is followed
}

// ticket lets a call tell each [Adaptive] that admitted it how it fares while it has the permit.
// After that it does nothing, and nor does the zero ticket.
type ticket struct {
	flight  *flight
	serial  uint64
	suspect bool    // The route was in trouble when the call began.
	next    *ticket // of another Adaptive
}

// join returns a ticket for the flights of t and then those of other.
func (t ticket) join(other ticket) ticket {
	switch {
	case t.flight == nil:
		return other
	case other.flight == nil || t == other:
		return t
	case t.next == nil:
		t.next = new(other)
	default:
		t.next = new(t.next.join(other))
	}
	return t
}

func (t ticket) all() iter.Seq[ticket] {
	return func(yield func(ticket) bool) {
		for at := &t; at != nil && at.flight != nil; at = at.next {
			if !yield(*at) {
				return
			}
		}
	}
}

// whileOut runs f under the lock if the permit of t's first flight is still out.
func (t ticket) whileOut(f func(*adaptiveState)) {
	s := t.flight.state
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.flight.serial == t.serial {
		f(s)
	}
}

// respond ends the call's latency, although it keeps its permits.
func (t ticket) respond(kind outcome.Kind) {
	for one := range t.all() {
		one.whileOut(func(s *adaptiveState) { s.land(one.flight, kind) })
	}
}

// follow has the law told as soon as ctx ends, since a handler may return long after its caller has left.
// It needs the context of the call, as the one that Acquire got may bound only the wait.
func (t ticket) follow(ctx pipeline.Context) {
	for one := range t.all() {
		if one.suspect {
			one.followFirst(ctx)
		}
	}
}

func (t ticket) followFirst(ctx pipeline.Context) {
	stop := context.AfterFunc(ctx, func() {
		verdict := adaptive.Left
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			verdict = adaptive.TimedOut
		}
		t.whileOut(func(s *adaptiveState) {
			opts, now := s.read()
			s.law.Judge(&t.flight.Call, now, verdict)
			s.admitQueued(now, opts)
		})
	})
	t.whileOut(func(*adaptiveState) { stop, t.flight.stop = t.flight.stop, stop })
	if stop != nil { // The permit is back, or the flight was followed already.
		stop()
	}
}

func (s *adaptiveState) admit(r *adaptive.Route, arrived, now time.Duration, opts *AdaptiveOptions, a *admission) {
	s.Take(a.tenant)
	var f *flight
	if last := len(s.spare) - 1; last >= 0 {
		f, s.spare = s.spare[last], s.spare[:last]
	} else {
		f = &flight{state: s}
	}
	s.law.Start(&f.Call, r, arrived, now, now-arrived > max(opts.patience(), opts.OverloadWait))
	a.ticket = ticket{flight: f, serial: f.serial, suspect: r.Suspect(now)}
}

func (s *adaptiveState) release(a admission, kind outcome.Kind) {
	defer s.entry.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retire(a, kind)
}

// retire takes back a permit, and keeps its flight for another call.
func (s *adaptiveState) retire(a admission, kind outcome.Kind) {
	f := a.ticket.flight
	s.GiveBack(a.tenant)
	s.land(f, kind)
	if f.stop != nil {
		f.stop()
	}
	f.serial, f.stop = f.serial+1, nil
	if len(s.spare) < maxSpareFlights {
		s.spare = append(s.spare, f)
	}
}

// land tells the law how the call ended, or how its response began. It may be called again.
func (s *adaptiveState) land(f *flight, kind outcome.Kind) {
	opts, now := s.read()
	if kind == outcome.KindAnswered && opts.MaxLatency > 0 && f.Age(now) > opts.MaxLatency {
		kind = outcome.KindTimedOut
	}
	s.law.Judge(&f.Call, now, verdictOf(kind))
	s.law.Finish(&f.Call)
	s.admitQueued(now, opts)
}

func verdictOf(kind outcome.Kind) adaptive.Verdict {
	switch kind {
	case outcome.KindAnswered:
		return adaptive.Answered
	case outcome.KindOverloaded:
		return adaptive.Refused
	case outcome.KindTimedOut:
		return adaptive.TimedOut
	case outcome.KindCanceled:
		return adaptive.Left
	case outcome.KindRejected:
		return adaptive.Unsent
	}
	return adaptive.Failed
}
