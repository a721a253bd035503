package speed

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/cenkalti/backoff/v7"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
)

func flaky(args predicate.Arguments[int]) bool { return errors.Is(args.Outcome.Err, errFlaky) }

// BenchmarkPredicateRetry has cenkalti's operation sort the errors, since that library takes no predicate.
func BenchmarkPredicateRetry(b *testing.B) {
	options := []backoff.RetryOption{
		backoff.WithBackOff(backoff.NewConstantBackOff(0)), backoff.WithMaxTries(1 + retries), backoff.WithMaxElapsedTime(0),
	}
	compare(b, succeeds,
		holdfast(retry.New(retry.Options[int]{MaxRetryAttempts: retries, ShouldHandle: flaky})),
		failsafeGo(retrypolicy.NewBuilder[int]().WithMaxRetries(retries).
			HandleIf(func(_ int, err error) bool { return errors.Is(err, errFlaky) }).Build()),
		library{"cenkalti", func(ctx context.Context, op operation) (int, error) {
			return backoff.Retry(ctx, func() (int, error) {
				n, err := op(ctx)
				if err != nil && !errors.Is(err, errFlaky) {
					err = backoff.Permanent(err)
				}
				return n, err
			}, options...)
		}})
}

// BenchmarkDo is the one-line retry of each library, with its defaults.
func BenchmarkDo(b *testing.B) {
	compare(b, succeeds,
		library{"holdfast", func(ctx context.Context, op operation) (int, error) { return retry.DoValue(ctx, op) }},
		library{"cenkalti", func(ctx context.Context, op operation) (int, error) {
			return backoff.Retry(ctx, func() (int, error) { return op(ctx) })
		}})
}

func BenchmarkDoWithOptions(b *testing.B) {
	compare(b, succeeds, oneLineRetriers()...)
}

func BenchmarkDoTwoFailures(b *testing.B) {
	compare(b, failsTwice, oneLineRetriers()...)
}

// oneLineRetriers have a count and a delay written in the call.
func oneLineRetriers() []library {
	return []library{
		{"holdfast", func(ctx context.Context, op operation) (int, error) {
			return retry.DoValue(ctx, op, retry.WithMaxRetries(retries), retry.WithConstantDelay(0))
		}},
		{"cenkalti", func(ctx context.Context, op operation) (int, error) {
			return backoff.Retry(ctx, func() (int, error) { return op(ctx) },
				backoff.WithMaxTries(1+retries), backoff.WithBackOff(backoff.NewConstantBackOff(0)))
		}},
	}
}

// BenchmarkPredicateBreaker is the ratio breaker, with a predicate that picks the failures.
func BenchmarkPredicateBreaker(b *testing.B) {
	opts, settings := breaker.Defaults[int](), sonyRatio()
	opts.ShouldHandle, settings.IsSuccessful = flaky, func(err error) bool { return !errors.Is(err, errFlaky) }
	compare(b, succeeds, holdfast(breaker.New(opts)), sony(settings))
}

// fromFile returns the pipeline of one strategy, as a file writes it.
func fromFile(b *testing.B, strategy string) library {
	b.Helper()
	r, err := registry.New(pipeline.Options{})
	require.NoError(b, err)
	require.NoError(b, r.Load(b.Context(), fmt.Appendf(nil, "{version: 1, pipelines: {p: [%s]}}", strategy)))
	handle, err := registry.Get(r, "p", registry.Handling[int]{})
	require.NoError(b, err)
	return library{"registry", handle.Execute}
}

// BenchmarkRegistry is one retry, built in code and loaded from a file.
func BenchmarkRegistry(b *testing.B) {
	compare(b, succeeds, holdfast(holdfastRetry(0)), fromFile(b, fmt.Sprintf("retry: {max_retry_attempts: %d}", retries)))
}

// BenchmarkRegistryStandard is the same for the standard stack.
func BenchmarkRegistryStandard(b *testing.B) {
	compare(b, callsDone, holdfast(standard.New(standard.Defaults[int]())), fromFile(b, "standard: {}"))
}
