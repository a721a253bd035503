package standard

import (
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/timeout"
)

// attemptsInTotal is the ratio of the default timeouts, which a longer deadline keeps.
const attemptsInTotal = stack.TotalTimeout / stack.AttemptTimeout

// timeouts returns the two layers. Either may be nil.
func (o *Options[T]) timeouts() (total, attempt pipeline.Strategy[T]) {
	total, attempt = o.timeout("total_timeout", o.TotalTimeout, nil), o.timeout("attempt_timeout", o.AttemptTimeout, nil)
	flexibleTotal := o.FlexibleTimeouts && o.TotalTimeout == stack.TotalTimeout
	if flexibleTotal {
		total = &flexible[T]{total, pipeline.Inspect(total), callerHasDeadline}
	}
	switch tooLong := o.TotalTimeout > 0 && o.AttemptTimeout > o.TotalTimeout; {
	case tooLong:
		if o.retries() {
			total = warned[T]{total, options.Warnf("", "is %v, below AttemptTimeout, %v, so a call that hangs is never retried", o.TotalTimeout, o.AttemptTimeout)}
		}
		if !flexibleTotal {
			return total, nil
		}
		// Only a caller's deadline lets this one be reached, and the total's warning has said enough.
		details := pipeline.Inspect(attempt)
		details.Warnings = nil
		attempt = &flexible[T]{attempt, details, func(ctx pipeline.Context) bool { return !callerHasDeadline(ctx) }}
	case !o.FlexibleTimeouts || o.AttemptTimeout != stack.AttemptTimeout:
	case !o.retries() && o.TotalTimeout > 0:
		details := pipeline.Inspect(attempt)
		details.Summary, details.Bounds, details.Warnings = "unused, since there are no retries", nil, nil
		attempt = &flexible[T]{attempt, details, func(pipeline.Context) bool { return true }}
	default:
		bounded := o.TotalTimeout > 0
		attempt = &flexible[T]{o.timeout("attempt_timeout", o.AttemptTimeout, shareOfDeadline), pipeline.Inspect(attempt), func(ctx pipeline.Context) bool {
			if callerHasDeadline(ctx) && ctx.Attempt() > 0 { // The call may be one that needs longer than the first attempt had.
				return true
			}
			return (bounded || callerHasDeadline(ctx)) && pipeline.IsWrite(ctx.Context)
		}}
	}
	return total, attempt
}

func (o *Options[T]) retries() bool { return o.Retry != nil && o.Retry.MaxRetryAttempts > 0 }

func (o *Options[T]) timeout(name string, d time.Duration, generator func(pipeline.Context) (time.Duration, bool)) pipeline.Strategy[T] {
	if d == 0 {
		return nil
	}
	return timeout.New(timeout.Options[T]{Name: o.partName(name), Timeout: d, TimeoutGenerator: generator})
}

func callerHasDeadline(ctx pipeline.Context) bool {
	_, ok := ctx.CallerDeadline()
	return ok
}

// shareOfDeadline returns the attempt timeout for a caller who allows more than the default total.
func shareOfDeadline(ctx pipeline.Context) (time.Duration, bool) {
	if !callerHasDeadline(ctx) {
		return 0, false
	}
	deadline, _ := ctx.Deadline()
	share := (deadline.Sub(ctx.Clock().Now()) / attemptsInTotal).Round(time.Second)
	return share, share > stack.AttemptTimeout
}

// flexible is a timeout that some calls pass by. It describes itself as it applies to the others.
type flexible[T any] struct {
	timeout pipeline.Strategy[T]
	details inspect.Details
	spares  func(pipeline.Context) bool
}

func (f *flexible[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	if f.spares(ctx) {
		return next.Call(ctx)
	}
	return f.timeout.Execute(ctx, next)
}

func (f *flexible[T]) Inspect() inspect.Details { return f.details }
