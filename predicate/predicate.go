// Package predicate says which outcomes a strategy handles.
//
// A [Predicate] is a plain function, so write one wherever these do not fit.
//
// None of those here matches the cancellation of the strategy's own context, not
// even by the failure that the cancellation wraps: a caller who gave up has not
// seen the dependency fail. While that context is live, a cancellation is somebody
// else's. It is matched only by a predicate that asks for it, such as
// Is(context.Canceled).
package predicate

import (
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// Arguments are what a strategy knows about one outcome.
type Arguments[T any] struct {
	Context pipeline.Context
	Outcome outcome.Outcome[T]
	// Attempt counts from 0.
	Attempt int
	// Delay is the wait or the break that the strategy has computed. It is set only
	// for a generator, which may replace it.
	Delay time.Duration
}

// Predicate reports whether a strategy should handle an outcome. It must be
// safe for concurrent use.
type Predicate[T any] func(Arguments[T]) bool

// Failures matches every error but a cancellation and [outcome.ErrUnknown]. It is the
// default of the strategies that repeat a call.
func Failures[T any]() Predicate[T] {
	return func(a Arguments[T]) bool {
		return a.Outcome.Err != nil && !a.Context.IsCancellation(a.Outcome.Err) && !errors.Is(a.Outcome.Err, outcome.ErrUnknown)
	}
}

// Faults matches the outcomes that count against the dependency, by
// [pipeline.KindOf]: it failed, timed out or was overloaded. Unlike [Failures] it
// leaves out rejections and permanent errors, and it can match a result.
func Faults[T any]() Predicate[T] {
	return func(a Arguments[T]) bool {
		return pipeline.KindOf(a.Context, a.Outcome).IsFault() && !a.Context.IsCancellation(a.Outcome.Err)
	}
}

// Results matches a success whose value satisfies match.
func Results[T any](match func(T) bool) Predicate[T] {
	return func(a Arguments[T]) bool {
		return a.Outcome.Err == nil && match != nil && match(a.Outcome.Value)
	}
}

// Errors matches a failure whose error satisfies match. Match must accept any error.
// Somebody else's cancellation is matched only if an unknown error is not.
func Errors[T any](match func(error) bool) Predicate[T] {
	return func(a Arguments[T]) bool {
		err := a.Outcome.Err
		switch {
		case err == nil || match == nil:
			return false
		case !a.Context.IsCancellation(err):
			return match(err)
		}
		return a.Context.Err() == nil && match(withoutLast(err)) && !match(errUnnamed)
	}
}

// errUnnamed is an error that no function can name. One that matches it matches
// errors in general, and so has not asked for a cancellation.
var errUnnamed = errors.New("unknown failure")

// withoutLast returns a cancellation without the failure that came before it.
func withoutLast(err error) error {
	if c, ok := errors.AsType[*outcome.CanceledError](err); ok && c.Last != nil {
		return &outcome.CanceledError{Err: withoutLast(c.Err), Cause: c.Cause}
	}
	return err
}

// Is matches a failure that is one of targets, by [errors.Is].
func Is[T any](targets ...error) Predicate[T] {
	targets = slices.Clone(targets)
	return Errors[T](func(err error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	})
}

// As matches a failure that wraps an E, by [errors.As].
func As[T any, E error]() Predicate[T] {
	return Errors[T](func(err error) bool {
		_, ok := errors.AsType[E](err)
		return ok
	})
}

// Rejections matches a local refusal, such as that of an open circuit.
func Rejections[T any]() Predicate[T] { return Is[T](outcome.ErrRejected) }

// Timeouts matches a failure that is [context.DeadlineExceeded], as that of an
// inner timeout is, or that wraps an error whose Timeout method returns true, as
// a network error's may.
func Timeouts[T any]() Predicate[T] {
	return Errors[T](func(err error) bool { return cause.IsTimeout(err) })
}

// AnyOf matches what at least one of predicates matches. Here, as in [AllOf]
// and [Not], a nil predicate stands for [Failures].
func AnyOf[T any](predicates ...Predicate[T]) Predicate[T] {
	predicates = withDefaults(predicates)
	return func(a Arguments[T]) bool {
		return slices.ContainsFunc(predicates, func(p Predicate[T]) bool { return p(a) })
	}
}

// AllOf matches what every one of predicates matches. With none it matches
// nothing.
func AllOf[T any](predicates ...Predicate[T]) Predicate[T] {
	predicates = withDefaults(predicates)
	return func(a Arguments[T]) bool {
		return len(predicates) > 0 && !slices.ContainsFunc(predicates, func(p Predicate[T]) bool { return !p(a) })
	}
}

// Not matches what p does not, successes included, but never a cancellation.
// For "every failure except", write AllOf(Failures[T](), Not(p)).
func Not[T any](p Predicate[T]) Predicate[T] {
	p = p.OrDefault()
	return func(a Arguments[T]) bool { return !a.Context.IsCancellation(a.Outcome.Err) && !p(a) }
}

// OrDefault returns p, or [Failures] if p is nil. A strategy calls it on its
// ShouldHandle option.
func (p Predicate[T]) OrDefault() Predicate[T] {
	if p == nil {
		return Failures[T]()
	}
	return p
}

func withDefaults[T any](predicates []Predicate[T]) []Predicate[T] {
	list := make([]Predicate[T], len(predicates))
	for i, p := range predicates {
		list[i] = p.OrDefault()
	}
	return list
}
