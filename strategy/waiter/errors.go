package waiter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
)

// FailedError reports that a poll showed the wait can never succeed.
type FailedError struct {
	// Attempts is the number of polls made.
	Attempts int
	// Err is the last poll's error. If it was the output that failed, Err is
	// nil or the problem from [Options.Explain].
	Err error
	// Message is what [Options.Explain] read from the output that failed. Being
	// a result value, it is not part of the error's text.
	Message string
}

// Error gives the number of polls and the last error, but never an output.
func (e *FailedError) Error() string { return errorText("wait failed", e.Attempts, e.Err) }

// Unwrap returns Err.
func (e *FailedError) Unwrap() error { return e.Err }

// Timeout reports whether Err is a timeout, for [os.IsTimeout] and [net/url.Error].
func (e *FailedError) Timeout() bool { return cause.IsTimeout(e.Err) }

// ErrorType returns "wait_failed", the error.type in telemetry.
func (*FailedError) ErrorType() string { return "wait_failed" }

// MaxAttemptsExceededError reports that a wait used all its polls. It matches
// pipeline.ErrNotRepeatable if the operation itself allowed no more.
type MaxAttemptsExceededError struct {
	// Attempts is the number of polls made.
	Attempts int
	// Err wraps the last poll's error and the problem from [Options.Explain],
	// and is nil if there was neither.
	Err error
}

// Error gives the number of polls and the last error.
func (e *MaxAttemptsExceededError) Error() string {
	return errorText("wait ran out of attempts", e.Attempts, e.Err)
}

// Unwrap returns Err.
func (e *MaxAttemptsExceededError) Unwrap() error { return e.Err }

// Timeout reports whether Err is a timeout, for [os.IsTimeout] and [net/url.Error].
func (e *MaxAttemptsExceededError) Timeout() bool { return cause.IsTimeout(e.Err) }

// ErrorType returns "wait_attempts_exceeded", the error.type in telemetry.
func (*MaxAttemptsExceededError) ErrorType() string { return "wait_attempts_exceeded" }

// MaxWaitExceededError reports that a wait used all its time. Like any
// inner timeout it matches [context.DeadlineExceeded], and never
// [context.Canceled] or [*outcome.CanceledError].
type MaxWaitExceededError struct {
	// Attempts is the number of polls made.
	Attempts int
	// MaxWait is the bound that ran out.
	MaxWait time.Duration
	// Err wraps the last poll's error and the problem from [Options.Explain],
	// and is nil if there was neither.
	Err error
}

// Error gives the bound, the number of polls and the last error.
func (e *MaxWaitExceededError) Error() string {
	return errorText("wait ran out of its "+e.MaxWait.String(), e.Attempts, e.Err)
}

// Is matches [context.DeadlineExceeded], whether or not a poll was in flight.
func (*MaxWaitExceededError) Is(target error) bool { return target == context.DeadlineExceeded }

// Timeout is true, for [os.IsTimeout] and [net/url.Error].
func (*MaxWaitExceededError) Timeout() bool { return true }

// Unwrap returns Err, less any sign that the caller gave up.
func (e *MaxWaitExceededError) Unwrap() error {
	err := cause.WithoutCanceled(e.Err)
	if errors.As(err, new(*outcome.CanceledError)) {
		return cutOffError{err}
	}
	return err
}

// ErrorType returns "wait_time_exceeded", the error.type in telemetry.
func (*MaxWaitExceededError) ErrorType() string { return "wait_time_exceeded" }

// cutOffError hides the CanceledError of an inner layer that MaxWait stopped.
// It has no Unwrap, which would let errors.As walk past As.
type cutOffError struct{ error }

func (e cutOffError) Is(target error) bool { return errors.Is(e.error, target) }

func (e cutOffError) As(target any) bool {
	_, canceled := target.(**outcome.CanceledError)
	return !canceled && errors.As(e.error, target)
}

func errorText(what string, attempts int, err error) string {
	text := fmt.Sprintf("%s after %d polls", what, attempts)
	if attempts == 1 {
		text = what + " after 1 poll"
	}
	if err != nil {
		text += ": " + err.Error()
	}
	return text
}
