// Package outcome defines the result of one call, the [Kind] that says how it
// ended, and the errors that strategies share.
//
// Whatever stops an execution, [errors.Is] and [errors.As] find both the
// reason and the last failure. No error text contains a result value.
package outcome

import "errors"

// Outcome is what a call returned. It is a success when Err is nil.
type Outcome[T any] struct {
	Value T
	Err   error
}

// Of pairs the two results of a call, as in Of(strconv.Atoi(s)).
func Of[T any](value T, err error) Outcome[T] {
	return Outcome[T]{Value: value, Err: err}
}

// ErrUnknown is matched by the error of a write that was sent and may have taken effect. No retry or
// hedge repeats it by default, and it ends a wait.
var ErrUnknown = errors.New("the write may have taken effect")
