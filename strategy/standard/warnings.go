package standard

import (
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// empty is a stack with no parts. It is a layer so that it can warn of that.
type empty[T any] struct{}

func (empty[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	return next.Call(ctx)
}

func (empty[T]) Inspect() inspect.Details {
	return inspect.Details{Bounds: options.SameBounds, Warnings: func(inspect.Place) []inspect.Warning {
		return []inspect.Warning{options.Warnf("", "has no parts, so it does nothing: start from its defaults")}
	}}
}

// warned is the total timeout of a stack whose attempt timeout was left out, with a warning of that.
type warned[T any] struct {
	pipeline.Strategy[T]
	warning inspect.Warning
}

func (w warned[T]) Inspect() inspect.Details {
	return options.WithPart(pipeline.Inspect(w.Strategy), inspect.Details{
		Warnings: func(inspect.Place) []inspect.Warning { return []inspect.Warning{w.warning} },
	})
}
