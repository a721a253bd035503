package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/randomizer"
)

// Context is a [context.Context] that also knows the running execution: its
// clock, randomizer, listeners, properties and attempt number. Pass it by value.
// The zero Context is like [context.Background], outside any execution.
type Context struct {
	context.Context
	frame *frame // nil outside an execution
	at    position
}

// From returns the Context of the execution that ctx belongs to, with ctx's
// deadline and values. Outside an execution it has the system clock and no
// listeners.
func From(ctx context.Context) Context {
	switch ctx := ctx.(type) {
	case nil:
		return Context{Context: context.Background()}
	case Context:
		return ctx
	case *lazyDeadline:
		if f, ok := ctx.parent.(*frame); ok {
			return Context{Context: ctx, frame: f}
		}
	}
	switch found := ctx.Value(executionKey{}).(type) {
	case *frame:
		return Context{Context: ctx, frame: found}
	case Context:
		return found.WithContext(ctx)
	}
	return Context{Context: ctx}
}

// Attempt returns the attempt number, from 0, of the innermost strategy that
// repeats. It is 0 if there is none.
func Attempt(ctx context.Context) int { return From(ctx).at.attempt() }

// Attempt is the function [Attempt], for a strategy: it costs no allocation.
func (c Context) Attempt() int { return c.at.attempt() }

// WithContext returns c with the deadline, cancellation and values of ctx,
// which is usually derived from c. The execution stays the same.
func (c Context) WithContext(ctx context.Context) Context {
	c.Context = ctx
	return c
}

// WithAttempt returns c with the number that [Attempt] gives to inner layers
// and the operation. The number is clamped between 0 and 2⁴⁸−1.
func (c Context) WithAttempt(n int) Context {
	c.at = c.at.withAttempt(n)
	return c
}

// Clock returns the pipeline's clock.
func (c Context) Clock() clock.Clock {
	if clk := c.ownClock(); clk != nil {
		return clk
	}
	return clock.System()
}

// ownClock is nil unless a pipeline has set a clock.
func (c Context) ownClock() clock.Clock {
	if c.frame == nil {
		return nil
	}
	if clk := c.config().Clock; clk != nil {
		return clk
	}
	return c.frame.inherited.Clock
}

// Randomizer returns the pipeline's randomizer.
func (c Context) Randomizer() randomizer.Randomizer {
	switch {
	case c.frame == nil:
	case c.config().Randomizer != nil:
		return c.config().Randomizer
	case c.frame.inherited.Randomizer != nil:
		return c.frame.inherited.Randomizer
	}
	return randomizer.System()
}

// Err is [context.Context.Err]. It never blocks, even on the context of a
// clockwork fake.
func (c Context) Err() error {
	if f, ok := c.Context.(*frame); ok && !f.hasDeadline { // With no deadline, no clock matters.
		return f.caller.Err()
	}
	if c.ownClock() != nil { // Only a deadline on another clock can lag behind it.
		expireIfDue(c.inner())
	}
	switch ctx := c.Context.(type) {
	case *frame:
		return ctx.Err()
	case *turn: // It ends with the context that it was made from, which may be quicker to ask.
		return Context{Context: ctx.Context}.Err()
	case *lazyDeadline: // Calling Done would set its timer.
		return ctx.Err()
	}
	if isClosed(c.Done()) {
		return c.Context.Err()
	}
	return nil
}

// Done is [context.Context.Done].
func (c Context) Done() <-chan struct{} { return c.inner().Done() }

// Deadline is [context.Context.Deadline].
func (c Context) Deadline() (time.Time, bool) { return c.inner().Deadline() }

func (c Context) inner() context.Context {
	if c.Context == nil {
		return context.Background()
	}
	return c.Context
}

// Value is [context.Context.Value].
func (c Context) Value(key any) any {
	switch key := key.(type) {
	case executionKey:
		return c
	case *keyID:
		if c.frame != nil {
			if p := c.frame.root().properties.Load().find(key); p != nil {
				return p.value
			}
		}
	}
	return c.inner().Value(key)
}

// IsCancellation reports whether err says that the caller gave up: it matches
// [context.Canceled], [outcome.ErrDrained] or, once c is done, c's error or cause.
// A timeout inside the strategy that asks is not a cancellation.
func (c Context) IsCancellation(err error) bool {
	if err == nil {
		return false
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, outcome.ErrDrained) {
		return true
	}
	reason := c.Err()
	return reason != nil && (errors.Is(err, reason) || errors.Is(err, context.Cause(c.Context)))
}

// Sleep waits for d on the pipeline's clock. It returns an
// [*outcome.CanceledError] if c is done before or during the wait. A d of zero
// or less only checks. That error wraps no earlier failure: to keep one, return
// [outcome.Canceled] in its place.
//
// A drain ends the sleep of a strategy in the same way, but not that of an operation.
func (c Context) Sleep(d time.Duration) error {
	var draining <-chan struct{}
	if c.at.layer() > 0 {
		draining = c.Draining()
	}
	if d > 0 && c.Err() == nil && !isClosed(draining) {
		timer := c.Clock().NewTimer(d)
		select {
		case <-timer.Chan():
		case <-c.Done():
			timer.Stop()
		case <-draining:
			timer.Stop()
		}
	}
	if c.Err() == nil && !isClosed(draining) {
		return nil
	}
	return outcome.Canceled(c.Context, nil)
}

// AsContext returns c for a function that takes a [context.Context], such as a
// key function. Unlike a conversion, it allocates nothing on a first attempt.
func (c Context) AsContext() context.Context {
	if c.at.attempt() > 0 || c.frame == nil {
		return c
	}
	if c.isPlain() {
		return c.Context
	}
	if found := From(c.Context); found.at.attempt() > 0 || found.frame == nil || found.frame.root() != c.frame.root() {
		return c
	}
	return c.Context
}

// isPlain reports whether c's context is its frame, or a deadline on that. Such a context says all that c does
// of a first attempt, and is on the heap already.
func (c Context) isPlain() bool {
	switch ctx := c.Context.(type) {
	case *frame:
		return ctx == c.frame
	case *lazyDeadline:
		return ctx.isOn(c.frame)
	}
	return false
}

// layerContext is a context that a strategy may have made, and that is safe to print.
type layerContext interface {
	context.Context
	String() string
}

// forOperation returns the context for the operation, or why it must not start.
func (c Context) forOperation() (context.Context, error) {
	if c.refusedByDrain() || c.Err() != nil {
		return nil, c.notStarted()
	}
	if c.at == 0 && (c.isPlain() || c.standsAlone()) {
		return c.Context, nil
	}
	return c, nil
}

// standsAlone reports whether c's context is one that a layer made of its frame, and that needs no c around it.
func (c Context) standsAlone() bool {
	ctx, ok := c.Context.(layerContext)
	return ok && c.ownClock() == nil && ctx.Value(executionKey{}) == c.frame
}

func (c Context) config() *layerConfig { return &c.frame.configs[c.at.layer()] }

// settings returns those in force at c's layer.
func (c Context) settings() settings {
	if c.frame == nil {
		return settings{}
	}
	s := c.config().settings
	if c.frame.outermost != nil {
		s.inherit(&c.frame.inherited)
	}
	return s
}
