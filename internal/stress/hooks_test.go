package stress

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/telemetry"
)

// callback does what user code may do when a strategy calls it: call back into
// the strategies, cancel, panic or exit.
func (w *world) callback(ctx context.Context, where string, sees *result) *execution {
	if byOperator(ctx) {
		w.readGauges()
		return nil
	}
	x := executionOf(ctx)
	if x == nil {
		w.failf("a %s did not get the execution's context", where)
		return nil
	}
	x.locked(func() {
		if x.returned {
			x.failf("a %s ran after Execute", where)
		}
		if sees != nil && sees.discards > 0 {
			x.failf("a %s saw a discarded result", where)
		}
	})
	if x.percent(10) {
		w.readGauges()
	}
	if x.percent(1) {
		w.snapshot()
	}
	if x.percent(1) {
		x.stop(true)
	}
	x.mayAbort(where)
	return x
}

// hook is the body of the hook that goes with an event of n.
func (n *node) hook(ctx context.Context, event string, sees *result) {
	if x := n.w.callback(ctx, "hook", sees); x != nil {
		x.count(n.name, "hook "+event)
	}
}

// announced is callback for a change of circuit, whose execution may have returned.
func (w *world) announced(ctx context.Context) {
	w.readGauges()
	if !byOperator(ctx) && executionOf(ctx).percent(w.abortRate) {
		w.meet("panic in announcement")
		w.strayPanics.Add(1)
		panic(&thrown{stray: true})
	}
}

func (w *world) key(ctx context.Context) string {
	return fmt.Sprint("key", w.callback(ctx, "hook", nil).id%4)
}

// queue draws the length of a limiter's queue, and its Tenant if it has one.
func (w *world) queue(d *dice) (length int, tenant func(context.Context) string) {
	if length = d.between(0, 5); length == 0 || d.percent(50) {
		return length, nil
	}
	return length, func(ctx context.Context) string { return fmt.Sprint("tenant", w.callback(ctx, "hook", nil).id%3) }
}

// handles matches failures and unwanted results.
func handles[T any](w *world) predicate.Predicate[T] {
	failed := predicate.Failures[T]()
	return func(a predicate.Arguments[T]) bool {
		r := resultOf(a.Outcome.Value)
		w.callback(a.Context, "hook", r)
		return failed(a) || r != nil && r.unwanted
	}
}

func settled[T any](a predicate.Arguments[T]) bool {
	if f, ok := errors.AsType[*failure](a.Outcome.Err); ok {
		return f.gone
	}
	r := resultOf(a.Outcome.Value)
	executionOf(a.Context).w.callback(a.Context, "hook", r)
	return a.Outcome.Err == nil && (r == nil || !r.unwanted)
}

func hopeless[T any](a predicate.Arguments[T]) bool {
	f, ok := errors.AsType[*failure](a.Outcome.Err)
	return ok && f.permanent
}

// replacement is a fallback's action.
func replacement[T any](a predicate.Arguments[T]) (none T, err error) {
	x, r := executionOf(a.Context), resultOf(a.Outcome.Value)
	x.starting(a.Context, "a fallback")
	x.w.callback(a.Context, "hook", r)
	switch {
	case x.percent(30):
		err = x.newFailure()
		f, _ := errors.AsType[*failure](err)
		f.standIn = errors.Is(a.Outcome.Err, outcome.ErrRejected)
		return none, err
	case r != nil && x.percent(30):
		return a.Outcome.Value, nil
	}
	return any(x.newResult()).(T), nil
}

type listener struct{ w *world }

func (l listener) Watch(_ telemetry.Source, read func() ([]telemetry.Gauge, bool)) {
	l.w.watch(func() []telemetry.Gauge {
		gauges, _ := read()
		return gauges
	})
}

func (l listener) Handle(ctx context.Context, e telemetry.Event) {
	w := l.w
	w.meet(e.Name)
	if e.Duration < 0 || e.Delay < 0 || e.Attempt < 0 {
		w.failf("an event has a negative number: %+v", e)
	}
	if e.Err != nil && strings.Contains(e.Err.Error(), secret) || strings.Contains(e.Reason, secret) {
		w.failf("an event quotes a value: %+v", e)
	}
	switch e.Name {
	case breaker.OnCircuitOpened, breaker.OnCircuitHalfOpened, breaker.OnCircuitClosed:
		w.announced(ctx)
		return
	}
	if e.Source.Strategy == "registry" {
		return
	}
	x := w.callback(ctx, "listener", nil)
	switch {
	case x == nil:
	case e.Name != telemetry.PipelineExecuting && e.Name != telemetry.PipelineExecuted:
		x.count(e.Source.Strategy, e.Name)
	default:
		x.count(e.Source.Pipeline, e.Name)
		if e.Source.Pipeline == "root" {
			x.locked(func() { x.reported = e.Err })
		}
	}
}
