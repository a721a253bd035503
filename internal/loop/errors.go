package loop

import (
	"cmp"
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// Stopped reports whether ctx is done or draining.
func Stopped(ctx pipeline.Context) bool { return ctx.Err() != nil || Drained(ctx, nil) != nil }

// Drained returns the error of a call that a drain keeps from waiting, with the rejection that it would
// wait out, if any. It returns nil if ctx is not draining.
func Drained(ctx pipeline.Context, rejection error) error {
	select {
	case <-ctx.Draining():
		return outcome.Mark(outcome.Canceled(ctx.Context, rejection), outcome.KindRejected)
	default:
		return nil
	}
}

// Interrupted returns the error of a loop whose context has [Stopped]. The latest
// attempt ended in err, with the context done, and the one before it in before;
// either may be nil.
func Interrupted(ctx pipeline.Context, err, before error) error {
	e := &outcome.CanceledError{Err: ctx.Err(), Cause: context.Cause(ctx.Context), Last: err}
	if e.Err == nil {
		e.Err, e.Cause = outcome.ErrDrained, outcome.ErrDrained
	}
	inner, nested := errors.AsType[*outcome.CanceledError](err)
	switch {
	case nested && errors.Is(inner.Err, e.Err):
		e.Err, e.Last = err, cmp.Or(inner.Last, before)
		if !errors.Is(inner.Cause, e.Cause) {
			break // Another context stopped the inner layer, so both causes count.
		}
		if inner.Last != nil {
			return err // It says all that e would.
		}
		if err == error(inner) { //nolint:errorlint // A wrapper's words must stay.
			e.Err = inner.Err
		}
	case errors.Is(err, e.Err):
		e.Err, e.Last = err, before
	case err == nil, errors.Is(e.Cause, err):
		e.Last = before
	case before != nil:
		// A failure cannot be told from a cancellation in other words, such as gRPC's.
		e.Last = cause.Pair("%v; before that: %v", err, before)
	}
	return e
}

// AfterFailure adds to a rejection the failure that reached the dependency before
// it, if any. It returns any other error as it is.
func AfterFailure(err, failure error) error {
	if failure == nil || !errors.Is(err, outcome.ErrRejected) || outcome.KindOf(err) != outcome.KindRejected {
		return err
	}
	//nolint:errorlint // A cancellation stays outermost, where a timeout looks for it.
	if c, ok := err.(*outcome.CanceledError); ok && c.Last != nil {
		return &outcome.CanceledError{Err: c.Err, Cause: c.Cause, Last: AfterFailure(c.Last, failure)}
	}
	if !errors.Is(err, failure) {
		err = cause.WithLast(err, failure)
	}
	return err
}

// Reached reports whether err tells of a call that reached the dependency. A
// cancellation with no last failure does not, since the call may never have begun.
func Reached(err error) bool {
	if c, ok := err.(*outcome.CanceledError); ok && c.Last == nil { //nolint:errorlint // A wrapper says more.
		return false
	}
	return outcome.KindOf(err) != outcome.KindRejected
}

// NotStarted returns the error of a call whose context ended while a strategy was
// delaying it, with the rejection that it was waiting out, if any. It returns
// nil if ctx is not done.
func NotStarted(ctx pipeline.Context, rejection error) error {
	// Err comes first, since it also sees a deadline that is due on a fake clock.
	if ctx.Err() == nil {
		return nil
	}
	return outcome.Mark(outcome.Canceled(ctx.Context, rejection), outcome.KindRejected)
}
