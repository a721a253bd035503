package outcome

import (
	"context"
	"errors"
)

// ErrDrained is matched by the error of an execution that a drain has stopped; see pipeline.WithDrain.
// It is not [context.Canceled], since no context has ended and no attempt was cut short.
var ErrDrained error = drainedError{}

type drainedError struct{}

func (drainedError) Error() string     { return "draining, so no new attempt starts" }
func (drainedError) ErrorType() string { return "drained" }

// CanceledError reports that a done context or a drain stopped an execution.
// [errors.Is] and [errors.As] search all three fields.
type CanceledError struct {
	// Err matches the context's error, or [ErrDrained]. It is the error of the call
	// that was cut short, if that says more.
	Err error
	// Cause is the context's cause.
	Cause error
	// Last is the last failure before the context was done, or nil.
	Last error

	kind   Kind
	marked bool // [Mark] has set kind
}

// Canceled returns the [*CanceledError] for a context that is done or draining, with last, which
// may be nil, as the last failure. For any other it returns nil.
func Canceled(ctx context.Context, last error) error {
	// Done comes first: Err blocks on a clockwork fake's context until then.
	select {
	case <-ctx.Done():
		return &CanceledError{Err: ctx.Err(), Cause: context.Cause(ctx), Last: last}
	default:
	}
	// A drain cancels the context that is kept under this key.
	if signal, ok := ctx.Value(ErrDrained).(context.Context); ok && signal.Err() != nil {
		return &CanceledError{Err: ErrDrained, Cause: ErrDrained, Last: last}
	}
	return nil
}

// Error gives the context's error, its cause and the last failure.
func (e *CanceledError) Error() string {
	text := "execution stopped"
	if e.Err != nil {
		text = e.Err.Error()
	}
	if e.Cause != nil && !errors.Is(e.Err, e.Cause) {
		text += ": " + e.Cause.Error()
	}
	if e.Last != nil {
		text += " (last failure: " + e.Last.Error() + ")"
	}
	return text
}

// Timeout reports whether the context's deadline passed, for [os.IsTimeout] and
// [net/url.Error].
func (e *CanceledError) Timeout() bool { return errors.Is(e.Err, context.DeadlineExceeded) }

// Unwrap returns the fields that are set.
func (e *CanceledError) Unwrap() []error {
	errs := make([]error, 0, 3)
	for _, err := range [...]error{e.Err, e.Cause, e.Last} {
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}
