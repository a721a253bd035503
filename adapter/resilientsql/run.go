package resilientsql

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
)

// The first delay is about as long as the transaction that won a conflict. The longest bounds both
// the load on a database that is down and the wait once it is back.
const (
	firstDelay   = 5 * time.Millisecond
	longestDelay = time.Second
)

// attempt makes one try. It judges its own error, since the meaning depends on the step that failed.
type attempt[T any] func(context.Context) (T, class, error)

// run makes the attempts of one call.
func run[T any](ctx context.Context, c *config, try attempt[T]) (T, error) {
	if c.pipeline == nil {
		value, _, err := repeat(ctx, c, try)
		return value, err
	}
	return pipeline.Do(ctx, c.pipeline, func(ctx context.Context) (T, error) {
		value, last, err := repeat(ctx, c, try)
		if err != nil && ctx.Err() == nil && last != unavailable && last != failed {
			pipeline.StopRetries(ctx)
		}
		return value, err
	})
}

// runAction is run for an attempt with no result.
func runAction(ctx context.Context, c *config, try func(context.Context) (class, error)) error {
	_, err := run(ctx, c, func(ctx context.Context) (struct{}, class, error) {
		last, err := try(ctx)
		return struct{}{}, last, err
	})
	return err
}

// repeat retries conflicts, and an unavailable database unless that is left to a pipeline.
func repeat[T any](ctx context.Context, c *config, try attempt[T]) (value T, last class, err error) {
	judged := func(ctx context.Context) (value T, err error) {
		value, last, err = try(ctx)
		switch {
		case err == nil:
		case ctx.Err() != nil:
			last, err = failed, interrupted(ctx, err)
		case c.isConflict != nil && !errors.Is(err, outcome.ErrUnknown) && c.isConflict(err):
			last = conflict
		}
		return value, err
	}
	value, err = retry.DoValue(ctx, judged,
		retry.WithRetryIf(func(error) bool { return last == conflict || last == unavailable && c.pipeline == nil }),
		retry.WithMaxRetries(retry.Unlimited), retry.WithMaxElapsed(c.maxElapsed), retry.WithBackoff(firstDelay, longestDelay))
	return value, last, mark(err, last)
}

// interrupted makes err match the error of ctx, which is done. Drivers have their own words for that,
// and may call a deadline a cancellation.
func interrupted(ctx context.Context, err error) error {
	if errors.Is(err, ctx.Err()) {
		return err
	}
	return outcome.Canceled(ctx, cause.WithoutCanceled(err))
}

// mark tells the strategies around a call which errors are no fault of the database.
func mark(err error, c class) error {
	switch kind := outcome.KindOf(err); {
	case kind == outcome.KindCallerFault: // The caller's mark is meant for its own retry too.
		return retry.Permanent(err)
	case kind != outcome.KindFailed, c == unavailable, c == failed:
		return err
	case c == refused:
		return retry.Permanent(err)
	}
	return outcome.Mark(err, outcome.KindAnswered)
}
