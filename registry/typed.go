package registry

import (
	"reflect"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
)

// forType returns the pipeline of l for h. The innermost strategies that only pass results on are made
// anew for T, on the same state, so that they cost what they do in code. From the first that can make
// a result of any type, the strategies stay untyped, so that they see it as it is.
func (h *handle[T]) forType(l *loaded) *pipeline.Pipeline[T] {
	opts, firstTyped := pipeline.Options{Name: h.name, Instance: h.registry.opts.Instance}, len(l.steps)
	for firstTyped > 0 && l.steps[firstTyped-1].prepared != nil {
		firstTyped--
	}
	typed := pipeline.Must(pipeline.New(pipeline.Options{}, strategiesFor(l.steps[firstTyped:], h.handling)...)).AsStrategy()
	if firstTyped == 0 {
		return pipeline.Must(pipeline.New(opts, typed))
	}
	untyped := pipeline.Must(pipeline.New(pipeline.Options{}, strategiesFor(l.steps[:firstTyped], h.untyped)...)).AsStrategy()
	return pipeline.Must(pipeline.New(opts, pipeline.Adapt[T](untyped), typed))
}

func strategiesFor[T any](steps []step, h Handling[T]) []pipeline.Strategy[T] {
	strategies := make([]pipeline.Strategy[T], len(steps))
	for i, s := range steps {
		d := pipeline.Inspect(s.built)
		own := pipeline.Adapt[T](validated{s.built})
		if s.prepared != nil {
			own = newStrategy(s.prepared, h)
		}
		strategies[i] = pipeline.Described(pipeline.Description{Name: d.Name, Kind: d.Kind}, own)
	}
	return strategies
}

// validated hides the Validate method of a strategy, since a second opinion could not refuse the file any more.
type validated struct{ pipeline.Strategy[any] }

func (v validated) Inspect() inspect.Details { return pipeline.Inspect(v.Strategy) }

// newStrategy makes the strategy for the options that a kind has prepared. H serves where the file names no function.
func newStrategy[T any](prepared any, h Handling[T]) pipeline.Strategy[T] {
	switch from := prepared.(type) {
	case timeout.Options[any]:
		return timeout.New(timeout.Options[T](from))
	case limiter.Options[any]:
		return limiter.New(limiter.Options[T](from))
	case retry.Options[any]:
		o := retype[T, retry.Options[T]](&from)
		fill(&o.ShouldHandle, h.ShouldHandle)
		fill(&o.DelayGenerator, h.DelayGenerator)
		return retry.New(*o)
	case breaker.Options[any]:
		o := retype[T, breaker.Options[T]](&from)
		fill(&o.ShouldHandle, h.ShouldHandle)
		return breaker.New(*o)
	case balancer.Options[any]:
		o := retype[T, balancer.Options[T]](&from)
		fill(&o.ShouldHandle, h.ShouldHandle)
		return balancer.New(*o)
	}
	o := retype[T, standard.Options[T]](new(prepared.(standard.Options[any])))
	fill(&o.ShouldHandle, h.ShouldHandle)
	if o.Retry != nil {
		fill(&o.Retry.DelayGenerator, h.DelayGenerator)
		fill(&o.Retry.DelayGenerator, retry.HintedDelay[T])
	}
	return standard.New(*o)
}

// fill sets the function f unless it is set.
func fill[F any](f *F, usual F) {
	if check.IsNil(*f) {
		*f = usual
	}
}

// retype copies the options that from points to, which are for any result, into those for T.
// It goes by their fields, so that a new option needs no line here unless it has a type parameter.
func retype[T, O any](from any) *O {
	to := new(O)
	source := reflect.ValueOf(from).Elem()
	for field, v := range reflect.ValueOf(to).Elem().Fields() {
		if given := source.FieldByIndex(field.Index); !given.IsZero() {
			v.Set(reflect.ValueOf(retypeField[T](given.Interface())))
		}
	}
	return to
}

func retypeField[T any](given any) any {
	switch f := given.(type) {
	case *retry.Options[any]:
		return retype[T, retry.Options[T]](f)
	case *breaker.Options[any]:
		return retype[T, breaker.Options[T]](f)
	case predicate.Predicate[any]:
		return func(a predicate.Arguments[T]) bool { return f(widenArguments(a)) }
	case delayGenerator:
		return func(a predicate.Arguments[T]) (time.Duration, bool) { return f(widenArguments(a)) }
	case func(retry.Retrying[any]):
		return func(e retry.Retrying[T]) {
			f(retry.Retrying[any]{Context: e.Context, Outcome: widen(e.Outcome), Attempt: e.Attempt, Delay: e.Delay, Duration: e.Duration})
		}
	}
	return given
}

func widen[T any](o outcome.Outcome[T]) outcome.Outcome[any] { return outcome.Of[any](o.Value, o.Err) }

func widenArguments[T any](a predicate.Arguments[T]) predicate.Arguments[any] {
	return predicate.Arguments[any]{Context: a.Context, Outcome: widen(a.Outcome), Attempt: a.Attempt, Delay: a.Delay}
}
