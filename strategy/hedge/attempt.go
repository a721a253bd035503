package hedge

import (
	"errors"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// attempt is one call. It belongs to its goroutine until that signals its end.
type attempt[T any] struct {
	loop.Attempt
	ctx      pipeline.Context
	held     loop.Held[T]
	returned bool // it neither panicked nor called runtime.Goexit
	panicked *pipeline.Panic
	judged   bool
	lost     bool // it failed only because another attempt began a write
	answered bool // its outcome says something of the dependency
}

// signal says that an attempt has ended, or that a timer has made the next one due.
type signal struct {
	attempt int
	due     bool
	timer   int
}

func (a *attempt[T]) run(next pipeline.Next[T], signals chan<- signal, timed bool) {
	ctx := a.ctx
	defer func() {
		a.panicked = pipeline.CatchPanic(ctx, recover())
		signals <- signal{attempt: a.Number}
	}()
	var watch clock.Stopwatch
	if timed {
		watch = clock.Start(ctx.Clock())
	}
	a.held.Call(ctx, next)
	a.Duration, a.Err, a.returned = watch.Elapsed(), a.held.Outcome.Err, true
}

// rejected is also true of a rejection that followed a real call in an inner layer.
// A predicate may leave that unhandled, and it must not win for that.
func (a *attempt[T]) rejected() bool { return errors.Is(a.Err, outcome.ErrRejected) }
