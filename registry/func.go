package registry

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/chaos"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/waiter"
)

// Func names a predicate, key function, generator, action or hook for the file.
// T is the result type that f is written for, or any.
//
// A pipeline serves every type, so f may meet a success that is not a T. Then a
// predicate does not match, a generator declines, a hook is skipped, and an
// action sees T's zero value. Failures reach f whatever their type.
// An action or a chaos result of the wrong type gives the caller an error.
//
// That is so for the kinds of function that built-in strategies take. Any other
// serves a field of its own type as it is, so write it for the result type any.
func Func[T, F any](name string, f F) Entry {
	return Entry{"function", name, func(r *Registry) error {
		v := reflect.ValueOf(f)
		switch {
		case check.IsNil(f):
			return errors.New("is nil")
		case v.Kind() != reflect.Func:
			return fmt.Errorf("has the type %T: must be a function", f)
		}
		// Without its type's name, a function fits every field that has its signature.
		t := v.Type()
		unnamed := reflect.FuncOf(slices.Collect(t.Ins()), slices.Collect(t.Outs()), t.IsVariadic())
		r.funcs[name] = lift[T](v.Convert(unnamed).Interface())
		return nil
	}}
}

func builtinFuncs() map[string]any {
	return map[string]any{
		"failures":     predicate.Failures[any](),
		"rejections":   predicate.Rejections[any](),
		"timeouts":     predicate.Timeouts[any](),
		"hinted_delay": retry.HintedDelay[any],
		"dependency":   dependencyKey,
		"endpoint":     balancer.Chosen,
	}
}

// lift turns a function for the result type T into one for any.
func lift[T any](f any) any {
	switch f := f.(type) {
	case func(predicate.Arguments[T]) bool:
		return predicate.Once(liftPredicate(f)) // A file may name it in several layers.
	case func(predicate.Arguments[T]) (time.Duration, bool):
		return liftDelay(f)
	case func(predicate.Arguments[T]) (T, error):
		return func(a predicate.Arguments[any]) (any, error) {
			typed, _ := narrowArguments[T](a)
			return f(typed)
		}
	case func(T) (string, error):
		return func(output any) (string, error) {
			if o, ok := narrow[T](outcome.Of(output, nil)); ok {
				return f(o.Value)
			}
			return "", nil
		}
	case func(T) int:
		return func(value any) int {
			if typed, ok := value.(T); ok {
				return f(typed)
			}
			return 0
		}
	case func(T) (time.Duration, bool):
		return func(value any) (time.Duration, bool) {
			if typed, ok := value.(T); ok {
				return f(typed)
			}
			return 0, false
		}
	case func() T:
		return liftResult(f)
	case func(pipeline.Context) (chaos.Injection[T], bool):
		return func(ctx pipeline.Context) (chaos.Injection[any], bool) {
			in, ok := f(ctx)
			return chaos.Injection[any]{Latency: in.Latency, Err: in.Err, Result: liftResult(in.Result)}, ok
		}
	case func(predicate.Arguments[T]):
		return func(a predicate.Arguments[any]) {
			if typed, ok := narrowArguments[T](a); ok {
				f(typed)
			}
		}
	case func(retry.Retrying[T]):
		return func(e retry.Retrying[any]) {
			if o, ok := narrow[T](e.Outcome); ok {
				f(retry.Retrying[T]{Context: e.Context, Outcome: o, Attempt: e.Attempt, Delay: e.Delay, Duration: e.Duration})
			}
		}
	case func(waiter.Progress[T]):
		return func(e waiter.Progress[any]) {
			if o, ok := narrow[T](e.Outcome); ok {
				f(waiter.Progress[T]{Context: e.Context, Outcome: o, Attempt: e.Attempt, Delay: e.Delay, Elapsed: e.Elapsed})
			}
		}
	}
	return f
}

func liftPredicate[T any](f func(predicate.Arguments[T]) bool) predicate.Predicate[any] {
	return func(a predicate.Arguments[any]) bool {
		typed, ok := narrowArguments[T](a)
		return ok && f(typed)
	}
}

func liftDelay[T any](f func(predicate.Arguments[T]) (time.Duration, bool)) delayGenerator {
	return func(a predicate.Arguments[any]) (time.Duration, bool) {
		if typed, ok := narrowArguments[T](a); ok {
			return f(typed)
		}
		return 0, false
	}
}

func liftResult[T any](f func() T) func() any {
	if f == nil {
		return nil
	}
	return func() any { return f() }
}

// narrow reports false for a success of another type than T.
func narrow[T any](o outcome.Outcome[any]) (outcome.Outcome[T], bool) {
	v, ok := o.Value.(T)
	return outcome.Of(v, o.Err), ok || o.Value == nil || o.Err != nil
}

func narrowArguments[T any](a predicate.Arguments[any]) (predicate.Arguments[T], bool) {
	o, ok := narrow[T](a.Outcome)
	return predicate.Arguments[T]{Context: a.Context, Outcome: o, Attempt: a.Attempt, Delay: a.Delay}, ok
}
