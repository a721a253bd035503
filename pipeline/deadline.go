package pipeline

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
)

// WithTimeout is [context.WithTimeoutCause] on the pipeline's clock. After d,
// the returned context and its children report [context.DeadlineExceeded], and
// [context.Cause] gives cause if that is not nil. Always call cancel.
//
// On the system clock no timer is set until something calls Done. If by then both
// d has passed and c was cancelled, the cancellation counts.
func (c Context) WithTimeout(d time.Duration, cause error) (ctx Context, cancel context.CancelFunc) {
	// This is short enough to inline, which keeps cancel off the heap.
	limited := c.limit(d, cause)
	return c, limited.cancel
}

// deadline is a context from [Context.WithTimeout].
type deadline interface {
	context.Context
	cancel()
	wasCanceled() bool
	// next returns the deadline around this one, or nil.
	next() deadline
}

type deadlineKey struct{}

// deadlineOf returns the nearest deadline above ctx, or nil.
func deadlineOf(ctx context.Context) deadline {
	d, _ := ctx.Value(deadlineKey{}).(deadline)
	return d
}

// limit puts a deadline on c.
func (c *Context) limit(d time.Duration, cause error) (limited deadline) {
	if clk := c.ownClock(); clk == nil || clk == clock.System() {
		limited = newLazyDeadline(c.inner(), c.frame, d, cause)
	} else {
		limited = newClockDeadline(c.inner(), clk, d, cause)
	}
	c.Context = limited
	return limited
}

// earlier returns due, or parent's deadline if that comes first.
func earlier(parent context.Context, due time.Time) time.Time {
	if deadline, ok := parent.Deadline(); ok && deadline.Before(due) {
		return deadline
	}
	return due
}

// expiredAfter reports whether a done parent ended by a deadline later than due.
// It orders two deadlines that passed while nobody looked.
func expiredAfter(parent context.Context, due time.Time) bool {
	deadline, ok := parent.Deadline()
	return ok && due.Before(deadline) && errors.Is(parent.Err(), context.DeadlineExceeded)
}

// clockDeadline is a deadline on a clock other than the system's.
type clockDeadline struct {
	relay
	parent context.Context
	clock  clock.Clock
	due    time.Time
	cause  error

	timer    clock.Timer // nil if it ended at once
	unfollow func() bool
	canceled atomic.Bool
}

func newClockDeadline(parent context.Context, clk clock.Clock, d time.Duration, cause error) *clockDeadline {
	if cause == nil {
		cause = context.DeadlineExceeded
	}
	c := &clockDeadline{parent: parent, clock: clk, due: clk.Now().Add(d), cause: cause}
	c.init(parent, earlier(parent, c.due), true)
	if c.Err() == nil {
		// The timer is set even if the parent's deadline is earlier: that one may be
		// on another clock.
		c.timer = clk.AfterFunc(d, func() { c.settle(true) })
		c.unfollow = context.AfterFunc(parent, func() { _ = c.Err() })
	}
	return c
}

func (c *clockDeadline) cancel() {
	c.canceled.Store(true)
	if c.timer != nil {
		c.timer.Stop()
		c.unfollow()
	}
	_ = c.Err() // An expiry that came before this cancellation must win.
	c.relay.cancel()
}

// settle ends c if it has expired or its parent is done.
func (c *clockDeadline) settle(expired bool) {
	expireIfDue(c.parent)
	switch {
	case isDone(c.parent) && (!expired || !expiredAfter(c.parent, c.due)):
		c.endLike(c.parent)
	case expired:
		c.end(context.DeadlineExceeded, c.cause)
	}
}

// Err does not wait for the timer or the parent to call back, since both do so
// from another goroutine.
func (c *clockDeadline) Err() error {
	c.settle(!c.clock.Now().Before(c.due))
	return c.Context.Err()
}

func (c *clockDeadline) Value(key any) any {
	if _, ok := key.(deadlineKey); ok {
		return c
	}
	return c.Context.Value(key)
}

func (c *clockDeadline) wasCanceled() bool { return c.canceled.Load() }
func (c *clockDeadline) next() deadline    { return deadlineOf(c.parent) }

// expireIfDue ends ctx now if a clockDeadline above it is about to, so that a done
// context starts nothing on a fake clock either.
func expireIfDue(ctx context.Context) {
	for d := deadlineOf(ctx); d != nil; d = d.next() {
		if c, ok := d.(*clockDeadline); ok {
			_ = c.Err()
			return
		}
	}
}

// CallerDeadline returns the deadline of the context that the execution was given, with no regard to
// the timeouts of its layers.
func (c Context) CallerDeadline() (deadline time.Time, ok bool) {
	if c.frame == nil {
		return c.Deadline()
	}
	return c.frame.root().Deadline()
}
