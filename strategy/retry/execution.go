package retry

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/telemetry"
)

// ErrMaxElapsed is matched by the error of a call that was not retried because the
// next attempt would have started after MaxElapsed.
var ErrMaxElapsed = errors.New("no time left for retries")

// promptDivisor says what part of a timeout is prompt for the retry that follows it.
const promptDivisor = 4

// execution is the state of one call of Execute. Its methods are the steps of the loop.
type execution[T any] struct {
	loop.Series[T]
	opts      *Options[T]
	curve     backoff.Decorrelated
	firstStep int             // the attempt after which the backoff is at its first step
	elapsed   clock.Stopwatch // runs only if there is a MaxElapsed
	// paid says that the budget has paid for an attempt that has yet to fail. It did
	// so after attempt number paidAfter, which the budget's Key may have read, and
	// which ended in paidKind.
	paid      bool
	paidAfter int
	paidKind  outcome.Kind
	// paidTimeout is the timeout that ended that attempt, or 0 if none is known to have.
	paidTimeout time.Duration
	// wasted counts the paid retries that failed, until an attempt ends in an outcome that needs no retry.
	wasted int
}

// first makes the first attempt, or takes up the one that a resumed execution has inherited.
func (x *execution[T]) first(ctx pipeline.Context) {
	if attempt, broke := ctx.TakeResumed(); broke != nil {
		x.Number, x.Err, x.Outcome.Err = attempt, broke, broke
		return
	}
	x.Try(ctx)
}

// restart makes the latest attempt the first, and starts the delays and MaxElapsed afresh.
func (x *execution[T]) restart(ctx pipeline.Context) {
	x.Number, x.firstStep, x.wasted, x.curve = 0, 0, 0, backoff.Decorrelated{}
	if x.opts.MaxElapsed > 0 {
		x.elapsed = clock.Start(ctx.Clock())
	}
}

// judge sets Handled, and tells the budget how the attempt ended.
func (x *execution[T]) judge(ctx pipeline.Context) {
	if x.Err != nil && isPermanent(x.Err) {
		x.Err = clearPermanent(x.Err)
		x.Outcome.Err = x.Err
	} else {
		x.Handled = x.opts.ShouldHandle(predicate.Arguments[T]{Context: ctx, Outcome: x.Outcome, Attempt: x.Number})
	}
	switch {
	case x.opts.Budget == nil:
	case x.Err == nil && !x.Handled:
		x.opts.Budget.Deposit(ctx)
		if x.paid && x.paidKind == outcome.KindTimedOut && x.Duration < x.paidTimeout/promptDivisor {
			x.opts.Budget.Reward(ctx.WithAttempt(x.paidAfter))
		}
	case x.paid && pipeline.KindOf(ctx, x.Outcome) != outcome.KindRejected:
		x.paid = false
		x.wasted++
	}
	if x.wasted > 0 && !x.Handled && ctx.Err() == nil {
		x.wasted = 0
	}
}

func (x *execution[T]) spent() bool {
	return x.Number >= x.opts.MaxRetryAttempts && x.opts.MaxRetryAttempts != Unlimited
}

// plan returns the delay before the next attempt, or why there will be none.
func (x *execution[T]) plan(ctx pipeline.Context) (delay time.Duration, refusal error) {
	o := x.opts
	delay, asked := x.nextDelay(ctx)
	switch {
	case ctx.Err() != nil:
		return delay, nil // The pause finds a done context, so that it always ends the same way.
	case o.MaxRetryAfter > 0 && asked > o.MaxRetryAfter:
		return 0, fmt.Errorf("asked to retry in %v, but the limit is %v", asked, o.MaxRetryAfter)
	case x.tooLate(delay):
		return 0, ErrMaxElapsed
	}
	if o.GiveUpEarly {
		if deadline, ok := ctx.Deadline(); ok && delay >= deadline.Sub(ctx.Clock().Now()) {
			return 0, &outcome.NoTimeError{Delay: delay, Deadline: deadline}
		}
	}
	if o.Budget != nil && !x.paid {
		kind := pipeline.KindOf(ctx, x.Outcome)
		if !o.Budget.WithdrawAfter(ctx, kind) {
			return 0, budget.ErrExhausted
		}
		x.paid, x.paidAfter, x.paidKind = true, x.Number, kind
		x.paidTimeout = timeoutOf(x.Err)
		x.Timed = x.Timed || x.paidTimeout > 0
	}
	return delay, nil
}

// announce tells the listeners and the hook that a retry follows.
func (x *execution[T]) announce(ctx pipeline.Context, delay time.Duration) {
	x.Report(ctx, false)
	x.ReportRetry(ctx, delay)
	if x.opts.OnRetry != nil {
		x.opts.OnRetry(Retrying[T]{Context: ctx, Outcome: x.Outcome, Attempt: x.Number, Delay: delay, Duration: x.Duration})
	}
}

// tooLate reports whether an attempt after delay would start after MaxElapsed.
func (x *execution[T]) tooLate(delay time.Duration) bool {
	return x.opts.MaxElapsed > 0 && delay > x.opts.MaxElapsed-x.elapsed.Elapsed()
}

