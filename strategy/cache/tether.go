package cache

import (
	"context"
	"errors"
)

// tether is the context of a call in the background. It looks at the refresh's caller whenever it is asked,
// so that it shows a cancellation as soon as a child context would.
type tether struct {
	context.Context
	refresh *refresh
}

func (t tether) Done() <-chan struct{} {
	t.refresh.followCaller()
	return t.Context.Done()
}

func (t tether) Err() error {
	t.refresh.followCaller()
	return t.Context.Err()
}

// followCaller cancels r if it is tied to a caller who has cancelled.
func (r *refresh) followCaller() {
	if r.callerCanceled() {
		r.cancel(context.Cause(r.caller.Context))
	}
}

func (r *refresh) callerCanceled() bool {
	// In the other order, a caller could leave between the two reads and then cancel.
	return errors.Is(r.caller.Err(), context.Canceled) && r.tied.Load()
}
