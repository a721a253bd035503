package hedge

import (
	"cmp"
	"errors"
	"runtime"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/budget"
)

// keep sets a aside if it is the best outcome so far for a race that nobody
// wins, and discards the one that is not. The earliest attempt is best.
func (r *race[T]) keep(a *attempt[T]) {
	best := &r.unanswered
	if a.answered {
		best, r.last = &r.answer, cmp.Or(a.ResultErr, r.last)
	}
	if *best == nil || a.Number < (*best).Number {
		a, *best = *best, a
	}
	if a != nil {
		a.held.Discard(r.next)
	}
}

// stop cancels the attempts and waits for them.
func (r *race[T]) stop() {
	r.stopTimer()
	r.rivals.Cancel()
	for r.running > 0 {
		if s := <-r.signals; !s.due {
			r.ended(s.attempt)
		}
	}
}

// reportLosers accounts for the attempts that ended after the race was decided.
func (r *race[T]) reportLosers() {
	for i := range r.attempts {
		if a := &r.attempts[i]; a.returned && !a.judged {
			r.refund(a)
			a.Report(r.ctx.WithAttempt(a.Number), true)
		}
	}
}

// raise repeats an attempt's panic or Goexit on the caller's goroutine.
func (r *race[T]) raise() {
	switch {
	case r.aborted == nil:
	case r.aborted.panicked != nil:
		r.aborted.panicked.Raise(r.ctx.WithAttempt(r.aborted.Number))
	default:
		runtime.Goexit()
	}
}

// takeOutcome takes a's outcome last, so that no panic of a discard function or of the
// budget's Key can leak it.
func (r *race[T]) takeOutcome(a *attempt[T]) outcome.Outcome[T] {
	r.refundUnused()
	for i := range r.attempts {
		if i != a.Number {
			r.attempts[i].held.Discard(r.next)
		}
	}
	return a.held.Take()
}

// giveUp returns the outcome of a race that nobody won.
//
// If every attempt was rejected or cancelled, that is the first attempt's error,
// which also matches the other rejections. If the budget refused the last hedge, a
// handled error also matches [budget.ErrExhausted].
func (r *race[T]) giveUp() outcome.Outcome[T] {
	if r.ctx.Err() != nil {
		return outcome.Outcome[T]{Err: r.interrupted()}
	}
	a := cmp.Or(r.answer, r.unanswered)
	out := r.takeOutcome(a)
	if out.Err != nil {
		out.Err = r.withOthers(out.Err)
		switch {
		case !a.Handled:
		case r.noTime != nil:
			out.Err = cause.WithLast(r.noTime, out.Err)
		case r.refused && !r.futile:
			out.Err = cause.WithLast(budget.ErrExhausted, out.Err)
		case len(r.attempts) < cap(r.attempts) && !r.futile && r.ctx.Repeatable() && loop.Stopped(r.ctx):
			out.Err = loop.Interrupted(r.ctx, out.Err, nil)
		}
	}
	return out
}

func (r *race[T]) interrupted() error {
	var cut, failure error
	for i := range r.attempts {
		a := &r.attempts[i]
		if a.answered || a.lost || a.rejected() {
			continue
		}
		// With no answer, a failure that an inner loop saw is the only one there is.
		if cut == nil || r.last == nil && lastFailure(cut) == nil && lastFailure(a.Err) != nil {
			cut = a.Err
		}
	}
	if r.answer != nil {
		failure = r.answer.ResultErr
	}
	return loop.Interrupted(r.ctx, cut, r.withOthers(failure))
}

// lastFailure returns the failures that came before a cancellation, or nil. An inner hedge may have added
// those of its other attempts.
func lastFailure(cancellation error) (last error) {
	if c, ok := errors.AsType[*outcome.CanceledError](cancellation); ok {
		last = c.Last
	}
	for inner, ok := errors.AsType[*failuresError](cancellation); ok; inner, ok = errors.AsType[*failuresError](inner.earliest) {
		last = both(last, inner.last)
	}
	return last
}

// withOthers adds to err the latest answer that failed. If no attempt answered it
// adds the rejections, since one can wrap a failure from before or after it.
func (r *race[T]) withOthers(err error) error {
	if r.answer != nil {
		return both(err, r.last)
	}
	for i := range r.attempts {
		switch a := &r.attempts[i]; {
		case a.lost, errors.Is(a.Err, outcome.ErrDrained): // Only what failed before it was stopped counts.
			err = both(err, lastFailure(a.Err))
		case a.rejected():
			err = both(err, a.Err)
		}
	}
	return err
}

// both adds last to err, unless err has it.
func both(err, last error) error {
	if err == nil || last == nil || errors.Is(err, last) {
		return cmp.Or(err, last)
	}
	return &failuresError{earliest: err, last: last}
}

// failuresError wraps the errors of two attempts, which often read the same.
type failuresError struct{ earliest, last error }

func (e *failuresError) Unwrap() []error { return []error{e.earliest, e.last} }

func (e *failuresError) Timeout() bool { return cause.IsTimeout(e.earliest, e.last) }

func (e *failuresError) Error() string {
	text := e.earliest.Error()
	if last := e.last.Error(); last != text {
		text += " (last failure: " + last + ")"
	}
	return text
}

// release leaves nothing behind, however Execute ends.
func (r *race[T]) release() {
	r.stop()
	defer r.discardFrom(0)
	r.refundUnused()
}

// refundUnused returns the token of a hedge that never started.
func (r *race[T]) refundUnused() {
	if r.paid {
		r.paid = false
		r.opts.Budget.Refund(r.ctx)
	}
}

// discardFrom discards what attempts n and up still have, even if that panics.
func (r *race[T]) discardFrom(n int) {
	if n < len(r.attempts) {
		defer r.discardFrom(n + 1)
		r.attempts[n].held.Discard(r.next)
	}
}
