package outcome

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
)

// ErrRejected is matched by every local refusal, such as that of an open
// circuit or a full limiter. An earlier attempt may still have reached the
// dependency: [KindOf] tells.
var ErrRejected = errors.New("call rejected")

// WithRetryAfter returns err with a hint that the call should not be repeated
// for d. The text stays the same, and nil stays nil.
func WithRetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &hintedError{err: err, after: d}
}

// RetryAfter returns the hint of the first error in err's tree that has the
// method
//
//	RetryAfter() time.Duration
//
// A negative duration counts as no hint.
func RetryAfter(err error) (time.Duration, bool) {
	if h, ok := errors.AsType[hint](err); ok {
		if d := h.RetryAfter(); d >= 0 {
			return d, true
		}
	}
	return 0, false
}

type hint interface {
	error
	RetryAfter() time.Duration
}

type hintedError struct {
	err   error
	after time.Duration
}

func (e *hintedError) Error() string             { return e.err.Error() }
func (e *hintedError) Unwrap() error             { return e.err }
func (e *hintedError) Timeout() bool             { return cause.IsTimeout(e.err) }
func (e *hintedError) RetryAfter() time.Duration { return e.after }
