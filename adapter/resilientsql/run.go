package resilientsql

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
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
		if c.once {
			pipeline.StopRetries(ctx)
		}
		value, last, err := repeat(ctx, c, try)
		if err != nil && ctx.Err() == nil && last != unavailable && last != failed {
			pipeline.StopRetries(ctx)
		}
		return value, err
	})
}

var errNotRun = errors.New("resilientsql: the pipeline answered without running the statements")

// runAction is run for an attempt with no result. A fallback or a cache cannot stand in for
// that, so it returns nil only if an attempt has.
func runAction(ctx context.Context, c *config, try func(context.Context) (class, error)) error {
	var (
		succeeded atomic.Bool
		failure   atomic.Pointer[error]
	)
	_, err := run(ctx, c, func(ctx context.Context) (struct{}, class, error) {
		last, err := try(ctx)
		if err == nil {
			succeeded.Store(true)
		} else if known := failure.Load(); known == nil || !errors.Is(*known, outcome.ErrUnknown) {
			failure.Store(new(mark(err, last)))
		}
		return struct{}{}, last, err
	})
	if err != nil || succeeded.Load() {
		return err
	}
	return *cmp.Or(failure.Load(), &errNotRun)
}

// repeat retries conflicts, and an unavailable database unless that is left to a pipeline.
func repeat[T any](ctx context.Context, c *config, try attempt[T]) (value T, last class, err error) {
	var took time.Duration // of the latest attempt
	watch := clock.Start(pipeline.From(ctx).Clock())
	judged := func(ctx context.Context) (value T, err error) {
		began := watch.Elapsed()
		value, last, err = try(ctx)
		took = watch.Elapsed() - began
		switch {
		case err == nil:
		case ctx.Err() != nil:
			last, err = failed, interrupted(ctx, err)
		case c.isConflict != nil && !errors.Is(err, outcome.ErrUnknown) && c.isConflict(err):
			last = conflict
		}
		return value, err
	}
	opts := backoff(c.maxElapsed)
	opts.ShouldHandle = func(a predicate.Arguments[any]) bool {
		return a.Outcome.Err != nil && !c.once && (last == conflict || last == unavailable && c.pipeline == nil)
	}
	opts.DelayGenerator = func(a predicate.Arguments[any]) (time.Duration, bool) {
		return a.Delay + spread(a.Context, took, c.maxElapsed-watch.Elapsed()), last == conflict
	}
	value, err = pipeline.DoWith(ctx, retry.New(opts), judged)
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
