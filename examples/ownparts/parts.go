package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

var errCooling = fmt.Errorf("the endpoint is cooling off: %w", outcome.ErrRejected)

// fuse is a breaker that shuts an endpoint out for a while after one fault.
type fuse[T any] struct {
	coolOff time.Duration
	until   sync.Map // from an endpoint to a time.Time
}

func (f *fuse[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	endpoint := balancer.Chosen(ctx)
	if wait := f.wait(ctx, endpoint); wait > 0 {
		if choice := pipeline.ChoiceOf(ctx); choice != nil && choice.MoveOn() {
			return outcome.Outcome[T]{Err: errCooling}
		}
		if err := ctx.Sleep(wait); err != nil {
			return outcome.Outcome[T]{Err: outcome.Mark(err, outcome.KindRejected)}
		}
	}
	out := next.Call(ctx)
	if pipeline.KindOf(ctx, out).IsFault() {
		f.until.Store(endpoint, ctx.Clock().Now().Add(f.coolOff))
		ctx.Report(telemetry.Event{Name: "OnFuseBlown", Class: telemetry.ClassChange, Key: endpoint, Reason: "a call failed"})
	}
	return out
}

func (f *fuse[T]) wait(ctx pipeline.Context, endpoint string) time.Duration {
	if until, ok := f.until.Load(endpoint); ok {
		return until.(time.Time).Sub(ctx.Clock().Now())
	}
	return 0
}

func (f *fuse[T]) Inspect() inspect.Details {
	return inspect.Details{Kind: "breaker", Summary: "cool off for " + f.coolOff.String()}
}

// window is a limiter that lets each endpoint have some calls in flight, and one fewer each time
// that it says it is overloaded.
type window struct {
	size int

	mu    sync.Mutex
	taken map[string]int
}

func (w *window) Acquire(ctx pipeline.Context) (limiter.Permit, error) {
	endpoint := balancer.Chosen(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.taken[endpoint] >= w.size {
		return limiter.Permit{}, limiter.ErrAtCapacity
	}
	w.taken[endpoint]++
	return limiter.NewPermit(func(kind outcome.Kind) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if kind != outcome.KindOverloaded || w.taken[endpoint] == w.size {
			w.taken[endpoint]--
		}
	}), nil
}

// inPool puts part inside a balancer that prefers the endpoint "near" to "far".
func inPool(part pipeline.Strategy[string]) *pipeline.Pipeline[string] {
	pool := balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "near"}, {Name: "far", Tier: 1}}})
	return pipeline.Must(pipeline.New(pipeline.Options{}, balancer.New(balancer.Options[string]{Pool: pool}), part))
}

func chosen(ctx context.Context) (string, error) { return balancer.Chosen(ctx), nil }
