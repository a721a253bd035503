package pipelinetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

const (
	// A strategy may repeat or wait without end, so the caller gives up after
	// this many calls or this long.
	maxCalls = 50
	patience = time.Hour
	// A strategy that is still calling after this many is blocked, to end its loop.
	runaway = 1000
	// windDown is how long an operation takes to return once its context is done.
	windDown = time.Millisecond
	// grace is how long Execute may take to return once it is cancelled.
	grace = 10 * windDown
)

// execution is one call of Execute, and the record of what the strategy did in it.
type execution struct {
	script        script
	offset        int // added to the operation's values
	cancelOnEntry bool

	ctx     context.Context
	cancel  context.CancelCauseFunc
	started chan struct{} // closed by the first run of the operation
	done    chan struct{} // closed when Execute has ended, in whatever way

	// These may be read once done is closed.
	out      outcome.Outcome[int]
	returned bool
	panicked any

	mu  sync.Mutex
	log record
}

type record struct {
	calls     []context.Context // as given to Next.Call
	inFlight  int
	abandoned int // calls in flight when Execute ended
	runs      int // of the operation
	aborted   bool
	valueLost bool
	produced  []int
	discarded []int
}

func (r *rig) start(e *execution) *execution {
	e.ctx, e.cancel = context.WithCancelCause(r.parent)
	e.started, e.done = make(chan struct{}), make(chan struct{})
	p := r.around(e)
	go func() {
		defer close(e.done)
		defer func() {
			e.panicked = recover()
			e.note(func(l *record) { l.abandoned = l.inFlight })
		}()
		e.out = outcome.Of(p.Execute(e.ctx, e.operation))
		e.returned = true
	}()
	return e
}

// execute runs s to its end.
func (r *rig) execute(s script) (*execution, error) {
	e := r.start(&execution{script: s})
	return e, e.finish()
}

func (e *execution) note(change func(*record)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.log)
}

func (e *execution) seen() record {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.log
}

func (e *execution) enter(ctx context.Context) {
	var n int
	e.note(func(l *record) {
		l.calls = append(l.calls, ctx)
		l.inFlight++
		n = len(l.calls)
	})
	if n > runaway {
		select {}
	}
}

func (e *execution) leave() { e.note(func(l *record) { l.inFlight-- }) }

func (e *execution) discard(v int) {
	e.note(func(l *record) { l.discarded = append(l.discarded, v) })
}

func (e *execution) operation(ctx context.Context) (int, error) {
	var n int
	own := ctx.Value(executionKey{}) == e
	e.note(func(l *record) {
		l.runs++
		l.valueLost = l.valueLost || !own
		n = l.runs
	})
	switch n {
	case 1:
		close(e.started)
	case maxCalls:
		e.cancel(errCause)
	}
	aborted := true
	defer func() { e.note(func(l *record) { l.aborted = l.aborted || aborted }) }()
	err := e.script(ctx, n)
	aborted = false
	if err != nil {
		return 0, err
	}
	e.note(func(l *record) { l.produced = append(l.produced, e.offset+n) })
	return e.offset + n, nil
}

// awaitOperation returns when the operation has started, or will not.
func (e *execution) awaitOperation() {
	select {
	case <-e.started:
	case <-e.done:
	case <-time.After(patience):
	}
}

func (e *execution) endsWithin(d time.Duration) bool {
	select {
	case <-e.done:
	case <-time.After(d):
	}
	synctest.Wait()
	return closed(e.done)
}

// finish waits for Execute to end, and cancels it if it takes too long.
func (e *execution) finish() error {
	e.endsWithin(patience)
	_, err := e.interrupt()
	return err
}

// interrupt cancels the execution, and reports whether it was still running. It first waits for every goroutine to
// block, so that the cancellation cannot race with the strategy's check of the context.
func (e *execution) interrupt() (running bool, err error) {
	synctest.Wait()
	running = !closed(e.done)
	if running {
		before := len(e.seen().calls)
		e.cancel(errCause)
		ended := e.endsWithin(grace)
		switch calls := len(e.seen().calls); {
		case calls > before || calls > runaway:
			return true, errStartedWhenDone
		case !ended:
			return true, errors.New("the context is done but Execute does not return: wait with Context.Sleep or select on Done, and call next with a context derived from the one given")
		}
	}
	switch {
	case e.returned || e.seen().aborted:
		return running, nil
	case e.panicked != nil:
		return running, fmt.Errorf("the strategy panicked: %v", e.panicked)
	}
	return running, errors.New("the strategy ended the caller's goroutine")
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
