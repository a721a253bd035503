package pipeline

import (
	"context"
	"errors"
	"reflect"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/telemetry"
)

var (
	errNotBuilt     = errors.New("pipeline: the Pipeline is nil or was not made by New")
	errNilContext   = errors.New("pipeline: the context is nil")
	errNilOperation = errors.New("pipeline: the operation is nil")
	errZeroNext     = errors.New("pipeline: the Next is zero: run the strategy in a Pipeline")
)

// panicError stands for a panic in events. The panic's value stays out, since
// it could be a result.
type panicError struct{}

func (panicError) Error() string     { return "the execution panicked or its goroutine exited" }
func (panicError) ErrorType() string { return "panic" }

// Execute runs op through the strategies and returns the outermost one's
// outcome. With a done context it runs nothing and returns an
// [*outcome.CanceledError]. A panic in op reaches the caller with its value.
//
// Called inside an operation, it starts a new execution, which reads the outer
// one's properties and writes its own. If op says that it must not be repeated,
// that applies to the outer execution too; see [SetRepeatable].
//
// If T has the method Scan(...any) error, as *sql.Rows and *sql.Row do, the result can be read
// after Execute has returned, for as long as ctx lasts. One that a strategy drops is closed.
func (p *Pipeline[T]) Execute(ctx context.Context, op func(context.Context) (T, error)) (T, error) {
	if op == nil {
		var zero T
		return zero, errNilOperation
	}
	out := p.start(ctx, operation[T](keepingCursors(op)))
	return out.Value, out.Err
}

func (p *Pipeline[T]) start(ctx context.Context, end tail[T]) outcome.Outcome[T] {
	switch {
	case !p.built():
		return outcome.Outcome[T]{Err: errNotBuilt}
	case ctx == nil:
		return outcome.Outcome[T]{Err: errNilContext}
	}
	if outer, ok := ctx.(Context); ok {
		_ = outer.Err() // This ends a deadline that is due on a fake clock.
	}
	linked := p.inForce()
	var r *run[T]
	if linked.timed {
		r = newTimedRun[T]()
	} else {
		r = new(run[T])
	}
	r.scope, r.tail = &linked.scope, end
	r.follow(ctx)
	c := Context{Context: &r.frame, frame: &r.frame}
	next := Next[T]{layer: &linked.layers[0], run: r}
	switch {
	case p.reports():
		return p.observe(c, next)
	case r.Err() != nil:
		return outcome.Outcome[T]{Err: outcome.Canceled(ctx, nil)}
	case c.refusedByDrain():
		return outcome.Outcome[T]{Err: c.notStarted()}
	}
	return next.Call(c)
}

// reports tells whether p has listeners of its own, and so reports its start and end.
func (p *Pipeline[T]) reports() bool { return len(p.configs[0].Listeners) > 0 }

// observe runs a whole pipeline between its two events.
func (p *Pipeline[T]) observe(ctx Context, next Next[T]) outcome.Outcome[T] {
	p.warnOnce(ctx)
	ctx.report(&telemetry.Event{Name: telemetry.PipelineExecuting, Class: telemetry.ClassDetail, Severity: telemetry.Debug})
	watch := clock.Start(ctx.Clock())
	var (
		out                 outcome.Outcome[T]
		finished, delivered bool
	)
	defer func() {
		switch {
		case !finished:
			ctx.executed(watch, panicError{})
		case !delivered: // A listener panicked.
			next.Discard(out)
		}
	}()
	switch {
	case ctx.Err() != nil:
		out.Err = outcome.Canceled(ctx.Context, nil)
	case ctx.refusedByDrain():
		out.Err = ctx.notStarted()
	default:
		out = next.Call(ctx)
	}
	finished = true
	ctx.executed(watch, ErrorOf(ctx, out))
	delivered = true
	return out
}

func (c Context) executed(watch clock.Stopwatch, err error) {
	e := telemetry.Event{Name: telemetry.PipelineExecuted, Class: telemetry.ClassExecution, Duration: watch.Elapsed(), Err: err}
	if err != nil {
		e.Severity = telemetry.Warning
	}
	c.report(&e)
}

// operation is the tail of an ordinary execution.
type operation[T any] func(context.Context) (T, error)

func (op operation[T]) call(c Context) (out outcome.Outcome[T]) {
	ctx, err := c.forOperation()
	if err != nil {
		return outcome.Outcome[T]{Err: err}
	}
	out.Value, out.Err = op(ctx)
	return out
}

func (operation[T]) discard(v T) bool         { return isCursor[T]() && closeCursor(v) }
func (operation[T]) resultType() reflect.Type { return reflect.TypeFor[T]() }
