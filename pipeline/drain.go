package pipeline

import (
	"context"

	"github.com/holdfast/holdfast/outcome"
)

// WithDrain returns a context for a graceful stop. After drain is called, attempts in flight finish
// under their timeouts, backoffs and queues end at once, and no new attempt starts. An execution
// that this stops gives an error which matches [outcome.ErrDrained] and the last failure.
//
// The context is not cancelled, so an operation need not notice. An execution that starts inside an attempt
// in flight is part of that attempt, and gets one attempt of its own; see [Underway].
//
// Every context derived from ctx drains with it, even by [context.WithoutCancel], so do
// any work that follows the drain with parent. Drain may be called more than once, and from any
// goroutine. Like a cancel function it releases resources, so call it in the end.
func WithDrain(parent context.Context) (ctx context.Context, drain func()) {
	if parent == nil { // Execute reports it.
		return nil, func() {}
	}
	waits, endWaits := context.WithCancel(signalOf(parent, outcome.ErrDrained))
	starts, endStarts := context.WithCancel(signalOf(parent, startsKey{}))
	return &drainable{Context: parent, waits: waits, starts: starts}, func() {
		endWaits() // This comes first, so that a refused start always finds the reason for its error.
		endStarts()
	}
}

// Underway returns a context for the rest of some work that has begun, such as a request that a server
// is handling. A drain lets each execution with it make its first attempt, but ends its waits and repeats.
// The context of an operation is so already.
func Underway(ctx context.Context) context.Context {
	if ctx == nil || ctx.Value(startsKey{}) == nil {
		return ctx
	}
	return &drainable{Context: ctx, waits: signalOf(ctx, outcome.ErrDrained)}
}

// Draining returns a channel that is closed once c is draining, or nil if c does not come from [WithDrain].
// A strategy or a limiter selects on it wherever it waits for anything but a call in flight, and
// then returns [outcome.Canceled].
func (c Context) Draining() <-chan struct{} { return signalOf(c.inner(), outcome.ErrDrained).Done() }

// drainable is a context with two signals, which are contexts that a drain cancels.
type drainable struct {
	context.Context
	waits  context.Context // Its key is [outcome.ErrDrained], by which that package finds it too.
	starts context.Context // It is hidden from work that is underway.
}

type startsKey struct{}

func (d *drainable) Value(key any) any {
	switch key {
	case outcome.ErrDrained:
		return d.waits
	case startsKey{}:
		return d.starts
	}
	return d.Context.Value(key)
}

func (d *drainable) String() string { return contextName(d.Context) + ".WithDrain" }

// signalOf returns a signal that never comes if ctx has none.
func signalOf(ctx context.Context, key any) context.Context {
	if signal, ok := ctx.Value(key).(context.Context); ok {
		return signal
	}
	return context.Background()
}

// refusedByDrain reports whether a drain keeps the attempt c from starting.
func (c Context) refusedByDrain() bool {
	return c.frame != nil && c.frame.drainable && c.drainHasBegun()
}

// drainHasBegun takes no notice of a drain in the first attempt of work that is underway.
func (c Context) drainHasBegun() bool {
	return signalOf(c.frame.caller, startsKey{}).Err() != nil || c.Attempt() > 0 && isClosed(c.Draining())
}

// notStarted returns the error of a call that a done context or a drain has kept from starting.
func (c Context) notStarted() error {
	return outcome.Mark(outcome.Canceled(c.Context, nil), outcome.KindRejected)
}
