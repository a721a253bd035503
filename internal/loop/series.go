// Package loop has what the strategies that repeat a call have in common.
package loop

import (
	"math"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
)

// Series is the attempts that a retry or a waiter makes in one execution. The
// strategy calls Try and judges the outcome. Then it either reports the attempt
// as the last and returns, or calls ReportRetry and Pause and tries again.
//
// Set Next and Strategy first, and defer Discard.
type Series[T any] struct {
	Next pipeline.Next[T]
	// Timed has Try measure Duration. Set it if there are listeners.
	Timed bool
	// Held is the latest attempt's outcome, and Attempt what events say of it.
	Held[T]
	Attempt
	// Earlier is the latest failure of an attempt that was followed by a pause.
	Earlier error

	reached error // the latest such failure that reached the dependency
}

// Try makes the attempt that Number names.
func (s *Series[T]) Try(ctx pipeline.Context) {
	var watch clock.Stopwatch
	if s.Timed {
		watch = clock.Start(ctx.Clock())
	}
	s.Call(ctx.WithAttempt(s.Number), s.Next)
	s.Duration, s.Err, s.Handled = watch.Elapsed(), s.Outcome.Err, false
	if s.Timed {
		s.ResultErr = pipeline.ErrorOf(ctx, s.Outcome)
	}
}

// Failure returns the latest attempt's error. To a rejection it adds the latest
// failure that reached the dependency, which would otherwise be lost.
func (s *Series[T]) Failure() error { return s.WithReached(s.Err) }

// WithReached adds to a rejection the latest failure that reached the dependency.
func (s *Series[T]) WithReached(err error) error {
	if s.Err != nil && Reached(s.Err) {
		return AfterFailure(err, s.Err)
	}
	return AfterFailure(err, s.reached)
}

// ForgetReached keeps a later rejection from naming the failures so far.
func (s *Series[T]) ForgetReached() { s.reached = nil }

// Pause discards the latest outcome and sleeps for delay. It reports whether ctx has
// not [Stopped], and then moves on to the next attempt's number.
func (s *Series[T]) Pause(ctx pipeline.Context, delay time.Duration) bool {
	if s.Owned() && s.Err == nil {
		if err := pipeline.ErrorOf(ctx, s.Outcome); err != nil {
			s.Earlier, s.reached = err, err
		}
	}
	s.Discard(s.Next)
	// On a done context the attempt may have been cut short, so Interrupted must judge its error.
	if s.Err != nil && ctx.Err() == nil {
		if Reached(s.Err) {
			s.Earlier, s.reached = s.Err, s.Err
		} else {
			s.Earlier = AfterFailure(s.Err, s.reached)
		}
		s.Err = nil
	}
	if ctx.Sleep(delay) != nil {
		return false
	}
	s.Number = min(s.Number, math.MaxInt-1) + 1
	return true
}

// Interrupted returns the error of a series whose context has [Stopped].
func (s *Series[T]) Interrupted(ctx pipeline.Context) error {
	return s.WithReached(Interrupted(ctx, s.Err, s.Earlier))
}
