package pipeline

import (
	"context"
	"errors"
)

// ErrNotRepeatable is matched by the error of a strategy, such as a waiter, that
// needed another call when [Context.Repeatable] was false.
var ErrNotRepeatable = errors.New("the operation must not be repeated")

// These are the reasons why an operation may not be called again.
const (
	unsafeToRepeat = 1 << iota
	retriesStopped
)

// SetRepeatable says whether the operation may be called again in this
// execution. While it may not, every retry returns the outcome that it has, no
// hedge starts and a waiter makes no further poll. Call it inside an operation,
// before a step that must not happen twice. Outside an execution it does nothing
// and returns false.
//
// It does not stop a hedged attempt that has already started.
func SetRepeatable(ctx context.Context, repeatable bool) bool {
	f := From(ctx).frame
	if f == nil {
		return false
	}
	for f = f.operationFrame(); f != nil; f = f.enclosing {
		if repeatable {
			f.noRepeat.And(^uint32(unsafeToRepeat))
		} else {
			f.noRepeat.Or(unsafeToRepeat)
		}
	}
	return true
}

// StopRetries stops every retry and hedge of the execution, as [SetRepeatable]
// does, but lets a waiter poll again later. Call it inside an operation that is
// safe to repeat, when repeating it now is of no use. Outside an execution it
// does nothing.
func StopRetries(ctx context.Context) {
	if f := From(ctx).frame; f != nil {
		for f = f.operationFrame(); f != nil; f = f.enclosing {
			f.noRepeat.Or(retriesStopped)
		}
	}
}

// ResumeRetries undoes [StopRetries]. A strategy that polls calls it before it
// asks [Context.Repeatable], since each poll is a new question to the dependency.
func (c Context) ResumeRetries() {
	if c.frame != nil {
		c.frame.operationFrame().noRepeat.And(^uint32(retriesStopped))
	}
}

// Repeatable reports whether a strategy may call the operation again. It is true
// until [SetRepeatable] or [StopRetries] says otherwise.
func (c Context) Repeatable() bool {
	return c.frame == nil || c.frame.operationFrame().noRepeat.Load() == 0
}
