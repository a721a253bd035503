package breaker_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
)

func Example() {
	opts := breaker.Defaults[string]()
	opts.ConsecutiveFailures = 2
	opts.OnStateChange = func(c breaker.StateChange) { fmt.Println(c.From, "to", c.To, "for", c.BreakDuration) }
	p := pipeline.Must(pipeline.New(pipeline.Options{}, breaker.New(opts)))

	for range 3 {
		_, err := p.Execute(context.Background(), func(context.Context) (string, error) {
			return "", errors.New("unavailable")
		})
		fmt.Println("rejected:", errors.Is(err, outcome.ErrRejected))
	}
	// Output:
	// rejected: false
	// closed to open for 5s
	// rejected: false
	// rejected: true
}

func ExampleOptions_shouldHandle() {
	errNotFound := errors.New("not found")
	opts := breaker.Defaults[string]()
	opts.ConsecutiveFailures = 1
	opts.Circuit = new(breaker.Circuit)
	opts.ShouldHandle = predicate.AllOf(
		predicate.Faults[string](),
		predicate.Not(predicate.Is[string](errNotFound)),
	)
	p := pipeline.Must(pipeline.New(pipeline.Options{}, breaker.New(opts)))

	_, err := p.Execute(context.Background(), func(context.Context) (string, error) { return "", errNotFound })
	fmt.Println(err, opts.Circuit.State())
	// Output: not found closed
}

func ExampleCircuit() {
	var circuit breaker.Circuit
	reads, counts := breaker.Defaults[string](), breaker.Defaults[int]()
	reads.Circuit, counts.Circuit = &circuit, &circuit
	read := pipeline.Must(pipeline.New(pipeline.Options{}, breaker.New(reads)))
	count := pipeline.Must(pipeline.New(pipeline.Options{}, breaker.New(counts)))

	circuit.Isolate()
	_, err := read.Execute(context.Background(), func(context.Context) (string, error) { return "row", nil })
	fmt.Println(err)

	circuit.Close()
	fmt.Println(count.Execute(context.Background(), func(context.Context) (int, error) { return 7, nil }))
	// Output:
	// circuit is isolated
	// 7 <nil>
}

func ExampleCircuits() {
	region := pipeline.NewKey[string]("region")
	opts := breaker.Defaults[string]()
	opts.ConsecutiveFailures = 1
	opts.Circuits = breaker.NewCircuits(breaker.CircuitsOptions{
		Key:     func(ctx context.Context) string { r, _ := region.Get(ctx); return r },
		MaxKeys: 100,
	})
	p := pipeline.Must(pipeline.New(pipeline.Options{}, breaker.New(opts)))

	_, err := p.Execute(region.With(context.Background(), "east"), func(context.Context) (string, error) {
		return "", errors.New("unavailable")
	})
	fmt.Println(err, opts.Circuits.State("east"), opts.Circuits.State("west"))
	// Output: unavailable open closed
}
