// Package outcome holds the result of one call, the [Kind] that says how it
// ended, and the errors that strategies share.
//
// Whatever stops an execution, [errors.Is] and [errors.As] find both the
// reason and the last failure. No error text contains a result value.
package outcome

// Outcome is what a call returned. It is a success when Err is nil.
type Outcome[T any] struct {
	Value T
	Err   error
}

// Of pairs the two results of a call, as in Of(strconv.Atoi(s)).
func Of[T any](value T, err error) Outcome[T] {
	return Outcome[T]{Value: value, Err: err}
}
