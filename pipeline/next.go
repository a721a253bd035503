package pipeline

import (
	"reflect"

	"github.com/holdfast/holdfast/outcome"
)

// Next is the rest of a pipeline, as one strategy sees it: the layers inside
// it, then the operation. Call it only until the strategy returns, unless the user has
// asked for work in the background.
type Next[T any] struct {
	layer *layer[T] // the layer of the strategy that was given this Next; nil if only the tail follows
	run   *run[T]
	visit visitID
}

// run is the one allocation of an execution.
type run[T any] struct {
	frame
	tail tail[T]
}

// newTimedRun makes room for deadlines in the same allocation. The room is a property, so that the
// frame of a pipeline with no timeout need not grow.
func newTimedRun[T any]() *run[T] {
	all := new(struct {
		run[T]
		first property
		room  deadlineRoom
	})
	all.first = property{key: roomKey, value: &all.room}
	all.properties.Store(&all.first)
	return &all.run
}

// tail is what follows a pipeline's last layer: the operation, or the rest of
// an outer pipeline.
type tail[T any] interface {
	call(Context) outcome.Outcome[T]
	discard(T) bool
	resultType() reflect.Type
}

// Call runs the rest of the pipeline. It may be called again, and
// concurrently; number such calls with [Context.WithAttempt]. If ctx is done,
// the operation does not start and the outcome is an [*outcome.CanceledError].
func (n Next[T]) Call(ctx Context) (out outcome.Outcome[T]) {
	if n.run == nil {
		return outcome.Outcome[T]{Err: errZeroNext}
	}
	f := &n.run.frame
	ctx.frame = f
	if n.layer == nil || n.layer.next == nil {
		ctx.at = ctx.at.withLayer(0)
		out = n.run.tail.call(ctx)
	} else {
		l := n.layer.next
		ctx.at = ctx.at.withLayer(l.index)
		visit := n.visit.inner(ctx.at)
		out = l.strategy.Execute(ctx, Next[T]{layer: l, run: n.run, visit: visit})
		if log := f.reached.Load(); log != nil {
			out.Err = log.endVisit(visit, out.Err)
		}
	}
	if out.Err != nil && n.visit != 0 {
		n.noteFailure(classify(n.ownContext(), out))
	}
	return out
}

func (n Next[T]) noteFailure(kind outcome.Kind) {
	f := &n.run.frame
	f.noteCall(n.visit, kind)
	calledOperation := (n.layer == nil || n.layer.next == nil) && f.operationFrame() == f
	if kind == outcome.KindRejected && calledOperation {
		n.ownContext().account().change(func(a *account) { a.declined++ })
	}
}

// Try is [Next.Call] for a strategy that acts on a refusal, as a balancer does by moving on. Refused
// says that a layer rejected the call and the operation never started. An operation that returns
// another pipeline's rejection may have done work first, so that is no refusal.
func (n Next[T]) Try(ctx Context) (out outcome.Outcome[T], refused bool) {
	if n.run == nil {
		return outcome.Outcome[T]{Err: errZeroNext}, false
	}
	before := n.ownContext().declined()
	out = n.Call(ctx)
	return out, out.Err != nil && outcome.KindOf(out.Err) == outcome.KindRejected && n.ownContext().declined() == before
}

// ResultType returns the type of the operation's result as its function declares it, which a strategy
// for any type cannot otherwise know before the call. It is nil for the operation of [Run].
func (n Next[T]) ResultType() reflect.Type {
	if n.run == nil {
		return nil
	}
	return n.run.tail.resultType()
}

// ownContext has the settings of the layer that was given n.
func (n Next[T]) ownContext() Context {
	ctx := Context{frame: &n.run.frame}
	if n.layer != nil {
		ctx.at = n.layer.index
	}
	return ctx
}

// Discard gives up an outcome that the strategy will not return. Call it after
// the hooks that see the outcome and before any sleep. It reports whether a
// discard function took the value, which none does if the outcome has an error.
func (n Next[T]) Discard(o outcome.Outcome[T]) (taken bool) {
	if o.Err != nil || n.run == nil {
		return false
	}
	var l layer[T]
	if n.layer != nil {
		l = *n.layer
	}
	// The value is released even if a classifier panics.
	defer func() {
		if l.discard == nil {
			taken = n.run.tail.discard(o.Value)
		} else {
			l.discard(o.Value)
		}
	}()
	if n.visit != 0 {
		n.run.noteCall(n.visit, classify(n.ownContext(), o))
	}
	return true
}
