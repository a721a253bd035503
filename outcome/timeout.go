package outcome

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
)

// TimeoutError reports that a strategy's own time limit ended a call. To the
// layers outside that strategy it is an ordinary failure: it matches
// [context.DeadlineExceeded] and never [context.Canceled].
type TimeoutError struct {
	// Limit is the time that ran out.
	Limit time.Duration
	// Err is what the call returned, or nil.
	Err error
}

// Error gives the limit and, if it says more, the call's error.
func (e *TimeoutError) Error() string {
	text := "timed out after " + e.Limit.String()
	if e.Err == nil || e.Err.Error() == text || e.Err.Error() == context.DeadlineExceeded.Error() {
		return text
	}
	return text + ": " + e.Err.Error()
}

// Timeout is true, for [os.IsTimeout] and [net.Error].
func (*TimeoutError) Timeout() bool { return true }

// Temporary is true. It completes [net.Error].
func (*TimeoutError) Temporary() bool { return true }

// Is matches [context.DeadlineExceeded].
func (e *TimeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

// Unwrap returns the call's error, less any match for [context.Canceled].
func (e *TimeoutError) Unwrap() error { return cause.WithoutCanceled(e.Err) }

// NoTimeError reports that a strategy gave up at once, because the wait before
// the next call would not end before the context's deadline. It matches
// [context.DeadlineExceeded] and Err.
type NoTimeError struct {
	// Delay is the wait that did not fit.
	Delay time.Duration
	// Deadline is the context's. An outer layer can tell from it whether the
	// deadline was its own.
	Deadline time.Time
	// Err is the rejection that the call would have waited out. It is nil if the
	// wait was a retry's backoff.
	Err error
}

// Error gives the rejection, if any, and the delay.
func (e *NoTimeError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("no time to retry in %v: %v", e.Delay, context.DeadlineExceeded)
	}
	return fmt.Sprintf("%v (no time to wait %v: %v)", e.Err, e.Delay.Round(time.Microsecond), context.DeadlineExceeded)
}

// Timeout is true, for [os.IsTimeout] and [net/url.Error].
func (*NoTimeError) Timeout() bool { return true }

// Unwrap returns Err, if it is set, and [context.DeadlineExceeded].
func (e *NoTimeError) Unwrap() []error {
	if e.Err == nil {
		return []error{context.DeadlineExceeded}
	}
	return []error{e.Err, context.DeadlineExceeded}
}
