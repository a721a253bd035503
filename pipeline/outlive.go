package pipeline

import (
	"context"
	"sync"
)

// Outlive makes a result that needs its context after the operation has
// returned, such as a response body or a stream. Call it inside an operation,
// with the operation's context.
//
// The context that open gets follows the attempt until open returns, so a
// timeout or a winning hedge still ends it. From then on it follows the context
// given to Execute, until release is called. It has the attempt's values and the
// caller's deadline.
//
// If open fails or panics, the context is released. Otherwise the result must
// call release when it is closed, and the discard function must close it.
// Release may be called more than once.
//
// The rows of a query need none of this; see [Pipeline.Execute].
func Outlive[T any](ctx context.Context, open func(ctx context.Context, release context.CancelFunc) (T, error)) (T, error) {
	var zero T
	switch {
	case ctx == nil:
		return zero, errNilContext
	case open == nil:
		return zero, errNilOperation
	}
	caller := ctx
	if f := From(ctx).frame; f != nil {
		caller = f.root().caller
	}
	return outlive(ctx, caller, func(ctx context.Context, release context.CancelFunc, _ *outliver) (T, error) {
		return open(ctx, release)
	})
}

// outlive gives open a context that follows ctx until open returns, and then caller.
func outlive[T any](ctx, caller context.Context, open func(context.Context, context.CancelFunc, *outliver) (T, error)) (T, error) {
	opened, release, l := newOutliver(ctx, caller)
	kept := false
	defer func() {
		if !kept {
			release()
		}
	}()
	result, err := open(opened, release, l)
	kept = err == nil
	if kept && l != nil {
		_ = From(ctx).Err() // This ends a deadline that is due on a fake clock.
		l.handOver(caller)
	}
	return result, err
}

// outliver is the context that [Outlive] makes. It follows first an attempt and then
// the attempt's caller.
type outliver struct {
	relay
	mu       sync.Mutex
	source   context.Context
	unfollow func() bool
	onEnd    func()        // is endWithSource, made once for the alarm and for each source
	alarmed  *lazyDeadline // the attempt's deadline, if an alarm on it ends it
}

// newOutliver returns a nil *outliver if there will be nothing to hand over. Following
// a context is costly next to a loopback request, so it follows as few as it can.
func newOutliver(attempt, caller context.Context) (context.Context, context.CancelFunc, *outliver) {
	d, limited := From(attempt).Context.(*lazyDeadline)
	if !limited && attempt.Done() == caller.Done() {
		ctx, cancel := context.WithCancel(attempt)
		return ctx, cancel, nil
	}
	l := new(outliver)
	deadline, ok := caller.Deadline()
	l.init(attempt, deadline, ok)
	l.onEnd = l.endWithSource
	l.mu.Lock() // The alarm may go off at once.
	defer l.mu.Unlock()
	if limited && d.parent.Done() == caller.Done() && d.setAlarm(l.onEnd) {
		l.alarmed = d
		l.follow(caller)
	} else {
		l.follow(attempt)
	}
	return l.Context, l.release, l
}

func (l *outliver) handOver(caller context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d := l.alarmed; d != nil {
		l.alarmed = nil
		if !d.stopAlarm() {
			l.endLike(d)
		}
		if isDone(caller) {
			l.endLike(caller)
		}
		return
	}
	if l.unfollow != nil && !l.unfollow() {
		// It was released, or the attempt has ended and its callback has yet
		// to run. The result must not look usable in the meantime.
		if isDone(l.source) {
			l.endLike(l.source)
		}
		return
	}
	l.follow(caller)
}

func (l *outliver) follow(source context.Context) {
	l.source, l.unfollow = source, nil
	switch {
	case isDone(source):
		l.endLike(source)
	case source.Done() != nil && l.Err() == nil:
		l.unfollow = context.AfterFunc(source, l.onEnd)
	}
}

// endWithSource ends l if what it follows has ended.
func (l *outliver) endWithSource() {
	l.mu.Lock()
	d, source := l.alarmed, l.source
	l.mu.Unlock()
	if d != nil && d.Err() != nil {
		l.endLike(d)
	} else if isDone(source) {
		l.endLike(source)
	}
}

func (l *outliver) release() {
	l.forget()
	l.cancel()
}

// forget stops following, so that nothing keeps l.
func (l *outliver) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.alarmed != nil {
		l.alarmed.stopAlarm()
		l.alarmed = nil
	}
	if l.unfollow != nil {
		l.unfollow()
	}
}
