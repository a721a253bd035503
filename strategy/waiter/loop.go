package waiter

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/telemetry"
)

// execution is the state of one wait. Its methods are the steps of the loop.
type execution[T any] struct {
	loop.Series[T]
	opts     *Options[T]
	schedule schedule
	// caller is the strategy's context, and bounded is that with MaxWait as a deadline.
	caller, bounded pipeline.Context
	elapsed         clock.Stopwatch // runs only if something reads it

	unreleased bool        // the latest outcome is an output that release has not seen
	output     T           // the latest output that no discard function took
	explained  explanation // of the latest output
}

// run polls until the wait settles, which gives nil, or ends in an error.
func (x *execution[T]) run() error {
	x.Timed = x.opts.OnProgress != nil || x.opts.MaxWait > 0 || x.caller.Listening()
	if x.Timed {
		x.elapsed = clock.Start(x.caller.Clock())
	}
	for {
		x.Try(x.bounded)
		x.unreleased = x.Err == nil
		if x.unreleased {
			x.ForgetReached() // The dependency has answered since it failed.
		}
		ctx, polled := x.caller.WithAttempt(x.Number), x.elapsed.Elapsed()
		if over, err := x.judge(ctx); over {
			x.Report(ctx, true)
			return err
		}
		delay, err := x.plan(ctx, polled)
		x.Report(ctx, err != nil)
		if err != nil {
			return err
		}
		x.announce(ctx, delay, polled)
		if err := x.pause(ctx, delay); err != nil {
			return err
		}
	}
}

// judge reports whether the latest poll ends the wait, and with which error.
func (x *execution[T]) judge(ctx pipeline.Context) (over bool, err error) {
	cutOff := x.Err != nil && x.bounded.Err() != nil
	var state State
	if !cutOff {
		state = x.match(ctx)
	}
	switch {
	case state == Success:
		return true, nil
	case ctx.Err() != nil:
		return true, x.Interrupted(ctx)
	case !cutOff && state == 0 && ctx.IsCancellation(x.Err):
		return true, x.cutShort()
	}
	x.Handled = true
	switch {
	case cutOff:
		return true, x.outOfTime(x.cutShort())
	case state == Failure && x.hadNoTime():
		return true, x.outOfTime(x.Failure())
	case state == Failure, errors.Is(x.Err, outcome.ErrUnknown):
		return true, &FailedError{Attempts: x.Number + 1, Err: x.Failure()}
	}
	return false, nil
}

// match returns the state of the first acceptor that matches the latest poll, or 0.
func (x *execution[T]) match(ctx pipeline.Context) (state State) {
	for _, a := range x.opts.Acceptors {
		if a.Matcher(predicate.Arguments[T]{Context: ctx, Outcome: x.Outcome, Attempt: x.Number}) {
			state = a.State
			break
		}
	}
	// Explain runs now, because the output may be discarded before the wait runs out.
	if state != Success && x.Err == nil && x.opts.Explain != nil {
		x.explained.message, x.explained.problem = x.opts.Explain(x.Outcome.Value)
	}
	return state
}

// plan returns the delay before the next poll, or the error of a wait that may not make one.
func (x *execution[T]) plan(ctx pipeline.Context, polled time.Duration) (time.Duration, error) {
	if x.Number+1 == x.opts.MaxAttempts {
		return 0, &MaxAttemptsExceededError{Attempts: x.Number + 1, Err: x.Failure()}
	}
	delay, asked := x.schedule.backoff(x.Number, ctx.Randomizer()), false
	if generate := x.opts.DelayGenerator; generate != nil {
		if d, ok := generate(predicate.Arguments[T]{Context: ctx, Outcome: x.Outcome, Attempt: x.Number, Delay: delay}); ok && x.usable(d) {
			delay, asked = d, true
		}
	}
	delay, fits := x.schedule.fit(delay, asked, x.Duration, polled)
	if !fits {
		return 0, x.outOfTime(x.Failure())
	}
	if loop.Drained(ctx, nil) != nil {
		return 0, x.Interrupted(ctx)
	}
	ctx.NextPoll()
	if !ctx.Repeatable() {
		x.GaveUp = ctx.Account().Reason
		err := fmt.Errorf("%w: %s", pipeline.ErrNotRepeatable, x.GaveUp)
		if x.Err != nil {
			err = cause.WithLast(err, x.Failure())
		}
		return 0, &MaxAttemptsExceededError{Attempts: x.Number + 1, Err: err}
	}
	return delay, nil
}

// usable reports whether a generated delay may replace the backoff. With none at all the
// waiter would poll without a pause, and an absurd one would make a wait endless.
func (x *execution[T]) usable(d time.Duration) bool {
	return d > 0 && (x.opts.MaxWait > 0 || d <= check.MaxDuration)
}

// announce tells the listeners and the hook that another poll follows.
func (x *execution[T]) announce(ctx pipeline.Context, delay, polled time.Duration) {
	x.ReportRetry(ctx, delay)
	if x.opts.OnProgress != nil {
		x.opts.OnProgress(Progress[T]{
			Context: x.bounded.WithAttempt(x.Number), Outcome: x.Outcome, Attempt: x.Number, Delay: delay, Elapsed: polled,
		})
	}
}

// pause waits for the next poll, and returns an error if the wait ends first.
func (x *execution[T]) pause(ctx pipeline.Context, delay time.Duration) error {
	x.release()
	failure := x.Failure()
	switch {
	case x.Pause(x.bounded, x.schedule.trim(delay, x.elapsed.Elapsed())):
		return nil
	case loop.Stopped(ctx):
		return x.Interrupted(ctx)
	}
	// A slow hook or a late timer has used up the time. The latest poll has had its event, which promised another.
	err := x.outOfTime(failure)
	ctx.Report(telemetry.Event{
		Name: timeout.OnTimeout, Class: telemetry.ClassDetail, Severity: telemetry.Error, Attempt: x.Number, Duration: x.opts.MaxWait, Err: err,
	})
	return err
}

// release discards the latest output, and keeps it for the caller if nothing took it.
func (x *execution[T]) release() {
	if x.unreleased && !x.Discard(x.Next) {
		x.output = x.Outcome.Value
	}
	x.unreleased = false
}

func (x *execution[T]) outOfTime(last error) error {
	return &MaxWaitExceededError{Attempts: x.Number + 1, MaxWait: x.opts.MaxWait, Err: last}
}

// cutShort returns the error of a poll that was cut short, with the failure before
// it, unless an inner loop has added a later one.
func (x *execution[T]) cutShort() error {
	if inner, ok := errors.AsType[*outcome.CanceledError](x.Err); x.Earlier == nil || ok && inner.Last != nil {
		return x.Failure()
	}
	return cause.WithLast(x.Err, x.Earlier)
}

// hadNoTime reports whether an inner layer gave up on the poll because MaxWait, and
// not the caller's deadline, was too near.
func (x *execution[T]) hadNoTime() bool {
	e, ok := errors.AsType[*outcome.NoTimeError](x.Err)
	if !ok {
		return false
	}
	own, _ := x.bounded.Deadline()
	inherited, _ := x.caller.Deadline()
	return e.Deadline.Equal(own) && !own.Equal(inherited)
}
