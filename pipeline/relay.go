package pipeline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// relay is a context that can be ended with any error and cause. The standard
// library can only be told to end one with Canceled, which its children would
// then report in place of DeadlineExceeded. So relay is a standard context
// whose parent is a trigger under our control.
type relay struct {
	context.Context
	cancel  context.CancelFunc
	trigger trigger
	once    sync.Once
}

func (r *relay) init(values context.Context, deadline time.Time, hasDeadline bool) {
	t := &r.trigger
	t.values, t.deadline, t.hasDeadline = values, deadline, hasDeadline
	r.Context, r.cancel = context.WithCancel(t)
}

// end returns only when r and its children are done, whoever came first.
func (r *relay) end(err, cause error) {
	r.once.Do(func() {
		t := &r.trigger
		// context.Cause reads a cause only from a standard context.
		holder, cancel := context.WithCancelCause(context.WithoutCancel(t.values))
		cancel(cause)
		t.ending.Store(&ending{Context: holder, err: err})
		t.notify()
	})
}

// endLike ends r as the done context source ended.
func (r *relay) endLike(source context.Context) { r.end(source.Err(), context.Cause(source)) }

// trigger is the parent of a relay's standard context, and of nothing else.
type trigger struct {
	values      context.Context
	deadline    time.Time
	hasDeadline bool
	notify      func()
	ending      atomic.Pointer[ending]
}

type ending struct {
	context.Context
	err error
}

func (t *trigger) Deadline() (time.Time, bool) { return t.deadline, t.hasDeadline }

// neverClosed serves every trigger, since the standard context only checks that its parent can
// end and has not. AfterFunc tells it of the end.
var neverClosed <-chan struct{} = make(chan struct{})

func (t *trigger) Done() <-chan struct{} { return neverClosed }

func (t *trigger) Err() error {
	if e := t.ending.Load(); e != nil {
		return e.err
	}
	return nil
}

func (t *trigger) Value(key any) any {
	if e := t.ending.Load(); e != nil {
		return e.Value(key)
	}
	return t.values.Value(key)
}

// AfterFunc is how context.WithCancel follows a custom parent without a
// goroutine. Stopping is needless, since cancelling twice does nothing.
func (t *trigger) AfterFunc(f func()) (stop func() bool) {
	t.notify = f
	return func() bool { return false }
}
