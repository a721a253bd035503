package stress

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
)

var errStop = errors.New("the caller stopped")

// execution is one call of the stack, and the record of all that it did.
type execution struct {
	w  *world
	id uint64
	*dice
	ctx    context.Context
	cancel context.CancelCauseFunc // nil if ctx cannot be cancelled

	mu         sync.Mutex
	stoppedAt  time.Time // when cancel was first called
	stoppedOwn bool      // by the execution itself, so there is no tie with its next step
	drainedAt  time.Time
	busyUntil  time.Time // the end of the latest call that ignored its context
	calls      int
	running    int
	returned   bool
	contexts   []context.Context
	results    []*result
	failures   []*failure
	panics     []*thrown
	exited     bool
	disturbed  bool // something other than the operation panicked or exited
	visits     map[*node][]*visit
	counts     map[count]int
	reported   error // by the root's PipelineExecuted

	refusedHeld bool // A cache has refused a success because it holds a permit.
}

// count names something that an execution counts: an event, a hook or a call.
type count struct{ source, what string }

type executionKey struct{}

func executionOf(ctx context.Context) *execution {
	x, _ := ctx.Value(executionKey{}).(*execution)
	return x
}

func (x *execution) failf(format string, args ...any) {
	x.w.failf("execution %d at %v: %s", x.id, x.w.clock.Now().Sub(x.w.began), fmt.Sprintf(format, args...))
}

func (x *execution) locked(f func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	f()
}

func (x *execution) count(source, what string) { x.locked(func() { x.counts[count{source, what}]++ }) }

// ending is how an execution came back to its caller.
type ending struct {
	value    *result
	err      error
	returned bool
	panicked any
}

func (x *execution) run() {
	x.w.meet("execution")
	defer x.makeContext()()
	defer x.mayDrain()()
	ended := make(chan ending)
	go func() {
		var e ending
		defer func() {
			e.panicked = recover()
			x.locked(func() {
				if x.returned = true; x.running > 0 {
					x.failf("%d calls outlived Execute", x.running)
				}
			})
			ended <- e
		}()
		e.value, e.err = x.w.execute(x.ctx, x.operation)
		e.returned = true
	}()
	e := <-ended
	x.locked(func() { x.check(e) })
	if e.value != nil {
		defer e.value.hold.Release()
	}
	if e.value != nil && e.value.lease != nil {
		x.checkLease(e.value)
	}
}

// makeContext picks one of the contexts that callers bring.
func (x *execution) makeContext() (release func()) {
	x.ctx = context.WithValue(context.Background(), executionKey{}, x)
	x.ctx = priority.With(x.ctx, priority.Level(x.between(int(priority.Sheddable), int(priority.Critical))))
	switch x.between(1, 10) {
	case 1:
		return func() {}
	case 2:
		x.ctx = endless{x.ctx, make(chan struct{})}
		return func() {}
	case 3, 4:
		if x.w.fake != nil {
			x.ctx, release = clockwork.WithTimeout(x.ctx, x.w.deadlines, x.ticks(1, 15))
		} else {
			x.ctx, release = context.WithTimeout(x.ctx, x.ticks(0, 15))
		}
		return release
	}
	x.ctx, x.cancel = context.WithCancelCause(x.ctx)
	switch {
	case x.percent(3):
		x.stop(true)
	case x.percent(35):
		timer := x.w.clock.AfterFunc(x.ticks(1, 12), func() { x.stop(false) })
		return func() { timer.Stop() }
	}
	return func() {}
}

// mayDrain sometimes has the caller drain the execution after a while.
func (x *execution) mayDrain() (stop func() bool) {
	if !x.percent(15) {
		return func() bool { return false }
	}
	ctx, drain := pipeline.WithDrain(x.ctx)
	x.ctx = ctx
	return x.w.clock.AfterFunc(x.ticks(1, 12), func() {
		x.locked(func() {
			x.drainedAt = x.w.clock.Now()
			drain()
		})
	}).Stop
}

// endless is a context that package context can follow only with a goroutine, so
// a child that is never cancelled shows as a goroutine that is left.
type endless struct {
	context.Context
	done chan struct{}
}

func (c endless) Done() <-chan struct{} { return c.done }

func (x *execution) stop(own bool) {
	if x.cancel == nil {
		return
	}
	x.locked(func() {
		if x.stoppedAt.IsZero() {
			x.stoppedAt, x.stoppedOwn = x.w.clock.Now(), own
		}
		x.cancel(errStop)
	})
}

// overdue reports whether ctx ended before this instant. It does not ask ctx,
// which could be wrong, and whose timer would be set by asking.
func (x *execution) overdue(ctx context.Context) (late bool) {
	now := x.w.clock.Now()
	x.locked(func() { late = !x.stoppedAt.IsZero() && now.After(x.stoppedAt) })
	deadline, ok := ctx.Deadline()
	if x.w.fake != nil { // It moves in whole ticks, and a cache sets deadlines between them.
		deadline = x.w.began.Add((deadline.Sub(x.w.began) + tick - 1).Truncate(tick))
	}
	return late || ok && now.After(deadline)
}

// starting checks that a done context starts nothing.
func (x *execution) starting(ctx context.Context, what string) {
	late, isAttempt := x.overdue(ctx), what == "the operation" || strings.HasPrefix(what, "a repeat")
	x.locked(func() {
		if late || x.returned || x.stoppedOwn && !x.w.hedged {
			x.failf("%s started on a done context", what)
		}
		if isAttempt && !x.drainedAt.IsZero() && x.w.clock.Now().After(x.drainedAt) {
			x.failf("%s started after a drain", what)
		}
	})
}

// thrown is the value of a panic.
type thrown struct{ stray bool }

func (*thrown) String() string { return secret }

// mayAbort sometimes panics or ends the goroutine.
func (x *execution) mayAbort(where string) {
	if !x.percent(x.w.abortRate) {
		return
	}
	p, exit := new(thrown), x.percent(30)
	x.locked(func() {
		x.disturbed = x.disturbed || where != "operation"
		if exit {
			x.exited = true
		} else {
			x.panics = append(x.panics, p)
		}
	})
	if exit {
		x.w.meet("Goexit in " + where)
		runtime.Goexit()
	}
	x.w.meet("panic in " + where)
	panic(p)
}