// pause waits for the next attempt. If that must not start after all, it returns the
// execution's outcome and false.
func (x *execution[T]) pause(ctx pipeline.Context, delay time.Duration) (out outcome.Outcome[T], ok bool) {
	if x.tooLate(delay) && ctx.Err() == nil { // A slow hook has used up the time.
		return x.takeWithReason(ctx, ErrMaxElapsed), false
	}
	if delay == 0 && x.opts.MaxRetryAttempts == Unlimited {
		runtime.Gosched() // Whoever can end this loop may need the processor.
	}
	switch {
	case !x.Pause(ctx, delay):
		out.Err = x.Interrupted(ctx)
	case !x.tooLate(0):
	case x.Earlier == nil: // The timer was late, and a handled result is gone by now.
		out.Err = ErrMaxElapsed
	default:
		out.Err = cause.WithLast(ErrMaxElapsed, x.Earlier)
	}
	return out, out.Err == nil
}

// finish returns the outcome of an attempt that needs no retry, or may have none.
func (x *execution[T]) finish(ctx pipeline.Context) outcome.Outcome[T] {
	if x.Timed { // Without listeners it is not, and there is nothing to report.
		x.GaveUp = x.whyNoRetry(ctx)
		x.Report(ctx, true)
	}
	if x.Err == nil && !x.Handled && !x.owes() {
		return x.Take()
	}
	drained := x.drained(ctx)
	if !drained { // Otherwise the caller does well to try another process.
		x.tellTrackers(ctx)
	}
	if x.Err != nil && (x.Number > 0 || x.Earlier != nil || drained && x.Handled) {
		x.addEarlierFailure(ctx, drained)
	}
	if x.owes() {
		x.settle(ctx) // This comes first, so that a panic in the budget's Key cannot leak the result.
	}
	return x.Take()
}

// drained reports whether a drain has stopped the latest attempt from starting, or stops the next.
func (x *execution[T]) drained(ctx pipeline.Context) bool {
	wanted := x.Handled && !x.spent() && ctx.Repeatable() || errors.Is(x.Err, outcome.ErrDrained)
	return wanted && loop.Drained(ctx, nil) != nil
}

// whyNoRetry returns "" if the latest outcome needs no retry, or the retries are spent.
func (x *execution[T]) whyNoRetry(ctx pipeline.Context) string {
	if !x.spent() && (x.Handled || errors.Is(x.Err, outcome.ErrUnknown)) {
		return cmp.Or(ctx.Account().Reason, outcome.ErrUnknown.Error())
	}
	return ""
}

// addEarlierFailure completes a last error that may say nothing of the dependency.
//
// An error that matches neither the context's error nor its cause, such as a gRPC
// Canceled status, cannot be told from a failure. On a done context,
// CanceledError.Last therefore wraps both it and the failure before it.
func (x *execution[T]) addEarlierFailure(ctx pipeline.Context, drained bool) {
	if drained || ctx.Err() != nil {
		x.Outcome = outcome.Outcome[T]{Err: x.Interrupted(ctx)}
	} else {
		x.Outcome.Err = x.Failure()
	}
}

// giveUp reports that a handled outcome is not retried, and returns it.
func (x *execution[T]) giveUp(ctx pipeline.Context, refusal error) outcome.Outcome[T] {
	exhausted := errors.Is(refusal, budget.ErrExhausted) // That has an event of its own.
	if !exhausted && ctx.Listening() {
		x.GaveUp = refusal.Error()
	}
	x.Report(ctx, true)
	if exhausted && ctx.Listening() {
		e := x.Event(budget.OnBudgetExhausted, telemetry.ClassGaveUp, telemetry.Warning)
		e.Key, e.Reason = x.opts.Budget.Explain(ctx)
		ctx.Report(e)
	}
	return x.takeWithReason(ctx, refusal)
}

// takeWithReason returns the latest outcome, and adds to its error why it is not retried.
func (x *execution[T]) takeWithReason(ctx pipeline.Context, refusal error) outcome.Outcome[T] {
	x.tellTrackers(ctx)
	if x.Err != nil {
		x.Outcome.Err = cause.WithLast(refusal, x.Failure())
	}
	x.settle(ctx)
	return x.Take()
}

// owes reports whether the budget has yet to hear how the retries ended.
func (x *execution[T]) owes() bool { return x.paid || x.wasted > 0 }

// settle gives back the token of a retry that succeeded or never reached the dependency, and reports those in vain.
func (x *execution[T]) settle(ctx pipeline.Context) {
	wasted := x.wasted
	x.wasted = 0
	if x.paid {
		x.paid = false
		x.opts.Budget.RefundAfter(ctx.WithAttempt(x.paidAfter), x.paidKind)
	}
	if wasted > 0 {
		x.opts.Budget.Waste(ctx.WithAttempt(x.paidAfter), wasted)
	}
}

// release leaves nothing behind, however Execute ends.
func (x *execution[T]) release(ctx pipeline.Context) {
	if x.owes() {
		defer x.settle(ctx) // It must also happen if the discard function panics.
	}
	x.Discard(x.Next)
}

// timeoutOf returns the limit of the timeout that err reports, or 0.
func timeoutOf(err error) time.Duration {
	if timeout, ok := errors.AsType[*outcome.TimeoutError](err); ok && timeout != nil {
		return timeout.Limit
	}
	return 0
}
