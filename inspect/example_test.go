package inspect_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/timeout"
)

func Example() {
	ctx := context.Background()
	p := pipeline.Must(pipeline.New(pipeline.Options{Name: "users"},
		retry.New(retry.Options[string]{MaxRetryAttempts: 2, Backoff: retry.Exponential}),
		breaker.New(breaker.Defaults[string]()),
		timeout.New(timeout.Options[string]{Timeout: time.Second}),
	))

	users := p.Snapshot().Pipelines[0]
	fmt.Println(users.Bounds.Calls, "calls in", users.Bounds.Time)
	fmt.Println(users.Warnings)

	err := users.Apply(ctx, inspect.Command{Action: inspect.HoldOpen, Note: "database upgrade"})
	fmt.Println(err)
	for _, layer := range p.Snapshot().Pipelines[0].Layers {
		for _, state := range layer.States {
			fmt.Println(layer.Name, "is", state.Status, "for the", state.Hold.Note)
		}
	}
	// Output:
	// 3 calls in 3s
	// [retry: Backoff is exponential, which has no effect without a Delay]
	// <nil>
	// breaker is isolated for the database upgrade
}

// counter is a strategy that counts calls.
type counter[T any] struct{ calls atomic.Int64 }

func (c *counter[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	c.calls.Add(1)
	return next.Call(ctx)
}

func (c *counter[T]) Inspect() inspect.Details {
	return inspect.Details{
		Gauges: map[string]string{"calls": "shop.calls"},
		States: func(yield func(inspect.State) bool) {
			yield(inspect.State{Kind: "counter", Readings: []inspect.Reading{{Name: "calls", Value: float64(c.calls.Load())}}})
		},
	}
}

func ExampleInspector() {
	p := pipeline.Must(pipeline.New(pipeline.Options{}, pipeline.Named[any]("counter", new(counter[any]))))
	_ = pipeline.Run(context.Background(), p, func(context.Context) error { return nil })

	fmt.Println(p.Snapshot().Pipelines[0].Layers[0].States[0].Readings)
	for _, layer := range p.Gaugers() {
		fmt.Println(layer.Gauges()[0].Name, layer.Gauges()[0].Value)
	}
	// Output:
	// [{calls 1}]
	// shop.calls 1
}
