// Package fallback replaces a failure, or an unwanted result, with the outcome
// of another function: a default, a cached copy, or a second dependency.
//
// A done context starts no fallback. If the fallback fails too, its error still
// matches the failure that it was meant to replace.
package fallback

import (
	"errors"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/same"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/telemetry"
)

// OnFallback is the event of an outcome about to be replaced. It is Warning.
const OnFallback = "OnFallback"

// New returns a fallback strategy. [pipeline.New] reports invalid options.
//
// A done context gives an [*outcome.CanceledError] in place of a handled outcome or
// a failed Action, but a successful Action is kept. The context is checked again
// after OnFallback, so an announced fallback may never start.
//
// Action keeps the handled result by returning a value equal to it. Slices, maps
// and functions are compared by address, so s[:n] is the same result and s[1:] is
// another. Two references to one pooled object count as one result. An outer layer
// may discard a replacement, so make a new one each time if it can be closed.
func New[T any](opts Options[T]) pipeline.Strategy[T] {
	s := &strategy[T]{Options: opts, handles: opts.ShouldHandle}
	if s.handles == nil {
		// Action is another operation. And most gRPC reads declare no idempotency, so their timeouts count as lost writes.
		s.handles = predicate.AnyOf(predicate.Failures[T](), predicate.Is[T](outcome.ErrUnknown))
	}
	return s
}

type strategy[T any] struct {
	Options[T]
	handles predicate.Predicate[T]
}

func (s *strategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	var held loop.Held[T]
	defer held.Discard(next)
	held.Call(ctx, next)
	args := predicate.Arguments[T]{Context: ctx, Outcome: held.Outcome, Attempt: ctx.Attempt()}
	if !s.handles(args) {
		return held.Take()
	}
	if ctx.Err() == nil {
		s.announce(args)
	}
	first := held.Outcome
	if ctx.Err() != nil { // The hook takes time, and may have cancelled.
		return outcome.Outcome[T]{Err: loop.Interrupted(ctx, first.Err, nil)}
	}

	pipeline.LeaseOf(ctx, first).Release() // The action may need the permit that this result keeps.
	value, err := s.Action(args)
	if first.Err == nil && same.Value(value, first.Value) {
		if err == nil {
			return held.Take()
		}
		value = *new(T) // This value is about to be discarded.
	}
	return replace(&held, next, outcome.Of(value, withFirst(ctx, err, first.Err)))
}

// replace discards held and returns out. If that panics, it discards out too.
func replace[T any](held *loop.Held[T], next pipeline.Next[T], out outcome.Outcome[T]) outcome.Outcome[T] {
	lost := true
	defer func() {
		if lost {
			next.Discard(out)
		}
	}()
	held.Discard(next)
	lost = false
	return out
}

func (s *strategy[T]) announce(args predicate.Arguments[T]) {
	if ctx := args.Context; ctx.Listening() {
		ctx.Report(telemetry.Event{
			Name: OnFallback, Class: telemetry.ClassDetail, Severity: telemetry.Warning, Attempt: args.Attempt, Handled: true, Err: pipeline.ErrorOf(ctx, args.Outcome),
		})
	}
	if s.OnFallback != nil {
		s.OnFallback(args)
	}
}

// withFirst adds to Action's error, if any, the failure that Action was to replace.
func withFirst(ctx pipeline.Context, err, first error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, first) {
		first = nil
	}
	if ctx.Err() != nil { // Any error may now be a cancellation in other words, as gRPC's is.
		// This drops first if a pipeline in Action has a last failure of its own.
		err = loop.Interrupted(ctx, err, first)
	}
	if first == nil || errors.Is(err, first) {
		return err
	}
	both := cause.Pair("%v (fallback for: %v)", err, first)
	switch kind := outcome.KindOf(first); {
	case ctx.Err() != nil:
	case kind.IsFault(): // Outer layers judge the dependency, whatever became of its replacement.
		return outcome.Mark(both, kind)
	case kind == outcome.KindRejected && outcome.KindOf(both) != outcome.KindOf(err): // Only the action made a call.
		return outcome.Mark(both, outcome.KindOf(err))
	}
	return both
}
