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
	attempt, caller := From(ctx), ctx
	if attempt.frame != nil {
		caller = attempt.frame.root()
	}
	return outlive(caller, attempt, func(ctx context.Context, release context.CancelFunc, _ *outliver) (T, error) {
		return open(ctx, release)
	})
}

// outlive gives open a context that follows attempt until open returns, and then caller.
func outlive[T any](caller context.Context, attempt Context, open func(context.Context, context.CancelFunc, *outliver) (T, error)) (T, error) {
	opened, release, l := newOutliver(caller, attempt)
	kept := false
	defer func() {
		if !kept {
			release()
		}
	}()
	result, err := open(opened, release, l)
	kept = err == nil
	if kept && l != nil {
		l.handOver(caller, attempt)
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
	release  func()        // is finish, made once for the user, the alarm and each source
	alarmed  *lazyDeadline // the attempt's deadline, if an alarm on it ends it
}

// newOutliver returns a nil *outliver if there will be nothing to hand over. Following
// a context is costly next to a loopback request, so it follows as few as it can.
func newOutliver(caller context.Context, attempt Context) (context.Context, context.CancelFunc, *outliver) {
	values := attempt.AsContext()
	d, limited := attempt.Context.(*lazyDeadline)
	if !limited && attempt.Done() == caller.Done() {
		ctx, cancel := context.WithCancel(values)
		return ctx, cancel, nil
	}
	l := new(outliver)
	deadline, ok := caller.Deadline()
	l.init(values, deadline, ok)
	l.release = l.finish
	l.mu.Lock() // The alarm may go off at once.
	defer l.mu.Unlock()
	if limited && d.parent.Done() == caller.Done() && d.setAlarm(l.release) {
		l.alarmed = d
		l.follow(caller)
	} else {
		l.follow(attempt.Context)
	}
	return l.Context, l.release, l
}

func (l *outliver) handOver(caller context.Context, attempt Context) {
	if attempt.ownClock() != nil {
		expireIfDue(attempt.Context)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch d := l.alarmed; {
	case d != nil:
		l.alarmed = nil
		if stopped := d.stopAlarm(); !stopped {
			l.endLike(d)
		}
	case l.unfollow == nil || l.unfollow():
		l.follow(caller)
		return
	}
	// The source's callback may have yet to run, and the result must not look usable in the meantime.
	if isDone(l.source) {
		l.endLike(l.source)
	}
}

func (l *outliver) follow(source context.Context) {
	l.source, l.unfollow = source, nil
	switch {
	case isDone(source):
		l.endLike(source)
	case source.Done() != nil && l.Err() == nil:
		l.unfollow = context.AfterFunc(source, l.release)
	}
}

// finish ends l as what it follows has ended, or else as cancelled.
func (l *outliver) finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.alarmed
	l.stopFollowing()
	switch {
	case d != nil && d.Err() != nil:
		l.endLike(d)
	case isDone(l.source):
		l.endLike(l.source)
	default:
		l.cancel()
	}
}

// forget leaves l live, but nothing keeps it any more.
func (l *outliver) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopFollowing()
}

func (l *outliver) stopFollowing() {
	if l.alarmed != nil {
		l.alarmed.stopAlarm()
		l.alarmed = nil
	}
	if l.unfollow != nil {
		l.unfollow()
	}
}
