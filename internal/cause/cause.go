// Package cause wraps and inspects errors, so that a timeout still reads as a
// timeout through every wrapper, and never as a cancellation.
package cause

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Pair returns an error that matches first and second. Its text is format, which
// has a %v for each. Unlike the result of [fmt.Errorf], it has a Timeout method.
func Pair(format string, first, second error) error {
	return &pairError{format: format, errs: [2]error{first, second}}
}

// WithLast returns an error that matches both the reason for stopping and the
// last failure.
func WithLast(reason, last error) error { return Pair("%v (last failure: %v)", reason, last) }

type pairError struct {
	format string
	errs   [2]error
}

func (e *pairError) Error() string   { return fmt.Sprintf(e.format, e.errs[0], e.errs[1]) }
func (e *pairError) Unwrap() []error { return e.errs[:] }
func (e *pairError) Timeout() bool   { return IsTimeout(e.errs[0], e.errs[1]) }

// IsTimeout is the Timeout method of an error that wraps errs. Every wrapper needs
// one, because [net/url.Error] and [os.IsTimeout] ask only the outermost error.
func IsTimeout(errs ...error) bool {
	canceled := func(err error) bool { return errors.Is(err, context.Canceled) }
	timedOut := func(err error) bool { return errors.Is(err, context.DeadlineExceeded) || holdsTimeout(err) }
	return slices.ContainsFunc(errs, timedOut) && !slices.ContainsFunc(errs, canceled)
}

// ShowTimeout gives err a Timeout method if it wraps a timeout and does not say so.
func ShowTimeout(err error) error {
	//nolint:errorlint // The question is about err alone.
	if t, ok := err.(timeout); ok && t.Timeout() || !IsTimeout(err) {
		return err
	}
	return timeoutError{err}
}

type timeoutError struct{ error }

func (e timeoutError) Unwrap() error { return e.error }
func (timeoutError) Timeout() bool   { return true }

type timeout interface {
	error
	Timeout() bool
}

// holdsTimeout also looks inside an error that says it is no timeout.
func holdsTimeout(err error) bool {
	if t, ok := errors.AsType[timeout](err); !ok || t.Timeout() {
		return ok
	}
	return slices.ContainsFunc(Inside(err), holdsTimeout)
}

// IsOwnTimeout reports whether err is a timeout itself, as opposed to a wrapper
// that passes on the answer of an error inside it.
func IsOwnTimeout(err error) bool {
	if IsItself(err, context.DeadlineExceeded) {
		return true
	}
	t, ok := err.(timeout) //nolint:errorlint // The question is about err alone.
	return ok && t.Timeout() && !IsTimeout(Inside(err)...)
}

// IsItself is [errors.Is] without the unwrapping.
func IsItself(err, target error) bool {
	matcher, ok := err.(interface{ Is(error) bool })
	return any(err) == any(target) || ok && matcher.Is(target)
}

// Inside returns the errors that err wraps directly.
func Inside(err error) []error {
	switch e := err.(type) { //nolint:errorlint // This is one step of a walk.
	case interface{ Unwrap() error }:
		if inner := e.Unwrap(); inner != nil {
			return []error{inner}
		}
	case interface{ Unwrap() []error }:
		return e.Unwrap()
	}
	return nil
}

// WithoutCanceled returns an error that matches all that err matches except
// [context.Canceled]. Operations often turn an expired context into Canceled,
// which would make outer layers give up on an ordinary failure.
func WithoutCanceled(err error) error {
	if !errors.Is(err, context.Canceled) {
		return err
	}
	return maskedError{err}
}

// maskedError has no Unwrap, which would let errors.Is walk past Is.
type maskedError struct{ err error }

func (e maskedError) Error() string      { return e.err.Error() }
func (e maskedError) As(target any) bool { return errors.As(e.err, target) }
func (e maskedError) Is(target error) bool {
	return target != context.Canceled && errors.Is(e.err, target)
}
