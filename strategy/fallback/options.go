package fallback

import (
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/predicate"
)

// Options configure a fallback. Action is required.
type Options[T any] struct {
	// Name identifies the layer in errors and events. Empty means "fallback".
	Name string
	// ShouldHandle picks the outcomes to replace. Nil means every error but a cancellation, even
	// that of a write which may have taken effect. If Action would make that write elsewhere, handle
	// only the outcomes whose Context is Repeatable.
	ShouldHandle predicate.Predicate[T]
	// Action supplies the replacement. A handled result is discarded when Action
	// ends, unless Action returns that very value with a nil error. So a
	// replacement must not share a body or a connection with it.
	Action func(predicate.Arguments[T]) (T, error)
	// OnFallback runs before Action, with the same arguments.
	OnFallback func(predicate.Arguments[T])
}

// Defaults returns a fallback for every failure. It still needs an Action.
func Defaults[T any]() Options[T] { return Options[T]{} }

// Validate reports every invalid field. pipeline.New calls it.
func (o Options[T]) Validate() error {
	var p check.Problems
	if o.Action == nil {
		p.Addf("Action", "is nil: must be a function that returns the replacement")
	}
	return p.Err()
}

func (o *Options[T]) summary() string {
	if o.ShouldHandle == nil {
		return "on any failure"
	}
	return "on chosen outcomes"
}
