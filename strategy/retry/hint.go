package retry

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// HintedDelay is a DelayGenerator that waits as long as the outcome's
// retry-after hint asks; see [outcome.RetryAfter]. Without a hint the backoff applies.
//
// MaxDelay does not cap a hint, so set MaxRetryAfter.
func HintedDelay[T any](args predicate.Arguments[T]) (time.Duration, bool) {
	return outcome.RetryAfter(pipeline.ErrorOf(args.Context, args.Outcome))
}

// nextDelay returns the wait before the next attempt, and what the generator asked for, or 0.
func (x *execution[T]) nextDelay(ctx pipeline.Context) (delay, asked time.Duration) {
	o := x.opts
	delay = o.backoff(x.Number-x.firstStep, &x.curve, ctx.Randomizer())
	delay = x.spreadTimeout(ctx, delay)
	if o.DelayGenerator == nil {
		return delay, 0
	}
	asked, ok := o.DelayGenerator(predicate.Arguments[T]{Context: ctx, Outcome: x.Outcome, Attempt: x.Number, Delay: delay})
	switch {
	case !ok || asked < 0:
		return delay, 0
	case !x.isHint(ctx, asked):
		return asked, asked
	}
	if wait := ctx.Account().Hint; wait >= 0 && wait < asked {
		asked = wait // The hint was one endpoint's, and another is free sooner.
	}
	spread := x.spread(ctx, asked)
	// A hint in a result, as Retry-After is, says only when not to come. One of 0 says nothing.
	if spread <= delay && x.Err == nil || asked == 0 {
		return delay, asked
	}
	x.firstStep, x.curve = x.Number+1, backoff.Decorrelated{} // The dependency has set a new pace.
	return spread, asked
}

// isHint reports whether d is the wait that the dependency asked for. The hint of a local
// rejection does not count, since it is exact and is this caller's alone.
func (x *execution[T]) isHint(ctx pipeline.Context, d time.Duration) bool {
	err := pipeline.ErrorOf(ctx, x.Outcome)
	hint, ok := outcome.RetryAfter(err)
	return ok && hint == d && outcome.KindOf(err) != outcome.KindRejected
}

// spread adds up to a fifth to a hint if jitter is on, so that its clients do not return in step.
func (x *execution[T]) spread(ctx pipeline.Context, hint time.Duration) time.Duration {
	if !x.opts.UseJitter {
		return hint
	}
	return x.jitter(ctx, hint, hint/5)
}

// spreadTimeout lengthens the delay after a timeout, as TimeoutSpread asks.
func (x *execution[T]) spreadTimeout(ctx pipeline.Context, delay time.Duration) time.Duration {
	longest := x.opts.longestSpread(timeoutOf(x.Err))
	if longest <= delay {
		return delay
	}
	return x.jitter(ctx, delay, longest-delay)
}

// longestSpread returns the longest delay that TimeoutSpread gives after the given timeout.
func (o *Options[T]) longestSpread(timeout time.Duration) time.Duration {
	if !o.UseJitter || o.TimeoutSpread == 0 {
		return 0
	}
	return min(backoff.Linear(timeout, o.TimeoutSpread-1), cmp.Or(o.MaxDelay, backoff.Forever))
}

// jitter adds up to most to delay. It takes at most half of the time to spare, so that a retry that would fit still does.
func (x *execution[T]) jitter(ctx pipeline.Context, delay, most time.Duration) time.Duration {
	left := backoff.Forever
	if deadline, ok := ctx.Deadline(); ok {
		left = deadline.Sub(ctx.Clock().Now())
	}
	if x.opts.MaxElapsed > 0 {
		left = min(left, x.opts.MaxElapsed-x.elapsed.Elapsed())
	}
	if left <= delay {
		return delay
	}
	return backoff.Between(delay, delay+min(most, (left-delay)/2), ctx.Randomizer())
}
