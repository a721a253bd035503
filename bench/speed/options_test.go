package speed

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
)

func flaky(args predicate.Arguments[int]) bool { return errors.Is(args.Outcome.Err, errFlaky) }

func BenchmarkPredicateRetry(b *testing.B) {
	compare(b, succeeds,
		holdfast(retry.New(retry.Options[int]{MaxRetryAttempts: retries, ShouldHandle: flaky})),
		failsafeGo(retrypolicy.NewBuilder[int]().WithMaxRetries(retries).
			HandleIf(func(_ int, err error) bool { return errors.Is(err, errFlaky) }).Build()))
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

func BenchmarkPredicateBreaker(b *testing.B) {
	compare(b, succeeds,
		holdfast(breaker.New(breaker.Options[int]{ConsecutiveFailures: 6, BreakDuration: time.Minute, ShouldHandle: flaky})),
		sony(gobreaker.Settings{IsSuccessful: func(err error) bool { return !errors.Is(err, errFlaky) }}))
}

// BenchmarkRegistry is one retry, built in code and loaded from a file.
func BenchmarkRegistry(b *testing.B) {
	r, err := registry.New(pipeline.Options{})
	require.NoError(b, err)
	require.NoError(b, r.Load(b.Context(), fmt.Appendf(nil, "{version: 1, pipelines: {p: [retry: {max_retry_attempts: %d}]}}", retries)))
	handle, err := registry.Get(r, "p", registry.Handling[int]{})
	require.NoError(b, err)
	compare(b, succeeds, holdfast(holdfastRetry(0)), library{"registry", handle.Execute}, failsafeGo(failsafeRetry(0)))
}
