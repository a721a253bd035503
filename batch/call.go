package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// callTimeout ends a call that hangs and has no deadline. It is long, since it must not cut short a slow item.
const callTimeout = 5 * time.Minute

// operation is that of [RunBulk].
type operation[T any] = func(context.Context, []T) ([]error, error)

// turn is one execution of a job. The pipeline may call the operation any number of times in it, even at once.
type turn[T any] struct {
	job     *job[T]
	started time.Time
	probe   bool

	mu      sync.Mutex
	ended   bool // A strategy may leave a call in the background, which then changes nothing.
	calls   int
	span    span          // of the latest call, or the latest that succeeded
	took    time.Duration // the longest of the calls
	served  bool          // a call has succeeded, at least in part
	errs    []error       // of each item, once served; empty if all are done
	final   bool          // the operation must not be repeated
	unknown bool          // some call may have taken effect, whichever error the pipeline returns

	err   error // of the execution
	crash *crash
}

// errorOf returns the error of the job's item i, or nil if that is done.
func (t *turn[T]) errorOf(i int) error {
	switch {
	case !t.served:
		return t.err
	case len(t.errs) == 0:
		return nil
	}
	return t.errs[i]
}

// execute runs a turn. Each has an execution of its own around the pipeline's, which learns of
// a write at any depth, passes that on to the executions around the batch, and keeps it from other turns.
func (s *scheduler[T]) execute(t *turn[T]) {
	values := make([]T, len(t.job.items))
	for i, it := range t.job.items {
		values[i] = it.value
	}
	call := func(ctx context.Context) error { return s.call(ctx, t, values) }
	repeatable := true
	watch := pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
		out := next.Call(ctx)
		repeatable = ctx.Repeatable()
		return out
	})
	_, err := pipeline.DoWith(s.ctx, watch, func(ctx context.Context) (struct{}, error) {
		if s.opts.Pipeline == nil {
			return struct{}{}, call(ctx)
		}
		return struct{}{}, pipeline.Run(ctx, s.opts.Pipeline, call)
	})

	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended, t.err, t.final = true, err, t.final || t.unknown || !repeatable
	if t.span == (span{}) { // A strategy has answered in the operation's place.
		t.span = span{s.order.Add(1), s.order.Add(1)}
	}
}

// call is the pipeline's operation. It hides a failure in part, or the pipeline would send the other items again.
func (s *scheduler[T]) call(ctx context.Context, t *turn[T], values []T) error {
	c := pipeline.From(ctx)
	if _, limited := ctx.Deadline(); !limited {
		timed, cancel := c.WithTimeout(callTimeout, nil)
		defer cancel()
		ctx = timed
	}
	own := slices.Clone(values) // The operation may change or keep it.
	start, watch := s.order.Add(1), clock.Start(s.env.Clock())
	errs, err := s.op(ctx, own)
	took, end := watch.Elapsed(), s.order.Add(1)
	if err == nil && len(errs) > 0 && len(errs) != len(values) {
		err = fmt.Errorf("batch: op returned %d errors for %d items: %w", len(errs), len(values), outcome.ErrUnknown)
	}
	t.note(span{start, end}, took, errs, err, !c.Repeatable())
	return err
}

// note records one call. An item is done if any call has done it.
func (t *turn[T]) note(call span, took time.Duration, errs []error, err error, final bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return
	}
	served := err == nil
	t.calls++
	t.took = max(t.took, took)
	t.final, t.unknown = final, t.unknown || errors.Is(err, outcome.ErrUnknown)
	if served || !t.served {
		t.span = call
	}
	switch {
	case !served:
	case !t.served || len(errs) == 0:
		t.served, t.errs = true, slices.Clone(errs)
	default:
		for i := range t.errs {
			if errs[i] == nil {
				t.errs[i] = nil
			}
		}
	}
}
