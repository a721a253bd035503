package pipeline

import (
	"context"
	"errors"
)

// AfterTimeout calls f, in its own goroutine, when a timeout expires that was around the
// attempt ctx and whose strategy is still running. F gets the timeout's cause. Calling stop
// ends the watch, as with [context.AfterFunc].
//
// A result made by [Outlive] no longer follows the pipeline's timeouts. It uses AfterTimeout
// while it blocks before Execute has returned, as a response body does when a hook reads it.
func AfterTimeout(ctx context.Context, f func(cause error)) (stop func() bool) {
	running := deadlineOf(From(ctx))
	for running != nil && running.wasCanceled() {
		running = running.next()
	}
	if running == nil || f == nil {
		return func() bool { return true }
	}
	return context.AfterFunc(running, func() {
		if errors.Is(running.Err(), context.DeadlineExceeded) {
			f(context.Cause(running))
		}
	})
}
