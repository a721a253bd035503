package retry

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// Do calls op, and again if it fails. With no options it retries every error but
// a cancellation or a [Permanent] one, 3 times. The delay starts at about 100
// milliseconds and doubles, with jitter, up to 30 seconds.
//
// An error with a retry-after hint is retried when the hint says; see
// [outcome.WithRetryAfter]. Do returns at once if a hint is above a minute, or if
// the next attempt would not start before the deadline of ctx. Its error always
// matches op's last one.
//
// Inside an execution it uses that pipeline's clock, randomizer and listeners. An
// invalid option gives an error before any call.
func Do(ctx context.Context, op func(context.Context) error, opts ...Option) error {
	if op == nil {
		return do(ctx, nil, opts)
	}
	return do(ctx, func(ctx context.Context) (noResult, error) { return noResult{}, op(ctx) }, opts)
}

// DoValue is [Do] for an operation with a result. It returns that of the last call.
func DoValue[T any](ctx context.Context, op func(context.Context) (T, error), opts ...Option) (value T, err error) {
	if op == nil {
		return value, do(ctx, nil, opts)
	}
	err = do(ctx, func(ctx context.Context) (_ noResult, err error) {
		value, err = op(ctx)
		return noResult{}, err
	}, opts)
	return value, err
}

// noResult is the result type of the loop in Do, whose options concern only errors.
type noResult = struct{}

// doDefaults is the strategy of a Do with no options. Nothing writes to it.
var doDefaults = strategy[noResult]{Options[noResult]{
	ShouldHandle:     predicate.Failures[noResult](),
	MaxRetryAttempts: 3,
	Backoff:          Exponential,
	Delay:            100 * time.Millisecond,
	MaxDelay:         30 * time.Second,
	UseJitter:        true,
	DelayGenerator:   HintedDelay[noResult],
	MaxRetryAfter:    time.Minute,
	GiveUpEarly:      true,
}}

func do(ctx context.Context, op func(context.Context) (noResult, error), opts []Option) error {
	var p check.Problems
	if ctx == nil {
		p.Addf("ctx", "is nil")
	}
	if op == nil {
		p.Addf("op", "is nil")
	}
	s := &doDefaults
	if len(opts) > 0 {
		s = new(doDefaults)
	}
	for _, o := range opts {
		if o.apply == nil {
			continue
		}
		if err := o.apply(&s.Options); err != nil {
			p.Add(err)
		}
	}
	if err := p.Err(); err != nil {
		return fmt.Errorf("retry.Do: %w", err)
	}
	_, err := pipeline.Apply(ctx, s, op)
	return err
}

// Option changes what [Do] and [DoValue] do. Of two that set the same thing, the
// later one counts. The zero Option changes nothing.
type Option struct {
	apply func(*Options[noResult]) error
}

// WithMaxRetries sets the number of calls after the first: 0 or more, or [Unlimited].
func WithMaxRetries(n int) Option {
	return Option{func(o *Options[noResult]) error {
		var p check.Problems
		p.AtLeast("WithMaxRetries: n", n, 0)
		o.MaxRetryAttempts = n
		return p.Err()
	}}
}

// WithBackoff sets the first delay, which then doubles, and the longest. Both have
// jitter, and are at most 24 hours.
func WithBackoff(first, longest time.Duration) Option {
	return Option{func(o *Options[noResult]) error {
		var p check.Problems
		p.Period("WithBackoff: first", first)
		if p.Period("WithBackoff: longest", longest); longest > 0 && longest < first {
			p.Addf("WithBackoff: longest", "is %v: must be at least first, %v", longest, first)
		}
		o.Backoff, o.Delay, o.MaxDelay, o.UseJitter = Exponential, first, longest, true
		return p.Err()
	}}
}

// WithConstantDelay waits exactly d before each retry: from 0 to 24 hours.
func WithConstantDelay(d time.Duration) Option {
	return Option{func(o *Options[noResult]) error {
		var p check.Problems
		p.Delay("WithConstantDelay: d", d)
		o.Backoff, o.Delay, o.MaxDelay, o.UseJitter = Constant, d, 0, false
		return p.Err()
	}}
}

// WithMaxElapsed starts no attempt later than d after the first, and follows any
// hint that fits in that time. The error then matches [ErrMaxElapsed]. The number
// of retries still applies: for time alone, add WithMaxRetries([Unlimited]).
func WithMaxElapsed(d time.Duration) Option {
	return Option{func(o *Options[noResult]) error {
		var p check.Problems
		if d <= 0 {
			p.Addf("WithMaxElapsed: d", "is %v: must be above 0", d)
		}
		o.MaxElapsed, o.MaxRetryAfter = d, 0
		return p.Err()
	}}
}

// WithRetryIf retries only the errors for which match returns true.
func WithRetryIf(match func(error) bool) Option {
	handles := predicate.Errors[noResult](match)
	return Option{func(o *Options[noResult]) error {
		if match == nil {
			return &check.FieldError{Field: "WithRetryIf: match", Reason: "is nil"}
		}
		o.ShouldHandle = handles
		return nil
	}}
}

// WithOnRetry runs hook before each wait, with the number, from 0, of the attempt
// that failed, its error and the delay. A nil hook is none.
func WithOnRetry(hook func(attempt int, err error, delay time.Duration)) Option {
	var onRetry func(Retrying[noResult])
	if hook != nil {
		onRetry = func(r Retrying[noResult]) { hook(r.Attempt, r.Outcome.Err, r.Delay) }
	}
	return Option{func(o *Options[noResult]) error {
		o.OnRetry = onRetry
		return nil
	}}
}
