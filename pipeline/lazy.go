package pipeline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// lazyDeadline is a deadline on the system clock. It makes its standard context,
// and so its timer, only when somebody waits on it or finds that it has ended.
// That is called arming it. It saves the timer of a total timeout, on which nobody
// waits while the first attempt runs under a timeout of its own.
type lazyDeadline struct {
	parent context.Context
	due    time.Time
	cause  error
	outer  *lazyDeadline // the deadline that has adopted this one, if any

	// mu guards the writes below. Once armed is set, std, stop and otherTimer do not change.
	mu              sync.Mutex
	armed, canceled atomic.Bool
	std             context.Context
	stop            context.CancelFunc
	otherTimer      bool          // inner's timer or the alarm may fire before the timer of std
	inner           *lazyDeadline // the latest child that this one has adopted, if any
	alarm           *time.Timer   // ends the context of an [Outlive] at due
}

// deadlineRoom is space for the first deadlines of an execution: the total one, and that of its first attempt.
type deadlineRoom struct {
	taken atomic.Int64
	slots [2]lazyDeadline
}

var roomKey = &keyID{name: "room for deadlines"}

// newDeadline returns a zero deadline. F may be nil.
func (f *frame) newDeadline() *lazyDeadline {
	if f == nil {
		return new(lazyDeadline)
	}
	if p := f.root().properties.Load().find(roomKey); p != nil {
		room := p.value.(*deadlineRoom)
		if n := room.taken.Add(1); n <= int64(len(room.slots)) {
			return &room.slots[n-1]
		}
	}
	return new(lazyDeadline)
}

func newLazyDeadline(parent context.Context, f *frame, d time.Duration, cause error) *lazyDeadline {
	c := f.newDeadline()
	c.parent, c.cause = parent, cause
	if outer, ok := parent.(*lazyDeadline); ok {
		outer.adopt(c, d)
	} else {
		c.due = time.Now().Add(d)
	}
	return c
}

// adopt makes child due after d. It moves child under c's parent and gives it the earlier
// of the two deadlines, so that waiting on the child does not arm c. It takes one child at a
// time, which c.cancel then cancels.
func (c *lazyDeadline) adopt(child *lazyDeadline, d time.Duration) {
	left := time.Until(c.due) // This reads one clock, where time.Now reads two.
	child.due = c.due.Add(-left).Add(d)
	c.mu.Lock()
	if !c.hasChild() && !c.armed.Load() && !c.canceled.Load() {
		if d >= left {
			child.due, child.cause = c.due, c.cause
		}
		child.parent, child.outer, c.inner = c.parent, c, child
	}
	c.mu.Unlock()
}

// hasChild reports whether an adopted child has yet to be cancelled. The caller holds mu.
func (c *lazyDeadline) hasChild() bool { return c.inner != nil && !c.inner.canceled.Load() }

// isOn reports whether nothing but deadlines lies between c and f.
func (c *lazyDeadline) isOn(f *frame) bool {
	parent, ok := c.parent.(*frame)
	return ok && parent == f
}

// arm returns the standard context, in the state that it would have by now.
func (c *lazyDeadline) arm() context.Context {
	if c.armed.Load() {
		return c.std
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.armed.Load():
		return c.std
	case c.canceled.Load():
		c.std, c.stop = context.WithCancel(context.WithoutCancel(c.parent))
		c.stop()
	case isDone(c.parent) && expiredAfter(c.parent, c.due) && time.Until(c.due) <= 0:
		c.std, c.stop = context.WithDeadlineCause(context.WithoutCancel(c.parent), c.due, c.cause)
	default:
		c.std, c.stop = context.WithDeadlineCause(c.parent, c.due, c.cause)
		// If the parent has an earlier deadline, std has no timer to wait for.
		c.otherTimer = (c.hasChild() || c.alarm != nil) && earlier(c.parent, c.due).Equal(c.due)
	}
	c.armed.Store(true)
	return c.std
}

func (c *lazyDeadline) cancel() {
	if !c.armed.Load() {
		_ = c.Err() // An expiry that came before this cancellation must win.
	}
	c.mu.Lock()
	if c.stop != nil {
		c.stop()
	}
	c.canceled.Store(true) // This comes after the stop, since the adopter skips a child that has it.
	if c.alarm != nil {
		c.alarm.Reset(0)
	}
	orphan := c.hasChild()
	c.mu.Unlock()
	if orphan {
		c.inner.cancel()
	}
}

// setAlarm calls f once c has expired or been cancelled, without arming c. It does
// not follow the parent. It returns false if c has ended, is armed or has an alarm.
func (c *lazyDeadline) setAlarm(f func()) bool {
	left := time.Until(c.due)
	c.mu.Lock()
	defer c.mu.Unlock()
	if left <= 0 || c.alarm != nil || c.armed.Load() || c.canceled.Load() {
		return false
	}
	c.alarm = time.AfterFunc(left, f)
	return true
}

// stopAlarm returns false if c ended first.
func (c *lazyDeadline) stopAlarm() bool {
	c.mu.Lock()
	stopped := c.alarm.Stop() && !c.canceled.Load()
	c.alarm = nil
	c.mu.Unlock()
	return stopped || c.Err() == nil
}

func (c *lazyDeadline) Done() <-chan struct{} { return c.arm().Done() }

// onlyTimeCanEnd reports whether c is live, unless it is due. It reads no clock.
func (c *lazyDeadline) onlyTimeCanEnd() bool {
	return !c.armed.Load() && !c.canceled.Load() && !isDone(c.parent)
}

func (c *lazyDeadline) Err() error {
	if c.onlyTimeCanEnd() && time.Until(c.due) > 0 {
		return nil
	}
	std := c.arm()
	if c.otherTimer && time.Until(c.due) <= 0 {
		<-std.Done() // Otherwise a child could be seen to end before its parent.
	}
	return std.Err()
}

func (c *lazyDeadline) Deadline() (time.Time, bool) { return earlier(c.parent, c.due), true }

// Value goes through the standard context, where [context.Cause] and children
// look for it. Both call Err or Done first.
func (c *lazyDeadline) Value(key any) any {
	if _, ok := key.(deadlineKey); ok {
		return c
	}
	if c.armed.Load() {
		return c.std.Value(key)
	}
	return c.parent.Value(key)
}

func (c *lazyDeadline) wasCanceled() bool { return c.canceled.Load() }

func (c *lazyDeadline) next() deadline {
	if c.outer != nil {
		return c.outer
	}
	return deadlineOf(c.parent)
}
