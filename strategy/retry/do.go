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
// An error with a retry-after hint is retried no sooner than the hint says; see
// [outcome.WithRetryAfter]. Do returns at once if a hint is above a minute, or if
// the next attempt would not start before the deadline of ctx. Its error always
// matches op's last one.
//
// Inside an execution it uses that pipeline's clock, randomizer and listeners. An
// invalid option gives an error before any call.
func Do(ctx context.Context, op func(context.Context) error, opts ...Option) error {
	var call func(context.Context) (struct{}, error)
	if op != nil {
		call = func(ctx context.Context) (struct{}, error) { return struct{}{}, op(ctx) }
	}
	_, err := DoValue(ctx, call, opts...)
	return err
}

// DoValue is [Do] for an operation with a result.
func DoValue[T any](ctx context.Context, op func(context.Context) (T, error), opts ...Option) (T, error) {
	s, err := doStrategy(ctx != nil, op != nil, opts)
	if err != nil {
		var zero T
		return zero, err
	}
	return pipeline.DoWith(ctx, s, op)
}

// doDefaults is the strategy of a Do with no options. Nothing writes to it.
var doDefaults = strategy[any]{Options[any]{
	ShouldHandle:     predicate.Failures[any](),
	MaxRetryAttempts: 3,
	Backoff:          Exponential,
	Delay:            100 * time.Millisecond,
	MaxDelay:         30 * time.Second,
	UseJitter:        true,
	DelayGenerator:   longerHint,
	MaxRetryAfter:    time.Minute,
	GiveUpEarly:      true,
}}

// longerHint lets a hint lengthen the wait only, so that a hint of 0 cannot make a busy loop.
func longerHint(a predicate.Arguments[any]) (time.Duration, bool) {
	d, ok := HintedDelay(a)
	return d, ok && d > a.Delay
}

// doStrategy returns the strategy for opts, or every problem of the call's arguments.
func doStrategy(hasContext, hasOperation bool, opts []Option) (*strategy[any], error) {
	var p check.Problems
	if !hasContext {
		p.Addf("ctx", "is nil")
	}
	if !hasOperation {
		p.Addf("op", "is nil")
	}
	s := &doDefaults
	if len(opts) > 0 {
		s = new(doDefaults)
	}
	for i := range opts {
		opts[i].apply(&s.Options, &p)
	}
	if err := p.Err(); err != nil {
		return nil, fmt.Errorf("retry.Do: %w", err)
	}
	return s, nil
}
