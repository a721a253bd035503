package loop

import (
	"errors"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// OrFailures returns p, or for nil the default of a strategy that repeats. That is
// [predicate.Failures], less the errors that the pipeline's classifier blames on the caller.
func OrFailures[T any](p predicate.Predicate[T]) predicate.Predicate[T] {
	if p != nil {
		return p
	}
	return func(a predicate.Arguments[T]) bool {
		err := a.Outcome.Err
		if err == nil || a.Context.IsCancellation(err) || errors.Is(err, outcome.ErrUnknown) {
			return false
		}
		// An error that states its own kind may be one that an inner retry has already stopped at.
		return pipeline.KindOf(a.Context, a.Outcome) != outcome.KindCallerFault || outcome.KindOf(err) != outcome.KindFailed
	}
}
