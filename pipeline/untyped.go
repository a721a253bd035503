package pipeline

import (
	"context"
	"fmt"
	"reflect"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/outcome"
)

// Do runs an operation of any result type through p. A nil value from a
// strategy becomes R's zero value. A value of another type is discarded and
// gives an error.
func Do[R any](ctx context.Context, p *Pipeline[any], op func(context.Context) (R, error)) (R, error) {
	if op == nil {
		var zero R
		return zero, errNilOperation
	}
	untyped := p.start(ctx, typedOperation[R](keepingCursors(op)))
	out, mismatch := narrow[R](untyped)
	if mismatch {
		p.discard(untyped.Value)
	}
	return out.Value, out.Err
}

// Run runs an operation without a result through p. A value that a strategy
// supplies is discarded. Strategies see a nil value, and the discard function may get one.
func Run(ctx context.Context, p *Pipeline[any], op func(context.Context) error) error {
	if op == nil {
		return errNilOperation
	}
	out := p.start(ctx, voidOperation(op))
	if out.Err == nil && out.Value != nil {
		p.discard(out.Value)
	}
	return out.Err
}

// Adapt lets a strategy for any type serve in a Pipeline[T]. A nil value from s
// becomes T's zero value. A value of another type gives an error; it is
// discarded if s is a pipeline with a discard function, since the outer one
// takes only a T.
func Adapt[T any](s Strategy[any]) Strategy[T] {
	if check.IsNil(s) {
		return nil
	}
	if same, ok := s.(Strategy[T]); ok {
		return same
	}
	return &adapted[T]{strategy: s}
}

type adapted[T any] struct{ strategy Strategy[any] }

func (a *adapted[T]) Validate() error       { return validate(a.strategy) }
func (a *adapted[T]) describe() Description { return describe(a.strategy) }

func (a *adapted[T]) Execute(ctx Context, next Next[T]) outcome.Outcome[T] {
	if next.run == nil {
		return outcome.Outcome[T]{Err: errZeroNext}
	}
	b := &bridge[T]{next: next}
	b.scope.join(&next.run.frame)
	b.run.scope, b.run.tail = &b.scope, b
	untyped := a.strategy.Execute(ctx, Next[any]{run: &b.run})
	out, mismatch := narrow[T](untyped)
	if mismatch {
		discardIn(a.strategy, untyped.Value)
	}
	return out
}

// discardIn gives v to s's discard function, if s is a pipeline that has one.
func discardIn(s Strategy[any], v any) {
	switch s := s.(type) {
	case described[any]:
		discardIn(s.Strategy, v)
	case nested[any]:
		s.p.discard(v)
	}
}

// bridge leads from an adapted strategy back into the typed pipeline.
type bridge[T any] struct {
	run   run[any]
	scope scope
	next  Next[T]
}

func (b *bridge[T]) call(ctx Context) outcome.Outcome[any] { return widen(b.next.Call(ctx)) }

func (b *bridge[T]) discard(v any) bool {
	out, mismatch := narrow[T](outcome.Outcome[any]{Value: v})
	return !mismatch && b.next.Discard(out)
}

func (b *bridge[T]) resultType() reflect.Type { return b.next.ResultType() }

type typedOperation[R any] func(context.Context) (R, error)

func (op typedOperation[R]) call(ctx Context) outcome.Outcome[any] {
	return widen(operation[R](op).call(ctx))
}

func (typedOperation[R]) discard(v any) bool       { return closeCursor(v) }
func (typedOperation[R]) resultType() reflect.Type { return reflect.TypeFor[R]() }

type voidOperation func(context.Context) error

func (op voidOperation) call(c Context) outcome.Outcome[any] {
	ctx, err := c.forOperation()
	if err == nil {
		err = op(ctx)
	}
	return outcome.Outcome[any]{Err: err}
}

func (voidOperation) discard(any) bool         { return false }
func (voidOperation) resultType() reflect.Type { return nil }

func widen[T any](o outcome.Outcome[T]) outcome.Outcome[any] {
	return outcome.Outcome[any]{Value: o.Value, Err: o.Err}
}

// narrow also reports a mismatch: a success whose value is lost and needs discarding.
func narrow[T any](o outcome.Outcome[any]) (out outcome.Outcome[T], mismatch bool) {
	v, ok := o.Value.(T)
	if ok || o.Value == nil || o.Err != nil {
		return outcome.Of(v, o.Err), false
	}
	return outcome.Of(v, fmt.Errorf("pipeline: a strategy returned a %T, want %v", o.Value, reflect.TypeFor[T]())), true
}
