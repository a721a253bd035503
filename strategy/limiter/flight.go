package limiter

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/adaptive"
)

// maxSpareFlights bounds the flights that a key keeps, so that a call need not allocate one.
const maxSpareFlights = 256

// flight is a call that has the permit of an [Adaptive].
type flight struct {
	adaptive.Call
	suspect bool        // Its route was in trouble when it began.
	stop    func() bool // stops following its context, if that is followed
}

func (s *adaptiveState) admit(r *adaptive.Route, arrived, now time.Duration, a *admission) {
	s.Take(a.tenant)
	if last := len(s.spare) - 1; last >= 0 {
		a.flight, s.spare = s.spare[last], s.spare[:last]
	} else {
		a.flight = new(flight)
	}
	s.law.Start(&a.flight.Call, r, arrived, now)
	a.flight.suspect, a.flight.stop = r.Suspect(now), nil
}

// follow has the law told as soon as ctx ends, since a handler may return long after its caller has left.
func (s *adaptiveState) follow(ctx pipeline.Context, f *flight) {
	f.stop = context.AfterFunc(ctx, func() {
		verdict := adaptive.Left
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			verdict = adaptive.TimedOut
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		opts, now := s.read()
		s.law.Judge(&f.Call, now, verdict)
		s.admitQueued(now, opts)
	})
}

func (s *adaptiveState) respond(a admission, kind outcome.Kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.land(a.flight, kind)
}

func (s *adaptiveState) release(a admission, kind outcome.Kind) {
	defer s.entry.Done()
	f := a.flight
	unused := f.stop == nil || f.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.GiveBack(a.tenant)
	s.land(f, kind)
	if unused && len(s.spare) < maxSpareFlights {
		f.stop = nil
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
